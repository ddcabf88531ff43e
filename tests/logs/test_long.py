"""Logs of several megabytes, which are sampled."""

import io
import random
import string
import tracemalloc

import pytest

from tests.logs.support import TRACEBACK, alarms, report_on
from tfcheck.logs.diagnose import diagnose

STEPS = 700


def lines(epochs, total=STEPS, values="mse: {:.3f}", first=0):
    noise = random.Random(0)
    return [
        f"Epoch: [{epoch}/900] step: [{step}/{total}] time: 0.5s, {values.format(noise.random())}\n"
        for epoch in range(first, first + epochs)
        for step in range(STEPS)
    ]


@pytest.fixture(scope="module")
def healthy():
    return "".join(lines(80))


@pytest.mark.parametrize(
    ("separator", "encoding"), [("\n", "utf-8"), (" ", "utf-8"), ("\r", "utf-8"), ("\r\n", "utf-16")]
)
def test_a_phase_in_the_middle_is_found_whole(healthy, separator, encoding):
    text = healthy + "".join(lines(80, total=125, values="d_loss: {:.3f}"))
    report = report_on(text.replace("\n", separator), encoding)
    assert [finding.code for finding in report.findings] == ["step-total-wrong"]
    phases = [(each["first_epoch"], each["last_epoch"], each["steps_per_epoch"]) for each in report.facts["phases"]]
    assert phases == [(0, 79, STEPS), (0, 79, STEPS)]
    assert "every value" in [each.check for each in report.not_checked]


def test_sampling_raises_no_alarm(healthy):
    assert alarms(healthy) == []


def test_the_first_bad_step_is_exact(healthy):
    later = lines(40, first=80)
    text = healthy + "".join(later[:1234] + [line.split("mse")[0] + "mse: nan\n" for line in later[1234:]])
    (finding,) = report_on(text).findings
    assert finding.message.endswith("epoch 81, step 534")


def test_one_message_in_the_middle_is_read(healthy):
    assert alarms(healthy + TRACEBACK + "OSError: image file is truncated\n" + healthy) == ["corrupt-image"]


def test_a_message_among_lines_that_all_differ():
    noise = random.Random(0)
    names = "".join(f"loaded {''.join(noise.choices(string.ascii_uppercase, k=20))}.png\n" for _ in range(60_000))
    assert alarms(names + "libpng error: IDAT: CRC error\n" + names) == ["corrupt-image"]


class Repeated(io.RawIOBase):
    def __init__(self, unit, size):
        self.block, self.left = unit * (2**21 // len(unit)), size

    def readable(self):
        return True

    def readinto(self, buffer):
        count = min(len(buffer), self.left, len(self.block))
        buffer[:count] = self.block[:count]
        self.left -= count
        return count


@pytest.mark.parametrize("unit", [b"Epoch: [1/2] step: [3/4] mse: 0.5 ", b"loss: 0.5,"])
def test_one_endless_line_takes_bounded_memory(unit):
    peaks = []
    for megabytes in (8, 24):
        stream = Repeated(unit, megabytes * 2**20)
        tracemalloc.start()
        diagnose(stream, "log")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 4 * 2**20
