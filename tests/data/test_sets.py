import shutil

import numpy as np
import pytest
from PIL import Image

from tests.data.trees import (
    TRAIN_HR,
    VALID_HR,
    VALID_LR,
    faults,
    load,
    only_fault,
    picture,
    save,
    write_div2k,
    write_pairs,
)
from tests.support import SHARED, needs_shared
from tfcheck.data.baseline import bicubic_baseline
from tfcheck.data.check import check_data
from tfcheck.data.resample import shrink

COPIES = {
    "the same bytes": lambda path, hr: save(path, hr),
    "compressed otherwise": lambda path, hr: save(path, hr, compress_level=1),
    "through JPEG": lambda path, hr: save(path, load(save(path, hr, "JPEG", quality=75))),
    "resized": lambda path, hr: save(path, Image.fromarray(hr).resize((216, 180), Image.LANCZOS)),
}


@pytest.mark.parametrize("kind", COPIES)
@pytest.mark.parametrize(
    ("name", "code"), [(f"{TRAIN_HR}/0005.png", "duplicate-image"), (f"{VALID_HR}/0803.png", "split-leak")]
)
def test_copies(root, kind, name, code):
    COPIES[kind](root / name, picture(1))
    finding = only_fault(check_data(root, hr_only=True))
    assert (finding.code, set(finding.paths)) == (code, {str(root / name), str(root / TRAIN_HR / "0001.png")})


def test_quick_finds_copies_of_a_file(root):
    shutil.copy(root / TRAIN_HR / "0001.png", root / VALID_HR / "0803.png")
    assert faults(check_data(root, hr_only=True, quick=True)) == ["split-leak"]


def test_a_large_group_is_one_picture(tmp_path):
    for number in range(40):
        save(tmp_path / f"{number}.png", picture(1) ^ np.uint8(number % 2), compress_level=number % 9)
    finding = only_fault(check_data(tmp_path))
    assert (finding.message, len(finding.paths)) == ("1 picture in the set more than once", 40)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda seed: np.pad(picture(seed, 48, 48), ((40, 40), (40, 40), (0, 0))), id="one ground"),
        pytest.param(lambda seed: np.random.default_rng(seed).integers(148, 153, (96, 96, 3), np.uint8), id="skies"),
        pytest.param(lambda seed: np.random.default_rng(seed).integers(0, 256, (256, 256, 3), np.uint8), id="noise"),
        pytest.param(lambda seed: picture(0, 400, 120)[:, 12 * seed : 12 * seed + 120], id="overlapping crops"),
    ],
)
def test_look_alikes_are_not_copies(tmp_path, make):
    for seed in range(12):
        save(tmp_path / f"{seed}.png", make(seed))
    assert check_data(tmp_path).findings == []


@pytest.mark.parametrize(
    ("train", "severity", "phrase"),
    [([1, 2], "note", "DIV2K has 800"), ([1, 2, 5, 7], "warning", "Gaps: 0003-0004, 0006")],
)
def test_a_subset_is_a_note_and_gaps_are_a_warning(tmp_path, train, severity, phrase):
    (finding,) = check_data(write_div2k(tmp_path, train)).findings
    assert (finding.code, finding.severity) == ("incomplete-dataset", severity)
    assert phrase in finding.evidence


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"crop": 120, "batch": 4}, []),
        ({"crop": 124}, ["crop-too-large"]),
        ({"crop": 98}, ["lr-hr-mismatch"]),
        ({"batch": 5}, ["empty-dataset"]),
    ],
)
def test_crop_and_batch(root, options, expected):
    write_div2k(root, [], [803], width=48, height=48)  # validation images are not cropped
    assert faults(check_data(root, **options)) == expected


def test_steps_and_memory(root):
    facts = check_data(root, batch=3).facts["train"]
    assert facts == {"images": 4, "steps_per_epoch": 1, "preload_bytes": 4 * 144 * 120 * 3}


@pytest.mark.parametrize("options", [{"batch": 0}, {"scale": -1}, {"quick": True, "deep": True}])
def test_impossible_options(root, options):
    with pytest.raises(ValueError):
        check_data(root, **options)


@needs_shared
@pytest.mark.parametrize(("scale", "psnr", "ssim"), [(2, 33.66, 0.9299), (3, 30.39, 0.8682), (4, 28.42, 0.8104)])
def test_set5_scores_as_in_the_papers(scale, psnr, ssim):
    valid = check_data(SHARED / "images/set5", scale=scale, deep=True).facts["valid"]
    assert valid["bicubic_psnr_y"] == pytest.approx(psnr, abs=0.02)
    assert valid["bicubic_ssim_y"] == pytest.approx(ssim, abs=0.001)


def test_the_baseline_is_the_plain_formula(root):
    hr, lr = picture(801), Image.fromarray(shrink(picture(801), 4))
    difference = (np.asarray(lr.resize((144, 120), Image.BICUBIC)) - hr.astype(float))[4:-4, 4:-4]
    baseline = bicubic_baseline(root, limit=1)
    assert baseline.images == 1
    assert baseline.psnr_rgb == pytest.approx(10 * np.log10(255**2 / np.mean(difference**2)), abs=0.001)
    luma = difference @ [65.481, 128.553, 24.966] / 255
    assert baseline.psnr_y == pytest.approx(10 * np.log10(255**2 / np.mean(luma**2)), abs=0.001)


def test_the_baseline_needs_no_lr_files_and_skips_flat_and_wrong_pairs(root):
    expected = bicubic_baseline(root).psnr_y
    assert check_data(root, hr_only=True, deep=True).facts["valid"]["bicubic_psnr_y"] == expected
    for number, lr in ((803, np.zeros((30, 36, 3), np.uint8)), (804, shrink(picture(9), 4))):
        save(root / VALID_HR / f"0{number}.png", picture(number) * np.uint8(number == 804))
        save(root / VALID_LR / f"0{number}x4.png", lr)
    assert check_data(root, deep=True).facts["valid"]["bicubic_psnr_y"] == expected
    assert bicubic_baseline(root).psnr_y == expected


def test_no_validation_set_gives_no_baseline(tmp_path):
    write_pairs(tmp_path, "train/{}.png", None, [1])
    assert bicubic_baseline(tmp_path) is None
    assert check_data(tmp_path, hr_only=True, deep=True).not_checked[0].check == "the bicubic baseline"
