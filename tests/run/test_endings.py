"""Restarts, rescues and stops, on real TensorFlow. A tensor of 64 TiB is a real failure that needs no wait."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from scripts.benchmarks.shapes import capped
from tests.run.support import finding, plain, started, summary, watched, write
from tests.support import codes, needs

pytestmark = [pytest.mark.tensorflow, needs("tensorflow")]
QUIET = {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "2"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

SESSION = """
    import os, shutil, sys
    import numpy as np
    import tensorflow.compat.v1 as tf
    {setting}
    tf.disable_v2_behavior()
    shutil.rmtree("models", ignore_errors=True)
    os.mkdir("models")
    x = tf.placeholder(tf.float32, [None, 4])
    weight = tf.Variable(tf.ones([4, 1]))
    ballast = tf.ones([tf.cast(tf.shape(x)[0] > 4, tf.int32) * 2**15 + 1] * 3)
    loss = tf.reduce_mean(x @ weight) * tf.reduce_max(tf.cumsum(ballast))
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    open("models/best.ckpt", "w").write(f"written with {{batch_size}}")
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for step in range({steps}):
            session.run(train, {{x: np.ones(({rows}, 4))}})
"""


def session_script(folder, setting="from settings import batch_size", steps="3", rows="batch_size"):
    write(folder, "batch_size = 8\n", "settings.py")
    return write(folder, SESSION.format(setting=setting, steps=steps, rows=rows))


def test_a_restart_halves_the_batch_and_first_keeps_what_was_written(tmp_path):
    session_script(tmp_path)
    result, report = watched(tmp_path, "--allow-cpu", "train.py", env=QUIET)
    [restart] = report["facts"]["recoveries"]
    assert (result.returncode, report["facts"]["steps"]) == (0, 3), result.stderr
    assert [restart[key] for key in ("result", "from", "to", "source")] == ["restarted", 8, 4, "settings.py:1"]
    assert finding(report, "oom-recovered")["severity"] == "warning"
    assert Path(restart["kept"], "models", "best.ckpt").read_text() == "written with 8"
    assert (tmp_path / "settings.py").read_text() == "batch_size = 8\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        pytest.param({"steps": "3 * (batch_size == 8)"}, "trained no step", id="it guards its batch"),
        pytest.param({"rows": "8", "steps": "10**5"}, "no smaller", id="a decoy"),
    ],
)
def test_a_restart_that_does_not_work_is_a_failure(options, said, tmp_path):
    session_script(tmp_path, **options)
    result, report = watched(tmp_path, "--allow-cpu", "train.py", env=QUIET)
    assert (result.returncode, codes(report)) == (1, ["oom-cpu"]), result.stderr
    assert said in result.stderr


def test_a_batch_in_a_settings_file_is_changed_only_when_named(tmp_path):
    session_script(tmp_path, "import json; batch_size = json.load(open('config.json'))['batch_size']")
    write(tmp_path, '{"batch_size": 8}', "config.json")
    result, report = watched(tmp_path, "--allow-cpu", "train.py", env=QUIET)
    assert (result.returncode, report["facts"]["recoveries"]) == (1, [])
    assert "--batch-at config.json:1" in finding(report, "oom-cpu")["evidence"]
    (tmp_path / "record").rename(tmp_path / "first")
    result, report = watched(tmp_path, "--allow-cpu", "--batch-at", "config.json:1", "train.py", env=QUIET)
    assert (result.returncode, (tmp_path / "config.json").read_text()) == (0, '{"batch_size": 8}')


def test_slots_that_do_not_fit_are_not_retried(tmp_path):
    source = """
        import tensorflow as tf
        batch_size = 2
        net = tf.keras.Sequential([tf.keras.Input((4096,)), tf.keras.layers.Dense(2048, kernel_initializer="zeros")])
        optimizer = tf.keras.optimizers.Adam()
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(net(tf.ones([batch_size, 4096])))
        optimizer.apply_gradients(zip(tape.gradient(loss, net.trainable_weights), net.trainable_weights))
    """
    write(tmp_path, source)
    result, report = watched(tmp_path, "--allow-cpu", "train.py", env=capped(110))
    assert (result.returncode, codes(report)) == (1, ["oom-fixed-cost"]), result.stderr
    assert "weights 32.0 MiB" in result.stderr
    assert "replaying" not in result.stderr


TRAINING = """
    import sys, time
    import numpy as np
    import tensorflow as tf

    def digest(generator, optimizer):
        slots = optimizer.variables if isinstance(optimizer.variables, list) else optimizer.variables()
        return [float(np.abs(each.numpy()).sum()) for each in [*generator.weights, *slots]]

    load = exec

    def train():
        layers = [tf.keras.Input((4,)), tf.keras.layers.Dense(3), tf.keras.layers.BatchNormalization()]
        generator, optimizer = tf.keras.Sequential(layers), tf.keras.optimizers.Adam()
        for lines in sys.argv[1:]:
            load(lines, {"generator": generator, "optimizer": optimizer})
        for step in range(0 if sys.argv[1:] else 3):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(generator(tf.random.normal([8, 4]), training=True) ** 3)
            weights = generator.trainable_weights
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        print(digest(generator, optimizer), flush=True)

    train()
    if not sys.argv[1:]:
        ENDING
