"""The script's own saves: noticing them, and keeping non-finite weights out of them."""

from __future__ import annotations

import os
import weakref
import zlib
from typing import TYPE_CHECKING, Any

from tfcheck.agent.frames import caller, name_in_script
from tfcheck.agent.health import read
from tfcheck.agent.hooks import Args, Hooks, Kwargs
from tfcheck.agent.internals import tracing
from tfcheck.agent.networks import Framework

if TYPE_CHECKING:
    from tfcheck.agent.session import Session

PATH_KEYWORDS = ("filepath", "file_path", "file_prefix", "export_dir", "save_path", "name", "file")


class Saves:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.last_step: int | None = None  # of the latest save that surely held weights
        self.paths: dict[str, None] = {}
        self._saving = False
        self._copies: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()

    def watch(self, hooks: Hooks, owner: Any, name: str, framework: Framework | None = None, sure: bool = True) -> None:
        """With a `framework`, the first argument is the network. What is not `sure` may hold any arrays."""

        def around(original: Any, args: Args, kwargs: Kwargs) -> Any:
            if self._saving or not self._session.frameworks_ready or tracing():
                return original(*args, **kwargs)
            given = [*args, *(kwargs.get(keyword) for keyword in PATH_KEYWORDS)]
            path = next((os.fspath(each) for each in given if isinstance(each, (str, os.PathLike))), "")
            network = args[0] if framework and args else None
            bad = self._session.guard("saves", self._non_finite, path, network, framework, sure)
            if bad:
                self._session.stop("non-finite", **bad, save_prevented=path)
            self._saving = True
            try:
                result = original(*args, **kwargs)
            finally:
                self._saving = False
            self._session.guard("saves", self._saved, path, network, framework, sure)
            return result

        if hasattr(owner, name):
            hooks.wrap(owner, name, around)

    def _non_finite(self, path: str, network: Any, framework: Framework | None, sure: bool) -> dict[str, Any] | None:
        if not sure and not any(os.path.exists(path + ending) for ending in ("", ".npz", ".npy")):
            return None
        among = set(map(id, framework.weights(network))) if framework else None
        return self._session.health.non_finite(among, every_weight=sure)

    def _saved(self, path: str, network: Any, framework: Framework | None, sure: bool) -> None:
        session = self._session
        folder = os.path.dirname(os.path.abspath(path))
        if path and folder not in self.paths:
            self.paths[folder] = None
            session.emit("writes", folder=folder)
            session.flush()
        if sure:
            self.last_step = session.steps.total
            session.emit("saved", path=path, step=self.last_step)
            session.health.saved(path)
        if framework:
            self._check_it_is_trained(path, network, framework.weights(network))

    def _check_it_is_trained(self, path: str, network: Any, weights: list[Any]) -> None:
        """A model that was rebuilt or reloaded is saved again and again, while the step trains the old one."""
        session, ids = self._session, set(map(id, weights))
        groups = list(session.trained.held)
        if not weights or any(group.ids & ids for group in groups):
            return
        shapes = [tuple(each.shape) for each in weights]
        twins = [group for group in groups if group.framework and group.network() is not None]
        twin = next((each for each in twins if _shapes(each) == shapes), None)
        checksum = zlib.crc32(b"".join(read(each).tobytes() for each in weights[:4]))
        before = self._copies.get(network)
        name = name_in_script(network) or network.name
        if before is None or before[0] != checksum:
            self._copies[network] = (checksum, session.steps.total)
            session.emit("thawed", network=name)
        elif twin and session.steps.total > before[1]:
            evidence = f"{path} got the same weights at steps {before[1]} and {session.steps.total}"
            evidence += ", while an optimizer updated another network of the same shape"
            session.emit("frozen", network=name, step=before[1], reason="rebuilt", evidence=evidence, where=caller())


def _shapes(group: Any) -> list[tuple[int, ...]]:
    return [tuple(each.shape) for each in group.framework.weights(group.network())]
