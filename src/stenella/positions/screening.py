"""From delays as they were given to arrivals that can be solved: in true time, possible, and at one instant."""

from dataclasses import dataclass, replace

import numpy as np

from stenella.positions.faults import Fault, find_faults
from stenella.positions.pairs import Delays, join
from stenella.positions.pinger import synchronize
from stenella.positions.placing import Reason
from stenella.positions.smoothing import Tracks
from stenella.positions.solver import Arrivals
from stenella.positions.timing import fill_sigmas
from stenella.site.geometry import Site

_SWIMMING_M_S = 2.5  # along each axis, for an animal whose velocity is unknown
_SAME_INSTANT_S = 0.005
_LONGEST_CALL_S = 15.0


@dataclass(frozen=True, slots=True)
class Screened:
    site: Site  # with any clocks that the pinger set
    delays: Delays  # the usable ones
    arrivals: Arrivals
    lateness_s: np.ndarray | None  # of each delay, if a call's pairs were timed at different moments of it
    crossing_s: float  # the longest pair's
    reason: np.ndarray  # for each call that is left with no arrivals, and otherwise 0
    faults: list[Fault]
    notes: list[str]

    def with_motion(self, tracks: Tracks) -> Arrivals:
        """The arrivals again, now that the animals' velocities are known."""
        assert self.lateness_s is not None
        return join(_at_one_instant(self.site, self.delays, self.lateness_s, tracks), len(self.reason)).arrivals


def screen(site: Site, delays: Delays, machine: np.ndarray, clock_s: np.ndarray | None) -> Screened:
    calls = len(machine)
    site, delays, notes = _in_true_time(site, delays, machine, clock_s)
    delays = delays.where(~machine[delays.call])
    baseline_m = _baselines_m(site, delays)
    crossing_s = float(np.fmax.reduce(baseline_m, initial=0.01)) / site.medium.speed_m_s
    # The greatest delay has room for the set-up's errors; noise can take a delay near endfire a little further.
    greatest_s = site.greatest_delay_s(delays.reference, delays.hydrophone, baseline_m)
    impossible, lost = (
        np.abs(delays.delay_s) > 1.02 * greatest_s + 4 * np.nan_to_num(delays.sigma_s),
        np.isnan(baseline_m),
    )
    usable, said = fill_sigmas(site, delays.where(~lost & ~impossible), calls, crossing_s)

    arrivals, lateness_s, _ = join(usable, calls)
    lateness_s = lateness_s.clip(-_LONGEST_CALL_S, _LONGEST_CALL_S)
    if staggered := np.abs(lateness_s).max(initial=0) > _SAME_INSTANT_S:
        arrivals = join(_at_one_instant(site, usable, lateness_s, None), calls).arrivals
    evidence = arrivals
    if impossible.sum() > 0.02 * len(impossible):  # a fault can make delays impossible, so those count as evidence
        evidence = join(fill_sigmas(site, delays.where(~lost), calls, crossing_s)[0], calls).arrivals
    faults = find_faults(site, evidence) or _overlong(site, delays, impossible)

    causes = [
        np.bincount(call, minlength=calls) > 0 for call in (delays.call[lost], delays.call[impossible], usable.call)
    ]
    reasons = [0, Reason.MACHINE, Reason.LOST_HYDROPHONES, Reason.IMPOSSIBLE, Reason.CONTRADICTION]
    reason = np.select([arrivals.counts > 0, machine, *causes], reasons, Reason.NO_DELAY)
    return Screened(site, usable, arrivals, lateness_s if staggered else None, crossing_s, reason, faults, notes + said)


def _in_true_time(
    site: Site, delays: Delays, machine: np.ndarray, clock_s: np.ndarray | None
) -> tuple[Site, Delays, list[str]]:
    def corrected(site: Site) -> Delays:
        time_s, delay_s, _ = site.in_true_time(
            delays.reference, delays.hydrophone, delays.time_s, delays.delay_s, clock_s
        )
        return replace(delays, time_s=time_s, delay_s=delay_s)

    notes: list[str] = []
    if clock_s is not None and not site.corrects_clocks:
        clock_s = np.zeros_like(clock_s)  # a pinger's corrections then come on top of those made already
    if site.pinger_m is not None:
        pings = corrected(site).where(machine[delays.call])
        pings = replace(pings, sigma_s=np.nan_to_num(pings.sigma_s, nan=1e-4))
        site, notes = synchronize(site, join(pings, len(machine)).arrivals)
    return site, corrected(site), notes


def _baselines_m(site: Site, delays: Delays) -> np.ndarray:
    ends_m = site.place_m(np.stack([delays.reference, delays.hydrophone]), delays.time_s)
    return np.linalg.norm(ends_m[1] - ends_m[0], axis=1)


def _overlong(site: Site, delays: Delays, impossible: np.ndarray) -> list[Fault]:
    if impossible.sum() < max(0.1 * len(impossible), 1):
        return []
    ends = np.sort([delays.reference[impossible], delays.hydrophone[impossible]], axis=0)
    one, other = divmod(int(np.bincount(ends[0] * len(site) + ends[1]).argmax()), len(site))
    statement = (
        f"{impossible.sum()} of {len(impossible)} delays are longer than sound takes between their hydrophones, most "
        f"often {site.names[one]} and {site.names[other]}. Check their places and clocks, and the delays' unit."
    )
    return [Fault(statement, (one, other))]


def _at_one_instant(site: Site, delays: Delays, lateness_s: np.ndarray, tracks: Tracks | None) -> Delays:
    """Allow for the animal's motion between the moments of one call at which its pairs were measured.

    Where its track gives its velocity the delay is moved to the common instant. What is unknown of it adds to sigma.
    """
    rate, doubt = np.zeros(len(lateness_s)), np.ones(len(lateness_s))
    if tracks is not None and len(tracks.call):
        point = np.full(max(delays.call.max(), tracks.call.max()) + 1, -1)
        point[tracks.call[np.argsort(tracks.weight)]] = np.argsort(tracks.weight)
        point = point[delays.call]
        ends_m = site.place_m(np.stack([delays.reference, delays.hydrophone]), delays.time_s)
        now_s, soon_s = (
            site.medium.travel_s(tracks.place_m[point] + step_s * tracks.velocity_m_s[point], ends_m)
            for step_s in (0, 0.1)
        )
        rate = np.where(point >= 0, np.diff(soon_s - now_s, axis=0)[0] / 0.1, 0)
        doubt = np.where(point >= 0, 0.15, 1)
    spread = np.minimum(_baselines_m(site, delays) / 100, np.sqrt(2))  # of the two directions to the animal
    motion_s = doubt * lateness_s * spread * _SWIMMING_M_S / site.medium.speed_m_s
    return replace(delays, delay_s=delays.delay_s - rate * lateness_s, sigma_s=np.hypot(delays.sigma_s, motion_s))
