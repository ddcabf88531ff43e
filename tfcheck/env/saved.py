"""Saving an environment, and comparing with one saved earlier. The file names no path, user or host."""

from __future__ import annotations

import contextlib
import json
import math
import re
from pathlib import Path
from typing import Any

from tfcheck.env.changes import SAVED_PACKAGES, SAVED_VARIABLES, Snapshot, changes_between, env_changed
from tfcheck.env.facts import EnvFacts, dotted
from tfcheck.env.probing import Measurements
from tfcheck.files import write_atomically
from tfcheck.findings import CannotCheck, NotChecked, Report, Section

KIND = "tfcheck environment"
FORMAT = 1
LARGEST_BYTES = 2**20
TEXT_PARTS = ("machine", "packages", "variables", "settings")


def snapshot(facts: EnvFacts, measured: Measurements) -> Snapshot:
    machine = {
        "TensorFlow": facts.build.version,
        "Python": facts.python.version,
        "system": f"{facts.host.system} {facts.host.processor}",
        "device": ("GPU" if facts.gpu_computed else "CPU") if facts.imported else None,
        "GPU": ", ".join(card.name or "?" for card in facts.visible_cards) or "none",
        "CUDA": dotted(facts.build.cuda),
        "cuDNN": dotted(facts.cudnn_loaded),
        "driver": facts.driver.version,
    }
    variables = {name: facts.variables[name] for name in SAVED_VARIABLES if name in facts.variables}
    return {
        "machine": {name: value for name, value in machine.items() if value},
        "packages": {name: facts.python.packages[name] for name in SAVED_PACKAGES if name in facts.python.packages},
        "variables": {name: _without_paths(value) for name, value in variables.items()},
        "settings": {name: str(value) for name, value in measured.settings.items()},
        "results": {
            name: [value if math.isfinite(value) else None for value in values]
            for name, values in measured.seeded.items()
        },
    }


def _without_paths(flags: str) -> str:
    return re.sub(r"""("[^"]*|'[^']*|[^\s=]*)[/\\].*?(?=\s+--|$)""", "PATH", flags, flags=re.DOTALL)


def refuse_other_file(path: Path) -> None:
    """Before the check, so that a mistyped name costs neither the file nor the wait."""
    if not path.parent.is_dir():
        raise CannotCheck(f"--save {path}: the folder {path.parent} does not exist.")
    # An empty file is what mktemp leaves, and holds nothing to lose.
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    with contextlib.suppress(ValueError):
        if path.is_file() and _document(path):
            return
    raise CannotCheck(f"--save {path}: it exists and is not a saved environment, so it stays. Choose another name.")


def write(path: Path, now: Snapshot, report: Report) -> None:
    refuse_other_file(path)
    write_atomically(path.resolve(), json.dumps({"kind": KIND, "format": FORMAT, **now}, indent=1).encode() + b"\n")
    report.sections.append(Section("Saved", (f"{path}; compare with: tfcheck env --against {path}",)))


def load(path: Path) -> Snapshot:
    try:
        document = _document(path)
    except ValueError as error:
        raise CannotCheck(f"--against {path}: this is not a file as `tfcheck env --save` writes it; {error}.") from None
    if document.get("format") != FORMAT:
        raise CannotCheck(f"--against {path}: its format is {document.get('format')!r}. Upgrade tfcheck to read it.")
    parts = {name: document.get(name) for name in (*TEXT_PARTS, "results")}
    for name, part in parts.items():
        is_sound = _is_samples if name == "results" else lambda value: isinstance(value, str)
        if not isinstance(part, dict) or not all(map(is_sound, part.values())):
            raise CannotCheck(f'--against {path}: its "{name}" part is damaged. Save it again.')
    return {name: document[name] for name in parts}


def compare(earlier: Snapshot, now: Snapshot, report: Report) -> None:
    changes = changes_between(earlier, now)
    report.facts["changes"] = [change._asdict() for change in changes]
    if finding := env_changed(changes):
        report.findings.append(finding)
    else:
        report.sections.append(Section("Compared", ("nothing has changed since the saved environment",)))
    if not (earlier["results"] and now["results"]):
        report.not_checked.append(NotChecked("seeded results and settings", "one of the two checks ran no ops"))


def _is_samples(values: Any) -> bool:
    return isinstance(values, list) and all(
        value is None or (isinstance(value, (int, float)) and abs(value) < 1e300) for value in values
    )


def _document(path: Path) -> dict[str, Any]:
    """Raises ValueError, with the reason, if it is not a saved environment."""
    with path.open("rb") as file:
        content = file.read(LARGEST_BYTES)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise ValueError(f'its "kind" is not "{KIND}"')
    return document