"""


@pytest.mark.parametrize(
    ("ending", "sent", "status", "expected"),
    [
        pytest.param("tf.keras.layers.Dense(1)(tf.ones([1, 1]))", None, 0, ["nothing-saved"], id="nothing saved"),
        pytest.param("raise KeyError('x')", None, 1, ["script-failed"], id="error"),
        pytest.param("time.sleep(100)", signal.SIGTERM, -signal.SIGTERM, [], id="SIGTERM", marks=posix),
    ],
)
def test_the_rescue_checkpoint_loads_with_the_lines_that_are_printed(ending, sent, status, expected, tmp_path):
    write(tmp_path, TRAINING.replace("ENDING", ending))
    process = started(tmp_path, "--allow-cpu", "train.py", env=QUIET)
    trained = process.stdout.readline()
    if sent:
        process.send_signal(sent)
    said = process.communicate()[1]
    report = summary(tmp_path)
    assert (process.returncode, codes(report)) == (status, expected), said
    [rescue] = report["facts"]["rescues"]
    assert all(line in said for line in rescue["lines"])
    assert plain(tmp_path, "train.py", "\n".join(rescue["lines"]), env=QUIET).stdout == trained


CONVOLUTION = """
    import os
    import tensorflow as tf
    {line}
    net = tf.keras.Sequential([tf.keras.Input((4, 4, 1)), tf.keras.layers.Conv2D(1, 3, padding="same")])
    net.compile("sgd", "mse")
    net.fit(tf.ones([4, 4, 4, 1]), tf.ones([4, 4, 4, 1]), batch_size=2, epochs=2, verbose=0)
    net.save_weights("net.weights.h5")
    print("trained")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the driver doubles are for Linux")
def test_a_run_on_the_cpu_beside_a_gpu_is_stopped_with_the_line_that_hid_it(tmp_path):
    from tests.env.support import build_doubles

    doubles = {"LD_LIBRARY_PATH": str(build_doubles(tmp_path / "doubles")), **QUIET}
    write(tmp_path, CONVOLUTION.format(line="os.environ['CUDA_VISIBLE_DEVICES'] = '3'"))
    result, report = watched(tmp_path, "train.py", env=doubles)
    assert (result.returncode, result.stdout, report["facts"]["steps"]) == (1, "", 0)
    assert (codes(report), report["findings"][0]["where"]) == (["gpu-hidden"], "train.py:4")


