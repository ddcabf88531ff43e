"""Steps that are `tf.function`s: the script's own, and those of Keras's `fit`, `evaluate` and `predict`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tfcheck.agent.frames import caller, is_users
from tfcheck.agent.hooks import Args, Hooks, Kwargs
from tfcheck.agent.internals import is_eager, np, private, taping, tf, tracing
from tfcheck.agent.recovery import graphs
from tfcheck.agent.recovery.attempt import Attempt, Step
from tfcheck.agent.recovery.graphs import Traits, being_traced, traits_of
from tfcheck.agent.recovery.python_state import PythonState

if TYPE_CHECKING:
    from tfcheck.agent.session import Session

# Drawing a graph's batch beforehand costs about this much, and is the only way to see how long it waits for it.
DRAW_SECONDS, DRAW_SHARE = 5e-4, 0.002
OTHER_RANDOM_NUMBERS = "the random ops of its graph draw other numbers than they would have"


class Functions:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._token = object()
        self._called: tuple[Any, ...] = ()  # the function of the step in hand, and its arguments

    def install(self, hooks: Hooks) -> None:
        hooks.wrap(private.concrete.ConcreteFunction, "_call_flat", self._call_graph)
        hooks.wrap(private.func_graph, "func_graph_from_py_func", self._trace)
        hooks.wrap(private.function.Function, "__call__", self._call)

    def _call(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        session, function = self._session, args[0]
        attempt = session.current_attempt()
        if attempt is not None and attempt.lean is not None:
            return _call_nested(attempt, original, args, kwargs)
        if not session.can_begin() or _runs_eagerly(function):
            return original(*args, **kwargs)
        # Kept on the function, so that it dies with it. What an earlier `watch()` chose is not taken on trust.
        if getattr(function, "_tfcheck_step", [None])[0] is not self._token:
            function._tfcheck_step = (self._token, Step(caller()))
        step: Step = function._tfcheck_step[1]

        def run(attempt: Attempt) -> Any:
            if step.plan is not None:
                return _call_twin(attempt, original, args, kwargs)
            self._called = (*args, *kwargs.values())
            try:
                return original(*args, **kwargs)
            finally:
                self._called = ()

        # A graph runs none of its Python, so there is no Python state to keep.
        return session.replayable(step, run, lambda: ((), ()))

    def _trace(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        session = self._session
        outermost = self._called and session.current_attempt() and not tracing()
        if outermost:
            session.work_begins()
        before = session.guard("undo", PythonState, self._called) if outermost else None
        graph = original(*args, **kwargs)
        session.guard("graphs", _traced, graph, before)
        return graph

    def _call_graph(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        session, function = self._session, args[0]
        attempt = session.current_attempt()
        if tracing():
            session.guard("graphs", _nest, function)
        if attempt is None or tracing():
            return original(*args, **kwargs)
        given = list(args[1])
        inputs = [*given, *(args[2] if len(args) > 2 else kwargs.get("captured_inputs", ()))]
        traits = traits_of(function.graph)
        session.guard("graphs", self._prepare, attempt, function, inputs, len(given))
        swapped = session.guard("drawing batches", self._draw, attempt, function, inputs) if traits.draws else None
        if isinstance(swapped, Exception):
            raise swapped
        session.guard("undo", self._keep, attempt, function, inputs)
        if swapped is not None:
            args, kwargs = (function, swapped[: len(given)], swapped[len(given) :]), {}
        if traits.trains and session.batch is None:
            session.guard("batch size", session.saw_batch, attempt.batch, attempt.shape)
        session.work_begins(measurable=swapped is not None or not traits.draws)
        attempt.running = function
        if session.placement.watching and not traits.runs:
            outputs = session.placement.run_graph(lambda: original(*args, **kwargs), traits.xla, inputs)
        else:
            outputs = original(*args, **kwargs)
        traits.runs += 1
        attempt.destroyed, attempt.running = False, None
        if traits.trains:
            attempt.updated = True
            session.guard("health", session.health.graph_trained, traits.updates, outputs)
        return outputs

    def _prepare(self, attempt: Attempt, function: Any, inputs: list[Any], arguments: int) -> None:
        session, traits = self._session, traits_of(function.graph)
        if not traits.runs:
            traits.writes = bool(graphs.written_variables(function.graph, inputs))
            self._first_run(attempt, function, traits)
        attempt.notice_inputs([each for each in inputs[:arguments] if is_eager(each)])
        if traits.trains or traits.calls_networks:
            attempt.recomputable, attempt.trains = True, attempt.trains or traits.trains
            if attempt.step.plan is None:
                attempt.step.graph = traits
            attempt.batch = traits.batch or attempt.batch
        if attempt.trains and not attempt.step.runs:
            session.guard("health", session.health.first_batch, inputs[:arguments])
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

    def _first_run(self, attempt: Attempt, function: Any, traits: Traits) -> None:
        traits.xla = traits.xla or _is_xla(function)
        if traits.trains:
            self._session.training_begins()
        if traits.trains and self._called and not attempt.failures:
            step = attempt.step
            step.traces += 1
            if step.traces > 2:
                name = getattr(self._called[0].python_function, "__name__", "the training step")
                self._session.emit(
                    "retracing", function=name, traces=step.traces, calls=step.runs + 1, where=step.where
                )

    def _draw(self, attempt: Attempt, function: Any, inputs: list[Any]) -> list[Any] | Exception | None:
        session, traits, swapped = self._session, traits_of(function.graph), None
        period = int(DRAW_SECONDS / DRAW_SHARE / max(attempt.step.seconds, 1e-6)) + 1
        # Whole images differ in size, so validation can fail at any of them.
        if attempt.journal is not None or traits.runs % period == 0 or (traits.draws_any_size and not traits.trains):
            try:
                swapped = graphs.draw_beforehand(
                    function.graph, inputs, attempt.graph_batches, session.work_begins, session.replicas > 1
                )
            except tf.errors.OpError as error:
                return error  # the pipeline's own, which the graph would have raised
            drawn = [each for batch in attempt.graph_batches.values() for each in batch or ()]
            session.guard("undo", attempt.notice_inputs, drawn)
        if swapped is None:
            attempt.lost_batch = True
            attempt.unwinds["the graph had drawn its batch itself, so that batch was skipped"] = None
        return swapped


def _call_twin(attempt: Attempt, original: Any, args: Args, kwargs: Kwargs) -> Any:
    """Call a fresh trace of the function, made under the plan, and without XLA, which would undo the savings."""
    function, plan, failed = args[0], attempt.step.plan, attempt.step.graph
    assert plan is not None and failed is not None
    if id(function) not in plan.functions:
        # Tiles need real sizes, and a forward pass that large gains nothing from a graph.
        twin = _twin(function) if failed.trains else None
        plan.functions[id(function)] = (function, twin)
        seeds = _trace_again(twin, failed, args[1:], kwargs).seeds if twin else set()
        if seeds != failed.seeds or (failed.xla and failed.random):
            attempt.doubts[OTHER_RANDOM_NUMBERS] = None
    twin = plan.functions[id(function)][1]
    if twin is not None:
        return original(twin, *args[1:], **kwargs)
    attempt.listen(graphs.SameBatches(attempt.graph_batches))
    return _inline(function, args[1:], kwargs)


def _trace_again(twin: Any, failed: Traits, args: Args, kwargs: Kwargs) -> Traits:
    """The body runs once more. It must find what the first trace found, and leave no mark."""
    now = [PythonState([twin, *args, *kwargs.values()])]
    if failed.python is not None:
        now.append(failed.python.renewed())
        failed.python.restore()
    try:
        return traits_of(twin.get_concrete_function(*args, **kwargs).graph)
    finally:
        for state in now:
            state.restore()


def _call_nested(attempt: Attempt, original: Any, args: Args, kwargs: Kwargs) -> Any:
    """A function within a step that is being recovered: its old trace would keep all its activations."""
    function, plan = args[0], attempt.step.plan
    assert plan is not None
    if taping() or not attempt.trains:
        return _inline(function, args[1:], kwargs)
    code = getattr(function.python_function, "__code__", None)
    if not tracing() and code is not None and not is_users(code.co_filename):
        return original(*args, **kwargs)
    if id(function) not in plan.functions:
        plan.functions[id(function)] = (function, _twin(function))
    return original(plan.functions[id(function)][1], *args[1:], **kwargs)


def _runs_eagerly(function: Any) -> bool:
    return getattr(function, "_run_functions_eagerly", None) or getattr(
        private.function, "RUN_FUNCTIONS_EAGERLY", False
    )


def _twin(function: Any) -> Any:
    options = {"reduce_retracing": True} if getattr(function, "_reduce_retracing", False) else {}
    return tf.function(function.python_function, function.input_signature, autograph=function._autograph, **options)


def _inline(function: Any, args: Args, kwargs: Kwargs) -> Any:
    """Run the body, on the tensors that `tf.function` would have given it."""
    specs = function.input_signature or ()

    def convert(value: Any, spec: Any = None) -> Any:
        if isinstance(spec, tf.TensorSpec):
            return tf.convert_to_tensor(value, spec.dtype)
        return tf.nest.map_structure(lambda leaf: tf.constant(leaf) if isinstance(leaf, np.ndarray) else leaf, value)

    body = function.python_function
    if tracing() and function._autograph:
        body = private.autograph.convert(recursive=True, user_requested=True)(body)
    return body(*map(convert, args, [*specs, *[None] * len(args)]), **convert(kwargs))


def _traced(graph: Any, before: PythonState | None) -> None:
    graphs.read_ops(graph)
    traits_of(graph).python = before
    for outer in being_traced() if tracing() else ():
        outer.include(traits_of(graph))


def _nest(function: Any) -> None:
    inner = traits_of(function.graph)
    inner.xla = inner.xla or _is_xla(function)
    for outer in being_traced():
        outer.include(inner)


def _is_xla(function: Any) -> bool:
    flag = function._attrs.get("_XlaMustCompile")
    return bool(getattr(flag, "b", flag))
