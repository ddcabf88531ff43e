"""The published layout of DIV2K and its relatives."""

from __future__ import annotations

from tfcheck.data.names import BICUBIC, HR, REALISTIC_TRACKS, TRAIN, UNKNOWN, VALID, Label

DOWNLOADS = "https://data.vision.ee.ethz.ch/cvl/DIV2K/"
DEFAULT_SCALE = 4
IDS = {("DIV2K", TRAIN): range(1, 801), ("DIV2K", VALID): range(801, 901), ("Flickr2K", TRAIN): range(1, 2651)}


def folder_name(label: Label) -> str:
    """Such as DIV2K_train_LR_bicubic/X4. With no family and no split, the benchmarks' LR_bicubic/X4."""
    split = None if label.family == "Flickr2K" else label.split
    name = "_".join(filter(None, (label.family, split, label.role)))
    sub = "_sub" * label.sub
    if label.role == HR:
        return name + sub
    track = label.track or BICUBIC
    if track in REALISTIC_TRACKS:
        return f"{name}_{track}{sub}"
    if (label.family, track, label.scale) == ("DIV2K", BICUBIC, 8):
        return f"{name}_x8{sub}"
    return f"{name}_{track}/X{label.scale}{sub}"


def archive_name(label: Label) -> str | None:
    """None for a folder that DIV2K does not publish."""
    published = label.role == HR or label.scale in (2, 3, 4) or (label.scale, label.track) == (8, BICUBIC)
    known_track = label.track in (None, BICUBIC, UNKNOWN, *REALISTIC_TRACKS)
    if label.family != "DIV2K" or label.sub or not published or not known_track:
        return None
    return folder_name(label).replace("/", "_") + ".zip"


def lr_file_name(hr_stem: str, label: Label, number: int = 1) -> str:
    """`number` counts the wild track's files for one HR image."""
    if label.sub:
        return f"{hr_stem}.png"
    mark = {"mild": "m", "difficult": "d", "wild": f"w{number}" if label.split == TRAIN else "w"}.get(label.track or "")
    if label.track == "wild" and number > 1:
        mark = f"w{number}"
    return f"{hr_stem}x{label.scale}{mark or ''}.png"
