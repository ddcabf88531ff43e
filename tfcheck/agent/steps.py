"""Counting steps, epochs and phases from the loops that are running when weights are updated.

A step is one turn of the batch loop, however many updates it makes. The loop around that one counts epochs.
"""

from __future__ import annotations

import collections
import functools
import sys
from inspect import CO_OPTIMIZED
from threading import get_ident
from time import perf_counter
from types import FrameType
from typing import Any, Callable, Iterator

from tfcheck.agent.frames import OURS
from tfcheck.agent.hooks import Guard

WARM_UP_STEPS = 3  # they trace and tune
MOST_PHASES, MOST_TIMES = 50, 10_000
# A loop that has been entered this often without training is left alone from then on.
IDLE_ENTRIES = 1000


class Phase:
    def __init__(self, number: int, where: str | None, first_step: int) -> None:
        self.number, self.where, self.first_step = number, where, first_step
        self.epoch: int | None = None  # from 1
        self.epochs: int | None = None  # the last epoch's number, where the loop tells it
        self.epochs_left: int | None = None
        self.steps_per_epoch: int | None = None  # counted
        self.expected_steps: int | None = None  # by the length of the data, before an epoch has been counted
        self.wait_seconds = self.longest_wait_seconds = self.compute_seconds = 0.0
        self.timed_steps = 0
        self.pipeline: dict[str, Any] = {}
        # When a turn began, its batch arrived and its step ended. The thread that sends the facts adds them up.
        self.times: collections.deque[tuple[float, float | None, float]] = collections.deque(maxlen=MOST_TIMES)
        self._recent_seconds: collections.deque[float] = collections.deque(maxlen=9)
        self._times_read = 0
        self._latest = (0, Loop(None))  # the steps of earlier epochs, and the batch loop of this one

    @property
    def steps(self) -> int:
        earlier, loop = self._latest
        return earlier + loop.steps

    def begin_epoch(self, loop: Loop) -> None:
        self._latest = (self.steps, loop)

    def facts(self) -> dict[str, Any]:
        for _ in range(len(self.times)):
            self._add(*self.times.popleft())
        facts = {name: value for name, value in vars(self).items() if name != "times" and name[0] != "_"}
        recent = sorted(self._recent_seconds)
        step_seconds = recent[len(recent) // 2] if recent else None
        return {**facts, "steps": self.steps, "step": self._latest[1].steps, "step_seconds": step_seconds}

    def _add(self, began: float, arrived: float | None, ended: float) -> None:
        self._recent_seconds.append(ended - began)
        self._times_read += 1
        if arrived and self._times_read >= WARM_UP_STEPS:
            self.wait_seconds += arrived - began
            self.longest_wait_seconds = max(self.longest_wait_seconds, arrived - began)
            self.compute_seconds += ended - arrived
            self.timed_steps += 1


class Loop:
    # Keras's `steps_per_execution`, and the end of the epoch, which can cut its last turn short.
    steps_per_turn, most_steps = 1, sys.maxsize
    phase: Phase  # once it has been updated

    def __init__(self, where: str | None, source: Any = None, repeats: bool = False) -> None:
        self.where, self.source = where, source
        self.repeats = repeats  # counts with a variable that it never reads, as a critic's loop does
        self.data = False  # its items are not mere numbers
        self.counter = source if isinstance(source, range) else None
        self.turn = 0
        self.updated = False  # a step of its own has run: it is a batch loop
        self.trains = False
        self.hidden_updates = 0  # in each step of a loop within this one that we cannot see
        self.steps = 0
        self.updates = 0  # in this turn
        self.usual_updates = 0  # the most that a turn has had that was one step
        self.phases: dict[str | None, tuple[Phase, Loop]] = {}  # each with the latest run of its batch loop


class Steps:
    def __init__(self, guard: Guard, stepped: Callable[[], None], describe: Callable[[Any], dict[str, Any]]) -> None:
        self.total = 0
        self.replayed = False  # the step in hand waited on the allocator, so its time says nothing
        self.phases: list[Phase] = []
        self.phase: Phase | None = None
        self._guard, self._stepped, self._describe = guard, stepped, describe
        self._running: dict[int, list[Loop]] = collections.defaultdict(list)  # by thread
        self._outside = Loop(None)  # stands in where updates come from code that we could not rewrite
        self._idle: dict[str | None, int] = {}
        self._batch_loop: Loop | None = None  # set while a step is in hand
        self._sites: tuple[int, set[Any]] = (0, set())  # a step, and from where it has made updates
        self._turn_began = perf_counter()
        self._work_began: float | None = None  # 0 where the wait before it cannot be seen
        self._later_wait = 0.0  # for batches drawn since then. It counts once an update follows
        self._drawn: tuple[float, dict[str, Any] | None] | None = None  # the latest from `tf.data`, and its pipeline

    @property
    def in_step(self) -> bool:
        return self._batch_loop is not None

    @property
    def number(self) -> int:
        """Of the step in hand, or of the one about to be counted."""
        loop = self._batch_loop
        return self.total + (loop is None or 0 < loop.hidden_updates <= len(self._sites[1]))

    def each(self, where: str, uses_item: bool, source: Any, iterable: Any) -> Any:
        """Stands in for the iterable of a `for` loop."""
        if self._idle.get(where, 0) > IDLE_ENTRIES:
            return iterable
        if not hasattr(iterable, "__iter__") and not hasattr(iterable, "__getitem__"):
            return iterable  # the script's own loop is to raise the error
        source = iterable if source is None else source
        source = source.iterable if type(source).__module__.startswith("tqdm") else source
        return self._turns(Loop(where, source, repeats=not uses_item), iterable)

    def _turns(self, loop: Loop, iterable: Any) -> Iterator[Any]:
        guard, iterator = self._guard, iter(iterable)
        del iterable
        guard("counters", self.enter, loop)
        try:
            # The box leaves the script with the only reference to its batch.
            box = []
            while True:
                guard("counters", self.turn, loop)
                try:
                    box.append(next(iterator))
                except StopIteration:
                    guard("counters", self.exhausted, loop)
                    return
                loop.data = not isinstance(box[0], int)
                yield box.pop()
        finally:
            guard("counters", self.leave, loop)

    def test(self, where: str) -> None:
        """A `while` loop has come to its condition."""
        loops = self._running[get_ident()]
        if not loops or loops[-1].where != where:
            self.enter(Loop(where))
        self.turn(loops[-1])

    def leave_while(self, where: str) -> None:
        loops = self._running[get_ident()]
        if loops and loops[-1].where == where:
            self.leave(loops[-1])

    def at_first_turn(self) -> bool:
        loops = self._running[get_ident()]
        return loops[-1].turn == 1 if loops else False

    def within_loop(self) -> bool:
        return bool(self._running[get_ident()])

    def enter(self, loop: Loop) -> None:
        self._running[get_ident()].append(loop)

    def turn(self, loop: Loop) -> None:
        if loop is self._batch_loop:
            if loop.updates > loop.usual_updates and not loop.hidden_updates:
                loop.usual_updates = loop.updates
            self.end_step()
        elif loop.phases:
            self._count_epochs(loop)
        if loop.updated:
            self._turn_began, self._work_began, self._later_wait = perf_counter(), None, 0.0
        loop.turn += 1
        loop.updates = 0

    def exhausted(self, loop: Loop) -> None:
        self._count_epochs(loop)

    def leave(self, loop: Loop) -> None:
        if loop is self._batch_loop:
            self.end_step()
        loops = self._running[get_ident()]
        if loop in loops:
            del loops[loops.index(loop) :]
        loop.source = None
        self._idle[loop.where] = -sys.maxsize if loop.trains else self._idle.get(loop.where, 0) + 1

    def work_begins(self, measurable: bool = True) -> None:
        """The batch has arrived. The wait is not `measurable` where a graph draws its own."""
        if self._work_began is None:
            self._work_began = perf_counter() if measurable else 0

    def loader(self, function: Any) -> Any:
        """Stands in for a function that gives a batch. A step that trains two networks often calls it twice."""
        return functools.partial(self._load, function) if self._work_began else function

    def _load(self, *given: Any, **kwargs: Any) -> Any:
        turn_began, work_began, self._work_began, began = self._turn_began, self._work_began, None, perf_counter()
        try:
            return given[0](*given[1:], **kwargs)
        finally:
            if self._turn_began == turn_began:
                # It may go on to run a network, which is no wait.
                self._later_wait += (perf_counter() if self._work_began is None else self._work_began or began) - began
                self._work_began = work_began

    def drew(self, seconds: float, pipeline: dict[str, Any] | None) -> None:
        """For a loop that cannot be seen. Only the last batch before a step is its own, and not validation's."""
        self._drawn = (seconds, pipeline)

    def update(self) -> None:
        """A piece of a step has finished: a gradient was taken, or weights were updated."""
        if self._later_wait and self._work_began:
            self._work_began, self._later_wait = self._work_began + self._later_wait, 0.0
        loops = self._running[get_ident()]
        loop = loops[-1] if loops else self._outside
        # As many updates as have made one step before need no walk of the stack to tell them apart.
        if loop.updates < loop.usual_updates and self._batch_loop is (loop if loop.updates else None):
            loop.updates += 1
            if loop.updates == 1:
                self._count_step(loop)
            return
        depth, site = 0, _call_site()
        if len(loops) > 1:
            depth = self._batch_depth(loops)
            loop, site = loops[depth], (*site, *(-inner.turn for inner in loops[depth + 1 :]))
        loop.updates += 1
        if self._sites[0] != self.total:
            self._sites = (self.total, set())
        if loop is self._batch_loop and site not in self._sites[1]:
            self._sites[1].add(site)
            return
        if loop is self._batch_loop:  # the same call again in one turn
            loop.hidden_updates, loop.usual_updates = len(self._sites[1]), 0
        self.end_step()
        parent = loops[depth - 1] if depth > 0 else None
        if not loop.updated:
            self._begin_epoch(loop, parent, loops)
        self._count_step(loop)
        self._sites = (self.total, {site})

    def _count_step(self, loop: Loop) -> None:
        count = 1 if loop.steps_per_turn == 1 else max(min(loop.steps_per_turn, loop.most_steps - loop.steps), 1)
        self.phase, self._batch_loop = loop.phase, loop
        loop.steps += count
        self.total += count

    def end_step(self) -> None:
        loop, self._batch_loop = self._batch_loop, None
        if loop is None:
            return
        now, arrived = perf_counter(), self._work_began
        if loop is self._outside:
            arrived, self._drawn = self._drawn and self._turn_began + self._drawn[0], None
        # An epoch's first step also fills buffers, and no turn was timed before it.
        if loop.steps > 1 and not self.replayed:
            loop.phase.times.append((self._turn_began, arrived, now))
        self._turn_began, self._work_began, self.replayed = now, None, False
        self._stepped()

    def _batch_depth(self, loops: list[Loop]) -> int:
        depth = len(loops) - 1
        while depth > 0:
            loop, parent = loops[depth], loops[depth - 1]
            if not (parent.updated or (parent.data and not parent.counter and loop.repeats and not loop.data)):
                break
            depth -= 1
        return depth

    def _begin_epoch(self, loop: Loop, parent: Loop | None, loops: list[Loop]) -> None:
        loop.updated = True
        for each in loops:
            each.trains = True
        # What looked like a batch loop inside this one was a few updates of its first step.
        for inner, _ in loop.phases.values():
            self.total -= inner.steps
            self.phases = [phase for phase in self.phases if phase is not inner]
        loop.phases.clear()
        owner = parent or loop
        if loop.where in owner.phases:
            phase = owner.phases[loop.where][0]
        else:
            phase = Phase(self.phases[-1].number + 1 if self.phases else 1, loop.where, self.total)
            self.phases = [*self.phases[1 - MOST_PHASES :], phase]
            described = self._guard("pipelines", self._describe, loop.source) or {}
            if loop is self._outside and self._drawn:
                described = {"pipeline": "tf.data", **(self._drawn[1] or {}), "length": None}
            length = described.pop("length", None)
            phase.expected_steps = loop.most_steps if loop.most_steps < sys.maxsize else length
            phase.pipeline = described
        owner.phases[loop.where], loop.phase = (phase, loop), phase
        phase.begin_epoch(loop)
        if parent is not None:
            epochs = parent.counter if parent.counter and parent.counter.step == 1 else None
            # A loop that resumes part of the way through does not tell whether it counts from 0 or from 1.
            phase.epochs = len(epochs) if epochs and epochs.start in (0, 1) else None
            phase.epoch = parent.turn + (epochs.start if epochs and epochs.start > 1 else 0)
            phase.epochs_left = len(parent.counter) - parent.turn if parent.counter else None

    def _count_epochs(self, loop: Loop) -> None:
        """An epoch is known to be whole once the loop around it moves on: an error also leaves the batch loop."""
        for phase, batch_loop in loop.phases.values():
            if batch_loop is not loop:
                phase.steps_per_epoch = max(phase.steps_per_epoch or 0, batch_loop.steps)


def _call_site() -> tuple[int, ...]:
    """Up to the module or cell that is running. Our own frames differ from one run of a step to the next."""
    site = []
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if not code.co_filename.startswith(OURS):
            site.append(frame.f_lasti)
        frame = frame.f_back if code.co_flags & CO_OPTIMIZED else None
    return tuple(site)
