"""What `watch()` learns of a loop that it cannot see."""

import time

import pytest

import tfcheck
from tests.support import ROOT
from tfcheck.findings import CannotCheck
from tfcheck.run import host, watch

pytestmark = pytest.mark.tensorflow


@pytest.fixture
def tf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("tensorflow")


@pytest.fixture
def step(tf):
    net, optimizer = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)]), tf.keras.optimizers.SGD()

    @tf.function
    def step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((net(batch) - 1) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))

    return step


def batches(tf, count, seconds):
    def slow(batch):
        return tf.numpy_function(lambda batch: time.sleep(seconds) or batch, [batch], tf.float32)

    return tf.data.Dataset.from_tensors(tf.ones([2, 4])).repeat(count).map(slow)


def test_a_slow_pipeline_is_named_with_the_change_that_it_lacks(tf, step):
    with tfcheck.watch(allow_cpu=True, show=False) as watched:
        for batch in batches(tf, 20, 0.05).prefetch(1):
            step(batch)
    [finding] = watched.report.findings
    assert finding.code == "input-starved"
    assert "num_parallel_calls" in finding.fix
    assert "prefetch" not in finding.fix


def test_a_slow_validation_is_no_wait_for_the_training(tf, step):
    with tfcheck.watch(allow_cpu=True, show=False) as watched:
        for _ in range(5):
            for batch in batches(tf, 5, 0):
                step(batch)
            list(batches(tf, 2, 0.1))
    assert (watched.report.facts["steps"], watched.report.findings) == (25, [])


def test_memory_that_grows_toward_the_limit_is_warned_of(tf, step, monkeypatch):
    limit = host.psutil.Process().memory_info().rss + 800 * 2**20
    monkeypatch.setattr(host, "_cgroup_limit", lambda: limit)
    monkeypatch.setattr(watch, "JUDGING_SECONDS", 0.05)
    kept = []
    with tfcheck.watch(allow_cpu=True, show=False) as watched:
        for _ in range(30):
            step(tf.ones([2, 4]))
            kept.append(b"x" * 20 * 2**20)
            time.sleep(0.1)
    assert [finding.code for finding in watched.report.findings] == ["host-memory-killed"]


def test_a_data_set_gives_the_baseline(tf, step):
    with tfcheck.watch(data=ROOT / "data" / "DIV2K", allow_cpu=True, show=False) as watched:
        step(tf.ones([2, 4]))
    deep = tfcheck.check_data(ROOT / "data" / "DIV2K", deep=True)
    assert watched.report.facts["bicubic_psnr"] == deep.facts["valid"]["baselines"][0]["psnr_rgb"]
    with pytest.raises(CannotCheck, match="no folder"):
        tfcheck.watch(data="missing")
