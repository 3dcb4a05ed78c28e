"""Delays of whatever two hydrophones share, with no contour to follow: clicks, pulsed calls, a ship.

No one GCC weighting suits them all, so four views of the correlation offer their peaks:

- `white`: whitened as by SCOT, with tones cut down as by PHAT;
- `plain`: unweighted, for a loud sound in a narrow band;
- `gated`: whitened, with the quiet between transients turned down, for faint clicks;
- `voiced`: whitened, with only the cells that last, for calls of many harmonics over a boat.

Each peak is then refined with the maximum-likelihood weights of Knapp and Carter (1976), which also give its sigma.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from stenella.delays.baseband import tapered
from stenella.delays.chooser import Candidate, Features
from stenella.delays.gcc import around_zero
from stenella.delays.multipath import precursors
from stenella.delays.phasors import phasors, power_of
from stenella.delays.pooling import lasting_cells, sound_of, typical_power
from stenella.dsp import hann, stft

_WIDEST_BAND, _BAND_GROWTH, _FEWEST_LINES = 1 / 128, 1.2, 24  # whitening bands: of the spectrum, by ratio, in lines
_EMPTY = 0.018  # a band 35 dB under the louder ones holds only what a codec or a filter left
_EDGE_SAMPLES = 384
_GATE_SAMPLES, _GATE_POWER, _GATE_FLOOR = 16, 1.9, 0.15
_FEWEST_VOICED = 250  # cells
_EVENT_SAMPLES = 256
_CLEAR_SIGMAS, _RIVAL_SHARE = 15, 0.5  # a whitened peak that is surely a sound, and the least share of it for a rival
_WINDOW = 512  # lags to each side of a peak, whose transform is the smoothed cross-spectrum
_TAPER = np.hanning(2 * _WINDOW + 1)[:-1].astype(np.float32)
_CYCLES = fft.rfftfreq(2 * _WINDOW)


@dataclass(frozen=True, slots=True)
class Correlation:
    score: np.ndarray  # the circular correlation, in standard deviations of that of unrelated steady noise
    spread: np.ndarray  # the variance that such noise leaves in each line of a window's transform


@dataclass(frozen=True, slots=True)
class Broadband:
    rate_hz: float
    reach: int
    views: dict[str, Correlation]
    spectra: np.ndarray  # (2, line) whitened
    waves: np.ndarray  # (2, sample) whitened

    def support(self, delay_s: float) -> Features:
        """What a tonal candidate should know: one at the lag of a ship's noise may be a part of that noise."""
        lag, features = round(delay_s * self.rate_hz), {}
        for name, view in self.views.items():
            height = float(np.abs(view.score.take(np.arange(lag - 12, lag + 13), mode="wrap")).max())
            features[f"{name}_z"] = math.asinh(height / 3)
        return features


