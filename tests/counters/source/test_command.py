import ast
import os
import random
from pathlib import Path

import pytest

from tests.counters.source import test_advice, test_datasets, test_repairs
from tests.counters.source.support import write
from tests.support import codes, tfcheck, tfcheck_json
from tfcheck.counters.source.fix import fix_script
from tfcheck.findings import CannotCheck

BEFORE = """\
# -*- coding: {} -*-
epochs = 2  # é
\x0c
for e in range(epochs):
\tfor s, x in enumerate(stream()):
\t\tprint("é %d/%d" % (s, epochs // 4))  # é"""
AFTER = """\
# -*- coding: {} -*-
epochs = 2  # é
\x0c
step_total = steps_seen = "?"
for e in range(epochs):
\tfor s, x in enumerate(stream()):
\t\tstep_total = steps_seen if s == 0 else step_total
\t\tsteps_seen = s + 1
\t\tprint("é %d/%s" % (s + 1, step_total))  # é"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("cookie", "encoding"), [("utf-8", "utf-8"), ("utf-8", "utf-8-sig"), ("latin-1", "latin-1")])
def test_all_else_survives(tmp_path, newline, cookie, encoding):
    before, after = (text.format(cookie).replace("\n", newline).encode(encoding) for text in (BEFORE, AFTER))
    path = tmp_path / "train.py"
    path.write_bytes(before)
    for _ in range(2):
        fix_script(path, write=True)
        assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {
            "train.py": after,
            "train.py.orig": before,
        }


def test_nothing_is_written_or_run_by_default(tmp_path):
    path = write(tmp_path, BEFORE.format("utf-8") + f"\nopen({str(tmp_path / 'ran')!r}, 'w')")
    result = tfcheck("fix", path)
    assert (result.returncode, "+\t\tsteps_seen = s + 1" in result.stdout) == (0, True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="links and modes")
def test_a_link_its_mode_and_an_earlier_original_stay(tmp_path):
    real = write(tmp_path, BEFORE.format("utf-8"), "real.py")
    real.chmod(0o750)
    link, earlier = tmp_path / "train.py", write(tmp_path, "earlier", "train.py.orig")
    link.symlink_to(real)
    status, report = tfcheck_json("fix", link, "--write")
    assert (status, codes(report), report["findings"][0]["severity"]) == (0, ["step-total-wrong"], "note")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o750 and "step_total" in real.read_text("utf-8")
    assert (earlier.read_text(), report["facts"]["originals"]) == ("earlier", {str(link): f"{link}.orig.1"})


def test_the_loop_may_be_in_an_imported_package(tmp_path):
    write(tmp_path, "from .loop import *", "lib/__init__.py")
    write(tmp_path, "import lib.settings\nepochs = 2\nbatch = 4", "lib/settings.py")
    loop = "from . import settings as c\ndef go(xs):\n for e in range(c.epochs):\n  for s, x in enumerate(xs):\n"
    module = write(tmp_path, loop + "   print(s, '/', c.epochs // c.batch)", "lib/loop.py")
    write(tmp_path, "print 'old'", "scripts/old.py")
    report = fix_script(write(tmp_path, "import lib, old\nlib.go([1, 2])", "scripts/train.py"))
    assert report.facts["changed"] == [str(module)]
    assert "print(s + 1, '/', len(xs))" in report.facts["diff"]
    assert "old.py:1" in report.not_checked[0].reason


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"x = 1\nprint 'a'\n", "train.py:2: this is not valid Python"),
        (b"x = 1\n\n\n# \xe9\n", "train.py:4: this is not utf-8"),
        ("x = 1".encode("utf-16"), "as UTF-8"),
        (b"# coding: rot13\nx = 1", "train.py:1"),
        (b"x = " + b"1 + " * 5000 + b"1", "too deeply"),
        (b"#" * 3_000_000, "larger than"),
    ],
    ids=["Python 2", "Latin-1", "UTF-16", "no codec", "deep", "large"],
)
def test_a_file_that_cannot_be_read(tmp_path, content, words):
    path = tmp_path / "train.py"
    path.write_bytes(content)
    with pytest.raises(CannotCheck, match=words):
        fix_script(path)


def test_work_does_not_grow_with_the_paths_through_a_script(tmp_path):
    calls = "".join(f"def f{i}(x):\n    return f{i + 1}(x) + f{i + 1}(x)\n" for i in range(60))
    sums = "x = 2\n" + "x = x * x + x\nif x:\n    x = 'a' + str(x) + str(x)\n" * 60
    assert fix_script(write(tmp_path, f"{calls}f0(1)\n{sums}print(x)")).findings == []


def test_no_python_breaks_it(tmp_path):
    """Our own sources, and the scripts of these tests, with their expressions swapped at random."""
    for path in Path(fix_script.__code__.co_filename).parent.glob("t*.py"):
        assert fix_script(write(tmp_path, path.read_text("utf-8"))).facts["diff"] == ""
    rng = random.Random(0)
    sources = [test_advice.HEAD + source for source, *_ in test_advice.ADVISED.values()]
    sources += [
        test_repairs.two_phases("class", line, loop, "EPOCHS // BATCH", True)
        for line in test_repairs.LINES
        for loop in test_repairs.LOOPS[::3]
    ]
    for parts, *_ in test_datasets.CASES.values():
        fields = {"module": "os", "after": "", "guard": "pass", "loop": "enumerate(data)", **parts}
        sources.append(
            test_datasets.LOADER.format(**fields) + test_datasets.SCRIPT.format(**fields).replace("from os", "#")
        )
    for _ in range(300):
        source = rng.choice(sources).replace("é", "e")
        for _ in range(3):
            nodes = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.expr)]
            old, new = (ast.get_source_segment(source, each) or "x" for each in rng.sample(nodes, 2))
            changed = source.replace(old, new, rng.randint(1, 3))
            try:
                compile(changed, "train.py", "exec", ast.PyCF_ONLY_AST)
            except SyntaxError:
                continue
            source = changed
        path = write(tmp_path, source)
        fix_script(path, write=True)
        ast.parse(path.read_text("utf-8"))
