import json
import shutil
import sys

import pytest

from tests.notebook.kernel import errors, printed, run_cells, shown
from tests.render.browser import evaluate, needs_browser
from tests.support import ROOT, needs, tfcheck


@pytest.mark.tensorflow
@needs("tensorflow")
def test_check_env_tries_the_kernels_own_tensorflow_without_importing_it(tmp_path):
    report, facts = run_cells(
        tmp_path,
        "import tfcheck\ntfcheck.check_env(allow_cpu=True)",
        "import json, sys\nprint(json.dumps([_.facts, _.exit_status, 'tensorflow' in sys.modules]))",
    )
    assert f"environment of {sys.executable}: no errors found" in shown(report, "text/plain")
    assert "convolution and gradient  ran on" in shown(report, "text/html")
    facts, exit_status, imported = json.loads(printed(facts))
    assert (len(facts["ops"]) >= 4, exit_status, imported) == (True, 0, False)


@pytest.fixture(scope="module")
def checked_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    shutil.copytree(ROOT / "data" / "DIV2K", folder / "DIV2K")
    image = folder / "DIV2K" / "DIV2K_train_HR" / "0003.png"
    image.write_bytes(image.read_bytes()[:2000])
    cells = "import tfcheck\ntfcheck.check_data('DIV2K')", "tfcheck.check_data('nowhere')"
    return folder, *run_cells(folder, *cells)


def test_check_data_shows_what_the_command_prints(checked_data):
    folder, report, _ = checked_data
    assert shown(report, "text/plain") + "\n" == tfcheck("data", "DIV2K", cwd=folder).stdout
    assert "corrupt-image" in shown(report, "text/html") and "0003.png" in shown(report, "text/html")
    assert printed(report) == printed(report, "stderr") == ""


def test_a_check_that_cannot_be_made_raises(checked_data):
    [error] = errors(checked_data[2])
    assert error.startswith("CannotCheck: ") and "nowhere" in error


@needs_browser
def test_a_report_suits_a_dark_notebook_and_leaves_the_rest_of_it_alone(checked_data, tmp_path):
    page = tmp_path / "notebook.html"
    host = '<!DOCTYPE html><meta charset="utf-8"><style>body { background: #111; color: #eee } h1 { font-size: 40px }'
    page.write_text(f"{host}</style><h1>Mine</h1>{shown(checked_data[1], 'text/html')}", encoding="utf-8")
    seen = evaluate(
        page,
        """[getComputedStyle(all("h1")[0]).fontSize, getComputedStyle(all("dd")[0]).color,
            page.documentElement.scrollWidth - page.documentElement.clientWidth]""",
        width=700,
    )
    assert seen == ["40px", "rgb(238, 238, 238)", 0]
