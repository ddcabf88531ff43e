"""Following the script to its end, and starting it again where that is the only way on."""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from typing import Any

from tfcheck.env.for_run import other_users
from tfcheck.findings import CannotCheck, Report
from tfcheck.run import restart, rules
from tfcheck.run.batch_size import overridden
from tfcheck.run.bicubic import Bicubic
from tfcheck.run.child import Child, Event
from tfcheck.run.host import Host
from tfcheck.run.judge import Judge
from tfcheck.run.observed import Observed
from tfcheck.run.start import Starter
from tfcheck.run.status import Status
from tfcheck.run.summary import status_line

SAMPLE_SECONDS, STATUS_SECONDS = 0.25, 1.0


class Supervisor:
    def __init__(self, starter: Starter) -> None:
        options, self._starter, self._record = starter.options, starter, starter.record
        self._status = Status()
        self._judge = Judge(
            f"tfcheck run {'-m ' * options.is_module}{options.target}",
            starter.python,
            starter.environ,
            starter.has_card,
            options.allow_cpu,
            Bicubic(options.data),
            self._record.folder,
            changes=starter.changes,
        )
        self._status_due = self._sample_due = 0.0
        self._batch_before: int | None = None  # which a restart must have lowered
        self._override_failed = False

    def supervise(self, child: Child, started: float) -> tuple[Report, int]:
        judge = self._judge
        for change in judge.changes:
            self._status.say(change)
        threading.Thread(target=self._carefully, args=(self._warn_early,), daemon=True).start()
        while True:
            host = Host(child.process.pid)
            with child.passing_signals():
                status = self._follow(child, host)
                killed = host.kill_evidence() if _signal_name(status) == "SIGKILL" and not child.signalled else None
                judge.run.training.host_memory = host.facts(killed, judge.run.steps > 0) if killed else None
                if child.signalled or not status or not self._restart(host, started, killed) or child.signalled:
                    break
            started = time.time()
            child = self._starter.start()
        judge.exit_status = self._conclude(status, killed is not None, child.signalled)
        judge.bicubic.finish(judge.run)
        return self._record.update(judge.report), judge.exit_status

    def _follow(self, child: Child, host: Host) -> int:
        self._judge.resident = host.resident
        try:
            while child.process.returncode is None:
                self._carefully(self._turn, child, host, child.events(SAMPLE_SECONDS))
        finally:
            self._status.clear()
        self._carefully(self._take, child.last_events())
        if child.process.returncode < 0 and _signal_name(child.process.returncode) != "SIGKILL":
            self._judge.run.ended_unheard()
        if child.process.returncode < 0 or self._judge.run.stopped:
            host.end_descendants()
        return child.process.returncode

    def _carefully(self, work: Any, *args: Any) -> None:
        """A fault of ours must not end the run."""
        try:
            work(*args)
        except Exception as error:
            self._judge.run.faults.setdefault("supervisor", f"{type(error).__name__}: {error}")

    def _turn(self, child: Child, host: Host, events: list[Event]) -> None:
        run, now = self._judge.run, time.monotonic()
        self._take(events)
        if self._batch_before and run.batch_sizes:
            self._override_failed = run.batch_sizes[0] >= self._batch_before
            self._batch_before = None
            if self._override_failed:
                child.process.terminate()
        if run.ended or child.process.returncode is not None:
            return
        if now >= self._sample_due:
            self._sample_due = now + SAMPLE_SECONDS
            host.sample(run.steps, run.training_began)
        if now >= self._status_due and run.steps:
            self._status_due = now + STATUS_SECONDS
            self._status.show(status_line(self._judge.facts()))
        if self._record.is_due(events):
            host.find_descendants()
            self._judge.look_at(host)
            report = self._record.update(self._judge.report)
            if not run.error and not run.stopped:
                self._status.announce(report)

    def _take(self, events: list[Event]) -> None:
        self._record.add(events)
        for event in events:
            self._carefully(self._judge.run.add, event)
            if event["event"] == "out-of-memory":
                self._status.say(f"memory ran out at {event['where']}; replaying with less")

    def _warn_early(self) -> None:
        from tfcheck.counters.source import advisory_findings

        script = self._starter.script()
        with contextlib.suppress(CannotCheck):
            for finding in advisory_findings(script, self._starter.options.arguments) if script else ():
                if finding.code == "nothing-saved":
                    self._status.say(f"{finding.where}: warning: {finding.message} [{finding.code}]")

    def _restart(self, host: Host, started: float, killed: tuple[str, bool] | None) -> bool:
        judge, starter = self._judge, self._starter
        run, failure = judge.run, (judge.run.error or {}).get("failure")
        if failure and failure["during"] == "setup":
            self._carefully(restart.tell_batch_from_data, run, failure, starter.overrides)
        if failure and starter.has_card and not (failure["device"] or "").startswith("CPU"):
            judge.other_users = other_users(starter.python, starter.environ)
        if starter.options.on_oom in ("exact", "stop") or self._override_failed or judge.other_users:
            return False
        if not (restart.may_cure_kill(run, host) if killed else restart.may_cure_error(run)):
            return False
        try:
            self._prepare_restart(failure, killed[0] if killed else (failure or {})["message"], started)
        except restart.NoRestart as refusal:
            judge.no_restart = str(refusal)
            return False
        except Exception as error:
            run.faults["restart"] = f"{type(error).__name__}: {error}"
            return False
        return True

    def _prepare_restart(self, failure: dict[str, Any] | None, cause: str, started: float) -> None:
        judge, starter, folder = self._judge, self._starter, self._record.folder
        run, shape = judge.run, (failure or {}).get("shape")
        rows = shape[0] if shape else None
        is_batch = len(shape or ()) >= 3 and (not run.batch_sizes or rows in run.batch_sizes)
        if failure and failure["during"] != "step" and not is_batch:
            raise restart.NoRestart("what failed was not a batch")
        if len(judge.restarts) >= restart.MOST_RESTARTS:
            raise restart.NoRestart(f"it failed with a batch of {judge.restarts[-1]['to']} too")
        if run.batch_sizes[:1] == [1]:
            raise restart.NoRestart("the batch is already 1")
        source = restart.choose_source(run, rows, starter.overrides, starter.options.batch_at)
        smaller = source.value // 2
        if smaller < 1:
            raise restart.NoRestart(f"the number at {source.where} is already 1")
        copy = folder / f"attempt-{starter.starts}"
        kept = restart.keep_what_was_written(run, started, starter.overrides.arguments, folder, copy)
        starter.overrides = overridden(starter.overrides, source, smaller, folder)
        entry = {"result": "restarted", "step": run.steps, "cause": cause, "source": source.where}
        entry.update({"from": source.value, "to": smaller, "kept": str(copy) if kept else None})
        judge.restarts.append(entry)
        judge.rescues += filter(None, [run.rescue])
        self._record.add([{"event": "restart", "time": time.time(), **entry}])
        self._status.say(f"restarting. {rules.describe_restart(entry)}")
        self._batch_before, judge.run = next(iter(run.batch_sizes), source.value), Observed()

    def _conclude(self, status: int, killed_for_memory: bool, signalled: bool) -> int:
        judge, run = self._judge, self._judge.run
        cause, name = (run.ended or {}).get("cause"), _signal_name(status)
        run.ended = run.ended or {}
        if judge.restarts and not run.error and not signalled and (self._override_failed or not (status or run.steps)):
            judge.extra.append(rules.restart_failed(judge.restarts[-1], self._override_failed))
            judge.status = "stopped"
            return 1
        if run.stopped:
            judge.status = "stopped"
            return 1
        if cause in ("interrupted", "terminated") or (signalled and status):
            judge.status = cause if cause in ("interrupted", "terminated") else "interrupted"
        else:
            judge.status = "finished" if not status else "killed" if name else "failed"
            if name and not killed_for_memory and not run.error:
                why = "Nothing shows that memory was short" if name == "SIGKILL" else "It raised no Python error"
                judge.extra.append(rules.ended_abruptly(f"The script was ended by {name}", why))
            elif status > 0 and not run.error:
                judge.extra.append(
                    rules.ended_abruptly(f"The script exited with status {status}", "It raised no error")
                )
        return status


def _signal_name(status: int) -> str | None:
    return signal.Signals(-status).name if -status in set(signal.Signals) else None
