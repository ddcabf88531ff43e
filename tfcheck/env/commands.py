"""Commands for a fix, spelled for the user's interpreter and shell."""

from __future__ import annotations

import re
import shlex

from tfcheck.env.facts import Changes, EnvFacts, dotted


def shell_of(facts: EnvFacts) -> str:
    return facts.host.shell or ("cmd" if facts.host.system == "Windows" else "sh")


def quoted(facts: EnvFacts, word: str) -> str:
    shell = shell_of(facts)
    if shell not in ("cmd", "powershell"):
        return shlex.quote(word)
    if re.fullmatch(r"[\w.:\\/-]+", word):
        return word
    return f'"{word}"' if shell == "cmd" else _powershell_text(word)


def pip(facts: EnvFacts, action: str, *packages: str) -> str:
    """`action` is "install" or "uninstall"."""
    python = quoted(facts, facts.python.path or "python")
    words = " ".join(quoted(facts, package) for package in packages)
    if facts.python.installer == "uv":
        return f"uv pip {action} --python {python} {words}"
    call = "& " if shell_of(facts) == "powershell" and python.startswith("'") else ""
    return f"{call}{python} -m pip {action} {'-y ' * (action == 'uninstall')}{words}"


def gpu_wheel(facts: EnvFacts) -> str:
    """The requirement that installs TensorFlow with GPU support on this platform, in the present release if it can."""
    if facts.host.system == "Darwin":
        return "tensorflow"
    if facts.host.system == "Windows":
        return "tensorflow<2.11"
    if facts.release < (2, 1) or "dev" in (facts.build.version or ""):
        return "tensorflow[and-cuda]"
    return f"tensorflow{'[and-cuda]' * has_cuda_extra(facts)}=={dotted(facts.release)}.*"


def has_cuda_extra(facts: EnvFacts) -> bool:
    """That of 2.14 does not count: it cannot be installed on Python 3.11."""
    return facts.host.system != "Windows" and facts.release >= (2, 15)


def set_variables(facts: EnvFacts, changes: Changes) -> str:
    return "\n".join(_set_variable(facts, name, value) for name, value in changes.items())


def _set_variable(facts: EnvFacts, name: str, value: str | None) -> str:
    shell = shell_of(facts)
    if shell == "cmd":
        return f'set "{name}={value or ""}"'
    if shell == "powershell":
        return f"Remove-Item Env:{name}" if value is None else f"$env:{name} = {_powershell_text(value)}"
    unset, assign = {"fish": ("set -e", "set -gx {} {}"), "csh": ("unsetenv", "setenv {} {}")}.get(
        shell, ("unset", "export {}={}")
    )
    return f"{unset} {name}" if value is None else assign.format(name, shlex.quote(value))


def _powershell_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
