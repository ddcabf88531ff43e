"""The last links: a GPU that has room, computes, and agrees with the CPU."""

from __future__ import annotations

from tfcheck.env.commands import pip, set_variables
from tfcheck.env.facts import Card, EnvFacts, Sign
from tfcheck.env.rules.wording import error, install_libraries, lines, remedy_text, tensorflow, warning
from tfcheck.findings import Finding
from tfcheck.wording import size

# TF32 keeps 10 bits of each factor, which leaves differences near 1e-3 of the largest value.
TOLERANCE = 1e-2
# A CUDA context with cuDNN and cuBLAS takes several hundred MiB before the first tensor.
LEAST_FREE_BYTES = 2**30


def gpu_full(facts: EnvFacts) -> Finding | None:
    card = _busy_card(facts)
    if card is None or facts.gpu_computed or (card.free_bytes or 0) >= LEAST_FREE_BYTES:
        return None
    return error("gpu-busy", f"Other processes hold the memory of {card.name}", _usage(card), _make_room(card, facts))


def gpu_shared(facts: EnvFacts) -> Finding | None:
    card = _busy_card(facts)
    if card is None:
        return None
    message = f"Other processes hold most of the memory of {card.name}"
    return warning("gpu-busy", message, _usage(card), _make_room(card, facts))


def cudnn_fails(facts: EnvFacts) -> Finding | None:
    if Sign.CUDNN_FAILED not in facts.said or facts.gpu_computed:
        return None
    # In a training run that has filled the card, this is one more symptom of that.
    if Sign.OUT_OF_MEMORY in facts.said and not facts.ops:
        return None
    lead = "Most often TensorFlow has reserved the memory that they need. Let it take memory as it goes:"
    return error(
        "cudnn-init-failed",
        "cuDNN or cuBLAS cannot start on the GPU",
        facts.said[Sign.CUDNN_FAILED],
        remedy_text("cudnn-init-failed", facts, lead)
        or lines("Close other programs that use the GPU, or install the libraries again:", _reinstall(facts)),
    )


def gpu_op_failed(facts: EnvFacts) -> Finding | None:
    for op in facts.gpu_ops:
        if op.error or op.ran_on != op.device:
            slow = "The driver may still be compiling kernels for the card: allow more time with --timeout."
            return error(
                "gpu-op-failed",
                f"{tensorflow(facts)} lists {op.device}, but cannot compute on it",
                f"{op.name}: {op.error or f'it ran on {op.ran_on}'}",
                lines(
                    slow if "did not finish" in (op.error or "") else None,
                    "See that `nvidia-smi` works, and reboot. If it stays, install the libraries again:",
                    _reinstall(facts),
                ),
            )
    return None


def gpu_result_wrong(facts: EnvFacts) -> Finding | None:
    wrong = [op for op in facts.gpu_ops if op.difference is not None and not op.difference <= TOLERANCE]
    if not wrong:
        return None
    if "tensorflow-metal" in facts.python.packages:
        fix = lines("Train without the plugin:", pip(facts, "uninstall", "tensorflow-metal"))
    else:
        fix = lines("Do not train on it. Undo any overclocking, and install the libraries again:", _reinstall(facts))
    differences = (f"{op.name} on {op.device} is off by {op.difference:.2g} of its largest value" for op in wrong)
    evidence = lines(*differences, f"Rounding, TF32 included, explains up to {TOLERANCE}")
    return error("gpu-result-wrong", "The GPU's results differ from the CPU's", evidence, fix)


def channels_first_on_cpu(facts: EnvFacts) -> Finding | None:
    if Sign.NCHW_ON_CPU not in facts.said:
        return None
    return error(
        "nchw-on-cpu",
        "A channels-first network is running on the CPU, which lacks kernels for that layout",
        facts.said[Sign.NCHW_ON_CPU],
        "Get the GPU working (`tfcheck env` says how), or change every layer, and the data, to channels_last.",
    )


def no_gpu_listed(facts: EnvFacts) -> Finding | None:
    if facts.gpu_listed or (facts.gpu_listed is None and Sign.NO_GPU not in facts.said):
        return None
    if facts.imported:
        fix = lines("See what TensorFlow says as it looks:", set_variables(facts, {"TF_CPP_MAX_VLOG_LEVEL": "1"}))
    else:
        fix = "Run `tfcheck env` on that machine: it finds the reason."
    evidence = facts.said.get(Sign.NO_GPU, "Its list of GPUs is empty")
    return error("gpu-not-visible", f"{tensorflow(facts)} sees no GPU", evidence, fix)


def _is_busy(card: Card) -> bool:
    return card.free_bytes is not None and card.free_bytes < (card.total_bytes or 0) / 2


def _busy_card(facts: EnvFacts) -> Card | None:
    """A script trains on the first card unless it says otherwise, so the others count only if they failed."""
    failed = {op.device for op in facts.gpu_ops if op.error}
    used = (card for index, card in enumerate(facts.visible_cards) if index == 0 or f"GPU:{index}" in failed)
    return next(filter(_is_busy, used), None)


def _usage(card: Card) -> str:
    return lines(
        f"{size(card.free_bytes or 0)} of {size(card.total_bytes or 0)} is free",
        *(
            f"{each.name or 'A process'} (pid {each.pid}) holds {size(each.used_bytes) if each.used_bytes else 'some'}"
            for each in card.holders
        ),
    )


def _make_room(card: Card, facts: EnvFacts) -> str:
    idle = next((each.uuid for each in facts.visible_cards if each.free_bytes and not _is_busy(each)), None)
    return lines(
        f"End {'that process' if card.holders else 'what `nvidia-smi` lists'} if it is yours, or wait for it. "
        "An idle notebook keeps its memory until its kernel stops.",
        idle and f"Or use a free card:\n{set_variables(facts, {'CUDA_VISIBLE_DEVICES': idle})}",
    )


def _reinstall(facts: EnvFacts) -> str:
    return install_libraries(facts, "--force-reinstall")
