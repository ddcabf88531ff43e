"""Matching LR folders with HR folders, and LR files with HR files, by name."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from tfcheck.data import names
from tfcheck.data.folders import Folder
from tfcheck.data.images import read_image

NUMBERED = re.compile(r"\d+(_s\d+)?")
SIZES_SAMPLED = 9


@dataclass(eq=False)
class Pairing:
    """One LR folder and its HR folder. Files are named without their folder."""

    lr: Folder
    hr: Folder | None
    partners: dict[str, list[str]] = field(default_factory=dict)  # the wild track has several for one HR file
    orphans: list[str] = field(default_factory=list)  # LR files with no HR file

    def lr_paths(self, hr_name: str) -> list[str]:
        return [self.lr.file(name) for name in self.partners.get(hr_name, ())]

    @property
    def lacking(self) -> list[str]:
        """HR files with no LR file."""
        return [name for name in self.hr.images if name not in self.partners] if self.hr else []


def pair_folders(folders: list[Folder]) -> list[Pairing]:
    """Also moves files that belong to no pair and no numbering to their folder's strays."""
    hr_folders = [folder for folder in folders if folder.label.role == names.HR]
    pairings = [Pairing(lr, _hr_folder_for(lr, hr_folders)) for lr in folders if lr.label.role == names.LR]
    for pairing in pairings:
        _pair_files(pairing)
    for hr in hr_folders:
        own = [pairing for pairing in pairings if pairing.hr is hr and pairing.partners]
        paired = {name for pairing in own for name in pairing.partners}
        odd = _out_of_place(hr, [name for name in hr.images if name not in paired])
        # Without LR files there is no telling a user's own added PNG from a stray.
        _set_aside(hr, [name for name in odd if own or names.format_by_name(name) != "PNG"])
    for pairing in pairings:
        if pairing.partners:
            odd = _out_of_place(pairing.lr, pairing.orphans)
            pairing.orphans = sorted(set(pairing.orphans) - set(odd))
            _set_aside(pairing.lr, odd)
    return pairings


def measure_scale(pairing: Pairing) -> int | None:
    """The usual ratio of the widths, for a folder whose names give no scale."""
    ratios: Counter[int] = Counter()
    for hr_name, lr_names in pairing.partners.items():
        if pairing.hr is None or sum(ratios.values()) == SIZES_SAMPLED:
            break
        hr, lr = (
            read_image(path, quick=True).facts for path in (pairing.hr.file(hr_name), pairing.lr.file(lr_names[0]))
        )
        if hr.usable and lr.usable:
            ratios[max(1, round(hr.width / lr.width))] += 1
    return ratios.most_common(1)[0][0] if ratios else None


def _hr_folder_for(lr: Folder, hr_folders: list[Folder]) -> Folder | None:
    def fits(hr: Folder) -> bool:
        ours, theirs = lr.label, hr.label
        if ours.family and theirs.family and ours.family != theirs.family:
            return False
        if (ours.words ^ theirs.words) & names.BENCHMARKS:
            return False
        return (ours.split, ours.sub) == (theirs.split, theirs.sub) and theirs.scale in (None, ours.scale)

    def closeness(hr: Folder) -> tuple[int, int, bool, int]:
        shared_path = sum(ours == theirs for ours, theirs in zip(hr.parts, lr.parts))
        return -len(hr.label.words ^ lr.label.words), shared_path, "mod" in hr.name.lower(), len(hr.images)

    return max(filter(fits, hr_folders), key=closeness, default=None)


def _pair_files(pairing: Pairing) -> None:
    if pairing.hr is None:
        return
    lr = pairing.lr
    # Where two names claim one place, PNG goes first, and then the folder's own scale.
    hr_names = sorted(pairing.hr.images, key=lambda name: (names.format_by_name(name) != "PNG", len(name)))[::-1]
    by_id = {names.image_id(name): name for name in hr_names}
    by_id.update((names.stem(name).lower(), name) for name in hr_names)
    surplus = []
    for name in sorted(lr.images, key=lambda n: (names.format_by_name(n) != "PNG", _scale_differs(n, lr))):
        hr_name = by_id.get(names.stem(name).lower()) or by_id.get(names.image_id(name))
        if hr_name is None:
            pairing.orphans.append(name)
        elif hr_name in pairing.partners and lr.label.track != "wild":
            surplus.append(name)
        else:
            pairing.partners.setdefault(hr_name, []).append(name)
    _set_aside(lr, surplus)


def _scale_differs(name: str, folder: Folder) -> bool:
    return names.scale_in_name(name) != folder.label.scale


def _out_of_place(folder: Folder, unpaired: list[str]) -> list[str]:
    """Those of `unpaired` that break the numbering of a numbered folder, or repeat a PNG in another format."""
    if not unpaired:
        return []
    numbered = {name for name in folder.images if NUMBERED.fullmatch(names.image_id(name))}
    if not numbered or not (folder.label.family or 2 * len(numbered) > len(folder.images)):
        return []
    pngs = {names.stem(name) for name in numbered if names.format_by_name(name) == "PNG"}
    repeats = {name for name in unpaired if names.format_by_name(name) != "PNG" and names.stem(name) in pngs}
    if not folder.label.family:  # in a set of the user's own, any format may be meant
        unpaired = [name for name in unpaired if names.format_by_name(name) == "PNG" or name in repeats]
    return [name for name in unpaired if name not in numbered or name in repeats]


def _set_aside(folder: Folder, unwanted: list[str]) -> None:
    dropped = set(unwanted)
    folder.images = [name for name in folder.images if name not in dropped]
    folder.strays = sorted([*folder.strays, *(name for name in dropped if names.format_by_name(name) == "PNG")])
