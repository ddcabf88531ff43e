"""From the messages in a log to findings. `tfcheck log` and `tfcheck run` both come here."""

from __future__ import annotations

from dataclasses import replace

from tfcheck.env.facts import EnvFacts
from tfcheck.env.rules import judge as judge_environment
from tfcheck.findings import Finding, Severity
from tfcheck.logs import notices
from tfcheck.logs.causes import likely_cause, named_causes
from tfcheck.logs.machine import read_environment
from tfcheck.logs.memory import KERNEL_DIED, read_kill, read_out_of_memory, read_refusal
from tfcheck.logs.ran_out import input_ran_out
from tfcheck.logs.shapes import shape_causes
from tfcheck.logs.text import LogText, cleaned
from tfcheck.logs.tracebacks import cut_off_failure, last_failure, user_frame
from tfcheck.training.facts import TrainingFacts
from tfcheck.training.rules import judge as judge_training

LONGEST_TEXT = 2**20
_CRASHES = (
    "segmentation fault",
    "illegal (?:hardware )?instruction",
    "core dumped",
    "fatal python error",
    "check failed: ",
    "exit code -10737",
    *KERNEL_DIED,
)
# Whatever exception comes after one of these follows from it.
_FATAL = {"oom-gpu", "oom-cpu", "oom-validation", "oom-fixed-cost", "empty-dataset", "numpy-abi-mismatch"}
_NO_GPU = {
    "driver-missing",
    "gpu-hidden",
    "gpu-not-visible",
    "cpu-only-build",
    "windows-native-gpu",
    "cuda-library-missing",
}
# These follow from a broken GPU stack, whatever their words.
_GPU_SYMPTOMS = ("InternalError", "UnknownError", "FailedPreconditionError", "UnimplementedError", "XlaRuntimeError")
_GPU_WORDS = ("gpu", "cuda", "cudnn", "nvidia", "nvml", "nccl")


def explain(text: str) -> list[Finding]:
    """The cause of a traceback or error text. An exception that no rule knows is `script-failed`."""
    log = LogText(cleaned(text[-LONGEST_TEXT:]))
    return judge_log(log, TrainingFacts(ended=True), read_environment(log))


def judge_log(log: LogText, facts: TrainingFacts, environment: EnvFacts) -> list[Finding]:
    """Causes come before what they lead to: the environment, the errors, then the health of the run."""
    findings = _known_causes(log, facts, environment)
    ending = _ending(log, findings)
    return [*findings, ending] if ending else findings


def _known_causes(log: LogText, facts: TrainingFacts, environment: EnvFacts) -> list[Finding]:
    machine = judge_environment(environment)
    _add_messages(facts, log, environment, machine)
    named = list(named_causes(log))
    if any(finding.code in ("numpy-abi-mismatch", "import-failed") for finding in machine):
        named = [finding for finding in named if finding.code != "removed-api"]
    shapes = [each for each in shape_causes(log) if all(each.evidence != other.evidence for other in named)]
    findings = [*machine, *named, *shapes, *input_ran_out(log), *judge_training(facts)]
    codes = [finding.code for finding in findings]
    # Keras also says that empty data ran out.
    explained = {"input-ran-out"} if "empty-dataset" in codes else set()
    return [each for at, each in enumerate(findings) if each.code not in explained and each.code not in codes[:at]]


def _add_messages(facts: TrainingFacts, log: LogText, environment: EnvFacts, machine: list[Finding]) -> None:
    failure = last_failure(log)
    oom = read_out_of_memory(log, failure)
    if (
        not oom
        and not machine
        and (failure is None or failure.name in (*_GPU_SYMPTOMS, "RuntimeError", "OutOfMemoryError"))
    ):
        oom = read_refusal(log)
    if oom and oom.device is None and (environment.gpu_listed or any(each.code in _NO_GPU for each in machine)):
        oom = replace(oom, device="GPU:0" if environment.gpu_listed else "CPU:0")
    facts.out_of_memory = oom
    facts.host_memory = read_kill(log, trained=bool(facts.series) or None)
    facts.non_finite = notices.read_non_finite(log)
    facts.frozen = notices.read_frozen(log)
    facts.retracing = notices.read_retracing(log)
    facts.placement = notices.read_placement(log) if environment.gpu_listed else None


def _ending(log: LogText, findings: list[Finding]) -> Finding | None:
    """What ended the run, if no finding says so yet."""
    errors = {finding.code for finding in findings if finding.severity is Severity.ERROR}
    failure = last_failure(log)
    if failure is None:
        return None if errors else _crash(log) or (None if findings else _cut_off(log) or notices.last_warning(log))
    if failure.name == "KeyboardInterrupt":
        return None
    alone = LogText(log.text[failure.start :])
    own = _known_causes(alone, TrainingFacts(ended=True), read_environment(alone))
    own = [finding for finding in own if finding.severity is Severity.ERROR]
    # The environment's rules stop at the missing GPU, and the user wants to know about the layout error too.
    layout = next((finding for finding in own if finding.code == "nchw-on-cpu" and finding.code not in errors), None)
    blames_gpu = failure.name in _GPU_SYMPTOMS or (errors & _NO_GPU and log.near(failure.hit, *_GPU_WORDS, after=200))
    if own or errors & _FATAL or (errors and blames_gpu):
        return layout
    # IPython's heading is all that is left of this one, so nothing says that it is another fault.
    if errors and log.text.startswith(" Traceback", failure.hit.end):
        return None
    likely = likely_cause(log, failure)
    if likely:
        return None if likely.code in errors else likely
    return Finding(
        "script-failed",
        Severity.ERROR,
        f"The script ended with {failure.name}, for a reason that tfcheck does not know",
        log.quote(failure.hit),
        "Start from the last line of your own code in the traceback.",
        where=user_frame(log, failure.hit),
    )


def _crash(log: LogText) -> Finding | None:
    hit = log.find(*_CRASHES)
    fix = "Run `tfcheck env`: it tries the import and real ops in a process of their own."
    return hit and Finding("script-failed", Severity.ERROR, "The process crashed", log.quote(hit), fix)


def _cut_off(log: LogText) -> Finding | None:
    hit = cut_off_failure(log)
    fix = "A traceback's last line names the error. Save all of the output: python train.py > train.log 2>&1"
    return hit and Finding("script-failed", Severity.ERROR, "The log stops inside an error", log.quote(hit), fix)
