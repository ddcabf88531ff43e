"""The machine itself: its system, the user's shell, and whether an NVIDIA card is plugged in."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Mapping
from pathlib import Path

from tfcheck.env.facts import Host

NVIDIA_VENDOR = "0x10de"
DISPLAY_CLASS = "0x03"


def read_host(environ: Mapping[str, str]) -> Host:
    system = platform.system()
    wsl = system == "Linux" and "microsoft" in platform.release().lower()
    marked = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv", "/.singularity.d")))
    return Host(
        system=system,
        processor=platform.machine(),
        shell=shell_in(environ, system),
        wsl=wsl,
        container=marked or "KUBERNETES_SERVICE_HOST" in environ,
        has_card=has_card(),
    )


def shell_in(environ: Mapping[str, str], system: str) -> str:
    if system == "Windows" and "SHELL" not in environ:
        return "cmd" if "PROMPT" in environ else "powershell"  # cmd.exe alone defines PROMPT
    name = environ.get("SHELL", "").rpartition("/")[2]
    return {"fish": "fish", "csh": "csh", "tcsh": "csh", "pwsh": "powershell"}.get(name, "sh")


def has_card(root: Path = Path("/")) -> bool | None:
    """Asks the hardware, not the driver. None where it cannot be asked: WSL and sandboxes hide the bus."""
    if sys.platform == "win32":
        return _windows_has_card()
    if any(root.glob("dev/nvidia[0-9]*")) or (root / "usr/lib/wsl/lib/libcuda.so.1").exists():
        return True
    try:
        devices = list((root / "sys/bus/pci/devices").iterdir())
        cards = (each for each in devices if (each / "vendor").read_text().startswith(NVIDIA_VENDOR))
        if any((each / "class").read_text().startswith(DISPLAY_CLASS) for each in cards):
            return True
    except OSError:
        return None
    return False if devices and not (root / "dev/dxg").exists() else None


def _windows_has_card() -> bool | None:
    """The driver installs nvcuda.dll only where there is a card; without the driver, nothing is known."""
    return Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "nvcuda.dll").exists() or None
