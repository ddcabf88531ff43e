import shutil

import pytest

from tests.data.trees import (
    TRAIN_HR,
    TRAIN_LR,
    VALID_HR,
    VALID_LR,
    faults,
    only_fault,
    picture,
    posix,
    save,
    write_div2k,
    write_pairs,
)
from tests.support import ROOT, SHARED, needs_shared
from tfcheck.data.check import check_data
from tfcheck.data.lookup import count_training_images, images_of_size
from tfcheck.findings import CannotCheck


def counts(report):
    return report.facts["train"]["images"], report.facts["valid"]["images"], report.facts["scale"]


def test_the_sample_tree_passes():
    report = check_data(str(ROOT / "data/DIV2K"), deep=True)
    assert (faults(report), report.not_checked, counts(report)) == ([], [], (8, 2, 4))


@pytest.mark.parametrize(
    ("hr", "lr", "scale", "expected"),
    [
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_bicubic/X2/Nx2.png", 2, []),
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_unknown/X3/Nx3.png", 3, []),
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_x8/Nx8.png", 8, []),
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_mild/Nx4m.png", 4, []),
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_difficult/Nx4d.png", 4, []),
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_wild/Nx4w1.png", 4, []),
        ("div2k_S_hr/N.PNG", "div2k_S_lr_bicubic/x4/NX4.PNG", 4, []),
        (".div2k/images/DIV2K_S_HR/N.png", ".div2k/images/DIV2K_S_LR_bicubic/X4/Nx4.png", 4, []),
        ("DIV2K_S_HR_sub/N_s001.png", "DIV2K_S_LR_bicubic/X4_sub/N_s001.png", 4, []),
        ("DIV2K_S_HR/N.png", "DIV2K_S_LR_bicubic_X4/X4/Nx4.png", 4, []),
        ("DIV2K_S_HR/DIV2K_S_HR/N.png", "DIV2K_S_LR/DIV2K_S_LR_bicubic/X4/Nx4.png", 4, ["nested-folder"]),
        ("DF2K_S_HR/N.png", "DF2K_S_LR_bicubic/X4/Nx4.png", 4, []),
        ("S/HR/N.png", "S/LR/N.png", 3, []),
        ("HR/S/N.png", "LR/S/Nx2.png", 2, []),
        ("S/high_res/N.png", "S/low res/N.png", 2, []),
        ("мои фото/S_gt/图 N.png", "мои фото/S_lq/图 N.png", 4, []),
    ],
)
def test_layouts_with_two_splits(tmp_path, hr, lr, scale, expected):
    for split, numbers in (("train", [1, 2, 3]), ("valid", [801])):
        patterns = (each.replace("S", split).replace("N.", "{:04}.").replace("Nx", "{:04}x") for each in (hr, lr))
        write_pairs(
            tmp_path, *(each.replace("NX", "{:04}X").replace("N_", "{:04}_") for each in patterns), numbers, scale
        )
    report = check_data(tmp_path)
    assert (faults(report), report.not_checked, counts(report)) == (expected, [], (3, 1, scale))
    assert count_training_images(tmp_path) == 3


@pytest.mark.parametrize(
    ("hr", "lr", "expected"),
    [
        ("Flickr2K_HR/{:06}.png", "Flickr2K_LR_bicubic/X4/{:06}x4.png", (3, 0, 4)),
        ("HR/box{}.png", "LR_bicubic/X4/box{}x4.png", (0, 3, 4)),
        ("HR/box{}.png", "LR/box{}.png", (0, 3, 4)),
        ("GTmod12/a{}.png", "LRbicx4/a{}.png", (0, 3, 4)),
        ("HR/Set5/x4/a{}_HR_x4.png", "LR/LRBI/Set5/x4/a{}_LRBI_x4.png", (0, 3, 4)),
        ("image_SRF_4/img_{:03}_SRF_4_HR.png", "image_SRF_4/img_{:03}_SRF_4_LR.png", (0, 3, 4)),
        ("train/{}.png", None, (3, 0, None)),
    ],
)
def test_layouts_with_one_set(tmp_path, hr, lr, expected):
    report = check_data(write_pairs(tmp_path, hr, lr, [1, 2, 3]))
    assert (faults(report), counts(report)) == ([], expected)
    assert len(report.not_checked) == (lr is None)


