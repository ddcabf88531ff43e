"""A script that sets CUDA_VISIBLE_DEVICES to its author's card."""

from __future__ import annotations

from collections.abc import Iterator

from tfcheck.counters.source.advice.wording import finding
from tfcheck.counters.source.readings import Script
from tfcheck.counters.source.terms import Term, sources
from tfcheck.counters.source.trace import Context, Place, Trace, conditions_in
from tfcheck.findings import Finding, Severity

NAME = "CUDA_VISIBLE_DEVICES"


def hard_coded_devices(script: Script) -> Finding | None:
    for place, context, term in _settings(script.trace):
        # `str(1)` is a text of one constant.
        parts = [each for each in sources(term, through=("text",)) if each.op != "text"]
        is_chosen = any(each.op == "option" for test in conditions_in(context) for each in sources(test.test))
        if len(parts) != 1 or parts[0].op != "literal" or is_chosen:
            continue
        value = str(parts[0].value)
        first = value.partition(",")[0].strip()
        if first == "0":
            severity, effect = Severity.NOTE, "overrides the card that a user or a scheduler chose"
        elif first in ("", "-1"):
            severity, effect = Severity.WARNING, "hides every GPU"
        else:
            severity, effect = Severity.WARNING, f"hides every GPU on a machine without card {first}"
        message = f'The script sets {NAME} to "{value}", which {effect}'
        return finding("gpu-hidden", severity, message, [place], "Remove that line, and set the variable in the shell.")
    return None


def _settings(trace: Trace) -> Iterator[tuple[Place, Context, Term]]:
    for place, context, (owner, key), term in trace.assignments:
        if key == NAME and owner.value == "os.environ":
            yield place, context, term
    for call in trace.calls:
        if call.dotted_name == "os.putenv" and len(call.args) == 2 and call.args[0].value == NAME:
            yield call.place, call.context, call.args[1]
        elif call.dotted_name == "os.environ.update":
            values = [call.keywords.get(NAME), *(trace.read((each, NAME)) for each in call.args)]
            yield from ((call.place, call.context, each) for each in values if each)
