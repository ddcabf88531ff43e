"""The silent failures of a run, from real training through the agent to the rules. Healthy runs raise no alarm."""

import json
import sys
import textwrap

import pytest

from tests.agent.harness import Halted, agent, run_source
from tfcheck.render.json import render_json
from tfcheck.run.judge import Judge
from tfcheck.run.observed import Observed

pytestmark = pytest.mark.tensorflow

PRELUDE = """
import os, pickle, time
import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
os.chdir(os.path.dirname(__file__))

def build():
    return tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(4, "tanh"), tf.keras.layers.Dense(1)])

def normalised():
    return tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.BatchNormalization(), tf.keras.layers.Dense(1)])

g, d = build(), build()
optimizer, d_optimizer = tf.keras.optimizers.SGD(0.01), tf.keras.optimizers.SGD(0.01)
x, white = tf.random.normal([8, 4]), tf.ones([2, 2, 3])

def learn(net, optimizer, scale=1.0):
    with tf.GradientTape() as tape:
        loss = scale * tf.reduce_mean((net(x) - 3) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
    return loss

traced = tf.function(learn)

def gan(steps, step, d_weight=1.0):
    d_optimizer.learning_rate, optimizer.learning_rate = 30.0, 1e-4
    for _ in range(steps): step(tf.constant(d_weight))

def duel(d_weight):
    with tf.GradientTape(persistent=True) as tape:
        fake, real = d(g(x) + x), d(x + 10)
        g_cost = tf.reduce_mean(tf.nn.softplus(-fake))
        d_cost = d_weight * tf.reduce_mean(tf.nn.softplus(fake) + tf.nn.softplus(-real))
    optimizer.apply_gradients(zip(tape.gradient(g_cost, g.trainable_weights), g.trainable_weights))
    d_optimizer.apply_gradients(zip(tape.gradient(d_cost, d.trainable_weights), d.trainable_weights))
    return {"fake": fake, "g": g_cost, "d": d_cost}

def fit_images(metric):
    net, images = tf.keras.Sequential([tf.keras.layers.Conv2D(3, 1)]), np.random.rand(4, 6, 6, 3).astype("float32")
    net.compile("sgd", "mse", metrics=[metric])
    net.fit(images, images, batch_size=2, verbose=0)
"""


