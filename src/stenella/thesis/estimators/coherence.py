"""The coherence print (section 4.2.1): two spectrograms correlated along time, sub-band by sub-band."""

import math
from dataclasses import dataclass

import numpy as np

from stenella.delays.coherence import correlate_bands, magnitudes, sub_bands
from stenella.delays.gcc import parabolic_peak
from stenella.dsp import prepare
from stenella.errors import StenellaError
from stenella.records import Curve, Delay
from stenella.settings.tracing import Scale

BAND_HZ = (3000.0, 47_000.0)
_SCALE = Scale(low_hz=BAND_HZ[0], high_hz=BAND_HZ[1], frame_s=0.008)
_FIRST_BIN, _LAST_BIN = (round(edge_hz * _SCALE.frame_s) for edge_hz in BAND_HZ)
_LOWEST_RATE_HZ = 11_025


@dataclass(frozen=True, slots=True)
class PrintGrid:
    """A print's resolution. The thesis's is 1 ms by 100 sub-bands; the default trains about 30 times faster."""

    lag_ms: int = 4
    bands: int = 24

    def __post_init__(self) -> None:
        if self.lag_ms not in (1, 2, 4) or not 1 <= self.bands <= 200:
            raise StenellaError("A coherence print has lags 1, 2 or 4 ms apart, and 1 to 200 sub-bands.")

    def reach(self, max_delay_s: float) -> int:
        """Lags on each side of zero. Two are spare, which makes the thesis's 1255 in all at 1 ms."""
        return math.ceil(1e3 * max_delay_s / self.lag_ms - 1e-6) + 2


def print_peak(audio: np.ndarray, rate_hz: float, *, max_delay_s: float, curve: bool = False) -> Delay:
    """The lag at which the print, summed over its sub-bands, is highest. It states no sigma or confidence."""
    grid = PrintGrid()
    reach = grid.reach(max_delay_s)
    score = coherence_print(audio, rate_hz, reach, grid).sum(axis=1)
    lag_s = np.arange(-reach, reach + 1) * grid.lag_ms / 1e3
    best = parabolic_peak(score, 2 + int(np.argmax(score[2:-2])))
    delay_s = np.clip((best - reach) * grid.lag_ms / 1e3, -max_delay_s, max_delay_s) if score.any() else np.nan
    allowed = np.abs(lag_s) <= max_delay_s
    return Delay(float(delay_s), np.nan, np.nan, curve=Curve(lag_s[allowed], score[allowed]) if curve else None)


def coherence_print(audio: np.ndarray, rate_hz: float, reach: int, grid: PrintGrid) -> np.ndarray:
    """The print of (2, sample) audio as (lag, sub-band), from `-reach` to `reach` steps of the grid."""
    reference, delayed = (tonal_spectrogram(samples, rate_hz, grid.lag_ms) for samples in audio)
    correlations = correlate_bands(delayed, reference, sub_bands(reference.shape[1], grid.bands), reach)
    return correlations * np.float32(grid.lag_ms / 4)  # the same level on every grid


def tonal_spectrogram(samples: np.ndarray, rate_hz: float, hop_ms: int) -> np.ndarray:
    """How far each cell's magnitude stands out of the noise: (frame, bin) over `BAND_HZ`, never negative.

    The thesis divides each frame by its energy. Here bins are whitened as well, what noise usually reaches is taken
    off, and a logarithm keeps one loud cell from outweighing a whole whistle.
    """
    if rate_hz < _LOWEST_RATE_HZ:
        raise StenellaError(
            f"The coherence print looks above {BAND_HZ[0]:g} Hz, where audio at {rate_hz:g} Hz holds too little. "
            "Use --method default."
        )
    starts = [round(ms * rate_hz / 1e3) for ms in range(0, 4, hop_ms)]  # a finer hop interleaves 4 ms ones
    parts = [prepare(samples[start:], rate_hz, _SCALE).snr[:, _FIRST_BIN:_LAST_BIN] for start in starts]
    frames, bins = parts[-1].shape
    cells = np.zeros((frames * len(parts), _LAST_BIN - _FIRST_BIN), np.float32)
    for offset, snr in enumerate(parts):
        cells[offset :: len(parts), :bins] = snr[:frames]
    return magnitudes(cells)
