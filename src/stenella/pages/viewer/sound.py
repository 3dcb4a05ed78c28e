"""The sound itself: as tiles of spectrogram at every zoom, and as something a browser can play."""

import io
from functools import lru_cache

import numpy as np
import soundfile
import soxr

from stenella.errors import StenellaError
from stenella.pages.spectrogram import Spectrogram, background, decibels, jpeg
from stenella.results.loading import StoredResults

COLUMNS = 256  # in a tile; each level doubles a column's time
LEVELS = 30
_NOISE_LEVEL = 4  # finer tiles share the noise of the tile of this level that holds them, so that no seam shows
_COARSEST_WHOLE = 6  # coarser tiles show excerpts: beyond 16 s a tile for dolphins
_EXCERPTS = 32
_PLAYED_RATE_HZ = 48_000
_LONGEST_PLAYED_S = 60


def finest_column_s(results: StoredResults) -> float:
    return results.scale.frame_s / 8


class Tiles:
    def __init__(self, results: StoredResults) -> None:
        self._results = results
        self.tile = lru_cache(1024)(self._tile)
        self._noise = lru_cache(256)(self._noise_near)
        self._usual_noise = lru_cache(256)(self._noise_overall)

    def _tile(self, recording: str, hydrophone: str, level: int, index: int) -> bytes:
        sound, span_s = self._sound(recording, hydrophone, level), self._span_s(level, index)
        if level > _COARSEST_WHOLE:
            levels_db = decibels(sound.excerpts(*span_s, _EXCERPTS), self._usual_noise(recording, hydrophone))
        elif level < _NOISE_LEVEL - 1:
            noise = self._noise(recording, hydrophone, index >> (_NOISE_LEVEL - level))
            levels_db = decibels(sound.power(*span_s, COLUMNS), noise)
        else:
            levels_db = decibels(sound.power(*span_s, COLUMNS))
        return jpeg(levels_db, quality=88)

    def _noise_near(self, recording: str, hydrophone: str, index: int) -> np.ndarray:
        return self._sound(recording, hydrophone, 0).noise(*self._span_s(_NOISE_LEVEL, index))

    def _noise_overall(self, recording: str, hydrophone: str) -> np.ndarray:
        pieces = self._results.timeline
        pieces = pieces[(pieces["recording"] == recording) & (pieces["hydrophone"] == hydrophone)]
        spans_s = pieces[["start_s", "end_s"]].to_numpy()[:: len(pieces) // _EXCERPTS + 1]
        sound = self._sound(recording, hydrophone, LEVELS)
        return background(np.concatenate([sound.excerpts(a_s, b_s, _EXCERPTS // len(spans_s)) for a_s, b_s in spans_s]))

    def _sound(self, recording: str, hydrophone: str, level: int) -> Spectrogram:
        rows_per_bin = 2 if level < _NOISE_LEVEL - 1 else 1
        return Spectrogram.of(
            self._results, recording, hydrophone, (0, self._results.highest_hz(recording)), rows_per_bin
        )

    def _span_s(self, level: int, index: int) -> tuple[float, float]:
        length_s = COLUMNS * finest_column_s(self._results) * 2**level
        return index * length_s, (index + 1) * length_s


def wav(results: StoredResults, recording: str, hydrophone: str, start_s: float, end_s: float, speed: float) -> bytes:
    """Return up to a minute of listening, with the rumble under the band taken out and the level made even."""
    if end_s - start_s < results.scale.frame_s:
        raise StenellaError("That is too short to play.")
    length_s = min(end_s - start_s, _LONGEST_PLAYED_S * min(speed, results.scale.frame_s / 0.008))
    samples, rate_hz = results.audio.read(recording, hydrophone, start_s, start_s + length_s)
    played = soxr.resample(samples - samples.mean(), rate_hz * speed, _PLAYED_RATE_HZ)
    spectrum = np.fft.rfft(played, 2 ** int(np.ceil(np.log2(len(played) + 1))))
    heard_hz = np.linspace(0, _PLAYED_RATE_HZ / 2, len(spectrum), dtype=np.float32) / speed
    spectrum *= np.minimum(heard_hz / max(results.scale.low_hz / 2, 1), 1) ** 2
    played = np.fft.irfft(spectrum)[: len(played)]
    loud = np.quantile(np.abs(played), 0.999) + 1e-12  # so that a few clicks don't set the level
    ends = np.minimum(np.arange(len(played)), np.arange(len(played))[::-1])
    file = io.BytesIO()
    soundfile.write(file, 0.7 * np.tanh(0.6 * played / loud) * np.minimum(ends / 240, 1), _PLAYED_RATE_HZ, format="WAV")
    return file.getvalue()
