"""How a watched script ends: the last checks, the rescue checkpoint, and word of what ended it."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import traceback
from typing import Any

from tfcheck.agent import rescue
from tfcheck.agent.frames import without_our_frames
from tfcheck.agent.oom_messages import means_out_of_memory
from tfcheck.agent.recovery.failures import describe_failure
from tfcheck.agent.session import Session
from tfcheck.agent.written import TooManyFiles, may_hold_weights, places_named, written_since

MOST_FILES_SEARCHED = 50_000
LONGEST_ERROR = 20_000
COPY_SHARE = 0.005  # of the run's time, for copies of networks that the script is about to replace


class Ending:
    def __init__(self, session: Session, folder: str, rescue_folder: str, expects_save: bool = True) -> None:
        self._session, self._folder, self._rescue_folder = session, folder, rescue_folder
        self._expects_save = expects_save
        self._started = time.time()
        self._places = [os.getcwd(), sys.path[0] or ".", *sys.argv[1:]]
        self._copy: list[rescue.Part] = []
        self._copy_seconds = 0.0
        self._ended = False
        self.cause: str | None = None  # None for a normal end
        session.before_rebuilding = self._let_go

    def failed(self, error: BaseException) -> None:
        if isinstance(error, SystemExit) and not error.code:
            return
        self.cause = "interrupted" if isinstance(error, KeyboardInterrupt) else "error"
        if isinstance(error, Exception):
            self._session.guard("errors", self._report, error)

    def finish(self) -> None:
        session = self._session
        if self._ended:
            return
        self._ended = True
        session.guard("counters", session.steps.end_step)
        if session.steps.total:
            session.guard("health", session.health.sample)
            session.guard("rescue", self._rescue)
        session.emit("ended", cause=self.cause)
        session.flush()

    def _report(self, error: Exception) -> None:
        session = self._session
        lines = traceback.format_exception(type(error), error, without_our_frames(error.__traceback__))
        known = session.unrecovered
        failure: dict[str, Any] | None = None
        cause: BaseException | None = error
        is_memory = False
        while cause is not None and failure is None:
            is_memory = means_out_of_memory(type(cause).__name__, str(cause))
            if known and known[0] == id(cause):
                failure = known[1]
            elif is_memory:
                failure = describe_failure(session, cause)
            cause = cause.__cause__
        session.emit(
            "error",
            is_memory=is_memory,
            text="".join(lines)[-LONGEST_ERROR:],
            failure=failure,
            other_workers=session.other_workers,
        )

    def _rescue(self) -> None:
        session = self._session
        bad = session.guard("health", session.health.non_finite)
        if bad:
            session.emit("non-finite", **bad)
        if self.cause is None and (not self._expects_save or self._has_saved()):
            return
        if self.cause is None:
            session.emit("nothing-saved")
        if bad or session.trained.unreadable or session.saves.last_step == session.steps.total:
            return
        parts = rescue.copy_to_host(session.trained) or self._copy
        if parts:
            session.emit("rescue", step=session.steps.total, **rescue.write(parts, self._rescue_folder))

    def _has_saved(self) -> bool:
        """In doubt it has: a script can save in ways that no hook sees."""
        saves = self._session.saves
        if saves.last_step:
            return True
        places = [*self._places[:2], *places_named(self._places[2:]), *saves.paths]
        with contextlib.suppress(TooManyFiles):
            return any(map(may_hold_weights, written_since(self._started, places, self._folder, MOST_FILES_SEARCHED)))
        return True

    def _let_go(self) -> None:
        session, began = self._session, time.time()
        affordable = self._copy_seconds <= COPY_SHARE * (began - self._started)
        if affordable and not session.saves.last_step and not session.trained.unreadable:
            self._copy = rescue.copy_to_host(session.trained) or self._copy
            self._copy_seconds += time.time() - began
        session.trained.let_go()
