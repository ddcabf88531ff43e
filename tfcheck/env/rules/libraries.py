"""CUDA libraries that are missing, shadowed or of the wrong version."""

from __future__ import annotations

from dataclasses import replace

from tfcheck.env.commands import gpu_wheel, has_cuda_extra, pip, set_variables
from tfcheck.env.facts import EnvFacts, Library, Sign, dotted
from tfcheck.env.remedies import shadowed
from tfcheck.env.rules.wording import error, install_libraries, lines, remedy_text, tensorflow
from tfcheck.findings import Finding, Severity

PUT_FIRST = "Put the copy that was installed with TensorFlow first on the search path:"


def library_missing(facts: EnvFacts) -> Finding | None:
    if Sign.LATE_LIBRARY_MISSING in facts.said and not facts.gpu_computed:
        words = facts.said[Sign.LATE_LIBRARY_MISSING]
        zlib = "cuDNN 8 needs zlibwapi.dll on PATH, as NVIDIA's cuDNN installation guide describes."
        fix = zlib if "zlibwapi" in words else install_libraries(facts)
        return error("cuda-library-missing", f"{tensorflow(facts)} cannot load a CUDA library", words, fix)
    missing = facts.missing_libraries
    if facts.gpu_listed or not (missing or Sign.LIBRARIES_MISSING in facts.said):
        return None
    names = " and ".join(each.name for each in missing) or "some of its CUDA libraries"
    if len(missing) > 2:
        names = f"{len(missing)} of its CUDA libraries"
    lead = (
        "It is all installed, but off the search path. Before Python starts, or in the environment's activate script:"
    )
    return error(
        "cuda-library-missing",
        f"{tensorflow(facts)} cannot load {names}",
        lines(*map(_whereabouts, missing)) or facts.said[Sign.LIBRARIES_MISSING],
        remedy_text("cuda-library-missing", facts, PUT_FIRST if any(each.path for each in missing) else lead)
        or lines(install_libraries(facts), None if missing else "`tfcheck env` on that machine names the library."),
    )


def library_shadowed(facts: EnvFacts) -> Finding | None:
    """Another copy is no fault in itself: it is blamed only when the GPU then fails."""
    failed, copies = next((op for op in facts.gpu_ops if op.error), None), other_copies(facts)
    if failed is None or copies is None:
        return None
    return replace(copies, severity=Severity.ERROR, evidence=lines(copies.evidence, f"{failed.name}: {failed.error}"))


def other_copies(facts: EnvFacts) -> Finding | None:
    if facts.gpu_computed or facts.missing_libraries or not shadowed(facts):
        return None
    return Finding(
        "cuda-library-missing",
        Severity.NOTE,
        "Other copies shadow the CUDA libraries that were installed with TensorFlow",
        lines(*map(_whereabouts, shadowed(facts))),
        remedy_text("cuda-library-missing", facts, PUT_FIRST) or "",
    )


def cudnn_mismatch(facts: EnvFacts) -> Finding | None:
    loaded, built = facts.cudnn_loaded, facts.build.cudnn
    predicted = len(loaded) > 1 and loaded[:2] < built[:2]
    if facts.gpu_computed or not (predicted or Sign.CUDNN_MISMATCH in facts.said):
        return None
    cudnn = next((each for each in facts.libraries.values() if "cudnn" in each.name and each.path), None)
    return error(
        "cudnn-mismatch",
        f"cuDNN {dotted(loaded)} is loaded, but {tensorflow(facts)} needs {dotted(built)}",
        lines(facts.said.get(Sign.CUDNN_MISMATCH), _whereabouts(cudnn) if cudnn else None)
        or "cuDNN must be of the same major version, and no older in its minor one",
        remedy_text("cudnn-mismatch", facts, PUT_FIRST)
        or lines(
            f"Install cuDNN {dotted(built[:2])} or a later {dotted(built[:1])}.x in place of this one.",
            pip(facts, "install", gpu_wheel(facts)) if has_cuda_extra(facts) else None,
        ),
    )


def libdevice_missing(facts: EnvFacts) -> Finding | None:
    said = facts.said
    # The warning alone is harmless to a program that needs nothing from libdevice.
    warned = Sign.JIT_FAILED in said and said.get(Sign.LIBDEVICE_WARNING)
    words = said.get(Sign.NO_LIBDEVICE) or warned or said.get(Sign.JIT_FAILED)
    if not words or facts.gpu_computed:
        return None
    return error(
        "libdevice-missing",
        "XLA cannot find libdevice, which optimizers and some ops need on a GPU",
        words,
        remedy_text("libdevice-missing", facts, "Tell XLA where it is:")
        or lines(
            "Install it, and name the folder that holds nvvm/libdevice:",
            pip(facts, "install", f"nvidia-cuda-nvcc-cu{facts.build.cuda[0] if facts.build.cuda else 12}"),
            set_variables(facts, {"XLA_FLAGS": "--xla_gpu_cuda_data_dir=SITE_PACKAGES/nvidia/cuda_nvcc"}),
        ),
    )


def _whereabouts(library: Library) -> str:
    if library.path is None:
        if library.spare:
            return f"{library.name} is at {library.spare}, where TensorFlow does not look"
        return f"{library.name}: {(library.error or 'not found').removeprefix(f'{library.name}: ')}"
    instead = f", in place of {library.spare}" if library.spare else ""
    return f"{library.name} comes from {library.path}{instead}" + (f": {library.error}" if library.error else "")
