"""The rules that judge a survey. Each subject's module lists its own in RULES."""

from __future__ import annotations

from tfcheck.data.rules import files, layout, pairs, sets
from tfcheck.data.survey import Survey
from tfcheck.findings import Finding


def judge(survey: Survey) -> list[Finding]:
    return [finding for subject in (layout, files, pairs, sets) for rule in subject.RULES for finding in rule(survey)]
