"""Traced steps that have settled go a short way. What is out of the ordinary must still be seen there."""

import numpy as np
import pytest

from tests.agent.harness import Failure, agent, run_source
from tfcheck.agent.recovery import routine

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("short_runs")]

SCRIPT = """
import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
net = tf.keras.Sequential([tf.keras.Input((None, None, 3)), tf.keras.layers.Conv2D(3, 3, padding="same")])
optimizer, traces = tf.keras.optimizers.SGD(0.1), []


@tf.function({options})
def train(x):
    traces.append(str(x.shape))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((net(x) - x) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))


for side in {sides}:
    train(np.random.rand(4, side, side, 3).astype("float32"))
"""
WITHIN_ANOTHER = """
x, outer = tf.zeros([4, 8, 8, 3]), tf.function(lambda x: [train(x), x][1])
for number in range(8):
    (train if number < 3 else outer)(x)
"""
EAGERLY = """
try:
    for number in range(6):
        tf.config.run_functions_eagerly(number > 3)
        train(tf.ones([4, 8, 8, 3]))
finally:
    tf.config.run_functions_eagerly(False)
"""
OPEN_SIDES = "input_signature=[tf.TensorSpec([4, None, None, 3])]"


def weights(scope):
    return np.concatenate([each.ravel() for each in scope["net"].get_weights()])


def fail_last_step(source, path):
    counting = Failure()
    with agent(failure=counting) as session:
        run_source(source, path, session)
    with agent(failure=Failure(counting.ops)) as session:
        scope = run_source(source, path, session)
    assert not session.events.named("fault")
    return scope, session


@pytest.mark.parametrize("options", ["", OPEN_SIDES])
def test_other_shapes_change_neither_the_weights_nor_the_counts(options, tmp_path, short_runs):
    source, path = SCRIPT.format(options=options, sides=[8] * 8 + [6, 8, 8, 9, 8, 8]), tmp_path / "train.py"
    expected = run_source(source, path)
    with agent() as session:
        scope = run_source(source, path, session)
    assert len(short_runs) >= 4
    assert np.array_equal(weights(scope), weights(expected))
    assert (session.steps.total, scope["traces"], session.events.named("fault")) == (14, expected["traces"], [])


@pytest.mark.parametrize("name", ["traits_of", "shapes_of"])
def test_a_fault_of_ours_in_settling_costs_no_run(name, tmp_path, monkeypatch):
    source, path = SCRIPT.format(options=OPEN_SIDES, sides=[8] * 8), tmp_path / "train.py"
    monkeypatch.setattr(routine, name, None)
    with agent() as session:
        scope = run_source(source, path, session)
    assert np.array_equal(weights(scope), weights(run_source(source, path)))
    assert [each["probe"] for each in session.events.named("fault")] == ["short ways"]


def test_steps_are_counted_in_a_loop_that_is_not_rewritten(tmp_path, short_runs):
    with agent() as session:
        run_source(SCRIPT.format(options="", sides=[8] * 8 + [6, 8, 8, 8]), tmp_path / "train.py")
    assert short_runs
    assert session.steps.total == 12


@pytest.mark.parametrize("options", ["", OPEN_SIDES])
def test_a_larger_input_gets_its_snapshot(options, tmp_path):
    source, path = SCRIPT.format(options=options, sides=[8] * 8 + [12]), tmp_path / "train.py"
    scope, session = fail_last_step(source, path)
    assert [each["result"] for each in session.events.named("recovery")] == ["exact"]
    assert np.abs(weights(scope) - weights(run_source(source, path))).max() < 1e-6


def test_a_failure_on_the_short_way_is_replayed_and_not_called_exact(tmp_path):
    _, session = fail_last_step(SCRIPT.format(options="", sides=[8] * 8), tmp_path / "train.py")
    [recovery] = session.events.named("recovery")
    assert (recovery["result"], recovery["step"], recovery["failures"], session.steps.total) == ("approximate", 8, 1, 8)
    assert "no snapshot" in recovery["reasons"][0]


def test_a_settled_step_that_is_traced_within_another_is_known_to_train(tmp_path):
    source = SCRIPT.format(options="", sides=[8] * 8) + WITHIN_ANOTHER
    with agent() as session:
        run_source(source, tmp_path / "train.py", session)
    assert (session.steps.total, session.events.named("fault")) == (8 + 3 + 5, [])


def test_a_settled_step_can_be_made_to_run_eagerly(tmp_path):
    source, path = SCRIPT.format(options="", sides=[8] * 8) + EAGERLY, tmp_path / "train.py"
    expected = run_source(source, path)
    with agent() as session:
        scope = run_source(source, path, session)
    assert np.array_equal(weights(scope), weights(expected))
    assert scope["traces"] == expected["traces"]


FIT = """
import numpy as np
import tensorflow as tf

net = tf.keras.Sequential([tf.keras.Input((8, 8, 3)), tf.keras.layers.Conv2D(3, 1)])
net.compile("sgd", "mse", steps_per_execution={together})
images = np.random.rand(32, 8, 8, 3).astype("float32")
history = net.fit(tf.data.Dataset.from_tensor_slices((images, images)).batch(4), epochs=3, verbose=0).history
"""


@pytest.mark.parametrize(("together", "point"), [(1, 6), (1, 8), (2, 1), (2, 4)])
def test_fit_makes_all_its_epochs_after_a_failure_that_loses_a_batch(together, point, tmp_path):
    with agent(failure=Failure(point)) as session:
        scope = run_source(FIT.format(together=together), tmp_path / "train.py", session)
    assert len(scope["history"]["loss"]) == 3
    assert [each["result"] for each in session.events.named("recovery")] == ["approximate"]
    assert not session.events.named("fault") + session.events.named("replay-error")