def correlate(
    audio: np.ndarray, rate_hz: float, max_delay_s: float, hop_s: float, band_hz: tuple[float, float] | None
) -> Broadband:
    samples, reach = audio.shape[1], math.ceil(max_delay_s * rate_hz)
    size = fft.next_fast_len(samples + reach + 2 * _WINDOW, real=True)
    edge = min(_EDGE_SAMPLES, samples // 12)
    raw = fft.rfft(tapered(audio, edge), size)
    if band_hz:
        low, high = (round(edge_hz / rate_hz * size) for edge_hz in band_hz)
        raw[:, :low] = raw[:, high:] = 0
    # Whitening turns the ends of a loud tone or rumble into clicks at zero lag, so the ends are cut off after it.
    waves = fft.irfft(_whiten(raw), size)[:, :samples]
    waves[:, :edge] = waves[:, samples - edge :] = 0
    white = fft.rfft(waves, size)
    views = {"white": _view(white, size), "plain": _view(raw, size), "gated": _view(fft.rfft(_gate(waves), size), size)}
    hop = fft.next_fast_len(max(round(hop_s * rate_hz), 8), real=True)
    if (first := _voiced(waves[0], hop)) is not None and (second := _voiced(waves[1], hop)) is not None:
        views["voiced"] = _view(fft.rfft([first, second], size), size)
    return Broadband(rate_hz, reach, views, white, waves)


def shared_beside(waves: np.ndarray, rate_hz: float, reach_s: float, band_hz: tuple[float, float]) -> float:
    """The highest whitened correlation of two short waves outside a band, in deviations of that of unrelated noise."""
    size = fft.next_fast_len(waves.shape[1], real=True)
    spectra = _whiten(fft.rfft(tapered(waves, min(_EDGE_SAMPLES, size // 8)), size))
    spectra[:, max(round(band_hz[0] / rate_hz * size), 0) : round(band_hz[1] / rate_hz * size)] = 0
    cross = spectra[1] * spectra[0].conj()
    score = around_zero(fft.irfft(cross, size), min(math.ceil(reach_s * rate_hz), size // 2 - 1))
    return float(np.abs(score).max()) / _deviation(power_of(cross), size)


def candidates(broadband: Broadband) -> list[Candidate]:
    """Each view's best peak of either polarity and its best rival, and the direct path before the clearest."""
    reach, apart, found, seen = broadband.reach, min(48, broadband.reach // 4), [], set()
    within = {name: around_zero(view.score, reach) for name, view in broadband.views.items()}
    sizes = {name: np.abs(score) for name, score in within.items()}
    tops = {name: _two_best(size, apart) for name, size in sizes.items()}
    usual = {name: float(np.median(size[:: len(size) // 512 + 1])) + 1e-6 for name, size in sizes.items()}
    for name, score in within.items():
        for at in (int(score.argmax()), int(score.argmin()), *tops[name]):
            if at in seen or not score[at] or sizes[name][at] < 0.4 * sizes[name][tops[name][0]]:
                continue
            seen.add(at)
            sign = math.copysign(1, score[at])
            features = {"broadband": 1, "inverted": float(sign < 0)}
            for each, size in sizes.items():
                height = max(sign * float(within[each][at]), 0)
                rival = max((float(size[top]) for top in tops[each] if abs(top - at) > apart), default=0)
                features[f"{each}_z"] = math.asinh(height / 3)
                features[f"{each}_clear"] = math.asinh(height / usual[each] / 5)
                features[f"{each}_lead"] = math.log((height + 0.1) / (rival + 0.1))
                features[f"{each}_share"] = height / (float(size[tops[each][0]]) + 1e-9)
            weaker = sizes["white"][tops["white"][0]] > _CLEAR_SIGMAS and features["white_share"] < _RIVAL_SHARE
            if weaker and max(features["plain_share"], features.get("voiced_share", 0)) < 0.99:
                continue  # of two sounds that are no call, the stronger is meant
            view = max(("white", "gated", "voiced"), key=lambda each: features.get(f"{each}_clear", 0))
            lag, sigma = _refine(broadband.views[view], at - reach, sign)
            features |= _events(broadband.waves, at - reach, sign)
            found.append(Candidate(lag / broadband.rate_hz, sigma / broadband.rate_hz, features))
    clearest = max(found, key=lambda each: each.features["white_z"], default=None)
    return found + _direct_paths(broadband, clearest) if clearest else []


def _two_best(size: np.ndarray, apart: int) -> list[int]:
    best, rest = int(size.argmax()), size.copy()
    rest[max(best - apart, 0) : best + apart + 1] = 0
    return [best, int(rest.argmax())]


def _whiten(spectra: np.ndarray) -> np.ndarray:
    count, edges = spectra.shape[1], [0]
    while (
        edge := edges[-1] + max(int(min(edges[-1] * (_BAND_GROWTH - 1), count * _WIDEST_BAND)), _FEWEST_LINES)
    ) < count:
        edges.append(edge)
    widths = np.diff(edges, append=count)
    size = np.abs(spectra)
    level = np.add.reduceat(size, edges, axis=1) / widths.astype(np.float32)
    empty = _EMPTY * np.quantile(level[:, np.searchsorted(edges, np.linspace(0, count, 64), "right") - 1], 0.85, axis=1)
    empty = np.maximum(empty, 1e-6 * level.max(axis=1)).astype(np.float32)[:, None] + np.float32(1e-12)
    level = np.maximum(level, empty**2 / (level + 1e-3 * empty))
    size *= 0.4  # a line more than 2.5 times its band's level is cut down to that
    return spectra * np.reciprocal(np.maximum(size, np.repeat(level, widths, axis=1), out=size), out=size)


def _gate(waves: np.ndarray) -> np.ndarray:
    blocks = waves[:, : waves.shape[1] // _GATE_SAMPLES * _GATE_SAMPLES].reshape(2, -1, _GATE_SAMPLES)
    power = np.einsum("cbi,cbi->cb", blocks, blocks) + np.float32(1e-30)
    usual = np.median(power[:, :: power.shape[1] // 1024 + 1], axis=1, keepdims=True)
    gain = np.maximum(1 - _GATE_POWER * usual / power, 0)
    gain[:, 1:-1] = np.maximum(gain[:, 1:-1], np.maximum(gain[:, 2:], gain[:, :-2]) / 2)  # a click may straddle blocks
    return (blocks * (gain + _GATE_FLOOR)[..., None]).reshape(2, -1)


def _voiced(wave: np.ndarray, hop: int) -> np.ndarray | None:
    """The sound of a whitened wave's lasting cells, unless there are too few to matter."""
    if len(wave) < 8 * hop:
        return None
    cells = stft(wave, hann(2 * hop), hop)
    power = power_of(cells)
    level = power[::4].mean(axis=0)
    snr = power / (typical_power(power[:, level >= 0.1 * np.quantile(level, 0.9)]) + 1e-30)
    chosen = lasting_cells(snr)
    return sound_of(cells, snr, chosen) if len(chosen[0]) >= _FEWEST_VOICED else None


def _deviation(power: np.ndarray, size: int) -> float:
    """Of the correlation of unrelated steady noise whose cross-spectrum has this power in each line."""
    return math.sqrt(2 * float(power.sum())) / size + 1e-30


def _view(spectra: np.ndarray, size: int) -> Correlation:
    cross = spectra[1] * spectra[0].conj()
    cross *= 1 / (np.abs(cross[::16]).mean() + np.float32(1e-30))  # or its square might overflow
    power = power_of(cross)
    deviation = _deviation(power, size)
    edges = (np.maximum(_CYCLES - 0.25 / _WINDOW, 0) * size).astype(int)
    spread = np.add.reduceat(power, edges) / np.maximum(np.diff(edges, append=len(power)), 1)
    score = fft.irfft(cross, size)
    score *= 1 / deviation
    return Correlation(score, spread.astype(float) * (float(_TAPER @ _TAPER) / size / deviation**2) + 1e-20)


def _refine(view: Correlation, lag: int, sign: float) -> tuple[float, float]:
    """The lag and its sigma, in samples, with each band weighted by its coherence."""
    window = view.score.take(np.arange(lag - _WINDOW, lag + _WINDOW), mode="wrap") * _TAPER
    cross = sign * fft.rfft(fft.ifftshift(window))
    share = float(_TAPER @ _TAPER) / len(view.score)
    # Each line's shared part over its noise, smoothed until it stands clear of its own error.
    width = int(np.clip(4000 / (float(view.score[lag]) ** 2 + 1), 3, _WINDOW // 2)) | 1
    spread = np.maximum(view.spread, 0.02 * float(view.spread @ view.spread) / view.spread.sum())  # empty bands leak
    clear = power_of(np.convolve(cross / np.sqrt(spread), np.hanning(width + 2)[1:-1] * (2 / (width + 1)), "same"))
    clear = np.maximum(clear - 3 / width, 0.01 * clear)
    shared, noise = np.sqrt(clear * view.spread), spread * np.clip(1 - clear * share, 0.01, 1)
    weights, spin, shift, bend = shared / noise, 2 * np.pi * _CYCLES, 0.0, 1e-30
    for _ in range(3):
        turned = cross * phasors(_CYCLES * shift)
        bend = float((weights * spin**2) @ np.maximum(turned.real, 0.5 * shared)) + 1e-30
        shift -= float((weights * spin) @ turned.imag) / bend
    sigma = math.sqrt(float((weights * spin) ** 2 @ noise)) / bend
    return lag + float(np.clip(shift, -32, 32)), float(np.clip(sigma, 1e-3, _WINDOW))


def _events(waves: np.ndarray, lag: int, sign: float) -> Features:
    """Whether a peak rests on many moments or on one, and how alike the waves are there. Any two snaps make a peak."""
    count = max(waves.shape[1] - abs(lag), 0) // _EVENT_SAMPLES * _EVENT_SAMPLES
    one, two = (
        waves[side, start : start + count].reshape(-1, _EVENT_SAMPLES)
        for side, start in enumerate((max(-lag, 0), max(lag, 0)))
    )
    products = sign * np.einsum("bi,bi->b", one, two).astype(float)
    if not products.any():
        return {}
    best = int(products.argmax())
    rest = np.delete(products, best)
    return {
        "events": math.asinh(float(products.sum() / np.sqrt(products @ products)) / 2),
        "other_events": math.asinh(float(rest.sum() / (np.sqrt(rest @ rest) + 1e-300)) / 2),
        "best_event": float(products[best] / (np.linalg.norm(one[best]) * np.linalg.norm(two[best]) + 1e-30)),
    }


def _direct_paths(broadband: Broadband, best: Candidate) -> list[Candidate]:
    view, lag = broadband.views["white"], round(best.delay_s * broadband.rate_hz)
    reach = min(2 * broadband.reach, round(0.128 * broadband.rate_hz), len(view.score) // 4)
    cross = np.abs(view.score.take(np.arange(lag - reach, lag + reach + 1), mode="wrap"))
    if reach < 16 or cross[reach] < 10 or max(cross[: reach - 8].max(), cross[reach + 9 :].max()) < 0.25 * cross[reach]:
        return []
    own = np.abs(fft.irfft(power_of(broadband.spectra), len(view.score))[:, : reach + 1])
    deviation = _deviation(power_of(broadband.spectra[0] * broadband.spectra[1]), len(view.score))
    found = []
    for each in precursors(cross, *(own / deviation)):
        at = lag + round(each.lag) - reach
        if abs(at) <= broadband.reach:
            direct, sigma = _refine(view, at, math.copysign(1, view.score[at]))
            found.append(
                Candidate(direct / broadband.rate_hz, sigma / broadband.rate_hz, best.features | each.features)
            )
    return found
