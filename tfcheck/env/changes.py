"""What differs between two saved environments, ranked by how likely it is to change a training's result."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tfcheck.env.facts import numbers
from tfcheck.env.rules.computing import TOLERANCE
from tfcheck.findings import Finding, Severity

Snapshot = dict[str, dict[str, Any]]
LIKELY, POSSIBLE, UNLIKELY = RANKS = ("likely", "possible", "unlikely")
SAME_RESULT = 1e-5  # what another order of float32 sums explains

# Each is the rank of a change, and what it affects. A package ranks lower the smaller its step.
SAVED_PACKAGES = {
    "keras": (LIKELY, "optimizers, initializers and what `trainable` means"),
    "tf-keras": (POSSIBLE, "which Keras tf.keras is"),
    "tensorlayer": (LIKELY, "layers and BatchNorm"),
    "tensorlayerx": (LIKELY, "layers and BatchNorm"),
    "tensorflow-metal": (LIKELY, "every kernel on the GPU"),
    "pillow": (POSSIBLE, "decoding and resizing"),
    "opencv-python": (POSSIBLE, "decoding and resizing"),
    "opencv-python-headless": (POSSIBLE, "decoding and resizing"),
    "scikit-image": (POSSIBLE, "resizing, PSNR and SSIM"),
    "scipy": (POSSIBLE, "resizing"),
    "imageio": (POSSIBLE, "decoding"),
    "numpy": (POSSIBLE, "type promotion"),
    "h5py": (UNLIKELY, "reading weights"),
    "protobuf": (UNLIKELY, "importing"),
}
SAVED_VARIABLES = {
    "TF_USE_LEGACY_KERAS": (LIKELY, "which Keras tf.keras is"),
    "KERAS_BACKEND": (LIKELY, "which library computes"),
    "TL_BACKEND": (LIKELY, "which library computes"),
    "TF_ENABLE_AUTO_MIXED_PRECISION": (LIKELY, "float16 arithmetic"),
    "NVIDIA_TF32_OVERRIDE": (POSSIBLE, "precision on the GPU"),
    "TF_XLA_FLAGS": (POSSIBLE, "what is compiled"),
    "XLA_FLAGS": (POSSIBLE, "how it is compiled"),
    "ONEDNN_DEFAULT_FPMATH_MODE": (POSSIBLE, "precision on the CPU"),
    "TF_ENABLE_ONEDNN_OPTS": (UNLIKELY, "rounding on the CPU"),
    "TF_DETERMINISTIC_OPS": (UNLIKELY, "whether runs repeat"),
    "TF_CUDNN_DETERMINISTIC": (UNLIKELY, "whether runs repeat"),
    "TF_CUDNN_USE_AUTOTUNE": (UNLIKELY, "rounding on the GPU"),
    "PYTHONHASHSEED": (UNLIKELY, "the order of sets"),
}
MACHINE = {
    "TensorFlow": (LIKELY, "kernels and defaults"),
    "device": (POSSIBLE, "speed and rounding"),
    "GPU": (POSSIBLE, "precision: RTX 30, A100 and later use TF32"),
    "CUDA": (POSSIBLE, "kernels"),
    "cuDNN": (POSSIBLE, "convolutions"),
    "system": (POSSIBLE, "the order of listed files, which can mispair LR and HR"),
    "driver": (UNLIKELY, "kernels compiled from PTX"),
    "Python": (UNLIKELY, "little"),
}
SETTINGS = {
    "Keras float type": (LIKELY, "precision"),
    "Keras image layout": (LIKELY, "which axis holds the channels"),
    "Keras epsilon": (POSSIBLE, "losses near 0 and 1"),
    "TF32": (POSSIBLE, "precision on RTX 30, A100 and later"),
}
VERSIONED = {*SAVED_PACKAGES, "TensorFlow", "CUDA", "cuDNN"}
# From TensorFlow 2.11 the optimizers are new ones, and from 2.16 Keras is.
BREAKS = {(2, 11): "optimizers: 2.11 to 2.15 ignore Adam(lr=...)", (2, 16): "Keras, which is version 3 from 2.16"}


class Change(NamedTuple):
    rank: str
    name: str
    change: str
    affects: str


def changes_between(earlier: Snapshot, now: Snapshot) -> list[Change]:
    changes = list(_changed_results(earlier["results"], now["results"]))
    # A package or variable that one side lacks is a change. Another fact that it lacks was only not measured.
    for part, known, absent in (
        ("machine", MACHINE, None),
        ("settings", SETTINGS, None),
        ("packages", SAVED_PACKAGES, "not installed"),
        ("variables", SAVED_VARIABLES, "not set"),
    ):
        for name, (rank, affects) in known.items():
            old, new = earlier[part].get(name, absent), now[part].get(name, absent)
            if old is not None and new is not None and old != new:
                changes.append(_weighed(Change(rank, name, f"{old} -> {new}", affects), old, new))
    return sorted(changes, key=lambda change: RANKS.index(change.rank))


def env_changed(changes: list[Change]) -> Finding | None:
    if not changes:
        return None
    first = changes[0]
    if first.rank == UNLIKELY:
        severity, message = Severity.NOTE, "The environment has changed, in ways that seldom matter"
    else:
        severity, message = Severity.WARNING, f"The environment has changed; suspect first: {first.name}"
    evidence = "\n".join(f"{each.rank:<9}{each.name}: {each.change} (affects {each.affects})" for each in changes)
    fix = "If results differ, put back the saved versions and settings one at a time, from the top."
    return Finding("env-changed", severity, message, evidence, fix)


def _weighed(change: Change, old: str, new: str) -> Change:
    low, high = sorted([numbers(old), numbers(new)])
    if change.name not in VERSIONED or not low or low[0] != high[0]:
        return change
    if low[:2] == high[:2]:
        return change._replace(rank=UNLIKELY)
    crossed = [what for release, what in BREAKS.items() if change.name == "TensorFlow" and low < release <= high]
    if crossed:
        return change._replace(affects="; ".join(crossed))
    return change._replace(rank=RANKS[min(RANKS.index(change.rank) + 1, len(RANKS) - 1)])


def _changed_results(earlier: dict[str, Any], now: dict[str, Any]) -> Iterator[Change]:
    for name in filter(earlier.__contains__, now):
        old, new = earlier[name], now[name]
        if old == new:
            continue
        if None in old or None in new or len(old) != len(new):
            yield Change(LIKELY, name, "one of the two results is not finite", "the training itself")
            continue
        difference = max(abs(a - b) for a, b in zip(old, new)) / max(map(abs, old + new))
        if difference <= SAME_RESULT:
            continue
        if name.startswith("seeded"):
            yield Change(POSSIBLE, name, "other values from the same seed", "whether a run repeats, not its quality")
        elif difference > TOLERANCE:
            yield Change(LIKELY, name, f"results differ by {difference:.0e}", "the training itself")
        else:
            yield Change(POSSIBLE, name, f"results differ by {difference:.0e}", "precision, about as TF32 does")
