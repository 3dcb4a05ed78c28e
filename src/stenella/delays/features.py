"""The chooser's features of a tonal call: whether its ridge is real, and the same on both hydrophones."""

import math

import numpy as np

from stenella.delays.baseband import PER_HOP, phasors, power_of
from stenella.delays.chooser import Features
from stenella.delays.sliding import slide
from stenella.dsp import best_run
from stenella.records import Channel, Contour

_AROUND_HOPS = 6
_ONE_HOP = np.full(PER_HOP, PER_HOP**-0.5, np.float32)
# Short chirps, within most of a bin of the contour: (hop, chirp).
_HOPS = np.arange(6) - 2.5
_CHIRPS = phasors(
    np.stack([pitch * _HOPS + bend * _HOPS**2 for pitch in np.linspace(-0.4, 0.4, 11) for bend in (-0.04, 0, 0.04)], 1)
)


def of_contour(contour: Contour, channel: Channel) -> Features:
    frames = round(contour.duration_s / channel.hop_s) + 1
    bins = (
        np.interp(contour.start_s + channel.hop_s * np.arange(frames), contour.time_s, contour.freq_hz) / channel.bin_hz
    )
    slopes = bins[1:] - bins[:-1]
    return {
        "frames": math.log(frames),
        "sweep": math.log(0.1 + float(bins.std())),
        "slope": math.log(0.03 + float(np.abs(slopes).sum()) / frames),
        "wiggle": math.log(0.01 + float(np.abs(slopes[1:] - slopes[:-1]).sum()) / frames),
        "nats": nats_along(contour, channel, 0),
    }


def nats_along(contour: Contour, channel: Channel, lag_s: float) -> float:
    return math.asinh(float(slide(contour, channel, lag_s, lag_s).score[0]) / 10)


def of_levels(own: np.ndarray, other: np.ndarray, call: slice) -> Features:
    """How alike the level runs on both, and whether it ends with the contour. Takes each hop's power over the noise."""
    levels = np.log1p(np.stack([own, other])[:, call.start - _AROUND_HOPS : call.stop + _AROUND_HOPS])
    before, inside, after = (
        part.mean(axis=1).tolist() for part in np.split(levels, [_AROUND_HOPS, -_AROUND_HOPS], axis=1)
    )
    one, two = levels - levels.mean(axis=1, keepdims=True)
    return {
        "same_fading": float(one @ two) / (math.sqrt(float(one @ one) * float(two @ two)) + 1e-9),
        **{"level": inside[0], "before": before[0] - inside[0], "after": after[0] - inside[0]},
        **{"other_level": inside[1], "other_before": before[1] - inside[1], "other_after": after[1] - inside[1]},
    }


def onset(by_hop: np.ndarray, call: slice) -> tuple[int, float]:
    """The sample of a (hop, sample) baseband at which the call begins, and how far the level rises there, in nepers.

    No echo comes before it, so it times even a flat tone that echoes have cancelled or doubled.
    """
    middle = (call.start + call.stop) * PER_HOP // 2
    power = power_of(np.convolve(by_hop.ravel()[:middle], _ONE_HOP, "same"))
    bar = 2.2 + 0.06 * float(power[call.start * PER_HOP :].mean())
    at = min(max(best_run(np.minimum(power, 2.5 * bar) - bar).start, 1), middle - 1)
    before, after = power[max(at - 4 * PER_HOP, 0) : at], power[at : at + 2 * PER_HOP]
    return at, math.log((float(after.mean()) + 1) / (float(before.mean()) + 1))


def of_phases(own: np.ndarray, other: np.ndarray) -> Features:
    """How well short chirps fit both (hop, sample) basebands at once. A ridge that noise drew has no steady phase."""
    hops = np.stack([own, other]).sum(axis=2)
    if hops.shape[1] < len(_HOPS):
        return {}
    windows = hops[:, np.arange(0, hops.shape[1] - len(_HOPS) + 1, 2)[:, None] + np.arange(len(_HOPS))]
    best = power_of(windows @ _CHIRPS).sum(axis=0).max(axis=1) / (PER_HOP * len(_HOPS))
    energy = power_of(windows).sum(axis=(0, 2)) / PER_HOP + 1e-9
    return {
        "purity": float((best / np.sqrt(energy)).sum() / np.sqrt(energy).sum()) * 4,
        "tone_nats": math.asinh(float((np.minimum(best, 30) - 8).sum()) / 30),
    }
