"""What the known surface and bottom say of a whistle: when its direct paths arrived, and how deep the animal was."""

from dataclasses import replace

import numpy as np

from stenella.calls.array_view import ArrayView
from stenella.calls.hypotheses import CallHypothesis
from stenella.delays.waveguide import LATEST_HOPS, Profiles, blocks_along, direct_paths
from stenella.positions import fit_arrivals
from stenella.records import Call
from stenella.site.geometry import Site
from stenella.site.images import Boundaries, paths_between

_USUAL_SEA = Boundaries(surface_gain=0.8, bottom_gain=0.3, critical_deg=20, wave_height_m=0.1)
_BOUNCES = 8
_UNEVEN = 0.06  # the sigma of the water's depth along a path, as a share of it, for slopes and tides
_DEPTHS = 16  # that are tried, each with an equal share of the prior
_FEWEST_HOPS, _LEAST_SWEEP_BINS = 20, 4  # a briefer or flatter whistle cannot tell the paths apart
_BLURRED_HOPS = 0.03  # an arrival with a smaller sigma has no echo to speak of
_VAGUEST_RANGE = 0.2  # sigma over range, for the paths to be predicted


def with_echoes_resolved(view: ArrayView, sounds: list[CallHypothesis], calls: list[Call]) -> list[Call]:
    """Fit the waveguide to each whistle whose echoes blur its arrivals, or whose TDOAs leave its depth open."""
    site, calls = view.site, list(calls)
    if not calls or site.z_range_m[1] > 0 or site.layout_m()[:, 2].max() > 0:  # as on land
        return calls
    arrival_s, sigma_s = np.full((2, len(calls), len(site)), np.nan)
    for row, (sound, call) in enumerate(zip(sounds, calls, strict=True)):
        for each in call.arrivals if _is_telling(sound, view) else ():
            arrival_s[row, each.hydrophone], sigma_s[row, each.hydrophone] = each.time_s - sound.middle_s, each.sigma_s
    fit = fit_arrivals(site, arrival_s, sigma_s, [sound.middle_s for sound in sounds])
    for row in np.flatnonzero(np.isfinite(fit.chi2)).tolist():
        heard, position_m, covariance = np.isfinite(arrival_s[row]), fit.position_m[row], fit.covariance[row]
        hydrophone_m = site.positions_m(sounds[row].middle_s)[heard]
        range_m, range_sigma_m = (
            np.median(np.linalg.norm(hydrophone_m - position_m, axis=1)),
            np.trace(covariance[:2, :2] / 2) ** 0.5,
        )
        # The water is shallow if paths that meet both the surface and the bottom come nearly as early as the others.
        extra_m = np.hypot(range_m, 2 * (site.water_depth_m or np.inf)) - range_m
        shallow = extra_m < 2 * LATEST_HOPS * view.hop_s * site.medium.speed_m_s
        blurred = shallow and np.max(sigma_s[row, heard]) > _BLURRED_HOPS * view.hop_s
        if range_sigma_m < _VAGUEST_RANGE * range_m and (blurred or not site.resolves_depth(covariance[2, 2] ** 0.5)):
            z_m, cell_m = _depth_cells(site)
            source_m = np.c_[np.tile(position_m[:2], (_DEPTHS, 1)), z_m]
            profiles = _profiles(view, source_m, cell_m, range_sigma_m, hydrophone_m, site.sigma_m[heard])
            calls[row] = _resolved(view, sounds[row], calls[row], profiles)
    return calls


def _is_telling(sound: CallHypothesis, view: ArrayView) -> bool:
    seed = sound.seed
    wide = np.ptp(seed.freq_hz) > _LEAST_SWEEP_BINS * view.live[sound.reference].bin_hz
    return bool(seed.kind == "whistle" and wide and seed.duration_s > _FEWEST_HOPS * view.hop_s)


def _depth_cells(site: Site) -> tuple[np.ndarray, np.ndarray]:
    """Return the z of each cell's middle, and its thickness."""
    depth_m = site.depth_quantiles_m(np.linspace(0, 1, 2 * _DEPTHS + 1))
    return site.z_range_m[1] - depth_m[1::2], np.diff(depth_m[::2])


def _profiles(
    view: ArrayView,
    source_m: np.ndarray,
    cell_m: np.ndarray,
    range_sigma_m: float,
    hydrophone_m: np.ndarray,
    sigma_m: np.ndarray,
) -> Profiles:
    """Return the paths from each source, and last the case of a sea too rough to give any echo."""
    depth_m, hop_m = view.site.water_depth_m or 11_000, view.site.medium.speed_m_s * view.hop_s
    paths = paths_between(source_m[:, None], hydrophone_m, depth_m, _USUAL_SEA, _BOUNCES)
    variance = (
        (paths.by_source_z * cell_m[:, None, None] / 3) ** 2
        + (paths.by_hydrophone_z * sigma_m[:, None]) ** 2
        + (paths.by_range * range_sigma_m) ** 2
        + (paths.by_water_depth * _UNEVEN * depth_m) ** 2
        + paths.waves_m**2
    )
    lag, sigma, power = (
        np.vstack([each, each[:1]]) for each in (paths.extra_m / hop_m, variance**0.5 / hop_m, paths.gain**2)
    )
    power[-1, :, 1:] = 0
    return Profiles(lag, sigma, power)


def _resolved(view: ArrayView, sound: CallHypothesis, call: Call, profiles: Profiles) -> Call:
    time_s, sigma_s = np.array([(each.time_s, each.sigma_s) for each in call.arrivals]).T
    channels = [(view.live[each.hydrophone], each.time_s) for each in call.arrivals]
    found = direct_paths(blocks_along(sound.seed, sound.middle_s, channels), profiles, sigma_s / view.hop_s)
    if np.log(found.sigma * view.hop_s / sigma_s).sum() < 0:
        columns = zip(call.arrivals, time_s + found.shift * view.hop_s, found.sigma * view.hop_s, strict=True)
        arrivals = (each._replace(time_s=float(at_s), sigma_s=float(own_s)) for each, at_s, own_s in columns)
        call = replace(call, arrivals=tuple(arrivals))
    (z_m, cell_m), weight = _depth_cells(view.site), found.weight[:-1] + found.weight[-1] / _DEPTHS
    sigma_m = np.sqrt(weight @ ((z_m - weight @ z_m) ** 2 + cell_m**2 / 4))
    return (
        replace(call, echo_z_m=float(weight @ z_m), echo_sigma_m=float(sigma_m))
        if sigma_m < 0.7 * view.site.depth_sigma_m
        else call
    )
