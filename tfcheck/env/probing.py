"""Runs the probe in the user's interpreter, and adds what happened to the facts."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfcheck.env.children import Child, json_lines
from tfcheck.env.facts import EnvFacts, Op
from tfcheck.env.messages import read_messages
from tfcheck.interpreter import agent_command

# TensorFlow names the library that it cannot load only when asked to.
TALKATIVE = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1", "KERAS_BACKEND": "tensorflow"}


@dataclass
class Measurements:
    """What the probe measures that no rule judges."""

    convolution_seconds: dict[str, float] = field(default_factory=dict)  # by device
    settings: dict[str, Any] = field(default_factory=dict)
    seeded: dict[str, list[float]] = field(default_factory=dict)


def run_probe(facts: EnvFacts, timeout: float, *, seeded: bool = False) -> Measurements:
    with tempfile.TemporaryDirectory(prefix="tfcheck-") as folder:
        events = Path(folder, "events")
        events.touch()
        command = agent_command(facts.python.path or "python", "probe", str(events), *["--seeded"] * seeded)
        child = Child(command, _probe_environment(facts)).finish(timeout)
        recorded = json_lines(events.read_text(encoding="utf-8"))
    ending = f"did not finish in {timeout:g} s" if child.status is None else child.ending
    return read_probe(facts, recorded, child.stderr, ending)


def _probe_environment(facts: EnvFacts) -> Mapping[str, str]:
    # TensorFlow reserves all free memory, which is part of the test, but could end someone's training on that card.
    shared = any(card.holders or (card.free_bytes or 0) < 0.9 * (card.total_bytes or 0) for card in facts.visible_cards)
    return {**facts.variables, **TALKATIVE, **({"TF_FORCE_GPU_ALLOW_GROWTH": "true"} if shared else {})}


def read_probe(facts: EnvFacts, events: list[dict[str, Any]], stderr: str, ending: str) -> Measurements:
    measured = Measurements()
    running: Op | None = None
    for event in events:
        if "op" in event:
            running = Op(event["op"], event["device"])
        elif running and ("ran_on" in event or "error" in event):
            facts.ops.append(Op(running.name, running.device, **event))
            running = None
        elif "started" in event:
            running = None
        elif "imported" in event:
            facts.imported, facts.build.version = True, event["imported"]
        elif "import_error" in event:
            facts.imported, facts.import_error = False, event["import_error"]
        elif "listed" in event:
            facts.gpu_listed = bool(event["listed"])
        elif "timed" in event:
            measured.convolution_seconds[event["timed"]] = event["seconds"]
        elif "seeded" in event:
            measured.settings, measured.seeded = event["settings"], event["seeded"]
    last_words = stderr.strip().rpartition("\n")[2][:400]
    death = f"{ending}. Its last words: {last_words}" if last_words else ending
    if facts.imported is None:
        facts.imported, facts.import_error = False, f"The import {death}"
    elif running:
        running.error = f"The process {death}"
        facts.ops.append(running)
    read_messages("\n".join([stderr, *(op.error for op in facts.ops if op.error)]), facts)
    return measured
