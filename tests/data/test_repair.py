import os
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.data.trees import (
    TRAIN_HR,
    TRAIN_LR,
    VALID_HR,
    faults,
    load,
    picture,
    save,
    snapshot,
    write_div2k,
    write_pairs,
)
from tests.support import SHARED, needs_shared, tfcheck, tfcheck_json
from tfcheck.data.repair import repair_data
from tfcheck.data.resample import shrink
from tfcheck.data.survey import Options
from tfcheck.findings import CannotCheck


def names(root):
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def test_a_sound_tree_is_copied_byte_for_byte(root, tmp_path):
    repair_data(root, tmp_path / "out", Options())
    assert names(tmp_path / "out") == names(root)
    assert all((tmp_path / "out" / name).read_bytes() == (root / name).read_bytes() for name in names(root))


def test_every_fault_at_once(tmp_path):
    root, out = write_div2k(tmp_path / "in", range(1, 12)), tmp_path / "out"
    hr, lr = root / TRAIN_HR, root / TRAIN_LR
    save(hr / "0001.png", Image.fromarray(picture(1)).convert("RGBA"))
    save(hr / "0002.png", Image.fromarray(picture(2)).convert("L"))
    save(hr / "0003.png", picture(3), "JPEG")
    save(lr / "0004x4.png", shrink(picture(4), 4)[:, ::-1])
    save(lr / "0005x4.png", picture(5)[::4, ::4])
    (lr / "0006x4.png").unlink()
    (lr / "0007x4.png").write_bytes(b"")
    (hr / "0008.png").write_bytes(b"\x89PNG")
    (hr / "0009.png").unlink()
    save(hr / "0010.png", picture(801), compress_level=1)
    save(hr / "0011.png", picture(11, 48, 48))
    (hr / "._0001.png").write_bytes(b"junk")
    shutil.rmtree(root / "DIV2K_valid_LR_bicubic")
    (root / VALID_HR).rename(root / "inner")
    (root / VALID_HR).mkdir()
    (root / "inner").rename(root / VALID_HR / VALID_HR)
    before = snapshot(root)

    status, report = tfcheck_json("data", root, "--crop", 96, "--repair", out)

    assert (status, [each["severity"] for each in report["findings"]]) == (0, ["note"])
    assert snapshot(root) == before
    assert names(out) == names(write_div2k(tmp_path / "expected", range(1, 8)))
    for number in range(1, 8):
        with Image.open(out / TRAIN_HR / f"000{number}.png") as image:
            assert (image.format, image.mode) == ("PNG", "RGB")
            assert np.array_equal(load(out / TRAIN_LR / f"000{number}x4.png"), shrink(np.asarray(image), 4))
    left_out = {os.path.basename(each["path"]) for each in report["facts"]["repair"]["left_out"]}
    assert left_out >= {"0008.png", "0008x4.png", "0009x4.png", "0010.png", "0011.png", "._0001.png"}


@needs_shared
@pytest.mark.parametrize("scale", [2, 3, 4])
def test_made_files_match_matlab_bit_for_bit(tmp_path, scale):
    shutil.copytree(SHARED / "images/set5/HR", tmp_path / "in/HR")
    assert repair_data(tmp_path / "in", tmp_path / "out", Options(scale=scale)).findings == []
    published = list((SHARED / f"images/set5/LR_bicubic/X{scale}").iterdir())
    assert len(published) == 5
    for path in published:
        assert np.array_equal(load(tmp_path / f"out/LR_bicubic/X{scale}" / path.name), load(path))


def test_a_degraded_file_is_never_replaced_by_bicubic(root, tmp_path):
    for number in (1, 2, 3):
        save(root / f"DIV2K_train_LR_unknown/X4/000{number}x4.png", picture(number)[::4, ::4])
    report = repair_data(root, tmp_path / "out", Options())
    assert (faults(report), report.facts["train"]["images"], report.facts["repair"]["made"]) == ([], 3, 0)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["train", "test"], ["DIV2K_train_HR", "DIV2K_valid_HR"]),
        (["."], ["HR"]),
        (["Flickr2K_HR"], ["Flickr2K_HR"]),
        (["Set5/HR", "Set14/HR"], ["Set14/HR", "Set5/HR"]),
        (["train/a", "train/b", "val"], ["train/a/train_HR", "train/b/train_HR", "valid_HR"]),
    ],
)
def test_other_layouts(tmp_path, folders, expected):
    for number, folder in enumerate(folders, 1):
        write_pairs(tmp_path / "in" / folder, "{}.png", None, [number])
    report = repair_data(tmp_path / "in", tmp_path / "out", Options())
    assert (faults(report), report.not_checked) == ([], [])
    assert [each["path"] for each in report.facts["folders"] if each["role"] == "HR"] == expected


@pytest.mark.parametrize("out", ["full", "full/file", "DIV2K", "DIV2K/new", f"DIV2K/{TRAIN_HR}/new"])
def test_refusals(root, tmp_path, out):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/file").write_text("mine")
    before = snapshot(tmp_path)
    result = tfcheck("data", root, "--repair", tmp_path / out)
    assert (result.returncode, "--repair" in result.stderr, snapshot(tmp_path)) == (2, True, before)


def test_nothing_to_build_from(tmp_path):
    (tmp_path / "in").mkdir()
    with pytest.raises(CannotCheck, match="no sound HR image"):
        repair_data(tmp_path / "in", tmp_path / "out", Options())
    assert not (tmp_path / "out").exists()


def test_an_interrupted_repair_leaves_only_whole_images(root, tmp_path, monkeypatch):
    replace = os.replace

    def interrupted(source, target):
        if target.name == "0003.png":
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        repair_data(root, tmp_path / "out", Options())
    written = names(tmp_path / "out")
    assert f"{TRAIN_HR}/0001.png" in written and f"{TRAIN_HR}/0003.png" not in written
    assert all((tmp_path / "out" / name).read_bytes() == (root / name).read_bytes() for name in written)
