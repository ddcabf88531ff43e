"""The rules about what only a live run can show. The others are shared with `tfcheck log`, in `training/`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tfcheck.findings import Finding, Severity
from tfcheck.run.observed import Observed
from tfcheck.wording import counted, duration


def recovered(recoveries: list[dict[str, Any]]) -> Iterator[Finding]:
    """One finding for the restarts and one for the replays, however many there were."""
    exact, approximate, restarted = (
        [each for each in recoveries if each["result"] == result] for result in ("exact", "approximate", "restarted")
    )
    if restarted:
        first, last = restarted[0], restarted[-1]
        yield Finding(
            "oom-recovered",
            Severity.WARNING,
            f"Memory ran out, and the script was restarted with a batch of {last['to']} in place of {first['from']}",
            "\n".join(map(describe_restart, restarted)),
            f"To keep this batch, set it to {last['to']} at {last['source']}. The effective batch has changed,\n"
            "and with it BatchNorm's statistics, the steps in an epoch and any schedule that counts steps.",
        )
    if exact and not approximate:
        yield Finding(
            "oom-recovered",
            Severity.NOTE,
            "Memory ran out, and the work was replayed in less, with the same batch and the same result",
            "\n".join(map(_replay, exact)),
            "None needed. Those steps now take somewhat longer; with more memory they would run as written.",
            where=exact[0]["failure"]["where"],
        )
    if approximate:
        yield Finding(
            "oom-recovered",
            Severity.WARNING,
            "Memory ran out, and the step was replayed in less, with an approximate result",
            "\n".join(_replay(each) for each in recoveries if each["result"] != "restarted"),
            "For the script's own result, use more memory or smaller inputs. `--on-oom exact` stops here instead.",
            where=approximate[0]["failure"]["where"],
        )


def describe_restart(restart: dict[str, Any]) -> str:
    lines = [restart["cause"], f"Batch {restart['from']} became {restart['to']}, at {restart['source']}."]
    if restart["step"]:
        lines.append(
            f"Unless the script resumes itself, it repeats the {counted(restart['step'], 'step')} that it had made."
        )
    if restart["kept"]:
        lines.append(f"What that attempt wrote was first copied to {restart['kept']}")
    return "\n".join(lines)


def _replay(recovery: dict[str, Any]) -> str:
    failure = recovery["failure"]
    when = f"At step {recovery['step']:,}" if failure["during"] == "step" else "In a forward-only call"
    networks = [f"  {name}: {done}" for name, done in recovery["networks"].items()]
    how = (
        "Activations are recomputed on the way back" if failure["during"] == "step" else "Dead activations are dropped"
    )
    reasons = [f"Approximate, because {reason}" for reason in recovery["reasons"]]
    return "\n".join([f"{when}: {failure['message']}", how, *networks, *reasons])


def nothing_saved(run: Observed, seconds: float) -> Iterator[Finding]:
    if run.nothing_saved:
        rescued = " This time, tfcheck kept them in a rescue checkpoint." if run.rescue else ""
        yield Finding(
            "nothing-saved",
            Severity.WARNING,
            "The script ended without saving what it trained",
            f"{counted(run.steps, 'step')} ran in {duration(seconds)}, and no file that could hold weights was written",
            f"Save after the last epoch, and not only at every tenth.{rescued}",
            paths=tuple(run.rescue["paths"]) if run.rescue else (),
        )


def ended_abruptly(ending: str, evidence: str) -> Finding:
    fix = "Read the last lines that the script printed. `tfcheck env` tries TensorFlow's import and ops on their own."
    return Finding("script-failed", Severity.ERROR, ending, evidence, fix)


def restart_failed(restart: dict[str, Any], unchanged: bool) -> Finding:
    outcome = "the first batch was no smaller" if unchanged else "the script trained no step"
    return Finding(
        "oom-gpu" if "GPU" in restart["cause"] else "oom-cpu",
        Severity.ERROR,
        "Memory ran out, and a restart with a smaller batch did not work",
        f"{describe_restart(restart)}\nThen {outcome}.",
        "Lower the batch size in the script, wherever else it is set or checked, or name its source with --batch-at.",
    )
