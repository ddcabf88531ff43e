"""The whole check: imports that go wrong, and real TensorFlow against the driver doubles."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.env.support import environment, needs_doubles
from tests.support import codes, tfcheck_json
from tfcheck.env import summary
from tfcheck.env.check import check_env
from tfcheck.env.facts import Card, Driver, EnvFacts, Op
from tfcheck.env.probing import read_probe
from tfcheck.env.rules import judge

FAILED_HANDLE = Op("matmul", "GPU:0", error="Could not create cudnn handle")


@pytest.mark.parametrize(
    ("source", "code", "words"),
    [
        ("import absl", "import-failed", "No module named 'absl'"),
        ("import os; os._exit(7)", "import-failed", "exit status 7"),
        ("import time; time.sleep(60)", "import-failed", "did not finish in 2 s"),
        ("raise AttributeError('_ARRAY_API not found')", "numpy-abi-mismatch", "_ARRAY_API"),
        pytest.param("import os; os.kill(os.getpid(), 4)", "import-failed", "SIGILL", marks=needs_doubles),
    ],
)
def test_a_failed_import_is_the_one_finding(installation, source, code, words):
    report = check_env(installation.tensorflow(source=source).python, timeout=2, allow_cpu=True)
    assert ([each.code for each in report.findings], report.exit_status) == ([code], 1)
    assert words in report.findings[0].evidence


def test_a_crash_is_laid_to_the_op_that_was_running():
    events = [{"imported": "2.21.0"}, {"listed": ["GPU:0"]}, {"op": "matmul", "device": "GPU:0"}]
    facts = EnvFacts()
    read_probe(facts, events, "Check failed: x\n", "crashed with SIGABRT")
    (finding,) = judge(facts)
    assert finding.code == "gpu-op-failed"
    assert finding.evidence == "matmul: The process crashed with SIGABRT. Its last words: Check failed: x"


def test_a_working_gpu_is_shown_with_its_memory_and_speed():
    events = [
        {"imported": "2.21.0"},
        {"listed": ["GPU:0"]},
        {"op": "matmul", "device": "GPU:0"},
        {"ran_on": "GPU:0", "difference": 3e-4},
        {"timed": "CPU:0", "seconds": 0.1},
        {"timed": "GPU:0", "seconds": 0.002},
    ]
    facts = EnvFacts(driver=Driver(cards=[Card("T4", (7, 5), total_bytes=2**34)]))
    report = summary.report(facts, read_probe(facts, events, "", ""), judge(facts), quick=False)
    assert (report.exit_status, report.facts["gpu_works"]) == (0, True)
    card, speed = report.sections[1].lines
    assert "16.0 GiB" in card and "50.0x" in speed


@pytest.mark.tensorflow
def test_a_second_device_is_compared_with_the_cpu():
    """A second logical CPU takes the path of a GPU, and then of one whose matmul is 5% off."""
    code = """
import json, tensorflow as tf
from tfcheck.agent import probe
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
expected = probe.try_device(tf, "CPU:0", {}, dict)
expected[probe.matmul] = expected[probe.matmul] / 1.05
events = []
probe.try_device(tf, "CPU:1", expected, lambda **event: events.append(event))
print(json.dumps([events, probe.time_convolution(tf, "CPU:1")]))
"""
    events, seconds = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    results = {start["op"]: end for start, end in zip(events[::2], events[1::2])}
    assert {end["ran_on"] for end in results.values()} == {"CPU:1"}
    assert results.pop("matmul")["difference"] == pytest.approx(0.05, abs=1e-4)
    assert len(results) >= 3 and all(end["difference"] < 1e-5 for end in results.values())
    assert seconds > 0


@pytest.mark.parametrize(
    ("after", "outcome"),
    [(Op("matmul", "GPU:0", "GPU:0"), "it works, and the GPU computes"), (FAILED_HANDLE, "it did not help")],
)
@needs_doubles
def test_what_the_trial_of_a_fix_says(installation, doubles, monkeypatch, after, outcome):
    """Recorded probes, since the doubles cannot compute."""

    def recorded_probe(facts, timeout, seeded=False):
        op = after if facts.variables.get("TF_FORCE_GPU_ALLOW_GROWTH") else FAILED_HANDLE
        events = [{"imported": "2.21.0"}, {"listed": ["GPU:0"]}, {"op": op.name, "device": op.device}]
        return read_probe(facts, [*events, {"ran_on": op.ran_on, "error": op.error}], "", "")

    monkeypatch.setattr("tfcheck.env.check.run_probe", recorded_probe)
    (finding,) = check_env(installation.tensorflow().python, environ=environment(doubles)).findings
    assert (finding.code, outcome in finding.fix) == ("cudnn-init-failed", True)


@pytest.mark.tensorflow
@needs_doubles
class TestRealTensorFlow:
    def test_no_gpu(self, tmp_path):
        status, report = tfcheck_json("env", "--save", tmp_path / "env.json", env=environment())
        assert (status, codes(report), report["facts"]["gpu_works"]) == (1, ["driver-missing"], False)
        assert [op["ran_on"] for op in report["facts"]["ops"]] == ["CPU:0"] * 4
        assert len(json.loads((tmp_path / "env.json").read_text())["results"]) == 10
        status, report = tfcheck_json(
            "env", "--quick", "--allow-cpu", "--against", tmp_path / "env.json", env=environment()
        )
        assert (status, report["facts"]["changes"]) == (0, [])
        assert report["not_checked"][-1]["check"] == "seeded results and settings"

    def test_a_hidden_gpu_and_the_trial_of_its_fix(self, doubles):
        """The second probe also shows that a listed GPU is no pass."""
        (finding,) = check_env(environ=environment(doubles, CUDA_VISIBLE_DEVICES="1")).findings
        assert finding.code == "gpu-hidden"
        assert "it works, and TensorFlow lists the GPU" in finding.fix
        assert "cannot compute on it" in finding.fix

    def test_the_missing_library_is_named_even_with_logging_off(self, doubles, tmp_path):
        partial = shutil.copytree(doubles, tmp_path / "partial", ignore=shutil.ignore_patterns("libcufft*"))
        (finding,) = check_env(environ=environment(partial, TF_CPP_MIN_LOG_LEVEL="3")).findings
        assert finding.evidence == "libcufft.so.11: cannot open shared object file: No such file or directory"

    @pytest.mark.parametrize(
        ("variables", "code"),
        [
            ({"FAKE_DRIVER": "470.57.02", "FAKE_CUDA": "11040"}, "driver-too-old"),
            ({"FAKE_INIT": "803", "FAKE_NVML_INIT": "18"}, "driver-too-old"),
            ({"FAKE_CC": "3.7"}, "gpu-arch-unsupported"),
            ({"FAKE_USED_MB": "12000"}, "gpu-busy"),
        ],
    )
    def test_the_cause_and_not_the_failed_op(self, doubles, variables, code):
        report = check_env(environ=environment(doubles, **variables))
        assert ([each.code for each in report.findings], report.facts["gpu_works"]) == ([code], False)
