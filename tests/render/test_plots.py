import random
import re

import pytest

from tests.run.records import summary
from tfcheck.findings import Report
from tfcheck.render.axes import step_axis, value_axis
from tfcheck.render.html import render_page
from tfcheck.render.plots import BOTTOM, LEFT, RIGHT, TOP
from tfcheck.render.run_plots import RunPlots


def plots(**facts):
    return RunPlots({**summary()["facts"], "series": {}, "measured": {}, **facts})


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        ([24.66, 25.85], {}, ["24.5", "25.0", "25.5", "26.0"]),
        ([0.0028, 0.0047], {}, ["0.0025", "0.0030", "0.0035", "0.0040", "0.0045", "0.0050"]),
        ([700, 1938], {"from_zero": True}, ["0", "500", "1,000", "1,500", "2,000"]),
        ([0.002, 7], {"may_be_log": True}, ["0.001", "0.01", "0.1", "1", "10"]),
        ([-2, 7], {"may_be_log": True}, ["-2", "0", "2", "4", "6", "8"]),
        ([0], {"from_zero": True}, ["0.0", "0.2", "0.4", "0.6", "0.8", "1.0"]),
    ],
)
def test_ticks_are_round(values, options, labels):
    assert [label for _, label in value_axis(values, **options).ticks] == labels


def test_steps_are_whole():
    assert [label for _, label in step_axis(2).ticks] == ["0", "1", "2"]


def test_any_axis_keeps_the_order_of_its_values_and_labels_them_truly():
    chance = random.Random(0)
    for _ in range(3000):
        centre, spread = (10 ** chance.uniform(-38, 38) * chance.choice([1, 1, -1, 0]) for _ in range(2))
        values = sorted(centre + spread * chance.random() for _ in range(chance.randint(1, 4)))
        axis = value_axis(values, may_be_log=chance.random() < 0.5)
        shares = [axis.share(value) for value in values]
        assert shares == sorted(shares) and shares[0] >= 0 and shares[-1] <= 1
        assert axis.low <= values[0] + 1e-9 * abs(values[0]) and values[-1] - 1e-9 * abs(values[-1]) <= axis.high
        assert 2 <= len(axis.ticks) <= 8
        for tick, label in axis.ticks:
            assert axis.share(float(label.replace(",", ""))) == pytest.approx(axis.share(tick), abs=1e-6)


def test_a_line_breaks_where_a_reading_was_not_finite():
    [plot] = plots(steps=4, series={"loss": [[0, 0.0], [1, 1.0], [2, None], [4, 0.5]]}).main
    assert plot.path(plot.curves[0]) == f"M{LEFT} {BOTTOM}L{plot.x(1):g} {TOP}M{RIGHT} {(TOP + BOTTOM) // 2}"
    assert plot.not_finite == [(LEFT + RIGHT) / 2]


def test_a_loss_that_was_never_finite_is_shown_as_such():
    [plot] = plots(series={"loss": [[1, None], [2, None]]}).main
    assert (plot.caption, plot.path(plot.curves[0])) == ("from not finite to not finite", "")
    assert len(plot.not_finite) == 2


def test_values_are_grouped_by_what_they_measure():
    names = ["val_loss", "loss", "psnr", "val_psnr", "val_psnr_computed", "ssim", *(f"loss_{n}" for n in range(6))]
    run = plots(series={name: [[1, 1.0]] for name in names}, bicubic_psnr=25.0)
    assert [curve.name for curve in run.main[0].curves] == ["loss", "val_loss"]
    assert [curve.name for curve in run.main[-1].curves] == ["psnr", "val_psnr", "bicubic, 25.00 dB"]
    assert [plot.title for plot in run.further] == ["loss_5", "ssim"]


def test_psnr_that_was_only_computed_is_plotted_and_a_missing_baseline_is_named():
    [plot] = plots(series={"val_psnr_computed": [[5, 20.0]]}, bicubic_psnr=None).main
    assert [curve.name for curve in plot.curves] == ["tf.image.psnr"]
    assert "--data" in plot.caption


def test_a_step_is_split_only_in_phases_where_the_wait_was_measured():
    measured = {"step_seconds": [[10, 0.1], [60, 0.2], [65, 0.4], [70, 0.4]], "wait_seconds": [[10, 0.5], [60, 0.15]]}
    [plot] = plots(measured=measured).main
    assert {curve.name: curve.stretches for curve in plot.curves} == {
        "computing": [[(10, 100), (60, 200)]],
        "waiting for a batch": [[(10, 100), (60, 150)]],  # a mean can pass the median step, but a part not its whole
        "whole step; waiting not measured": [[(65, 400), (70, 400)]],
    }
    assert plot.caption == "400 ms a step at the end"


def test_a_restart_is_marked_where_the_plotted_start_began():
    assert [mark.step for mark in plots(recoveries=[{"result": "restarted", "step": 50}]).recoveries] == [0]


def test_what_was_not_measured_is_said_and_not_drawn():
    facts = {**summary()["facts"], "series": {"loss": [[1, 1.0]]}, "measured": {}}
    page = render_page(Report("run", facts=facts))
    assert page.count("<svg") == 1
    assert re.search("Not plotted: PSNR .*; step time .*; memory", page)
