import json
import re

import pytest

from tests.support import ROOT
from tfcheck.findings import CODES, Finding, NotChecked, Report, Severity
from tfcheck.render.json import render_json

ERROR = Finding("nan-loss", Severity.ERROR, "It broke", "one\ntwo", "Mend it", where="train.py:3")
NOTE = Finding("stray-file", Severity.NOTE, "A file \x1b[31m", "seen", "Move it", tuple(f"f{n}" for n in range(7)))


def test_the_docs_explain_every_code_and_no_other():
    pages = [path.read_text(encoding="utf-8") for path in (ROOT / "docs" / "findings").glob("*.md")]
    assert {code for page in pages for code in re.findall(r"^\| `([a-z-]+)` \|", page, re.M)} == CODES


def test_every_code_is_given_by_some_rule():
    sources = [path for path in (ROOT / "tfcheck").rglob("*.py") if path.name != "findings.py"]
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    assert [code for code in CODES if f'"{code}"' not in text] == []


@pytest.mark.parametrize(
    ("report", "status", "verdict"),
    [
        pytest.param(Report("it"), 0, "no errors found", id="clean"),
        pytest.param(Report("it", [NOTE, ERROR]), 1, "1 error, 1 note", id="error"),
        pytest.param(Report("it", [], [NotChecked("a", "b")]), 0, "no errors found, 1 check not made", id="in part"),
        pytest.param(
            Report("it", [], [NotChecked("a", "b")], checked=False), 3, "could not be checked", id="not at all"
        ),
    ],
)
def test_the_verdict_leads(report, status, verdict):
    assert (report.exit_status, str(report).splitlines()[0]) == (status, f"it: {verdict}")


def test_the_terminal_form_puts_the_worst_first_and_keeps_text_as_text():
    assert str(Report("it", [NOTE, ERROR])).split("\n\n")[1:] == [
        "train.py:3: error: It broke [nan-loss]\n  Seen: one\n        two\n  Fix:  Mend it",
        "note: A file \\x1b[31m [stray-file]\n  Seen: seen\n  In:   f0\n        f1\n        f2\n"
        "        f3\n        f4\n        and 2 more (the JSON form lists all)\n  Fix:  Move it",
    ]


def test_the_json_form():
    note = {"code": "stray-file", "severity": "note", "message": NOTE.message, "evidence": "seen", "fix": "Move it"}
    assert json.loads(render_json(Report("it", [NOTE], [NotChecked("a", "b")], {"steps": 1}))) == {
        "format": 1,
        "findings": [{**note, "paths": list(NOTE.paths)}],
        "not_checked": [{"check": "a", "reason": "b"}],
        "facts": {"steps": 1},
    }
