"""The agent's events, gathered into the facts that the rules judge. `run` and `watch()` both come here."""

from __future__ import annotations

import dataclasses
from typing import Any

from tfcheck.counters.printed import Measured, PrintedCounters
from tfcheck.logs.progress import read_progress
from tfcheck.run.step_losses import StepLosses
from tfcheck.run.thinning import Thinning
from tfcheck.run.turns import Turns
from tfcheck.run.waiting import Waiting
from tfcheck.training.facts import Batch, FrozenWeights, NonFinite, PsnrCall, Retracing, TrainingFacts
from tfcheck.training.names import COMPUTED_PSNR
from tfcheck.training.series import Series

Event = dict[str, Any]
MOST_LISTED = 100
FEW_SIZES = 12


class Observed:
    def __init__(self) -> None:
        self.training = TrainingFacts()
        self.printed = PrintedCounters(self.training)
        self.step_losses, self.turns = StepLosses(), Turns()
        self.tensorflow_version: str | None = None
        self.modules: list[str] = []
        self.training_began = False
        self.steps = 0
        self.phases: dict[int, dict[str, Any]] = {}
        self.phase: dict[str, Any] | None = None
        self.timing = {"step_seconds": Series(), "wait_seconds": Series()}
        self.device_memory = {"device_bytes": Series(), "device_peak_bytes": Series()}
        self.batch_sizes: list[int] = []
        self.replicas = 1
        self.scale: int | None = None
        self.references: list[list[dict[str, Any]]] = []  # the images of each validation that is always the same
        self.placement: Event | None = None
        self.recoveries: list[dict[str, Any]] = []
        self.written_folders: list[str] = []
        self.last_save: Event | None = None
        self.nothing_saved = self.has_session_graph = False
        self.rescue: Event | None = None
        self.stopped: Event | None = None
        self.error: Event | None = None
        self.ended: Event | None = None
        self.faults: dict[str, str] = {}
        self.gpu_use: float | None = None
        self._thinning = Thinning()
        self._waiting: dict[int, Waiting] = {}  # by phase
        self._replaying: Event | None = None
        self._frozen: dict[str, Event] = {}
        self._retracing: dict[str | None, Event] = {}

    def add(self, event: Event) -> None:
        handler = getattr(self, "_on_" + event["event"].replace("-", "_"), None)
        if handler:
            handler(event)

    def facts(self) -> TrainingFacts:
        facts = self.training
        sure = [each for each in self._frozen.values() if self.ended is not None or not each.get("may_start_late")]
        facts.frozen = [fact(FrozenWeights, each) for each in sure]
        # A few sizes are each traced once, and the steps since then needed no trace.
        facts.retracing = [
            fact(Retracing, {**each, "training": True, "calls": each["calls"] + max(self.steps - each["step"] - 1, 0)})
            for each in self._retracing.values()
            if self.ended is not None or each["traces"] > FEW_SIZES
        ]
        facts.frozen += self.turns.stopped(self.steps, self.phase["first_step"]) if self.phase else ()
        for printed in self.printed.phases:
            # Where each epoch is one step, the loop that we take for the batches' is the epochs'.
            length = self.phases.get(printed.measured.phase or 0, {}).get("expected_steps")
            if length and printed.epoch_total in (length - 1, length) and not printed.counters:
                printed.measured = printed.measured._replace(epochs=None)
        facts.ended, facts.adversarial = self.ended is not None, self.turns.adversarial
        facts.step_losses = self.step_losses.to_judge()
        waits = (self._waiting[number].judge(each, self.replicas, facts.ended) for number, each in self.phases.items())
        worst = max(filter(None, waits), key=lambda wait: wait.wait_seconds / wait.compute_seconds, default=None)
        facts.input_wait = worst and dataclasses.replace(worst, gpu_use=self.gpu_use)
        return facts

    @property
    def waiting_is_unseen(self) -> bool:
        """A phase of one-step epochs has no step that could be timed."""
        phases = self.phases.values()
        return any(each["step_seconds"] and each["steps"] > 100 and not each["timed_steps"] for each in phases)

    def _measured(self, number: int | None, step: int | None) -> Measured:
        phase = self.phases.get(number or 0, {})
        return Measured(phase.get("steps_per_epoch"), phase.get("epochs"), step, number)

    def _on_progress(self, event: Event) -> None:
        before = self.phases.get(event["phase"])
        numbers = [phase["number"] for phase in event["phases"]]
        # A phase that is no longer listed was a critic's inner loop, or is long past.
        kept = [(number, phase) for number, phase in self.phases.items() if numbers and number < min(numbers)]
        self.phases = dict(kept[-MOST_LISTED:] + list(zip(numbers, event["phases"])))
        self.steps, self.phase = event["steps"], self.phases.get(event["phase"])
        self._waiting = {number: self._waiting.get(number) or Waiting() for number in self.phases}
        for number in numbers:
            self._waiting[number].add(self.phases[number])
            self.printed.measure(self._measured(number, None))
        phase = self.phase
        if phase and phase["step_seconds"]:
            self.timing["step_seconds"].add(self.steps, phase["step_seconds"])
            timed = phase["timed_steps"] - (before["timed_steps"] if before else 0)
            if timed > 0:
                waited = phase["wait_seconds"] - (before["wait_seconds"] if before else 0)
                self.timing["wait_seconds"].add(self.steps, waited / timed)

    def _on_printed(self, event: Event) -> None:
        if event["gap"]:
            self.printed.skip()
        for (line, phase, step), follows_gap in self._thinning.kept(event["lines"]):
            if follows_gap:
                self.printed.skip()
            # What is printed before any training, such as settings and downloads, counts nothing.
            for record in read_progress(line) if step or "poch" in line else ():
                if record.style != "keras":  # Keras's values come whole, as events
                    self.printed.add(record, self._measured(phase, step))

    def _on_values(self, event: Event) -> None:
        values = event["values"]
        if event["source"] == "tf.image.psnr":
            values = {COMPUTED_PSNR: values["psnr"]}
        self.training.record(event["step"], values)

    def _on_trains(self, event: Event) -> None:
        self.turns.change(event["networks"], event["since"])

    def _on_losses(self, event: Event) -> None:
        self.step_losses.add(event["readings"])

    def _on_device_memory(self, event: Event) -> None:
        self.device_memory["device_bytes"].add(event["step"], event["in_use_bytes"] or 0)
        self.device_memory["device_peak_bytes"].add(event["step"], event["peak_bytes"])

    def _on_tensorflow(self, event: Event) -> None:
        self.tensorflow_version = event["version"]

    def _on_module(self, event: Event) -> None:
        self.modules.append(event["path"])

    def _on_training(self, _: Event) -> None:
        self.training_began = True

    def _on_batch_size(self, event: Event) -> None:
        self.batch_sizes, self.replicas = event["sizes"], event["replicas"]

    def _on_batch(self, event: Event) -> None:
        self.training.batch, self.scale = fact(Batch, event), event["scale"] or self.scale

    def _on_references(self, event: Event) -> None:
        self.references.append(event["images"])

    def _on_placement(self, event: Event) -> None:
        before = self.placement["ops"] if self.placement else {}
        ops = {kind: {**before.get(kind, {}), **event["ops"].get(kind, {})} for kind in {*before, *event["ops"]}}
        self.placement = {**event, "ops": ops}

    def ended_unheard(self) -> None:
        """A process that ends in the middle of a replay has no time to say that memory was the cause."""
        if self._replaying and not self.error:
            failure = {**self._replaying, "not_recovered_because": "the process ended during the replay"}
            self.error = {"failure": failure, "is_memory": True, "other_workers": False}

    def _on_out_of_memory(self, event: Event) -> None:
        self._replaying = event

    def _on_recovery(self, event: Event) -> None:
        self._replaying = None
        if len(self.recoveries) < MOST_LISTED:
            self.recoveries.append({key: value for key, value in event.items() if key not in ("event", "time")})

    def _on_writes(self, event: Event) -> None:
        self.written_folders.append(event["folder"])

    def _on_saved(self, event: Event) -> None:
        self.last_save = event

    def _on_nothing_saved(self, _: Event) -> None:
        self.nothing_saved = True

    def _on_session_graph(self, _: Event) -> None:
        self.has_session_graph = True

    def _on_rescue(self, event: Event) -> None:
        self.rescue = event

    def _on_stopped(self, event: Event) -> None:
        self.stopped = event
        if event["reason"] == "non-finite":
            self.training.non_finite = None
            self._on_non_finite(event)

    def _on_error(self, event: Event) -> None:
        self.error = event

    def _on_ended(self, event: Event) -> None:
        self.ended = event

    def _on_fault(self, event: Event) -> None:
        self.faults[event["probe"]] = event["error"]

    def _on_non_finite(self, event: Event) -> None:
        self.training.non_finite = self.training.non_finite or fact(NonFinite, event)

    def _on_frozen(self, event: Event) -> None:
        self._frozen.setdefault(event["network"], event)

    def _on_thawed(self, event: Event) -> None:
        self._frozen.pop(event["network"], None)

    def _on_retracing(self, event: Event) -> None:
        self._retracing[event["where"]] = event

    def _on_psnr_call(self, event: Event) -> None:
        self.training.psnr_calls.append(fact(PsnrCall, event))


def fact(kind: Any, fields: dict[str, Any]) -> Any:
    """The dataclass `kind`, from those of `fields` that it has."""
    names = {field.name for field in dataclasses.fields(kind)}
    return kind(
        **{name: tuple(each) if isinstance(each, list) else each for name, each in fields.items() if name in names}
    )
