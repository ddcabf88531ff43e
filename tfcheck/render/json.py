"""The JSON form of a report, which docs/formats.md describes."""

from __future__ import annotations

import json
from dataclasses import asdict

from tfcheck.findings import FORMAT, Report


def render_json(report: Report, indent: int | None = 2) -> str:
    findings = [{key: value for key, value in asdict(each).items() if value is not None} for each in report.ranked]
    document = {
        "format": FORMAT,
        "findings": findings,
        "not_checked": [asdict(each) for each in report.not_checked],
        "facts": report.facts,
    }
    return json.dumps(document, indent=indent, allow_nan=False)
