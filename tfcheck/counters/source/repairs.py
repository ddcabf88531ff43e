"""The edits that make wrong totals true, without changing anything but what is printed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tfcheck.counters.source import syntax, templates
from tfcheck.counters.source.edits import Edit, insert_before, replace
from tfcheck.counters.source.readings import Reading, Script
from tfcheck.counters.source.spelling import Speller, fresh_name
from tfcheck.counters.source.terms import without_ones
from tfcheck.counters.source.totals import WrongTotal, counts_from_zero, first_shown, tests_size, wrong_totals
from tfcheck.counters.source.trace import Counter, Field, Loop, Place, loops_in


class Repair(NamedTuple):
    wrong: WrongTotal
    edits: tuple[Edit, ...] = ()  # none if no edit is sure to be right
    total: str = ""  # the expression that takes the wrong one's place
    is_counted: bool = False


def plan_repairs(script: Script) -> list[Repair]:
    return Planner(script).plan()


class Planner:
    def __init__(self, script: Script) -> None:
        self._script, self._trace = script, script.trace
        self._speller = Speller(script.trace, script.lengths)
        self._counted: dict[ast.AST, list[ast.AST]] = {}  # the step loops that are counted, in each epoch loop

    def plan(self) -> list[Repair]:
        readings = self._script.readings
        faults = {id(each.reading): each for each in wrong_totals(self._script)}
        repairs = {key: self._repair(each) for key, each in faults.items()}
        repairs |= self._at_definitions(repairs)
        proposed = {id(each): repairs[id(each)].edits if id(each) in repairs else () for each in readings}
        agreed = self._agreed([(each.total, proposed[id(each)]) for each in readings])
        repaired = {id(each): each for each, edits in zip(readings, agreed) if edits}
        lines = {id(each.line) for each in repaired.values()}
        shifts = self._agreed(
            [
                (each.shown, self._shift(each, id(each) in repaired) if id(each.line) in lines else ())
                for each in readings
            ]
        )
        by_line: dict[int, tuple[Edit, ...]] = {}
        for reading, edits in zip(readings, shifts):
            by_line[id(reading.line)] = by_line.get(id(reading.line), ()) + edits
        return [
            each._replace(edits=each.edits + by_line[id(each.wrong.reading.line)] if key in repaired else ())
            for key, each in repairs.items()
        ]

    def _agreed(self, proposals: list[tuple[Field, tuple[Edit, ...]]]) -> list[tuple[Edit, ...]]:
        """A function may be called for several phases. An edit in it stands only if it is right for each."""
        sites = [self._script.site(field) for field, _ in proposals]
        votes: dict[ast.AST, set[tuple[Edit, ...]]] = {}
        for site, (_, edits) in zip(sites, proposals):
            votes.setdefault(site.node, set()).add(edits)
        return [
            edits if len(votes[site.node]) == 1 and site.scope.node not in self._trace.cut_short else ()
            for site, (_, edits) in zip(sites, proposals)
        ]

    def _repair(self, wrong: WrongTotal) -> Repair:
        field = wrong.reading.total
        # Without a loop over epochs, the total of one epoch and that of the loop are two things.
        if wrong.code == "step-total-wrong" and not loops_in(wrong.loop.context):
            return Repair(wrong)
        spelled = wrong.true_total and self._speller.spell(wrong.true_total, self._script.site(field), wrong.loop.over)
        if spelled and (edit := self._rewrite(field, spelled[0])):
            return Repair(wrong, (edit, *spelled[1]), spelled[0])
        return (wrong.code == "step-total-wrong" and self._by_counting(wrong)) or Repair(wrong)

    def _at_definitions(self, repairs: dict[int, Repair]) -> dict[int, Repair]:
        """A variable that is only printed is better repaired where it is set, so that no wrong formula stays behind."""
        users: dict[ast.AST, list[tuple[Reading, Place]]] = {}
        for reading in self._script.readings:
            if definition := self._definition(reading.total):
                users.setdefault(definition.node, []).append((reading, definition))
        better: dict[int, Repair] = {}
        for group in users.values():
            found = {id(reading): self._redefine(repairs.get(id(reading)), place) for reading, place in group}
            if len({each and each.edits for each in found.values()}) == 1:
                better |= {key: each for key, each in found.items() if each}
        return better

    def _definition(self, field: Field) -> Place | None:
        site = self._script.site(field)
        if not isinstance(site.node, ast.Name) or not self._script.is_only_shown(site):
            return None
        place = self._trace.entry((site.scope.owner_of(site.node.id), site.node.id), site.time)[1]
        target = place and (place.node.targets[0] if isinstance(place.node, ast.Assign) else place.node.target)
        return place if isinstance(target, ast.Name) else None

    def _redefine(self, repair: Repair | None, place: Place) -> Repair | None:
        if not (
            repair
            and repair.wrong.code == "step-total-wrong"
            and repair.wrong.true_total
            and loops_in(repair.wrong.loop.context)
        ):
            return None
        # A call in the old formula may do more than compute it.
        has_own_call = self._trace.formulas.get(repair.wrong.reading.total.term, place).scope is not place.scope
        spelled = self._speller.spell(repair.wrong.true_total, place, repair.wrong.loop.over)
        if spelled is None or has_own_call:
            return None
        return Repair(repair.wrong, (replace(place.scope.file, place.node.value, spelled[0]), *spelled[1]), spelled[0])

    def _by_counting(self, wrong: WrongTotal) -> Repair | None:
        """Show "?" in the first epoch, and then the steps that the epoch before took."""
        loop, reading = wrong.loop, wrong.reading
        scope, file = loop.place.scope, loop.place.scope.file
        epochs = next(reversed(loops_in(loop.context)), None)
        # Inside a tf.function a variable cannot be a string first and a number later.
        is_traced = "function" in syntax.decorators(scope.node)
        if (
            epochs is None
            or epochs.place.scope is not scope
            or self._script.site(reading.total).scope is not scope
            or is_traced
        ):
            return None
        place = self._after_guards(loop)
        assert reading.counter
        step = self._step_number(reading.counter, place, (first_shown(reading) or 0) - reading.offset)
        siblings = self._counted.setdefault(epochs.place.node, [])
        siblings += [loop.place.node] * (loop.place.node not in siblings)
        suffix = f"_{number}" if (number := siblings.index(loop.place.node) + 1) > 1 else ""
        total, seen = fresh_name(file, f"step_total{suffix}"), fresh_name(file, f"steps_seen{suffix}")
        shown = [self._rewrite(reading.total, total), *self._accepting_text(reading)]
        if step is None or None in shown or reading.line.name == "tqdm":
            return None
        name, added = step
        edits = (
            insert_before(file, epochs.place.node, f'{total} = {seen} = "?"'),
            insert_before(file, place.node, f"{total} = {seen} if {name} == {1 - added} else {total}"),
            insert_before(file, place.node, f"{seen} = {name}{f' + {added}' * bool(added)}"),
        )
        return Repair(wrong, (*edits, *filter(None, shown)), total, is_counted=True)

    def _after_guards(self, loop: Loop) -> Place:
        """The first statement of the body that runs only for a batch that is trained on."""
        body = loop.place.node.body
        work = [call.place.time for call in self._script.training_calls if loop in call.context]
        work += [each.line.place.time for each in self._script.readings if loop in each.line.context]
        guards = {
            each.conditions[0].place.node
            for each in loop.exits
            if each.conditions and (isinstance(each.node, ast.Break) or tests_size(loop, each.conditions[0]))
        }
        index = 0
        for position, (statement, time) in enumerate(zip(body[:-1], loop.times)):
            if getattr(statement, "test", None) in guards and time <= min(work):
                index = position + 1
        first = Place(loop.place.scope, body[index], loop.times[min(index, len(loop.times) - 1)])
        tests = [each for each in self._trace.conditions if each.place.node is getattr(first.node, "test", None)]
        if isinstance(first.node, ast.If) and any(tests_size(loop, each) for each in tests):
            return first._replace(node=first.node.body[0])  # all its work is under `if len(batch) == batch_size`
        return first

    def _step_number(self, counter: Counter, place: Place, first: int) -> tuple[str, int] | None:
        """A variable, and what to add to it for the number of the step from 1."""
        for name, term in self._trace.variables(place):
            base, offset = without_ones(term)
            if base.op == "counter" and base.value is counter and first + offset <= 1:
                is_tensor = any(
                    each.op == "call" and each.value.receiver and each.value.name == "enumerate"
                    for each in [counter.loop.over]
                    if each
                )
                return f"int({name})" if is_tensor else name, 1 - first - offset
        return None

    def _accepting_text(self, reading: Reading) -> Iterator[Edit | None]:
        site = self._script.site(reading.total).node
        for _, display in self._script.printed:
            for part in display.parts:
                if (
                    isinstance(part, Field)
                    and not templates.accepts_text(part)
                    and self._script.site(part).node is site
                ):
                    placeholder = templates.locate(part)
                    yield (
                        Edit(part.template.scope.file, *templates.for_text(placeholder))
                        if placeholder and part.template
                        else None
                    )

    def _shift(self, reading: Reading, total_is_replaced: bool) -> tuple[Edit, ...]:
        if not counts_from_zero(reading, total_is_replaced=total_is_replaced):
            return ()
        edit = self._rewrite(reading.shown, f"{ast.unparse(self._script.site(reading.shown).node)} + 1")
        return (edit,) if edit else ()

    def _rewrite(self, field: Field, text: str) -> Edit | None:
        site = self._script.site(field)
        file = site.scope.file
        if site is not field.place or not (field.template and isinstance(field.template.node, ast.JoinedStr)):
            is_found = templates.is_where_it_says(site)
            return replace(file, site.node, f"({text})" if field.is_bare else text) if is_found else None
        placeholder = templates.locate(field)
        quote = file.segment(field.template.node)[-1]
        return (
            Edit(file, placeholder.span("key"), text.replace("'", '"') if quote == "'" else text)
            if placeholder
            else None
        )
