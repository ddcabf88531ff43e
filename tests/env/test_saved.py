import json
from pathlib import Path

import pytest

from tfcheck.env import saved
from tfcheck.env.changes import changes_between, env_changed
from tfcheck.env.check import check_env
from tfcheck.findings import CannotCheck

SAMPLE = Path(__file__).with_name("saved-format-1.json")


def changed(**parts):
    earlier = saved.load(SAMPLE)
    return changes_between(earlier, {name: {**part, **parts.get(name, {})} for name, part in earlier.items()})


def test_changes_are_ranked():
    changes = changed(
        machine={"Python": "3.12.1", "TensorFlow": "2.16.2"},
        packages={"numpy": "1.26.5", "pillow": "1.0"},
        settings={"Keras image layout": "channels_first"},
    )
    assert [(each.name, each.rank) for each in changes] == [
        ("TensorFlow", "likely"),
        ("Keras image layout", "likely"),
        ("pillow", "possible"),
        ("Python", "unlikely"),
        ("numpy", "unlikely"),
    ]
    assert "Keras" in changes[0].affects
    assert env_changed(changes).severity.value == "warning"
    assert env_changed(changes[3:]).severity.value == "note"


@pytest.mark.parametrize(("factor", "ranks"), [(1 + 1e-7, []), (1.001, ["possible"]), (1.5, ["likely"])])
def test_seeded_results(factor, ranks):
    values = [value * factor for value in saved.load(SAMPLE)["results"]["matmul"]]
    assert [each.rank for each in changed(results={"matmul": values})] == ranks


def test_the_file_is_safe_to_post(installation, tmp_path):
    variables = {"API_TOKEN": "secret", "XLA_FLAGS": "--a=1 --dir=/home/secret name/cuda --b=C:\\secret --c=2"}
    path = tmp_path / "env.json"
    for _ in range(2):
        check_env(installation.tensorflow().python, quick=True, save=path, environ=variables)
    assert "secret" not in path.read_text() and "my env" not in path.read_text()
    assert saved.load(path)["variables"] == {"XLA_FLAGS": "--a=1 --dir=PATH --b=PATH --c=2"}


@pytest.mark.parametrize("content", [b"import tensorflow\n", b'{"format": 1}', b"\xff\xfe\x00", b"[" * 100_000])
def test_another_file_is_neither_overwritten_nor_read(tmp_path, content):
    path = tmp_path / "train.py"
    path.write_bytes(content)
    for option in ("save", "against"):
        with pytest.raises(CannotCheck, match=f"--{option}"):
            check_env(quick=True, **{option: path})
    assert path.read_bytes() == content


@pytest.mark.parametrize("damage", [{"format": 2}, {"packages": []}, {"machine": {"a": 1}}, {"results": {"a": ["b"]}}])
def test_a_damaged_or_later_file(tmp_path, damage):
    path = tmp_path / "env.json"
    path.write_text(json.dumps({**json.loads(SAMPLE.read_text()), **damage}))
    with pytest.raises(CannotCheck, match=r"Upgrade|damaged"):
        saved.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(tmp_path, encoding):
    path = tmp_path / "env.json"
    path.write_bytes(SAMPLE.read_text().replace("\n", "\r\n").encode(encoding))
    assert saved.load(path) == saved.load(SAMPLE)
