"""Totals for tf.data pipelines, against what real TensorFlow gives."""

import json
import subprocess
import sys

import pytest

from tests.counters.source.support import counters, true_counters, write
from tfcheck.counters.source.fix import fix_script

pytestmark = pytest.mark.tensorflow

SCRIPT = """
import tensorflow as tf
from {module} import load, config
tf.random.set_seed(0)
data = load(){after}
weight = tf.Variable(tf.random.normal([]))
n = config["epochs"] // config["batch"]
for epoch in range(config["epochs"]):
    for step, x in {loop}:
        {guard}
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((weight * x - 1) ** 2)
        weight.assign_sub(0.1 * tape.gradient(loss, weight))
        print("%d/%d %d/%d" % (epoch, config["epochs"], step, n))
print(weight.numpy().tobytes().hex())
"""
LOADER = """
import numpy as np
import tensorflow as tf
config = dict(epochs=2, batch=4)
def load():
    batch, images = config["batch"], np.linspace(0, 1, 10, dtype="float32")
    def plain():
        for image in images:
            yield image
    def thrice():
        for image in images:
            for _ in range(3):
                yield image
    def some():
        for image in images:
            if image > 0.5:
                yield image
    return tf.data.Dataset.{pipeline}
"""
GENERATED, SLICED = "from_generator(plain, tf.float32)", "from_tensor_slices(images)"
BREAK = "if x.shape[0] != config['batch']: break"
CASES = {
    "generator": ({"pipeline": f"{GENERATED}.shuffle(9, seed=1).batch(batch)"}, 3, False),
    "guarded": ({"pipeline": f"{GENERATED}.batch(batch).prefetch(2)", "guard": BREAK}, 2, False),
    "negated": ({"pipeline": f"{GENERATED}.batch(batch)", "guard": "if not len(x) == 4: continue"}, 2, False),
    "dropped": ({"pipeline": f"{SLICED}.batch(batch, drop_remainder=True)"}, 2, False),
    "batched_by_the_caller": ({"pipeline": GENERATED, "after": "\nwhole = data\ndata = data.batch(5)"}, 2, False),
    "repeated": ({"pipeline": f"{SLICED}.repeat(2).batch(batch)"}, 5, False),
    "taken": ({"pipeline": f"{SLICED}.batch(batch).take(2)"}, 2, False),
    "crops": ({"pipeline": "from_generator(thrice, tf.float32).batch(batch)"}, 8, False),
    "choosy_generator": ({"pipeline": "from_generator(some, tf.float32).batch(batch)"}, 2, True),
    "filtered": ({"pipeline": f"{SLICED}.filter(lambda x: x > 0.5).batch(batch)", "guard": BREAK}, 1, True),
    "own_enumerate": ({"pipeline": f"{SLICED}.skip(1).batch(batch)", "loop": "data.enumerate()"}, 3, True),
}
RUNNER = """
import contextlib, io, json, os, runpy, sys
outputs = {}
for path in sys.argv[1:]:
    sys.path.insert(0, os.path.dirname(path))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(path, run_name="__main__")
    outputs[path] = output.getvalue()
print(json.dumps(outputs))
"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """What each script prints before and after its repair. One process runs all, since TensorFlow starts slowly."""
    folder = tmp_path_factory.mktemp("pipelines")
    paths = {}
    for case, (parts, *_) in CASES.items():
        for state in ("before", "after"):
            fields = {"module": f"{case}_{state}", "after": "", "guard": "pass", "loop": "enumerate(data)", **parts}
            write(folder, LOADER.format(**fields), f"{case}_{state}.py")
            paths[case, state] = write(folder, SCRIPT.format(**fields), f"train_{case}_{state}.py")
        fix_script(paths[case, "after"], write=True)
        assert fix_script(paths[case, "after"]).facts["diff"] == ""
    printed = json.loads(subprocess.check_output([sys.executable, "-c", RUNNER, *paths.values()]))
    return {key: printed[str(path)] for key, path in paths.items()}


@pytest.mark.parametrize("case", CASES)
def test_true_totals_and_identical_weights(outputs, case):
    _, steps, counted = CASES[case]
    assert counters(outputs[case, "after"]) == true_counters(2, steps, counted=counted)
    assert outputs[case, "after"].split()[-1] == outputs[case, "before"].split()[-1]
