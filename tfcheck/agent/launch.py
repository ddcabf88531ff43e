"""Running the user's script in this interpreter, as `python train.py` would, with the agent watching."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import io
import json
import os
import runpy
import signal
import sys
import types
from importlib.machinery import SourceFileLoader
from typing import Any, NoReturn

from tfcheck.agent.channel import Outbox, connect
from tfcheck.agent.ending import Ending
from tfcheck.agent.frames import drop_our_frames_from_message, without_our_frames
from tfcheck.agent.hooks import Args, Kwargs
from tfcheck.agent.loader import Finder, Sources
from tfcheck.agent.script_hooks import script_hooks
from tfcheck.agent.session import ADAPTERS, Session


class Launch:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._pid = os.getpid()
        self._outbox = Outbox(connect(settings["port"], settings["token"]), self._lost_supervisor)
        self._session = session = Session(self._outbox, settings["on_oom"], settings["needs_gpu"], self._halt)
        self._ending = Ending(session, settings["folder"], settings["rescue_folder"])
        self._stand_ins: dict[str, str] = settings["stand_ins"]
        self.sources = Sources(settings["sources"], session.guard, lambda path: session.emit("module", path=path))

    def install(self) -> None:
        session = self._session
        vars(builtins)["__tfcheck__"] = script_hooks(session)
        sys.meta_path.insert(0, Finder(ADAPTERS, lambda: session.guard("frameworks", session.adapt), self.sources))
        for name in ("stdout", "stderr"):
            session.guard("printed lines", session.printed.follow, session.hooks, name, getattr(sys, name))
        if self._stand_ins:
            for module in (builtins, io):
                session.hooks.wrap(module, "open", self._open)
        # Registered first, this runs last: after the script's threads, and any save that it makes at exit.
        atexit.register(self._finish)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminated)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forked)

    def failed(self, error: BaseException) -> None:
        if os.getpid() == self._pid:
            self._ending.failed(error)
        show = sys.excepthook

        def show_without_us(kind: type[BaseException], value: BaseException, _: Any) -> None:
            link: BaseException | None = value
            seen = set()
            while link is not None and id(link) not in seen:
                seen.add(id(link))
                drop_our_frames_from_message(link)
                link.__traceback__ = without_our_frames(link.__traceback__)
                link = link.__cause__ or link.__context__
            show(kind, value, value.__traceback__)

        sys.excepthook = show_without_us

    def _open(self, original: Any, args: Args, kwargs: Kwargs) -> Any:
        """After a restart, a settings file that holds the batch size is read from our copy."""
        mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
        if args and isinstance(args[0], (str, os.PathLike)) and not set(mode) & set("wax+"):
            args = (self._stand_ins.get(os.path.realpath(args[0]), args[0]), *args[1:])
        return original(*args, **kwargs)

    def _finish(self) -> None:
        if os.getpid() == self._pid:
            self._ending.finish()
            self._outbox.close()

    def _forked(self) -> None:
        """A worker of the script's has no sender, and is ended with SIGTERM as a matter of course."""
        self._outbox.close()
        self._session.guard.retired.update(("recovery", "counters", "saves", "rescue", "placement"))
        self._session.leave_short_ways()
        if signal.getsignal(signal.SIGTERM) == self._terminated:
            with contextlib.suppress(ValueError):
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _terminated(self, number: int, _: Any) -> None:
        signal.signal(number, signal.SIG_IGN)
        self._end("terminated")
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    def _halt(self, reason: str) -> NoReturn:
        """No exception is raised: a `finally` of the script's could save these weights over good ones."""
        self._end(reason)
        os._exit(1)

    def _end(self, cause: str) -> None:
        self._ending.cause = cause
        self._finish()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()

    def _lost_supervisor(self) -> None:
        """Whoever killed tfcheck meant the training, which must not go on unseen."""
        os.kill(self._pid, signal.SIGTERM)


def main() -> None:
    settings_path, kind, target, *arguments = sys.argv[1:]
    with open(settings_path, encoding="utf-8") as file:
        settings = json.load(file)
    os.remove(settings_path)
    is_module = kind == "module"
    sys.argv[:] = ["-m" if is_module else target, *arguments]
    # Under -P or PYTHONSAFEPATH, Python has put no folder of ours first, and would put none of the script's.
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    launch = Launch(settings)
    launch.install()
    ours, script = sys.modules["__main__"], types.ModuleType("__main__")
    vars(script).update(__builtins__=builtins)
    # Python gave these to our own script, unless it is a release that has dropped them.
    vars(script).update({name: vars(ours)[name] for name in ("__annotations__", "__cached__") if name in vars(ours)})
    sys.modules["__main__"], sys.modules["tfcheck.agent.start.__main__"] = script, ours
    try:
        if is_module:
            runpy._run_module_as_main(target)  # type: ignore[attr-defined]
        else:
            path = os.path.join(os.getcwd(), target) if sys.version_info >= (3, 9) else target
            vars(script).update(__file__=path, __loader__=SourceFileLoader("__main__", path))
            exec(launch.sources.compile(path), vars(script))
    except BaseException as error:
        launch.failed(error)
        raise
