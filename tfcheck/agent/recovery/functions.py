"""Steps that are `tf.function`s: the script's own, and those of Keras's `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING, Any

from tfcheck.agent.earlier_graphs import adopt
from tfcheck.agent.frames import caller
from tfcheck.agent.hooks import SHORT_WAYS, Args, Hooks, Kwargs
from tfcheck.agent.internals import private, runs_eagerly, tf, tracing
from tfcheck.agent.losses import Returned
from tfcheck.agent.recovery import graphs
from tfcheck.agent.recovery.attempt import Attempt, no_roots
from tfcheck.agent.recovery.graphs import Traits, being_traced, traits_of
from tfcheck.agent.recovery.python_state import PythonState
from tfcheck.agent.recovery.routine import Routine
from tfcheck.agent.recovery.step import Step
from tfcheck.agent.recovery.twins import OTHER_RANDOM_NUMBERS, call_nested, call_twin

if TYPE_CHECKING:
    from tfcheck.agent.session import Session

# Drawing a graph's batch beforehand costs about this much, and is the only way to see how long it waits for it.
DRAW_SECONDS, DRAW_SHARE = 0.01, 0.002
EARLY_RUNS = 80  # of which enough are drawn to tell a starved run within 100 steps


class Functions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._called: tuple[Any, ...] = ()  # the function of the step in hand, and its arguments
        self._routine = Routine(session)
        self._traces: dict[str | None, tuple[int, int]] = {}  # how many, and the step of the first

    def install(self, hooks: Hooks) -> None:
        hooks.wrap(private.concrete.ConcreteFunction, "_call_flat", self._call_graph, self._routine.to_graph)
        hooks.wrap(private.func_graph, "func_graph_from_py_func", self._trace)
        hooks.wrap(private.function.Function, "__call__", self._call, self._routine.to_function)

    def _call(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        session, function = self._session, args[0]
        if not session.can_begin() or runs_eagerly(function):
            attempt = session.current_attempt()
            if attempt is not None and attempt.lean is not None:
                return call_nested(attempt, original, args, kwargs)
            return original(*args, **kwargs)
        # Kept on the function, so that it dies with it. What an earlier `watch()` chose is not taken on trust.
        step = getattr(function, "_tfcheck_step", None)
        if step is None or step.owner is not self._routine:
            step = function._tfcheck_step = Step(caller(), self._routine)
        step.routine_until = 0

        def run(attempt: Attempt) -> Any:
            if step.plan is not None:
                return call_twin(attempt, original, args, kwargs)
            self._called = (*args, *kwargs.values())
            try:
                return original(*args, **kwargs)
            finally:
                self._called, self._routine.error = (), None

        # A graph runs none of its Python, so there is no Python state to keep.
        return session.replayable(step, run, no_roots)

    def _trace(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        session = self._session
        self._routine.trace_begins()
        outermost = self._called and session.current_attempt() and not tracing()
        if outermost:
            session.work_begins()
        before = session.guard("undo", PythonState, self._called) if outermost else None
        graph = original(*args, **kwargs)
        session.guard("graphs", _traced, graph, before)
        return graph

    def _call_graph(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        if type(args[1]) is types.GeneratorType:  # as 2.0 gives the arguments
            args = (args[0], list(args[1]), *args[2:])
        session, function = self._session, args[0]
        attempt = session.current_attempt()
        if tracing():
            session.guard("graphs", _nest, function)
            session.guard("pixels", session.pixels.graph_nested, function.graph, args[1])
        if attempt is None or tracing():
            return original(*args, **kwargs)
        inputs = [*args[1], *(args[2] if len(args) > 2 else kwargs.get("captured_inputs", ()))]
        arguments, traits = len(args[1]), traits_of(function.graph)
        if self._called and not traits.is_read:
            session.guard("graphs traced earlier", adopt, session, function)
        session.guard("graphs", self._prepare, attempt, function, inputs, arguments)
        swapped = session.guard("drawing batches", self._draw, attempt, function, inputs) if traits.draws else None
        if isinstance(swapped, Exception):
            raise swapped
        session.guard("undo", self._keep, attempt, function, inputs)
        if (not traits.runs or traits.validates) and not attempt.failures:
            session.guard("pixels", self._read_pixels, attempt, function.graph, inputs, arguments)
        if swapped is not None:
            args, kwargs = (function, swapped[:arguments], swapped[arguments:]), {}
        if traits.trains and session.batch is None:
            session.guard("batch size", session.saw_batch, attempt.batch, attempt.shape)
        session.work_begins(measurable=swapped is not None or not traits.draws)
        attempt.running = function
        if self._routine.error is not None:
            raise self._routine.error
        if session.placement.watching and not traits.runs:
            outputs = session.placement.run_graph(lambda: original(*args, **kwargs), traits.xla, inputs)
        else:
            outputs = original(*args, **kwargs)
        traits.runs += 1
        attempt.destroyed, attempt.running = False, None
        if traits.trains:
            attempt.updated = True
            session.guard("health", session.health.graph_trained, traits, outputs)
        if self._called and attempt.journal is None:
            session.guard(SHORT_WAYS, self._routine.settle, attempt.step, function, inputs[:arguments])
        return outputs

    def _prepare(self, attempt: Attempt, function: Any, inputs: list[Any], arguments: int) -> None:
        traits = traits_of(function.graph)
        if not traits.runs:
            traits.writes = bool(graphs.written_variables(function.graph, inputs))
            self._first_run(attempt, function, traits)
        attempt.notice_inputs(inputs[:arguments], already_ran=self._routine.error is not None)
        if traits.trains or traits.calls_networks:
            attempt.recomputable, attempt.trains = True, attempt.trains or traits.trains
            if attempt.step.plan is None:
                attempt.step.graph = traits
            attempt.batch = traits.batch or attempt.batch
        attempt.destroyed = traits.xla and traits.writes

    def _keep(self, attempt: Attempt, function: Any, inputs: list[Any]) -> None:
        """Keep what a failure would spoil."""
        traits = traits_of(function.graph)
        if attempt.journal is not None:
            attempt.journal.keep_variables(graphs.written_variables(function.graph, inputs), hold=traits.xla)
            attempt.destroyed = False
        elif self._called:
            attempt.step.changes_before_update = traits.writes
        # Only a first run starts from the state that a twin's kernels have.
        if traits.seeds and not attempt.failures and (traits.runs or not self._called):
            attempt.unwinds[OTHER_RANDOM_NUMBERS] = None

    def _read_pixels(self, attempt: Attempt, graph: Any, inputs: list[Any], arguments: int) -> None:
        pixels = self._session.pixels
        if self._called and attempt.trains and not attempt.step.runs:
            pixels.first_batch([*inputs[:arguments], *_drawn(attempt)])
        pixels.graph_begins(graph, inputs, attempt.graph_batches)

    def _first_run(self, attempt: Attempt, function: Any, traits: Traits) -> None:
        traits.xla = traits.xla or _is_xla(function)
        if traits.trains:
            self._session.training_begins()
        if traits.trains and self._called and not attempt.failures:
            self._count_trace(attempt.step)

    def _count_trace(self, step: Step) -> None:
        """By the calling line, since `compile` or `tf.function` within a loop makes a new function each time."""
        total = self._session.steps.total
        traces, first_step = self._traces.get(step.where, (0, total))
        self._traces[step.where] = (traces + 1, first_step)
        if traces >= 2:
            name = getattr(self._called[0].python_function, "__name__", "the training step")
            calls = max(step.runs, total - first_step, traces) + 1
            self._session.emit("retracing", function=name, traces=traces + 1, calls=calls, step=total, where=step.where)

    def _draw(self, attempt: Attempt, function: Any, inputs: list[Any]) -> list[Any] | Exception | None:
        session, traits, swapped = self._session, traits_of(function.graph), None
        is_due = attempt.journal is not None or traits.runs >= traits.next_draw or traits.needs_every_batch
        if is_due and self._routine.error is None:
            pause = int(DRAW_SECONDS / DRAW_SHARE / max(attempt.step.seconds, 1e-3))
            traits.next_draw = traits.runs + 1 + (min(pause, traits.runs // 10) if traits.runs < EARLY_RUNS else pause)
            try:
                swapped = graphs.draw_beforehand(
                    function.graph, inputs, attempt.graph_batches, session.work_begins, session.replicas > 1
                )
            except tf.errors.OpError as error:
                return error  # the pipeline's own, which the graph would have raised
            session.guard("undo", attempt.notice_inputs, _drawn(attempt))
            if attempt.journal is not None:
                attempt.journal.seconds += DRAW_SECONDS  # a snapshot costs this too
        if swapped is None:
            attempt.lost_batch = True
            attempt.unwinds["the graph had drawn its batch itself, so that batch was skipped"] = None
        return swapped


def _drawn(attempt: Attempt) -> list[Any]:
    return [each for batch in attempt.graph_batches.values() for each in batch or ()]


def _traced(graph: Any, before: PythonState | None) -> None:
    graphs.read_ops(graph)
    traits = traits_of(graph)
    traits.python = before
    if traits.trains:
        traits.returned = Returned(graph.structured_outputs, traits.targets)
    for outer in being_traced() if tracing() else ():
        outer.include(traits)


def _nest(function: Any) -> None:
    inner = traits_of(function.graph)
    inner.xla = inner.xla or _is_xla(function)
    for outer in being_traced():
        outer.include(inner)


def _is_xla(function: Any) -> bool:
    flag = getattr(function, "_attrs", {}).get("_XlaMustCompile")
    return bool(getattr(flag, "b", flag))
