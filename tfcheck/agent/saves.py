"""The script's own saves: noticing them, and keeping non-finite weights out of them."""

from __future__ import annotations

import os
import zlib
from typing import TYPE_CHECKING, Any

from tfcheck.agent.frames import caller, name_in_script
from tfcheck.agent.hooks import Args, Hooks, Kwargs
from tfcheck.agent.internals import byte_count, is_variable, read, tracing
from tfcheck.agent.networks import Framework
from tfcheck.agent.non_finite import is_finite
from tfcheck.agent.roles import is_average
from tfcheck.agent.trained import weight_shapes

if TYPE_CHECKING:
    from tfcheck.agent.session import Session

PATH_KEYWORDS = ("filepath", "file_path", "file_prefix", "export_dir", "save_path", "name", "file")


class Saves:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.last_step: int | None = None  # of the latest save that surely held weights
        self.paths: dict[str, None] = {}
        self.is_saving = False
        self._copies: dict[Any, tuple[int, int, str]] = {}  # by saving line and shapes: a checksum, and its first save

    def watch(self, hooks: Hooks, owner: Any, name: str, framework: Framework | None = None, sure: bool = True) -> None:
        """With a `framework`, the first argument is the network. What is not `sure` may hold any arrays."""

        def around(original: Any, args: Args, kwargs: Kwargs) -> Any:
            if self.is_saving or not self._session.frameworks_ready or tracing():
                return original(*args, **kwargs)
            given = [*args, *(kwargs.get(keyword) for keyword in PATH_KEYWORDS)]
            path = next((os.fspath(each) for each in given if isinstance(each, (str, os.PathLike))), "")
            network = args[0] if framework and args else None
            folder = getattr(args[0], "_directory", "") if args else ""  # a checkpoint manager's
            self._refuse_non_finite(path or str(folder), network, framework, sure)
            self.is_saving = True
            try:
                result = original(*args, **kwargs)
            finally:
                self.is_saving = False
            # A checkpoint manager is given no path, and returns the one that it chose.
            path = path or (result if isinstance(result, str) else "")
            self._session.guard("saves", self._saved, path, network, framework, sure)
            return result

        if hasattr(owner, name):
            hooks.wrap(owner, name, around)

    def overwrites(self, path: Any) -> Any:
        """The script opens or dumps to a file of its own, in a statement that mentions weights."""
        if isinstance(path, (str, os.PathLike)) and self._session.trained.held:
            self._refuse_non_finite(os.fspath(path), None, None, sure=False)
        return path

    def _refuse_non_finite(self, path: str, network: Any, framework: Framework | None, sure: bool) -> None:
        self._session.work_begins()  # a save at the top of the loop is no wait for its batch
        bad = self._session.guard("saves", self._non_finite, path, network, framework, sure)
        if bad:
            self._session.stop("non-finite", **bad, save_prevented=path)

    def _non_finite(self, path: str, network: Any, framework: Framework | None, sure: bool) -> dict[str, Any] | None:
        if not sure and not any(os.path.exists(path + ending) for ending in ("", ".npz", ".npy")):
            return None
        # The network may be a copy of the one that is trained, or be sound beside a spoilt one.
        if self._session.trained.unreadable or (framework and _is_sound(framework.weights(network))):
            return None
        return self._session.health.non_finite(every_weight=sure)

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
        session, ids, shapes = self._session, set(map(id, weights)), weight_shapes(weights)
        groups = list(session.trained.held)
        trained = {id(each) for group in groups for each in group.variables}
        checksum = zlib.crc32(b"".join(read(each).tobytes() for each in sorted(weights, key=byte_count)[:8]))
        key, name, step = (caller(), shapes), name_in_script(network) or network.name, session.steps.total
        before = self._copies.get(key)
        if before is None or before[0] != checksum:
            self._copies[key] = (checksum, step, path)
            session.emit("thawed", network=f"the saved {name}")
        elif step > before[1] and ids.isdisjoint(trained) and any(shapes == group.shapes for group in groups):
            evidence = f"{before[2]} at step {before[1]} and {path} at step {step} got the same weights"
            evidence += ", while an optimizer updated another network of the same shape"
            fields = {"step": before[1], "reason": "rebuilt", "evidence": evidence, "where": key[0]}
            session.emit("frozen", network=f"the saved {name}", may_start_late=is_average(name), **fields)


def _is_sound(weights: list[Any]) -> bool:
    return all(map(is_finite, filter(is_variable, weights)))
