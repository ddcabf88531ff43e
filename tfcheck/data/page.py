"""The `--html` page of a data report: the shared page, with image sizes and each bad pair side by side."""

from __future__ import annotations

import base64
import io
from typing import Any

from PIL import Image

from tfcheck.data.images import load_rgb
from tfcheck.data.workers import Progress, in_parallel, no_progress
from tfcheck.findings import Report
from tfcheck.render.html import render_page

PREVIEW_SIDE = 320
PAIRS_PICTURED = 300  # about 10 MB of page; later pairs are only named


def render_data_page(report: Report, progress: Progress = no_progress) -> str:
    pairs = report.facts.get("bad_pairs", [])
    pictured = list(in_parallel(_with_previews, pairs[:PAIRS_PICTURED], "Drawing bad pairs", progress))
    folders = report.facts.get("folders", [])
    return render_page(report, "data.html", folders=folders, pictured=pictured, unpictured=pairs[PAIRS_PICTURED:])


def _with_previews(pair: dict[str, Any]) -> dict[str, Any]:
    return {**pair, "previews": [(role, pair[role.lower()], _preview(pair[role.lower()])) for role in ("HR", "LR")]}


def _preview(path: str) -> str | None:
    image = load_rgb(path)
    if image is None:
        return None
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BICUBIC)
    content = io.BytesIO()
    image.save(content, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
