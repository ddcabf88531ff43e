"""A sample grid of fixed size, which the batch overflows."""

from __future__ import annotations

from collections.abc import Iterator

from tfcheck.counters.source.advice.saving import can_run
from tfcheck.counters.source.advice.wording import finding, proposal
from tfcheck.counters.source.edits import Edit, replace
from tfcheck.counters.source.readings import Script
from tfcheck.counters.source.terms import Term, whole_number, without_ones
from tfcheck.counters.source.trace import Call
from tfcheck.findings import Finding, Severity


def grid_overflows(script: Script) -> Finding | None:
    overflows = [
        each for call in script.trace.calls for each in _overflow(script, call) if can_run(script, call.context)
    ]
    if not overflows:
        return None
    _, images, cells, _ = overflows[0]
    return finding(
        "hardcoded-shape",
        Severity.ERROR,
        f"A batch of {images} images does not fit a sample grid of {cells}, so the run ends when it first draws one",
        [call.place for call, *_ in overflows],
        proposal("Give the grid more rows:", (edit for *_, edit in overflows)),
    )


def _overflow(script: Script, call: Call) -> Iterator[tuple[Call, int, int, Edit]]:
    def number(term: Term | None) -> int:
        return (term and whole_number(term, script.lengths.stated(term))) or 0

    file = call.place.scope.file
    if call.name == "save_images" and call.dotted_name.startswith("tensorlayer"):
        batch, grid = call.argument(0, "images"), call.argument(1, "size")
        if batch is None or grid is None or grid.op != "sequence" or len(grid.args) != 2:
            return
        images, (rows, columns) = number(script.lengths.rows(batch)), map(number, grid.args)
        node, form = call.argument_node(1, "size"), f"[{{}}, {columns}]"
    elif call.name in ("subplot", "add_subplot") and len(call.args) == 3:
        counter, offset = without_ones(call.args[2])
        if counter.op != "counter" or counter.value.loop.exits or call.context[-1:] != (counter.value.loop,):
            return
        passes = number(script.lengths.of(counter.value.loop.over).items)
        images, (rows, columns) = (
            passes and passes + number(counter.value.first) + offset - 1,
            map(number, call.args[:2]),
        )
        node, form = call.place.node.args[0], "{}"
    else:
        return
    if 0 < rows * columns < images:
        yield call, images, rows * columns, replace(file, node, form.format(-(-images // columns)))
