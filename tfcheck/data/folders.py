"""Finding the image folders under a root, and what each is for."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tfcheck.data import names
from tfcheck.data.names import HR, LR, TEST, TRAIN, VALID, Label, label_folder
from tfcheck.data.walk import Listing, walk
from tfcheck.findings import CannotCheck

# The largest published benchmark has 200 images.
LARGEST_BENCHMARK = 200


@dataclass(eq=False)
class Folder:
    path: Path
    parts: tuple[str, ...]  # from the tree's root
    label: Label
    images: list[str]
    strays: list[str]

    @property
    def name(self) -> str:
        return "/".join(self.parts) or "."

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)


@dataclass
class Tree:
    given: Path
    root: Path  # above `given` when that is one folder of a data set
    listings: list[Listing]
    folders: list[Folder] = field(default_factory=list)
    passed_over: list[Folder] = field(default_factory=list)  # images whose folder says neither HR nor LR

    def distinct_hr(self) -> list[Folder]:
        """The HR folders, without second versions of one set, such as `original` beside `GTmod12`."""
        chosen: dict[object, Folder] = {}
        for folder in sorted(self.folders, key=lambda each: -len(each.images)):
            label = folder.label
            if label.role == HR:
                words = frozenset(
                    word for word in label.words if "srf" not in label.words or not word.isdigit()
                )  # image_SRF_2 and image_SRF_4 hold one set
                chosen.setdefault((words, label.split, label.sub), folder)
        # DF2K is DIV2K and Flickr2K over again.
        merged = {(each.label.split, each.label.sub) for each in chosen.values() if each.label.family == "DF2K"}
        kept = {
            each
            for each in chosen.values()
            if each.label.family in (None, "DF2K") or (each.label.split, each.label.sub) not in merged
        }
        return [folder for folder in self.folders if folder in kept]

    def hr_of(self, split: str) -> list[Folder]:
        """A split's whole images in the official folders; crops and other sets only where there are no such."""
        folders = [folder for folder in self.distinct_hr() if folder.label.split == split]
        folders = [folder for folder in folders if folder.label.family] or folders
        return [folder for folder in folders if not folder.label.sub] or folders

    def training_hr(self) -> list[Folder]:
        """What a script pointed here would train on: the training set, or else the only set there is."""
        official = any(folder.label.family for folder in self.folders)
        return self.hr_of(TRAIN) or ([] if official else self.hr_of(VALID))


def find_tree(given: Path, *, hr_only: bool = False) -> Tree:
    if not os.path.isdir(given):
        if not os.path.isfile(given):
            raise CannotCheck(f"{given} {'is a broken link' if os.path.islink(given) else 'is not a folder here'}.")
        remedy = "Unpack it, and name" if names.ARCHIVE.search(given.name) else "Name"
        raise CannotCheck(f"{given} is a file. {remedy} the folder that holds the data set.")
    root = given if hr_only and label_folder([_own_name(given)]).role == HR else _data_set_around(given)
    listings = walk(root) if root == given else walk(root, _is_part_of_a_set)
    tree = Tree(given, root, listings)
    found = [folder for listing in listings if listing.images for folder in _folders_in(listing, _own_name(root))]
    named = any(folder.label.role or folder.label.split for folder in found)
    official = any(label_folder(listing.parts).family for listing in listings)
    for folder in found:
        label = folder.label
        if label.role is None and (official or (named and not label.split and not label.words & names.BENCHMARKS)):
            tree.passed_over.append(folder)
        else:
            folder.label = label._replace(role=label.role or HR)
            tree.folders.append(folder)
    _settle_splits(tree)
    return tree


def _own_name(path: Path) -> str:
    return os.path.basename(os.path.abspath(path))


def _is_part_of_a_set(name: str) -> bool:
    label = label_folder([names.ARCHIVE.sub("", name)])
    return label.role is not None and label.words <= set(names.FAMILIES)


def _data_set_around(given: Path) -> Path:
    """The folder above, for a root such as DIV2K_train_HR or LR_bicubic/X4."""
    root = given
    while _is_part_of_a_set(_own_name(root)):
        root = Path(os.path.normpath(root / os.pardir))
    if root == given or label_folder(Path(os.path.relpath(given, root)).parts).family:
        return root
    roles = {label_folder([name]).role for name in os.listdir(root) if _is_part_of_a_set(name)}
    return root if roles == {HR, LR} else given


def _folders_in(listing: Listing, root_name: str) -> list[Folder]:
    label = label_folder(listing.parts)
    if not listing.parts:  # the root's name may be anything, so only a plain one is believed
        own = label_folder([root_name])
        label = own._replace(family=None) if _is_part_of_a_set(root_name) or not own.words else label
    by_role: dict[str | None, list[str]] = {}
    if label.family is None:
        for name in listing.images:
            by_role.setdefault(names.role_in_name(name), []).append(name)
    if HR in by_role and LR in by_role:
        groups = [(label._replace(role=HR), by_role[HR], listing.strays), (label._replace(role=LR), by_role[LR], [])]
    else:
        groups = [(label, listing.images, listing.strays)]
    return [Folder(listing.path, listing.parts, _with_scale(*group[:2]), *group[1:]) for group in groups]


def _with_scale(label: Label, images: list[str]) -> Label:
    if label.role != LR:
        return label
    scale = label.scale or Counter(map(names.scale_in_name, images)).most_common(1)[0][0]
    if label.track in names.REALISTIC_TRACKS:
        scale = scale or 4
    eighth = label.family is not None and scale == 8 and label.track is None  # DIV2K_train_LR_x8 is bicubic
    return label._replace(scale=scale, track=names.BICUBIC if eighth else label.track)


def _settle_splits(tree: Tree) -> None:
    """Give a split to folders whose names have none, and let `test` stand in for a missing `valid`."""
    root = label_folder([_own_name(tree.root)])
    splits = {folder.label.split for folder in tree.folders}
    unsplit = sum(len(each.images) for each in tree.distinct_hr() if each.label.split is None)
    for folder in tree.folders:
        label = folder.label
        if label.split == TEST and VALID not in splits and not label.family:
            folder.label = label._replace(split=VALID)
        elif label.split is None:
            if (label.words | root.words) & names.BENCHMARKS and not label.family:
                trains = False
            elif root.split and not root.words:
                trains = root.split == TRAIN
            else:
                trains = bool(label.family) or (VALID in splits and TRAIN not in splits) or unsplit > LARGEST_BENCHMARK
            folder.label = label._replace(split=TRAIN if trains else VALID)
