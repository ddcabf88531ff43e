"""Looks for the CUDA libraries as TensorFlow's loader would, and for installed copies that it would miss."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from functools import cached_property

from tfcheck.env.elf import Links, read_links
from tfcheck.env.facts import EnvFacts, Library, Version, dotted, numbers

SYSTEM_FOLDERS = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
TOOLKITS = ("/usr/local/cuda*", "/opt/cuda*", "/usr/lib/cuda", "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*")


def locate_libraries(facts: EnvFacts, environ: Mapping[str, str]) -> None:
    """Fill in the libraries, the cuDNN version and libdevice, for the build and interpreter in `facts`."""
    loader = Loader(facts, environ)
    toolkits = _toolkits(facts, environ)
    wheels = [each for folder in facts.python.search_path for each in _within(folder, "nvidia/*")]
    beside = [os.path.join(wheel, "bin" if loader.windows else "lib") for wheel in wheels]
    elsewhere = [each for root in toolkits for each in _within(root, "lib64", "lib", "bin", "Library/bin")]
    frameworks = _within(facts.build.folder or "", "libtensorflow_framework.so*")
    caller = (read_links(frameworks[0]) if frameworks else None) or Links()
    wanted = [(name, caller) for name in facts.build.libraries]
    for name, caller in wanted:
        if name in facts.libraries:
            continue
        library = facts.libraries[name] = Library(name, loader.find(name, caller))
        links = read_links(library.path) if library.path and not loader.windows else Links()
        if links is None:
            library.error = "it is damaged, or not a 64-bit library"
        else:
            wanted += [(each, links) for each in links.needed if each.startswith("libnvJitLink")]
        spare = _first(name, beside if library.path else beside + elsewhere)
        library.spare = None if spare and library.path and os.path.samefile(spare, library.path) else spare
    facts.cudnn_loaded = _cudnn_version(facts)
    facts.libdevice_root = next(
        (root for root in wheels + toolkits if _within(root, "nvvm/libdevice/libdevice*.bc")), None
    )


class Loader:
    """The search order of ld.so(8), or of Windows."""

    def __init__(self, facts: EnvFacts, environ: Mapping[str, str]) -> None:
        self.windows = facts.host.system == "Windows"
        self._executable = facts.python.executable or ""
        self._environ = environ

    def find(self, name: str, caller: Links) -> str | None:
        if self.windows:
            system = os.path.join(self._environ.get("SYSTEMROOT", "C:/Windows"), "System32")
            return _first(name, [os.path.dirname(self._executable), system, *self._environ.get("PATH", "").split(";")])
        # Conda's Python has an RPATH to the environment's lib folder, which serves callers without a RUNPATH.
        inherited = () if caller.runpath else (read_links(self._executable) or Links()).rpath
        variable = self._environ.get("LD_LIBRARY_PATH")
        folders = [*caller.rpath, *inherited, *(re.split("[:;]", variable) if variable else []), *caller.runpath]
        return _first(name, folders) or self._cache.get(name) or _first(name, SYSTEM_FOLDERS)

    @cached_property
    def _cache(self) -> dict[str, str]:
        program = shutil.which("ldconfig", path=os.pathsep.join(["/sbin", "/usr/sbin", os.defpath]))
        listing = subprocess.run([program, "-p"], capture_output=True, check=False).stdout if program else b""
        entries = re.findall(r"^\s+(lib(?:cu|nv)\S+) \([^)]*64[^)]*\) => (.*)", os.fsdecode(listing), re.MULTILINE)
        return {name: path for name, path in reversed(entries) if os.path.exists(path)}


def _toolkits(facts: EnvFacts, environ: Mapping[str, str]) -> list[str]:
    """Where CUDA may be installed: the environment itself first, then the toolkit of the build's own version."""
    named = [environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CUDA_DIR", "CUDNN_PATH")]
    version = dotted(facts.build.cuda[:2])
    usual = sorted((path for pattern in TOOLKITS for path in glob.glob(pattern)), reverse=True)
    usual.sort(key=lambda path: not path.endswith(version))
    return [root for root in (facts.python.prefix, *named, *usual) if root]


def _cudnn_version(facts: EnvFacts) -> Version:
    """From the file's full name, or from the wheel that it came in."""
    path = next((each.path for each in facts.libraries.values() if "cudnn" in each.name), None)
    if path is None:
        return ()
    if any(path.startswith(os.path.join(folder, "nvidia", "")) for folder in facts.python.search_path):
        wheel = f"nvidia-cudnn-cu{facts.build.cuda[0]}" if facts.build.cuda else ""
        return numbers(facts.python.packages.get(wheel))[:3]
    return numbers(os.path.realpath(path).rpartition(".so.")[2])


def _within(folder: str, *patterns: str) -> list[str]:
    return [path for pattern in patterns for path in sorted(glob.glob(os.path.join(glob.escape(folder), pattern)))]


def _first(name: str, folders: Iterable[str]) -> str | None:
    paths = (os.path.join(folder, name) for folder in folders)
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), None)
