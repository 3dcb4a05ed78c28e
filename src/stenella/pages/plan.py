"""plan.html: maps of the errors to expect of an array."""

from collections.abc import Mapping
from html import escape

import numpy as np
import pandas as pd

_SIZE = 420  # pixels along a map's side
_COLOURS = ("#fde725", "#90d743", "#35b779", "#21918c", "#31688e", "#443983", "#440154")  # viridis, best first
_NONE = "#e4e4e4"
_STYLE = (
    "body{font:15px/1.45 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em;background:#fff;color:#111}"
    "figure{display:inline-block;margin:0 1.5em 1.5em 0;width:420px;max-width:100%;vertical-align:top}"
    "span{white-space:nowrap;margin-right:.7em}i{display:inline-block;width:.9em;height:.9em;margin-right:.25em}"
)


def plan_page(grid: pd.DataFrame, hydrophones_m: Mapping[str, np.ndarray], notes: list[str]) -> str:
    depth_m = grid["sigma_z_m"].where(grid["depth_status"] == "resolved")
    maps = [
        _map(grid, grid["sigma_m"], hydrophones_m, "Sigma of position, along the ellipse's long axis", "no position"),
        _map(grid, depth_m, hydrophones_m, "Sigma of depth", "not resolved"),
    ]
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Array plan</title><style>{_STYLE}</style>'
        f"<h1>Array plan</h1>{''.join(maps)}{''.join(f'<p>{escape(note)}</p>' for note in notes)}</html>"
    )


def _map(
    grid: pd.DataFrame, sigma_m: pd.Series, hydrophones_m: Mapping[str, np.ndarray], title: str, blank: str
) -> str:
    """Draw a square grid, with north up, in classes of 1, 2 and 5 times a power of ten."""
    steps_m = np.outer(10.0 ** np.arange(-4, 7), [1, 2, 5]).ravel()
    edges_m = steps_m[steps_m > np.nan_to_num(sigma_m.min(), nan=0.9)][: len(_COLOURS) - 1]
    cell = _SIZE / np.sqrt(len(grid))
    scale, corner_m = (_SIZE - cell) / np.ptp(grid["x_m"]), np.array([grid["x_m"].min(), grid["y_m"].max()])
    shapes = []
    for (left, top), value in zip((grid[["x_m", "y_m"]].to_numpy() - corner_m) * [scale, -scale], sigma_m, strict=True):
        colour, label = (_NONE, blank) if np.isnan(value) else (_COLOURS[np.sum(edges_m < value)], f"{value:.3g} m")
        box = f'x="{left:.1f}" y="{top:.1f}" width="{cell + 0.3:.1f}" height="{cell + 0.3:.1f}"'
        shapes.append(f'<rect {box} fill="{colour}"><title>{label}</title></rect>')
    for name, position_m in hydrophones_m.items():
        x, y = (position_m[:2] - corner_m) * [scale, -scale] + cell / 2
        shapes.append(
            f'<g stroke="#fff" paint-order="stroke" stroke-width="3"><circle cx="{x:.1f}" cy="{y:.1f}" r="3.5"/>'
            f'<text x="{x + 6:.1f}" y="{y - 5:.1f}" font-size="12">{escape(name)}</text></g>'
        )
    labels = [*(f"to {edge_m:g} m" for edge_m in edges_m), "more", blank]
    key = zip([*_COLOURS[: len(edges_m) + 1], _NONE], labels, strict=True)
    legend = " ".join(f'<span><i style="background:{colour}"></i>{label}</span>' for colour, label in key)
    return (
        f'<figure><svg viewBox="0 0 {_SIZE} {_SIZE}" role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
        f"<figcaption><b>{escape(title)}.</b> The map is {_SIZE / scale:,.0f} m across, with north up.<br>{legend}"
        "</figcaption></figure>"
    )
