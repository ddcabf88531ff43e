"""Where the script does not show its data's length: "?" in the first epoch, then the steps of the epoch before."""

from __future__ import annotations

import ast
from functools import cached_property

from tfcheck.counters.source import syntax, templates
from tfcheck.counters.source.edits import Edit, insert_before
from tfcheck.counters.source.readings import Reading, Script
from tfcheck.counters.source.terms import ZERO, without_ones
from tfcheck.counters.source.totals import first_shown, tests_size
from tfcheck.counters.source.trace import Field, Loop, Place, loops_in


class Counting:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._counted: dict[ast.AST, list[ast.AST]] = {}  # the step loops that are counted, in each epoch loop

    def count(self, loop: Loop, reading: Reading) -> tuple[str, list[Edit]] | None:
        """A new variable for the total of `reading`, and the edits that keep it and let it be shown."""
        scope, file, site = loop.place.scope, loop.place.scope.file, self._script.site(reading.total)
        epochs = loops_in(loop.context)[-1].place
        # Inside a tf.function a variable cannot be a string first and a number later.
        is_traced = "function" in syntax.decorators(scope.node)
        if epochs.scope is not scope or site.scope is not scope or is_traced or reading.line.name == "tqdm":
            return None
        place = self._after_guards(loop)
        step = self._step_number(reading, place)
        formats = [templates.to_accept_text(each) for each in self._numeric_fields.get(site.node, ())]
        if step is None or None in formats:
            return None
        siblings = self._counted.setdefault(epochs.node, [])
        if loop.place.node not in siblings:
            siblings.append(loop.place.node)
        suffix = f"_{number}" if (number := siblings.index(loop.place.node) + 1) > 1 else ""
        total, seen = file.fresh_name(f"step_total{suffix}"), file.fresh_name(f"steps_seen{suffix}")
        name, added = step
        return total, [
            insert_before(file, epochs.node, f'{total} = {seen} = "?"'),
            insert_before(file, place.node, f"{total} = {seen} if {name} == {1 - added} else {total}"),
            insert_before(file, place.node, f"{seen} = {name} + {added}" if added else f"{seen} = {name}"),
            *filter(None, formats),
        ]

    @cached_property
    def _numeric_fields(self) -> dict[ast.AST, list[Field]]:
        """The placeholders that would fail on "?", by where their value is written."""
        found: dict[ast.AST, list[Field]] = {}
        for field in self._script.printed_fields:
            if not templates.accepts_text(field):
                found.setdefault(self._script.site(field).node, []).append(field)
        return found

    @cached_property
    def _first_work(self) -> dict[Loop, int]:
        """When each loop first trains or prints a counter."""
        calls = [*self._script.training_calls, *(each.line for each in self._script.readings)]
        calls.sort(key=lambda call: -call.place.time)
        return {loop: call.place.time for call in calls for loop in loops_in(call.context)}

    def _after_guards(self, loop: Loop) -> Place:
        """The first statement of the body that runs only for a batch that is trained on."""
        body = loop.place.node.body
        guards = {
            each.conditions[0].place.node
            for each in loop.exits
            if each.conditions and (isinstance(each.node, ast.Break) or tests_size(loop, each.conditions[0]))
        }
        index = 0
        for position, time in enumerate(loop.times[:-1]):
            if getattr(body[position], "test", None) in guards and time <= self._first_work.get(loop, 0):
                index = position + 1
        statement = body[index]
        condition = self._script.trace.conditions.get((loop.place.scope, getattr(statement, "test", None)))
        if (
            isinstance(statement, ast.If)
            and condition
            and condition.test.op in ("==", ">=")
            and tests_size(loop, condition)
        ):
            statement = statement.body[0]  # its work is under `if len(batch) == batch_size`
        return Place(loop.place.scope, statement, loop.times[index])

    def _step_number(self, reading: Reading, place: Place) -> tuple[str, int] | None:
        """A variable, and what to add to it for the number of the step from 1."""
        assert reading.counter
        first, over = (first_shown(reading) or 0) - reading.offset, reading.counter.loop.over
        is_tensor = over and over.op == "call" and over.value.receiver and over.value.name == "enumerate"
        trace = self._script.trace
        for name in trace.members[place.scope]:
            base, offset = without_ones(trace.read((place.scope, name), place.time) or ZERO)
            if base.op == "counter" and base.value is reading.counter and first + offset <= 1:
                return f"int({name})" if is_tensor else name, 1 - first - offset
        return None
