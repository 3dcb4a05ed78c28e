"""Put the summary, the styles and the drawing code into one page that needs nothing else."""

import base64
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from stenella.pages.report.summary import summarise
from stenella.results.folder import replacing
from stenella.results.loading import StoredResults

STATIC: Path = Path(__file__).parent / "static"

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
<script type="application/json" id="summary">{summary}</script>
<script>{script}</script>
"""


def write_report(folder: str | Path) -> Path:
    """Write report.html from the tables of a results folder, in flat memory, and return its path."""
    results = StoredResults(folder)
    style, script = _joined("style.css", "report.css"), _joined("draw.js", "figures.js", "report.js")
    summary = to_json(summarise(results)).decode().replace("<", r"\u003c")  # so that no name can end the element
    page = _PAGE.format(style=style, style_hash=_hash(style), script=script, script_hash=_hash(script), summary=summary)
    with replacing(results.report) as file:
        file.write(page.encode())
    return results.report


def to_json(data: Any) -> bytes:
    """Encode data for a page. Arrays become lists, and NaN and pandas' NA become null."""
    return orjson.dumps(data, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "__len__") else None


def _joined(*names: str) -> str:
    return "\n".join((STATIC / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
