"""A first pass over recorders that nobody synchronized, which finds their clocks well enough to match calls.

It only traces. Its spans go into the journal under another recording's name, so it resumes like the rest of the run.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd

from stenella.calls.clock_matching import match_contours
from stenella.pipeline.analysis import Task
from stenella.pipeline.spans import grid_for
from stenella.positions.arrivals import Arrivals
from stenella.positions.calibration import rough_clocks
from stenella.recordings.inputs import Inputs
from stenella.recordings.timeline import Recording
from stenella.records import Contour
from stenella.results.findings import Findings
from stenella.results.journal import Journal
from stenella.settings.tracing import Scale
from stenella.site.geometry import Site

_SUFFIX = " (first pass)"
_BLOCK_S, _BLOCK_SIGMAS = 900.0, 10.0  # contours are matched within blocks of this length, or of so many clock sigmas


def tracing_tasks(inputs: Inputs, scale: Scale) -> list[Task]:
    """Return the spans of every recording whose clocks are unknown. An `Analyser` has no site for them."""
    return [
        Task(span, only_traced=True)
        for recording in _unsynchronized(inputs)
        for span in grid_for(recording, None, scale).spans(replace(recording, name=recording.name + _SUFFIX))
    ]


def synchronized(searched: Inputs, located: Inputs, journal: Journal, scale: Scale) -> tuple[Inputs, Inputs]:
    """Return the inputs that calls are matched with, and those that they are located with, on the clocks found.

    The latter keep their declared sigmas, since the final fit uses the same calls again.
    """
    recordings = {recording.name: recording for recording in searched.recordings}
    search_sites, final_sites = dict(searched.sites), dict(located.sites)
    for name in (recording.name for recording in _unsynchronized(searched)):
        site, spans = searched.sites[name], map(Findings.unpacked, journal.findings(name + _SUFFIX))
        clocks = rough_clocks(site, _arrivals(spans, site, scale))
        declared = (replace(clock, sigma_s=sigma) for clock, sigma in zip(clocks, site.clock_sigma_s, strict=True))
        search_sites[name], final_sites[name] = site.with_clocks(clocks), located.sites[name].with_clocks(declared)
        sources = (replace(each, clock_error_s=clocks[min(each.channels)].error_s) for each in recordings[name].sources)
        recordings[name] = replace(recordings[name], sources=tuple(sources))
    return (
        replace(searched, recordings=list(recordings.values()), sites=search_sites),
        replace(located, recordings=list(recordings.values()), sites=final_sites),
    )


def _unsynchronized(inputs: Inputs) -> Iterator[Recording]:
    return (
        each for each in inputs.recordings if each.name in inputs.sites and inputs.sites[each.name].has_unknown_clocks
    )


def _arrivals(spans: Iterable[Findings], site: Site, scale: Scale) -> Arrivals:
    block_s, parts = (
        max(_BLOCK_S, _BLOCK_SIGMAS * site.clock_sigma_s.max()),
        [match_contours([], site, scale).assign(block=0)],
    )
    for block, within in groupby(spans, lambda findings: max(findings.start_s, 0) // block_s):
        contours: list[list[Contour]] = [[] for _ in site.hydrophones]
        for findings in within:
            for own, heard in zip(contours, findings.contours, strict=True):
                own += [each for each in heard if findings.start_s <= each.start_s < findings.end_s]
        parts.append(match_contours(contours, site, scale).assign(block=block))
    table = pd.concat(parts).astype(float)
    call, time_s = table.groupby(["block", "call"], sort=False).ngroup().to_numpy(int), table["time_s"].to_numpy()
    call_s, variance = time_s[np.diff(call, prepend=-1) != 0], np.full(len(call), scale.hop_s**2 / 2)
    return Arrivals(
        call_s, call, table["hydrophone"].to_numpy(int), time_s - call_s[call], variance, np.zeros_like(call)
    )