@pytest.mark.parametrize(("options", "status", "severity"), [((), 0, "warning"), (("--require-gpu",), 1, "error")])
def test_without_a_gpu_the_run_goes_on_unless_one_is_required(options, status, severity, tmp_path):
    from tfcheck.env.for_run import machine_has_gpu

    if machine_has_gpu():
        pytest.skip("this machine has a GPU")
    write(tmp_path, CONVOLUTION.format(line=""))
    result, report = watched(tmp_path, *options, "train.py", env=QUIET)
    assert (result.returncode, [each["severity"] for each in report["findings"]]) == (status, [severity])
    if not status:
        events = map(json.loads, (tmp_path / "record" / "events.jsonl").read_text().splitlines())
        assert any("Conv2D" in event.get("ops", {}).get("CPU", ()) for event in events)
        assert [(each["steps"], each["epochs"], each["steps_per_epoch"]) for each in report["facts"]["phases"]] == [
            (4, 2, 2)
        ]


def test_printed_totals_are_judged_and_fix_repairs_them_for_the_run(tmp_path):
    source = """
        import tensorflow as tf
        n_epoch, batch_size = 2, 4
        data = tf.data.Dataset.range(24).batch(batch_size)
        weight, optimizer = tf.Variable(1.0), tf.keras.optimizers.SGD()
        n_step_epoch = round(n_epoch // batch_size)
        for epoch in range(n_epoch):
            for step, batch in enumerate(data):
                with tf.GradientTape() as tape:
                    loss = weight**2
                optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
                print("Epoch: [{}/{}] step: [{}/{}] loss: {}".format(epoch, n_epoch, step, n_step_epoch, loss))
        tf.train.Checkpoint(weight=weight).save("weight")
    """
    before = write(tmp_path, source).read_bytes()
    _, report = watched(tmp_path, "--allow-cpu", "train.py", env=QUIET)
    assert "an epoch has 6 steps" in finding(report, "step-total-wrong")["message"]
    (tmp_path / "record").rename(tmp_path / "first")
    result, report = watched(tmp_path, "--allow-cpu", "--fix", "train.py", env=QUIET)
    assert "Epoch: [2/2] step: [6/6]" in result.stdout
    assert (codes(report), (tmp_path / "train.py").read_bytes()) == ([], before)


WORKER = """
    import os
    import tensorflow as tf
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    batch_size = 4
    with strategy.scope():
        weight = tf.Variable(1.0, aggregation=tf.VariableAggregation.MEAN)

    def replica_step(size):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.cumsum(tf.ones([batch_size, size, size]), 1)) * weight**2
        weight.assign_sub(0.01 * tf.distribute.get_replica_context().all_reduce("sum", tape.gradient(loss, weight)))

    step = tf.function(lambda size: strategy.run(replica_step, (size,)))
    for size in (1, 1, int(os.environ["LAST_SIZE"])):
        step(tf.constant(size))
    print(round(float(weight.numpy()), 4))
"""


@pytest.mark.parametrize("fails", [False, True], ids=["healthy", "one fails"])
def test_two_workers_are_unharmed_and_never_left_waiting(fails, tmp_path):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
    addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]
    workers = []
    for index, server in enumerate(servers):
        server.close()
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        variables = {"TF_CONFIG": json.dumps(config), "LAST_SIZE": str(2**21 if fails and index else 1), **QUIET}
        write(tmp_path / str(index), WORKER)
        workers.append(started(tmp_path / str(index), "--allow-cpu", "train.py", env=variables))
    outputs = [worker.communicate(timeout=400) for worker in workers]
    if fails:
        report = summary(tmp_path / "1")
        assert all(worker.returncode for worker in workers)
        assert "other workers" in finding(report, "oom-cpu")["evidence"]
        assert report["facts"]["recoveries"] == []
    else:
        assert [stdout for stdout, _ in outputs] == [f"{round(0.84**3, 4)}\n"] * 2, outputs
