"""`tfcheck plan`: how long a training is, and what to change for another batch or crop."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from tfcheck.counters.arithmetic import largest_crop, last_batch, memory_share, rescale_steps, steps_per_epoch
from tfcheck.findings import Finding, Report, Section, Severity
from tfcheck.wording import counted

MEMORY_SHARES = (0.75, 0.5, 0.25)


@dataclass(frozen=True)
class Setup:
    images: int
    batch: int  # on each GPU
    gpus: int = 1
    enlarge: int = 1
    keep_last: bool = False

    @property
    def global_batch(self) -> int:
        return self.batch * self.gpus

    @property
    def epoch_steps(self) -> int:
        return steps_per_epoch(self.images, self.batch, gpus=self.gpus, enlarge=self.enlarge, keep_last=self.keep_last)

    @property
    def left_over(self) -> int:
        return last_batch(self.images, self.batch, gpus=self.gpus, enlarge=self.enlarge)

    def samples_in(self, steps: int) -> int:
        epochs, rest = divmod(steps, self.epoch_steps)
        epoch_samples = min(self.epoch_steps * self.global_batch, self.images * self.enlarge)
        return epochs * epoch_samples + rest * self.global_batch

    def __str__(self) -> str:
        return f"batch {self.batch:,}" + (f" on each of {self.gpus:,} GPUs" if self.gpus > 1 else "")


@dataclass(frozen=True)
class Budget:
    """How long to train, and when the learning rate decays, both in steps or both in epochs."""

    length: int
    in_epochs: bool
    milestones: tuple[int, ...] = ()

    def in_steps(self, setup: Setup) -> Budget:
        each = setup.epoch_steps if self.in_epochs else 1
        return Budget(self.length * each, False, tuple(milestone * each for milestone in self.milestones))


def plan_training(setup: Setup, budget: Budget, target: Setup | None = None) -> Report:
    report = Report("plan", facts={**asdict(setup), "global_batch": setup.global_batch})
    if not setup.epoch_steps:
        report.facts.update(steps_per_epoch=0, total_steps=0, epochs=None)
        report.findings.append(_no_whole_batch(setup))
        return report
    report.facts.update(_schedule(setup, budget.in_steps(setup)), left_over=setup.left_over)
    report.sections.append(Section("Training", _training_lines(setup, report.facts)))
    if target and not target.epoch_steps:
        report.findings.append(_no_whole_batch(target))
    elif target:
        _add_move(report, setup, budget, target)
    return report


def _no_whole_batch(setup: Setup) -> Finding:
    return Finding(
        "empty-dataset",
        Severity.ERROR,
        "There are fewer images than one batch, so an epoch has no steps",
        f"{counted(setup.images * setup.enlarge, 'sample')} an epoch, and {setup.global_batch:,} in a step",
        "Lower the batch, repeat the images (--enlarge), or keep the short batch (--keep-last).",
    )


def _schedule(setup: Setup, steps: Budget) -> dict[str, Any]:
    return {
        "steps_per_epoch": setup.epoch_steps,
        "total_steps": steps.length,
        "epochs": steps.length / setup.epoch_steps,
        "samples": setup.samples_in(steps.length),
        "milestone_steps": list(steps.milestones),
        "milestone_epochs": [milestone / setup.epoch_steps for milestone in steps.milestones],
    }


def _training_lines(setup: Setup, facts: dict[str, Any]) -> tuple[str, ...]:
    images = counted(setup.images, "image") + (f", each {setup.enlarge:,} times an epoch," * (setup.enlarge > 1))
    lines = [f"{images} at {setup}: {counted(setup.epoch_steps, 'step')} an epoch"]
    if setup.left_over:
        fate = "is kept" if setup.keep_last else "is dropped (--keep-last keeps it)"
        lines.append(f"The last batch, of {setup.left_over:,}, {fate}")
    return (*lines, *_schedule_lines(facts))


def _schedule_lines(schedule: dict[str, Any]) -> list[str]:
    epochs = _decimal(schedule["epochs"])
    lines = [
        f"{counted(schedule['total_steps'], 'step')} = {epochs} epoch{'s' * (epochs != '1')} = "
        f"{counted(schedule['samples'], 'sample')}"
    ]
    if schedule["milestone_steps"]:
        # Without thousands separators, to be pasted into a list.
        steps = ", ".join(map(str, schedule["milestone_steps"]))
        epochs = ", ".join(_decimal(each).replace(",", "") for each in schedule["milestone_epochs"])
        lines.append(f"Decay at steps {steps} (epochs {epochs})")
    return lines


def _add_move(report: Report, setup: Setup, budget: Budget, target: Setup) -> None:
    same_updates = budget.in_steps(setup)
    same_samples = budget.in_steps(target)  # as many passes over the data
    if not budget.in_epochs:
        length, *milestones = (
            rescale_steps(steps, setup.global_batch, target.global_batch)
            for steps in (budget.length, *budget.milestones)
        )
        same_samples = replace(budget, length=length, milestones=tuple(milestones))
    ways = {"same_samples": _schedule(target, same_samples), "same_updates": _schedule(target, same_updates)}
    report.facts["moved"] = {"batch": target.batch, "gpus": target.gpus, "steps_per_epoch": target.epoch_steps, **ways}

    lines = [f"{counted(target.epoch_steps, 'step')} an epoch"]
    if target.global_batch == setup.global_batch:
        lines.append(f"A step still takes {counted(setup.global_batch, 'sample')}, so the schedule stays as it is")
    else:
        for way, title in (("same_samples", "To see the same samples:"), ("same_updates", "To make the same updates:")):
            lines += [title, *(f"  {line}" for line in _schedule_lines(ways[way]))]
    if target.batch != setup.batch:
        lines.append(f"Activations on each GPU take {target.batch / setup.batch:.0%} of the memory that they did")
    report.sections.append(Section(f"Moving to {target}", tuple(lines)))


def add_crops(report: Report, crop: int, scale: int, wanted: int | None = None) -> None:
    """Add the valid crop at or below `wanted`, or else a choice of smaller ones."""
    limits = [wanted] if wanted else [crop, *(int(crop * share**0.5) for share in MEMORY_SHARES)]
    valid = dict.fromkeys(max(largest_crop(limit, scale), scale) for limit in limits)
    crops = [{"crop": each, "lr_patch": each // scale, "memory_share": memory_share(crop, each)} for each in valid]
    report.facts.update(scale=scale, crops=crops)
    lines = [
        f"{side} is not a multiple of the scale" for side in dict.fromkeys((crop, wanted)) if side and side % scale
    ]
    lines += [
        f"Crop {each['crop']} (LR patch {each['lr_patch']}) takes {each['memory_share']:.0%} of the activation memory"
        for each in crops
    ]
    report.sections.append(Section(f"Crops at scale {scale}, beside {crop}", tuple(lines)))


def _decimal(number: float) -> str:
    return f"{number:.2g}" if 0 < number < 0.01 else f"{number:,.2f}".removesuffix(".00")
