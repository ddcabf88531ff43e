"""A step that was traced before the hooks were put in, as in a notebook's earlier cell, is watched like any other."""

import gc

import numpy as np
import pytest

from tests.agent.harness import Failure, Halted, agent, run_source

pytestmark = pytest.mark.tensorflow

EARLIER = """
import os
import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
net, features = (tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(4)]) for _ in range(2))
optimizer, x = tf.keras.optimizers.Adam(0.01), np.random.rand(8, 4).astype("float32")
net.compile(optimizer, "mse")
path = os.path.join(os.path.dirname(__file__), "net.weights.h5")

@tf.function
def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.function(features)(net(x)) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
    return loss

def own_loop(x, steps):
    for _ in range(steps):
        step(x)

def fit(x, steps):
    net.fit(np.tile(x, (steps, 1)), np.tile(x, (steps, 1)), batch_size=8, shuffle=False, verbose=0)

def train(x, steps):
    {train}(x, steps)
    net.predict(x, verbose=0)

train(x, 2)
"""


@pytest.fixture(params=["own_loop", "fit"])
def earlier(request, tmp_path):
    pytest.importorskip("tensorflow")
    return lambda: run_source(EARLIER.format(train=request.param), tmp_path / "train.py")


def later(source, scope, failure=None):
    with agent(failure=failure) as session:
        gc.unfreeze()
        exec(compile(source, scope["__file__"], "exec"), scope)
        names = [group.name for group in session.trained.held]
    assert (names, session.events.named("fault")) == (["net"], [])
    return session


def weights(scope):
    return np.concatenate([each.ravel() for each in scope["net"].get_weights()])


def test_its_steps_are_counted_and_change_nothing(earlier):
    alone = earlier()
    alone["train"](alone["x"], 50)
    scope = earlier()
    session = later("train(x, 50)", scope)
    assert (session.steps.total, session.events.named("frozen")) == (50, [])
    assert np.array_equal(weights(scope), weights(alone))


def test_frozen_weights_are_seen(earlier):
    session = later("optimizer.learning_rate = 0.0; train(x, 30)", earlier())
    assert [(each["network"], each["reason"]) for each in session.events.named("frozen")] == [("net", "zero-rate")]


def test_non_finite_weights_are_not_saved(earlier):
    with pytest.raises(Halted):
        later("train(x * np.nan, 3); net.save_weights(path)", earlier())


def test_a_failure_is_recovered(earlier):
    alone = earlier()
    alone["train"](alone["x"], 3)
    scope = earlier()
    session = later("train(x, 3)", scope, Failure(1))
    assert [each["result"] for each in session.events.named("recovery")] == ["exact"]
    assert np.abs(weights(scope) - weights(alone)).max() < 1e-6
