"""Steps made at random from ingredients that recovery can get silently wrong, failed at every point."""

import os
import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from tests.agent.harness import Failure, agent, run_source
from tests.support import ROOT, needs
from tfcheck.agent.recovery.lean import _bias_gradient

pytestmark = pytest.mark.tensorflow

PRELUDE = """
import numpy as np
import tensorflow as tf

layers = tf.keras.layers
tf.keras.backend.clear_session()
tf.keras.mixed_precision.set_global_policy({policy!r})
tf.keras.utils.set_random_seed(3)
outside = tf.Variable(1.5)


class Mixing(layers.Layer):
    def call(self, x):
        return x - 0.5 * tf.stop_gradient(tf.reduce_mean(x, 0))


class Penalised(layers.Layer):
    def call(self, x):
        self.add_loss(tf.reduce_mean(tf.cast(x, "float32") ** 2))
        return x


class Unlisted(layers.Layer):
    def call(self, x):
        return x * tf.cast(outside, x.dtype)


@tf.custom_gradient
def rounded(x):
    return x + tf.stop_gradient(tf.sin(x)), lambda gradient: 2 * gradient


def network(*middle):
    x = first = layers.Input((8, 8, 3))
    x = skip = layers.Conv2D(4, 3, padding="same", activation="tanh")(x)
    for layer in middle:
        x = layers.Conv2D(4, 1, activation="tanh")(layer(x))
    return tf.keras.Model(first, layers.Conv2D(3, 1, dtype="float32")(layers.Add()([x, skip])))


g, d = network({g_layers}), network({d_layers})
tf.keras.mixed_precision.set_global_policy("float32")
schedule = tf.keras.optimizers.schedules.ExponentialDecay(0.05, 1, 0.5)
g_optimizer, d_optimizer = tf.keras.optimizers.SGD(schedule, 0.9), tf.keras.optimizers.Adagrad(0.05)
mean, count, history, calls = tf.keras.metrics.Mean(), tf.Variable(0.0), [], 0
images = np.random.rand(2, 6, 8, 8, 3).astype("float32")


def update(tape, loss, network, optimizer):
    weights = network.trainable_weights + [outside] * (network is g)
    optimizer.apply_gradients(zip(tape.gradient(loss, weights, unconnected_gradients="zero"), weights))


def penalty(x):
    with tf.GradientTape() as inner:
        inner.watch(x)
        score = d(x, training=True)
    return tf.reduce_mean(inner.gradient(score, x) ** 2)


def note():
    global calls
    calls += 1

"""
STEP = """\
with tf.GradientTape(persistent=True) as tape:
    {draw}
    note()
    count.assign_add(1.0)
    x = x + {noise}
    fake = g(x, training=True)
    g_loss = tf.reduce_mean((fake - x) ** 2) + sum([tf.cast(each, "float32") for each in g.losses])
    on_real, on_fake = d(x, training=True), d(fake, training=True)
    d_loss = {d_loss} + sum([tf.cast(each, "float32") for each in d.losses])
    g_loss += 0.1 * tf.reduce_mean(on_fake**2)
    mean.update_state(g_loss)
    history.append(len(history))
{updates}
"""
FORMS = {
    "inline": "for x in map(tf.constant, images):\n{step}",
    "own-batch": "batches = (tf.constant(each) for each in images)\nfor _ in range(2):\n{step}",
    "method": "def step(x):\n{step}\nfor batch in images:\n    step(tf.constant(batch))",
    "function": "@tf.function\ndef step(x):\n{step}\nfor batch in images:\n    step(batch)",
    "signature": "@tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 3])])\ndef step(x):\n{step}\n"
    "for batch in (images[0], images[1][:2]):\n    step(batch)",
    "iterator": "batches = iter(tf.data.Dataset.from_tensor_slices(images))\n@tf.function\ndef step():\n{step}\n"
    "for _ in range(2):\n    step()",
}
LAYERS = [
    "layers.BatchNormalization()",
    "layers.Dropout(0.3)",
    "layers.Dropout(0.3, seed=5)",
    "layers.GaussianNoise(0.2)",
    "layers.LayerNormalization()",
    "layers.Activation('swish')",
    "layers.Lambda(rounded, output_shape=(8, 8, 4))",
    "layers.Conv2D(4, 1, activity_regularizer='l2', kernel_regularizer='l2')",
    "Mixing()",
    "Penalised()",
    "Unlisted()",
]
D_LOSSES = [
    "tf.reduce_mean(on_real - on_fake)",
    "tf.reduce_sum(on_fake**2) / 1000",
    "tf.reduce_mean(tf.nn.softplus(on_real - tf.reduce_mean(on_fake, 0)))",
    "tf.reduce_mean(on_fake) + penalty(x)",
]
NOISES = ["0", "0.1 * tf.random.normal(tf.shape(x))", "0.1 * tf.random.uniform([], seed=2)", "np.random.rand()"]
# TFCHECK_EVERY_POINT=1 fails each step at every one of its ops, which takes about 20 minutes for an eager one.
POINTS = None if os.environ.get("TFCHECK_EVERY_POINT") else 5


