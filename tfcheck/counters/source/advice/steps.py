"""Step counts that decide how much is trained."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfcheck.counters.source.advice.wording import finding, proposal
from tfcheck.counters.source.calls import PRINTERS
from tfcheck.counters.source.edits import Edit, replace
from tfcheck.counters.source.lengths import Length, ceiling
from tfcheck.counters.source.readings import Script
from tfcheck.counters.source.spelling import Speller
from tfcheck.counters.source.terms import ARITHMETIC, Term, sources, whole_number
from tfcheck.counters.source.trace import Call, Place, conditions_in
from tfcheck.findings import Finding, Severity
from tfcheck.wording import counted

REPORTS = {*PRINTERS, "tqdm", "Progbar", "time", "scalar", "add_scalar", "result", "flush", "join", "save_images"}
# Where the data's size is not in the script, a formula is wrong if it is so at each of these.
TRIAL_SIZES = (800, 3451, 100_003)


def wrong_total_feeds_training(script: Script) -> Finding | None:
    trace = script.trace
    batches = {
        each
        for call in trace.calls
        if (each := call.keywords.get("batch_size") or (call.name == "batch" and next(iter(call.args), None)))
    }
    wrong = {
        term
        for term, place in trace.formulas.items()
        if script.epoch_quotient(term) is term and (term.args[1] in batches or _is_called_batch(place))
    }
    through = ARITHMETIC | {"sequence"}
    candidates = _uses(script) if wrong else ()
    uses = [
        (term, place) for place, inputs in candidates for term in sources(*inputs, through=through) if term in wrong
    ]
    if not uses:
        return None
    used = dict.fromkeys(term for term, _ in uses)
    lead = "Divide the number of images by the batch size. It changes the training, so it is not applied"
    return finding(
        "step-total-wrong",
        Severity.ERROR,
        "The number of epochs, divided by the batch size, is used as the steps of an epoch in training",
        [*(trace.formulas[term] for term in used), *(place for _, place in uses[:6])],
        proposal(f"{lead}:", _over_images(script, used)),
    )


def _is_called_batch(place: Place) -> bool:
    """For a script that cuts its batches by hand, the name is all there is to go by."""
    return "batch" in place.scope.file.segment(place.node).rpartition("/")[2].lower()


def _uses(script: Script) -> Iterator[tuple[Place, list[Term]]]:
    """Calls that do more than report, and the tests that decide whether they run, or when a loop ends."""
    trace = script.trace
    effects = [call for call in trace.calls if call.name not in REPORTS]
    yield from ((call.place, call.inputs) for call in effects)
    deciding = [each for call in effects for each in conditions_in(call.context)]
    deciding += [each for loop in trace.loops for exit in loop.exits for each in exit.conditions]
    yield from ((each.place, [each.test]) for each in dict.fromkeys(deciding))
    yield from ((loop.place, [loop.test]) for loop in trace.loops if loop.test)


def _over_images(script: Script, quotients: Iterable[Term]) -> Iterator[Edit]:
    """Each division, with the number of images above the line."""
    speller = Speller(script.trace, script.lengths)
    inputs = [
        *(loop.over for loop in script.trace.loops if loop.over),
        *(each for call in script.training_calls for each in call.args),
    ]
    stages = (each for each in sources(*inputs, through=None) if each.op == "call" and each.value.name == "batch")
    by_batch_size = {each.value.argument(0, "batch_size"): each for each in stages}
    for quotient in quotients:
        place, data = script.trace.formulas[quotient], by_batch_size.get(quotient.args[1])
        count = script.lengths.of(data.value.receiver).items if data else None
        images = next((each for each in sources(count) if each.op == "len"), count) if count else None
        text, more = (images and speller.spell(images, place, data)) or ("NUMBER_OF_IMAGES", [])
        yield replace(place.scope.file, place.node.left, text)
        yield from more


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
