"""Files and the driver doubles, with the files of a wheel but none of its code."""

import json
import random
import shutil
import subprocess
import sys

import pytest

from tests.env.support import CUDA_12, LIBRARIES, compile_library, environment, needs_doubles
from tests.support import codes, tfcheck, tfcheck_json
from tfcheck.env.check import check_env
from tfcheck.env.collect import collect_files
from tfcheck.env.elf import read_links
from tfcheck.env.for_run import machine_has_gpu, mend_environment, other_users, why_not_gpu

pytestmark = needs_doubles


def quick(installation, *folders, **variables):
    return check_env(installation.python, quick=True, environ=environment(*folders, **variables))


def test_a_notebook_that_holds_the_card_itself_is_not_blamed(installation, doubles, monkeypatch):
    monkeypatch.setattr("os.getpid", lambda: 4242)
    report = check_env(installation.tensorflow().python, environ=environment(doubles, FAKE_USED_MB="12000"))
    assert (report.findings, report.facts["gpu_works"]) == ([], None)
    assert "this process holds the card" in report.not_checked[-1].reason


def test_a_run_that_has_ended_learns_of_other_users(installation, doubles):
    python = installation.tensorflow().python
    assert other_users(python, environment(doubles)) is None
    assert "pid 4242" in other_users(python, environment(doubles, FAKE_USED_MB="12000")).evidence


def install_nvidia_wheels(installation, doubles):
    """As in tensorflow[and-cuda] 2.21.0, whose RUNPATH lacks cuSOLVER."""
    folders = {name: name[3:].split(".")[0].removesuffix("Lt") for name in LIBRARIES}
    for name, folder in folders.items():
        shutil.copy(doubles / name, installation.write(f"nvidia/{folder}/lib/{name}"))
    return installation.tensorflow().framework(*set(folders.values()) - {"cusolver"})


def test_a_sound_machine_passes_and_says_that_no_op_was_tried(installation, doubles):
    installation.tensorflow(source="raise SystemExit('imported')")
    status, report = tfcheck_json("env", "--quick", "--python", installation.python, env=environment(doubles))
    assert (status, codes(report)) == (0, [])
    assert report["not_checked"][0]["check"] == "ops"
    facts = report["facts"]
    assert (facts["tensorflow_version"], facts["gpu_works"]) == ("2.21.0", None)
    assert [(gpu["capability"], gpu["total_bytes"]) for gpu in facts["gpus"]] == [("8.6", 12 * 2**30)]


@pytest.mark.parametrize(
    ("variables", "code", "words"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "gpu-hidden", '""'),
        ({"CUDA_VISIBLE_DEVICES": "1"}, "gpu-hidden", "1 GPU, numbered from 0"),
        ({"CUDA_VISIBLE_DEVICES": "0", "FAKE_INIT": "100"}, "gpu-not-visible", "NO_DEVICE"),
        ({"FAKE_INIT": "100", "FAKE_NVML_INIT": "9"}, "driver-missing", "DriverNotLoaded"),
        ({"FAKE_INIT": "34"}, "driver-missing", "STUB_LIBRARY"),
        ({"FAKE_INIT": "803", "FAKE_NVML_INIT": "18"}, "driver-too-old", "SYSTEM_DRIVER_MISMATCH"),
        ({"FAKE_INIT": "999"}, "gpu-not-visible", "UNKNOWN"),
        ({"FAKE_DRIVER": "470.57.02", "FAKE_CUDA": "11040"}, "driver-too-old", "470.57.02 supports CUDA up to 11.4"),
        ({"FAKE_CC": "5.2"}, "gpu-arch-unsupported", "6.0, 7.0"),
        ({"FAKE_USED_MB": "12000"}, "gpu-busy", "python (pid 4242) holds 11.7 GiB"),
    ],
)
def test_driver_answers(installation, doubles, variables, code, words):
    report = quick(installation.tensorflow(), doubles, **variables)
    assert ([each.code for each in report.findings], report.exit_status) == ([code], 1)
    assert words in report.findings[0].evidence


@pytest.mark.parametrize("body", ["abort();", "sleep(60);"])
def test_a_driver_that_crashes_or_hangs(installation, doubles, tmp_path, body):
    source = f"#include <stdlib.h>\n#include <unistd.h>\nint cuInit(int flags) {{ {body} return 0; }}"
    broken = compile_library(tmp_path / "broken/libcuda.so.1", source=source).parent
    report = check_env(installation.tensorflow().python, quick=True, timeout=2, environ=environment(broken, doubles))
    assert [each.message for each in report.findings] == ["The NVIDIA driver does not answer"]


def test_a_library_off_the_search_path_is_mended(installation, driver, doubles, monkeypatch):
    framework = install_nvidia_wheels(installation, doubles)
    monkeypatch.setattr("tfcheck.env.for_run.has_card", lambda: True)
    before = environment(driver)

    def unloadable(variables):
        code = "import ctypes, sys; opens = ctypes.CDLL(sys.argv[1]).opens"
        code += "; print(*(name for name in sys.argv[2:] if not opens(name.encode())))"
        return subprocess.check_output(
            [sys.executable, "-c", code, framework, *LIBRARIES], env=variables, text=True
        ).split()

    assert unloadable(before) == ["libcusolver.so.11"]
    assert why_not_gpu(installation.python, before).message.endswith("cannot load libcusolver.so.11")
    mended = mend_environment(installation.python, before)
    assert mended == {"LD_LIBRARY_PATH": f"{installation.site}/nvidia/cusolver/lib:{driver}"}
    assert unloadable({**before, **mended}) == []
    assert why_not_gpu(installation.python, {**before, **mended}) is None
    assert mend_environment(installation.python, {**before, **mended}) == {}


