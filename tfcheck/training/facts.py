"""The facts about a training run. Each is optional: None means not measured."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tfcheck.training.names import kind_of
from tfcheck.training.series import Point, Series

MOST_SERIES = 64
USUAL_EPOCH_STEPS = 50  # DIV2K at batch 16
# A few readings are evidence only if they span three such epochs.
EXCERPT_READINGS = 4
EXCERPT_STEPS = 3 * USUAL_EPOCH_STEPS


@dataclass(frozen=True)
class OutOfMemory:
    """An allocation failure that was not recovered. The first four fields are those of `read_oom`."""

    device: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    requested_bytes: int | None = None
    message: str = ""  # the line that says so
    during: Literal["step", "forward", "setup", "input"] | None = None
    where: str | None = None  # "train.py:88"
    place: str | None = None  # "the first step of phase 2"
    batch: int | None = None
    weight_bytes: int | None = None
    slot_bytes: int | None = None  # the optimizers' variables
    limit_bytes: int | None = None  # the allocator's
    in_use_bytes: int | None = None
    not_recovered_because: str | None = None
    gpu_idle: bool | None = None  # the machine has a GPU that the training did not use


@dataclass(frozen=True)
class HostMemory:
    killed: str | None = None  # the evidence that the process was killed for memory
    certain: bool = True  # False where a person's `kill -9` would look the same
    peak_bytes: int | None = None
    limit_bytes: int | None = None  # the most that this process can hold
    resident: Series | None = None  # bytes, by step
    swapped_bytes: int | None = None  # of this process
    before_training: bool | None = None  # no step had run
    signs: tuple[str, ...] = ()  # lines that show what filled it


@dataclass(frozen=True)
class NonFinite:
    """Seen directly in weights or gradients, or reported by TensorFlow. `record` notices printed losses by itself."""

    what: str = "weights"
    step: int | None = None
    network: str | None = None
    evidence: str | None = None
    is_exact: bool = True  # or else `step` is only the latest that it can have been
    save_prevented: str | None = None  # the checkpoint that was about to be overwritten


FrozenReason = Literal[
    "zero-rate",
    "no-gradients",
    "zero-gradients",
    "coasting",
    "undone",
    "skipped",
    "not-trainable",
    "rebuilt",
    "not-updated",
    "left-out",
]


@dataclass(frozen=True)
class FrozenWeights:
    network: str | None = None
    step: int | None = None  # the last at which it changed; None if it never did
    reason: FrozenReason | None = None
    just_before: str | None = None  # "the save to g.h5"
    evidence: str | None = None
    where: str | None = None


@dataclass(frozen=True)
class Batch:
    """A real one: the least and greatest pixel of each side, and how many of its pairs show different pictures."""

    lr: tuple[float, float]
    hr: tuple[float, float]
    compared: int = 0
    unlike: int = 0
    is_swapped: bool = False  # one side is RGB and the other BGR


@dataclass(frozen=True)
class PsnrCall:
    max_val: float
    peak: float | None = None  # the largest pixel of the reference images
    low: float | None = None  # and the smallest
    where: str | None = None


@dataclass(frozen=True)
class Retracing:
    function: str
    traces: int
    calls: int
    training: bool | None = None  # whether it is the training step; None goes by its name
    cause: str | None = None  # what differed between calls
    where: str | None = None


@dataclass(frozen=True)
class InputWait:
    """Totals over `steps` steps, warm-up left out."""

    wait_seconds: float
    compute_seconds: float
    steps: int
    pipeline: Literal["tf.data", "generator", "sequence", "python"] | None = None  # generator: from_generator
    prefetched: bool | None = None
    parallel_map: bool | None = None
    cached: bool | None = None
    gpu_use: float | None = None  # 0 to 1


@dataclass(frozen=True)
class Placement:
    """Where the heavy ops (convolutions and matrix products) ran, in a process that has a working GPU."""

    on_cpu: tuple[str, ...]
    on_gpu: tuple[str, ...] = ()
    where: str | None = None


@dataclass
class TrainingFacts:
    series: dict[str, Series] = field(default_factory=dict)
    step_losses: dict[str, Series] = field(default_factory=dict)  # read from the steps, and not printed
    # For each loss that is not finite now: the step at which that began, and that step in the script's own terms.
    bad_since: dict[str, tuple[int, str | None]] = field(default_factory=dict)
    counts_epochs: bool = False  # the script prints no steps, so positions are epochs
    ended: bool = False  # no more readings will come
    out_of_memory: OutOfMemory | None = None
    host_memory: HostMemory | None = None
    non_finite: NonFinite | None = None
    frozen: list[FrozenWeights] = field(default_factory=list)
    psnr_calls: list[PsnrCall] = field(default_factory=list)
    bicubic_psnr: float | None = None  # on the same basis as the run's own PSNR
    bicubic_at_most: float | None = None  # enough to clear a run, but not to fault one
    adversarial: bool | None = None  # a discriminator is trained; None goes by the names of the losses
    batch: Batch | None = None
    retracing: list[Retracing] = field(default_factory=list)
    input_wait: InputWait | None = None
    placement: Placement | None = None

    def steps_between(self, first: Point, last: Point) -> int:
        return (last.step - first.step) * (USUAL_EPOCH_STEPS if self.counts_epochs else 1)

    def fills_excerpt(self, series: Series, stretch: list[Point], readings: int) -> bool:
        """Whether `stretch` is most of a series that will never be longer, as in a few lines pasted from a run."""
        return self.ended and len({point.step for point in stretch}) >= max(readings, series.count / 2)

    def record(self, step: int, values: Mapping[str, float], place: str | None = None) -> None:
        """Add named readings. `step` counts through all phases; `place` is such as "epoch 3, step 10"."""
        for name, value in values.items():
            if name not in self.series:
                if len(self.series) >= MOST_SERIES * (2 if kind_of(name).is_loss else 1):
                    continue
                self.series[name] = Series()
            self.series[name].add(step, value)
            if math.isfinite(value):
                self.bad_since.pop(name, None)
            elif kind_of(name).is_loss:
                self.bad_since.setdefault(name, (step, place))
