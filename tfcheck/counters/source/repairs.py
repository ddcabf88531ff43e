"""The edits that make wrong totals true, without changing anything but what is printed."""

from __future__ import annotations

import ast
from typing import NamedTuple

from tfcheck.counters.source import templates
from tfcheck.counters.source.counting import Counting
from tfcheck.counters.source.edits import Edit, replace
from tfcheck.counters.source.readings import Reading, Script
from tfcheck.counters.source.spelling import Speller
from tfcheck.counters.source.totals import WrongTotal, counts_from_zero, wrong_totals
from tfcheck.counters.source.trace import Field, Place, loops_in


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
        self._counting = Counting(script)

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
        is_counted = not spelled and wrong.code == "step-total-wrong"
        if is_counted:
            spelled = self._counting.count(wrong.loop, wrong.reading)
        if spelled and (edit := self._rewrite(field, spelled[0])):
            return Repair(wrong, (edit, *spelled[1]), spelled[0], is_counted)
        return Repair(wrong)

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
