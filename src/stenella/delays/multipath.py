"""Two corrections for multipath: finding the direct path before a resolved echo, and the bias of unresolved ones."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft

from stenella.delays.baseband import PER_HOP, Carrier, demodulate, wiener_filter
from stenella.delays.gcc import parabolic_peak
from stenella.delays.phasors import phasors, power_of

_LEAST_EXCESS = 0.12  # of the best peak
_LEAST_CLEARANCE = 2  # times the correlation's noise

# In baseband samples, of 0.5 ms for dolphins: the echoes' lags, and their expected powers.
_LAGS = np.concatenate([np.arange(0.6, 12, 0.6), np.arange(12, 60, 1.0)])
_POWERS = 0.015 * np.exp(-_LAGS / 20) * np.gradient(_LAGS)
_LATE_HOPS = 5  # by which the echoes outlast the call
_MOST_BANDS, _FINEST_BAND = 48, 1 / 160  # the latter in cycles a baseband sample
_GAIN_VARIANCE, _LEAST_VARIANCE = 4.0, 0.002


class Precursor(NamedTuple):
    """A peak of the cross-correlation that may be the direct path."""

    lag: float  # as a fractional index into the cross-correlation
    excess: float  # how far its peaks rise above their mirror images, as a share of the best peak
    height: float  # as a share of the best peak
    clearance: float  # the excess over the correlation's noise

    @property
    def features(self) -> dict[str, float]:
        return {"direct": 1, "excess": self.excess, "direct_height": self.height, "clearance": math.log(self.clearance)}


def precursors(cross: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[Precursor]:
    """Earlier arrivals at the first hydrophone, at the second, or at both.

    A second peak d before the best one means either a weaker, earlier arrival at the second hydrophone or an ordinary
    echo at the first. They are told apart by which autocorrelation shows a double arrival d apart. The call's own
    repetitions show in both autocorrelations and on both sides, and so cancel.

    `cross` is the magnitude of the cross-correlation, with its best peak in the middle. `first` and `second` are
    the magnitudes of the autocorrelations from lag 0 on, half as long, as they would be if equally loud.
    """
    middle = len(cross) // 2
    top = float(cross[middle]) + 1e-30
    later, earlier = cross[middle:], cross[middle::-1]
    noise = float(np.sort(cross[:: len(cross) // 256 + 1])[min(len(cross), 256) // 5]) * 2 / top + 0.01
    found = []
    for sign, peak, doubled, mirror, plain in ((1, later, first, earlier, second), (-1, earlier, second, later, first)):
        excess = np.minimum(peak, doubled) - np.maximum(mirror, plain)
        excess[1:-1] *= (peak[1:-1] >= peak[2:]) & (peak[1:-1] >= peak[:-2])
        if len(excess) > 2 and (gain := float(excess[at := 1 + int(excess[1:-1].argmax())]) / top) > max(
            _LEAST_EXCESS, _LEAST_CLEARANCE * noise
        ):
            found.append(
                Precursor(parabolic_peak(cross, middle + sign * at), gain, float(peak[at]) / top, gain / noise)
            )
    if len(found) == 2:
        lag = found[0].lag + found[1].lag - middle
        weaker = min(found, key=lambda each: each.excess)
        found.append(weaker._replace(lag=lag, height=float(cross[round(lag)]) / top))
    return found


class Unechoed(NamedTuple):
    shift: float  # of the lag, in baseband samples
    sigma: float
    misfit: float  # about 1 if such echoes explain the ratio


def unechoed(own: np.ndarray, other: np.ndarray, gain: float, carrier: Carrier, hops: int, call: slice) -> Unechoed:
    """The shift of a narrow call's lag that removes the bias of echoes too near to resolve.

    Such an echo ripples the ratio of the two spectra, and the ripple's phase looks like a delay. But echoes come after
    the direct path, so the ratio's magnitude, which no delay touches, says much of what they did to its phase. The
    ratio is fitted as a delay plus echoes of unknown sizes, by Gaussian process regression.

    `own` and `other` are spectra in the carrier's band that are already aligned. `gain` is their ratio of amplitudes.
    """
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
