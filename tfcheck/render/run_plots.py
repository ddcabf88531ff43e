"""Which plots a run gets, from the facts of its record."""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence
from typing import Any

from tfcheck.render.axes import step_axis, value_axis
from tfcheck.render.plots import Curve, Mark, Plot, Reading
from tfcheck.training.names import COMPUTED_PSNR, Kind, is_validation, kind_of, shown
from tfcheck.wording import duration, size

LOSSES_IN_VIEW = 6  # the rest are folded away, with the script's other values
COLOURS = ("first", "second", "third", "fourth")


class RunPlots:
    def __init__(self, facts: dict[str, Any]) -> None:
        self._facts = facts
        self._series = {name: readings for name, readings in facts["series"].items() if readings}
        everything = (*self._series.values(), *facts["measured"].values())
        self._steps = step_axis(max([facts["steps"], *(step for readings in everything for step, _ in readings)]))
        self.phases = [
            Mark(phase["first_step"], f"phase {phase['number']}", f"Phase {phase['number']}: {phase['where'] or '?'}")
            for phase in facts["phases"]
        ]
        self.recoveries = [_recovery(each) for each in facts["recoveries"]]
        losses = self._values([name for name in self._series if kind_of(name).is_loss], may_be_log=True)
        others = [name for name in self._series if not kind_of(name).is_loss and kind_of(name) is not Kind.PSNR]
        wanted = {
            "losses (none was printed, or logged by Keras)": losses[:LOSSES_IN_VIEW],
            "PSNR (none was printed, logged by Keras or computed with tf.image.psnr)": self._psnr(),
            "step time (too few steps were timed)": self._step_time(),
            "memory (it was not sampled during training)": self._memory(),
        }
        self.main = [plot for plots in wanted.values() for plot in plots]
        self.missing = [subject for subject, plots in wanted.items() if not plots]
        self.further = losses[LOSSES_IN_VIEW:] + self._values(others, may_be_log=False)

    def _values(self, names: list[str], *, may_be_log: bool) -> list[Plot]:
        """A plot each, since their sizes differ by orders; `val_loss` shares that of `loss`."""
        groups: dict[str, list[str]] = {}
        for name in names:
            groups.setdefault(re.sub("^val_", "", name), []).append(name)
        plots = []
        for group in groups.values():
            curves = self._curves(sorted(group, key=is_validation))
            axis = value_axis(_values_of(curves), may_be_log=may_be_log)
            caption = "; ".join(_first_to_last(curve, len(curves) > 1) for curve in curves)
            title = curves[0].name + " (log scale)" * axis.is_log
            plots.append(Plot(title, caption, curves, self._steps, axis))
        return plots

    def _curves(self, names: list[str]) -> list[Curve]:
        return [
            Curve(shown(name), COLOURS[index % len(COLOURS)], [self._series[name]]) for index, name in enumerate(names)
        ]

    def _psnr(self) -> list[Plot]:
        names = [name for name in self._series if kind_of(name) is Kind.PSNR]
        # What tfcheck saw computed is, as a rule, what the script then printed.
        if any(name != COMPUTED_PSNR and is_validation(name) for name in names):
            names = [name for name in names if name != COMPUTED_PSNR]
        if not names:
            return []
        curves, baseline = self._curves(names), self._facts["bicubic_psnr"]
        caption = "; ".join(_first_to_last(curve, len(curves) > 1) for curve in curves)
        if baseline is None:
            caption += ". No baseline was measured: tfcheck run --data ROOT does that"
        else:
            level = [(0, baseline), (int(self._steps.high), baseline)]
            curves.append(Curve(f"bicubic, {baseline:.2f} dB", "baseline", [level]))
        return [Plot("PSNR, dB", caption, curves, self._steps, value_axis(_values_of(curves)))]

    def _step_time(self) -> list[Plot]:
        whole, waits = self._measured("step_seconds"), self._measured("wait_seconds")
        if not whole:
            return []
        unit, factor = ("s", 1) if max(value for _, value in whole) >= 2 else ("ms", 1000)
        split, waiting, unsplit = [], [], []
        for steps, waited in zip(self._by_phase(whole), self._by_phase(waits)):
            if steps and waited:
                split.append(_scaled(steps, factor))
                waiting.append(_scaled([(step, min(_latest(waited, step), took)) for step, took in steps], factor))
            elif steps:
                unsplit.append(_scaled(steps, factor))
        # Waiting is drawn over the whole step, so what stays in sight of that is the computing.
        bands = [
            Curve("computing", "first", split, filled=True),
            Curve("waiting for a batch", "second", waiting, filled=True),
            Curve("whole step; waiting not measured", "unknown", unsplit, filled=True),
        ]
        curves = [band for band in bands if band.stretches]
        caption = f"{duration(whole[-1][1])} a step at the end"
        if split and split[-1][-1][0] == whole[-1][0]:
            caption += f", {duration(min(_latest(waits, whole[-1][0]), whole[-1][1]))} of it waiting"
        axis = value_axis(_values_of(curves), from_zero=True)
        return [Plot(f"Step time, {unit}", caption, curves, self._steps, axis)]

    def _memory(self) -> list[Plot]:
        host = {"resident memory of the script": self._measured("resident_bytes")}
        device = {
            "most held so far": self._measured("device_peak_bytes"),
            "between steps": self._measured("device_bytes"),
        }
        wanted = {"Host memory": host, f"Tensors on the {self._facts['device'] or 'device'}": device}
        return [self._bytes(title, lines) for title, lines in wanted.items() if all(lines.values())]

    def _bytes(self, title: str, lines: dict[str, list[tuple[int, float]]]) -> Plot:
        peak = max(value for readings in lines.values() for _, value in readings)
        unit, power = ("GiB", 30) if peak >= 2 << 30 else ("MiB", 20)
        curves = [
            Curve(name, colour, [_scaled(readings, 2.0**-power)])
            for (name, readings), colour in zip(lines.items(), COLOURS[2:])
        ]
        caption = f"{size([*lines.values()][-1][-1][1])} at the end; the highest reading is {size(peak)}"
        return Plot(f"{title}, {unit}", caption, curves, self._steps, value_axis(_values_of(curves), from_zero=True))

    def _measured(self, name: str) -> list[tuple[int, float]]:
        return sorted((step, value) for step, value in self._facts["measured"].get(name, ()) if value is not None)

    def _by_phase(self, readings: list[tuple[int, float]]) -> list[list[tuple[int, float]]]:
        starts = sorted(mark.step for mark in self.phases)
        parts: list[list[tuple[int, float]]] = [[] for _ in range(len(starts) + 1)]
        for reading in readings:
            parts[bisect.bisect_left(starts, reading[0])].append(reading)
        return parts


def _recovery(recovery: dict[str, Any]) -> Mark:
    step, result = recovery["step"], recovery["result"]
    if result == "restarted":  # the plots show the latest start alone
        return Mark(0, "restarted", f"Memory ran out after step {step:,} of an earlier start")
    return Mark(step, f"recovered ({result})", f"Memory ran out at step {step:,}; the recovery was {result}")


def _values_of(curves: Sequence[Curve]) -> list[float]:
    return [value for curve in curves for value in curve.values] or [0]


def _scaled(readings: Sequence[tuple[int, float]], factor: float) -> list[Reading]:
    return [(step, value * factor) for step, value in readings]


def _latest(readings: list[tuple[int, float]], step: int) -> float:
    """The reading that covers `step`: each is a mean over the steps since the one before."""
    return readings[min(bisect.bisect_left(readings, (step,)), len(readings) - 1)][1]


def _first_to_last(curve: Curve, named: bool) -> str:
    readings = curve.stretches[0]
    first, last = ("not finite" if value is None else f"{value:.4g}" for _, value in (readings[0], readings[-1]))
    return f"{curve.name} " * named + (f"from {first} to {last}" if len(readings) > 1 else f"one reading, {last}")
