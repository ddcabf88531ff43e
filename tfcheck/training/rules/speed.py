"""Time that goes to something other than training."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from tfcheck.findings import Finding, Severity
from tfcheck.training.facts import InputWait, Retracing, TrainingFacts
from tfcheck.training.names import Kind, kind_of
from tfcheck.wording import counted, duration

# TensorFlow's own warning comes at 5 traces in the last 10 or so calls.
TRACES = 5
STARVED_SHARE = 0.2
STARVED_STEPS = 5
WARM_UP_STEPS = 100
# Handing over a ready batch takes up to about this long, however good the pipeline.
HANDOVER_SECONDS = 0.002
PRECUT = "Cut large images into patches once, so that no step decodes a whole 2K PNG for one small crop."


def ops_on_cpu(facts: TrainingFacts) -> Iterator[Finding]:
    placement = facts.placement
    if placement is None or not placement.on_cpu:
        return
    yield Finding(
        "ops-on-cpu",
        Severity.WARNING if placement.on_gpu else Severity.ERROR,
        f"TensorFlow has a GPU, but {'part of ' if placement.on_gpu else ''}the training runs on the CPU",
        f"On the CPU: {', '.join(placement.on_cpu)}",
        "Remove the tf.device('/cpu:0') scope around the model or its step, or the call that hides the GPU from it.",
        where=placement.where,
    )


def retracing(facts: TrainingFacts) -> Iterator[Finding]:
    often = [each for each in facts.retracing if each.traces >= TRACES and 4 * each.traces >= each.calls]
    if not often:
        return
    worst = max(often, key=_is_training)
    evidence = f"{worst.function} was traced {worst.traces:,} times in {counted(worst.calls, 'call')}"
    yield Finding(
        "retracing",
        Severity.WARNING if _is_training(worst) else Severity.NOTE,
        "The training step is traced again and again, which is slow and leaks memory"
        if _is_training(worst)
        else "A function is traced again for each new input, which matters only if the training step calls it",
        evidence + (f"\n{worst.cause}" if worst.cause else ""),
        "Pass tensors, not Python numbers (tf.constant(step)). Give tf.function an input_signature with None for the "
        "sides that vary, and create the function or call compile() once, outside the loop.",
        where=worst.where,
    )


def _is_training(each: Retracing) -> bool:
    if each.training is not None:
        return each.training
    # An optimizer's own update is traced once for each variable, and rightly.
    elsewhere = "predict|test|valid|val_|eval|infer|_update_step_xla"
    name = each.function.replace("TensorFlowTrainer", "")
    return bool(re.search("train|step|update|optimi|grad|fit", name, re.I)) and not re.search(elsewhere, name, re.I)


def input_starved(facts: TrainingFacts) -> Iterator[Finding]:
    wait = facts.input_wait or _printed_wait(facts)
    if (
        wait is None
        or (facts.input_wait and wait.steps < STARVED_STEPS)
        or wait.wait_seconds < HANDOVER_SECONDS * wait.steps
    ):
        return
    share = wait.wait_seconds / (wait.wait_seconds + wait.compute_seconds)
    if share < STARVED_SHARE:
        return
    evidence = (
        f"Over {counted(wait.steps, 'step')}, each waited {duration(wait.wait_seconds / wait.steps)} for its batch "
        f"and computed for {duration(wait.compute_seconds / wait.steps)}"
    )
    if wait.gpu_use is not None:
        evidence += f"; the GPU was {wait.gpu_use:.0%} busy"
    message = f"Training waits for data {share:.0%} of the time"
    yield Finding("input-starved", Severity.WARNING, message, evidence, f"{_pipeline_fix(wait)}\n{PRECUT}")


def _pipeline_fix(wait: InputWait) -> str:
    if wait.pipeline == "python":
        return (
            "Load several batches at once, in the background: a tf.data map with num_parallel_calls, then prefetch(2)."
        )
    if wait.pipeline == "sequence":
        return "Give the Sequence workers: workers=4 in fit() on Keras 2, or in its constructor on Keras 3."
    if wait.pipeline == "generator" and wait.parallel_map is not False:
        return "from_generator runs in one thread: yield file names, decode them in a parallel map, and prefetch(2)."
    changes = [
        change
        for change, made in (
            ("pass num_parallel_calls=tf.data.AUTOTUNE to map()", wait.parallel_map),
            ("end the pipeline with prefetch(2)", wait.prefetched),
        )
        if not made
    ]
    if changes:
        generator = " from_generator runs in one thread, so leave the work to the map." * (wait.pipeline == "generator")
        return f"In tf.data, {' and '.join(changes)}.{generator}"
    if wait.cached:
        return "Move the slow stage before cache(), or give the job more cores."
    return "Keep the images on a local disk, or cache() them."


def _printed_wait(facts: TrainingFacts) -> InputWait | None:
    """From times that the script prints itself. The first readings are warm-up."""
    names = {kind_of(name): name for name in reversed(facts.series)}
    if Kind.WAIT_TIME not in names or Kind.STEP_TIME not in names:
        return None
    waits, totals = facts.series[names[Kind.WAIT_TIME]], dict(facts.series[names[Kind.STEP_TIME]].points)
    points = [point for at, point in enumerate(waits.points) if at >= 2 or point.step > WARM_UP_STEPS]
    pairs = [(wait, totals[step]) for step, wait in points if step in totals]
    pairs = [(wait, total) for wait, total in pairs if 0 <= wait < math.inf and 0 <= total < math.inf]
    is_plain = facts.fills_excerpt(waits, points, 3) and all(2 * wait >= total for wait, total in pairs)
    if len(pairs) < (3 if is_plain else STARVED_STEPS):
        return None
    # A script that prints once an epoch, at its first batch, shows a wait that the other steps do not have.
    if sum(wait >= STARVED_SHARE * total for wait, total in pairs) * 3 < len(pairs):
        return None
    waited, timed = sum(wait for wait, _ in pairs), sum(total for _, total in pairs)
    apart = re.match("compute|gpu|model", names[Kind.STEP_TIME]) or any(wait > total for wait, total in pairs)
    return InputWait(waited, timed if apart else timed - waited, len(pairs))
