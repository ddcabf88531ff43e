"""Rewritten code does what the original did, and a replay finds the names as the first try did."""

import ast
import builtins
import random
import textwrap

import pytest

from tfcheck.agent.regions import find_regions, region_names
from tfcheck.agent.rewrite import rewrite

TAPE = "with tf.GradientTape() as tape:\n    loss = f(x)\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        pytest.param(f"a = 1\n{TAPE}g = tape.gradient(loss, w)\no.apply_gradients(g)\nprint(loss)", [(1, 4)], id="one"),
        pytest.param(f"{TAPE}update(tape)\n{TAPE}update(tape)", [(0, 2), (2, 4)], id="one after another"),
        pytest.param(f"{TAPE}{TAPE.replace('tape', 'other')}update(tape)\nupdate(other)", [(0, 4)], id="overlapping"),
        pytest.param("t = tf.GradientTape()\nwith t:\n    f()\nt.gradient(a, b)", [(0, 3)], id="made beforehand"),
        pytest.param("loss, t = forward()\ng = t.gradient(loss, w)", [(0, 2)], id="made elsewhere"),
        pytest.param(
            "with tf.device('x'):\n    with GradientTape() as t:\n        f()\nt.gradient()", [(0, 2)], id="within"
        ),
        pytest.param("with open(p) as file:\n    file.read()\nframe.apply(f)", [], id="no tape"),
        pytest.param("y = np.gradient(x)", [], id="NumPy's gradient"),
    ],
)
def test_regions(source, expected):
    assert find_regions(ast.parse(source).body) == expected


def test_names():
    source = "with tape() as t:\n    x = x + 1\n    y = f(x)\n    n += 1\n    if y:\n        z = 1\n    shared = 2"
    names = region_names(ast.parse(source).body, {"shared"})
    assert (names.carried, names.scratch) == (("n", "shared", "x"), ("t", "y"))


def made_up(choose, depth=0, in_loop=False, in_function=False):
    """A block of nested loops, tapes, branches and jumps."""
    lines = []
    for _ in range(choose.randint(1, 3)):
        kinds = ["add", "add", "draw", "load"] + ["for", "while", "tape", "if", "try"] * (depth < 4)
        kind = choose.choice(kinds + ["break", "continue"] * in_loop + ["return"] * in_function)
        loops = kind in ("for", "while")
        inner = textwrap.indent(made_up(choose, depth + 1, in_loop or loops, in_function), "    ") if depth < 4 else ""
        orelse = "\nelse:\n    log.append('else')" * choose.randint(0, 1)
        lines.append(
            {
                "add": f"n = n * 3 % 101 + {choose.randrange(9)}; log.append(n)",
                "draw": "n += next(numbers)",
                "load": "get_batch = dict; n += get_batch(self=1, given=2)['self']",
                "for": f"for i in range({choose.randrange(3)}):\n    log.append(i)\n{inner}{orelse}",
                "while": f"while next(numbers) % 3 and len(log) < 200:\n    log.append(n)\n{inner}{orelse}",
                "tape": f"with GradientTape() as tape:\n{inner}\ntape.gradient(n)",
                "if": f"if n % 2:\n{inner}",
                "try": f"try:\n{inner}\n    1 / (n % 3)\nexcept ZeroDivisionError:\n    log.append('caught')",
            }.get(kind, f"if n % 3 == 0:\n    {kind}")
        )
    return "\n".join(lines)


PRELUDE = """
import itertools
log, numbers, n = [], itertools.count(1), 1
class GradientTape:
    def __enter__(self): return self
    def __exit__(self, *_): log.append("closed")
    def gradient(self, n): log.append(("gradient", n))
"""


@pytest.mark.parametrize("with_agent", [False, True])
def test_rewritten_programs_behave_as_before(with_agent, monkeypatch):
    from tests.agent.harness import Events, halt
    from tfcheck.agent.script_hooks import script_hooks
    from tfcheck.agent.session import Session

    events = Events()
    if with_agent:
        monkeypatch.setattr(builtins, "__tfcheck__", script_hooks(Session(events, "auto", False, halt)), raising=False)
    for seed in range(150):
        block = made_up(random.Random(seed), in_function=bool(seed % 2))
        source = PRELUDE + (f"def main(n):\n{textwrap.indent(block, '    ')}\nmain(1)" if seed % 2 else block)
        before, after = {}, {}
        exec(source, before)
        exec(compile(rewrite(ast.parse(source), "train.py"), "train.py", "exec"), after)
        assert (after["log"], after["n"]) == (before["log"], before["n"]), source
    assert not events
