"""Checking a data set, for `tfcheck data` and `tfcheck.check_data`."""

from __future__ import annotations

from pathlib import Path

from tfcheck.data.rules import judge
from tfcheck.data.summary import facts_of, not_checked_in, sections_of
from tfcheck.data.survey import Options, survey_data
from tfcheck.data.workers import Progress, no_progress
from tfcheck.findings import Report


def check_data(
    root: str | Path,
    *,
    scale: int | None = None,
    crop: int | None = None,
    batch: int | None = None,
    hr_only: bool = False,
    quick: bool = False,
    deep: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """Check the folders, files and pairs under `root`. Raises CannotCheck if `root` is not a readable folder."""
    survey = survey_data(Path(root).expanduser(), Options(scale, crop, batch, hr_only, quick, deep), progress)
    facts = facts_of(survey)
    sections = sections_of(survey, facts)
    return Report(f"data in {root}", judge(survey), not_checked_in(survey), facts, sections, checked=bool(survey.files))
