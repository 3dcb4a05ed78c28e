"""Read any tool's annotations."""

from pathlib import Path

import numpy as np
import pandas as pd

from stenella.exchange.marks import Mark, ordered_contour
from stenella.exchange.silbido import read_silbido
from stenella.records import Contour


def read_marks(path: str | Path) -> list[Mark]:
    path = Path(path)
    if path.suffix.lower() in (".bin", ".ann", ".det"):
        return read_silbido(path)
    table = pd.read_csv(path)
    time_s, freq_hz = table["time_s"].to_numpy(), table["freq_hz"].to_numpy()
    expected = table["expected"].to_numpy(bool) if "expected" in table else np.full(len(table), None)
    return [
        Mark(ordered_contour(time_s[rows], freq_hz[rows]), expected=expected[rows[0]])
        for rows in table.groupby("whistle", sort=False).indices.values()
    ]


def read_contours(path: str | Path) -> list[Contour]:
    """Return the contours in a file of any known format, with rising times. Boxes are left out."""
    return [mark.sound for mark in read_marks(path) if isinstance(mark.sound, Contour)]
