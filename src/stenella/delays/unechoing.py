"""Take out the bias that near echoes give to the delay of a narrow call.

An echo that the call's bandwidth cannot resolve ripples the ratio of the two spectra, and the ripple's phase looks like
a delay. But echoes come after the direct path, so the ratio's magnitude, which no delay touches, says much of what they
did to its phase. The ratio is fitted as a delay plus echoes of unknown sizes, by Gaussian process regression.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from stenella.delays.baseband import PER_HOP, Carrier, demodulate, phasors, power_of, wiener_filter

# In baseband samples, of 0.5 ms for dolphins: the echoes' lags, and their expected powers.
_LAGS = np.concatenate([np.arange(0.6, 12, 0.6), np.arange(12, 60, 1.0)])
_POWERS = 0.015 * np.exp(-_LAGS / 20) * np.gradient(_LAGS)
_LATE_HOPS = 5  # by which the echoes outlast the call
_MOST_BANDS, _FINEST_BAND = 48, 1 / 160  # the latter in cycles a baseband sample
_GAIN_VARIANCE, _LEAST_VARIANCE = 4.0, 0.002


class Unechoed(NamedTuple):
    shift: float  # of the lag, in baseband samples
    sigma: float
    misfit: float  # about 1 if such echoes explain the ratio


def unechoed(own: np.ndarray, other: np.ndarray, gain: float, carrier: Carrier, hops: int, call: slice) -> Unechoed:
    """Takes two spectra in the carrier's band that are already lined up, and the ratio of their amplitudes."""
    size, phase = hops * PER_HOP, complex(np.vdot(own, other))
    turn, norm = gain * phase / (abs(phase) + 1e-30), 1 + gain**2
    # The sum holds the call, and the difference the ripple, each in noise of its own.
    spectrum, noise = demodulate((own + turn.conjugate() * other) / math.sqrt(norm), carrier, hops)
    wave = fft.ifft(spectrum * wiener_filter(spectrum, noise, (call.stop - call.start) / hops)[0], norm="ortho")
    wave[: call.start * PER_HOP] = wave[(call.stop + _LATE_HOPS) * PER_HOP :] = 0
    spectrum, wide = fft.fft(wave, norm="ortho"), np.zeros_like(own)
    wide[: size // 2], wide[-size // 2 :] = spectrum[: size // 2], spectrum[-size // 2 :]
    sound = fft.fft(fft.ifft(wide) * carrier.wave)

    power = power_of(sound)
    energies = np.cumsum(np.sort(power)[::-1], dtype=float)
    occupied = int(np.searchsorted(energies, 0.97 * energies[-1]))
    lines = max(round(_FINEST_BAND * size), math.ceil(1.3 * occupied / _MOST_BANDS), 1)
    edges = np.arange(0, len(power), lines)
    bands = np.argsort(-(energy := np.add.reduceat(power, edges).astype(float) + 1e-9))[:_MOST_BANDS]
    freq = (np.add.reduceat(power * np.arange(len(power)), edges) / energy)[bands] / size
    ripple = (np.add.reduceat((other - turn * own) * sound.conj(), edges) / energy)[bands] * math.sqrt(norm)
    ripple /= turn + 1e-30

    echoes = phasors(np.outer(-freq, _LAGS)) * (np.sinc(lines / size * _LAGS) * np.sqrt(_POWERS))
    variance = noise * (norm / gain) ** 2 / energy[bands] + _LEAST_VARIANCE
    covariance = echoes @ echoes.conj().T + np.diag(variance) + _GAIN_VARIANCE
    of_delay = -2j * np.pi * (freq - np.average(freq, weights=energy[bands]))
    both = np.column_stack([ripple, of_delay])
    (total, _), (along, sharpness) = (both.conj().T @ np.linalg.solve(covariance, both)).real
    sharpness += 1e-3
    return Unechoed(along / sharpness, (2 * sharpness) ** -0.5, (total - along**2 / sharpness) / len(bands))
