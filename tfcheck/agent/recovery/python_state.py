"""The Python state that a step can reach, so that its counters, lists and random numbers advance only once.

The search follows names: an attribute counts if the step's code, or user code that it can call, mentions it. So
the state of a data loader, which another thread may be advancing, is left alone.
"""

from __future__ import annotations

import collections
import copy
import functools
import pickle
import random
import sys
import types
from typing import Any, Iterable, Iterator

from tfcheck.agent.frames import is_users
from tfcheck.agent.internals import is_tensor, np

CONTAINERS = (list, dict, set, collections.deque, collections.OrderedDict, collections.defaultdict, collections.Counter)
ENTRY_POINTS = ("__call__", "call", "forward", "train_step", "test_step", "predict_step")
# A container past these lengths is data rather than state: it is not searched, or not copied.
LONGEST_SEARCHED, LONGEST_COPIED = 64, 10_000
LARGEST_ARRAY_BYTES = 1 << 16
MOST_OBJECTS = 5000
ABSENT = object()


class PythonState:
    def __init__(self, roots: Iterable[Any], names: Iterable[str] = ()) -> None:
        self._names = {*names, *ENTRY_POINTS}
        self._seen: dict[int, Any] = {}
        self._namespaces: list[tuple[Any, set[str]]] = []
        self._slots: list[tuple[Any, str, Any]] = []
        self._copies: list[tuple[Any, Any]] = []
        self._lengths: list[tuple[list[Any], int]] = []
        self._generators: list[Any] = []
        self._pending = list(roots)
        while self._pending and len(self._seen) < MOST_OBJECTS:
            while self._pending and len(self._seen) < MOST_OBJECTS:
                self._visit(self._pending.pop())
            for namespace, done in self._namespaces:
                self._search(namespace, self._names - done)
                done |= self._names
        self._seen.clear()
        self._random_states = self.random_states()

    def renewed(self) -> PythonState:
        """The same holders of state, with what they hold now."""
        state = copy.copy(self)
        state._slots = [(space, name, space.get(name, ABSENT)) for space, name, _ in self._slots]
        state._copies = [(container, copy.copy(container)) for container, _ in self._copies]
        self._lengths.clear()  # what a rewind cut from a long list could not be given back
        state._random_states = self.random_states()
        return state

    def random_states(self) -> list[Any]:
        return [_state_of(generator) for generator in self._generators]

    def set_random_states(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states):
            if hasattr(generator, "bit_generator"):
                generator.bit_generator.state = state
            else:
                (getattr(generator, "set_state", None) or generator.setstate)(state)

    def changes(self) -> list[Any]:
        """The values that have been stored since the snapshot."""
        stored = [space.get(name) for space, name, old in self._slots if space.get(name, ABSENT) is not old]
        for container, old in self._copies:
            if isinstance(old, np.ndarray):
                stored += [] if old.tobytes() == container.tobytes() else [container]
            elif list(map(id, _items(container))) != list(map(id, _items(old))):
                stored += [None, *_items(container)]
        stored += [container[-1] for container, length in self._lengths if len(container) > length]
        return stored + [None] * (pickle.dumps(self.random_states()) != pickle.dumps(self._random_states))

    def restore(self) -> None:
        for space, name, old in self._slots:
            new = space.get(name, ABSENT)
            # What was made on first use, such as a layer or a weight, stays made.
            if new is not old and old is not ABSENT and (old is not None or _is_plain(new)):
                space[name] = old
        for container, old in self._copies:
            if isinstance(old, np.ndarray):
                container[...] = old
            elif list(map(id, _items(container))) != list(map(id, _items(old))):
                container.clear()
                if isinstance(container, dict):
                    for key, value in old.items():
                        container[key] = value
                else:
                    (getattr(container, "extend", None) or container.update)(old)
        for container, length in self._lengths:
            del container[length:]
        self.set_random_states(self._random_states)

    def _search(self, namespace: Any, names: Iterable[str]) -> None:
        for name in names:
            value = namespace.get(name, ABSENT)
            if isinstance(namespace, dict):
                self._slots.append((namespace, name, value))
            if value is not ABSENT:
                self._pending.append(value)

    def _visit(self, value: Any) -> None:
        if _is_plain(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType)):
            self._pending += [value.__self__, getattr(value, "__func__", None)]
        elif isinstance(value, (staticmethod, classmethod, functools.partial)):
            self._pending += [getattr(value, "__func__", None), getattr(value, "func", None)]
        elif isinstance(value, types.ModuleType):
            self._visit_module(value)
        elif type(value) in (random.Random, np.random.RandomState, getattr(np.random, "Generator", None)):
            self._generators.append(value)
        elif type(value) in CONTAINERS or type(value) is tuple:
            self._visit_container(value)
        elif isinstance(value, np.ndarray):
            if value.nbytes <= LARGEST_ARRAY_BYTES and value.flags.writeable:
                self._copies.append((value, value.copy()))
        else:
            self._visit_object(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._namespaces.append((_Cell(cell), set()))
        if is_users(function.__code__.co_filename):
            names = set(_names_in(function.__code__))
            self._names |= names
            self._search(function.__globals__, names & function.__globals__.keys())

    def _visit_module(self, module: types.ModuleType) -> None:
        if module is random:
            self._pending.append(random.random)
        elif module.__name__ == "numpy.random":
            self._pending.append(np.random.mtrand._rand)
        elif module.__name__ == "numpy":
            self._namespaces.append(({"random": np.random}, set()))
        elif is_users(vars(module).get("__file__") or "<string"):
            self._namespaces.append((vars(module), set()))

    def _visit_container(self, container: Any) -> None:
        if len(container) <= LONGEST_SEARCHED:
            self._pending += _items(container)
        if isinstance(container, tuple):
            return
        if len(container) <= LONGEST_COPIED:
            self._copies.append((container, copy.copy(container)))
        elif isinstance(container, list):
            self._lengths.append((container, len(container)))

    def _visit_object(self, value: Any) -> None:
        attributes = _attributes(value)
        classes = [each for each in (value if isinstance(value, type) else type(value)).__mro__ if _is_users(each)]
        if classes or type(value).__name__ in ("SimpleNamespace", "Namespace", "EasyDict"):
            self._namespaces += [(space, set()) for space in (attributes, *map(vars, classes))]
        # tf.function, and the layers of a model that the library's own class holds.
        self._pending += [attributes.get("_python_function"), attributes.get("__wrapped__")]
        for name in ("_layers", "_self_tracked_trackables", "_all_layers"):
            self._pending += attributes.get(name) or ()
        # A Keras 2 layer that was given a seed adds 1 to it at each call.
        self._search(_attributes(attributes.get("_random_generator")), ["_seed"] * ("_random_generator" in attributes))
        if type(value).__name__ == "Lambda":
            self._pending += [attributes.get("function"), attributes.get("_function")]


class _Cell(dict):  # type: ignore[type-arg]
    """A closure's variable, as a namespace that holds it under the first entry point's name."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self._cell.cell_contents if name == ENTRY_POINTS[0] else default
        except ValueError:
            return default

    def __setitem__(self, name: str, value: Any) -> None:
        self._cell.cell_contents = value


def _attributes(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}


def _is_users(kind: type) -> bool:
    path = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or bool(path and is_users(path))


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, (int, float, str, bytes, np.generic)) or is_tensor(value)


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _state_of(generator: Any) -> Any:
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    return (getattr(generator, "get_state", None) or generator.getstate)()
