import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time

import psutil
import pytest

from tests.run.records import SAMPLE, record, summary
from tests.support import codes, tfcheck, tfcheck_json
from tfcheck.findings import CannotCheck
from tfcheck.render.html import render_page
from tfcheck.render.json import render_json
from tfcheck.run import stored
from tfcheck.run.record import RUNS
from tfcheck.run.stored import read_run


def test_a_record_of_format_1_opens():
    result = tfcheck("report", SAMPLE)
    assert result.returncode == 0
    assert result.stdout.startswith("tfcheck run tfcheck-demo/train.py (finished): no errors found, 2 warnings, 1 note")
    assert "Finished: 70 steps on the CPU" in result.stdout
    assert "10 steps, to epoch 2 of 2, 5 steps an epoch" in result.stdout
    assert f"Record: {SAMPLE}" in result.stdout


def test_json_is_the_summary_itself_in_its_present_place():
    expected = summary()
    expected["facts"]["record"] = str(SAMPLE)
    assert tfcheck_json("report", SAMPLE) == (0, expected)


@pytest.mark.parametrize(("ending", "status", "exit_status"), [("pass", "finished", 0), ("exit(7)", "failed", 1)])
def test_the_latest_run_reads_as_it_ended(tmp_path, ending, status, exit_status):
    record(tmp_path / RUNS / "99999999-an-earlier-run")
    (tmp_path / "train.py").write_text(ending)
    run = tfcheck("run", "--python", sys.executable, "train.py", cwd=tmp_path)
    result = tfcheck("report", cwd=tmp_path)
    assert result.returncode == exit_status
    assert result.stdout.replace(f" ({status})", "", 1) in run.stderr


def test_a_run_is_running_until_its_supervisor_is_killed(tmp_path):
    (tmp_path / "train.py").write_text("input()")
    command = [sys.executable, "-m", "tfcheck", "run", "--python", sys.executable, "--out", "run", "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "run" / "summary.json").exists():
            assert process.poll() is None
            time.sleep(0.05)
        running = tfcheck("report", tmp_path / "run")
        pid = read_run(tmp_path / "run").facts["pid"]
        psutil.Process(pid).kill()
        # It is not waited for yet: a zombie is no more alive.
        status, killed = tfcheck_json("report", tmp_path / "run")
    assert running.returncode == 0
    assert "(running)" in running.stdout and "no training step yet" in running.stdout
    assert (status, killed["facts"]["status"], codes(killed)) == (1, "killed", ["script-failed"])
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["facts"]["status"] == "running"


@pytest.mark.parametrize(
    ("pid", "host", "silence", "expected"),
    [
        pytest.param(os.getpid(), socket.gethostname(), 0, "running", id="alive"),
        pytest.param(os.getpid(), socket.gethostname(), 10**6, "killed", id="its number went to a later process"),
        pytest.param(2**31 - 1, socket.gethostname(), 0, "killed", id="gone"),
        pytest.param(2**31 - 1, "node-7", 40, "running", id="on another machine, still writing"),
        pytest.param(os.getpid(), "node-7", 3600, "killed", id="on another machine, silent"),
    ],
)
def test_whether_a_run_still_goes_on(tmp_path, pid, host, silence, expected):
    record(tmp_path, status="running", pid=pid, host=host, started=time.time() - silence - 9, seconds=9, eta_seconds=60)
    report = read_run(tmp_path)
    assert report.facts["status"] == expected
    assert report.exit_status == (expected == "killed")
    assert ("60.0 s left" in str(report)) == (expected == "running")


def test_weights_rescued_after_the_last_update_are_named(tmp_path):
    record(tmp_path, status="running", pid=2**31 - 1, host=socket.gethostname())
    (tmp_path / "rescue").mkdir()
    (tmp_path / "rescue" / "G.npz").touch()
    assert read_run(tmp_path).ranked[0].paths == (str(tmp_path / "rescue" / "G.npz"),)


@pytest.mark.parametrize(
    "place",
    [
        "",
        ".tfcheck",
        ".tfcheck/runs",
        ".tfcheck/runs/a",
        ".tfcheck/runs/a/summary.json",
        ".tfcheck/runs/a/events.jsonl",
    ],
)
def test_any_natural_way_to_name_the_record(tmp_path, place):
    latest = record(tmp_path / RUNS / "a", subject="latest")
    (latest / "events.jsonl").write_text(json.dumps({"event": "record", "time": 4e9}) + '\n{"event": "prog')
    record(tmp_path / RUNS / "b")
    (tmp_path / RUNS / "notes.txt").touch()
    assert read_run(tmp_path / place).subject == "latest (finished)"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_summary_that_windows_saved_again(tmp_path, encoding):
    (tmp_path / "summary.json").write_bytes(json.dumps(summary(), indent=1).replace("\n", "\r\n").encode(encoding))
    assert read_run(tmp_path).findings == read_run(SAMPLE).findings


@pytest.mark.parametrize(
    ("content", "said"),
    [
        pytest.param(b"", "cut off or damaged", id="empty"),
        pytest.param(json.dumps(summary()).encode()[:3000], "cut off or damaged", id="cut off"),
        pytest.param(b"\x89PNG\xff\xfe", "cut off or damaged", id="binary"),
        pytest.param(b"[" * 100_000, "cut off or damaged", id="deeply nested"),
        pytest.param(b"[1]", "no format number", id="another program's"),
        pytest.param(b'{"format": 2}', "has format 2, and this tfcheck reads up to 1. Upgrade", id="newer"),
        pytest.param(
            b'{"format": 1, "findings": [], "not_checked": [], "facts": {"scale": 4}}',
            "not the summary of a run: facts.subject is missing",
            id="another command's",
        ),
    ],
)
def test_an_unreadable_summary_is_explained(tmp_path, content, said):
    (tmp_path / "summary.json").write_bytes(content)
    result = tfcheck("report", tmp_path, "--html", tmp_path / "run.html")
    assert (result.returncode, result.stderr) == (3, "")
    assert said in result.stdout
    assert not (tmp_path / "run.html").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "There is no run record under"),
        (["nowhere"], "nowhere does not exist"),
        (["begun/train.log"], "use `tfcheck log`"),
        (["begun"], "has only just begun"),
    ],
)
def test_no_record_is_explained(tmp_path, arguments, said):
    (tmp_path / "begun").mkdir()
    (tmp_path / "begun" / "events.jsonl").touch()
    (tmp_path / "begun" / "train.log").touch()
    result = tfcheck("report", *arguments, cwd=tmp_path)
    assert result.returncode == 3
    assert said in result.stdout


