"""A command's report, as a real browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CLASSES = ["sit", "<b>lie</b>", '"><img src=x>', "<script>document.title = 'ran'</script>", "&amp;"]
PHONE_WIDTH = 360
# Follows the report, and writes down what the browser made of it.
PROBE = f"""<script id="probe">onload = () => {{
  document.documentElement.style.width = "{PHONE_WIDTH}px";
  const all = selector => [...document.querySelectorAll(selector)];
  const folded = document.body.innerText;
  all("details").forEach(each => each.open = true);
  document.documentElement.dataset.seen = JSON.stringify({{
    folded,
    links: all("figcaption a").map(link => link.getAttribute("href")),
    title: document.title,
    pictureWidths: all("img").map(picture => picture.naturalWidth),
    text: document.body.innerText,
    strangers: all("b, script:not(#probe)").length,
    width: document.body.scrollWidth,
  }});
}}</script>"""


def seen_in_browser(report, folder):
    page = folder / "probed.html"
    page.write_text(report.read_text("utf-8") + PROBE, "utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={folder}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to start as root.
        flags.append("--no-sandbox")
    command = [CHROMIUM, *flags, "--dump-dom", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout
    return json.loads(html.unescape(re.search('data-seen="([^"]*)"', shown)[1]))


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
def test_pictures_load_and_names_that_look_like_html_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = np.arange(80) % len(CLASSES)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)) + numbers[:, None], columns=["a", "b"])
    table["label"], table["session"] = np.array(CLASSES)[numbers], 1
    # A report spells out the classes that its test rows lack.
    later = pd.DataFrame(np.random.default_rng(1).normal(size=(16, 2)), columns=["a", "b"])
    pd.concat([table, later.assign(label=CLASSES[0], session=2)]).to_csv("t.csv", index=False)
    assert main(["train", "sensing", "t.csv", "--qubits", "2", "--epochs", "1", "--out", "run"]) == 0

    seen = seen_in_browser(Path("run/report.html"), tmp_path)
    assert len(seen["pictureWidths"]) == len(list(Path("run").glob("*.png"))) > 0
    saved = [path.name for end in ("png", "pdf", "csv") for path in Path("run").glob(f"sensing-*.{end}")]
    assert sorted(seen["links"]) == sorted(saved)
    assert "Versions" in seen["text"] and "Versions" not in seen["folded"]
    assert min(seen["pictureWidths"]) > 0
    assert all(name in seen["text"] for name in CLASSES[1:])
    assert (seen["title"], seen["strangers"]) == ("rholink train sensing", 0)
    assert seen["width"] == PHONE_WIDTH
