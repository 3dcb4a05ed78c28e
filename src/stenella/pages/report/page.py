"""Put the content, the styles and the drawing code into one page that needs nothing else."""

import base64
import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from stenella.pages.report.content import run_content, summary_content
from stenella.pages.report.shapes import Json
from stenella.results.folder import replacing
from stenella.results.loading import StoredResults
from stenella.results.schema import REPORT, RUN

STATIC: Path = Path(__file__).parent / "static"
_STYLES = ("style.css", "report.css")
_SCRIPTS = ("vendor/d3.min.js", "vendor/plot.min.js", "draw.js", "figures.js", "charts.js", "over-time.js", "report.js")
_LICENCES = ("vendor/d3.LICENSE", "vendor/plot.LICENSE")

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'">
<title>stenella</title>
<link rel="icon" href="data:,">
<style>{style}</style>
<body>
<noscript>This report draws its figures with JavaScript. Save it, and open it in a web browser.</noscript>
<script type="application/json" id="content">{content}</script>
<script>{script}</script>
<!-- This page includes D3 and Observable Plot, under these licences.
{licences}-->
"""


def write_report(folder: str | Path) -> Path:
    """Write report.html from the tables of a results folder, or of a summary of several, and return its path."""
    folder = Path(folder).absolute()
    path = folder / REPORT
    if (folder / RUN).exists():
        content = run_content(StoredResults(folder, being_written=True), read_content(path))
    else:
        content = summary_content(folder)
    style, script = _joined(*_STYLES), _joined(*_SCRIPTS)
    page = _PAGE.format(
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        content=to_json(content).decode().replace("<", r"\u003c"),  # so that no name can end the element
        licences=_joined(*_LICENCES),
    )
    with replacing(path) as file:
        file.write(page.encode())
    return path


def read_content(report: Path) -> Json:
    """The data that a report carries, or nothing if it is missing or damaged."""
    with suppress(FileNotFoundError, orjson.JSONDecodeError):
        if found := re.search(rb'<script type="application/json"[^>]*>(.*?)</script>', report.read_bytes()):
            return orjson.loads(found[1])
    return {}


def to_json(data: Any) -> bytes:
    """Encode data for a page. Arrays become lists, and NaN and pandas' NA become null."""
    return orjson.dumps(data, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "__len__") else None


def _joined(*names: str) -> str:
    return "\n".join((STATIC / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
