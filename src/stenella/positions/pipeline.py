"""One recording's delays, through every step, to positions, tracks and groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stenella.positions import bearings as short
from stenella.positions.faults import Fault, doubting, find_deaf, find_faults
from stenella.positions.gathering import gather_groups
from stenella.positions.groups import Side, locate_group
from stenella.positions.pairs import Delays, join
from stenella.positions.pinger import synchronize
from stenella.positions.placing import LEAST_WEIGHT, Placed, Places, Reason, place_calls
from stenella.positions.refining import refine
from stenella.positions.site import Site
from stenella.positions.smoothing import Tracks, smooth_tracks
from stenella.positions.solver import Arrivals
from stenella.positions.sweeps import follow_bearings, rows_by_track, run_backwards
from stenella.positions.timing import fill_sigmas, widen_to_residuals
from stenella.positions.tracks import follow_animals

_SWIMMING_M_S = 2.5  # along each axis, for an animal whose velocity is unknown
_SAME_INSTANT_S = 0.005
_LONGEST_CALL_S = 15.0


@dataclass
class Located:
    """Tracks are numbered from 0 across animals and bearings alike, or as they were given; -1 is none."""

    site: Site  # with any clocks that the pinger set
    arrivals: Arrivals
    placed: Placed
    places: Places
    place_track: np.ndarray
    tracks: Tracks
    reason: np.ndarray
    bearings: short.Bearings = field(default_factory=short.Bearings.none)
    bearing_track: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    groups: list[tuple[int, Side]] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def locate_calls(
    site: Site,
    delays: Delays,
    machine: np.ndarray,
    *,
    clock_s: np.ndarray | None = None,
    track: np.ndarray | None = None,
    whistles: Mapping[int, int] | None = None,
) -> Located:
    """`machine` and any `track` have an entry for each call, and `whistles` counts each hydrophone's contours.

    `clock_s` is what has already been taken off each delay for the clocks' errors, so that they count only once.
    """
    calls = len(machine)
    site, delays, notes = _in_true_time(site, delays, machine, clock_s)
    delays = delays.where(~machine[delays.call])
    baseline_m = _baselines_m(site, delays)
    # Beyond the three sigmas of the set-up in the greatest delay, noise may take a delay near endfire a little over.
    greatest_s = site.greatest_delay_s(delays.reference, delays.hydrophone, baseline_m)
    impossible = np.abs(delays.delay_s) > 1.02 * greatest_s + 4 * np.nan_to_num(delays.sigma_s)
    usable = delays.where(np.isfinite(baseline_m) & ~impossible)
    crossing_s = float(np.fmax.reduce(baseline_m, initial=0.01)) / site.medium.speed_m_s
    usable, said = fill_sigmas(site, usable, calls, crossing_s)
    notes += said

    arrivals, _, lateness_s, _ = join(usable, calls)
    lateness_s = lateness_s.clip(-_LONGEST_CALL_S, _LONGEST_CALL_S)
    staggered = np.abs(lateness_s).max(initial=0) > _SAME_INSTANT_S
    if staggered:
        arrivals = join(_at_one_instant(site, usable, lateness_s, None), calls).arrivals
    checked = delays.where(np.isfinite(baseline_m))  # a fault can make delays impossible, so those count as evidence
    evidence = (
        join(fill_sigmas(site, checked, calls, crossing_s)[0], calls).arrivals
        if impossible.sum() > 0.02 * len(impossible)
        else arrivals
    )
    faults = find_faults(site, evidence) or _overlong(site, delays, impossible)
    doubted = doubting(site, faults)
    if any(fault.doubt_m for fault in faults):
        notes.append("Until the fault in the set-up is put right, the ellipses are widened to cover it.")
    arrivals, said = widen_to_residuals(doubted, arrivals, crossing_s)
    notes += said
    located = _place_and_follow(doubted, arrivals, track)
    if staggered and not said:
        arrivals = join(_at_one_instant(site, usable, lateness_s, located.tracks), calls).arrivals
        located = _place_and_follow(doubted, arrivals, track)
    located.site, located.notes = site, notes
    located.faults = faults + find_deaf(site, arrivals, located.placed, whistles)

    def has(rows: np.ndarray) -> np.ndarray:
        return np.bincount(rows, minlength=calls) > 0

    lost, refused, silent = has(delays.call[np.isnan(baseline_m)]), has(delays.call[impossible]), arrivals.counts == 0
    located.reason = np.select(
        [machine, silent & lost, silent & refused, silent & has(usable.call), silent],
        [Reason.MACHINE, Reason.LOST_HYDROPHONES, Reason.IMPOSSIBLE, Reason.CONTRADICTION, Reason.NO_DELAY],
        located.reason,
    )
    _follow_bearings(located, track)
    return located


def _in_true_time(
    site: Site, delays: Delays, machine: np.ndarray, clock_s: np.ndarray | None
) -> tuple[Site, Delays, list[str]]:
    def corrected(site: Site) -> Delays:
        time_s, delay_s, _ = site.in_true_time(
            delays.reference, delays.hydrophone, delays.time_s, delays.delay_s, clock_s
        )
        return replace(delays, time_s=time_s, delay_s=delay_s)

    notes: list[str] = []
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
    return [Fault(statement, (one, other), 0.0)]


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


def _place_and_follow(site: Site, arrivals: Arrivals, given: np.ndarray | None) -> Located:
    placed = place_calls(site, arrivals)
    places, track = follow_animals(placed.places)
    likely = places.weight >= LEAST_WEIGHT
    places, track = places.where(likely), track[likely]
    places = replace(places, weight=places.weight / np.bincount(places.call, places.weight)[places.call])
    smoothed = track
    if given is not None:
        track = given[places.call]
        smoothed = np.where(np.isin(np.arange(len(track)), places.likeliest()), track, -1)
    tracks, expected = smooth_tracks(site, places, smoothed)
    places = refine(site, arrivals.where(~placed.left_out), places, expected)
    return Located(site, arrivals, placed, places, track, tracks, placed.reason)


def _follow_bearings(located: Located, given: np.ndarray | None) -> None:
    """Add tracks of bearings for a short array's calls that have no position, or for all of a towed array's."""
    site, arrivals = located.site, located.arrivals
    times_s = arrivals.call_s[arrivals.counts > 0]
    towed = short.is_towed(site, times_s)
    if towed:
        heading = np.exp(1j * np.angle(short.velocity_m_s(site, arrivals.call_s)))
        axis = np.stack([heading.real, heading.imag, 0 * heading.real], 1)
    elif (one_way := short.fixed_axis(site, times_s)) is not None:
        axis = np.broadcast_to(one_way, (len(arrivals.call_s), 3))
        arrivals = arrivals.where(located.reason[arrivals.call] != Reason.PLACED)
    else:
        return
    located.bearings = along = short.bearings_along(site, arrivals, axis)
    if given is not None:
        track, groups = given[along.call], list(np.unique(given))
    elif towed:
        track, groups = gather_groups(site, along, follow_bearings(along))
    else:
        track, groups = follow_bearings(along).track, []
        track = np.where(track < 0, -1, track + len(located.placed.places.call))
    located.bearing_track = track
    if towed:
        _add_groups(located, groups, short.bearings_along(site, arrivals, axis[:, [1, 0, 2]] * [-1, 1, 0]))


def _add_groups(located: Located, groups: list[int], across: short.Bearings) -> None:
    """Target motion places every call of a group. A call in no group keeps the position that it gave by itself."""
    along, track, parts = located.bearings, located.bearing_track, []
    unplaced = located.reason[along.call] != Reason.PLACED
    located.reason[along.call[unplaced]] = np.where(track[unplaced] < 0, Reason.NO_TRACK, Reason.SHORT_TRACK)
    tracks = rows_by_track(along.time_s, track)
    for rows in tracks:
        if track[rows[0]] in groups and (group := locate_group(located.site, along.where(rows), across)):
            parts.append(group[0])
            located.groups += [(int(track[rows[0]]), side) for side in group[1]]
    moved = Places.joined(parts)
    located.reason[moved.call] = Reason.PLACED
    located.places = Places.joined([located.places.where(~np.isin(located.places.call, moved.call)), moved])
    of_call = np.full(len(located.reason), -1)
    of_call[along.call] = track
    located.place_track = of_call[located.places.call]
    located.tracks = Tracks(*(column[:0] for column in located.tracks))
    if run_backwards(along, tracks):
        statement = (
            "Most tracks of bearings run from astern to ahead, though the ship passes the animals. It looks as if the "
            "front and back channels are swapped, or the delays have the wrong sign."
        )
        located.faults.append(Fault(statement, (), 0.0))
