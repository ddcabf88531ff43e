import textwrap

import pytest

from tests.counters.source.support import write
from tfcheck.counters.source import advisory_findings, repaired_sources

HEAD = """
import argparse, os
import numpy as np
import tensorflow as tf
import tensorlayer as tl
epochs, batch = 10, 16
images = np.zeros((100, 8, 8, 3))
data = tf.data.Dataset.from_tensor_slices(images).batch(batch)
"""
SAVED = "\nmodel.save('m.h5')"
LOOP = """
for epoch in range(epochs):
    for step, x in enumerate(data):
        fake = generator(x)
        model.train_on_batch(fake, x)
"""
OPTIONS = "p = argparse.ArgumentParser()\np.add_argument('-e', '--epochs', default=10)\nepochs = p.parse_args().epochs"
PERIODIC = LOOP + "    if epoch != 0 and epoch % 10 == 0:\n        model.save_weights('g.h5')"
GRID = "generator = make()" + LOOP + "    tl.vis.save_images(fake.numpy(){}, {}, 'a.png')" + SAVED
UNKNOWN = "images = np.load('x')\ndata = tf.data.Dataset.from_tensor_slices(images).batch(batch)\n"

ADVISED = {
    "take": (
        LOOP.replace("(data)", "(data.take(epochs // batch))") + SAVED,
        "step-total-wrong",
        "error",
        "take(len(images) // batch)",
    ),
    "schedule": (
        "rate = Decay(decay_steps=5 * (epochs // batch))" + LOOP + SAVED,
        "step-total-wrong",
        "error",
        "len(images) // batch",
    ),
    "fit": (
        "model.fit(data.repeat(), epochs=epochs, steps_per_epoch=epochs // batch)" + SAVED,
        "step-total-wrong",
        "error",
        "len(images)",
    ),
    "too many steps": ("model.fit(data, steps_per_epoch=8)", "input-ran-out", "error", "data.repeat()"),
    "steps are images": (UNKNOWN + "model.fit(data, steps_per_epoch=len(images))", "input-ran-out", "error", "repeat"),
    "arrays": ("model.fit(images, images, batch_size=batch, steps_per_epoch=50)", "input-ran-out", "error", "Remove"),
    "runs out later": ("model.fit(data, epochs=3, steps_per_epoch=6)" + SAVED, "input-ran-out", "warning", "repeat"),
    "never due": (PERIODIC, "nothing-saved", "warning", "model.save_weights('g.h5')"),
    "never due by default": (OPTIONS + PERIODIC, "nothing-saved", "warning", "below line"),
    "never due by step": (
        LOOP + "        if step == 500:\n            model.save('m')",
        "nothing-saved",
        "warning",
        "model.save",
    ),
    "no save": (LOOP, "nothing-saved", "note", "save_weights"),
    "grid": (GRID.format("", "[2, 4]"), "hardcoded-shape", "error", "[4, 4]"),
    "subplots": ("for i in range(batch):\n    plt.subplot(3, 3, i + 1)", "hardcoded-shape", "error", "subplot(6, 3"),
    "lr": ("tf.keras.optimizers.Adam(lr=1e-4)", "learning-rate-ignored", "warning", "Adam(learning_rate=1e-4)"),
    "lr, renamed": (
        "from keras.optimizers import SGD as O\ndef f():\n    O(lr=1)",
        "learning-rate-ignored",
        "warning",
        "O(learning_rate=1)",
    ),
    "lr, by a star": (
        "from keras.optimizers import *\nAdam(lr=1)",
        "learning-rate-ignored",
        "warning",
        "learning_rate=1",
    ),
    "card 1": ("card = 1\nos.environ['CUDA_VISIBLE_DEVICES'] = str(card)", "gpu-hidden", "warning", "Remove"),
    "no card": ("from os import environ\nenviron.update(CUDA_VISIBLE_DEVICES='-1')", "gpu-hidden", "warning", "Remove"),
    "card 0": ("os.environ['CUDA_VISIBLE_DEVICES'] = '0'", "gpu-hidden", "note", "Remove"),
}
QUIET = {
    "exactly the data": "model.fit(data, epochs=3, steps_per_epoch=7)" + SAVED,
    "repeated data": "model.fit(data.repeat(), epochs=3, steps_per_epoch=1000)" + SAVED,
    "data of unknown size": UNKNOWN + "model.fit(data, steps_per_epoch=1000)",
    "a list that is filled": "xs = []\nxs.extend(read())\n"
    "model.fit(tf.data.Dataset.from_tensor_slices(xs), steps_per_epoch=9)",
    "due once": "epochs = 11" + PERIODIC,
    "a final save": PERIODIC + SAVED,
    "the last epoch too": PERIODIC.replace("== 0:", "== 0 or epoch == epochs - 1:"),
    "the best so far": LOOP + "    if score > best:\n        model.save('m')",
    "a callback": "model.fit(data, epochs=3, callbacks=[tf.keras.callbacks.ModelCheckpoint('m')])",
    "settings from a file": "c = dict(n=10)\nc.update(read())\nepochs = c['n']" + PERIODIC,
    "settings by mode": "c = dict()\nif long:\n    c['n'] = 99\nelse:\n    c['n'] = 5\nepochs = c['n']" + PERIODIC,
    "saving switched off": "keep = False\nif keep:" + textwrap.indent(PERIODIC, "    ") + LOOP,
    "a global step": "n = 0\ndef one():\n    global n\n    for x in data:\n"
    "        n += 1\n        model.train_on_batch(x)\n"
    "        if n % 20 == 0:\n            model.save('m')\nfor e in range(epochs):\n    one()",
    "a save that keeps its own count": "c = dict(n=1)\ndef tick():\n    if c['n'] % 5 == 0:\n        model.save('m')\n"
    "    c['n'] += 1" + PERIODIC + "\n    tick()",
    "a grid that fits": GRID.format("", "[4, 4]"),
    "a slice that fits": GRID.format("[:8]", "[2, 4]"),
    "a legacy optimizer": "tf.keras.optimizers.legacy.Adam(lr=1)",
    "PyTorch": "import torch\ntorch.optim.Adam(weights, lr=1)",
    "a card by option": OPTIONS + "\nos.environ['CUDA_VISIBLE_DEVICES'] = str(epochs)",
    "a switch for the CPU": OPTIONS + "\nif epochs == 1:\n    os.environ['CUDA_VISIBLE_DEVICES'] = ''",
}


