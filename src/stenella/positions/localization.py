"""One recording's arrivals, through every step, to the fitted array, positions, tracks and groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stenella.positions import bearings as short
from stenella.positions import faults as checks
from stenella.positions.arrivals import Arrivals, concatenate, take
from stenella.positions.bearing_tracks import follow_bearings, rows_by_track, run_backwards
from stenella.positions.calibration import Calibration, Outcome, as_declared, calibrate
from stenella.positions.echoes import find_echoes
from stenella.positions.group_association import gather_groups
from stenella.positions.groups import Side, locate_group
from stenella.positions.multilateration import NO_POSITIONS, Placed, Reason, likeliest, place_calls
from stenella.positions.set_up import SetUpModel
from stenella.positions.solver import SetUpErrors
from stenella.positions.tracks import Motion, follow_animals, originals, smooth_tracks
from stenella.records import Positions, Tracks
from stenella.site.geometry import Site


@dataclass
class Located:
    """Tracks are numbered from 0, or as they were given; -1 is none."""

    calibration: Calibration
    arrivals: Arrivals  # those that could be used, in true time
    outlier: np.ndarray  # (arrival,)
    positions: Positions
    position_track: np.ndarray
    tracks: Tracks
    reason: np.ndarray  # (call,)
    azimuth_deg: np.ndarray  # (call,)
    bearings: short.Bearings = field(default_factory=short.Bearings.none)
    bearing_track: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    groups: list[tuple[int, Side]] = field(default_factory=list)
    faults: list[checks.Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def site(self) -> Site:
        return self.calibration.site


def locate_calls(
    site: Site,
    heard: Arrivals,
    machine: np.ndarray,
    motion: Motion,
    *,
    clock_of: np.ndarray,
    variance_known: bool = True,
    track: np.ndarray | None = None,
    contours: Mapping[int, int] | None = None,
) -> Located:
    """Locate calls from arrivals whose declared clock errors have been taken off.

    `machine` and any `track` have an entry for each call. `clock_of` numbers each hydrophone's clock, and `contours`
    counts its contours.
    """
    is_ping = machine & (site.pinger_m is not None)
    known = heard.where(np.isfinite(site.position_m(heard.hydrophone, heard.time_s)[:, 0]))
    animals = known.where(~machine[known.call])
    towed = short.is_towed(site, known.call_s[known.counts > 0])
    faults = checks.find_copies(site, animals)
    faults = faults or ([] if towed or site.has_unknown_clocks else checks.find_miswiring(site, animals))
    set_aside = [one for fault in faults for one in fault.set_aside]
    usable = known.where(~np.isin(known.hydrophone, set_aside) & (is_ping | ~machine)[known.call])

    if towed:
        fit = as_declared(SetUpModel(site, usable, site.recorders))
    else:
        fit = calibrate(site, usable, is_ping, clock_of, variance_known=variance_known)
    usable = usable.where(~machine[usable.call])
    if fit.checked and not variance_known:
        usable = replace(usable, variance=0 * usable.variance)
    arrivals, clock = fit.corrected(usable)
    impossible, overlong = checks.find_impossible(fit.site, arrivals)
    kept = ~(impossible & (towed | (arrivals.counts < 4)))[arrivals.call] & (fit.outcome is not Outcome.MISFIT)
    arrivals = arrivals.where(kept)
    located = _place_and_follow(fit, arrivals, fit.errors(arrivals, (clock[0][kept], clock[1][kept])), motion, track)

    causes = {
        Reason.MACHINE: machine,
        Reason.NO_DELAY: heard.counts == 0,
        Reason.WRONG_SET_UP: np.full(len(machine), fit.outcome is Outcome.MISFIT),
        Reason.IMPOSSIBLE: impossible,
        Reason.LOST_HYDROPHONES: known.counts < heard.counts,
        Reason.SET_ASIDE: usable.counts < known.counts,
        Reason.UNKNOWN_CLOCKS: arrivals.tdoa_counts < usable.tdoa_counts,
    }
    located.reason = np.select([located.reason == Reason.PLACED, *causes.values()], [0, *causes], located.reason)
    fitted, notes = checks.describe_fit(fit)
    located.notes = notes if len(located.positions.call) and not towed else []
    located.faults = faults + fitted + overlong
    if fit.outcome is Outcome.FITTED:
        located.faults += checks.find_dead_channels(fit.site, animals, located.positions, contours)
    _follow_bearings(located, towed, track)
    return located


def _place_and_follow(
    fit: Calibration,
    arrivals: Arrivals,
    errors: SetUpErrors,
    motion: Motion,
    given: np.ndarray | None,
) -> Located:
    site = fit.site
    placed = place_calls(site, arrivals, errors)
    positions, track = follow_animals(placed.positions, motion)
    kept = np.flatnonzero(~placed.outlier & (np.bincount(arrivals.call, ~placed.outlier) <= 5)[arrivals.call])
    echoes = kept[find_echoes(site, arrivals.where(kept), errors.of_rows(kept), positions, track, motion)]
    if len(echoes):
        placed = _place_without(site, arrivals, errors, placed, echoes)
        positions, track = follow_animals(placed.positions, motion)
    if given is not None:
        track = given[positions.call]
        best = np.where(np.isin(np.arange(len(track)), likeliest(positions)), track, -1)
        tracks = smooth_tracks(site, positions, best, motion)
    else:
        tracks, (original, mirror) = smooth_tracks(site, positions, track, motion), originals(positions, track)
        tracks, track = (
            replace(tracks, track=original[tracks.track], solution=1 + mirror[tracks.track]),
            original[track],
        )
    return Located(fit, arrivals, placed.outlier, positions, track, tracks, placed.reason, placed.azimuth_deg)


def _place_without(site: Site, arrivals: Arrivals, errors: SetUpErrors, placed: Placed, echoes: np.ndarray) -> Placed:
    outlier = placed.outlier | np.isin(np.arange(len(arrivals.call)), echoes)
    again = np.isin(np.arange(len(arrivals.call_s)), arrivals.call[echoes])
    rows = again[arrivals.call] & ~outlier
    new = place_calls(site, arrivals.where(rows), errors.of_rows(rows))
    positions = concatenate([take(placed.positions, ~again[placed.positions.call]), new.positions])
    return Placed(positions, np.where(again, new.reason, placed.reason), placed.azimuth_deg, outlier)


def _follow_bearings(located: Located, towed: bool, given: np.ndarray | None) -> None:
    """Add tracks of bearings for a short array's calls that have no position, or for all of a towed array's."""
    site, arrivals = located.site, located.arrivals
    if towed:
        heading = np.exp(1j * np.angle(short.velocity_m_s(site, arrivals.call_s)))
        axis = np.stack([heading.real, heading.imag, 0 * heading.real], 1)
    elif (one_way := short.fixed_axis(site, arrivals.call_s[arrivals.counts > 0])) is not None:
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
        track = np.where(track < 0, -1, track + 1 + located.position_track.max(initial=-1))
    located.bearing_track = track
    if towed:
        _add_groups(located, groups, short.bearings_along(site, arrivals, axis[:, [1, 0, 2]] * [-1, 1, 0]))


def _add_groups(located: Located, groups: list[int], across: short.Bearings) -> None:
    """Target motion analysis places every call of a group. A call in no group keeps the position that it gave alone."""
    along, track, parts = located.bearings, located.bearing_track, [NO_POSITIONS]
    unplaced = located.reason[along.call] != Reason.PLACED
    located.reason[along.call[unplaced]] = np.where(track[unplaced] < 0, Reason.NO_TRACK, Reason.SHORT_TRACK)
    tracks = rows_by_track(along.time_s, track)
    for rows in tracks:
        if track[rows[0]] in groups and (group := locate_group(located.site, take(along, rows), across)):
            parts.append(group[0])
            located.groups += [(int(track[rows[0]]), side) for side in group[1]]
    moved = concatenate(parts)
    located.reason[moved.call] = Reason.PLACED
    located.positions = concatenate([take(located.positions, ~np.isin(located.positions.call, moved.call)), moved])
    of_call = np.full(len(located.reason), -1)
    of_call[along.call] = track
    located.position_track, located.tracks = of_call[located.positions.call], take(located.tracks, np.zeros(0, int))
    if run_backwards(along, tracks):
        statement = (
            "Most tracks of bearings run from astern to ahead, though the ship passes the animals. It looks as if the "
            "front and back channels are swapped, or the delays have the wrong sign."
        )
        located.faults.append(checks.Fault(statement))
