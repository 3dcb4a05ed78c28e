"""One recording's delays, through every step, to positions, tracks and groups."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from stenella.positions import bearings as short
from stenella.positions.bearing_tracks import follow_bearings, rows_by_track, run_backwards
from stenella.positions.faults import Fault, doubting, find_deaf, find_twins
from stenella.positions.group_association import gather_groups
from stenella.positions.groups import Side, locate_group
from stenella.positions.pairs import Delays
from stenella.positions.placing import Placed, Places, Reason, place_calls
from stenella.positions.reassociation import adopt
from stenella.positions.refining import refine
from stenella.positions.screening import screen
from stenella.positions.smoothing import Tracks, smooth_tracks
from stenella.positions.solver import Arrivals
from stenella.positions.timing import widen_to_residuals
from stenella.positions.tracks import follow_animals, originals
from stenella.site.geometry import Site


@dataclass
class Located:
    """Tracks are numbered from 0 across animals and bearings alike, or as they were given; -1 is none."""

    site: Site
    arrivals: Arrivals
    placed: Placed
    places: Places
    place_track: np.ndarray
    tracks: Tracks
    mirror: np.ndarray  # (point of a track,) 0, or which of its mirror images the point is on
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
    screened = screen(site, delays, machine, clock_s)
    site, trusted, notes = doubting(screened.site, screened.faults)
    arrivals = screened.arrivals.where(trusted[screened.arrivals.hydrophone])
    arrivals, widened = widen_to_residuals(site, arrivals, screened.crossing_s)
    located = _place_and_follow(site, arrivals, track)
    if screened.lateness_s is not None and not (notes or widened):
        located = _place_and_follow(site, screened.with_motion(located.tracks), track)
    located.notes = screened.notes + notes + widened
    located.faults = find_twins(site, delays) + screened.faults
    located.faults += find_deaf(site, screened.arrivals, located.placed, whistles)
    set_aside = (located.reason == Reason.TOO_FEW) & (arrivals.counts < screened.arrivals.counts)
    located.reason = np.select([screened.reason > 0, set_aside], [screened.reason, Reason.SET_ASIDE], located.reason)
    _follow_bearings(located, track)
    return located


def _place_and_follow(site: Site, arrivals: Arrivals, given: np.ndarray | None) -> Located:
    placed = place_calls(site, arrivals)
    places, track = follow_animals(placed.places)
    smoothed, reason = track, placed.reason.copy()
    if given is not None:
        track = given[places.call]
        smoothed = np.where(np.isin(np.arange(len(track)), places.likeliest()), track, -1)
    tracks, expected = smooth_tracks(site, places, smoothed)
    places = refine(site, arrivals.where(~placed.left_out), places, expected)
    if given is not None:
        return Located(site, arrivals, placed, places, track, tracks, np.zeros_like(tracks.track), reason)

    original, mirror = originals(places, track)
    adopted, by = adopt(site, arrivals, tracks, ~np.isin(np.arange(len(reason)), places.call[track >= 0]))
    others = ~np.isin(places.call, adopted.call)
    places, track = Places.joined([places.where(others), adopted]), original[np.r_[track[others], by]]
    reason[adopted.call] = Reason.PLACED
    renamed = tracks._replace(track=original[tracks.track])
    return Located(site, arrivals, placed, places, track, renamed, mirror[tracks.track], reason)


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
    located.tracks, located.mirror = Tracks(*(column[:0] for column in located.tracks)), located.mirror[:0]
    if run_backwards(along, tracks):
        statement = (
            "Most tracks of bearings run from astern to ahead, though the ship passes the animals. It looks as if the "
            "front and back channels are swapped, or the delays have the wrong sign."
        )
        located.faults.append(Fault(statement, ()))
