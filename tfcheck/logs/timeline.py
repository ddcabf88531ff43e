"""The phases of a logged run, for people and for programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tfcheck.counters.printed import Phase
from tfcheck.training.names import Kind, kind_of
from tfcheck.wording import counted

MOST_SHOWN = 8
VALUES_SHOWN = 4


def phase_facts(phases: Sequence[Phase]) -> list[dict[str, Any]]:
    return [
        {
            "kind": _kind(phase, phases),
            "first_epoch": phase.first_epoch,
            "last_epoch": phase.last_epoch,
            "printed_epoch_total": phase.epoch_total,
            "last_step": phase.counter and phase.counter.last,
            "printed_step_total": phase.counter and phase.counter.total,
            "steps_per_epoch": phase.counter and phase.counter.steps_per_epoch,
            "validation_totals": [total for total in phase.validation if total is not None],
        }
        for phase in phases
    ]


def timeline(phases: Sequence[Phase]) -> Iterator[str]:
    for number, phase in enumerate(phases, 1):
        if MOST_SHOWN // 2 < number <= len(phases) - MOST_SHOWN // 2:
            if number == MOST_SHOWN // 2 + 1:
                yield "..."
            continue
        yield f"{phase.number}. {_kind(phase, phases)}: {', '.join(_extent(phase))}"
        changes = [
            f"{name} {phase.first_values[name]:g} to {value:g}"
            if name in phase.first_values and phase.first_values[name] != value
            else f"{name} {value:g}"
            for name, value in phase.last_values.items()
            if kind_of(name).is_loss or kind_of(name) is Kind.PSNR
        ]
        if changes:
            yield f"   {', '.join(changes[:VALUES_SHOWN])}"
        for counter in phase.validation.values():
            if counter.total is not None:
                yield f"   [{counter.lowest}/{counter.total}] counts validation or prediction, not training steps"


def _kind(phase: Phase, phases: Sequence[Phase]) -> str:
    if phase.adversarial:
        return "GAN training"
    return "pretraining" if phase is phases[0] and any(each.adversarial for each in phases) else "training"


def _extent(phase: Phase) -> Iterator[str]:
    counter = phase.counter
    if phase.first_epoch == phase.last_epoch is not None:
        yield f"epoch {phase.last_epoch}"
    elif phase.last_epoch is not None:
        yield f"epochs {phase.first_epoch} to {phase.last_epoch}"
    if counter and counter.steps_per_epoch:
        yield f"{counted(counter.steps_per_epoch, 'step')} an epoch"
    elif counter:
        yield f"last seen at step {counter.last:,}"
