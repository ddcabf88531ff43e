"""watch() in a kernel whose allocator is capped, so that a batch of 32 really does not fit."""

import json

import pytest

from tests.notebook.kernel import errors, printed, run_cells, shown
from tests.support import needs, tfcheck

pytestmark = [pytest.mark.tensorflow, needs("tensorflow")]

CAPPED_CPU = {
    "CUDA_VISIBLE_DEVICES": "-1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_CPU_ALLOCATOR_USE_BFC": "true",
    "TF_CPU_BFC_MEM_LIMIT_IN_MB": "200",
}
CELLS = {
    "set-up": """
import json, sys
import numpy as np, tensorflow as tf, tfcheck

images = np.random.default_rng(0).random((96, 64, 64, 3), dtype="float32")

def build():
    tf.keras.utils.set_random_seed(0)
    hidden = [tf.keras.layers.Conv2D(32, 1, activation=tf.nn.leaky_relu, use_bias=False) for _ in range(16)]
    model = tf.keras.Sequential([tf.keras.Input((64, 64, 3)), *hidden, tf.keras.layers.Conv2D(3, 1)])
    model.compile(tf.keras.optimizers.SGD(0.05, momentum=0.9), "mse")
    return model

def fit(model):
    model.fit(images, images, batch_size=32, shuffle=False, verbose=0)

def hooks():
    function = type(tf.function(lambda: 0))
    owners = (tf.keras.Model, tf.keras.layers.Layer, tf.GradientTape, function, tf.image, tf.keras.optimizers.SGD)
    names = ("fit", "__call__", "gradient", "apply_gradients", "psnr", "save_weights", "__enter__")
    found = {f"{owner.__name__}.{name}": getattr(owner, name, None) for owner in owners for name in names}
    # IPython itself wraps `write` anew for each cell.
    stdout = {"stdout": sys.stdout, "write": sys.stdout.write.__module__}
    return {**found, "meta_path": list(sys.meta_path), **stdout}

def hooks_left():
    return [name for name, value in hooks().items() if value != before[name]]

# The same three updates, from gradients summed over small batches, which fit.
reference, first = build(), build().get_weights()
for start in range(0, 96, 32):
    pieces = []
    for piece in np.split(images[start : start + 32], 8):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(reference(piece) - piece)) / 8
        pieces.append(tape.gradient(loss, reference.trainable_weights))
    reference.optimizer.apply_gradients(zip(map(tf.add_n, zip(*pieces)), reference.trainable_weights))

def distance(weights):
    return max(float(abs(a - b).max()) for a, b in zip(weights, reference.get_weights()))

before = hooks()
""",
    "alone": "model = build()\nfit(model)",
    "watched": "model = build()\nwith tfcheck.watch(allow_cpu=True) as watched:\n    fit(model)",
    "outcome": """
facts = watched.report.facts
print(json.dumps({"moved": distance(first), "error": distance(model.get_weights()), "hooks": hooks_left(),
                  "steps": facts["steps"], "recoveries": [each["result"] for each in facts["recoveries"]],
                  "not_checked": [each.reason for each in watched.report.not_checked], "record": facts["record"]}))
""",
    "own step": """
model = build()

@tf.function
def step(batch):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(batch) - batch))
    model.optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))
    return loss

with tfcheck.watch(allow_cpu=True, show=False) as watched:
    for index, batch in enumerate(np.split(images, 3)):
        print(f"step {index + 1}/3 loss: {step(batch):.4f}")
facts = watched.report.facts
print(json.dumps([distance(model.get_weights()), facts["steps"], [each["result"] for each in facts["recoveries"]],
                  len(facts["series"]["loss"])]))
""",
    "again": """
with tfcheck.watch(allow_cpu=True, show=False) as watched:
    model.fit(images[:32], images[:32], batch_size=32, verbose=0)
print(watched.report.facts["steps"])
""",
    "diverges": """
small = tf.keras.Sequential([tf.keras.Input((64, 64, 3)), tf.keras.layers.Conv2D(3, 1)])
small.compile("sgd", "mse")
small.save_weights("good.weights.h5")
good = open("good.weights.h5", "rb").read()
with tfcheck.watch(allow_cpu=True):
    small.fit(images[:8] * np.nan, images[:8], batch_size=4, verbose=0)
    small.save_weights("good.weights.h5")
""",
    "checkpoint": "print(open('good.weights.h5', 'rb').read() == good)",
    "own error": "with tfcheck.watch(allow_cpu=True) as watched:\n    raise KeyError('mine')",
    "after the error": "print(watched.report.facts['status'], hooks_left())",
}


def after_set_up(folder, *names):
    outputs = run_cells(folder, *(CELLS[name] for name in ("set-up", *names)), env=CAPPED_CPU)
    assert errors(outputs[0]) == []
    return dict(zip(names, outputs[1:]))


def test_a_fit_that_dies_alone_finishes_with_the_right_weights(tmp_path):
    cells = after_set_up(tmp_path, "alone", "watched", "outcome", "again")
    [error] = errors(cells["alone"])
    assert error.startswith("ResourceExhaustedError")
    assert errors(cells["watched"]) == []
    outcome = json.loads(printed(cells["outcome"]))
    assert (outcome["steps"], outcome["recoveries"], outcome["not_checked"]) == (3, ["exact"], [])
    assert outcome["error"] < 1e-5 and outcome["moved"] > 1e-2
    assert outcome["hooks"] == []

    assert "oom-recovered" in shown(cells["watched"], "text/html")
    assert "<svg" in shown(cells["watched"], "text/html")
    assert "[oom-recovered]" in tfcheck("report", outcome["record"]).stdout
    assert (errors(cells["again"]), printed(cells["again"])) == ([], "1\n")


def test_blocks_that_end_in_errors_leave_a_later_one_to_recover_a_tf_function(tmp_path):
    cells = after_set_up(tmp_path, "diverges", "checkpoint", "own error", "after the error", "own step")
    assert errors(cells["diverges"]) == ["Stopped: tfcheck stopped the training: it was to save non-finite weights"]
    assert printed(cells["checkpoint"]) == "True\n"
    assert errors(cells["own error"]) == ["KeyError: 'mine'"]
    assert printed(cells["after the error"]) == "failed []\n"

    assert shown(cells["own step"], "text/html") == ""
    error, *rest = json.loads(printed(cells["own step"]).splitlines()[-1])
    assert error < 1e-5
    assert rest == [3, ["exact"], 3]
