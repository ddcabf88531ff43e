"""What a plateau is judged against: bicubic on the run's own images and scale, and LR against HR in its first batch."""

import re
import shutil
import sys
import textwrap

import numpy as np
import pytest
from PIL import Image

from tests.agent.harness import agent, run_source
from tests.support import ROOT, SHARED, needs_shared
from tfcheck.agent.pairs import compare
from tfcheck.data.baseline import bicubic_baseline
from tfcheck.run.bicubic import Bicubic
from tfcheck.run.judge import Judge

pytestmark = pytest.mark.tensorflow

DATA = ROOT / "data" / "DIV2K"
PRELUDE = f"""
import glob
import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
files = sorted(glob.glob({str(DATA / "DIV2K_train_HR" / "*")!r}))
images = [tf.io.decode_png(tf.io.read_file(file), 3) / 255 for file in files]

def shrink(hr, scale=4):
    return tf.image.resize(hr, [hr.shape[1] // scale] * 2, "bicubic", antialias=True)

def bicubic(hr):
    return float(tf.reduce_mean(tf.image.psnr(hr, tf.image.resize(shrink(hr), hr.shape[1:3], "bicubic"), 1.0)))

hr = tf.stack([image[:48, :48] for image in images])
lr, valid = shrink(hr), tf.stack([image[40:56, 40:56] for image in images])
net = tf.keras.Sequential([tf.keras.layers.Conv2D(3, 1), tf.keras.layers.UpSampling2D(4)])
optimizer = tf.keras.optimizers.SGD(1e-5)

@tf.function
def step(lr, hr):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((tf.reduce_mean(net(lr)) - hr) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))

def train(validate, lr=lr, steps=4):
    for number in range(steps):
        step(lr, hr)
        validate()
"""


def judged(source, tmp_path, data=DATA):
    judge = Judge("run", sys.executable, {}, has_card=False, allow_cpu=True, bicubic=Bicubic(data))
    with agent() as session:
        scope = run_source(PRELUDE + textwrap.dedent(source), tmp_path / "train.py", session)
    for event in [*session.events, {"event": "ended"}]:
        judge.run.add(event)
    judge.bicubic.finish(judge.run)
    report = judge.report()
    assert report.not_checked == []
    return report, scope


SAME_IMAGES = {
    "the reference first": "train(lambda: tf.image.psnr(valid, net(shrink(valid)), 1.0))",
    "the reference second": "train(lambda: tf.image.psnr(net(shrink(valid)), valid, 1.0))",
    "one by one, in any order": """
        def validate():
            for at in np.random.permutation(8): tf.image.psnr(valid[at], net(shrink(valid))[at], 1.0)
        train(validate)
    """,
    "on -1..1": "train(lambda: tf.image.psnr(2 * valid - 1, net(shrink(valid)), 2.0))",
    "as integers": """
        reference = tf.cast(tf.round(255 * valid), tf.uint8)
        train(lambda: tf.image.psnr(reference, tf.random.uniform(valid.shape, 0, 255).numpy().astype("uint8"), 255))
    """,
    "in a graph": """
        score = tf.function(lambda lr, hr: tf.image.psnr(net(lr), hr, 1.0))
        train(lambda: [score(shrink(half), half) for half in tf.split(valid, 2)])
    """,
    "as a Keras metric": """
        net.compile(optimizer, "mse", metrics=[lambda hr, sr: tf.image.psnr(hr, sr, 1.0)])
        net.fit(lr, hr, batch_size=2, epochs=3, validation_data=(shrink(valid), valid), verbose=0)
    """,
}


@pytest.mark.parametrize("source", SAME_IMAGES.values(), ids=SAME_IMAGES)
def test_the_baseline_is_that_of_the_images_that_the_run_validates_on(source, tmp_path):
    report, scope = judged(source, tmp_path)
    expected = scope["bicubic"](scope["valid"])
    assert abs(expected - bicubic_baseline(DATA).psnr_rgb) > 0.5
    assert report.facts["bicubic_psnr"] == pytest.approx(expected, abs=0.1)


def test_random_crops_leave_the_baseline_of_the_data_set(tmp_path):
    source = "train(lambda: tf.image.psnr(tf.image.random_crop(hr, valid.shape), net(shrink(valid)), 1.0))"
    assert judged(source, tmp_path)[0].facts["bicubic_psnr"] == bicubic_baseline(DATA).psnr_rgb


def test_the_baseline_is_at_the_scale_that_is_trained(tmp_path):
    shutil.copytree(DATA / "DIV2K_valid_HR", tmp_path / "set" / "DIV2K_valid_HR")
    expected = bicubic_baseline(tmp_path / "set", scale=8).psnr_rgb
    assert expected < bicubic_baseline(DATA).psnr_rgb - 1
    assert judged("train(int, shrink(hr, 8))", tmp_path)[0].facts["bicubic_psnr"] == expected


@pytest.mark.parametrize(
    ("lr", "first_cause", "evidence"),
    [
        pytest.param("lr", "pixel range", "readings$", id="sound pairs"),
        pytest.param("lr[::-1]", "same shuffle, crop and flip", "different pictures in", id="shuffled apart"),
        pytest.param("lr[..., ::-1]", "BGR", "red and blue are swapped", id="read by OpenCV"),
        pytest.param("255 * lr", "pixel range", "LR pixels span", id="two ranges"),
    ],
)
def test_a_plateau_begins_with_the_cause_that_the_first_batch_shows(lr, first_cause, evidence, tmp_path):
    source = f"train(lambda: tf.image.psnr(valid, tf.random.uniform(valid.shape), 1.0), {lr}, steps=12)"
    [finding] = judged(source, tmp_path)[0].findings
    assert finding.code == "metric-plateau"
    assert first_cause in finding.fix.splitlines()[1]
    assert re.search(evidence, finding.evidence)


def test_images_on_which_bicubic_is_poor_clear_a_low_psnr_without_a_data_set(tmp_path):
    source = """
        noise = tf.random.uniform(valid.shape)
        train(lambda: tf.image.psnr(noise, noise + tf.random.normal(noise.shape, stddev=0.15), 1.0), steps=12)
    """
    assert judged(source, tmp_path, data=None)[0].findings == []


@needs_shared
@pytest.mark.parametrize("side", [8, 24])
def test_true_pairs_are_alike_even_when_blurred_or_noisy(side):
    choose, verdicts = np.random.default_rng(0), []
    for file in sorted((SHARED / "images" / "set5-degraded").rglob("*.png")):
        [original] = [each for each in (SHARED / "images" / "set5" / "HR").iterdir() if each.stem in file.name]
        lr, hr = (np.asarray(Image.open(each).convert("RGB")) for each in (file, original))
        scale, corners = round(len(hr) / len(lr)), choose.integers(0, min(lr.shape[:2]) - side, (16, 2))
        low, high = (
            np.stack([image[y * by : (y + side) * by, x * by : (x + side) * by] for y, x in corners])
            for image, by in ((lr, 1), (hr, scale))
        )
        verdicts.append(compare(low, high, scale))
    assert sum(each["compared"] for each in verdicts) > 50
    assert not any(each["unlike"] or each["is_swapped"] for each in verdicts)