def test_a_huge_summary_is_refused_unread(monkeypatch):
    monkeypatch.setattr(stored, "LARGEST_SUMMARY_BYTES", 1024)
    with pytest.raises(CannotCheck, match=r"over 1\.0 KiB"):
        read_run(SAMPLE)


def test_the_page_replaces_only_a_page_of_ours(tmp_path):
    page, notes = tmp_path / "run.html", tmp_path / "notes.html"
    notes.write_text("mine")
    assert [tfcheck("report", SAMPLE, "--html", each).returncode for each in (page, page, notes)] == [0, 0, 2]
    assert "<svg" in page.read_text(encoding="utf-8")
    assert notes.read_text() == "mine"


def test_any_damage_is_either_shown_or_explained(tmp_path):
    chance, shown, refused = random.Random(0), 0, 0
    odd = [
        None,
        True,
        -1,
        0,
        2**62,
        10**400,
        1e308,
        -1e308,
        5e-324,
        float("nan"),
        "",
        "running",
        "\udcff",
        [],
        {},
        [[]],
    ]
    for _ in range(400):
        document = summary()
        document["facts"]["status"] = chance.choice(["running", "finished"])
        document["facts"].update(pid=os.getpid(), started=time.time(), host=socket.gethostname())
        holder = document["facts"] if chance.random() < 0.8 else document
        while True:
            key = chance.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], (dict, list)) or not holder[key] or chance.random() < 0.15:
                break
            holder = holder[key]
        if chance.random() < 0.15:
            del holder[key]
        else:
            holder[key] = chance.choice(odd)
        (tmp_path / "summary.json").write_text(json.dumps(document))
        refused += 1
        with contextlib.suppress(CannotCheck):
            report = read_run(tmp_path)
            assert str(report) and render_json(report) and render_page(report).encode()
            shown, refused = shown + 1, refused - 1
    assert shown > 50 and refused > 50
