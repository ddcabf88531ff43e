import pytest

from tests.run.support import write
from tfcheck.run.batch_size import find_sources, narrow, overridden
from tfcheck.run.options import Overrides


def chosen(tmp_path, source, arguments=()):
    overrides = Overrides(tuple(arguments))
    return narrow(find_sources([str(write(tmp_path, source))], overrides), {16}), overrides


@pytest.fixture(autouse=True)
def _in_the_scripts_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("BATCH_SIZE = {}\nepochs = 16\nuse(BATCH_SIZE)", id="constant"),
        pytest.param("é = 'é'; bs: int = {}\nuse(bs)", id="after other scripts"),
        pytest.param("width, batch = 16, {}\nuse(batch)", id="in a tuple"),
        pytest.param("config.TRAIN.batch_size = {}\nuse(config.TRAIN.batch_size)", id="config object"),
        pytest.param("config = {{'batch_size': {}, 'val_batch_size': 16}}", id="dictionary"),
        pytest.param("parser.add_argument('-b', '--batch-size', type=int, default={})", id="argparse"),
        pytest.param("flags.DEFINE_integer('batch_size', {}, 'help')", id="absl"),
        pytest.param("data = data.shuffle(16).batch({})", id="literal"),
        pytest.param("model.fit(x, batch_size={})\nmodel.predict(x, batch_size=16)", id="keyword"),
        pytest.param("def train(steps=16, batch_size={}): pass", id="default argument"),
        pytest.param("def load(batch_size=16): pass\nload(batch_size={})", id="default that is overruled"),
        pytest.param("unused_batch = 16\nbatch = {}\nnum_batches = 16\nuse(batch, num_batches)", id="decoys"),
        pytest.param("config.batch_size = 32\nbatch_size = {}\nuse(batch_size)", id="setting with another value"),
    ],
)
def test_only_the_batch_is_changed(tmp_path, source):
    [found], overrides = chosen(tmp_path, source.format(16))
    assert list(overridden(overrides, found, 8, tmp_path).sources.values()) == [source.format(8)]
    assert (tmp_path / "train.py").read_text(encoding="utf-8") == source.format(16)


@pytest.mark.parametrize(
    "given", ["--batch_size {}", "--batch-size={}", "-n {}", "-n{}", "train.batch_size={}", "--bs {}"]
)
def test_the_command_line_overrules_the_default(tmp_path, given):
    line = f"--epochs 16 {given}"
    [found], overrides = chosen(tmp_path, "p.add_argument('-n', '--batch', default=16)", line.format(16).split())
    assert overridden(overrides, found, 8, tmp_path).arguments == tuple(line.format(8).split())


@pytest.mark.parametrize(
    ("source", "count"),
    [
        pytest.param("n = 16\ndata.batch(n)", 0, id="nothing names it"),
        pytest.param("g_batch = 16\nd_batch = 16\nuse(g_batch, d_batch)", 2, id="two alike"),
    ],
)
def test_a_guess_is_no_answer(tmp_path, source, count):
    assert len(chosen(tmp_path, source)[0]) == count


def test_a_settings_file_is_copied_with_its_own_bytes(tmp_path):
    text = "﻿# größe\r\nepochs: 16\r\nbatch_size: {}  # batch: 16\r\n"
    (tmp_path / "config.yml").write_bytes(text.format(16).encode())
    [found], overrides = chosen(tmp_path, "load('config.yml')")
    [copy] = overridden(overrides, found, 8, tmp_path).stand_ins.values()
    assert (found.where, (tmp_path / copy).read_bytes()) == ("config.yml:3", text.format(8).encode())
