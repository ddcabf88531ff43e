"""Cells, run in a real Jupyter kernel."""

import os

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")


def run_cells(folder, *sources, env=None):
    """Each cell's outputs. A cell that raises has an output of the type "error", and the next one runs."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    # The user's kernels and start-up files stay out, so "python3" is the kernel of this interpreter.
    private = {name: str(folder / ".jupyter") for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in private.items():
            patch.setenv(name, value)
        client = nbclient.NotebookClient(
            notebook, kernel_name="python3", timeout=600, startup_timeout=300, allow_errors=True
        )
        client.execute(cwd=str(folder), env={**os.environ, **(env or {})})
    return [cell.outputs for cell in notebook.cells]


def shown(outputs, kind):
    """What a cell displayed as "text/html" or "text/plain"."""
    assert errors(outputs) == []
    return "".join(output.data.get(kind, "") for output in outputs if "data" in output)


def printed(outputs, stream="stdout"):
    return "".join(output.text for output in outputs if output.get("name") == stream)


def errors(outputs):
    return [f"{output.ename}: {output.evalue}" for output in outputs if output.output_type == "error"]
