import contextlib
import io
import re
import textwrap


def write(folder, source, name="train.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source), encoding="utf-8")
    return path


def printed_by(source):
    output = io.StringIO()
    with contextlib.redirect_stdout(output):
        exec(compile(source, "train.py", "exec"), {"__name__": "__main__"})
    return output.getvalue()


def counters(output):
    """Each line's pairs, as "1/2 3/4"."""
    lines = (re.findall(r"(\d+)\s*(?:/|of)\s*0*(\d+|\?)", line) for line in output.splitlines())
    return [" ".join(f"{int(count)}/{total}" for count, total in pairs) for pairs in lines if pairs]


def true_counters(epochs, steps, *, counted=False):
    return [
        f"{epoch}/{epochs} {step}/{'?' if counted and epoch == 1 else steps}"
        for epoch in range(1, epochs + 1)
        for step in range(1, steps + 1)
    ]
