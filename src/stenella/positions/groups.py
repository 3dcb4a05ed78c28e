"""Groups passed by a towed array: one track for each, both sides' positions, and the perpendicular distance."""

from typing import NamedTuple

import numpy as np

from stenella.positions.bearings import Bearings, velocity_m_s
from stenella.positions.passage import Passage, fit_passages
from stenella.positions.placing import Places
from stenella.positions.site import Site

_FEWEST_BEARINGS = 8
_LEAST_SWEEP_DEG = 10.0
_VAGUEST = 0.6  # sigma over perpendicular distance
_WIDEST_SCATTER = 0.1
_LONGEST_SILENCE_S = 300.0


class Side(NamedTuple):
    """One solution for a group, as the array passes it."""

    side: str
    weight: float
    abeam_s: float
    perpendicular_m: float
    sigma_m: float
    place_m: np.ndarray
    covariance: np.ndarray


def locate_group(site: Site, along: Bearings, across: Bearings) -> tuple[Places, list[Side]] | None:
    """Both sides' positions for the calls of one track, or None if its bearings give no range."""
    if not _sweeps(along):
        return None
    passages = fit_passages(site, along, across)
    weights = np.exp([passage.log_evidence - passages[0].log_evidence for passage in passages]).clip(1e-6)
    sides = [_abeam(site, along, *solution) for solution in zip(passages, weights / weights.sum(), strict=True)]
    if not _is_plausible(site, passages[0]) or not sides[0].sigma_m < max(_VAGUEST * sides[0].perpendicular_m, 100):
        return None
    parts = []
    for passage, side in zip(passages, sides, strict=True):
        place_m, covariance = passage.at(along.time_s)
        left_s = along.time_s - site.medium.travel_s(place_m, along.front_m)
        parts.append(Places(along.call, left_s, place_m, covariance, np.full_like(left_s, side.weight), 0 * left_s))
    return Places.joined(parts), sides


def rows_by_track(time_s: np.ndarray, track: np.ndarray) -> list[np.ndarray]:
    """Each track's rows, in order of time."""
    order = np.lexsort((time_s, track))
    order = order[track[order] >= 0]
    return np.split(order, np.flatnonzero(np.diff(track[order])) + 1) if len(order) else []


def join_fragments(site: Site, bearings: Bearings, track: np.ndarray) -> np.ndarray:
    """Join tracks that one passing group explains across a silence, so that a survey counts it once.

    The longest tracks grow first, and never take in one that was calling at the same time.
    """
    pieces = sorted(rows_by_track(bearings.time_s, track), key=len, reverse=True)
    start_s, end_s = (np.array([bearings.time_s[rows[end]] for rows in pieces]) for end in (0, -1))
    free, track = np.ones(len(pieces), bool), track.copy()
    for at, rows in enumerate(pieces):
        if not free[at] or not _sweeps(bearings.where(rows)):
            continue
        free[at], tried, members = False, set(), [at]
        passage = fit_passages(site, bearings.where(rows))[0]
        while True:
            near = np.flatnonzero(
                free
                & (start_s < end_s[members].max() + _LONGEST_SILENCE_S)
                & (end_s > start_s[members].min() - _LONGEST_SILENCE_S)
            )
            gap_s = np.maximum(start_s[near, None] - end_s[members], start_s[members] - end_s[near, None]).min(1)
            choices = [(gap, other) for gap, other in zip(gap_s, near, strict=True) if gap > 0 and other not in tried]
            if not choices:
                break
            gap, other = min(choices)
            tried.add(other)
            if joint := _fit_together(site, passage, bearings.where(rows), bearings.where(pieces[other]), gap):
                passage, rows, free[other] = joint, np.r_[rows, pieces[other]], False
                members.append(other)
        track[rows] = track[rows[0]]
    return track


def _fit_together(site: Site, passage: Passage, known: Bearings, other: Bearings, gap_s: float) -> Passage | None:
    allowed = 1.5 * passage.noise.scatter + 0.003
    if np.abs(passage.misses(site, other)[[0, 1, -2, -1]]).min() > 2 * allowed + 3e-4 * gap_s:
        return None
    joint = fit_passages(site, known.plus(other))[0]
    fits = all(np.median(np.abs(joint.misses(site, part))) < allowed for part in (known, other))
    return joint if fits and _is_plausible(site, joint) else None


def _sweeps(bearings: Bearings) -> bool:
    if len(bearings.call) < _FEWEST_BEARINGS:
        return False
    return bool(
        np.ptp(np.quantile(np.arccos(bearings.cosine.clip(-1, 1)), [0.05, 0.95])) > np.radians(_LEAST_SWEEP_DEG)
    )


def _is_plausible(site: Site, passage: Passage) -> bool:
    """Bearings that run the wrong way, or belong to no one group, can be met only by a wild speed or not at all."""
    return passage.noise.scatter < _WIDEST_SCATTER and abs(passage.velocity_m_s) < 3 * site.animal_speed_m_s + 0.1


def _abeam(site: Site, along: Bearings, passage: Passage, weight: float) -> Side:
    """Measured from the leg on which the array came nearest, which is extended if the group was never abeam."""
    offset_m = (passage.at(along.time_s)[0] - (along.front_m + along.back_m) / 2) @ [1, 1j, 0]
    nearest = np.abs(offset_m).argmin()
    velocity = velocity_m_s(site, along.time_s[nearest, None])[0]
    heading = np.exp(1j * np.angle(velocity))
    ahead_m, drift_m_s = offset_m[nearest] / heading, passage.velocity_m_s / heading
    wait_s = ahead_m.real / max(abs(velocity) - drift_m_s.real, 0.1)
    port_m = ahead_m.imag + drift_m_s.imag * wait_s
    abeam_s = along.time_s[nearest] + wait_s
    (place_m,), (covariance,) = passage.at(np.array([abeam_s]))
    to_port = np.array([-heading.imag, heading.real, 0])
    sigma_m = np.sqrt(to_port @ covariance @ to_port)
    return Side("port" if port_m > 0 else "starboard", weight, abeam_s, abs(port_m), sigma_m, place_m, covariance)
