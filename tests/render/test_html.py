import re

import pytest

from tfcheck.findings import Finding, NotChecked, Report, Section, Severity
from tfcheck.render.html import render_fragment, render_page

HOSTILE = "<script>\udcff"
ESCAPED = "&lt;script&gt;\\udcff"


@pytest.mark.parametrize("render", [render_page, render_fragment])
def test_every_field_is_shown_as_text(render):
    finding = Finding("stray-file", Severity.WARNING, HOSTILE, HOSTILE, HOSTILE, (HOSTILE,), HOSTILE)
    report = Report(HOSTILE, [finding], [NotChecked(HOSTILE, HOSTILE)], {}, [Section(HOSTILE, (HOSTILE,))])
    html = render(report)
    assert "<script" not in html
    assert html.count(ESCAPED) == 10 + (render is render_page)
    assert "no errors found, 1 warning, 1 check not made" in html


def test_an_unchecked_report_does_not_look_like_a_pass():
    assert 'class="tf-verdict tf-unknown"' in render_fragment(Report("data", checked=False))


def test_the_fragment_styles_only_itself():
    styles = re.search(r"<style>.*?\*/(.*)</style>", render_fragment(Report("data")), re.DOTALL)[1]
    selectors = [each.strip() for rule in re.findall(r"([^{}]+)\{", styles) for each in rule.split(",")]
    assert selectors and all(selector.startswith(".tfcheck") for selector in selectors)
