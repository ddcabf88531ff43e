"""The last rung: starting the script again with a smaller batch, once what it wrote is safe."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfcheck.agent.written import TooManyFiles, places_named, written_since
from tfcheck.run.batch_size import Source, find_sources, narrow
from tfcheck.run.host import Host
from tfcheck.run.observed import Observed
from tfcheck.run.options import Overrides
from tfcheck.wording import size

MOST_RESTARTS = 3
MOST_FILES_SEARCHED = 2_000_000
SPARE_BYTES = 64 << 20
PRELOADED_SHARE = 0.7  # of the memory, full before any step
FIRST_STEPS = 3


class NoRestart(Exception):
    """Says why."""


def tell_batch_from_data(run: Observed, failure: dict[str, Any], overrides: Overrides) -> None:
    """TensorLayer defines a network by running it on a whole batch. That fails in set-up, but is no fixed cost."""
    shape = failure["shape"] or ()
    if len(shape) >= 3 and narrow(find_sources(run.modules, overrides), shape[:1]):
        failure["during"] = None


def may_cure_error(run: Observed) -> bool:
    failure = run.error and run.error["failure"]
    if not run.error or not failure or run.error["other_workers"]:
        return False
    return not failure.get("fixed") and failure["during"] in ("step", None)


def may_cure_kill(run: Observed, host: Host) -> bool:
    """Not for preloaded data, nor after a phase's first steps: that is a leak, which a restart would only repeat."""
    if host.at_first_step is None or host.at_first_step > PRELOADED_SHARE * (host.limit or 0):
        return False
    phase = run.phase
    if phase is None or phase["steps"] <= FIRST_STEPS:
        return True
    # A phase that ran to its end was followed by the first step of the next.
    return not phase["epochs_left"] and phase["step"] == (phase["steps_per_epoch"] or phase["expected_steps"])


def choose_source(run: Observed, failed_rows: int | None, overrides: Overrides, named: str | None) -> Source:
    """Never a guess: the number must be the batch that was seen, and be defined in one place."""
    sources = find_sources(run.modules, overrides)
    seen = run.batch_sizes or ([failed_rows] if failed_rows else [])
    # A replica sees its share of the batch.
    sizes = {each * factor for each in seen for factor in (1, run.replicas)}
    if named is not None:
        chosen = [source for source in sources if named in (source.where, f"{source.path}:{source.line}")]
        if len(chosen) != 1:
            raise NoRestart(f"--batch-at {named} is not where a batch size is defined. {_listed(sources)}")
        return chosen[0]
    chosen = narrow(sources, sizes)
    if len(chosen) == 1 and (chosen[0].is_code or chosen[0].path is None):
        return chosen[0]
    batch = f"the batch of {seen[0]}" if seen else "the batch size"
    if len(chosen) == 1:
        raise NoRestart(f"{batch} seems to come from a settings file. {_listed(chosen)}")
    raise NoRestart(f"{batch} could not be traced to one place. {_listed(chosen or sources)}".strip())


def keep_what_was_written(run: Observed, started: float, arguments: Sequence[str], record: Path, to: Path) -> bool:
    """Scripts overwrite or delete their checkpoints as they start. Returns whether there was anything to copy."""
    places = [os.getcwd(), *map(os.path.dirname, run.modules[:1]), *run.written_folders, *places_named(arguments)]
    try:
        paths = list(written_since(started, places, str(record), MOST_FILES_SEARCHED))
        needed, free = sum(map(os.path.getsize, paths)), shutil.disk_usage(record).free
        if paths and needed + SPARE_BYTES > free:
            raise NoRestart(f"a copy of what this attempt wrote needs {size(needed)}, and {size(free)} is free")
        here = Path.cwd().resolve()
        for path in map(Path, paths):
            copy = to / (path.relative_to(here) if here in path.parents else Path("elsewhere", *path.parts[1:]))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
    except TooManyFiles as error:
        raise NoRestart(f"there are too many files in {error} to find those that this attempt wrote") from None
    except OSError as error:
        raise NoRestart(f"what this attempt wrote could not be copied: {error}") from None
    return bool(paths)


def _listed(sources: Sequence[Source]) -> str:
    lines = [f"\n  --batch-at {source.where}    ({source.name} = {source.value})" for source in sources[:20]]
    return "To restart with a smaller one, name it:" + "".join(lines) if lines else ""
