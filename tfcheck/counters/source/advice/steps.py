"""Step counts that decide how much is trained."""

from __future__ import annotations

from collections.abc import Iterator

from tfcheck.counters.source.advice.wording import finding, proposal
from tfcheck.counters.source.calls import PRINTERS
from tfcheck.counters.source.edits import Edit, replace
from tfcheck.counters.source.lengths import Length, ceiling
from tfcheck.counters.source.readings import Script
from tfcheck.counters.source.spelling import Speller
from tfcheck.counters.source.terms import ARITHMETIC, Term, sources, whole_number
from tfcheck.counters.source.trace import Call, Place
from tfcheck.findings import Finding, Severity
from tfcheck.wording import counted

# Where the data's size is not in the script, a formula is wrong if it is so at each of these.
TRIAL_SIZES = (800, 3451, 100_003)


def wrong_total_feeds_training(script: Script) -> Finding | None:
    trace = script.trace
    batches = {
        each
        for call in trace.calls
        if (each := call.keywords.get("batch_size") or (call.name == "batch" and next(iter(call.args), None)))
    }
    wrong = [
        term
        for term, place in trace.formulas.items()
        if script.epoch_quotient(term) is term and (term.args[1] in batches or _is_called_batch(place))
    ]
    uses = [
        (term, place)
        for place, inputs in _uses(script)
        for term in wrong
        if term in sources(*inputs, through=ARITHMETIC | {"sequence"})
    ]
    if not uses:
        return None
    used = dict.fromkeys(term for term, _ in uses)
    edits = [edit for term in used for edit in _over_images(script, term)]
    lead = "Divide the number of images by the batch size. It changes the training, so it is not applied"
    return finding(
        "step-total-wrong",
        Severity.ERROR,
        "The number of epochs, divided by the batch size, is used as the steps of an epoch in training",
        [*(trace.formulas[term] for term in used), *(place for _, place in uses[:6])],
        proposal(f"{lead}:", edits),
    )


def _is_called_batch(place: Place) -> bool:
    """For a script that cuts its batches by hand, the name is all there is to go by."""
    return "batch" in place.scope.file.segment(place.node).rpartition("/")[2].lower()


def _uses(script: Script) -> Iterator[tuple[Place, list[Term]]]:
    for call in script.trace.calls:
        if call.name not in (*PRINTERS, "tqdm", "Progbar"):
            yield call.place, call.inputs
    for condition in script.trace.conditions:
        inside = (call for call in script.trace.calls if condition in call.context)
        exits = (each for loop in script.trace.loops for each in loop.exits if condition in each.conditions)
        if script.epoch_counts.isdisjoint(sources(condition.test)):
            continue
        # A test that only decides when to print changes nothing.
        if (
            any(call.name not in (*PRINTERS, "time") for call in inside)
            or any(exits)
            or any(loop.test is condition.test for loop in script.trace.loops)
        ):
            yield condition.place, [condition.test]


def _over_images(script: Script, quotient: Term) -> list[Edit]:
    """The division, with the number of images above the line."""
    place, speller = script.trace.formulas[quotient], Speller(script.trace, script.lengths)
    batched = (call for call in script.trace.calls if call.name == "batch" and quotient.args[1] in call.inputs)
    for call in batched:
        data = next(
            (
                each
                for each in sources(*(loop.over for loop in script.trace.loops if loop.over), through=None)
                if each.value is call
            ),
            None,
        )
        count = script.lengths.of(call.receiver).items
        images = next((each for each in sources(count) if each.op == "len"), count) if count else None
        if images and (spelled := speller.spell(images, place, data)):
            return [replace(place.scope.file, place.node.left, spelled[0]), *spelled[1]]
    return [replace(place.scope.file, place.node.left, "NUMBER_OF_IMAGES")]


def steps_beyond_the_data(script: Script) -> Finding | None:
    for call in script.training_calls:
        steps, length = call.keywords.get("steps_per_epoch"), _batches(script, call)
        if steps is None or length.items is None:
            continue
        epochs = whole_number(call.keywords.get("epochs")) or 1
        trials = list(_trials(script, steps, length.items))
        if not trials:
            continue
        figures = f"steps_per_epoch is {trials[0][0]:,}, and the data has {counted(trials[0][1], 'batch', 'batches')}"
        figures += f" (with {TRIAL_SIZES[0]} samples, say)" * (len(trials) > 1)
        if all(asked > batches for asked, batches in trials):
            severity, message = Severity.ERROR, "steps_per_epoch asks for more batches than the data has"
        # Keras starts a data set again only if it knows that an epoch is exactly all of it.
        elif length.dataset and all(
            asked * epochs > batches and (asked != batches or length.generated) for asked, batches in trials
        ):
            severity, message = Severity.WARNING, f"The data runs out before the last of {epochs:,} epochs"
        else:
            continue
        return finding("input-ran-out", severity, message, [call.place], _enough_data(call, length), figures)
    return None


def _batches(script: Script, call: Call) -> Length:
    data = call.argument(0, "x")
    length = script.lengths.of(data)
    if data is None or length.dataset or data.op == "generator":
        return length
    batch = call.argument(2, "batch_size")
    is_array = data.op != "instance" and data.op != "sequence" and "validation_split" not in call.keywords
    return Length(ceiling(length.items, batch) if batch and length.items and is_array else None)


def _trials(script: Script, steps: Term, batches: Term) -> Iterator[tuple[int, int]]:
    stated = script.lengths.stated(steps, batches)
    unknown = {term for term, value in stated.items() if value is None}
    if len(unknown) > 1 or not all(unknown <= set(sources(each)) for each in (steps, batches)):
        return
    for size in TRIAL_SIZES if unknown else TRIAL_SIZES[:1]:
        asked, available = (whole_number(each, stated | dict.fromkeys(unknown, size)) for each in (steps, batches))
        if asked is not None and available is not None:
            yield asked, available


def _enough_data(call: Call, length: Length) -> str:
    if not length.dataset:
        return "Remove steps_per_epoch, or make it samples // batch size."
    file, node = call.place.scope.file, call.argument_node(0, "x")
    lead = "Remove steps_per_epoch, so that an epoch is one pass, or repeat the data:"
    return proposal(lead, [replace(file, node, f"{file.segment(node)}.repeat()")])
