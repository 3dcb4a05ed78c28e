"""Trained networks as estimators: their inputs, and how a softmax over lags becomes a delay."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stenella.dsp import stft
from stenella.errors import StenellaError
from stenella.records import Curve, Delay
from stenella.thesis.estimators.coherence import PrintGrid, coherence_print
from stenella.weights import session

NETWORKS = ("cnn1", "cnn2", "siamese")
SPECTROGRAM_SHAPE = (125, 64)  # frames in 2 s, and bands up to 48 kHz; section 4.1.1 has 2000 and 300
_CLIP_S, _TOP_HZ = 2, 48_000
_NEWEST_FORMAT = 1
_PEAK_BINS = 6  # on each side of the highest: a label's bell, and the 32 ms of one cell of CNN2's last layer


class SoftmaxPeak(NamedTuple):
    """The highest hump of a softmax over lags."""

    delay_s: float
    spread_s: float
    height: float


@dataclass(frozen=True, slots=True)
class Network:
    """An estimator that runs a model from `stenella train cnn1`, `cnn2` or `siamese`.

    Its confidence is the thesis's presence detector, the height of the softmax's peak, mapped to a probability by
    a logistic curve that training fitted. Its curve is the softmax.
    """

    path: Path

    def recipe(self) -> dict[str, Any]:
        """How the model was made, which `stenella train` keeps in its metadata."""
        recipe = json.loads(session(self.path).get_modelmeta().custom_metadata_map.get("recipe", "{}"))
        if recipe.get("format", 0) > _NEWEST_FORMAT:
            raise StenellaError(f"{self.path} is from a newer stenella. Upgrade to use it.")
        return recipe

    def __call__(self, audio: np.ndarray, rate_hz: float, *, max_delay_s: float, curve: bool = False) -> Delay:
        recipe = self.recipe()
        if max_delay_s > recipe["max_delay_s"]:
            raise StenellaError(
                f"{self.path.name} knows delays of up to {recipe['max_delay_s']:g} s, not {max_delay_s:g} s. "
                "Lower --max-delay, or train a model with a greater one."
            )
        if recipe["model"] == "siamese":
            features = polar_spectrograms(audio, rate_hz, *recipe.get("spectrogram", SPECTROGRAM_SHAPE))
        else:
            grid = PrintGrid(**recipe["grid"])
            features = coherence_print(audio, rate_hz, grid.reach(recipe["max_delay_s"]), grid)
        softmax = session(self.path).run(None, {"features": features[None]})[0][0]
        lag_s = np.linspace(-recipe["max_delay_s"], recipe["max_delay_s"], len(softmax))
        allowed = np.abs(lag_s) <= max_delay_s + 0.51 * (lag_s[1] - lag_s[0])
        whole = Curve(lag_s[allowed], softmax[allowed]) if curve else None
        if not np.ptp(audio, axis=1).all():
            return Delay(np.nan, np.nan, 0.0, curve=whole)
        peak, fitted = highest_peak(softmax * allowed, lag_s), recipe["calibration"]
        log_odds = fitted["slope"] * math.log(peak.height) + fitted["intercept"]
        delay_s = min(max(peak.delay_s, -max_delay_s), max_delay_s)
        return Delay(delay_s, fitted["sigma_scale"] * peak.spread_s, (1 + math.tanh(log_odds / 2)) / 2, curve=whole)


def highest_peak(softmax: np.ndarray, lag_s: np.ndarray) -> SoftmaxPeak:
    """The mean and spread of the lags around the likeliest one. The thesis takes that one lag itself."""
    top = int(np.argmax(softmax))
    near = slice(max(top - _PEAK_BINS, 0), top + _PEAK_BINS + 1)
    weights = softmax[near].astype(float) + 1e-30
    mean_s = np.average(lag_s[near], weights=weights)
    variance = np.average((lag_s[near] - mean_s) ** 2, weights=weights) + (lag_s[1] - lag_s[0]) ** 2 / 12
    return SoftmaxPeak(float(mean_s), math.sqrt(variance), float(weights.max()))


def polar_spectrograms(audio: np.ndarray, rate_hz: float, frames: int, bands: int) -> np.ndarray:
    """The siamese network's input: (hydrophone, magnitude or phase, frame, band), from each band's loudest bin."""
    frame_s = max(_CLIP_S / frames, bands / _TOP_HZ)
    hop, size, per_band = round(_CLIP_S / frames * rate_hz), round(frame_s * rate_hz), round(_TOP_HZ * frame_s / bands)
    if audio.shape[1] > (_CLIP_S + 0.016) * rate_hz:
        raise StenellaError(f"The siamese network takes clips of up to 2 s, not {audio.shape[1] / rate_hz:g} s.")
    padded = np.pad(audio, ((0, 0), (0, max(frames * hop + size - audio.shape[1], 0))))
    spectra = stft(padded, np.hanning(size).astype(np.float32), hop)[:, :frames]
    spectra = np.pad(spectra, ((0, 0), (0, 0), (0, max(bands * per_band - spectra.shape[2], 0))))
    spectra = spectra[..., : bands * per_band].reshape(2, frames, bands, per_band)
    loudest = np.take_along_axis(spectra, np.abs(spectra).argmax(axis=3, keepdims=True), axis=3)[..., 0]
    magnitude = np.log1p(np.abs(loudest) / (np.median(np.abs(loudest), axis=1, keepdims=True) + 1e-12))
    return np.stack([magnitude, np.angle(loudest) / np.pi], axis=1).astype(np.float32)
