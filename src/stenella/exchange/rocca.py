"""ROCCA's contour CSV, with one whistle a file, timed in milliseconds since 1970, and its measurements of a contour."""

from datetime import UTC, datetime
from typing import BinaryIO

import numpy as np

from stenella.exchange.marks import Mark, ordered_contour
from stenella.records import Contour
from stenella.settings.tracing import Scale
from stenella.tables import Table

COLUMNS = {"time_ms": (), "peak_frequency_hz": ()}
_EARLIEST_MS = 1e11  # 1973; smaller times count from the start of an undated recording
_STEP_SHARE = 0.11  # a jump of this share of the frequency between two frames is a step
_WAYS = {-1: "DWN", 0: "FLAT", 1: "UP"}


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


def rocca_measurements(contour: Contour, scale: Scale) -> dict[str, float]:
    """The columns of ROCCA's RoccaContourStats table, but for the duty cycles, which need its own filter.

    Oswald, Rankin, Barlow and Lammers (2007), "A tool for real-time acoustic species identification of delphinid
    whistles". ROCCA picks a spectrogram's peak in each frame, and its counts depend on that, so the contour is
    put on the run's frames and bins first. Units are hertz and seconds. A sweep is 0 for down, 1 for flat and 2 for up.
    """
    time_s = np.linspace(contour.start_s, contour.end_s, max(round(contour.duration_s / scale.hop_s) + 1, 5))
    freq_hz = np.rint(np.interp(time_s, contour.time_s, contour.freq_hz) * scale.frame_s).clip(1) / scale.frame_s
    return _frequencies(time_s, freq_hz) | _slopes(time_s, freq_hz) | _sweeps(time_s, freq_hz)


def _frequencies(time_s: np.ndarray, freq_hz: np.ndarray) -> dict[str, float]:
    low, high = freq_hz.min(), freq_hz.max()
    lower, median, upper = np.percentile(freq_hz, [25, 50, 75], method="weibull")
    return {
        **{"FREQMAX": high, "FREQMIN": low, "DURATION": np.ptp(time_s), "FREQBEG": freq_hz[0], "FREQEND": freq_hz[-1]},
        **{"FREQRANGE": high - low, "FREQMEAN": freq_hz.mean(), "FREQSTDDEV": freq_hz.std(ddof=1)},
        **{"FREQMEDIAN": median, "FREQCENTER": (low + high) / 2, "FREQRELBW": 2 * (high - low) / (high + low)},
        **{"FREQMAXMINRATIO": high / low, "FREQBEGENDRATIO": freq_hz[0] / freq_hz[-1]},
        **{f"FREQQUARTER{quarter}": freq_hz[int(quarter * len(freq_hz) / 4 + 0.5) - 1] for quarter in (1, 2, 3)},
        "FREQSPREAD": upper - lower,
        "FREQCOFM": np.abs(np.diff(freq_hz[3::3])).sum() / 10_000,
    }


def _slopes(time_s: np.ndarray, freq_hz: np.ndarray) -> dict[str, float]:
    slopes, ratios = np.diff(freq_hz) / np.diff(time_s), freq_hz[1:] / freq_hz[:-1]
    jumps = (ratios >= 1 + _STEP_SHARE).astype(int) - (ratios <= 1 - _STEP_SHARE)
    steps = jumps[np.append(0, jumps[:-1]) == 0]  # a step that takes several frames counts once
    rising, falling = (slopes[kept].mean() if kept.any() else 0.0 for kept in (slopes > 0, slopes < 0))
    row = {
        **{"FREQSTEPUP": np.sum(steps > 0), "FREQSTEPDOWN": np.sum(steps < 0), "FREQNUMSTEPS": np.abs(steps).sum()},
        **{"STEPDUR": np.abs(steps).sum() / np.ptp(time_s)},
        **{"FREQSLOPEMEAN": slopes.mean(), "FREQABSSLOPEMEAN": np.abs(slopes).mean(), "FREQPOSSLOPEMEAN": rising},
        **{"FREQNEGSLOPEMEAN": falling, "FREQSLOPERATIO": rising / falling if falling else 0.0},
    }
    for end, change_hz in (("BEG", freq_hz[3] - freq_hz[0]), ("END", freq_hz[-2] - freq_hz[-5])):
        way = int(np.sign(change_hz))
        row |= {f"FREQ{end}SWEEP": way + 1, f"FREQ{end}UP": int(way > 0), f"FREQ{end}DWN": int(way < 0)}
    return row


def _sweeps(time_s: np.ndarray, freq_hz: np.ndarray) -> dict[str, float]:
    """A frame sweeps up if it or the next one rises and neither falls. A sharp turn keeps the sweep before it."""
    ways = np.sign(np.diff(freq_hz))
    sweeps, is_clear = np.sign(ways[:-1] + ways[1:]), ways[:-1] * ways[1:] >= 0
    sweeps = sweeps[np.maximum.accumulate(np.arange(len(sweeps)) * is_clear)]
    moving = np.flatnonzero(sweeps)
    turns_s = time_s[1:-1][moving[1:][np.diff(sweeps[moving]) != 0]]
    deltas_s = turns_s[-1] - turns_s[:-1] if len(turns_s) > 1 else np.zeros(1)  # ROCCA measures each to the last
    return {
        **{
            f"NUMSWEEPS{before}{after}": np.sum((sweeps[:-1] == first) & (sweeps[1:] == second))
            for first, before in _WAYS.items()
            for second, after in _WAYS.items()
            if first != second
        },
        **{f"FREQSWEEP{name}PERCENT": 100 * np.mean(sweeps == way) for way, name in _WAYS.items()},
        **{"NUMINFLECTIONS": len(turns_s), "INFLMAXDELTA": deltas_s.max(), "INFLMINDELTA": deltas_s.min()},
        "INFLMAXMINDELTA": deltas_s.max() / deltas_s.min() if deltas_s.any() else 0.0,
        **{"INFLMEANDELTA": deltas_s.mean(), "INFLSTDDEVDELTA": deltas_s.std(ddof=len(deltas_s) > 1)},
        **{"INFLMEDIANDELTA": np.median(deltas_s), "INFLDUR": len(turns_s) / np.ptp(time_s) * (len(turns_s) > 1)},
    }
