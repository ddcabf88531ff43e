"""TensorLayer 2."""

from __future__ import annotations

import collections
import functools
import gc
import sys
from typing import Any, Iterable

from tfcheck.agent.hooks import Args, Hooks, Kwargs
from tfcheck.agent.internals import private, tracing
from tfcheck.agent.networks import Framework
from tfcheck.agent.session import Session
from tfcheck.agent.shortcuts import to_network

AVERAGES = ("moving_mean", "moving_var")


class TensorLayer(Framework):
    weights_expression = "{}.all_weights"

    def __init__(self, package: Any) -> None:
        self._model, self._layer = package.models.Model, package.layers.Layer
        self.network_types = (self._model,)
        self._node = sys.modules[self._layer.__module__].LayerNode

    def weights(self, network: Any) -> list[Any]:
        return list(network.all_weights)

    def is_built(self, network: Any) -> bool:
        return True  # a model refuses layers that are not

    def volatile(self, network: Any) -> Iterable[tuple[Any, str]]:
        return ((layer, name) for layer in network.all_layers for name in AVERAGES if name in vars(layer))

    def release(self) -> None:
        """Nodes keep their last tensors, from the moment that a model is defined."""
        for each in gc.get_objects():
            if type(each) is self._node:
                _blank(each.in_tensors)
                _blank(each.out_tensors)
            elif issubclass(type(each), self._layer) and AVERAGES[0] in vars(each):
                # BatchNorm rebinds these to the results of its updates, which belong to the graph that failed.
                for name, variable in zip(AVERAGES, each._nontrainable_weights or ()):
                    setattr(each, name, variable)

    def drop_dead_activations(self, hooks: Hooks) -> None:
        """`forward` keeps each node's list of outputs, so emptying the list frees them."""
        walks: list[collections.Counter[Any]] = []

        def walk(original: Any, args: Args, kwargs: Kwargs) -> Any:
            nodes = [node for nodes in getattr(args[0], "_node_by_depth", None) or () for node in nodes]
            outputs = args[0]._outputs if isinstance(args[0]._outputs, list) else [args[0]._outputs]
            uses = collections.Counter(source for node in nodes for source in node.in_nodes)
            uses.update(output._info[0] for output in outputs if output is not None)
            walks.append(uses)
            try:
                return original(*args, **kwargs)
            finally:
                walks.pop()
                for node in nodes:
                    _blank(node.out_tensors)

        def run_node(original: Any, args: Args, kwargs: Kwargs) -> Any:
            node, outputs = args[0], original(*args, **kwargs)
            node.in_tensors = [None] * len(node.in_tensors)
            for source in node.in_nodes if walks else ():
                walks[-1][source] -= 1
                if not walks[-1][source]:
                    _blank(source.out_tensors)
            return outputs

        hooks.wrap(self._model, "forward", walk)
        hooks.wrap(self._node, "__call__", run_node)


def install(session: Session, package: Any) -> None:
    session.guard("TensorLayer", _install, session, package)


def converting_call(session: Session, framework: Framework, original: Any, args: Args, kwargs: Kwargs) -> Any:
    """AutoGraph stops at our hook, and would have gone on into the network's own Python."""
    if tracing():
        context = private.autograph_context.control_status_ctx()
        original = private.autograph.tf_convert(original.__wrapped__, context, False)
    return session.network_call(framework, original, args, kwargs)


def _install(session: Session, package: Any) -> None:
    if not package.__version__.startswith("2."):
        return
    framework, model = TensorLayer(package), package.models.Model
    session.frameworks.append(framework)
    session.hooks.wrap(
        model,
        "__call__",
        functools.partial(converting_call, session, framework),
        functools.partial(to_network, session),
    )
    for name in ("save", "save_weights"):
        session.saves.watch(session.hooks, model, name, framework)
    for name in ("save_npz", "save_npz_dict", "save_weights_to_hdf5"):
        session.saves.watch(session.hooks, package.files, name)


def _blank(tensors: list[Any]) -> None:
    tensors[:] = [None] * len(tensors)
