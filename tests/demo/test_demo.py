import json
import os
import subprocess
import sys
import venv

import pytest

from tests.support import codes, needs, tfcheck
from tfcheck.data.check import check_data
from tfcheck.demo.images import write_dataset
from tfcheck.demo.tour import unused_folder


@pytest.mark.tensorflow
@needs("tensorflow")
def test_the_script_dies_alone_and_finishes_under_tfcheck(tmp_path):
    result = tfcheck("demo", "--out", "my demo", cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    out = tmp_path / "my demo"
    report = json.loads((out / "run" / "summary.json").read_bytes())
    facts = report["facts"]
    # A machine with a GPU is also told that the script hides it.
    assert set(codes(report)) - {"gpu-hidden"} == {"step-total-wrong", "epoch-total-wrong", "oom-recovered"}
    assert report["not_checked"] == []
    assert [(each["result"], each["step"], each["failures"]) for each in facts["recoveries"]] == [("exact", 61, 1)]
    assert [(phase["epochs"], phase["steps_per_epoch"]) for phase in facts["phases"]] == [(12, 5), (2, 5)]
    psnr = [value for _, value in facts["series"]["val_psnr"]]
    assert psnr[0] < facts["bicubic_psnr"] < psnr[-1]
    assert "[oom-recovered]" in result.stderr
    assert [line.split()[2] for line in result.stdout.splitlines() if line.startswith("$")] == [
        "env", "data", "run", "report",
    ]  # fmt: skip
    assert "recovered (exact)" in (out / "report.html").read_text(encoding="utf-8")

    (out / "generator.weights.h5").unlink()
    alone = subprocess.run([sys.executable, out / "train.py"], capture_output=True, text=True, timeout=600)
    assert alone.returncode == 1 and "ResourceExhaustedError" in alone.stderr
    assert alone.stdout.count("val_psnr") == 12 and "g_loss" not in alone.stdout
    assert not (out / "generator.weights.h5").exists()

    edits = tfcheck("fix", out / "train.py", "--json")
    assert {"step-total-wrong", "epoch-total-wrong"} <= set(codes(json.loads(edits.stdout)))


def test_the_images_are_a_sound_data_set(tmp_path):
    write_dataset(tmp_path)
    report = check_data(tmp_path, deep=True, crop=96)
    assert [finding.code for finding in report.findings] == ["incomplete-dataset"]
    assert (report.facts["scale"], report.facts["train"]["images"], report.facts["valid"]["images"]) == (4, 40, 4)


@pytest.mark.parametrize("out", [".", "train.py"])
def test_it_refuses_to_write_among_the_users_files(tmp_path, out):
    (tmp_path / "train.py").write_text("mine")
    result = tfcheck("demo", "--out", out, cwd=tmp_path)
    assert result.returncode == 2 and "--out" in result.stderr
    assert os.listdir(tmp_path) == ["train.py"] and (tmp_path / "train.py").read_text() == "mine"


def test_a_second_demo_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for expected in ("tfcheck-demo", "tfcheck-demo-2", "tfcheck-demo-3"):
        assert str(unused_folder()) == expected
        os.mkdir(expected)


def test_without_tensorflow_it_says_how_to_get_it_and_writes_nothing(tmp_path):
    venv.create(tmp_path / "bare", symlinks=os.name != "nt")
    python = tmp_path / "bare" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    result = tfcheck("demo", "--python", python, cwd=tmp_path)
    assert result.returncode == 3
    assert "[tensorflow-missing]" in result.stdout and "pip install" in result.stdout
    assert "needs a Python in which TensorFlow imports" in result.stderr
    assert os.listdir(tmp_path) == ["bare"]
