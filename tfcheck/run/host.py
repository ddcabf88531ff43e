"""The host memory of the script's process. Only a parent can see it run out."""

from __future__ import annotations

import collections
import contextlib
import functools
import re
import time
from pathlib import Path

import psutil

from tfcheck.training.facts import HostMemory
from tfcheck.training.series import Series
from tfcheck.wording import size

# Samples come four times a second, and memory can grow by some percent between two.
NEARLY_ALL = 0.9
MACHINE_SECONDS = 1  # between looks at the whole machine, which cost more
CGROUPS = Path("/sys/fs/cgroup")


class Host:
    def __init__(self, pid: int) -> None:
        self.resident = Series()
        self.now = self.peak = 0
        self.at_first_step: int | None = None
        self.limit: int | None = None
        self._swapped: int | None = None
        self._pid = pid
        self._cgroup_limit = _cgroup_limit()
        # A large process takes seconds to die, and can be sampled after its kill was counted.
        self._kills = collections.deque([_kernel_kills()], maxlen=4)
        self._machine_due = 0.0
        self._descendants: list[psutil.Process] = []

    @functools.cached_property
    def _process(self) -> psutil.Process:
        return psutil.Process(self._pid)

    def sample(self, step: int, training: bool) -> None:
        with contextlib.suppress(psutil.Error):
            resident = self._process.memory_info().rss
            if not resident:
                return  # it has ended
            self.now, self.peak = resident, max(self.peak, resident)
            if time.monotonic() >= self._machine_due:
                self._machine_due = time.monotonic() + MACHINE_SECONDS
                self._kills.append(_kernel_kills())
                self.limit = min(psutil.virtual_memory().available + resident, self._cgroup_limit or 1 << 62)
            if training and self.at_first_step is None:
                self.at_first_step = resident
            if step and (not self.resident.count or step > self.resident.recent[-1].step):
                self.resident.add(step, resident)

    def read_swap(self) -> None:
        self._swapped = _number(Path(f"/proc/{self._pid}/status"), r"VmSwap:\s*(\d+) kB", 1024)

    def find_descendants(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._descendants = self._process.children(recursive=True)

    def end_descendants(self) -> None:
        """A process that was killed or stopped could not end its own workers."""
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                process.terminate()

    def kill_evidence(self) -> tuple[str, bool] | None:
        """Why a SIGKILL was for lack of memory, and whether that is certain."""
        before, kills = self._kills[0], _kernel_kills()
        if kills is not None and before is not None and kills > before:
            return "The kernel's count of out-of-memory kills rose as the process died", True
        if self.limit and self.now >= NEARLY_ALL * self.limit:
            return f"It got SIGKILL with {size(self.limit - self.now)} of memory left", False
        return None

    def facts(self, killed: tuple[str, bool] | None, trained: bool) -> HostMemory:
        evidence, certain = killed or (None, True)
        return HostMemory(evidence, certain, self.peak or None, self.limit, self.resident, self._swapped, not trained)


def _kernel_kills() -> int | None:
    return _number(Path("/proc/vmstat"), r"oom_kill (\d+)")


def _cgroup_limit() -> int | None:
    """The least limit on our control group or any above it, as containers and Slurm set."""
    limits = []
    with contextlib.suppress(OSError):
        for controllers, path in re.findall(r"^\d+:(memory|):/(.*)$", Path("/proc/self/cgroup").read_text(), re.M):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            folders = [CGROUPS / controllers / each for each in (path, *Path(path).parents)]
            limits += [_number(folder / name, r"^(\d+)") for folder in folders]
    return min(filter(None, limits), default=None)


def _number(path: Path, pattern: str, unit: int = 1) -> int | None:
    try:
        found = re.search(pattern, path.read_text())
    except OSError:
        return None
    return int(found[1]) * unit if found else None
