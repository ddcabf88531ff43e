"""Graphs that were traced before the hooks were in place, as in a notebook's earlier cell.

Tracing again would run the script's Python again. So what a graph trains is told from the variables that it holds.
"""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any

from tfcheck.agent.internals import local_variable
from tfcheck.agent.losses import Returned
from tfcheck.agent.recovery.graphs import read_ops, traits_of

if TYPE_CHECKING:
    from tfcheck.agent.session import Session


def adopt(session: Session, function: Any) -> None:
    graph, traits = function.graph, traits_of(function.graph)
    read_ops(graph)
    captured = {handle._id for handle in function.captured_inputs}
    if not captured:
        return

    def holds(variable: Any) -> bool:
        return getattr(getattr(local_variable(variable), "handle", None), "_id", None) in captured

    objects = gc.get_objects()
    for framework in session.frameworks:
        for network in [each for each in objects if issubclass(type(each), framework.network_types)]:
            if any(map(holds, framework.weights(network))):
                traits.calls_networks = True
                session.trained.called(network, framework)
    optimizers = [each for each in objects if issubclass(type(each), session.optimizer_types)]
    inner = {id(getattr(each, "inner_optimizer", None)) for each in optimizers}
    for optimizer in optimizers:
        if id(optimizer) not in inner and holds(_counter(optimizer)):
            traits.trains = True
            variables = [each for each in _updated_by(optimizer, graph) if holds(each)]
            if not variables:
                session.emit("fault", probe="weights", error="the step was traced before, and names none to watch")
                continue
            traits.updates.update(dict.fromkeys(session.trained.groups(optimizer, (), variables)))
    traits.returned = Returned(graph.structured_outputs, ())
    nested = graph.as_graph_def().library.function
    traits.xla = any(each.attr["_XlaMustCompile"].b for each in nested if "_XlaMustCompile" in each.attr)


def _counter(optimizer: Any) -> Any:
    """Not by `iterations`, which makes the variable if it is missing."""
    return vars(getattr(optimizer, "inner_optimizer", optimizer)).get("_iterations")


def _updated_by(optimizer: Any, graph: Any) -> list[Any]:
    """Keras 3 lists the variables, and Keras 2 their keys."""
    attributes = vars(getattr(optimizer, "inner_optimizer", optimizer))
    by_key = {getattr(each, "_unique_id", None): each for each in graph.trainable_variables}
    keys = attributes.get("_index_dict") or attributes.get("_slots", ())
    return list(attributes.get("_trainable_variables") or [by_key[key] for key in keys if key in by_key])
