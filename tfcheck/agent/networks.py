"""What recovery and the health checks need to know of a framework's networks. Each adapter fills this in."""

from __future__ import annotations

from typing import Any, Iterable

from tfcheck.agent.hooks import Hooks


class Framework:
    weights_expression = "{}.weights"  # how a script reaches what `weights` returns
    network_types: tuple[type, ...] = ()

    def weights(self, network: Any) -> list[Any]:
        raise NotImplementedError

    def is_built(self, network: Any) -> bool:
        """False while a call could still create weights, whose shapes would follow the input's."""
        raise NotImplementedError

    def mode(self, network: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """What decides how this call behaves, and the keywords that give the same call outside its caller."""
        return getattr(network, "is_train", None), kwargs

    def volatile(self, network: Any) -> Iterable[tuple[Any, str]]:
        """The attributes that a call rebinds or extends, each with its owner."""
        return ()

    def added_losses(self, network: Any) -> bool:
        """Whether the latest call in this thread added a loss that depends on the batch."""
        return False

    def release(self) -> None:
        """Drop the activations that networks keep between calls."""

    def drop_dead_activations(self, hooks: Hooks) -> None:
        """Make calls free each activation after its last use."""
