"""Faults whose repair would change the training. Each is reported with its edit, which is left to the user."""

from __future__ import annotations

from tfcheck.counters.source.advice import devices, grids, optimizers, saving, steps
from tfcheck.counters.source.readings import Script
from tfcheck.findings import Finding

RULES = (
    steps.wrong_total_feeds_training,
    steps.steps_beyond_the_data,
    saving.nothing_saved,
    grids.grid_overflows,
    optimizers.learning_rate_ignored,
    devices.hard_coded_devices,
)


def advise(script: Script) -> list[Finding]:
    return [finding for rule in RULES if (finding := rule(script))]
