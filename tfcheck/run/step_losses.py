"""The losses that the agent reads from the steps themselves, for scripts that print none, or print rarely."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Iterable

from tfcheck.training.facts import TrainingFacts
from tfcheck.training.names import Kind, is_validation, kind_of, loss_name
from tfcheck.training.series import Series

# A discriminator begins near ln 2. A loss that was never this high is weighted, or is a critic's with clipped weights.
USUAL_SCALE = 0.1


class StepLosses:
    def __init__(self) -> None:
        self._facts = TrainingFacts()

    def add(self, readings: Iterable[tuple[int, str, float]]) -> None:
        """A network that takes several gradients in one step gets the mean of their losses."""
        by_step = collections.defaultdict(list)
        for step, network, value in readings:
            by_step[step, loss_name(network)].append(value)
        for (step, name), values in by_step.items():
            self._facts.record(step, {name: statistics.fmean(values)})

    def beside(self, printed: dict[str, Series]) -> dict[str, Series]:
        """For the plots. Where the script gave its own losses, they have the names that its author knows."""
        own = [_span(each) for name, each in printed.items() if kind_of(name).is_loss and not is_validation(name)]
        series = {name: each for name, each in self._facts.series.items() if not _overlaps(_span(each), own)}
        return {**series, **printed}

    def to_judge(self) -> dict[str, Series]:
        # One loss that trains two networks is that of an encoder and a decoder.
        are_rivals = len({each.points[0].value for each in self._facts.series.values()}) > 1
        series = self._facts.series if are_rivals else {}
        return {name: each for name, each in series.items() if max(point.value for point in each.points) >= USUAL_SCALE}

    def lacks_discriminator(self, printed: Iterable[str]) -> bool:
        return Kind.DISCRIMINATOR_LOSS not in map(kind_of, [*printed, *self._facts.series])


def _span(series: Series) -> tuple[int, int]:
    return series.points[0].step, series.recent[-1].step


def _overlaps(span: tuple[int, int], others: list[tuple[int, int]]) -> bool:
    return any(first <= span[1] and span[0] <= last for first, last in others)