@pytest.mark.parametrize("case", ADVISED)
def test_advice_is_given_and_not_applied(tmp_path, case):
    source, code, severity, edit = ADVISED[case]
    path = write(tmp_path, HEAD + source)
    (finding,) = advisory_findings(path)
    assert (finding.code, finding.severity.value) == (code, severity)
    assert edit in finding.fix
    assert repaired_sources(path) == {}


@pytest.mark.parametrize("case", QUIET)
def test_no_false_alarm(tmp_path, case):
    assert advisory_findings(write(tmp_path, HEAD + QUIET[case])) == []


@pytest.mark.parametrize(
    ("arguments", "warns"),
    [
        (["--epochs", "5"], True),
        (["--epochs=50"], False),
        (["-e", "50"], False),
        (["--ep", "50"], False),
        (["-e50"], False),
    ],
)
def test_the_command_line_decides(tmp_path, arguments, warns):
    assert bool(advisory_findings(write(tmp_path, HEAD + OPTIONS + PERIODIC), arguments)) == warns


def test_a_total_that_ends_the_loop_is_printed_truly(tmp_path):
    source = (
        HEAD
        + "n = epochs // batch"
        + LOOP
        + "        print(f'{step}/{n}')\n        if step >= n:\n            break"
        + SAVED
    )
    path = write(tmp_path, source)
    assert [each.code for each in advisory_findings(path)] == ["step-total-wrong"]
    assert repaired_sources(path) == {}
