"""The short way through a `tf.function` step that is just like its last run, as nearly all are.

No attempt is made here, for the reason in `shortcuts.py`. Whatever is out of the ordinary raises `Unusual`, and the
call is made again the long way.
"""

from __future__ import annotations

from threading import get_ident
from typing import TYPE_CHECKING, Any

from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.internals import runs_eagerly, shapes_of
from tfcheck.agent.recovery.failures import is_device_oom
from tfcheck.agent.recovery.graphs import traits_of
from tfcheck.agent.recovery.step import MOST_ROUTINE_RUNS, Step

if TYPE_CHECKING:
    from tfcheck.agent.recovery.attempt import Attempt
    from tfcheck.agent.session import Session


class Unusual(Exception):
    """Passes only through TensorFlow's own frames, from before a trace or a graph's run to the function's call."""


class Routine:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._expected: Step | None = None
        self.error: Exception | None = None  # of a run that failed: the long way raises it, in place of running

    def trace_begins(self) -> None:
        self._session.leave_short_ways()
        if self._expected is not None and get_ident() == self._session.thread:
            raise Unusual

    def settle(self, step: Step, function: Any, arguments: list[Any]) -> None:
        traits = traits_of(function.graph)
        if traits is step.graph and not traits.needs_every_batch:
            is_open = not all(slot.shape.is_fully_defined() for slot in function.graph.inputs[: len(arguments)])
            step.routine_function, step.routine_shapes = function, shapes_of(arguments) if is_open else None
            step.settle(self._session.era, traits.next_draw - traits.runs if traits.draws else MOST_ROUTINE_RUNS)

    def to_function(self, original: Any, long_way: Any) -> Any:
        session, steps, trained = self._session, self._session.steps, self._session.health.graph_trained

        def call(*args: Any, **kwargs: Any) -> Any:
            if session.plain is not None:
                return original(*args, **kwargs)
            step = getattr(args[0], "_tfcheck_step", None)
            if step is None or not session.is_routine(step) or runs_eagerly(args[0]):
                return long_way(*args, **kwargs)
            self._expected = step
            try:
                outputs = original(*args, **kwargs)
            except Unusual:
                pass
            else:
                step.runs += 1
                traits = step.graph
                traits.runs += 1
                if traits.trains:
                    try:
                        trained(traits, outputs)
                        steps.update()
                    except Exception as error:
                        session.short_way_broke(error)
                return outputs
            finally:
                self._expected = None
            return long_way(*args, **kwargs)

        return call

    def to_graph(self, original: Any, long_way: Any) -> Any:
        session, steps = self._session, self._session.steps

        def call(*args: Any, **kwargs: Any) -> Any:
            step: Any = self._expected
            if step is None or get_ident() != session.thread:
                if session.plain is not None and session.guard("graphs", _may_go_unseen, session.plain, args[0]):
                    return self._run_unseen(original, long_way, args, kwargs)
                return long_way(*args, **kwargs)
            self._expected = None
            if args[0] is not step.routine_function:
                raise Unusual
            if step.routine_shapes is not None:
                args = (args[0], list(args[1]), *args[2:])  # 2.0 gives a generator
                if session.guard("graphs", shapes_of, args[1]) != step.routine_shapes:
                    raise Unusual
            steps.work_begins(not step.graph.draws)
            try:
                return original(*args, **kwargs)
            except Exception as error:
                # Under a tape of the script's, there can be no replay.
                if not session.guard("recovery", is_device_oom, error) or not session.can_begin():
                    raise
                self.error = error
                raise Unusual from None

        return call

    def _run_unseen(self, original: Any, long_way: Any, args: Args, kwargs: Kwargs) -> Any:
        self._session.steps.work_begins()
        try:
            return original(*args, **kwargs)
        except Exception as error:
            if not self._session.guard("recovery", is_device_oom, error):
                raise
            self.error = error
        try:
            return long_way(*args, **kwargs)
        finally:
            self.error = None


def _may_go_unseen(attempt: Attempt, function: Any) -> bool:
    """Whether an eager step need hear of this graph only if it fails. On a GPU, Keras 2 runs one for each weight."""
    traits = traits_of(function.graph)
    return attempt.thread == get_ident() and traits.runs > 0 and not (traits.trains or traits.draws or traits.seeds)