def test_several_sets_tracks_and_scales_at_once(root):
    for scale in (2, 3):
        write_pairs(
            root, TRAIN_HR + "/{:04}.png", f"DIV2K_train_LR_bicubic/X{scale}/{{:04}}x{scale}.png", range(1, 5), scale
        )
    for copy in (1, 2):
        write_pairs(root, TRAIN_HR + "/{:04}.png", f"DIV2K_train_LR_wild/{{:04}}x4w{copy}.png", range(1, 5))
    for name, numbers in (("Set5", [50, 51]), ("Set14", [51, 52])):
        write_pairs(root / "benchmark" / name, "HR/{}.png", "LR_bicubic/X4/{}x4.png", numbers)
    report = check_data(root)
    assert (faults(report), report.facts["scales"], counts(report)) == ([], [2, 3, 4], (4, 2, 4))
    (root / "DIV2K_train_LR_bicubic/X3/0001x3.png").write_bytes(b"")
    assert faults(check_data(root)) == ["corrupt-image"]
    narrowed = check_data(root, scale=4)
    assert faults(narrowed) == []
    assert "X3" in narrowed.not_checked[0].check


@needs_shared
def test_set5_is_a_validation_set_and_passes():
    report = check_data(SHARED / "images/set5")
    assert (report.findings, counts(report)) == ([], (0, 5, 4))


@pytest.mark.parametrize("folder", [TRAIN_HR, TRAIN_LR, VALID_HR, VALID_LR])
class TestEachOfTheFourFolders:
    def test_absent(self, root, folder):
        shutil.rmtree(root / folder)
        finding = only_fault(check_data(root))
        assert (finding.code, finding.severity) == ("missing-folder", "error")
        assert folder in finding.message
        assert folder.replace("/", "_") + ".zip" in finding.fix

    def test_empty(self, root, folder):
        for path in (root / folder).iterdir():
            path.unlink()
        assert faults(check_data(root)) == ["empty-dataset"]

    def test_zipped(self, root, folder):
        archive = shutil.make_archive(root / folder.replace("/", "_"), "zip", root, folder)
        assert faults(check_data(root)) == []
        shutil.rmtree(root / folder)
        finding = only_fault(check_data(root))
        assert (finding.code, finding.severity, finding.paths) == ("not-extracted", "error", (str(archive),))

    def test_as_the_root(self, root, folder):
        report = check_data(root / folder)
        assert (faults(report), counts(report), report.facts["root"]) == ([], (4, 2, 4), str(root))
        assert "nested-folder" in [finding.code for finding in report.findings]

    @posix
    def test_a_broken_link(self, root, folder):
        shutil.rmtree(root / folder)
        (root / folder).symlink_to("gone")
        assert "broken link" in only_fault(check_data(root)).evidence


def test_hr_only(root):
    for folder in ("DIV2K_train_LR_bicubic", "DIV2K_valid_LR_bicubic"):
        shutil.rmtree(root / folder)
    assert faults(check_data(root)) == ["missing-folder"] * 2
    assert faults(check_data(root, hr_only=True)) == []
    shutil.rmtree(root / VALID_HR)
    assert faults(check_data(root, hr_only=True)) == ["missing-folder"]
    assert faults(check_data(root / TRAIN_HR, hr_only=True)) == []


def test_a_scale_that_is_not_there(root, tmp_path):
    assert [each.message for each in check_data(root, scale=2).ranked[:2]] == [
        f"DIV2K_{split}_LR_bicubic/X2 is missing" for split in ("train", "valid")
    ]
    lone = write_pairs(tmp_path / "set", "HR/{}.png", "LR_bicubic/X4/{}x4.png", [1])
    assert faults(check_data(lone, scale=2)) == ["missing-folder"]


def test_an_empty_lr_folder_in_a_plain_set(tmp_path):
    (write_pairs(tmp_path, "HR/{}.png", None, [1]) / "LR").mkdir()
    assert faults(check_data(tmp_path)) == ["empty-dataset"]
    assert faults(check_data(tmp_path, hr_only=True)) == []


