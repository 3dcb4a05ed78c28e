"""Spectrograms for the eye: any stretch of a recording as a fixed number of columns, in decibels over its noise."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Self

import numpy as np
from PIL import Image
from scipy import fft

from stenella.results.loading import StoredResults

Read = Callable[[float, float], tuple[np.ndarray, float]]  # start_s, end_s -> samples (zeros in gaps), rate_hz

RANGE_DB = (-2.0, 38.0)  # over the noise's median, from the darkest colour to the lightest
_COLOURS = {-2: "070d1f", 4: "14284f", 9: "1c5680", 15: "2793a3", 24: "7fd3bf", 38: "f0fff0"}  # at decibels
PALETTE = np.column_stack(
    [
        np.interp(np.linspace(*RANGE_DB, 256), list(_COLOURS), part)
        for part in zip(*map(bytes.fromhex, _COLOURS.values()), strict=True)
    ]
).astype(np.uint8)
_EXCERPT_FRAMES = 8
_FRAMES_AT_ONCE = 64  # so that they stay in the processor's cache
_NOISE_COLUMNS, _NOISE_ROWS = 96, 8
_FLOOR = 1e-4  # a band this far under the others is empty, as above an MP3's cut-off, and stays dark


@dataclass(frozen=True, slots=True)
class Spectrogram:
    """One hydrophone's sound, seen through Hann frames of `frame_s`, in rows that divide `band_hz` evenly."""

    read: Read
    frame_s: float
    band_hz: tuple[float, float]
    rows_per_bin: int = 1

    @classmethod
    def of(
        cls,
        results: StoredResults,
        recording: str,
        hydrophone: str,
        band_hz: tuple[float, float],
        rows_per_bin: int = 1,
    ) -> Self:
        return cls(partial(results.audio.read, recording, hydrophone), results.scale.frame_s, band_hz, rows_per_bin)

    def power(self, start_s: float, end_s: float, columns: int) -> np.ndarray:
        """Return (column, row). Where a column spans several frames, it leans to the strongest, so calls stay seen."""
        return self._columns(start_s, end_s, columns, max(round(2 * (end_s - start_s) / self.frame_s / columns), 1))

    def excerpts(self, start_s: float, end_s: float, columns: int) -> np.ndarray:
        """Return (column, row) for a stretch of any length at a fixed cost: each column is a moment at its middle."""
        middles_s = start_s + (np.arange(columns) + 0.5) / columns * (end_s - start_s)
        half_s = _EXCERPT_FRAMES * self.frame_s / 4
        return np.concatenate([self._columns(at - half_s, at + half_s, 1, _EXCERPT_FRAMES) for at in middles_s])

    def noise(self, start_s: float, end_s: float) -> np.ndarray:
        """Return the `background` of a stretch, for columns of one frame."""
        return background(self._columns(start_s, end_s, _NOISE_COLUMNS, 1))

    def _columns(self, start_s: float, end_s: float, columns: int, frames_each: int) -> np.ndarray:
        samples, rate_hz = self.read(start_s - self.frame_s / 2, end_s + self.frame_s / 2)
        size, count = round(self.frame_s * rate_hz), columns * frames_each
        length = fft.next_fast_len(size * self.rows_per_bin, real=True)
        low_hz, high_hz = self.band_hz
        rows = max(round((high_hz - low_hz) * self.frame_s * self.rows_per_bin), 2)
        bins = (low_hz + (np.arange(rows) + 0.5) / rows * (high_hz - low_hz)) * length / rate_hz
        below = np.minimum(bins.astype(int), length // 2 - 1)

        starts = np.rint((np.arange(count) + 0.5) * (end_s - start_s) / count * rate_hz).astype(int)
        starts = np.minimum(starts, len(samples) - size).reshape(columns, frames_each)
        frames = np.lib.stride_tricks.sliding_window_view(samples, size)
        power = np.empty((columns, below[-1] + 2), np.float32)
        step = max(_FRAMES_AT_ONCE // frames_each, 1)
        for first in range(0, columns, step):
            part = frames[starts[first : first + step]]
            part -= part.mean(axis=-1, keepdims=True)  # a DC offset would leak upwards
            part *= _window(size)
            spectra = fft.rfft(part, length)[..., : power.shape[1]]
            own = spectra.real**2 + spectra.imag**2
            power[first : first + step] = own[:, 0] if frames_each == 1 else (own.max(axis=1) + own.mean(axis=1)) / 2
        above_share = np.minimum(bins - below, 1).astype(np.float32)
        power = power[:, below] * (1 - above_share) + power[:, below + 1] * above_share
        power[:, bins > length / 2] = 0
        return power


@lru_cache(16)
def _window(size: int) -> np.ndarray:
    return (np.hanning(size) / size).astype(np.float32)


def background(power: np.ndarray) -> np.ndarray:
    """Return each row's noise: its median over time, and then over nearby rows, so that steady tones still show."""
    heard = power[:: len(power) // _NOISE_COLUMNS + 1]
    heard = heard[heard.any(axis=1)]
    if not len(heard):
        return np.ones(power.shape[1], np.float32)
    level = np.sort(heard, axis=0)[len(heard) // 2]
    around = np.lib.stride_tricks.sliding_window_view(np.pad(level, _NOISE_ROWS, "edge"), 2 * _NOISE_ROWS + 1)
    level = np.sort(around)[:, _NOISE_ROWS]
    return np.maximum(level, _FLOOR * np.sort(level)[len(level) * 3 // 4] + 1e-30)


def decibels(power: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
    return 10 * np.log10(power / (background(power) if noise is None else noise) + np.float32(1e-3))


def jpeg(levels_db: np.ndarray, quality: int = 78) -> bytes:
    """Colour (column, row), with time across and frequency up."""
    shades = np.clip((levels_db - RANGE_DB[0]) * (255 / np.ptp(RANGE_DB)).item(), 0, 255).astype(np.uint8)
    image = Image.fromarray(np.ascontiguousarray(shades.T[::-1]))
    image.putpalette(PALETTE.tobytes())
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=quality)
    return file.getvalue()


def data_url(levels_db: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg(levels_db)).decode()
