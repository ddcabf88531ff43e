"""A data set's layout: the folders to check, their pairs, and the folders that should be there and are not."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tfcheck.data import names, official
from tfcheck.data.folders import Folder, Tree, find_tree
from tfcheck.data.names import HR, LR, TEST, TRAIN, VALID, Label, label_folder
from tfcheck.data.pairing import Pairing, measure_scale, pair_folders
from tfcheck.data.walk import Listing


class Absence(NamedTuple):
    """A folder that is needed and holds no images."""

    label: Label
    archive: Path | None  # where it lies unopened
    listing: Listing | None  # the empty or unopened folder in its place


@dataclass
class Layout:
    tree: Tree
    pairings: list[Pairing]
    scale: int | None  # the one that training is taken to use
    left_out: list[Folder]  # by --scale or --hr-only
    absences: list[Absence] = field(default_factory=list)

    @property
    def folders(self) -> list[Folder]:
        return self.tree.folders

    def pairings_of(self, hr: Folder) -> list[Pairing]:
        return [pairing for pairing in self.pairings if pairing.hr is hr]


def find_layout(root: Path, scale: int | None = None, hr_only: bool = False) -> Layout:
    tree = find_tree(root, hr_only=hr_only)
    every_lr = [folder for folder in tree.folders if folder.label.role == LR]
    left_out = [folder for folder in every_lr if hr_only or (scale and folder.label.scale not in (None, scale))]
    tree.folders = [folder for folder in tree.folders if folder not in left_out]
    pairings = pair_folders(tree.folders)
    for pairing in pairings:
        if pairing.lr.label.scale is None:
            pairing.lr.label = pairing.lr.label._replace(scale=scale or measure_scale(pairing))
    layout = Layout(tree, pairings, scale or _main_scale(pairings), left_out)
    for label in dict.fromkeys(_needed(layout, every_lr, hr_only)):
        layout.absences.append(Absence(label, _archive_of(label, tree), _stand_in(label, tree)))
    return layout


def holds_validation_ids(folder: Folder) -> bool:
    """EDSR-PyTorch keeps 0801-0900 in the training folders."""
    ids = {names.image_id(name) for name in folder.images}
    wanted = {f"{number:04}" for number in official.IDS["DIV2K", VALID]}
    return (folder.label.family, folder.label.split) == ("DIV2K", TRAIN) and wanted <= ids


def _main_scale(pairings: list[Pairing]) -> int | None:
    splits: dict[int, set[str | None]] = {}
    for pairing in pairings:
        if pairing.lr.label.scale:
            splits.setdefault(pairing.lr.label.scale, set()).add(pairing.lr.label.split)
    return max(splits, key=lambda each: (len(splits[each]), each == official.DEFAULT_SCALE, each), default=None)


def _needed(layout: Layout, every_lr: list[Folder], hr_only: bool) -> list[Label]:
    """The folders that are needed and were not found."""
    tree = layout.tree
    tracks = [each.lr.label.track for each in layout.pairings if each.lr.label.scale == layout.scale]
    track = names.BICUBIC if names.BICUBIC in tracks or not tracks else tracks[0]
    lr = Label(LR, scale=layout.scale or official.DEFAULT_SCALE, track=track or names.BICUBIC)
    needed = []
    if _is_div2k(tree):
        found = [each.label for each in tree.folders if each.label.family == "DIV2K"]
        for split in (TRAIN,) if any(map(holds_validation_ids, tree.folders)) else (TRAIN, VALID):
            if not any((each.role, each.split) == (HR, split) for each in found):
                needed.append(Label(HR, split, family="DIV2K"))
            paired = any((each.role, each.split) == (LR, split) and each.scale in (lr.scale, None) for each in found)
            if not paired and not hr_only:
                needed.append(lr._replace(split=split, family="DIV2K"))
    for pairing in layout.pairings:
        label = pairing.lr.label
        if pairing.hr is None and label.split != TEST:  # DIV2K's test set has no HR images
            needed.append(Label(HR, _named_split(pairing.lr), sub=label.sub, family=label.family))
    for hr in [] if hr_only else tree.distinct_hr():
        label = hr.label
        if label.family == "DIV2K" or label.split == TEST or label.sub or layout.pairings_of(hr):
            continue
        # Other sets may be HR alone, so LR is needed only where something shows that it is meant to be there.
        wanted = lr._replace(split=_named_split(hr), family=label.family)
        relatives = [each for each in every_lr if each.label.words == label.words]
        meant = relatives or _stand_in(wanted, tree) or _archive_of(wanted, tree)
        if meant and not any(each.label.split == label.split for each in relatives if each in tree.folders):
            needed.append(wanted)
    return needed


def _named_split(folder: Folder) -> str | None:
    return label_folder(folder.parts).split


def _is_div2k(tree: Tree) -> bool:
    paths = [listing.parts for listing in tree.listings]
    paths += [(name,) for listing in tree.listings for name in listing.archives]
    if any(label_folder(parts).family == "DIV2K" for parts in paths if ".lmdb" not in "".join(parts)):
        return bool(not tree.folders or any(each.label.family for each in tree.folders) or tree.passed_over)
    unopened = any(listing.archives or listing.unopened for listing in tree.listings)
    return not tree.folders and not unopened and tree.root.absolute().name.lower() == "div2k"


def _answers_to(needed: Label, parts: tuple[str, ...]) -> bool:
    label = label_folder(parts)
    same_place = (label.role, label.split, label.family) == (needed.role, needed.split, needed.family)
    return same_place and (needed.role == HR or label.scale == needed.scale or label.track in names.REALISTIC_TRACKS)


def _archive_of(needed: Label, tree: Tree) -> Path | None:
    for listing in tree.listings:
        for name in listing.archives:
            bare = names.ARCHIVE.sub("", name)
            if _answers_to(needed, (*listing.parts, bare)) or (needed.family and bare.lower() == needed.family.lower()):
                return listing.path / name
    return None


def _stand_in(needed: Label, tree: Tree) -> Listing | None:
    filled = {
        folder.parts[:depth] for folder in tree.listings if folder.images for depth in range(len(folder.parts) + 1)
    }
    for listing in reversed(tree.listings):
        parts = listing.parts
        if parts in filled or "bin" in parts:  # EDSR-PyTorch's cache repeats the folder names
            continue
        # A plain LR folder, or one that could not be opened, may stand for any scale.
        if needed.scale and not label_folder(parts).scale and (listing.unopened or not needed.family):
            parts = (*parts, f"x{needed.scale}")
        if _answers_to(needed, parts) and label_folder(listing.parts).role:
            return listing
    return None
