"""Lays the facts out as a report: for people, for programs, and what went unchecked."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tfcheck.agent.probe import TIMED_SHAPE
from tfcheck.env.facts import Card, EnvFacts, Op, dotted
from tfcheck.env.probing import Measurements
from tfcheck.env.rules.computing import gpu_op_failed, gpu_result_wrong
from tfcheck.env.rules.wording import card_name
from tfcheck.findings import Finding, NotChecked, Report, Section
from tfcheck.wording import duration, size

SHOWN_PACKAGES = ("keras", "tf-keras", "tensorlayer", "tensorflow-metal", "numpy", "protobuf", "h5py")


def report(facts: EnvFacts, measured: Measurements, findings: list[Finding], *, quick: bool) -> Report:
    sections = [
        Section("Installed", tuple(_installed(facts))),
        Section("GPUs", tuple(_gpus(facts, measured))),
        Section("Ops", tuple(map(_op_line, facts.ops))),
    ]
    return Report(
        f"environment of {facts.python.path}",
        findings,
        list(_not_checked(facts, quick)),
        _for_programs(facts, measured),
        [section for section in sections if section.lines],
    )


def gpu_works(facts: EnvFacts) -> bool | None:
    """None if it was not tried."""
    if facts.imported is None:
        return None
    return facts.gpu_computed and not (gpu_op_failed(facts) or gpu_result_wrong(facts))


def _installed(facts: EnvFacts) -> Iterator[str]:
    build, driver, packages = facts.build, facts.driver, facts.python.packages
    yield f"Python {facts.python.version} on {facts.host.system} {facts.host.processor}"
    if build.folder:
        cuda = f", built for CUDA {dotted(build.cuda)} and cuDNN {dotted(build.cudnn)}" if build.cuda else ""
        support = ", without CUDA" if build.has_cuda is False else cuda
        yield f"TensorFlow {build.version or 'of unknown version'}{support}"
    if shown := [f"{name} {packages[name]}" for name in SHOWN_PACKAGES if name in packages]:
        yield ", ".join(shown)
    if driver.version and driver.cuda:
        yield f"NVIDIA driver {driver.version}, for CUDA up to {dotted(driver.cuda)}"


def _gpus(facts: EnvFacts, measured: Measurements) -> Iterator[str]:
    seconds = measured.convolution_seconds
    cards = {f"GPU:{index}": card for index, card in enumerate(facts.visible_cards)}
    for device in sorted({*cards, *seconds} - {"CPU:0"}):
        yield f"{device}  {_card_line(cards[device]) if device in cards else ''}"
        if device in seconds:
            here, cpu = seconds[device], seconds["CPU:0"]
            shape = "x".join(map(str, TIMED_SHAPE))
            times = f"{duration(here)} against {duration(cpu)} for a {shape} convolution"
            yield f"       {cpu / here:,.1f}x the CPU's speed: {times}"
    yield from (f"unseen by CUDA: {_card_line(card)}" for card in facts.driver.cards if card.visible is False)


def _card_line(card: Card) -> str:
    free = f", {size(card.free_bytes)} free" if card.free_bytes is not None else ""
    return card_name(card) + (f", {size(card.total_bytes)}{free}" if card.total_bytes else "")


def _op_line(op: Op) -> str:
    outcome = f"failed on {op.device}" if op.error else f"ran on {op.ran_on}"
    return f"{op.name:<26}{outcome}" + ("" if op.difference is None else f", {op.difference:.0e} from the CPU's result")


def _not_checked(facts: EnvFacts, quick: bool) -> Iterator[NotChecked]:
    build = facts.build
    if quick:
        yield NotChecked("ops", "--quick imports no TensorFlow, so no op was tried")
    elif not facts.imported:
        yield NotChecked("ops", "TensorFlow could not be imported, so no op was tried")
    if facts.gpu_computed or not build.folder or not facts.driver.cards:
        return
    if build.has_cuda is None:
        yield NotChecked("GPU support in the wheel", "it has no build information")
    elif build.has_cuda:
        unknown = {
            "driver version": not (build.cuda and facts.driver.cuda),
            "CUDA libraries": not build.libraries,
            "kernels for the card": not build.machine_code,
            "cuDNN version": quick
            and not facts.missing_libraries
            and min(len(build.cudnn), len(facts.cudnn_loaded)) < 2,
        }
        yield from (NotChecked(check, "the installed files do not say") for check in unknown if unknown[check])


def _for_programs(facts: EnvFacts, measured: Measurements) -> dict[str, Any]:
    build, driver = facts.build, facts.driver
    return {
        "python": facts.python.path,
        "python_version": facts.python.version,
        "tensorflow_version": build.version,
        "gpu_works": gpu_works(facts),
        "gpu_listed": facts.gpu_listed,
        "packages": {name: facts.python.packages[name] for name in SHOWN_PACKAGES if name in facts.python.packages},
        "build": {
            "has_cuda": build.has_cuda,
            "cuda": dotted(build.cuda) or None,
            "cudnn": dotted(build.cudnn) or None,
            "capabilities": [dotted(each) for each in build.machine_code],
        },
        "driver": {"version": driver.version, "cuda": dotted(driver.cuda) or None, "cu_init": driver.cu_init},
        "gpus": [{**asdict(card), "capability": dotted(card.capability) or None} for card in driver.cards],
        "libraries": {name: library.path for name, library in facts.libraries.items()},
        "ops": [{**asdict(op), "difference": _finite(op.difference)} for op in facts.ops],
        "convolution_seconds": measured.convolution_seconds,
    }


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
