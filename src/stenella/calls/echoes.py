"""What the known surface and bottom say of a whistle: when its direct paths arrived, and how deep the animal was."""

from dataclasses import replace

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.calls.hypotheses import CallHypothesis
from stenella.delays.waveguide import LATEST_HOPS, Profiles, blocks_along, direct_paths
from stenella.positions import fit_arrivals
from stenella.records import Call
from stenella.site.images import Boundaries, paths_between

_USUAL_SEA = Boundaries(surface_gain=0.8, bottom_gain=0.3, critical_deg=20, wave_height_m=0.1)
_BOUNCES = 8
_UNEVEN = 0.06  # the sigma of the water's depth along a path, as a share of it, for slopes and tides
_DEEPEST_SEA_M = 11_000.0
_DEPTHS, _TAIL = 16, 0.02  # that are tried, and the share of their posterior that is cut from each end
_UNHEARD = 0.2  # the greatest probability of no echo at all, for a depth to be given
_FEWEST_HOPS, _LEAST_SWEEP_BINS = 20, 4  # a briefer or flatter whistle cannot tell the paths apart
_BLURRED_HOPS = 0.03  # an arrival with a smaller sigma has no echo to speak of
_VAGUEST_RANGE = 0.2  # sigma over range, for the paths to be predicted


def with_echoes_resolved(view: ArrayView, sounds: list[CallHypothesis], calls: list[Call]) -> list[Call]:
    """Fit the waveguide to each whistle whose echoes blur its arrivals, or could better its TDOAs' depth."""
    site, calls = view.site, list(calls)
    if not calls or site.z_range_m[1] > 0 or site.layout_m()[:, 2].max() >= 0:  # as on land
        return calls
    arrival_s, sigma_s = np.full((2, len(calls), len(site)), np.nan)
    for row, (sound, call) in enumerate(zip(sounds, calls, strict=True)):
        for each in call.arrivals if _is_telling(sound, view) else ():
            arrival_s[row, each.hydrophone], sigma_s[row, each.hydrophone] = each.time_s - sound.middle_s, each.sigma_s
    fit = fit_arrivals(site, arrival_s, sigma_s, [sound.middle_s for sound in sounds])
    for row in np.flatnonzero(np.isfinite(fit.chi2)).tolist():
        calls[row] = _resolved(view, sounds[row], calls[row], fit.position_m[row], fit.covariance[row])
    return calls


def _is_telling(sound: CallHypothesis, view: ArrayView) -> bool:
    seed = sound.seed
    wide = np.ptp(seed.freq_hz) > _LEAST_SWEEP_BINS * view.live[sound.reference].bin_hz
    return bool(seed.kind == "whistle" and wide and seed.duration_s > _FEWEST_HOPS * view.hop_s)


def _resolved(view: ArrayView, sound: CallHypothesis, call: Call, rough_m: np.ndarray, covariance: np.ndarray) -> Call:
    site, hop_m = view.site, view.site.medium.speed_m_s * view.hop_s
    heard, (_, time_s, sigma_s, _) = [each.hydrophone for each in call.arrivals], np.transpose(call.arrivals)
    hydrophone_m, water_m = site.positions_m(sound.middle_s)[heard], site.water_depth_m or _DEEPEST_SEA_M
    ranges_m, range_sigma_m = np.linalg.norm(hydrophone_m - rough_m, axis=1), np.trace(covariance[:2, :2] / 2) ** 0.5
    # The water is shallow if paths that meet both the surface and the bottom come nearly as early as the others.
    range_m = np.median(ranges_m)
    shallow = np.hypot(range_m, 2 * water_m) - range_m < 2 * LATEST_HOPS * hop_m
    blurred = shallow and sigma_s.max() > _BLURRED_HOPS * view.hop_s
    if not (range_sigma_m < _VAGUEST_RANGE * range_m and (blurred or covariance[2, 2] ** 0.5 > site.depth_sigma_m / 8)):
        return call

    # Depths are tried down to where the surface echo comes too late on every hydrophone.
    share, deepest_m = (
        np.linspace(0, 1, 2 * _DEPTHS + 1),
        np.max(LATEST_HOPS * hop_m * ranges_m / -hydrophone_m[:, 2] / 2),
    )
    levels_m = site.z_range_m[1] - np.minimum(site.depth_quantiles_m(share), share * deepest_m)
    z_m, cell_m = levels_m[1::2], -np.diff(levels_m[::2])
    source_m = np.c_[np.tile(rough_m[:2], (_DEPTHS, 1)), z_m]
    paths = paths_between(source_m[:, None], hydrophone_m, water_m, _USUAL_SEA, _BOUNCES)
    variance = (
        (paths.by_source_z * cell_m[:, None, None] / 3) ** 2
        + (paths.by_hydrophone_z * site.sigma_m[heard, None]) ** 2
        + (paths.by_range * range_sigma_m) ** 2
        + (paths.by_water_depth * _UNEVEN * water_m) ** 2
        + paths.waves_m**2
    )
    cases = paths.extra_m / hop_m, variance**0.5 / hop_m, paths.gain**2
    profiles = Profiles(*(np.vstack([each, each[:1]]) for each in cases))
    profiles.power[-1, :, 1:] = 0  # the last case is a sea too rough, or an animal too deep, for any echo in time
    channels = [(view.live[each.hydrophone], each.time_s) for each in call.arrivals]
    found = direct_paths(blocks_along(sound.seed, sound.middle_s, channels), profiles, sigma_s / view.hop_s)

    if blurred or np.log(found.sigma * view.hop_s / sigma_s).sum() < 0:
        columns = zip(call.arrivals, time_s + found.shift * view.hop_s, found.sigma * view.hop_s, strict=True)
        arrivals = (each._replace(time_s=float(at_s), sigma_s=float(own_s)) for each, at_s, own_s in columns)
        call = replace(call, arrivals=tuple(arrivals))
    below = np.cumsum(found.weight[:-1] + 1e-12) / np.sum(found.weight[:-1] + 1e-12)
    weight = np.diff(below.clip(_TAIL, 1 - _TAIL), prepend=_TAIL) / (1 - 2 * _TAIL)
    sigma_m = np.sqrt(weight @ ((z_m - weight @ z_m) ** 2 + cell_m**2 / 4) + found.weight[-1] * site.depth_sigma_m**2)
    if found.weight[-1] < _UNHEARD and sigma_m < 0.7 * site.depth_sigma_m:
        return replace(call, echo_z_m=float(weight @ z_m), echo_sigma_m=float(sigma_m))
    return call
