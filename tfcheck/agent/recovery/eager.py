"""Steps that are statements around an eager tape. `rewrite.py` puts the calls to these methods in the script."""

from __future__ import annotations

import collections
import functools
import sys
from threading import get_ident
from types import FrameType
from typing import TYPE_CHECKING, Any

from tfcheck.agent.frames import values_in
from tfcheck.agent.hooks import SHORT_WAYS
from tfcheck.agent.internals import shapes_of, taping
from tfcheck.agent.recovery.attempt import Attempt, no_roots
from tfcheck.agent.recovery.step import Step

if TYPE_CHECKING:
    from tfcheck.agent.session import Session


class _Region:
    raised = retrying = False

    def __init__(self, attempt: Attempt | None) -> None:
        self.attempt = attempt  # None within another step, which then does the recovering
        self.kept: dict[str, Any] = {}


class EagerSteps:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps: dict[str, Step] = {}
        self._entered: dict[int, list[_Region]] = collections.defaultdict(list)  # by thread
        self._spare: dict[Step, _Region] = {}  # of a routine run that only shortcuts saw, and so as good as new

    def begin(self, where: str, names: tuple[str, ...], _: None) -> None:
        session, step, frame = self._session, self._steps.get(where), sys._getframe(1)
        regions = self._entered[get_ident()]
        if step is not None and session.is_routine(step):
            try:
                if shapes_of(values_in(frame, step.input_names)) == step.routine_shapes:
                    spare: Any = self._spare.pop(step, None) or _Region(Attempt(session, step, no_roots))
                    spare.attempt.start_routine(functools.partial(_roots, frame, names))
                    regions.append(spare)
                    return
            except Exception as error:
                session.short_way_broke(error)
        if not regions or not regions[-1].retrying:
            regions.append(_Region(session.guard("eager steps", self._open, where, names, frame)))
        region = regions[-1]
        region.raised = region.retrying = False
        if region.attempt is not None:
            session.start(region.attempt)

    def keep(self, name: str, value: Any) -> None:
        self._entered[get_ident()][-1].kept.setdefault(name, value)

    def has(self, name: str, _: bool) -> bool:
        return name in self._entered[get_ident()][-1].kept

    def kept(self, name: str) -> Any:
        return self._entered[get_ident()][-1].kept[name]

    def failed(self, _: bool) -> bool:
        session, region, error = self._session, self._entered[get_ident()][-1], sys.exc_info()[1]
        region.raised, attempt = True, region.attempt
        # Under an outer tape there can be no replay. A routine run has not looked for one.
        if attempt is not None and error is not None and not (attempt.is_routine and session.guard("tapes", taping)):
            region.retrying = session.should_retry(attempt, error)
        return region.retrying

    def end(self, _: None) -> None:
        regions, session = self._entered[get_ident()], self._session
        if regions[-1].retrying:
            return
        region = regions.pop()
        attempt = region.attempt
        if attempt is None:
            return
        if not attempt.is_routine or attempt is not session.plain or region.raised:
            session.finish(attempt, succeeded=not region.raised)
            return
        session.attempt = session.plain = None
        attempt.step.runs += 1
        if not attempt.was_consulted:
            attempt.roots, self._spare[attempt.step] = no_roots, region
            region.kept.clear()
        if attempt.updated:
            try:
                session.steps.update()
            except Exception as error:
                session.short_way_broke(error)

    def _open(self, where: str, names: tuple[str, ...], frame: FrameType) -> Attempt | None:
        session = self._session
        if not session.frameworks_ready or not session.can_begin():
            return None
        if where not in self._steps:
            self._steps[where] = Step(where)
            session.training_begins()
        step, values = self._steps[where], values_in(frame, names)
        step.routine_until = 0
        attempt = Attempt(session, step, functools.partial(_roots, frame, names))
        attempt.trains = attempt.recomputable = True
        attempt.notice_inputs(values)
        if not step.runs:
            session.guard("pixels", session.pixels.first_batch, values)
        if attempt is session.plain:
            session.guard(SHORT_WAYS, self._settle, step, names, frame)
        return attempt

    def _settle(self, step: Step, names: tuple[str, ...], frame: FrameType) -> None:
        step.input_names = tuple(name for name in names if shapes_of(values_in(frame, (name,))))
        step.routine_shapes = shapes_of(values_in(frame, step.input_names))
        step.settle(self._session.era)


def _roots(frame: FrameType, names: tuple[str, ...]) -> tuple[list[Any], tuple[str, ...]]:
    return values_in(frame, names), names