def judged(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    judge = Judge("run", sys.executable, {}, has_card=False, allow_cpu=True)
    with agent() as session:
        session.printed.follow(session.hooks, "stdout", sys.stdout)
        try:
            run_source(PRELUDE + textwrap.dedent(source), tmp_path / "train.py", session)
            judge.status = "finished"
        except Halted:
            judge.status = "stopped"
    for event in [*session.events, {"event": "ended"}]:
        judge.run.add(event)
    report = judge.report()
    assert {each.check for each in report.not_checked} <= {"discriminator"}
    return report


HEALTHY = {
    "eager": "for step in range(60): learn(g, optimizer)",
    "a discriminator that rests": """
        d_step = tf.function(learn)
        for step in range(200):
            traced(g, optimizer)
            if step < 10 or step > 150: d_step(d, d_optimizer)
    """,
    "a discriminator that a graph skips": """
        learn(d, d_optimizer)
        @tf.function
        def step(number):
            learn(g, optimizer)
            if number > 150:
                learn(d, d_optimizer)
        for number in tf.range(200): step(number)
    """,
    "Adam": "optimizer = tf.keras.optimizers.Adam()\nfor step in range(300): traced(g, optimizer)",
    "Adam, where one weight has lost its gradient": """
        adam, weights = tf.keras.optimizers.Adam(), g.trainable_weights
        for step in range(130):
            g(x)
            adam.apply_gradients((tf.ones(each.shape) * (step < 9 or each is weights[0]), each) for each in weights)
    """,
    "two optimizers for the generator, beside a discriminator that learns": """
        other = tf.keras.optimizers.SGD(0.01)
        for step in range(50): learn(g, optimizer); learn(g, other); learn(d, d_optimizer)
    """,
    "a discriminator whose unused statistics are spoilt": """
        d = normalised()
        for step in range(3): learn(d, d_optimizer)
        d(x * np.nan, training=True)
        d.save_weights("d.weights.h5")
    """,
    "a new optimizer for the generator, before the discriminator begins": """
        other = tf.keras.optimizers.SGD(0.01)
        for step in range(100): d(x); learn(g, optimizer if step < 60 else other)
    """,
    "two optimizers until the discriminator begins": """
        other = tf.keras.optimizers.SGD(0.01)
        for step in range(50): d(x); learn(g, optimizer); learn(g, other)
        for step in range(50): learn(g, optimizer); learn(d, d_optimizer)
    """,
    "a save at the top of the loop": """
        for step in range(20):
            if step % 2: g.save("g.keras")
            traced(g, optimizer)
    """,
    "a few sizes, each traced once": "for step in range(60): traced(g, optimizer, 1.0 + step % 6)",
    "a critic that starts late, and whose last bias never has a gradient": """
        adam = tf.keras.optimizers.Adam()
        for step in range(150):
            with tf.GradientTape() as tape:
                loss = float(step > 30) * tf.reduce_mean(d(x) - d(x + 1))
            adam.apply_gradients(zip(tape.gradient(loss, d.trainable_weights), d.trainable_weights))
    """,
    "a long warm-up": """
        for step in range(100):
            optimizer.learning_rate = 1e-9 * step
            traced(g, optimizer)
    """,
    "a slow load for samples, after the step": """
        def load_data(): time.sleep(0.3)
        for step in range(20):
            traced(g, optimizer)
            if step % 5 == 0: load_data()
    """,
    "a second batch that a network makes": """
        def generate_fake_samples(): g(x); time.sleep(0.03)
        for step in range(20): learn(g, optimizer); generate_fake_samples(); learn(d, d_optimizer)
    """,
    "a rate that warms up from zero": """
        for step in range(150):
            optimizer.learning_rate = 0.01 * (step > 60)
            traced(g, optimizer)
    """,
    "a moving average is saved": """
        for step in range(60):
            traced(g, optimizer)
            if step % 20 == 0:
                d.set_weights(g.get_weights())
                d.save_weights("average.weights.h5")
    """,
    "loss scaling skips its first steps": """
        g.compile(tf.keras.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=2.0**127), "mse")
        g.fit(x, 1e5 + x[:, :1], batch_size=1, epochs=6, verbose=0)
    """,
    "each epoch is one step": """
        for seed in range(2):
            for epoch in range(20):
                print(f"Epoch {epoch + 1}/20 loss: {learn(g, optimizer)}")
    """,
    "fit": "g.compile(optimizer, 'mse'); g.fit(x, x[:, :1], batch_size=2, epochs=5, validation_data=(x, x[:, :1]))",
    "a discriminator's loss that is small by its weight": "gan(200, tf.function(duel), 1e-4)",
    "a decoder called d": """
        weights = g.trainable_weights, d.trainable_weights
        for step in range(200):
            with tf.GradientTape(persistent=True) as tape:
                loss = 0.9**step * tf.reduce_mean((g(x) + d(x) - 3) ** 2) + 1e-5 * tf.reduce_mean(g(x) + d(x))
            for each, own in zip((optimizer, d_optimizer), weights):
                each.apply_gradients(zip(tape.gradient(loss, own), own))
    """,
    "one network after the other": """
        d_step = tf.function(learn)
        for step in range(300): traced(g, optimizer) if step < 100 else d_step(d, d_optimizer)
    """,
    "a generator that rests for a hundred steps": """
        d_step = tf.function(learn)
        for step in range(330):
            d_step(d, d_optimizer)
            if not 110 < step <= 210: traced(g, optimizer)
    """,
    "a phase for the discriminator alone": """
        d_step = tf.function(learn)
        for step in range(100): d_step(d, d_optimizer); traced(g, optimizer)
        for step in range(200): d_step(d, d_optimizer)
    """,
    "PSNR on 0 to 1": "for step in range(5): learn(g, optimizer); tf.image.psnr(white, 0 * white, 1.0)",
    "PSNR as a Keras metric": "fit_images(lambda hr, fake: tf.image.psnr(hr, fake, 1.0))",
    "PSNR of images that the metric rescales": "fit_images(lambda hr, fake: tf.image.psnr(255 * hr, 255 * fake, 255))",
}


@pytest.mark.parametrize("source", HEALTHY.values(), ids=HEALTHY)
def test_no_alarm_on_a_healthy_run(source, tmp_path, monkeypatch):
    report = judged(source, tmp_path, monkeypatch)
    assert report.facts["steps"] > 0
    assert report.findings == []


FAULTY = {
    "a rate of zero": (
        "optimizer.learning_rate = 0.0\nfor step in range(30): learn(g, optimizer)",
        "weights-frozen",
        "g ",
    ),
    "a rate that moves only the biases": (
        "optimizer.learning_rate = 1e-12\nfor step in range(60): traced(g, optimizer)",
        "weights-frozen",
        "its learning rate is 1e-12",
    ),
    "a slow second batch in each step": (
        """
        def load_data(seconds): time.sleep(seconds)
        for step in range(20): load_data(0); traced(g, optimizer); load_data(0.1); learn(d, d_optimizer)
        """,
        "input-starved",
        "background",
    ),
    "the same from an iterator": (
        """
        batches = map(time.sleep, [0, 0.1] * 20)
        for step in range(20): next(batches); traced(g, optimizer); next(batches); learn(d, d_optimizer)
        """,
        "input-starved",
        "background",
    ),
    "gradients that become zero under Adam": (
        """
        adam = tf.keras.optimizers.Adam()
        for step in range(150): traced(g, adam, tf.constant(float(step < 50)))
        """,
        "weights-frozen",
        "g has not learnt since step 87: its gradients are zero",
    ),
    "the same under the legacy Adam, in a new phase": (
        """
        adam = (tf.keras.optimizers if hasattr(tf.keras, "ops") else tf.keras.optimizers.legacy).Adam(beta_1=0.5)
        for step in range(50): learn(g, adam)
        for step in range(100): learn(g, adam, 0.0)
        """,
        "weights-frozen",
        "Just before: the loop at train.py:",
    ),
    "loss scaling that skips every step": (
        """
        g.compile(tf.keras.mixed_precision.LossScaleOptimizer(optimizer), lambda y, out: tf.sqrt(out - out) + out)
        g.fit(x, x[:, :1], batch_size=1, epochs=12, verbose=0)
        """,
        "weights-frozen",
        "g is not being trained: loss scaling skips every update",
    ),
    "a discriminator's optimizer that is given the generator": (
        "for step in range(50): d(x); learn(g, optimizer); learn(g, d_optimizer)",
        "weights-frozen",
        "d is not being trained: no optimizer",
    ),
    "a discriminator that is compiled frozen": (
        """
        d.trainable = False
        d.compile("sgd", "mse")
        learn(g, optimizer); d.train_on_batch(x, x[:, :1])
        """,
        "weights-frozen",
        "d is not being trained: it has no trainable weights",
    ),
    "a rate of zero within a wrapper": (
        """
        outer = tf.keras.Sequential([build()])
        outer.compile(tf.keras.optimizers.SGD(0.0), "mse")
        outer.fit(x, x[:, :1], batch_size=1, epochs=3, verbose=0)
        """,
        "weights-frozen",
        "The network outer ",
    ),
    "a skipped batch that spoils BatchNorm": (
        """
        g = normalised()
        for step in range(60):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(g(x * (np.nan if step == 20 else 1), training=True) ** 2)
            if np.isfinite(loss):
                optimizer.apply_gradients(zip(tape.gradient(loss, g.trainable_weights), g.trainable_weights))
        """,
        "nan-loss",
        "The BatchNorm statistics of g stopped being finite by step",
    ),
    "gradients of zero under weight decay": (
        "adam = tf.keras.optimizers.AdamW(weight_decay=0.1)\nfor step in range(100): traced(g, adam, 0.0)",
        "weights-frozen",
        "weight decay",
    ),
    "gradients of zero under a second optimizer": (
        "for step in range(30): learn(g, optimizer)\nfor step in range(90): learn(g, d_optimizer, 0.0)",
        "weights-frozen",
        "g has not changed since step 47",
    ),
    "each update is undone": (
        """
        adam, kept = tf.keras.optimizers.Adam(), g.get_weights()
        for step in range(60): traced(g, adam); g.set_weights(kept)
        """,
        "weights-frozen",
        "set_weights in the loop",
    ),
    "two networks with a rate of zero": (
        """
        optimizer.learning_rate = d_optimizer.learning_rate = 0.0
        for step in range(30): learn(g, optimizer); learn(d, d_optimizer)
        """,
        "weights-frozen",
        "The network d is not being trained",
    ),
    "reloaded at a save, and the old one collected": (
        """
        import gc
        step = tf.function(lambda: learn(g, optimizer))
        for number in range(60):
            step()
            if number % 20 == 19:
                g.save("g.h5")
                g = tf.keras.models.load_model("g.h5")
                gc.collect()
        """,
        "weights-frozen",
        "trains another copy",
    ),
    "compiled anew for each batch": (
        "for step in range(6): g.compile(optimizer, 'mse'); g.train_on_batch(x, x[:, :1])",
        "retracing",
        "6 times",
    ),
    "a new function for each batch": ("for step in range(6): tf.function(learn)(g, optimizer)", "retracing", "6 times"),
    "gradients of zero": ("for step in range(30): traced(g, optimizer, 0.0)", "weights-frozen", "gradients are zero"),
    "stops after a save": (
        """
        for step in range(110):
            learn(g, optimizer)
            if step == 20:
                g.save_weights("g.weights.h5")
                optimizer.learning_rate = 0.0
        """,
        "weights-frozen",
        "the save to g.weights.h5",
    ),
    "rebuilt at a save": (
        """
        step = tf.function(lambda net=g: learn(net, optimizer))
        for number in range(60):
            step()
            if number % 20 == 19:
                g.save_weights("g.weights.h5")
                g = build()
                g.load_weights("g.weights.h5")
        """,
        "weights-frozen",
        "g.weights.h5",
    ),
    "NaN": (
        "for step in range(1, 60): traced(g, optimizer, tf.constant(np.nan if step == 17 else 1.0))",
        "nan-loss",
        "17",
    ),
    "a discriminator that wins, in a script that prints nothing": (
        "gan(130, duel)",
        "discriminator-collapse",
        "d_loss",
    ),
    "the same in a graph": ("gan(130, tf.function(duel))", "discriminator-collapse", "d_loss"),
    "a discriminator that is shown the same images twice": (
        """
        for step in range(450):
            with tf.GradientTape() as tape:
                cost = tf.reduce_mean(tf.nn.softplus(d(0 * x)) + tf.nn.softplus(-d(0 * x)))
            d_optimizer.apply_gradients(zip([each + 1e-3 for each in tape.gradient(cost, d.weights)], d.weights))
            traced(g, optimizer)
        """,
        "discriminator-collapse",
        "guesses",
    ),
    "a generator whose step is no longer called": (
        """
        d_step = tf.function(learn)
        for step in range(260):
            d_step(d, d_optimizer)
            if step < 100: traced(g, optimizer)
        """,
        "weights-frozen",
        "g has not changed since step",
    ),
    "a rate that has decayed too far": (
        "for step in range(110): traced(g, optimizer); optimizer.learning_rate = 0.01 if step < 20 else 1e-13",
        "weights-frozen",
        "its learning rate is 1e-13",
    ),
    "a discriminator that has won so well that it stands still": (
        "gan(30, duel); d.weights[-2].assign(50 * d.weights[-2]); gan(200, tf.function(duel))",
        "discriminator-collapse",
        "wins",
    ),
    "NaN that spreads from the discriminator": (
        "step = tf.function(duel)\nfor number in range(1, 30): step(tf.constant(np.nan if number == 17 else 1.0))",
        "nan-loss",
        "The loss of d stopped being finite at step 17",
    ),
    "the same where no loss is returned": (
        """
        step = tf.function(lambda weight: duel(weight)["fake"])
        for number in range(1, 30): step(tf.constant(np.nan if number == 17 else 1.0))
        """,
        "nan-loss",
        "The weights of g and d stopped being finite by step 29",
    ),
    "PSNR that is negative": (
        "for step in range(5): learn(g, optimizer); print(f'val_psnr: {2.5 * step - 30}')",
        "psnr-max-val",
        "negative",
    ),
    "a slow map after a generator": (
        """
        def slow(row): return tf.numpy_function(lambda row: time.sleep(0.05) or row, [row], tf.float32)
        for batch in tf.data.Dataset.from_generator(lambda: [x] * 20, tf.float32).map(slow): traced(g, optimizer)
        """,
        "input-starved",
        "num_parallel_calls",
    ),
    "a Python counter": ("for step in range(8): traced(g, optimizer, 1.0 + step)", "retracing", "8 times"),
    "a slow generator": (
        """
        def batches():
            for _ in range(20):
                time.sleep(0.1)
                yield x
        for batch in batches(): traced(g, optimizer)
        """,
        "input-starved",
        "background",
    ),
    "a slow pipeline that is distributed": (
        """
        def slow(row): return tf.numpy_function(lambda row: time.sleep(0.03) or row, [row], tf.float32)
        data = tf.data.Dataset.from_tensor_slices(x).repeat(5).map(slow).batch(2)
        for batch in tf.distribute.MirroredStrategy().experimental_distribute_dataset(data): traced(g, optimizer)
        """,
        "input-starved",
        "In tf.data, pass num_parallel_calls",
    ),
    "a slow pipeline under fit": (
        """
        def slow(row):
            return tf.ensure_shape(tf.numpy_function(lambda row: time.sleep(0.05) or row, [row], tf.float32), [4])
        data = tf.data.Dataset.from_tensor_slices(x).repeat(5).map(slow).batch(2).map(lambda x: (x, x[:, :1]))
        g.compile(optimizer, "mse")
        g.fit(data, verbose=0)
        """,
        "input-starved",
        "num_parallel_calls",
    ),
    "PSNR for the wrong range": (
        "for step in range(2): learn(g, optimizer); tf.image.psnr(white, 0 * white, max_val=255)",
        "psnr-max-val",
        "255",
    ),
    "the same as a Keras metric": ("fit_images(lambda hr, fake: tf.image.psnr(hr, fake, 255))", "psnr-max-val", "255"),
    "the same in a traced validation": (
        "learn(g, optimizer); tf.function(lambda hr: tf.image.psnr(hr / 2, hr, 1.0))(200 * white)",
        "psnr-max-val",
        "max_val=255",
    ),
    "the same in a function within that": (
        """
        inner = tf.function(lambda hr: tf.image.psnr(hr / 2, hr, 1.0))
        learn(g, optimizer); tf.function(lambda hr: inner(hr))(200 * white)
        """,
        "psnr-max-val",
        "max_val=255",
    ),
    "a flat PSNR": (
        """
        for step in range(3000):
            traced(g, optimizer, 1e-3)
            if step % 100 == 0:
                tf.image.psnr(tf.ones([2, 2, 3]), tf.fill([2, 2, 3], 0.85 + 1e-4 * (step % 7)), 1.0)
        """,
        "metric-plateau",
        "16.5",
    ),
}


@pytest.mark.parametrize(("source", "code", "said"), FAULTY.values(), ids=FAULTY)
def test_a_silent_failure_is_named(source, code, said, tmp_path, monkeypatch):
    report = judged(source, tmp_path, monkeypatch)
    assert [finding.code for finding in report.findings] == [code], report
    assert said in str(report)


@pytest.mark.parametrize(
    ("source", "plotted", "unchecked"),
    [
        pytest.param("gan(12, duel)", ["g_loss", "d_loss"], [], id="eager"),
        pytest.param("gan(12, tf.function(duel))", ["g_loss", "d_loss"], [], id="returned by a graph"),
        pytest.param(
            "gan(12, tf.function(lambda weight: duel(weight)['fake']))", [], ["discriminator"], id="not returned"
        ),
        pytest.param("gan(12, lambda weight: print('errD:', float(duel(weight)['d'])))", ["errd"], [], id="printed"),
        pytest.param(
            "g.compile('sgd', 'mse'); g.fit(x, x[:, 0], verbose=0); gan(12, duel)",
            ["g_loss", "d_loss", "loss"],
            [],
            id="only the pretraining is logged",
        ),
    ],
)
def test_losses_are_read_from_the_steps(source, plotted, unchecked, tmp_path, monkeypatch):
    report = judged(source, tmp_path, monkeypatch)
    assert (list(report.facts["series"]), [each.check for each in report.not_checked]) == (plotted, unchecked)


def test_a_loss_that_is_read_is_the_one_that_the_script_has(tmp_path, monkeypatch):
    source = "np.save('losses', [traced(g, optimizer) for _ in range(60)])"
    [readings] = judged(source, tmp_path, monkeypatch).facts["series"].values()
    losses = pytest.importorskip("numpy").load(tmp_path / "losses.npy")
    assert readings[1:] == [[step, losses[step - 1]] for step in range(5, 61, 4)]


def test_a_network_is_named_as_the_script_calls_it_and_not_as_a_helper_does(tmp_path, monkeypatch):
    source = """
        def main():
            critic, resting = build(), tf.keras.optimizers.SGD(0.0)
            for step in range(30): learn(critic, resting)
        main()
    """
    [finding] = judged(source, tmp_path, monkeypatch).findings
    assert "critic" in finding.message


@pytest.mark.parametrize("train", ["step(lr, hr)", "tf.function(step)(lr, hr)", "net.fit(lr, hr, verbose=0)"])
def test_the_pixel_ranges_of_a_real_batch_are_read(train, tmp_path):
    source = f"""
        net = tf.keras.Sequential([tf.keras.Input((4, 4, 3)), tf.keras.layers.UpSampling2D(), tf.keras.layers.Dense(3)])
        net.compile(optimizer, "mse")
        lr, hr = tf.ones([2, 4, 4, 3]), tf.fill([2, 8, 8, 3], 255.0)
        def step(lr, hr):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(net(lr) - hr)
            optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
        {train}
    """
    with agent() as session:
        run_source(PRELUDE.replace("os.chdir", "") + textwrap.dedent(source), tmp_path / "train.py", session)
    assert [(each["lr"], each["hr"]) for each in session.events.named("batch")] == [([1, 1], [255, 255])]


@pytest.mark.parametrize(
    "save",
    [
        "g.save_weights('good.weights.h5')",
        "tf.train.Checkpoint(g=g).write('good')",
        "d.set_weights(g.get_weights()); d.save_weights('good.weights.h5')",
        "np.savez('good', *g.get_weights())",
        "dump = lambda value, path: np.savez(open(path, 'wb'), *value); dump(g.get_weights(), 'good.pkl')",
        "with open('good.pkl', 'wb') as file: pickle.dump(g.get_weights(), file)",
        "pickle.dump([each.numpy() for each in g.weights], open('good.pkl', mode='wb', buffering=0))",
    ],
)
def test_non_finite_weights_never_replace_a_good_checkpoint(save, tmp_path, monkeypatch):
    source = f"""
        for step in range(4):
            learn(g, optimizer, np.nan if step == 2 else 1.0)
            {save}
            good = {{name: open(name, "rb").read() for name in os.listdir() if name.startswith("good")}}
            np.save("copy", good)
    """
    report = judged(source, tmp_path, monkeypatch)
    good = pytest.importorskip("numpy").load(tmp_path / "copy.npy", allow_pickle=True).item()
    assert (report.facts["status"], report.facts["steps"]) == ("stopped", 3)
    assert [finding.code for finding in report.findings] == ["nan-loss"]
    assert good
    assert all((tmp_path / name).read_bytes() == content for name, content in good.items())


def test_spoilt_statistics_never_replace_a_good_checkpoint(tmp_path, monkeypatch):
    source = """
        g = normalised()
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(g=g), "kept", max_to_keep=1)
        learn(g, optimizer); manager.save()
        g(x * np.nan, training=True); manager.save()
    """
    assert "Stopped before they were saved to kept" in str(judged(source, tmp_path, monkeypatch))
    assert [each.name for each in (tmp_path / "kept").glob("*.index")] == ["ckpt-1.index"]


@pytest.mark.parametrize(("first_rate", "alarms"), [("epoch > 0", 0), ("0", 1)], ids=["warm-up", "for good"])
def test_a_rate_of_zero_is_given_a_short_first_epoch(first_rate, alarms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = f"""
        for epoch in range(2):
            optimizer.learning_rate = 0.01 * ({first_rate})
            for step in range(45): traced(g, optimizer)
    """
    with agent() as session:
        run_source(PRELUDE + textwrap.dedent(source), tmp_path / "train.py", session)
    assert len(session.events.named("frozen")) == alarms


def test_the_weights_of_a_tf1_session_are_listed_as_not_checked(tmp_path):
    source = """
        import tensorflow.compat.v1 as tf
        with tf.Graph().as_default(), tf.Session() as session:
            step = tf.train.AdamOptimizer().minimize(tf.Variable(1.0) ** 2)
            session.run(tf.global_variables_initializer())
            for _ in range(3): session.run(step)
    """
    with agent() as session:
        run_source(textwrap.dedent(source), tmp_path / "train.py", session)
        assert session.health.non_finite() is None
    judge = Judge("run", sys.executable, {}, has_card=False, allow_cpu=True)
    for event in session.events:
        judge.run.add(event)
    assert [each.check for each in judge.report().not_checked] == ["weights"]


def test_a_moving_average_that_has_not_started_is_judged_only_at_the_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "g_ema = build()\nfor step in range(3): learn(g, optimizer); g_ema.save_weights('ema.weights.h5')"
    with agent() as session:
        run_source(PRELUDE + source, tmp_path / "train.py", session)
    run = Observed()
    for event in session.events:
        run.add(event)
    assert run.facts().frozen == []
    run.add({"event": "ended"})
    assert [each.network for each in run.facts().frozen] == ["the saved g_ema"]


def test_the_length_of_an_epoch_may_be_a_numpy_number(tmp_path, monkeypatch):
    source = """
        g.compile(optimizer, "mse")
        g.fit(tf.data.Dataset.from_tensors((x, x[:, :1])).repeat(), steps_per_epoch=np.int64(5), epochs=2, verbose=0)
    """
    [phase] = json.loads(render_json(judged(source, tmp_path, monkeypatch)))["facts"]["phases"]
    assert (phase["expected_steps"], phase["steps"]) == (5, 10)


def test_other_files_may_be_written_after_the_weights_are_spoilt(tmp_path, monkeypatch):
    source = """
        for step in range(3):
            learn(g, optimizer, np.nan)
            with open("history.pkl", "wb") as file: pickle.dump([step], file)
    """
    assert judged(source, tmp_path, monkeypatch).facts["status"] == "finished"


def test_a_discriminator_left_frozen_is_a_fault_on_keras_3_only(tmp_path, monkeypatch):
    source = """
        d.compile(d_optimizer, "mse")
        d.trainable = False
        for step in range(3):
            learn(g, optimizer)
            d.train_on_batch(x, x[:, :1])
    """
    report = judged(source, tmp_path, monkeypatch)
    is_keras3 = hasattr(sys.modules["keras"], "ops")
    assert [finding.code for finding in report.findings] == ["weights-frozen"] * is_keras3
