"""Whether the LR and HR images of a batch show the same pictures, on whatever ranges."""

from __future__ import annotations

from typing import Any, Sequence

from tfcheck.agent.internals import np

MOST_COMPARED = 16
# A patch with less contrast, as a share of its batch's range, shows only the noise of a degraded LR image.
LEAST_CORRELATION, LEAST_CONTRAST = 0.5, 0.06


def scale_between(low: Sequence[int], high: Sequence[int]) -> int | None:
    """From the shapes of a batch whose channels come last."""
    scale = high[2] // low[2]
    return scale if (low[1] * scale, low[2] * scale) == (high[1], high[2]) and high[3] <= 4 else None


def compare(low: Any, high: Any, scale: int) -> dict[str, Any]:
    low, high = low[:MOST_COMPARED].astype("float32"), high[:MOST_COMPARED]
    count, height, width, _ = low.shape
    with np.errstate(all="ignore"):
        shrunk = high.reshape(count, height, scale, width, scale, -1).mean((2, 4), dtype="float32")
        grey = shrunk.mean(3)
        is_clear = grey.std((1, 2)) > LEAST_CONTRAST * (float(high.max()) - float(high.min()))
        alike = _correlations(low.mean(3), grey)[is_clear] >= LEAST_CORRELATION
        # Red less blue changes its sign.
        colours = _correlations(low[..., 0] - low[..., -1], shrunk[..., 0] - shrunk[..., -1])
        is_swapped = bool(np.mean(colours < -LEAST_CORRELATION) > 0.5)
    return {"compared": len(alike), "unlike": int((~alike).sum()), "is_swapped": is_swapped}


def _correlations(first: Any, second: Any) -> Any:
    first, second = (each - each.mean((1, 2), keepdims=True) for each in (first, second))
    return (first * second).mean((1, 2)) / first.std((1, 2)) / second.std((1, 2))