def made_up(seed):
    choose = random.Random(seed)
    form = list(FORMS)[seed % len(FORMS)]
    updates = ["update(tape, g_loss, g, g_optimizer)", "update(tape, d_loss, d, d_optimizer)"]
    step = STEP.format(
        draw="x = next(batches)" if form in ("own-batch", "iterator") else "pass",
        noise=choose.choice(NOISES),
        d_loss=choose.choice(D_LOSSES),
        updates="\n".join(choose.sample(updates, 2)),
    )
    # Between them, the seeds put every layer in a generator.
    g_layers = f"{LAYERS[seed % len(LAYERS)]}, " + ", ".join(choose.sample(LAYERS, choose.randint(0, 1)))
    policy = "mixed_float16" if seed % 7 == 5 else "float32"
    prelude = PRELUDE.format(policy=policy, g_layers=g_layers, d_layers=", ".join(choose.sample(LAYERS, seed % 2)))
    return prelude + FORMS[form].format(step=textwrap.indent(step, "    ")), 2e-2 if "16" in policy else 1e-5


def state(scope):
    counters = [
        scope["count"],
        scope["mean"].count,
        scope["g_optimizer"].iterations,
        len(scope["history"]),
        scope["calls"],
    ]
    values = [*scope["g"].weights, *scope["d"].weights, scope["outside"], scope["mean"].result()]
    values += [*scope["g_optimizer"].variables, *scope["d_optimizer"].variables]
    return [float(each) for each in counters], np.concatenate([each.numpy().ravel() for each in values])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TFCHECK_SEEDS", 12))))
def test_a_failed_step_ends_as_if_it_had_not_failed(seed, tmp_path):
    source, tolerance = made_up(seed)
    path, counting = tmp_path / f"train_{seed}.py", Failure()
    counters, values = state(run_source(source, path))
    with agent(failure=counting) as session:
        watched = state(run_source(source, path, session))
    assert watched[0] == counters
    assert np.array_equal(watched[1], values)
    points = range(1, counting.ops + 1)
    stride = max(len(points) // POINTS, 1) if POINTS else 1
    for point in points[random.Random(seed).randrange(stride) :: stride]:
        with agent(failure=Failure(point)) as session:
            recovered = state(run_source(source, path, session))
        [recovery] = session.events.named("recovery")
        assert not session.events.named("fault")
        assert (recovered[0], session.steps.total) == (counters, 2), point
        if recovery["result"] == "exact":
            assert np.abs(recovered[1] - values).max() <= tolerance, (point, recovery)
        else:
            # The state of a graph's seeded random op cannot be reached once it has run.
            assert "tf.function" in source, (point, recovery)
            assert recovery["step"] == 2, (point, recovery)
            assert all("random" in reason for reason in recovery["reasons"])


@needs("tensorflow")
def test_a_graph_is_recovered_with_onednn_too(tmp_path):
    """It rewrites graphs, and is on by default only on some processors."""
    test = f"{__file__}::test_a_failed_step_ends_as_if_it_had_not_failed[3]"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", test]
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1", "TFCHECK_SEEDS": "4"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:]


@pytest.mark.parametrize(("layout", "axes"), [("NHWC", (0, 1, 2)), ("NCHW", (0, 2, 3))])
def test_a_bias_gradient_is_the_sum_over_all_but_the_channels(layout, axes):
    tf, gradient = pytest.importorskip("tensorflow"), np.arange(120, dtype="float32").reshape(2, 3, 4, 5)
    attributes = ("T", tf.float32, "data_format", layout.encode())
    assert np.array_equal(_bias_gradient(tf.constant(gradient), attributes), gradient.sum(axes))
