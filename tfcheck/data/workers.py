"""Running a job on every core. Threads suffice, since inflating and decoding release the interpreter's lock."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Callable, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # stage, done, total

# Each worker holds a whole image, and past this they mostly wait for the lock.
MAX_WORKERS = 12
LARGE_BLOCK = 31 * 2**20


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def in_parallel(
    work: Callable[[Job], Result], jobs: Sequence[Job], stage: str, progress: Progress, most: int = MAX_WORKERS
) -> Iterator[Result]:
    """Results in the jobs' order. Few jobs wait at a time, so memory stays flat and Ctrl-C acts at once."""
    # Freeing one large, untouched block makes glibc reuse image-sized buffers instead of asking the kernel for fresh
    # pages each time, which was a fifth of the work.
    bytes(LARGE_BLOCK)
    workers = min(cores(), most)
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[Result]] = deque()
        try:
            for done in range(len(jobs)):
                waiting.extend(pool.submit(work, job) for job in jobs[done + len(waiting) : done + 8 * workers])
                result = waiting.popleft().result()
                progress(stage, done + 1, len(jobs))
                yield result
        finally:
            pool.shutdown(cancel_futures=True)
