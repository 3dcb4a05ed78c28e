"""What is wrong with the set-up, in sentences: faults of wiring that no fit can mend, and those that the fit found."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stenella.positions.arrivals import Arrivals, take
from stenella.positions.calibration import FEWEST_CALLS, Calibration, Outcome
from stenella.positions.multilateration import likeliest
from stenella.positions.set_up import FaultPrior
from stenella.positions.solver import MISFIT_P_VALUE, p_value, solve
from stenella.records import Positions
from stenella.site.geometry import Site

_SAMPLE, _MOST_SUSPECTS = 100, 4
_NIL_S = 2e-7
_TROUBLE = 0.4  # the share of a hydrophone's calls that must misfit
_CURED = 0.15  # the share of those misfits that a true explanation may leave
_IN_AIR_M_S, _IN_AIR_SIGMA_M_S = 340.0, 10.0
_LEAST_FAULT_M = 1.0  # a smaller one is fitted, but is as likely to come from echoes or refraction


class Fault(NamedTuple):
    statement: str
    set_aside: tuple[int, ...] = ()  # the hydrophones that cannot be used until it is put right


def find_copies(site: Site, arrivals: Arrivals) -> list[Fault]:
    """Find pairs whose TDOAs are all nil, as when one hydrophone is recorded on both sides of a stereo file."""
    ordered = arrivals.where(np.lexsort((arrivals.after_s, arrivals.component, arrivals.call)))
    nil = (np.diff(ordered.call) == 0) & (np.diff(ordered.component) == 0) & (np.diff(ordered.after_s) < _NIL_S)
    ends = np.sort([ordered.hydrophone[:-1][nil], ordered.hydrophone[1:][nil]], axis=0)
    faults = []
    for (one, other), count in zip(*np.unique(ends.T, axis=0, return_counts=True), strict=True):
        on_both = np.sum(np.bincount(arrivals.call, np.isin(arrivals.hydrophone, (one, other))) == 2)
        if count >= max(3, 0.9 * on_both):
            statement = (
                f"{site.names[one]} and {site.names[other]} have no delay between them in any call. It looks as if "
                "both channels hold one hydrophone's sound, so neither is used."
            )
            faults.append(Fault(statement, (one, other)))
    return faults


def find_miswiring(site: Site, arrivals: Arrivals) -> list[Fault]:
    """If many calls fit no position, test the mistakes that would explain it exactly."""
    sample = arrivals.sample(arrivals.connected & (arrivals.counts >= 4), _SAMPLE * (1 + len(site) // 8))
    heard = np.bincount(sample.hydrophone, minlength=len(site))
    share = np.bincount(sample.hydrophone, _misfits(site, sample)[sample.call], len(site)) / heard.clip(1)
    share *= heard >= FEWEST_CALLS
    suspects = [one for one in np.argsort(-share, kind="stable")[:_MOST_SUSPECTS].tolist() if share[one] > _TROUBLE]
    if not suspects:
        return []
    sample = sample.sample(sample.mean(np.isin(sample.hydrophone, suspects)) > 0, _SAMPLE)
    wrong = _misfits(site, sample).sum()
    mistakes = _mistakes(site, sample, suspects)
    cures = [fault for fault, mended, timed in mistakes if _misfits(mended, timed).sum() <= _CURED * wrong]
    if not cures:
        return []
    set_aside = tuple(sorted({one for fault in cures for one in fault.set_aside}))
    names = ", ".join(site.names[one] for one in set_aside)
    statement = (
        f"It looks as if {'; or '.join(fault.statement for fault in cures)}: {wrong} of {len(sample.call_s)} calls "
        "checked fit no position until that is put right. "
    )
    until = "No position is given." if len(set_aside) == len(site) else f"Positions are found without {names}."
    return [Fault(statement + until, set_aside)]


def _misfits(site: Site, arrivals: Arrivals) -> np.ndarray:
    return p_value(arrivals, solve(site, arrivals, thorough=False)) < MISFIT_P_VALUE


def _mistakes(site: Site, arrivals: Arrivals, suspects: list[int]) -> Iterator[tuple[Fault, Site, Arrivals]]:
    every = tuple(range(len(site)))
    what = "the delays have the wrong sign (each must be the arrival at `hydrophone` minus that at `reference`)"
    yield Fault(what, every), site, replace(arrivals, after_s=-arrivals.after_s)
    in_air = replace(site, medium=site.medium.with_speed(_IN_AIR_M_S, _IN_AIR_SIGMA_M_S))
    yield Fault(f"the array is in air, and needs a --sound-speed near {_IN_AIR_M_S:g}", every), in_air, arrivals
    for one, other in combinations(every, 2):
        if {one, other} <= set(suspects) or {one, other} & set(suspects[:2]):
            order = np.array(every)
            order[[one, other]] = other, one
            fault = Fault(f"the channels of {site.names[one]} and {site.names[other]} are swapped", (one, other))
            yield fault, site, replace(arrivals, hydrophone=order[arrivals.hydrophone])


def describe_fit(fit: Calibration) -> tuple[list[Fault], list[str]]:
    """Return the faults that the joint model found, and notes on what it could and could not do."""
    declared, faults, notes = fit.model.site, [], []
    if fit.outcome is Outcome.MISFIT:
        statement = (
            f"No set-up near the declared one fits the calls, which miss by {fit.noise_s * 1e3:.2g} ms, so no position "
            "is given. Check the positions, the channels' order, the clocks, the sound speed and the water depth."
        )
        return [Fault(statement)], []
    if fit.outcome is Outcome.UNSETTLED:
        statement = (
            "The calls cannot settle the recorders' clocks, so no position rests on them. That takes calls from "
            "several places, heard on four recorders or better five; or give --sync, --pinger or clock_offset_s."
        )
        return [Fault(statement)], []
    found = [what for fault in fit.faults if (what := _describe(fit, fault))]
    if found:
        statement = f"It looks as if {'; and '.join(found)}. The fitted values in hydrophones.csv are used."
        faults.append(Fault(statement))
    for (clock, start_s, end_s), jump_s in zip(fit.model.steps, fit.model.jumps_s(fit.unknowns), strict=True):
        notes.append(
            f"{declared.names[int(np.argmax(fit.model.clock_of == clock))]}'s clock jumps by {jump_s:+.4f} s between "
            f"{start_s:.0f} and {end_s:.0f} s by its own time, as when samples are dropped. That is allowed for."
        )
    if fit.model.free.any():
        master = declared.names[int(np.argmax(fit.model.clock_of == fit.model.master))]
        notes.append(f"The clocks were fitted to the calls, and times are by {master}'s. hydrophones.csv gives each.")
    if not fit.checked:
        notes.append(
            f"The set-up could not be checked, since fewer than {FEWEST_CALLS} calls were heard on five hydrophones. "
            "A position or a clock that is further out than its sigma would pass unseen."
        )
    return faults, notes


def _describe(fit: Calibration, fault: FaultPrior) -> str:
    declared, values = fit.model.site, (fit.model.to_terms @ fit.unknowns)[fault.terms]
    name, speed_m_s = " and ".join(declared.names[one] for one in fault.hydrophones), declared.medium.speed_m_s
    if fault.kind == "speed":
        size_m = abs(values[0]) * 2 * fit.model.radius_m
        what = f"the sound speed is nearer {fit.site.medium.speed_m_s:.0f} m/s than {speed_m_s:.0f} m/s"
    elif fault.kind == "positions":
        size_m = np.sqrt(np.sum(values**2) / len(declared))
        what = f"several hydrophones are not where they are declared, by about {size_m:.0f} m"
    elif fault.kind == "position":
        size_m = np.linalg.norm(values)
        ways = zip(values, (("west", "east"), ("south", "north"), ("deeper", "higher")), strict=True)
        parts = [f"{abs(by):.1f} m {way[int(by > 0)]}" for by, way in ways if abs(by) > 0.15 * size_m]
        what = f"{name}'s position is wrong, and should be about {' and '.join(parts)}"
    else:
        one = np.array(fault.hydrophones[:1] * 2)
        ends_s = fit.model.knots_s[fit.model.clock_of[one[0]]][[0, -1]]
        first_s, last_s = fit.clock_error_s(one, ends_s)[0]
        size_m, drift = max(abs(first_s), abs(last_s)) * speed_m_s, (last_s - first_s) / np.ptp(ends_s)
        what = f"{name}'s clock is {abs(first_s) * 1e3:.1f} ms {'ahead' if first_s > 0 else 'behind'}"
        what += f" at first and {'gains' if drift > 0 else 'loses'} {abs(drift) * 1e6:.1f} ppm" * (
            fault.kind == "drift"
        )
    return what * bool(size_m > min(_LEAST_FAULT_M, 0.02 * fit.model.radius_m) + 5 * fit.noise_s * speed_m_s)


def find_dead_channels(
    site: Site, arrivals: Arrivals, positions: Positions, contours: Mapping[int, int] | None
) -> list[Fault]:
    """Find hydrophones that miss the calls which they should hear. `contours` counts those on each, if known."""
    heard = np.bincount(arrivals.hydrophone, minlength=len(site))
    rows = likeliest(positions)
    best = take(positions, rows[:: len(rows) // 2000 + 1])
    travel_s = site.travel_s(best.position_m, best.time_s)
    sample = arrivals.of_calls(best.call)[0]
    took_part = np.zeros(travel_s.shape, bool)
    took_part[sample.call, sample.hydrophone] = True
    due = travel_s <= 1.1 * np.where(took_part, travel_s, 0).max(1, keepdims=True, initial=0)
    wanted, got = due.sum(0), (due & took_part).sum(0)
    if len(site) <= 4:  # too few are left to place the calls, but all are within earshot of most
        wanted, got = np.full(len(site), heard.max()), heard
    traced, faults = np.array([(contours or {}).get(one, 0) for one in range(len(site))]), []
    for one in np.flatnonzero((wanted >= 2 * FEWEST_CALLS) & (got < 0.1 * wanted)):
        if traced[one] > 0.3 * np.median(traced) > 0:
            cause = "It hears whistles that match no others: check its clock, its position and its channel."
        else:
            cause = "It looks like a dead channel: listen to it, and check its cable and gain."
        missed = f"has delays for only {got[one]} of {wanted[one]} calls within its reach"
        faults.append(Fault(f"{site.names[one]} {missed}. {cause}"))
    return faults


def find_impossible(site: Site, arrivals: Arrivals) -> tuple[np.ndarray, list[Fault]]:
    """Mark the calls whose first and last arrivals are further apart than sound takes between their hydrophones."""
    order = np.lexsort((arrivals.after_s, arrivals.call))
    calls = np.flatnonzero(arrivals.connected & (arrivals.counts > 1))
    ends = order[np.searchsorted(arrivals.call, calls + np.arange(2)[:, None]) - np.arange(2)[:, None]]
    hydrophones = arrivals.hydrophone[ends]
    baseline_m = np.linalg.norm(np.subtract(*site.position_m(hydrophones, arrivals.time_s[ends])), axis=1)
    # The greatest delay has room for the set-up's errors; noise can take a delay near endfire a little further.
    greatest_s = 1.02 * site.greatest_delay_s(hydrophones[0], hydrophones[1], baseline_m)
    greatest_s += 4 * np.sqrt(arrivals.variance[ends].sum(0))
    overlong = np.diff(arrivals.after_s[ends], axis=0)[0] > greatest_s
    impossible = np.isin(np.arange(len(arrivals.call_s)), calls[overlong])
    if overlong.sum() < max(0.2 * len(calls), 3):
        return impossible, []
    pairs, counts = np.unique(np.sort(hydrophones[:, overlong], axis=0), axis=1, return_counts=True)
    one, other = (site.names[each] for each in pairs[:, counts.argmax()])
    statement = (
        f"{overlong.sum()} of {len(calls)} calls have delays longer than sound takes between their hydrophones, most "
        f"often {one} and {other}. Check their positions and clocks, the sound speed, and the delays' unit."
    )
    return impossible, [Fault(statement)]
