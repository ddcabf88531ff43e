"""Keras 2 and Keras 3: models, optimizers and saves. The loop of `fit` is in `keras_fit.py`."""

from __future__ import annotations

import collections
import functools
import sys
from typing import Any, Iterable

from tfcheck.agent.adapters.keras_fit import Fits
from tfcheck.agent.adapters.optimizers import watch_minimize, watch_updates
from tfcheck.agent.hooks import Args, Hooks, Kwargs
from tfcheck.agent.internals import release, tf
from tfcheck.agent.networks import Framework
from tfcheck.agent.session import Session
from tfcheck.agent.shortcuts import to_network


class Keras2(Framework):
    def __init__(self, package: Any) -> None:
        layer = next(kind for kind in package.Model.__mro__ if kind.__name__ == "Layer")
        self.network_types = (package.Model,)
        self._layer_module = sys.modules[layer.__module__]

    def weights(self, network: Any) -> list[Any]:
        try:
            return list(network.weights)
        except ValueError:  # not built yet
            return []

    def is_built(self, network: Any) -> bool:
        return all(layer.built for layer in self._layers(network))

    def mode(self, network: Any, kwargs: Kwargs) -> tuple[Any, Kwargs]:
        training = kwargs.get("training")
        training = self._inherited_training() if training is None else training
        flags = [layer.trainable for layer in self._layers(network)]
        inherited = training is not None and "training" not in kwargs and self._takes_training(network)
        return (training, flags), {"training": training} if inherited else {}

    def added_losses(self, network: Any) -> bool:
        return any(layer._eager_losses for layer in self._layers(network))

    def _inherited_training(self) -> Any:
        return self._layer_module.base_layer_utils.call_context().training

    def _takes_training(self, network: Any) -> bool:
        return True

    def _layers(self, network: Any) -> list[Any]:
        flatten = getattr(network, "_flatten_layers", None)
        layers = flatten() if flatten else _with_sublayers(network)
        return [layer for layer in layers if hasattr(layer, "built") and not hasattr(layer, "update_state")]


class Keras3(Keras2):
    def volatile(self, network: Any) -> Iterable[tuple[Any, str]]:
        return ((layer, name) for layer in self._layers(network) for name in ("_losses", "_loss_ids"))

    def added_losses(self, network: Any) -> bool:
        return any(layer._losses for layer in self._layers(network))

    def drop_dead_activations(self, hooks: Hooks) -> None:
        """A functional model keeps every output in one dictionary until its call ends."""
        walks: list[collections.Counter[int]] = []

        def walk(original: Any, args: Args, kwargs: Kwargs) -> Any:
            nodes = [node for nodes in args[0]._nodes_by_depth.values() for node in nodes]
            uses = collections.Counter(id(each) for node in nodes for each in node.arguments.keras_tensors)
            uses.update(map(id, args[0].outputs))
            walks.append(uses)
            try:
                return original(*args, **kwargs)
            finally:
                walks.pop()

        def fill_in(original: Any, args: Args, kwargs: Kwargs) -> Any:
            filled = original(*args, **kwargs)
            for key in map(id, args[0].keras_tensors if walks else ()):
                if key in walks[-1]:
                    walks[-1][key] -= 1
                    if not walks[-1][key]:
                        args[1].pop(key, None)
            return filled

        hooks.wrap(sys.modules["keras.src.ops.function"].Function, "_run_through_graph", walk)
        hooks.wrap(sys.modules["keras.src.ops.symbolic_arguments"].SymbolicArguments, "fill_in", fill_in)

    def _inherited_training(self) -> Any:
        context = sys.modules["keras.src.backend.common.global_state"].get_global_attribute("current_call_ctx")
        return getattr(context, "training", None)

    def _takes_training(self, network: Any) -> bool:
        return network._call_has_training_arg or hasattr(network, "_call_context_args")


def _with_sublayers(layer: Any) -> list[Any]:
    """For the first releases, whose `submodules` fails on a compiled model."""
    return [layer, *(each for inner in getattr(layer, "_layers", ()) for each in _with_sublayers(inner))]


def install(session: Session, package: Any) -> None:
    session.guard("Keras", _install, session, package)


def _install(session: Session, package: Any) -> None:
    is_keras3 = hasattr(package, "ops") and hasattr(package, "KerasTensor")
    if package.backend.backend() != "tensorflow":
        return
    # Up to 2.12, the package's own names are its internals, and its `Optimizer` is that of TensorFlow 1.
    package = tf.keras if release() < (2, 13) and not is_keras3 else package
    framework = (Keras3 if is_keras3 else Keras2)(package)
    session.frameworks.append(framework)
    hooks, optimizers = session.hooks, package.optimizers
    hooks.wrap(
        package.Model,
        "__call__",
        functools.partial(session.network_call, framework),
        functools.partial(to_network, session),
    )
    if is_keras3:
        base = next(kind for kind in optimizers.Optimizer.__mro__ if kind.__name__ == "BaseOptimizer")
        watch_updates(session, base, "apply")
    else:
        generations = [
            optimizers,
            getattr(optimizers, "legacy", optimizers),
            getattr(optimizers, "experimental", optimizers),
        ]
        for base in {each.Optimizer for each in generations if hasattr(each, "Optimizer")}:
            watch_updates(session, base, "apply_gradients")
            watch_minimize(session, base)
    for owner, name in ((package.Model, "save"), (package.Model, "save_weights"), (package.models, "save_model")):
        session.saves.watch(hooks, owner, name, framework)
    session.guard("fit", Fits(session, is_keras3).install, package)
