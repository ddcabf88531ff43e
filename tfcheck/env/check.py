"""`tfcheck env` as a function."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tfcheck.env import saved, summary
from tfcheck.env.collect import collect
from tfcheck.env.facts import EnvFacts
from tfcheck.env.probing import Measurements, run_probe
from tfcheck.env.remedies import remedy
from tfcheck.env.rules import judge, libraries
from tfcheck.findings import Finding, NotChecked, Report, Severity
from tfcheck.interpreter import choose_python


def check_env(
    python: str | None = None,
    *,
    quick: bool = False,
    allow_cpu: bool = False,
    save: str | os.PathLike[str] | None = None,
    against: str | os.PathLike[str] | None = None,
    timeout: float = 120.0,
    environ: Mapping[str, str] | None = None,
) -> Report:
    """Find the first broken link between `python` and a GPU that computes. Raises CannotCheck if that cannot be tried.

    `timeout` is in seconds, for each process that imports TensorFlow. `environ` defaults to this process's variables.
    """
    earlier = saved.load(Path(against)) if against else None
    if save:
        saved.refuse_other_file(Path(save))
    python = choose_python(python)
    facts = collect(python, os.environ if environ is None else environ, timeout)
    measured = Measurements()
    probed = not quick and facts.python.modules["tensorflow"] is not None
    # Called from a notebook whose own TensorFlow has reserved the card, a probe would find no room, and blame us.
    held_by_us = [card for card in facts.visible_cards if any(each.pid == os.getpid() for each in card.holders)]
    for card in held_by_us:
        probed, card.free_bytes = False, None
    if probed:
        measured = run_probe(facts, timeout, seeded=bool(save or against))
    findings = judge(facts, allow_cpu=allow_cpu)
    if probed and findings:
        findings = _with_fix_tried(findings, facts, timeout, allow_cpu)
    report = summary.report(facts, measured, findings, quick=quick or bool(held_by_us))
    if held_by_us:
        report.not_checked.append(NotChecked("GPU memory", "this process holds the card; restart it to try real ops"))
    if earlier:
        saved.compare(earlier, saved.snapshot(facts, measured), report)
    if save:
        saved.write(Path(save), saved.snapshot(facts, measured), report)
    return report


def _with_fix_tried(findings: list[Finding], facts: EnvFacts, timeout: float, allow_cpu: bool) -> list[Finding]:
    """Where the first finding's fix only changes variables, probe again with them, and say what came of it."""
    cause = findings[0]
    changes = remedy(cause.code, facts)
    if not changes or facts.gpu_computed:
        return findings
    environ = {name: value for name, value in {**facts.variables, **changes}.items() if value is not None}
    after = collect(facts.python.path or "python", environ, timeout)
    run_probe(after, timeout)
    remaining = next((each for each in judge(after) if each.severity is Severity.ERROR), None)
    if remaining is None:
        outcome = "it works, and the GPU computes."
    elif cause == libraries.library_shadowed(facts) and after.gpu_ops[-1:] == facts.gpu_ops[-1:]:
        # The other copies were only suspects, and the same failure without them clears them.
        for library in facts.libraries.values():
            library.spare = None
        return _with_fix_tried(judge(facts, allow_cpu=allow_cpu), facts, timeout, allow_cpu)
    elif remaining.message == cause.message:
        outcome = "it did not help."
    else:
        listed = "it works, and TensorFlow lists the GPU" if after.gpu_listed else "it removes this cause"
        outcome = f"{listed}. Run tfcheck env again for the next one: {remaining.message}."
    return [replace(cause, fix=f"{cause.fix}\nTried in a second probe: {outcome}"), *findings[1:]]
