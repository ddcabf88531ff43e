"""From what was observed to a report. `run` and `watch()` both come here."""

from __future__ import annotations

import dataclasses
import math
import os
import re
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfcheck.counters.totals import judge_totals
from tfcheck.findings import Finding, NotChecked, Report, Severity
from tfcheck.run import device, rules
from tfcheck.run.bicubic import Bicubic
from tfcheck.run.host import Host
from tfcheck.run.observed import Observed, fact
from tfcheck.run.summary import eta_seconds, sections
from tfcheck.training.facts import OutOfMemory
from tfcheck.training.rules import judge as judge_training
from tfcheck.training.series import Series

PHASE_FACTS = (
    "number", "where", "first_step", "steps", "epoch", "epochs", "step", "steps_per_epoch", "expected_steps",
    "step_seconds",
)  # fmt: skip


@dataclasses.dataclass
class Judge:
    subject: str
    python: str
    environ: Mapping[str, str]
    has_card: bool
    allow_cpu: bool = False
    bicubic: Bicubic = dataclasses.field(default_factory=Bicubic)
    record: Path | None = None
    cpu_option: str = "--allow-cpu"
    started: float = dataclasses.field(default_factory=time.time)
    run: Observed = dataclasses.field(default_factory=Observed)  # the latest start of the script
    restarts: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    rescues: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # of earlier starts
    changes: list[str] = dataclasses.field(default_factory=list)  # how the run differs from a plain one
    extra: list[Finding] = dataclasses.field(default_factory=list)
    resident: Series = dataclasses.field(default_factory=Series)
    why_no_gpu: Finding | None = None
    other_users: Finding | None = None  # of the card, when its memory ran out
    no_restart: str | None = None
    status: str = "running"
    exit_status: int | None = None

    def look_at(self, host: Host) -> None:
        """The readings of the machine that are taken for each report."""
        host.read_swap()
        self.run.gpu_use = device.gpu_use() if self.device == "GPU" else None
        self.run.training.host_memory = host.facts(None, self.run.steps > 0)

    def report(self) -> Report:
        facts = self.facts()
        facts["series"] = _plain(self.run.step_losses.beside(self.run.training.series))
        facts["measured"] = _plain({**self.run.timing, **self.run.device_memory, "resident_bytes": self.resident})
        return Report(self.subject, list(self._findings()), list(self._not_checked()), facts, sections(facts))

    def facts(self) -> dict[str, Any]:
        """All but the series."""
        run = self.run
        rescues = [*self.rescues, *filter(None, [run.rescue])]
        return {
            "subject": self.subject,
            "status": self.status,
            "exit_status": self.exit_status,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "python": self.python,
            "tensorflow_version": run.tensorflow_version,
            "record": self.record and str(self.record),
            "started": self.started,
            "seconds": time.time() - self.started,
            "steps": run.steps,
            "phase": run.phase and run.phase["number"],
            "phases": [{name: phase[name] for name in PHASE_FACTS} for phase in run.phases.values()],
            "eta_seconds": eta_seconds(run.phase) if self.status == "running" else None,
            "device": self.device,
            "gpu_use": run.gpu_use,
            "resident_bytes": self.resident.latest,
            "device_peak_bytes": run.device_memory["device_peak_bytes"].latest,
            "bicubic_psnr": self.bicubic.to_beat(run),
            "recoveries": [*self.restarts, *run.recoveries],
            "last_save": run.last_save and {name: run.last_save[name] for name in ("step", "path")},
            "rescues": [{name: each[name] for name in ("step", "paths", "lines")} for each in rescues],
            "changes": self.changes,
        }

    @property
    def device(self) -> str | None:
        placement = self.run.placement
        if placement is None:
            return None
        return next((kind for kind in placement["ops"] if kind != "CPU"), "CPU")

    def _findings(self) -> Iterator[Finding]:
        run, facts = self.run, self.run.facts()
        failure = run.error and run.error["failure"]
        cause = self._why_on_cpu(failure)
        if run.placement and run.placement["gpus"] and not (self.allow_cpu and self.device == "CPU"):
            facts.placement = facts.placement or device.beside_gpu(run.placement, run.modules)
        facts.bicubic_psnr, facts.bicubic_at_most = self.bicubic.to_beat(run), self.bicubic.at_most(run)
        facts.out_of_memory = self._out_of_memory(failure) if failure and not self.other_users else None
        if facts.host_memory and self.no_restart:
            facts.host_memory = dataclasses.replace(facts.host_memory, signs=(f"No restart: {self.no_restart}",))
        findings = [
            *filter(None, [cause]),
            *([dataclasses.replace(self.other_users, severity=Severity.ERROR)] if self.other_users else []),
            *self.extra,
            *judge_training(facts),
            *(self._explain(run.error["text"]) if run.error and not run.error["is_memory"] else ()),
            *judge_totals(run.printed.phases),
            *rules.nothing_saved(run, time.time() - self.started),
        ]
        codes = [finding.code for finding in findings]
        yield from (finding for index, finding in enumerate(findings) if finding.code not in codes[:index])
        # A restart is a recovery only once it has trained.
        yield from rules.recovered([*(self.restarts if run.steps else ()), *run.recoveries])

    def _why_on_cpu(self, failure: dict[str, Any] | None) -> Finding | None:
        placement = self.run.placement
        on_host = bool(failure and failure["during"] != "input" and (failure["device"] or "").startswith("CPU"))
        if placement is None and on_host and self.has_card:
            placement = {"gpus": 0, "variables": {}}
        if placement is None or placement["gpus"]:
            return None
        idle_gpu_matters = self.has_card and (on_host or bool(self.run.recoveries))
        if self.allow_cpu and not idle_gpu_matters:
            return None
        if self.why_no_gpu is None:
            modules = self.run.modules
            self.why_no_gpu = device.without_gpu(
                placement["variables"], self.python, self.environ, modules, self.has_card
            )
        cause = self.why_no_gpu
        is_fatal = (on_host and self.has_card) or (self.run.stopped or {}).get("reason") == "cpu"
        fix = cause.fix + f"\nOr pass {self.cpu_option}, to train on the CPU all the same." * (not idle_gpu_matters)
        return dataclasses.replace(cause, severity=Severity.ERROR if is_fatal else Severity.WARNING, fix=fix)

    def _out_of_memory(self, failure: dict[str, Any]) -> OutOfMemory:
        reasons = [failure.get("not_recovered_because"), self.no_restart and f"no restart: {self.no_restart}"]
        fields = {
            "during": "setup" if failure.get("fixed") else failure["during"],
            "place": f"step {self.run.steps + 1:,}" if failure["during"] == "step" else None,
            "not_recovered_because": "; ".join(filter(None, reasons)) or "it struck outside any step",
            "gpu_idle": self.has_card and self.device != "GPU",
        }
        return fact(OutOfMemory, {**failure, **fields})

    def _explain(self, traceback: str) -> list[Finding]:
        from tfcheck.logs.explain import explain

        findings = explain(traceback)
        size = re.search(r"Invalid PNG (?:data|header), (?:data )?size (\d+)", traceback)
        if size and self.bicubic.root:
            from tfcheck.data.lookup import images_of_size

            paths = tuple(map(str, images_of_size(self.bicubic.root, int(size[1]))))
            return [
                dataclasses.replace(each, paths=paths) if each.code == "corrupt-image" else each for each in findings
            ]
        return findings

    def _not_checked(self) -> Iterator[NotChecked]:
        run = self.run
        yield from self.bicubic.not_checked(run)
        yield from (NotChecked(probe, f"tfcheck's own probe failed: {error}") for probe, error in run.faults.items())
        if run.has_session_graph:
            yield NotChecked(
                "weights", "tfcheck does not read those of a TF1 session, so only printed losses are judged"
            )
        if self.status != "running":
            if run.turns.adversarial and run.step_losses.lacks_discriminator(run.training.series):
                yield NotChecked("discriminator", "its loss was not printed, and could not be read from the step")
            if run.waiting_is_unseen:
                yield NotChecked(
                    "input", "tfcheck could not see where the batches are drawn, to time the wait for them"
                )
        if self.status != "running" and not run.steps and not run.training_began:
            reason = "no training step was seen" if run.tensorflow_version else "the script did not import TensorFlow"
            yield NotChecked("training", reason)
        elif self.status != "running" and run.placement is None:
            yield NotChecked("placement", "no convolution or matrix product was seen in the first steps")


def _plain(series: Mapping[str, Series]) -> dict[str, list[list[Any]]]:
    """JSON has no NaN or infinity, so they become null."""
    return {
        name: [[step, value if math.isfinite(value) else None] for step, value in each.points]
        for name, each in series.items()
    }
