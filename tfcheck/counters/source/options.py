"""The script's command-line options, as argparse and absl declare them."""

from __future__ import annotations

from collections.abc import Sequence

from tfcheck.counters.source.terms import Term, literal
from tfcheck.counters.source.trace import Call


class Options:
    def __init__(self, argv: Sequence[str]) -> None:
        self.declared: dict[str, Term] = {}
        self._words = [part for word in argv for part in (word.split("=", 1) if word.startswith("-") else [word])]

    def declare(self, call: Call) -> str | None:
        """Note the option that `call` declares. For one of absl's, return its name."""
        names = [each.value for each in call.args if each.op == "literal" and isinstance(each.value, str)]
        if call.name == "set_defaults":
            self.declared |= {name: Term("unknown") for name in call.keywords}
        elif names and call.name == "add_argument":
            dest = call.keywords.get("dest")
            name = (
                dest.value if dest else max(names, key=lambda flag: flag.startswith("--")).lstrip("-").replace("-", "_")
            )
            if isinstance(name, str):
                self._add(name, names, call.keywords.get("default") if names[0].startswith("-") else None)
        elif names and call.name.startswith("DEFINE_") and "." in call.dotted_name:
            self._add(names[0], [f"--{names[0]}", f"--no{names[0]}", "--flagfile"], call.argument(1, "default"))
            return names[0]
        return None

    def _add(self, name: str, flags: list[str], default: Term | None) -> None:
        # Subcommands can declare one name with different defaults.
        value = default if name not in self.declared else None
        for word, following in zip(self._words, [*self._words[1:], ""]):
            if word in flags and word != "--flagfile" and following.isdecimal():
                value = literal(int(following[:18]))
            elif word.startswith("@") or any(_may_mean(word, flag) for flag in flags):
                value = None
        self.declared[name] = Term("option", value or Term("unknown"), value=flags[0])


def _may_mean(word: str, flag: str) -> bool:
    """argparse takes --ep for --epochs, and -e5 for -e 5."""
    return flag.startswith(word) if word.startswith("--") else len(flag) == 2 and word.startswith(flag)
