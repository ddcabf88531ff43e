"""Fixes that only change environment variables. Rules print them, and the check tries them in a second probe."""

from __future__ import annotations

import ntpath
import posixpath

from tfcheck.env.facts import Changes, EnvFacts, Library, Sign


def remedy(code: str, facts: EnvFacts) -> Changes:
    """The variables to change for the finding `code`; empty if that is not how it is fixed."""
    if code == "gpu-hidden":
        return {"TF_MIN_GPU_MULTIPROCESSOR_COUNT" if Sign.TOO_FEW_CORES in facts.said else "CUDA_VISIBLE_DEVICES": None}
    if code == "cuda-library-missing":
        return {**reach_spares(facts, facts.missing_libraries + shadowed(facts))}
    if code == "cudnn-mismatch":
        return {**reach_spares(facts, [each for each in shadowed(facts) if "cudnn" in each.name])}
    if code == "cudnn-init-failed" and facts.variables.get("TF_FORCE_GPU_ALLOW_GROWTH") != "true":
        return {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}
    if code == "libdevice-missing" and facts.libdevice_root:
        flags = [each for each in facts.variables.get("XLA_FLAGS", "").split() if "xla_gpu_cuda_data_dir" not in each]
        root = f'"{facts.libdevice_root}"' if " " in facts.libdevice_root else facts.libdevice_root
        return {"XLA_FLAGS": " ".join([*flags, f"--xla_gpu_cuda_data_dir={root}"])}
    if code == "gpu-arch-unsupported" and facts.variables.get("CUDA_FORCE_PTX_JIT") == "1":
        return {"CUDA_FORCE_PTX_JIT": None}
    if code == "driver-missing" and facts.driver.cu_init == "STUB_LIBRARY":
        folders = facts.variables.get("LD_LIBRARY_PATH", "").split(":")
        kept = [folder for folder in folders if not folder.rstrip("/").endswith("/stubs")]
        return {"LD_LIBRARY_PATH": ":".join(kept) or None} if kept != folders else {}
    return {}


def shadowed(facts: EnvFacts) -> list[Library]:
    """Libraries that were installed with TensorFlow, of which the loader takes another copy."""
    return [each for each in facts.libraries.values() if each.path and each.spare]


def reach_spares(facts: EnvFacts, libraries: list[Library]) -> dict[str, str]:
    """The search path with the installed copy of each library in front; empty unless each has one."""
    if not libraries or not all(each.spare for each in libraries):
        return {}
    name, paths = ("PATH", ntpath) if facts.host.system == "Windows" else ("LD_LIBRARY_PATH", posixpath)
    folders = [paths.dirname(each.spare) for each in libraries if each.spare]
    before = facts.variables.get(name)
    return {name: paths.pathsep.join(dict.fromkeys([*folders, *(before.split(paths.pathsep) if before else [])]))}
