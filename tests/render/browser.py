"""Pages as a real browser lays them out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")

# Our pages forbid scripts, so the question is asked from a page around them.
AROUND = """<!DOCTYPE html><meta charset="utf-8"><iframe src="{name}" width="{width}" height="900"></iframe>
<script>onload = () => {{
  const page = frames[0].document, all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  document.body.textContent = JSON.stringify({expression});
}}</script>"""
OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
)


def evaluate(page, expression, width=1100):
    """The value of a JavaScript expression, in which `page`, `all(selector, root)` and `box(element)` are defined."""
    around = page.with_name("around.html")
    around.write_text(AROUND.format(name=page.name, width=width, expression=expression), encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, "--headless", "--disable-gpu", "--allow-file-access-from-files", *OFFLINE, *as_root]
    command += [f"--user-data-dir={page.with_name('profile')}", "--dump-dom", around.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