def test_nothing_is_mended_without_a_gpu(installation, doubles):
    install_nvidia_wheels(installation, doubles)
    assert not machine_has_gpu()
    assert mend_environment(installation.python, environment()) == {}


@pytest.mark.parametrize("variables", [{"CUDA_VISIBLE_DEVICES": "-1"}, {"FAKE_NVML_INIT": "18", "FAKE_INIT": "803"}])
def test_a_hidden_or_broken_card_counts_as_a_gpu(driver, variables):
    code = "from tfcheck.env.for_run import machine_has_gpu; print(machine_has_gpu())"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment(driver, **variables)) == b"True\n"


def test_a_run_that_holds_the_card_itself_is_not_blamed_for_it(installation, doubles):
    assert why_not_gpu(installation.tensorflow().python, environment(doubles, FAKE_USED_MB="12000")) is None


def test_an_older_cudnn_shadows_the_installed_one(installation, driver, doubles, tmp_path):
    install_nvidia_wheels(installation, doubles)
    installation.tensorflow(requires=['nvidia-cudnn-cu12<10.0,>=9.3.0.75; extra == "and-cuda"'])
    (tmp_path / "libcudnn.so.9").symlink_to(shutil.copy(doubles / "libcudnn.so.9", tmp_path / "libcudnn.so.9.1.0"))
    (finding,) = quick(installation, tmp_path, driver, installation.site / "nvidia/cusolver/lib").findings
    assert finding.message == "cuDNN 9.1.0 is loaded, but TensorFlow 2.21.0 needs 9.3"
    assert f"LD_LIBRARY_PATH='{installation.site}/nvidia/cudnn/lib:{tmp_path}" in finding.fix


def test_a_library_that_was_cut_short(installation, doubles, tmp_path):
    (tmp_path / CUDA_12[0]).write_bytes((doubles / CUDA_12[0]).read_bytes()[:2000])
    (finding,) = quick(installation.tensorflow(), tmp_path, doubles).findings
    assert (finding.code, "damaged" in finding.evidence) == ("cuda-library-missing", True)


def test_damaged_libraries_never_raise(installation, tmp_path):
    path = installation.tensorflow().framework("cublas")
    assert read_links(str(path)).runpath == (f"{path.parent}/../nvidia/cublas/lib",)
    whole, rng = path.read_bytes(), random.Random(0)
    refused = 0
    for _ in range(500):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(700, len(whole))])])
        for _ in range(8):
            damaged[rng.randrange(700)] = rng.randrange(256)
        path.write_bytes(damaged)
        refused += read_links(str(path)) is None
    assert 0 < refused < 500


def test_an_unknown_wheel_is_not_checked(installation, driver):
    report = quick(installation.tensorflow("3.0.0", header=""), driver)
    assert report.findings == []
    assert {"driver version", "CUDA libraries", "kernels for the card"} < {each.check for each in report.not_checked}


@pytest.mark.parametrize(
    ("defined", "info", "cuda", "cudart", "newest"),
    [
        pytest.param(
            {"CUDA": "10.0", "CUDA_LIB": "10.0", "CUDNN": "7"},
            "is_cuda_build = True", (10, 0), "libcudart.so.10.0", (), id="2.0",
        ),
        pytest.param(
            {"CUDA": "64_112", "CUDART": "64_110", "CUDNN": "64_8"}
            | dict.fromkeys(["CUBLAS", "CUFFT", "CUSOLVER", "CUSPARSE", "CURAND"], "64_11"),
            "[('cuda_compute_capabilities', ['sm_35', 'compute_80']), ('is_cuda_build', True)]",
            (11, 2), "cudart64_110.dll", ((8, 0),), id="2.10 for Windows",
        ),
    ],
)  # fmt: skip
def test_build_facts_of_older_wheels(installation, defined, info, cuda, cudart, newest):
    installation.tensorflow(info=info, header="")
    header = "".join(f'#define TF_{name}_VERSION "{version}"\n' for name, version in defined.items())
    installation.write("tensorflow/include/external/local_config_cuda/cuda/cuda/cuda_config.h", header)
    build = collect_files(installation.python, environment()).build
    assert (build.cuda, build.libraries[0], build.machine_code[-1:]) == (cuda, cudart, newest)


def test_requirements_follow_the_python_version(installation):
    installation.tensorflow(
        requires=['numpy (<2,>=1.23) ; python_version >= "3.1"', 'numpy<1; python_version <= "3.1"']
    )
    assert collect_files(installation.python, environment()).build.requires == {"numpy": "<2,>=1.23"}


def test_what_an_uninstall_leaves_is_no_tensorflow(installation):
    installation.record("tensorflow", "2.21.0")
    installation.write("tensorflow/__pycache__/x")
    (finding,) = check_env(installation.python).findings
    assert (finding.code, "uninstall -y tensorflow\n" in finding.fix) == ("tensorflow-missing", True)


@pytest.mark.parametrize(("installer", "expected"), [("pip", ["tensorflow-conflict"]), ("conda", [])])
def test_two_records_of_tensorflow(installation, doubles, installer, expected):
    installation.tensorflow().record("tensorflow_cpu", "2.21.0")
    for name in ("tensorflow", "tensorflow_cpu"):
        installation.write(f"{name}-2.21.0.dist-info/INSTALLER", installer)
    assert [each.code for each in quick(installation, doubles).findings] == expected


def test_a_program_that_is_no_python():
    result = tfcheck("env", "--python", "false", "--json")
    assert result.returncode == 3
    assert "does not run as Python" in json.loads(result.stdout)["not_checked"][0]["reason"]
