"""What a traced graph does, learnt while it is traced, and what must be kept before it runs."""

from __future__ import annotations

import functools
from typing import Any, Callable, Iterator, Sequence

from tfcheck.agent.internals import private, tf
from tfcheck.agent.losses import Returned
from tfcheck.agent.recovery.journal import KERNEL_RANDOM
from tfcheck.agent.recovery.python_state import PythonState
from tfcheck.agent.tap import Listener

EAGER_DRAWS = ("IteratorGetNext", "IteratorGetNextSync")
DRAWS = (*EAGER_DRAWS, "IteratorGetNextAsOptional")


class Traits:
    """These include what the graph's nested functions, branches and loops do."""

    def __init__(self) -> None:
        self.updates: dict[Any, None] = {}  # the groups of weights that it gives to optimizers
        self.seeds: set[tuple[int, int]] = set()  # of its random ops that keep their state in the kernel
        self.trains = self.calls_networks = self.xla = self.random = self.draws = False
        self.is_read = self.writes = self.draws_any_size = False
        self.batch: int | None = None
        self.psnr_references: list[tuple[Any, float, str | None]] = []  # each an input, `max_val` and the line
        self.validates = False  # and the references of its next run are wanted
        self.targets: list[tuple[Any, int]] = []  # of its gradients, each with the id of a weight
        self.returned: Returned | None = None
        self.runs = self.next_draw = 0
        self.python: PythonState | None = None  # as it was just before tracing

    def include(self, inner: Traits) -> None:
        self.updates.update(inner.updates)
        self.seeds |= inner.seeds
        self.batch = self.batch or inner.batch
        for flag in ("trains", "calls_networks", "xla", "random", "draws"):
            setattr(self, flag, getattr(self, flag) or getattr(inner, flag))

    @property
    def needs_every_batch(self) -> bool:
        """Whole images differ in size, so validation can fail at any that it draws."""
        return self.validates or (self.draws_any_size and not self.trains)


def traits_of(graph: Any) -> Traits:
    if not hasattr(graph, "_tfcheck_traits"):
        graph._tfcheck_traits = Traits()
    return graph._tfcheck_traits


def being_traced() -> Iterator[Traits]:
    """The traits of the graph that is being built, and of each around it."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        yield traits_of(graph)
        outer = getattr(graph, "outer_graph", None)
        graph = outer if outer is not None and outer.building_function else None


def read_ops(graph: Any) -> None:
    traits = traits_of(graph)
    traits.is_read = True
    for op in graph.get_operations():
        kind = op.type
        if kind in DRAWS:
            traits.draws = True
            traits.draws_any_size = any(not shape[1:].is_fully_defined() for shape in _shapes_drawn(op))
        traits.random = traits.random or (kind.startswith("Stateless") and "Random" in kind)
        if KERNEL_RANDOM.match(kind) and (op.get_attr("seed") or op.get_attr("seed2")):
            traits.random = True
            traits.seeds.add((op.get_attr("seed"), op.get_attr("seed2")))


def drop_kernels(function: Any) -> None:
    """On a CPU, the kernels of a graph can keep a buffer as large as an activation for as long as they are cached."""
    context, definition = private.context.context(), function.function_def
    context.remove_function(function.name)
    context.add_function_def(definition)


def written_variables(graph: Any, inputs: list[Any]) -> list[Any]:
    pairs = ((tensor, slot) for tensor, slot in zip(inputs, graph.inputs) if slot.dtype == tf.resource)
    return [tensor for tensor, slot in pairs if any(op.type != "ReadVariableOp" for op in slot.consumers())]


def draw_beforehand(
    graph: Any, inputs: list[Any], batches: dict[int, Any], arrived: Callable[[], None], is_distributed: bool
) -> list[Any] | None:
    """Swap each iterator that the graph draws from for one that holds just that batch, which `batches` keeps.

    None if the graph draws in a way that cannot be done for it, as in a loop: a failure then loses the batch.
    """
    swapped, covered = list(inputs), False
    for index, (handle, slot) in enumerate(zip(inputs, graph.inputs)):
        users = slot.consumers() if slot.dtype == tf.resource else []
        if is_distributed and any(user.type == DRAWS[-1] for user in users):
            # A distributed iterator draws again in a branch, but only to raise the error at the end of the data.
            users = [user for user in users if user.type != "If"]
        if len(users) != 1 or users[0].type not in DRAWS or "CPU" not in handle.device:
            continue
        spec = {name: users[0].get_attr(name) for name in ("output_types", "output_shapes")}
        with tf.device(handle.device):
            if handle._id not in batches:
                _check_holding()
                batches[handle._id] = _draw(handle, spec)
                arrived()
            if batches[handle._id] is not None:
                swapped[index] = _holding(batches[handle._id], spec)
        covered = True
    return swapped if covered else None


class SameBatches(Listener):
    """The same for a function that now runs eagerly: its first draw from an iterator gives the batch that failed."""

    def __init__(self, batches: dict[int, Any]) -> None:
        self._batches = batches
        self._drawn: set[int] = set()

    def wants_slow_path(self, op: str) -> bool:
        return op in EAGER_DRAWS

    def before(self, op: str, inputs: Sequence[Any], attributes: Any) -> list[Any] | None:
        if op not in EAGER_DRAWS or inputs[0]._id in self._drawn:
            return None
        self._drawn.add(inputs[0]._id)
        return self._batches.get(inputs[0]._id)

    def after(self, op: str, inputs: Sequence[Any], attributes: Any, outputs: Any) -> None:
        if op in EAGER_DRAWS:
            self._batches.setdefault(inputs[0]._id, outputs)


def _shapes_drawn(op: Any) -> list[Any]:
    shapes = map(tf.TensorShape, op.get_attr("output_shapes"))
    return [shape for shape in shapes if shape.ndims != 0]


def _draw(handle: Any, spec: dict[str, Any]) -> Any:
    ops = private.dataset_ops
    optional = ops.iterator_get_next_as_optional(handle, **spec)
    # At the end of the data the graph gets its own iterator, and fails as the script expects.
    return (
        tf.raw_ops.OptionalGetValue(optional=optional, **spec)
        if tf.raw_ops.OptionalHasValue(optional=optional)
        else None
    )


@functools.lru_cache(maxsize=None)
def _check_holding() -> None:
    """A fault must show before the first batch is drawn, which it would lose."""
    _holding([tf.constant(0)], {"output_types": [tf.int32], "output_shapes": [[]]})


def _holding(batch: list[Any], spec: dict[str, Any]) -> Any:
    ops = private.dataset_ops
    iterator = (
        ops.anonymous_iterator_v3(**spec) if hasattr(ops, "anonymous_iterator_v3") else ops.anonymous_iterator(**spec)
    )
    ops.make_iterator(ops.tensor_dataset(batch, output_shapes=spec["output_shapes"]), iterator)
    return iterator
