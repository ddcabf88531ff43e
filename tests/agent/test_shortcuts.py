"""Eager steps that have settled go a short way. It must see, count and recover all that the long way does."""

import textwrap

import numpy as np
import pytest

from tests.agent.harness import Failure, agent, run_source
from tfcheck.agent import health, steps
from tfcheck.agent.recovery import attempt
from tfcheck.agent.session import Session

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("short_runs")]

PRELUDE = """
import numpy as np
import tensorflow as tf

tf.keras.utils.set_random_seed(0)
g, d = (tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(4, use_bias=False)]) for _ in "gd")
g_optimizer, d_optimizer = tf.keras.optimizers.SGD(0.01), tf.keras.optimizers.SGD(0.01)
square = tf.function(lambda x: x * x)

def learn(x, net=g, optimizer=g_optimizer):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(square(net(x) - 1))
    optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))

x = tf.random.normal([8, 4])
"""
LOOPS = {
    "one update": "for _ in range(50): learn(x)",
    "two updates": "for _ in range(50): learn(x); learn(x, d, d_optimizer)",
    "a discriminator that rests": """
        for number in range(50):
            learn(x)
            if number % 3: learn(x, d, d_optimizer)
    """,
    "a network that joins late": """
        for number in range(50):
            with tf.GradientTape(persistent=True) as tape:
                loss = tf.reduce_mean(g(x) ** 2) + (tf.reduce_mean(d(x) ** 2) if number > 20 else 0.0)
            g_optimizer.apply_gradients(zip(tape.gradient(loss, g.trainable_weights), g.trainable_weights))
            if number > 20:
                d_optimizer.apply_gradients(zip(tape.gradient(loss, d.trainable_weights), d.trainable_weights))
    """,
    "other sizes": "for number in range(50): learn(x[: 8 if number % 7 else 2 + number // 10])",
    "loss scaling": """
        scaling = tf.keras.mixed_precision.LossScaleOptimizer(g_optimizer)
        for _ in range(50): learn(x, g, scaling)
    """,
    "a penalty": """
        for _ in range(50):
            with tf.GradientTape() as tape:
                with tf.GradientTape() as inner:
                    inner.watch(x)
                    score = tf.reduce_sum(g(x))
                loss = tf.reduce_mean(inner.gradient(score, [x])[0] ** 2)
            g_optimizer.apply_gradients(zip(tape.gradient(loss, g.trainable_weights), g.trainable_weights))
    """,
    "an error that the script catches": """
        for number in range(50):
            try: learn(x if number != 30 else tf.cast(x, tf.complex64)[:, :3])
            except Exception: pass
    """,
    "then traced": """
        traced = tf.function(learn, autograph=False)
        for number in range(50): (learn if number < 20 else traced)(x)
    """,
    "fit, eagerly": """
        g.compile(g_optimizer, "mse", run_eagerly=True)
        g.fit(x, x, batch_size=1, epochs=6, shuffle=False, verbose=0)
    """,
}


def weights(scope):
    return np.concatenate([each.ravel() for name in "gd" for each in scope[name].get_weights()])


def seen(source, path, failure=None):
    with agent(failure=failure) as session:
        scope = run_source(source, path, session)
        updates = {group.name: group.applied for group in session.trained.held}
    losses = [reading for event in session.events.named("losses") for reading in event["readings"]]
    return scope, session, (session.steps.total, updates, losses, session.events.named("fault"))


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_the_short_way_sees_what_the_long_way_does(loop, tmp_path, monkeypatch):
    source, path = PRELUDE + textwrap.dedent(loop), tmp_path / "train.py"
    scope, _, short = seen(source, path)
    monkeypatch.setattr(Session, "is_routine", lambda *_: False)
    monkeypatch.setattr(Session, "plain", property(lambda _: None, lambda *_: None), raising=False)
    assert short == seen(source, path)[2]
    assert short[0] >= 48
    assert not short[-1]
    assert np.array_equal(weights(scope), weights(run_source(source, path)))


def test_a_settled_step_enters_no_long_hook(tmp_path, monkeypatch, short_runs):
    entered, plain = [], Session.current_attempt
    monkeypatch.setattr(Session, "current_attempt", lambda self: entered.append(self.steps.total) or plain(self))
    seen(PRELUDE + LOOPS["two updates"], tmp_path / "train.py")
    assert len(short_runs) > 90
    assert not set(entered) & set(range(12, 40))


@pytest.mark.parametrize("batch", ["given.pop()", "next(iter([given.pop()]))"], ids=["given", "drawn"])
def test_a_settled_step_keeps_no_batch_alive(batch, tmp_path):
    source = f"""
        import weakref
        def step(given):
            with tf.GradientTape() as tape:
                batch = {batch}
                loss = tf.reduce_mean(g(batch) ** 2)
            g_optimizer.apply_gradients(zip(tape.gradient(loss, g.trainable_weights), g.trainable_weights))
            return weakref.ref(batch)
        alive = [step([np.ones([8, 4], "float32")])() is not None for _ in range(20)]
    """
    assert not any(seen(PRELUDE + textwrap.dedent(source), tmp_path / "train.py")[0]["alive"][10:])


def test_a_failure_at_any_op_of_a_settled_step_makes_each_update_once(tmp_path):
    source, path = PRELUDE + "for _ in range({}): learn(x)", tmp_path / "train.py"
    before, after = Failure(), Failure()
    seen(source.format(5), path, before)
    expected = weights(seen(source.format(6), path, after)[0])
    results = []
    for point in range(before.ops + 1, after.ops + 1):
        scope, session, (total, *_, faults) = seen(source.format(6), path, Failure(point))
        [recovery] = session.events.named("recovery")
        assert (total, faults) == (6, [])
        results.append(recovery["result"])
        assert recovery["result"] == "approximate" or np.abs(weights(scope) - expected).max() < 1e-6
    # Only a failure within the optimizer leaves a doubt.
    assert results == sorted(results, reverse=True)
    assert set(results) == {"exact", "approximate"}


def test_gradients_that_go_missing_in_a_settled_step_are_the_reason_given(tmp_path):
    source = """
        weights = g.trainable_weights + d.trainable_weights
        for number in range(110):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(g(x) ** 2) + (tf.reduce_mean(d(x) ** 2) if number < 20 else 0.0)
            g_optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    """
    _, session, _ = seen(PRELUDE + textwrap.dedent(source), tmp_path / "train.py")
    assert [(each["network"], each["reason"]) for each in session.events.named("frozen")] == [("d", "no-gradients")]


def test_a_larger_input_gets_its_snapshot(tmp_path):
    source, path = PRELUDE + "for size in [4] * 8 + [8]: learn(x[:size])", tmp_path / "train.py"
    counting = Failure()
    expected = weights(seen(source, path, counting)[0])
    scope, session, _ = seen(source, path, Failure(counting.ops))
    assert [each["result"] for each in session.events.named("recovery")] == ["exact"]
    assert np.abs(weights(scope) - expected).max() < 1e-6


@pytest.mark.parametrize("loop", [LOOPS["one update"], LOOPS["then traced"]], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("owner", "name"), [(health.Health, "saw_loss"), (steps.Steps, "update"), (attempt.Attempt, "start_routine")]
)
def test_a_late_fault_of_ours_costs_no_run(owner, name, loop, tmp_path, monkeypatch):
    source, path, calls, plain = PRELUDE + textwrap.dedent(loop), tmp_path / "train.py", [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or (plain(*given) if len(calls) < 10 else 1 / 0))
    scope, _, (*_, faults) = seen(source, path)
    assert faults
    assert np.array_equal(weights(scope), weights(run_source(source, path)))
