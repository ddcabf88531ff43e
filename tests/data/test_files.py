import json
import os
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.data.trees import (
    TRAIN_HR,
    TRAIN_LR,
    VALID_LR,
    chunk,
    encode,
    faults,
    header,
    join_chunks,
    load,
    only_fault,
    picture,
    posix,
    save,
    split_chunks,
    with_rows,
    write_pairs,
)
from tests.support import SHARED, needs_shared
from tfcheck.data import images
from tfcheck.data.check import check_data
from tfcheck.data.images import read_image

DAMAGE = {
    "empty": (lambda data: b"", "is empty"),
    "cut in half": (lambda data: data[: len(data) // 2], "cut short"),
    "last byte missing": (lambda data: data[:-1], "cut short"),
    "flipped bit": (lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:], "checksum"),
    "LFS pointer": (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "web page": (lambda data: b"\n<!DOCTYPE html><title>404</title>", "web page"),
    "text-mode transfer": (lambda data: data.replace(b"\r\n", b"\n"), "text mode"),
    "too few rows": (lambda data: with_rows(data, lambda rows: rows[: len(rows) // 2]), "ends early"),
    "bad filter": (lambda data: with_rows(data, lambda rows: b"\x09" + rows[1:]), "filter"),
    "cut JPEG": (lambda data: encode(picture(1), "JPEG")[:-2], "end marker"),
    "gigantic": (lambda data: join_chunks([header(10**5, 10**5), *split_chunks(data)[1:]]), "536,870,911"),
    "large claim": (lambda data: join_chunks([header(20000, 20000), *split_chunks(data)[1:]]), "too little data"),
}


@pytest.mark.parametrize("name", [f"{TRAIN_HR}/0002.png", f"{VALID_LR}/0801x4.png"])
@pytest.mark.parametrize("kind", DAMAGE)
def test_a_corrupt_file_is_named_and_has_no_echo(root, name, kind):
    damage, phrase = DAMAGE[kind]
    (root / name).write_bytes(damage((root / name).read_bytes()))
    finding = only_fault(check_data(root))
    assert (finding.code, finding.severity, finding.paths) == ("corrupt-image", "error", (str(root / name),))
    assert phrase in finding.evidence


def test_quick_finds_bad_checksums_and_says_what_it_skips(root):
    for number, kind in ((1, "flipped bit"), (2, "too few rows")):
        path = root / TRAIN_HR / f"000{number}.png"
        path.write_bytes(DAMAGE[kind][0](path.read_bytes()))
    report = check_data(root, quick=True)
    assert only_fault(report).paths == (str(root / TRAIN_HR / "0001.png"),)
    assert "--quick" in report.not_checked[0].reason
    assert len(only_fault(check_data(root)).paths) == 2


@needs_shared
def test_pngsuite_gets_tensorflows_verdicts():
    accepted = json.loads((SHARED / "images/pngsuite-tf.json").read_text())
    assert len(accepted) == 175
    assert {name: read_image(str(SHARED / "images/pngsuite" / name))[0].usable for name in accepted} == accepted


@needs_shared
def test_a_corner_equals_that_part_of_the_whole_in_every_kind_of_png():
    for path in (SHARED / "images/pngsuite").glob("bas*.png"):
        corner, whole = read_image(str(path))[1].corner(13, 7), read_image(str(path))[1].whole()
        assert np.array_equal(np.asarray(corner)[:7, :13], np.asarray(whole)[:7, :13]), path


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        pytest.param(lambda data: data + b"trailer", [], id="bytes after the end"),
        pytest.param(
            lambda data: data[:33] + chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(2**21))) + data[33:],
            [],
            id="a text chunk too large for Pillow",
        ),
        pytest.param(lambda data: with_rows(data, lambda rows: rows * 2), ["corrupt-image"], id="surplus rows"),
        pytest.param(
            lambda data: data[:33] + chunk(b"tEXt", b"a\0b")[:-4] + bytes(4) + data[33:],
            ["corrupt-image"],
            id="bad checksum on text",
        ),
    ],
)
def test_what_tensorflow_accepts_is_no_error(root, change, expected):
    path = root / TRAIN_HR / "0001.png"
    path.write_bytes(change(path.read_bytes()))
    report = check_data(root, deep=True)
    assert (faults(report), report.exit_status) == (expected, 0)


@pytest.mark.parametrize("name", [f"{TRAIN_HR}/0002.png", f"{TRAIN_LR}/0002x4.png"])
@pytest.mark.parametrize(
    ("mode", "format", "code"),
    [
        *((mode, "PNG", "channel-mismatch") for mode in ("L", "LA", "RGBA", "P")),
        *(("RGB", format, "wrong-format") for format in ("JPEG", "WEBP", "BMP", "TIFF")),
    ],
)
def test_other_modes_and_formats_give_one_warning(root, name, mode, format, code):
    save(root / name, Image.fromarray(load(root / name)).convert(mode), format)
    finding = only_fault(check_data(root))
    assert (finding.code, finding.severity, finding.paths) == (code, "warning", (str(root / name),))


def test_sixteen_bits(root):
    path = root / TRAIN_HR / "0001.png"
    rows = b"".join(b"\0" + (row.astype(np.uint16) * 257).astype(">u2").tobytes() for row in load(path))
    path.write_bytes(join_chunks([header(144, 120, 16), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]))
    assert faults(check_data(root)) == ["bit-depth"]


def test_jpeg_names_matter_only_where_loaders_list_png(root, tmp_path):
    path = root / TRAIN_HR / "0001.png"
    save(path.with_suffix(".jpg"), load(path))
    assert faults(check_data(root)) == []
    path.unlink()
    assert faults(check_data(root)) == ["wrong-format"]
    assert faults(check_data(write_pairs(tmp_path / "photos", "{}.jpg", None, range(3)))) == []


@pytest.mark.parametrize("folder", [TRAIN_HR, VALID_LR])
@pytest.mark.parametrize("name", ["._0001.png", "0001 (1).png", "0001.png.part", "Screenshot.png"])
def test_a_stray_is_only_a_stray(root, folder, name):
    (root / folder / name).write_bytes((root / TRAIN_HR / "0001.png").read_bytes())
    report = check_data(root)
    assert (only_fault(report).code, only_fault(report).paths) == ("stray-file", (str(root / folder / name),))
    assert report.facts["train"]["images"] == 4


@pytest.mark.parametrize(
    "name", ["Thumbs.db", ".DS_Store", "notes.txt", "folder.jpg", ".ipynb_checkpoints/0001-checkpoint.png"]
)
def test_files_that_loaders_never_see_raise_no_alarm(root, name):
    (root / TRAIN_HR / name).parent.mkdir(exist_ok=True)
    (root / TRAIN_HR / name).write_bytes(b"junk")
    assert faults(check_data(root)) == []


@posix
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda path: path.symlink_to("gone"), id="broken link"),
        pytest.param(lambda path: path.symlink_to(path.name), id="link to itself"),
        pytest.param(lambda path: os.mkfifo(path), id="pipe"),
    ],
)
def test_a_file_that_cannot_be_opened(root, make):
    path = root / TRAIN_HR / "0001.png"
    path.unlink()
    make(path)
    finding = only_fault(check_data(root))
    assert (finding.message, finding.paths) == ("1 file cannot be opened", (str(path),))


@posix
def test_a_file_without_read_permission(root):
    path = root / TRAIN_HR / "0001.png"
    path.chmod(0)
    if os.access(path, os.R_OK):
        pytest.skip("this user may read everything")
    assert "Permission denied" in only_fault(check_data(root)).evidence


def test_an_image_past_the_limit_is_not_checked(root, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 10_000)
    report = check_data(root)
    assert faults(report) == []
    assert "64,000,000 pixels" in report.not_checked[0].reason
