"""What `tfcheck run` asks about the environment. None of it imports TensorFlow."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfcheck.env.host import has_card

if TYPE_CHECKING:
    from tfcheck.findings import Finding

# The other modules are imported where they are used, so that a run on a machine without a GPU does not pay for them.


def machine_has_gpu() -> bool:
    """Whether there is an NVIDIA card, even one that is hidden or whose driver is broken."""
    if has_card():
        return True
    # A sandbox can hide the bus and the device files, and still pass the driver through.
    try:
        ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
    except OSError:
        return False
    from tfcheck.env.driver import read_driver, start_query

    driver = read_driver(start_query(os.environ))
    return bool(driver.cards) or driver.nvml_error in ("LibRmVersionMismatch", "NoPermission", "GpuIsLost")


def why_not_gpu(python: str, environ: Mapping[str, str]) -> Finding | None:
    """The one reason why TensorFlow in `python` gets no GPU under `environ`; None if files and the driver show none."""
    from tfcheck.env.collect import collect
    from tfcheck.env.rules import LISTING_LINKS, first_broken, imports
    from tfcheck.findings import CannotCheck

    try:
        facts = collect(python, environ)
    except (CannotCheck, OSError):
        return None
    cause = first_broken(LISTING_LINKS, facts)
    # Of two distributions, the one that was installed last decides whether there is GPU support.
    if cause and cause.code == "cpu-only-build":
        return imports.two_distributions(facts) or cause
    return cause


def other_users(python: str, environ: Mapping[str, str]) -> Finding | None:
    """Whether other processes hold most of the card. To be asked once the script has ended and let go of its share."""
    from tfcheck.env.collect import collect
    from tfcheck.env.rules.computing import gpu_shared
    from tfcheck.findings import CannotCheck

    try:
        return gpu_shared(collect(python, environ))
    except (CannotCheck, OSError):
        return None


def mend_environment(python: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that put installed CUDA libraries, which TensorFlow would not find, on its search path."""
    if not machine_has_gpu():
        return {}
    from tfcheck.env.collect import collect_files
    from tfcheck.env.remedies import reach_spares, shadowed
    from tfcheck.findings import CannotCheck

    try:
        facts = collect_files(python, environ)
    except (CannotCheck, OSError):
        return {}
    # Libraries of one installation belong together, so the shadowed ones come along.
    return reach_spares(facts, facts.missing_libraries + shadowed(facts)) if facts.missing_libraries else {}
