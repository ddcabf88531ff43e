"""The rescue checkpoint: what was trained, as plain `.npz` files, with the lines that load them."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from tfcheck.agent.internals import np, read
from tfcheck.agent.trained import Group, Trained, optimizer_variables

LOAD = "for variable, value in zip({target}, np.load({path!r}).values()): variable.assign(value)"


class Part(NamedTuple):
    name: str
    arrays: list[Any]
    target: str  # an expression for its variables in the script
    preparation: str = ""


def copy_to_host(trained: Trained) -> list[Part]:
    """Optimizers come first, since making their slots takes an update that loading the weights then undoes."""
    optimizers: dict[int, list[Group]] = {}
    networks: dict[int, Part] = {}
    for group, (optimizer, network, variables) in list(trained.held.items()):
        if not group.applied:
            continue
        optimizers.setdefault(id(optimizer), []).append(group)
        weights = group.framework.weights(network) if group.framework else variables
        if id(network or group) not in networks:
            networks[id(network or group)] = Part(_network_name(group), list(map(read, weights)), _weights(group))
    return [*filter(None, map(_optimizer, optimizers.values())), *networks.values()]


def write(parts: list[Part], folder: str) -> dict[str, Any]:
    os.makedirs(folder, exist_ok=True)
    paths: list[str] = []
    lines = ["import numpy as np"]
    for part in parts:
        path = os.path.join(folder, re.sub(r"\W+", "_", part.name) + ".npz")
        path = path if path not in paths else f"{path[:-4]}_{len(paths)}.npz"
        with open(path + ".partial", "wb") as file:
            np.savez(file, *part.arrays)
        os.replace(path + ".partial", path)
        paths.append(path)
        lines += [part.preparation] * bool(part.preparation) + [LOAD.format(target=part.target, path=path)]
    return {"paths": paths, "lines": lines}


def _optimizer(groups: list[Group]) -> Part | None:
    first = groups[0]
    optimizer: Any = first.optimizer()
    owner = next((group for group in groups if getattr(group.network(), "optimizer", None) is optimizer), None)
    name = first.optimizer_name or (
        f"{_network_name(owner)}.optimizer" if owner else f"{_network_name(first)}_optimizer"
    )
    trained = " + ".join(_weights(group, trainable=True) for group in groups)
    if hasattr(optimizer, "build"):
        preparation = f"{name}.build({trained})"
    else:
        preparation = f"{name}.apply_gradients([(0 * weight, weight) for weight in {trained}])"
    variables = optimizer_variables(optimizer)
    target = f"{name}.variables" + "()" * (not isinstance(optimizer.variables, list))
    return Part(name, list(map(read, variables)), target, preparation) if variables else None


def _network_name(group: Group) -> str:
    return group.network_name or (re.sub(r"\W+", "_", group.name) if group.framework else "variables")


def _weights(group: Group, trainable: bool = False) -> str:
    if group.framework is None:
        return _network_name(group)
    expression = "{}.trainable_weights" if trainable else group.framework.weights_expression
    return expression.format(_network_name(group))
