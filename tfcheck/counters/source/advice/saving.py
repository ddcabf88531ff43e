"""Settings under which no weights are ever saved."""

from __future__ import annotations

import itertools
import re

from tfcheck.counters.source.advice.wording import finding
from tfcheck.counters.source.readings import Script, stop_of
from tfcheck.counters.source.terms import Term, evaluate, sources, whole_number
from tfcheck.counters.source.trace import Call, Context, Loop, conditions_in, loops_in
from tfcheck.findings import Finding, Severity

SAVES = re.compile(
    r"(?!.*(im(g|age|save)|fig|plot|txt|sample))(.*save.*|.*Checkpoint|BackupAndRestore|dump|export.*)", re.IGNORECASE
)
MOST_PASSES = 20_000  # for which a condition is tried


def nothing_saved(script: Script) -> Finding | None:
    trace = script.trace
    training = [call for call in script.training_calls if can_run(script, call.context)]
    saves = [call for call in trace.calls if _saves(call)]
    if not training or trace.unread or any(can_run(script, call.context) for call in saves):
        return None
    if not saves:
        # A class that is not ours to read may save, and so may a function that was not followed.
        if any(re.search(r"save_?(w|m|\()|checkpoint", file.text, re.IGNORECASE) for file in trace.files):
            return None
        fix = 'After the last epoch, add: model.save_weights("model.weights.h5")'
        return finding("nothing-saved", Severity.NOTE, "The script never saves its weights", [training[-1].place], fix)
    save = next((call for call in saves if loops_in(call.context)), None)
    if save is None:
        return None  # a switch that is off, which is the user's choice
    loop = loops_in(save.context)[0]
    periods = [each for each in conditions_in(save.context) if any(term.op == "counter" for term in sources(each.test))]
    if not periods and can_run(script, loop.context) and _values(script, loop) != range(0):
        return None
    values = _values(script, loop)
    span = (
        f"from {values[0]:,} to {values[-1]:,}"
        if values
        else "no pass at all"
        if values is not None
        else "too few passes"
    )
    options = [each.value for each in sources(*(each.test for each in periods), *_bounds(loop)) if each.op == "option"]
    statement = (
        loop.place.scope.file.segment(save.place.node) if save.place.scope is loop.place.scope else "the same save"
    )
    return finding(
        "nothing-saved",
        Severity.WARNING,
        "With these settings no weights are ever saved",
        [*(each.place for each in periods), save.place],
        f"Save once more after the loop that ends at line {loop.place.node.end_lineno}, outside it:\n{statement}",
        f"The loop at {loop.place.where} runs {span}"
        + (f", unless {' or '.join(options)} is changed" if options else ""),
    )


def can_run(script: Script, context: Context) -> bool:
    """False only if, with the script's own settings, no pass of its loops meets all the conditions."""
    if any(_values(script, loop) == range(0) for loop in loops_in(context)):
        return False
    tests = [each.test for each in conditions_in(context)]
    stated = script.lengths.stated(*tests)
    counters = {each: _counter_values(script, each) for each in sources(*tests) if each.op == "counter"}
    known = {counter: values for counter, values in counters.items() if values is not None}
    passes = itertools.product(*(values[: MOST_PASSES + 1] for values in known.values()))
    for tried, values in enumerate(passes):
        results = (evaluate(test, {**stated, **dict(zip(known, values))}) for test in tests)
        if tried >= MOST_PASSES or all(result is None or result for result in results):
            return True
    return False


def _saves(call: Call) -> bool:
    is_checkpoint = (
        call.receiver is not None and call.receiver.op == "call" and "Checkpoint" in call.receiver.value.name
    )
    # tf.train.Checkpoint only names what its `save` or `write` will save.
    return (is_checkpoint and call.name == "write") or (
        call.name not in ("Checkpoint", "Saver")
        and bool(SAVES.fullmatch(call.name))
        and "load" not in call.name
        and "latest" not in call.name
    )


def _bounds(loop: Loop) -> list[Term]:
    return [stop_of(loop)] if loop.counter else []


def _values(script: Script, loop: Loop) -> range | None:
    return _counter_values(script, loop.counter) if loop.counter else None


def _counter_values(script: Script, term: Term) -> range | None:
    counter = term.value
    count = counter.stop or script.lengths.of(counter.loop.over).items
    first, stop = whole_number(counter.first), whole_number(count, script.lengths.stated(count)) if count else None
    return None if first is None or stop is None else range(first, stop if counter.stop else first + stop)
