import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.logs.support import alarms
from tests.support import needs


@pytest.mark.tensorflow
@needs("tensorflow")
def test_what_the_installed_libraries_print_is_understood(tmp_path):
    # With oneDNN on, an allocation that cannot succeed is retried for ten seconds.
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0", "PYTHONUTF8": "1"}
    script = Path(__file__).with_name("failures.py")
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True, timeout=300)
    found = {path.stem: alarms(path.read_text("utf-8")) for path in tmp_path.glob("*.log")}
    assert len(found) == script.read_text().count("with saved(")
    assert found == {name: [] if name.startswith("healthy") else [name.split(".")[0]] for name in found}
