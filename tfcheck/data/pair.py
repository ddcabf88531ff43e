"""Judging one pair of usable files: their sizes, and their content if the pixels were read."""

from __future__ import annotations

from tfcheck.data.images import ImageFacts, Reading
from tfcheck.data.match import Fault, Match


def judge_pair(hr: Reading, lr: Reading, scale: int, track: str | None, *, deep: bool = False) -> Match:
    match = _compare_sizes(hr.facts, lr.facts, scale)
    if match.fault or not hr.picture or not lr.picture:
        return match
    from tfcheck.data.compare import compare  # brings NumPy and Pillow, which --quick does without

    # Lost colour and lossy storage are faults of their own, which must not echo here.
    one_grey = hr.facts.grey != lr.facts.grey
    pictures = (hr.picture.in_grey(), lr.picture.in_grey()) if one_grey else (hr.picture, lr.picture)
    match = compare(*pictures, scale, track, deep=deep)
    return match._replace(kernel=None) if one_grey or hr.facts.lossy or lr.facts.lossy else match


def _compare_sizes(hr: ImageFacts, lr: ImageFacts, scale: int) -> Match:
    width, height = hr.width // scale, hr.height // scale
    if (lr.width, lr.height) == (width, height):
        return Match()
    detail = f"is {lr.width}x{lr.height}, but {hr.width}x{hr.height} at x{scale} gives {width}x{height}"
    other = round(hr.width / lr.width)
    if (lr.height, lr.width) == (width, height):
        detail += " (width and height are swapped)"
    elif other and other != scale and (lr.width, lr.height) == (hr.width // other, hr.height // other):
        detail += f" (it has the size of x{other})"
    return Match(Fault.SIZE, detail)
