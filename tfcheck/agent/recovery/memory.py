"""What the allocator can tell about a device's memory."""

from __future__ import annotations

import os
from typing import NamedTuple

from tfcheck.agent.internals import tf

CROWDED_SHARE = 0.9


class Usage(NamedTuple):
    in_use: int | None = None
    limit: int | None = None
    limit_is_known: bool = False  # otherwise it is the most that was ever held, which a failure makes a fair guess

    @property
    def free(self) -> int | None:
        return max(self.limit - (self.in_use or 0), 1) if self.limit else None

    @property
    def crowded(self) -> bool:
        return bool(self.in_use and self.limit and self.in_use > CROWDED_SHARE * self.limit)


def usage(device: str | None) -> Usage:
    device = device or ("GPU:0" if tf.config.experimental.list_logical_devices("GPU") else "CPU:0")
    capped = device.startswith("CPU") and os.environ.get("TF_CPU_ALLOCATOR_USE_BFC", "").lower() in ("1", "true")
    cap = os.environ.get("TF_CPU_BFC_MEM_LIMIT_IN_MB", "") if capped else ""
    try:
        counts = tf.config.experimental.get_memory_info(device)
    except (AttributeError, ValueError):  # before 2.5, and for the CPU's plain allocator
        counts = {}
    if cap.isdigit():
        return Usage(counts.get("current") or None, int(cap) << 20, limit_is_known=True)
    return Usage(counts.get("current") or None, counts.get("peak") or None)
