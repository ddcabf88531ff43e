"""One run of a step: what is kept in case it fails, and the climb down the ladder when it does."""

from __future__ import annotations

import gc
import threading
import time
import traceback
from time import perf_counter
from typing import TYPE_CHECKING, Any, Callable, Iterable

from tfcheck.agent.frames import caller
from tfcheck.agent.hooks import Hooks
from tfcheck.agent.internals import shapes_of, tf, value_count
from tfcheck.agent.recovery.failures import describe_failure, is_device_oom
from tfcheck.agent.recovery.graphs import drop_kernels
from tfcheck.agent.recovery.journal import Journal
from tfcheck.agent.recovery.lean import LeanTapes
from tfcheck.agent.recovery.memory import usage
from tfcheck.agent.recovery.plan import Plan
from tfcheck.agent.recovery.python_state import PythonState
from tfcheck.agent.recovery.step import Step
from tfcheck.agent.tap import works_for

if TYPE_CHECKING:
    from tfcheck.agent.session import Session

MOST_REPLAYS = 2  # each failure costs the allocator's wait of 10 s
Roots = Callable[[], "tuple[Iterable[Any], Iterable[str]]"]


def no_roots() -> tuple[Iterable[Any], Iterable[str]]:
    return (), ()


class Attempt:
    # One is made at every step, so what is rarely set has its default here.
    journal: Journal | None = None
    lean: LeanTapes | None = None
    python: PythonState | None = None
    trains = updated = recomputable = destroyed = lost_batch = in_piece = in_update = is_routine = False
    was_consulted = False  # by a hook's long way, which may have changed it
    batch: int | None = None
    updates = landed = failures = draws = network_depth = 0
    running: Any = None  # the concrete function that has not returned
    _hooks: Hooks | None = None
    _size = 0
    _snapshot_seconds = 0.0
    _tapped = _started = _in_draw = _replay_due = False
    _failure: dict[str, Any]
    _first_failure: dict[str, Any] | None = None

    def __init__(self, session: Session, step: Step, roots: Roots) -> None:
        self.session, self.step, self.roots = session, step, roots
        self.thread = threading.get_ident()
        self.doubts: dict[str, None] = {}  # why a replay may not be exact
        self.unwinds: dict[str, None] = {}  # the same, for what a failure would leave behind
        self.drawn: list[tuple[Any, list[Any]]] = []
        self.graph_batches: dict[int, Any] = {}
        self._shapes: list[tuple[int, ...]] = []  # of the inputs
        self._began = perf_counter()

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the largest input."""
        return next(reversed(self._batch_shapes()), ())

    def is_ours(self) -> bool:
        return works_for(self.thread)

    def notice_inputs(self, arrays: Iterable[Any], already_ran: bool = False) -> None:
        """Take a snapshot if inputs of this size call for one, and nothing has changed yet."""
        shapes = shapes_of(arrays)
        self._shapes = self._shapes + shapes
        size = sum(map(value_count, shapes))
        self._size = max(self._size, size)
        untouched = self.journal is None and not self.failures and not self.updates and not already_ran
        if untouched and self.step.deserves_snapshot(size, self.session.steps.at_first_turn()):
            self.session.guard("undo", self._snapshot)
        self.session.plain = self if self.journal is None and self.step.plan is None and self.step.runs else None

    def start_routine(self, roots: Roots) -> None:
        """In place of `notice_inputs` and `start`, for an eager step that is just like its last run."""
        self.roots, self.thread, self._began = roots, self.session.thread, perf_counter()
        self._shapes, self.updates, self.updated, self.in_update = self.step.routine_shapes or [], 0, False, False
        self.is_routine = self.trains = self.recomputable = self._started = True
        self.session.attempt = self.session.plain = self

    def start(self) -> None:
        """Begin a try: the script's own at first, and after a failure the next rung."""
        session = self.session
        if self._replay_due:
            self._replay_due = False
            self._prepare_replay()
        # A sample drawn between epochs would otherwise leave its activations in the way of the recovered step.
        if self.step.plan is not None or (session.short_of_memory and not self.trains):
            self._save_memory()
        self._started = True
        if self.journal is not None:
            self.listen(self.journal)
        if not self.step.runs and session.placement.begin():
            session.guard("placement", self.listen, session.placement)

    def _save_memory(self) -> None:
        self._hooks = hooks = Hooks()
        if self.step.plan is not None:
            self.lean = LeanTapes(self.thread)
            self.lean.install(hooks)
            self.listen(self.lean)
        for framework in self.session.frameworks:
            framework.drop_dead_activations(hooks)

    def stop(self) -> None:
        self._started, self.session.plain = False, None
        if self._hooks is not None:
            self._hooks.remove()
            self.lean = None
        if self._tapped:
            self._tapped = False
            self.session.tap.clear()

    def draw(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        """A batch that the step draws is handed out again in a replay."""
        if self._in_draw:
            return function(*args, **kwargs)
        if self.draws < len(self.drawn):
            item, random_states = self.drawn[self.draws]
            if self.python:
                self.python.set_random_states(random_states)
        else:
            self._in_draw = True
            try:
                item = function(*args, **kwargs)
            finally:
                self._in_draw = False
            self.drawn.append((item, self.python.random_states() if self.python else []))
        self.draws += 1
        return item

    def begins_update(self) -> bool:
        """Whether the optimizer is to run. Without a snapshot, an update that has landed is not made again."""
        if self.journal is not None and not self.updates:
            self.step.changes_before_update = self.journal.effects > 0
        self.updates += 1
        return self.updates > self.landed

    def succeeded(self) -> None:
        step = self.step
        step.runs += 1
        if self._size > step.largest:
            step.largest = self._size
        if self.journal is not None:
            step.snapshot_run = step.runs - 1
            step.snapshot_seconds = self._snapshot_seconds + self.journal.seconds
            if (self.python and self.python.changes()) or (self.journal.effects and not self.updates):
                step.changes_before_update = True
        step.seconds = perf_counter() - self._began
        if self.failures:
            self.session.steps.replayed = True
            self.session.health.due = 0  # so that the record shows the memory of this step
            self._report_recovery()

    def failed(self, error: BaseException) -> bool:
        """Whether to try again. If not, the error goes on to the script."""
        self.stop()
        if not isinstance(error, Exception):
            return False
        plan, refusal = self.step.plan, None
        # This is what a tape makes of an error that its C++ did not expect.
        while isinstance(error, SystemError) and isinstance(error.__cause__, Exception):
            error = error.__cause__
        if not is_device_oom(error):
            if not self.failures or plan is None:
                return False
            if self.lost_batch and isinstance(error, tf.errors.OutOfRangeError):
                self._report_recovery()  # the batch that was lost was the last, so the plan waits for the next epoch
                return False
            # The script's own try got no such error, so it may be the pieces' doing.
            follower = Plan(split=False) if plan.piece_sizes or plan.tiled else None
            refusal = f"the replay ended in {type(error).__name__}"
            self.session.emit(
                "replay-error", text="".join(traceback.format_exception(type(error), error, error.__traceback__))
            )
        else:
            self._failure = self._describe(error)
            self._first_failure = self._first_failure or self._failure
            follower, refusal = self._next_plan(plan)
        self.failures += 1
        if follower is None:
            self._give_up(error, refusal)
            return False
        self.step.plan, self._replay_due, self.session.short_of_memory = follower, True, True
        self.step.routine_until = 0
        self.session.emit("out-of-memory", **self._failure)
        self.session.flush()
        return True

    def _snapshot(self) -> None:
        began = perf_counter()
        self.python = PythonState(*self.roots())
        self.journal = Journal(self.session.guard)
        if self._started:
            self.listen(self.journal)
        self._snapshot_seconds = perf_counter() - began

    def listen(self, listener: Any) -> None:
        self.session.tap.add(listener)
        self._tapped = True

    def _describe(self, error: Exception) -> dict[str, Any]:
        failure = describe_failure(self.session, error)
        if failure["during"] != "input":
            failure["during"] = "step" if self.trains else "forward"
        return {**failure, "where": self.step.where or caller(), "batch": self.batch or next(iter(self.shape), None)}

    def _next_plan(self, plan: Plan | None) -> tuple[Plan | None, str | None]:
        session, failure = self.session, self._failure
        mode, shape = session.on_oom, failure["shape"]
        exact_only = mode == "exact"
        if mode in ("stop", "restart"):
            return None, f"--on-oom is {mode}"
        if session.other_workers:
            return None, "a replay would leave the other workers waiting"
        if failure["during"] == "input":
            return None, "it struck in the input pipeline"
        if session.trained.cannot_fit(failure, tried=plan is not None):
            failure["fixed"] = True
            return None, "the weights and optimizer slots alone fill the memory"
        if plan and plan.crowded:
            failure["fixed"] = True
            return None, "what stays in memory between steps, such as preloaded data, leaves no room"
        if self.destroyed:
            return None, "the failed XLA step destroyed its variables"
        if self.lost_batch and not self.trains:
            return None, "the graph had drawn its batch itself, and the results would lack it"
        if not self.recomputable and plan is None:
            return None, "the failed call has no network or gradient to split"
        self._note_what_cannot_be_undone()
        if exact_only and self.doubts:
            return None, f"a replay would not be exact: {next(iter(self.doubts))}"
        if plan is None:
            return Plan(), None
        if not self.failures and self._size <= self.step.largest:
            return plan, None  # it has fitted before, and may again once the leftovers are freed
        follower = plan.next(shape[0] if shape else None, exact_only) if self.failures < MOST_REPLAYS else None
        how = "; ".join(f"{name}: {done}" for name, done in plan.done.items())
        return follower, f"it does not fit even when recomputed{' exactly' * exact_only}" + (how and f" ({how})")

    def _note_what_cannot_be_undone(self) -> None:
        self.doubts.update(self.unwinds)
        self.session.lost_batches += self.lost_batch
        if self.journal is not None and "undo" not in self.session.guard.retired:
            return
        self.landed = max(self.landed, self.updates - self.in_update)
        if self.landed:
            self.doubts["an update had landed before the failure: it stands, and was not made again"] = None
        elif self.updates or self.step.changes_before_update:
            self.doubts["the step had run for long, so no snapshot was held: a part of it may have counted twice"] = (
                None
            )

    def _prepare_replay(self) -> None:
        plan = self.step.plan
        assert plan is not None
        for framework in self.session.frameworks:
            framework.release()
        if self.running is not None:
            self.session.guard("freeing graphs", drop_kernels, self.running)
        gc.collect()
        self._undo()
        memory = usage(self._failure["device"])
        plan.free_bytes, plan.crowded = memory.free, memory.crowded
        plan.hints = self._batch_shapes()
        self.updates = self.draws = self.network_depth = 0
        self.in_update = False
        if self.journal is None:
            self._snapshot()

    def _batch_shapes(self) -> list[tuple[int, ...]]:
        """Smallest first."""
        return sorted(dict.fromkeys(shape for shape in self._shapes if len(shape) > 1), key=value_count)

    def _undo(self) -> None:
        if self.journal is not None:
            self.journal.restore()
        if self.python is not None:
            self.python.restore()

    def _give_up(self, error: Exception, refusal: str | None) -> None:
        session = self.session
        self.step.plan = None
        if self.destroyed:
            session.trained.unreadable = True
        elif self.journal is not None:
            # The script's handler, or the rescue checkpoint, must not find half an update.
            traceback.clear_frames(error.__traceback__)
            session.guard("undo", self.journal.restore)
        session.unrecovered = (id(error), {**self._failure, "not_recovered_because": refusal})

    def _report_recovery(self) -> None:
        plan = self.step.plan
        assert plan is not None
        assert self._first_failure is not None
        if self.journal is not None and not self.journal.repeated_everything():
            self.doubts["the replay drew other random numbers than the failed attempt"] = None
        reasons = [*plan.inexact.values(), *self.doubts]
        rung = "batchnorm-pieces" if plan.inexact else "tiles" if plan.tiled else "pieces" if plan.piece_sizes else None
        self.session.emit(
            "recovery",
            result="approximate" if reasons else "exact",
            rung=rung or ("segments" if self.trains else "forward"),
            reasons=reasons,
            networks=plan.done,
            step=self.session.steps.number if self.trains else self.session.steps.total,
            failures=self.failures,
            seconds=round(time.time() - self._first_failure["at"], 2),
            failure=self._first_failure,
        )
        self.session.flush()
