"""What is said while a run goes on."""

import pytest

from tfcheck.findings import Finding, Report, Severity
from tfcheck.run.status import Status


@pytest.mark.parametrize(
    ("reports", "said"),
    [
        pytest.param([["input-starved"]] * 3, ["warning"], id="once"),
        pytest.param([["input-starved"], [], ["input-starved"], []], ["warning", "no longer so"], id="taken back"),
        pytest.param([["metric-plateau"], ["nan-loss"]], ["warning", "warning"], id="explained by another"),
    ],
)
def test_announcements(reports, said, capsys):
    status = Status()
    for codes in reports:
        findings = [Finding(code, Severity.WARNING, "message", "evidence", "fix") for code in codes]
        status.announce(Report("run", findings, [], {"steps": 7}))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == len(said)
    assert all(line.startswith(f"tfcheck: {start}") for line, start in zip(lines, said))
