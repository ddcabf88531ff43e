"""`with tfcheck.watch():`, the agent and the rules in one process, for notebooks."""

from __future__ import annotations

import builtins
import os
import sys
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from tfcheck.agent.channel import Outbox
from tfcheck.agent.ending import Ending
from tfcheck.agent.loader import Finder
from tfcheck.agent.session import ADAPTERS, Session
from tfcheck.env.for_run import machine_has_gpu
from tfcheck.findings import CannotCheck, Report
from tfcheck.run.bicubic import Bicubic
from tfcheck.run.host import Host
from tfcheck.run.judge import Judge
from tfcheck.run.record import Record
from tfcheck.run.status import Status

ON_OOM = ("auto", "exact", "stop")
JUDGING_SECONDS = 2  # here the rules share the interpreter's lock with the training


class Stopped(RuntimeError):
    """tfcheck stopped the training, because going on would have done harm. The report says why."""


class Watch:
    active = False

    def __init__(self, out: Path | None, data: Path | None, allow_cpu: bool, on_oom: str, show: bool) -> None:
        self._out, self._data, self._allow_cpu, self._on_oom, self._show = out, data, allow_cpu, on_oom, show

    @property
    def report(self) -> Report:
        """As things stand, within the block or after it."""
        self._outbox.flush()
        return self._judge.report()

    def __enter__(self) -> Watch:
        if Watch.active:
            raise RuntimeError("tfcheck.watch() is already watching. Use one block around all the training.")
        self._record, self._status, has_card = Record(self._out), Status(), machine_has_gpu()
        folder, self._host = self._record.folder, Host(os.getpid())
        self._judge = Judge(
            "tfcheck.watch()",
            sys.executable,
            dict(os.environ),
            has_card,
            self._allow_cpu,
            Bicubic(self._data),
            record=folder,
            resident=self._host.resident,
            cpu_option="allow_cpu=True",
        )
        self._outbox = Outbox(self._take, lambda: None, JUDGING_SECONDS)
        self._session = session = Session(self._outbox, self._on_oom, has_card and not self._allow_cpu, self._halt)
        session.sees_loops = False
        # The networks outlive the block, so a normal end loses nothing.
        self._ending = Ending(session, str(folder), str(folder / "rescue"), expects_save=False)
        self._finder = Finder(ADAPTERS, lambda: session.guard("frameworks", session.adapt), None)
        Watch.active = True
        # Under `tfcheck run`, its agent is watching already.
        if "__tfcheck__" not in vars(builtins):
            sys.meta_path.insert(0, self._finder)
            session.guard("frameworks", session.adapt)
            session.guard("printed lines", session.printed.follow, session.hooks, "stdout", sys.stdout)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is not None and not isinstance(error, Stopped):
                self._ending.failed(error)
            self._ending.finish()
        finally:
            self._outbox.close()
            self._session.hooks.remove()
            self._session.trained.let_go()
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self._finder]
            Watch.active = False
        endings: dict[Any, str] = {Stopped: "stopped", KeyboardInterrupt: "interrupted", None: "finished"}
        self._judge.status = endings.get(kind, "failed")
        self._judge.bicubic.finish(self._judge.run)
        report = self.report
        self._record.summarise(report)
        if self._show:
            _display(report)

    def _take(self, events: list[dict[str, Any]]) -> None:
        self._session.guard("rules", self._judge_events, events)

    def _judge_events(self, events: list[dict[str, Any]]) -> None:
        self._record.add(events)
        run = self._judge.run
        for event in events:
            run.add(event)
        self._host.sample(run.steps, run.training_began)
        if self._record.is_due(events) and not run.ended:
            self._judge.look_at(self._host)
            self._status.announce(self._record.update(self._judge.report))

    def _halt(self, reason: str) -> NoReturn:
        why = (
            "it is on the CPU; watch(allow_cpu=True) goes on"
            if reason == "cpu"
            else "it was to save non-finite weights"
        )
        raise Stopped(f"tfcheck stopped the training: {why}")


def watch(
    out: str | os.PathLike[str] | None = None,
    *,
    data: str | os.PathLike[str] | None = None,
    allow_cpu: bool = False,
    on_oom: str = "auto",
    show: bool = True,
) -> Watch:
    """Watch the `fit` calls and `tf.function` steps of a `with` block, and carry them through out-of-memory errors.

    The report is shown when the block ends, unless `show` is false, and is the result's `report`.
    """
    if on_oom not in ON_OOM:
        raise ValueError(
            f"on_oom must be one of {', '.join(ON_OOM)}, and was {on_oom!r}. A restart needs `tfcheck run`."
        )
    if data is not None and not os.path.isdir(data):
        raise CannotCheck(f"data must be the folder of a data set, and {os.fspath(data)} is no folder.")
    return Watch(None if out is None else Path(out), None if data is None else Path(data), allow_cpu, on_oom, show)


def _display(report: Report) -> None:
    ipython = sys.modules.get("IPython")
    if ipython and ipython.get_ipython():
        sys.modules["IPython.display"].display(report)
    else:
        print(report, file=sys.stderr)
