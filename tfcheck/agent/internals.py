"""TensorFlow's private interfaces, under one name each from 2.0 to the newest. Nothing else imports them."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from typing import Any, Iterable

MODULES = {
    "autograph": ("autograph.impl.api",),
    "autograph_context": ("autograph.core.ag_ctx",),
    "backprop": ("eager.backprop",),
    "concrete": ("eager.polymorphic_function.concrete_function", "eager.polymorphic_function.monomorphic_function",
                 "eager.function"),
    "context": ("eager.context",),
    "core": ("eager.core",),
    "dataset_ops": ("ops.gen_dataset_ops",),
    "distribute": ("distribute.distribute_lib",),
    "execute": ("eager.execute",),
    "func_graph": ("framework.func_graph",),
    "function": ("eager.def_function",),
    "iterators": ("data.ops.iterator_ops",),
    "native": ("pywrap_tfe", "pywrap_tensorflow"),
    "op_registry": ("framework.op_def_registry",),
    "ops": ("framework.ops",),
    "record": ("eager.record", "eager.tape"),
    "resource_ops": ("ops.gen_resource_variable_ops",),
    "summaries": ("ops.summary_ops_v2",),
    "variables": ("ops.resource_variable_ops",),
}  # fmt: skip


class _Internals:
    def __getattr__(self, name: str) -> Any:
        for candidate in MODULES.get(name, ()):
            package, _, leaf = f"tensorflow.python.{candidate}".rpartition(".")
            try:
                # As TensorFlow itself imports them: 2.0 and 2.1 give a second copy to any other form of import.
                module = getattr(__import__(package, fromlist=[leaf]), leaf)
            except (ImportError, AttributeError):
                continue
            setattr(self, name, module)
            return module
        raise AttributeError(f"this TensorFlow has no {name}")


class _Imported:
    """A module that the script has imported by the time that it is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        value = getattr(sys.modules[self._name], name)
        setattr(self, name, value)
        return value


private: Any = _Internals()
tf: Any = _Imported("tensorflow")
np: Any = _Imported("numpy")


def release() -> tuple[int, ...]:
    return tuple(map(int, tf.__version__.split(".")[:2]))


def is_tensor(value: Any) -> bool:
    return isinstance(value, tf.Tensor)


def is_eager(value: Any) -> bool:
    return isinstance(value, private.ops.EagerTensor)


def is_array(value: Any) -> bool:
    return isinstance(value, (tf.Tensor, np.ndarray))


def has_values(value: Any) -> bool:
    """Whether this is an array with values, unlike the tensors with which a model or a graph is defined."""
    return is_array(value) and (is_eager(value) or not is_tensor(value))


def is_variable(value: Any) -> bool:
    return isinstance(value, tf.Variable) or hasattr(value, "path")  # the second is Keras 3's


def unwrapped(value: Any) -> Any:
    """TensorFlow's variable behind one of Keras 3. Anything else stays as it is."""
    return value.value if is_variable(value) and not isinstance(value, tf.Variable) else value


def tracing() -> bool:
    return not tf.executing_eagerly()


def in_function() -> bool:
    """A TF1 script is always `tracing`, but not in a function."""
    return tf.compat.v1.get_default_graph().building_function


def taping() -> bool:
    return private.record.could_possibly_record()


def runs_eagerly(function: Any) -> bool:
    flag = getattr(function, "_run_functions_eagerly", None)
    return getattr(private.function, "RUN_FUNCTIONS_EAGERLY", False) if flag is None else flag


def is_taped(tensors: list[Any]) -> bool:
    record = private.record
    return (getattr(record, "should_record_backprop", None) or record.should_record)(tensors)


def local_variable(variable: Any) -> Any:
    """The plain variable behind a Keras or mirrored one. Reading a mirrored one could wait for other workers."""
    variable = unwrapped(variable)
    return getattr(variable, "_primary", variable)


def read(variable: Any) -> Any:
    with contextlib.ExitStack() as outside:
        if tracing() or taping():
            outside.enter_context(tf.init_scope())
            outside.enter_context(private.record.stop_recording())
        variable = local_variable(variable)
        return np.asarray(private.resource_ops.read_variable_op(variable.handle, variable.dtype).numpy())


def shapes_of(values: Iterable[Any]) -> list[tuple[int, ...]]:
    """Of those that are eager tensors or NumPy arrays. This runs at every step."""
    eager, array = private.ops.EagerTensor, np.ndarray
    return [
        each._shape_tuple() if type(each) is eager else each.shape
        for each in values
        if type(each) is eager or isinstance(each, array)
    ]


def value_count(shape: Iterable[int]) -> int:
    return functools.reduce(operator.mul, shape, 1)


def byte_count(tensor: Any, unknown_side: int = 16) -> int:
    count = _value_bytes(tensor.dtype)
    shape = tensor._shape_tuple() if is_eager(tensor) else tensor.shape
    for side in shape if isinstance(shape, tuple) else shape.as_list() if shape.ndims is not None else [None] * 4:
        count *= unknown_side if side is None else side
    return count


@functools.lru_cache(maxsize=None)
def _value_bytes(kind: Any) -> int:
    dtype = tf.as_dtype(kind)
    return dtype.size if dtype.is_numpy_compatible and dtype != tf.string else 0
