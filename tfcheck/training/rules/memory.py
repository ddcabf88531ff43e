"""Memory that ran out, or is about to."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

from tfcheck.findings import Finding, Severity
from tfcheck.training.facts import HostMemory, OutOfMemory, TrainingFacts
from tfcheck.wording import size

# With the weights, their gradients and the slots above this share, no batch has room.
FIXED_SHARE = 0.9
# Training crops are square and rarely above 512; whole images are neither.
LARGEST_CROP = 512
NEARLY_FULL = 0.9
GROWTH_FROM = 0.5
SWAP_BYTES = 256 * 2**20
LOAD_PER_BATCH = (
    "Load images per batch, as uint8 until they are cropped (DIV2K preloaded takes about 6.7 GB, and four times "
    "that as float32). Shuffle file names, not decoded images, and keep prefetch at 2."
)
STOP_THE_LEAK = (
    "Look for what is kept at each step: tensors appended to a list (keep float(loss)), a cache() of decoded images, "
    "or fit() and predict() called in a loop (call model(x) inside one tf.function)."
)


def out_of_memory(facts: TrainingFacts) -> Iterator[Finding]:
    oom = facts.out_of_memory
    if oom is None:
        return
    on_host = oom.during == "input" or (oom.device or "").startswith("CPU")
    memory = "Host memory" if on_host else "GPU memory" if oom.device else "Memory"
    if oom.during == "input":
        code, message, fix = "oom-cpu", "Host memory ran out while loading data", LOAD_PER_BATCH
    elif _is_whole_array_copy(oom):
        code, message = "oom-gpu", "GPU memory ran out while an input was copied to it"
        fix = (
            "If whole arrays are passed to fit() or made into tensors, feed them batch by batch from a generator or a "
            "Sequence: a smaller batch is then no cure. Otherwise lower the batch, and see nvidia-smi for other users."
        )
    elif _is_fixed_cost(oom):
        code, message = "oom-fixed-cost", f"{memory} ran out on a cost that no batch size changes"
        fix = (
            "Make the weights smaller: load VGG without its top (include_top=False), and pool or crop smaller before a "
            "Dense layer that follows Flatten.\nFeed data per batch, not as one tensor. "
            "See nvidia-smi for another process on the card. A smaller batch will not help."
        )
    elif _is_validation(oom):
        code, message = "oom-validation", f"{memory} ran out in validation or prediction, not in a training step"
        fix = (
            "Validate on crops or overlapping tiles, and pass fewer images to each call. "
            "Lowering the training batch changes nothing."
        )
    else:
        code = "oom-cpu" if on_host else "oom-gpu"
        message = f"{memory} ran out" + (f" at {oom.place}" if oom.place else "")
        smaller = "the batch or the crop: memory grows with batch times crop area (`tfcheck plan` converts both)."
        if oom.batch == 1:
            smaller = "the crop, or make the networks narrower: the batch is already 1."
        fix = f"Lower {smaller}"
        if oom.not_recovered_because is None:
            fix = f"`tfcheck run` replays such a step in less memory, with the same batch.\nOr lower {smaller}"
    if on_host and oom.during != "input" and oom.gpu_idle is not False:
        fix = (
            "The GPU is idle: get TensorFlow to use it first (`tfcheck env` says how)."
            if oom.gpu_idle
            else "This ran on the CPU. If the machine has a GPU, get TensorFlow to use it first (`tfcheck env`)."
        ) + f"\n{fix}"
    yield Finding(code, Severity.ERROR, message, _oom_evidence(oom), fix, where=oom.where)


def _is_whole_array_copy(oom: OutOfMemory) -> bool:
    return "dst tensor is not initialized" in oom.message.lower() and oom.during != "forward"


def _is_fixed_cost(oom: OutOfMemory) -> bool:
    if oom.during == "setup":
        return True
    if oom.limit_bytes and oom.weight_bytes:
        gradient_bytes = oom.weight_bytes if oom.during == "step" else 0
        return oom.weight_bytes + gradient_bytes + (oom.slot_bytes or 0) > FIXED_SHARE * oom.limit_bytes
    shape = oom.shape or ()
    is_dense_kernel = len(shape) == 2 and shape[0] >= 4096 and shape[1] >= 256 and shape[0] != oom.batch
    is_conv_kernel = len(shape) == 4 and shape[0] == shape[1] <= 9 and min(shape[2:]) >= 32
    return is_dense_kernel or is_conv_kernel


def _is_validation(oom: OutOfMemory) -> bool:
    if oom.during is not None or oom.shape is None or len(oom.shape) != 4 or oom.shape[0] != 1:
        return oom.during == "forward"
    # Channels come first or last, and are a round number where an image's sides seldom are.
    _, first, middle, last = oom.shape
    channels_first = first & (first - 1) == 0 and last & (last - 1) != 0 and last != 3
    height, width = (middle, last) if channels_first or first < last == middle else (first, middle)
    return max(height, width) > LARGEST_CROP or (height != width and min(height, width) > 128)


def _oom_evidence(oom: OutOfMemory) -> str:
    sizes = [
        f"{label} {size(amount)}"
        for label, amount in (
            ("asked for", oom.requested_bytes),
            ("in use", oom.in_use_bytes),
            ("limit", oom.limit_bytes),
            ("weights", oom.weight_bytes),
            ("optimizer slots", oom.slot_bytes),
        )
        if amount
    ]
    reason = oom.not_recovered_because and f"Not recovered: {oom.not_recovered_because}"
    return "\n".join(filter(None, [oom.message, ", ".join(sizes), reason])) or "An allocation failed"


def host_memory(facts: TrainingFacts) -> Iterator[Finding]:
    host = facts.host_memory
    if host is None:
        return
    growth = _growth_per_step(host)
    held = host.peak_bytes and f"The process held {size(host.peak_bytes)}"
    if held and host.limit_bytes:
        held += f" of {size(host.limit_bytes)}"
    grows = growth and f"It grows by {size(growth)} a step"
    swapped = host.swapped_bytes and f"{size(host.swapped_bytes)} of it is in swap"
    evidence = "\n".join(line for line in (host.killed, held, grows, swapped, *host.signs) if line)
    fix = STOP_THE_LEAK if growth else LOAD_PER_BATCH
    if not growth and host.before_training is False:
        fix += f"\n{STOP_THE_LEAK}"
    if host.killed:
        message = "The process was killed" + (" for" if host.certain else ", most likely for") + " lack of host memory"
        if not host.certain:
            fix += "\nOn Linux, `dmesg | grep -i 'killed process'` confirms it."
        yield Finding("host-memory-killed", Severity.ERROR, message, evidence, fix)
    elif danger := _danger(host, growth):
        yield Finding("host-memory-killed", Severity.WARNING, danger, evidence or danger, fix)


def _danger(host: HostMemory, growth: float | None) -> str | None:
    now = host.resident.recent[-1].value if host.resident and host.resident.count else host.peak_bytes
    if not now or not host.limit_bytes:
        return None
    share = now / host.limit_bytes
    if growth and share >= GROWTH_FROM:
        return f"Host memory is growing, and will be full in about {max(host.limit_bytes - now, 0) / growth:,.0f} steps"
    # Idle pages go to swap on a healthy machine too, so swap counts only when memory is short.
    if (host.swapped_bytes or 0) >= SWAP_BYTES and share >= GROWTH_FROM:
        return "The process is swapping, which slows each step and often ends in a kill"
    return "Host memory is nearly full, and the system may kill the process" if share >= NEARLY_FULL else None


def _growth_per_step(host: HostMemory) -> float | None:
    """Bytes a step, if each of the last four fifths of the run held clearly more than the one before."""
    points = host.resident.points if host.resident else []
    fifth = len(points) // 5
    if fifth < 2:
        return None
    parts = [points[len(points) - fifth * back :][:fifth] for back in (4, 3, 2, 1)]
    levels = [median(point.value for point in part) for part in parts]
    rises = [after - before for before, after in zip(levels, levels[1:])]
    steps = parts[-1][0].step - parts[0][0].step
    # A cache that fills and then holds, or a new phase, is one rise and not three alike.
    if steps <= 0 or min(rises) < max(0.005 * levels[-1], 0.3 * max(rises)):
        return None
    return sum(rises) / steps
