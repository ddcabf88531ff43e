"""Whichever of our parts breaks, and whichever private interface is gone, the script trains to the same weights."""

import numpy as np
import pytest

from tests.agent.harness import agent, run_source
from tfcheck.agent import frames, health, internals, pipelines, pixels, placement, saves, session, steps, tap, trained
from tfcheck.agent.adapters import keras_fit
from tfcheck.agent.recovery import attempt, eager, functions, graphs, journal, python_state

pytestmark = pytest.mark.tensorflow

SCRIPT = """
import os
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
net = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])
optimizer, x = tf.keras.optimizers.SGD(0.1), tf.random.normal([4, 4])
for batch in tf.data.Dataset.from_tensor_slices(x).batch(2):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(net(batch) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
net.compile(optimizer, "mse")
net.fit(x, x[:, :1], batch_size=2, shuffle=False, verbose=0)
net.save_weights(os.path.join(os.path.dirname(__file__), "net.weights.h5"))
tf.train.Checkpoint(net=net).write(os.path.join(os.path.dirname(__file__), "net"))
"""
PARTS = [
    (steps.Steps, "each enter turn leave update end_step work_begins"),
    (health.Health, "saw_loss graph_trained sample non_finite"),
    (trained.Trained, "called groups"),
    (placement.Placement, "_count _collect _read_graphs take"),
    (saves.Saves, "_saved"),
    (session.Session, "saw_batch training_begins"),
    (tap.Tap, "add"),
    (keras_fit.Fits, "_epoch_begins _batch_begins"),
    (attempt.Attempt, "__init__ start notice_inputs succeeded begins_update"),
    (eager.EagerSteps, "_open"),
    (functions.Functions, "_prepare"),
    (pixels.Pixels, "first_batch graph_begins send_psnr"),
    (journal.Journal, "keep_variables"),
    (python_state.PythonState, "__init__"),
    (graphs, "read_ops"),
    (pipelines, "_describe_dataset"),
]
CASES = [pytest.param(owner, name, id=f"{owner.__name__}.{name}") for owner, names in PARTS for name in names.split()]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    pytest.importorskip("tensorflow")
    return run_source(SCRIPT, tmp_path_factory.mktemp("alone") / "train.py")["net"].get_weights()


def trains_the_same(expected, tmp_path, monkeypatch):
    with agent() as watching:
        weights = run_source(SCRIPT, tmp_path / "train.py", watching)["net"].get_weights()
        monkeypatch.undo()
    assert all(map(np.array_equal, weights, expected))
    return watching.events.named("fault")


@pytest.mark.parametrize(("owner", "name"), CASES)
def test_a_part_that_raises_is_reported_and_costs_no_run(owner, name, expected, tmp_path, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("broken on purpose")

    monkeypatch.setattr(owner, name, broken)
    assert trains_the_same(expected, tmp_path, monkeypatch)


def test_our_frames_are_taken_out_of_a_message_of_autographs(tmp_path):
    source = SCRIPT + "@tf.function\ndef step(): net(x[:, :3])\nstep()"
    with agent() as watching, pytest.raises(ValueError, match="in user code") as raised:
        run_source(source, tmp_path / "train.py", watching)
    assert frames.OURS in str(raised.value)
    frames.drop_our_frames_from_message(raised.value)
    assert frames.OURS not in str(raised.value)
    assert "net(x[:, :3])" in str(raised.value)


@pytest.mark.parametrize("name", internals.MODULES)
def test_a_private_interface_may_be_gone(name, expected, tmp_path, monkeypatch):
    monkeypatch.setitem(internals.MODULES, name, ())
    monkeypatch.delitem(vars(internals.private), name, raising=False)
    trains_the_same(expected, tmp_path, monkeypatch)
