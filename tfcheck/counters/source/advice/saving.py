"""Settings under which no weights are ever saved."""

from __future__ import annotations

import itertools
import re

from tfcheck.counters.source.advice.wording import finding
from tfcheck.counters.source.readings import Script
from tfcheck.counters.source.terms import Term, evaluate, sources, whole_number
from tfcheck.counters.source.trace import Call, Condition, Context, Loop, conditions_in, loops_in
from tfcheck.findings import Finding, Severity

SAVES = re.compile(
    r"(?!.*(im(g|age|save)|fig|plot|txt|sample))(.*save.*|.*Checkpoint|BackupAndRestore|dump|export.*)", re.IGNORECASE
)
MOST_PASSES = 5000  # for which a condition is tried


def nothing_saved(script: Script) -> Finding | None:
    saves = [call for call in script.trace.calls if _saves(call)]
    if script.trace.unread or any(can_run(script, _schedule(call)) for call in saves):
        return None
    training = [call for call in script.training_calls if can_run(script, call.context)]
    if not training:
        return None
    if not saves:
        return _no_save_at_all(script, training)
    return next(
        (_never_due(script, call) for call in saves if _periods(call) and can_run(script, _switches(call))), None
    )


def _no_save_at_all(script: Script, training: list[Call]) -> Finding | None:
    trace = script.trace
    for_epochs = [
        call
        for call in training
        if call.place.time < trace.end
        and ("epochs" in call.keywords or any(each in script.epoch_loops for each in loops_in(call.context)))
    ]
    # A save can hide from the walk, as a callback or behind getattr, but not from the text.
    if not for_epochs or any(
        re.search("save|checkpoint|weights\\(|wandb|mlflow", file.text, re.IGNORECASE) for file in trace.files
    ):
        return None
    fix = 'To keep them, add after the last epoch: model.save_weights("model.weights.h5")'
    return finding("nothing-saved", Severity.NOTE, "The script never saves its weights", [for_epochs[-1].place], fix)


def _periods(save: Call) -> list[Condition]:
    return [each for each in conditions_in(save.context) if any(term.op == "counter" for term in sources(each.test))]


def _schedule(save: Call) -> Context:
    """Its context without the switches, which are the user's choice, or state that changes as the script runs."""
    return (*loops_in(save.context), *_periods(save))


def _switches(save: Call) -> Context:
    return tuple(each for each in conditions_in(save.context) if each not in _periods(save))


def _never_due(script: Script, save: Call) -> Finding:
    periods = _periods(save)
    inputs = list(sources(*(each.test for each in periods)))
    counter = next(each for each in inputs if each.op == "counter")
    loop, values = counter.value.loop, _counter_values(script, counter)
    options = [each.value for each in sources(*inputs, *filter(None, [counter.value.stop])) if each.op == "option"]
    span = f"The loop at {loop.place.where} counts from {values[0]:,} to {values[-1]:,}" if values else ""
    named = f" of {' and '.join(options)}"
    same = save.place.scope.file.segment(save.place.node) if save.place.scope is loop.place.scope else "the same call"
    return finding(
        "nothing-saved",
        Severity.WARNING,
        f"With these settings{named * bool(options)} no weights are ever saved",
        [*(each.place for each in periods), save.place],
        f"Save once more after the loop, below line {loop.place.node.end_lineno}:\n{same}",
        *filter(None, [span]),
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


def _values(script: Script, loop: Loop) -> range | None:
    return _counter_values(script, loop.counter) if loop.counter else None


def _counter_values(script: Script, term: Term) -> range | None:
    counter = term.value
    count = counter.stop or script.lengths.of(counter.loop.over).items
    first, stop = whole_number(counter.first), whole_number(count, script.lengths.stated(count)) if count else None
    return None if first is None or stop is None else range(first, stop if counter.stop else first + stop)
