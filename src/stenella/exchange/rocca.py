"""ROCCA's contour CSV: one whistle a file, timed in milliseconds since 1970."""

from datetime import UTC, datetime
from typing import BinaryIO

import numpy as np

from stenella.exchange.marks import Mark, ordered_contour
from stenella.records import Contour
from stenella.tables import Table

COLUMNS = {"time_ms": (), "peak_frequency_hz": ()}
_EARLIEST_MS = 1e11  # 1973; smaller times count from the start of an undated recording


def read_rocca(table: Table) -> list[Mark]:
    if not len(table):
        return []
    time_ms, freq_hz = table.numbers("time_ms", required=True), table.numbers("peak_frequency_hz", required=True)
    table.check(time_ms > 100 * _EARLIEST_MS, "time_ms", "is not in milliseconds since 1970")
    if len(time_ms) > 2 and np.ptp(time_ms) < 0.1 * len(time_ms):
        raise table.refusal(0, "the times hardly move: they are in seconds, or a spreadsheet has rounded them")
    origin_s = time_ms.min() // 1000 if time_ms.min() > _EARLIEST_MS else 0
    contour = ordered_contour((time_ms - 1000 * origin_s) / 1000, freq_hz)
    return [Mark(contour, origin=datetime.fromtimestamp(origin_s, UTC) if origin_s else None, end_to_end=False)]


def write_rocca(file: BinaryIO, contour: Contour, epoch_s: float) -> None:
    """Write a contour whose times count from `epoch_s`. The columns that ROCCA measures from the audio are 0."""
    file.write(b"Time [ms], Peak Frequency [Hz], Duty Cycle, Energy, WindowRMS\n")
    np.savetxt(file, np.column_stack([1000 * (epoch_s + contour.time_s), contour.freq_hz]), "%.0f,%.2f,0,0,0")
