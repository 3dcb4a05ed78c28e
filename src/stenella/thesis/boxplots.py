"""Box plots of delay errors: a panel for each data set, a box for each method."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

_LEAST_MS = 1e-3  # a logarithmic axis has no zero
_PANELS_A_ROW = 5


def draw_box_plots(errors: pd.DataFrame, path: Path) -> None:
    """Boxes span the quartiles and whiskers the 5th to 95th percentiles. A diamond marks the mean."""
    panels, methods = errors.groupby("dataset", sort=False), list(errors["method"].unique())
    columns = min(len(panels), _PANELS_A_ROW)
    rows = -(-len(panels) // columns)
    figure = Figure((1 + columns * (0.4 + 0.32 * len(methods)), 3.8 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (name, answers) in zip(grid.flat, panels, strict=False):
        axes.boxplot(
            [answers["error_ms"][answers["method"] == method].clip(lower=_LEAST_MS) for method in methods],
            whis=(5, 95),
            widths=0.6,
            showmeans=True,
            meanprops={"marker": "D", "markersize": 4, "markerfacecolor": "C3", "markeredgecolor": "none"},
            medianprops={"color": "C0", "linewidth": 2},
            flierprops={"marker": ".", "markersize": 2, "alpha": 0.4},
        )
        labels = [Path(method).stem for method in methods]
        axes.set_xticks(range(1, len(methods) + 1), labels, rotation=90, parse_math=False)
        axes.set_title(f"Data set {name}", fontsize="medium", parse_math=False)
        axes.set_yscale("log")
        axes.grid(axis="y", alpha=0.3)
    for axes in grid.flat[len(panels) :]:
        axes.set_visible(False)
    figure.supylabel("Absolute error (ms)", fontsize="medium")
    figure.savefig(path, dpi=100)
