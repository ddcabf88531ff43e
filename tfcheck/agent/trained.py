"""Which networks the script trains, and with which optimizers."""

from __future__ import annotations

import weakref
from typing import Any, Sequence

from tfcheck.agent.frames import name_in_script
from tfcheck.agent.internals import byte_count, is_variable
from tfcheck.agent.networks import Framework
from tfcheck.agent.roles import is_discriminator

# An optimizer that has not yet made its slots is taken for Adam, which makes two for each weight.
USUAL_SLOTS = 2


class Group:
    """The weights of one network that one optimizer updates. It keeps none of them alive."""

    def __init__(self, optimizer: Any, network: Any, framework: Framework | None, variables: Sequence[Any]) -> None:
        self.optimizer = weakref.ref(optimizer)
        self.network = weakref.ref(network) if network is not None else lambda: None
        self.framework = framework
        self._variables = [weakref.ref(variable) for variable in variables]
        self.ids = {id(variable) for variable in variables}
        self.optimizer_name = name_in_script(optimizer)
        self.network_name = name_in_script(network) if network is not None else None
        own_name = self.network_name or getattr(network, "name", None)
        self.name: str = own_name or f"the network of {self.optimizer_name or type(optimizer).__name__}"
        self.short_name: str | None = own_name or self.optimizer_name
        self.scales_loss = "LossScale" in type(optimizer).__name__
        self.has_gradients = True
        self.applied = 0
        self.untrained: list[str] = []  # the networks that no optimizer had, when this one got a second
        weights = framework.weights(network) if framework else []
        self.shapes = weight_shapes(weights)  # a graph can outlive the network that it trains
        # A forward pass alone can spoil BatchNorm's averages. A discriminator's are as a rule never used.
        used = [] if is_discriminator(self.name) else weights
        self._statistics = [weakref.ref(each) for each in used if "moving_" in each.name]

    @property
    def variables(self) -> list[Any]:
        return _living(self._variables)

    @property
    def statistics(self) -> list[Any]:
        return _living(self._statistics)


class Trained:
    def __init__(self) -> None:
        self.unreadable = False  # a failed XLA step has freed their buffers, or a TF1 session holds them
        self.networks: dict[int, tuple[weakref.ref[Any], Framework]] = {}
        # Held for the rescue checkpoint, since a script's `train()` has often returned by the time that it ends.
        self.held: dict[Group, tuple[Any, ...]] = {}
        # Updates that may go the short way, by the id of their first weight: the optimizer, and how many it is given.
        self.usual: dict[int, tuple[Any, int, list[Group]]] = {}
        self._groups: dict[tuple[int, int, int], list[Group]] = {}

    def called(self, network: Any, framework: Framework) -> None:
        key = id(network)
        if key not in self.networks:
            self.networks[key] = (weakref.ref(network, lambda _: self.networks.pop(key, None)), framework)

    def groups(self, optimizer: Any, gradients: Sequence[Any], variables: Sequence[Any]) -> list[Group]:
        key = (id(optimizer), id(variables[0]), len(variables))
        groups = self._groups.get(key)
        if groups is None or groups[0].optimizer() is not optimizer:
            self._groups = {old: each for old, each in self._groups.items() if each[0].optimizer() is not None}
            groups = self._groups[key] = self._by_network(optimizer, variables)
            if any(groups[0].ids == other.ids for other in self.held):
                groups[0].untrained = self._names_of_untrained()
        missing = any(gradient is None for gradient in gradients)
        given = {id(each) for each, gradient in zip(variables, gradients) if gradient is not None} if missing else None
        for group in groups:
            group.has_gradients = given is None or bool(given & group.ids)
            if group not in self.held:
                self.hold(group)
        self.usual[id(variables[0])] = (optimizer, len(variables), groups)
        return groups

    def let_go(self) -> None:
        self.held.clear()
        self.usual.clear()

    def hold(self, group: Group) -> None:
        self.held[group] = (group.optimizer(), group.network(), group.variables)

    def sizes(self) -> dict[str, int | None]:
        """The bytes of all known weights, and of the optimizers' slots, made or still to be made."""
        weights = {id(each): each for group in self.held for each in group.variables}
        slots = 0
        for optimizer in {id(each): each for each, _, _ in self.held.values() if each is not None}.values():
            made = sum(map(byte_count, optimizer_variables(optimizer)))
            own = {id(each): each for group in self.held if group.optimizer() is optimizer for each in group.variables}
            stateless = "SGD" in type(optimizer).__name__ or "Descent" in type(optimizer).__name__
            slots += max(made, 0 if stateless else self._slots_for(optimizer) * sum(map(byte_count, own.values())))
        weights.update((id(each), each) for each in self._all_weights())
        return {"weight_bytes": sum(map(byte_count, weights.values())) or None, "slot_bytes": slots or None}

    def cannot_fit(self, failure: dict[str, Any], tried: bool) -> bool:
        """Whether `failure` is of memory that no smaller piece of the batch would free."""
        weights = [*self._all_weights(), *(each for group in self.held for each in group.variables)]
        shape = tuple(failure["shape"] or ())
        if len(shape) < 2 or shape not in {tuple(each.shape) for each in weights}:
            return False
        fixed = (failure["weight_bytes"] or 0) + (failure["slot_bytes"] or 0) + (failure["requested_bytes"] or 0)
        return tried or fixed > (failure["limit_bytes"] or float("inf"))

    def _slots_for(self, optimizer: Any) -> int:
        return USUAL_SLOTS if "dam" in type(optimizer).__name__ else 1

    def _alive(self) -> list[tuple[Any, Framework]]:
        pairs = [(reference(), framework) for reference, framework in list(self.networks.values())]
        return [(network, framework) for network, framework in pairs if network is not None]

    def _names_of_untrained(self) -> list[str]:
        trained = {key for group in self.held for key in group.ids}
        idle = [network for network, kind in self._alive() if trained.isdisjoint(map(id, kind.weights(network)))]
        return [name_in_script(network) or network.name for network in idle]

    def _all_weights(self) -> list[Any]:
        return [each for network, framework in self._alive() for each in framework.weights(network)]

    def _by_network(self, optimizer: Any, variables: Sequence[Any]) -> list[Group]:
        left = {id(variable): variable for variable in variables}
        known = [(network, framework, set(map(id, framework.weights(network)))) for network, framework in self._alive()]
        groups = []
        # The smallest network that covers most: the generator, rather than its blocks or the stacked GAN.
        known = [each for each in known if each[2] & left.keys()]
        known.sort(key=lambda each: (-len(each[2] & left.keys()), len(each[2]), not name_in_script(each[0])))
        for network, framework, ids in known:
            own = [left.pop(key) for key in list(left) if key in ids]
            if own:
                groups.append(Group(optimizer, network, framework, own))
        return groups + ([Group(optimizer, None, None, list(left.values()))] if left else [])


def weight_shapes(weights: Sequence[Any]) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(each.shape) for each in weights)


def _living(references: list[weakref.ref[Any]]) -> list[Any]:
    return [each for each in (reference() for reference in references) if each is not None]


def optimizer_variables(optimizer: Any) -> list[Any]:
    variables = optimizer.variables
    found = variables if isinstance(variables, list) else variables()
    return [each for each in found if is_variable(each)]
