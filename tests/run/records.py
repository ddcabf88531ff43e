"""Run records to read: the sample that `tfcheck demo` wrote in format 1, and changed copies of it."""

import json
import shutil
from pathlib import Path

SAMPLE = Path(__file__).with_name("record-format-1")


def summary():
    return json.loads((SAMPLE / "summary.json").read_bytes())


def record(folder, document=None, **facts):
    shutil.copytree(SAMPLE, folder, dirs_exist_ok=True)
    document = summary() if document is None else document
    if facts:
        document["facts"].update(facts)
    (folder / "summary.json").write_text(json.dumps(document))
    return folder