@pytest.mark.parametrize("name", ["div2k-hr-lr-dataset", "test", "my lr x2 data", "original"])
def test_the_roots_own_name_misleads_nothing(tmp_path, name):
    report = check_data(write_div2k(tmp_path / name))
    assert ([each.code for each in report.findings], counts(report)) == (["incomplete-dataset"], (4, 2, 4))


def test_df2k_beside_its_sources_is_no_duplicate(root):
    write_pairs(root, "DF2K_train_HR/{:04}.png", "DF2K_train_LR_bicubic/X4/{:04}x4.png", range(1, 7))
    report = check_data(root)
    assert (faults(report), counts(report)) == ([], (6, 2, 4))


def test_one_benchmark_at_several_scales_is_no_duplicate(tmp_path):
    for scale in (2, 4):
        name = f"image_SRF_{scale}/img_{{:03}}_SRF_{scale}_"
        write_pairs(tmp_path, name + "HR.png", name + "LR.png", [1, 2], scale)
    report = check_data(tmp_path)
    assert (report.findings, counts(report)) == ([], (0, 2, 4))


def test_a_doubled_folder_is_still_checked_inside(root):
    (root / TRAIN_HR).rename(root / "inner")
    (root / TRAIN_HR).mkdir()
    ((root / "inner").rename(root / TRAIN_HR / TRAIN_HR) / "0001.png").write_bytes(b"")
    assert faults(check_data(root)) == ["corrupt-image", "nested-folder"]


def test_one_level_too_high(root):
    report = check_data(root.parent)
    assert (faults(report), counts(report)) == ([], (4, 2, 4))
    assert [each.paths for each in report.findings if each.code == "nested-folder"] == [(str(root),)]


def test_edsr_keeps_its_validation_images_in_the_training_folders(tmp_path):
    write_div2k(tmp_path, range(1, 901), [], width=8, height=8)
    (tmp_path / "bin" / TRAIN_HR).mkdir(parents=True)
    assert check_data(tmp_path, quick=True).findings == []


def test_other_folders_of_images_are_passed_over(root):
    save(root / "samples/train_g_1.png", picture(1))
    report = check_data(root)
    assert (faults(report), [each.check for each in report.not_checked]) == ([], ["samples"])


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("stuff", [], ["empty-dataset"]),
        ("DIV2K", [], ["missing-folder"] * 4),
        ("DIV2K", ["archive.zip"], ["not-extracted"]),
        ("DIV2K", ["DIV2K_train_HR.zip", "DIV2K_valid_HR.zip"], ["missing-folder"] * 2 + ["not-extracted"]),
    ],
)
def test_a_root_without_images(tmp_path, name, files, expected):
    (tmp_path / name).mkdir()
    for file in files:
        (tmp_path / name / file).touch()
    assert faults(check_data(tmp_path / name)) == expected
    with pytest.raises(CannotCheck, match="no training HR images"):
        count_training_images(tmp_path / name)


def test_lmdb_is_not_a_pass(tmp_path):
    (tmp_path / "DIV2K_train_HR_sub.lmdb").mkdir()
    report = check_data(tmp_path)
    assert (report.findings, report.exit_status) == ([], 3)


@posix
def test_links_are_followed_and_loops_are_not(root, tmp_path):
    (tmp_path / "link").symlink_to(root)
    (root / VALID_HR).rename(tmp_path / "elsewhere")
    (root / VALID_HR).symlink_to(tmp_path / "elsewhere")
    (root / TRAIN_HR / "loop").symlink_to(root)
    (root / "up").symlink_to(tmp_path)
    report = check_data(tmp_path / "link")
    assert (faults(report), counts(report)) == ([], (4, 2, 4))
    assert [each.reason for each in report.not_checked] == ["it is a link back to a folder that holds it"] * 2


def test_images_of_size(root):
    path = root / VALID_LR / "0801x4.png"
    path.write_bytes(path.read_bytes()[:777])
    assert (images_of_size(str(root), 777), images_of_size(root, 778)) == ([path], [])
