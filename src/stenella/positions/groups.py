"""Groups passed by a towed array: both sides' positions and the perpendicular distance."""

from typing import NamedTuple

import numpy as np

from stenella.positions.arrivals import concatenate
from stenella.positions.bearings import Bearings, velocity_m_s
from stenella.positions.target_motion import Passage, fit_passages
from stenella.records import Positions
from stenella.site.geometry import Site

FEWEST_BEARINGS = 8
_LEAST_SWEEP_DEG = 10.0
_STRAIGHTEST_DEG = 1.0  # even an array whose positions were measured snakes this much
_VAGUEST = 0.6  # sigma over perpendicular distance
_WIDEST_SCATTER = 0.06


class Side(NamedTuple):
    """One solution for a group, as the array passes it."""

    side: str
    weight: float
    abeam_s: float
    perpendicular_m: float
    sigma_m: float
    position_m: np.ndarray
    covariance: np.ndarray


def locate_group(site: Site, along: Bearings, across: Bearings) -> tuple[Positions, list[Side]] | None:
    """Both sides' positions for the calls of one track, or None if its bearings give no range."""
    if not sweeps_enough(along):
        return None
    passages = fit_passages(site, along, across)
    log_odds = np.array([passage.log_evidence - passages[0].log_evidence for passage in passages])
    if not np.isin(along.call, across.call).any():
        # A course that wavers by less than the array may point off it is no turn, however well it seems to fit.
        turning = np.var(np.degrees(np.unwrap(np.angle((along.front_m - along.back_m) @ [1, 1j, 0]))))
        log_odds *= turning / (turning + (2 * site.heading_sigma_deg) ** 2 + _STRAIGHTEST_DEG**2)
    weights = np.exp(log_odds).clip(1e-6)
    sides = [abeam(site, along, *solution) for solution in zip(passages, weights / weights.sum(), strict=True)]
    if not is_plausible(site, passages[0]) or not sides[0].sigma_m < max(_VAGUEST * sides[0].perpendicular_m, 100):
        return None
    parts = []
    for passage, side in zip(passages, sides, strict=True):
        position_m, covariance = passage.at(along.time_s)
        left_s = along.time_s - site.medium.travel_s(position_m, along.front_m)
        parts.append(
            Positions(along.call, left_s, position_m, covariance, 0 * covariance, np.full_like(left_s, side.weight))
        )
    return concatenate(parts), sides


def sweeps_enough(bearings: Bearings) -> bool:
    if len(bearings.call) < FEWEST_BEARINGS:
        return False
    return bool(
        np.ptp(np.quantile(np.arccos(bearings.cosine.clip(-1, 1)), [0.05, 0.95])) > np.radians(_LEAST_SWEEP_DEG)
    )


def is_plausible(site: Site, passage: Passage) -> bool:
    """Bearings that run the wrong way, or belong to no one group, can be met only by a wild speed or not at all."""
    return passage.noise.scatter < _WIDEST_SCATTER and abs(passage.velocity_m_s) < 3 * site.animal_speed_m_s + 0.1


def abeam(site: Site, along: Bearings, passage: Passage, weight: float = 1.0) -> Side:
    """Measured from the leg on which the array came nearest, which is extended if the group was never abeam."""
    offset_m = (passage.at(along.time_s)[0] - (along.front_m + along.back_m) / 2) @ [1, 1j, 0]
    nearest = np.abs(offset_m).argmin()
    velocity = velocity_m_s(site, along.time_s[nearest, None])[0]
    heading = np.exp(1j * np.angle(velocity))
    ahead_m, drift_m_s = offset_m[nearest] / heading, passage.velocity_m_s / heading
    wait_s = ahead_m.real / max(abs(velocity) - drift_m_s.real, 0.1)
    port_m = ahead_m.imag + drift_m_s.imag * wait_s
    abeam_s = along.time_s[nearest] + wait_s
    (position_m,), (covariance,) = passage.at(np.array([abeam_s]))
    to_port = np.array([-heading.imag, heading.real, 0])
    sigma_m = np.sqrt(to_port @ covariance @ to_port)
    return Side("port" if port_m > 0 else "starboard", weight, abeam_s, abs(port_m), sigma_m, position_m, covariance)
