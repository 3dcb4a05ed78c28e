"""One span from samples to calls. Workers run nothing else."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stenella import dsp
from stenella.ecology.levels import noise_rows, with_levels
from stenella.errors import StenellaError
from stenella.pipeline.recall import probe_rows
from stenella.pipeline.spans import Span
from stenella.recordings import health, samples
from stenella.records import Call, Channel, Contour, main_contour
from stenella.results.findings import Findings
from stenella.settings.run import RunSettings
from stenella.settings.tracing import MIN_CONFIDENCE, Scale
from stenella.whistles import find_contours, find_contours_and_hints

if TYPE_CHECKING:
    from stenella.exchange.imported import Imported
    from stenella.site.geometry import Site


@dataclass(frozen=True, slots=True)
class Task:
    span: Span
    imported: "Imported | None" = None
    first: bool = False  # whether it is among the first few, in which recall is always measured
    only_traced: bool = False  # as in the pass that finds the clocks


@dataclass(frozen=True, slots=True)
class Analyser:
    """What all spans share. A worker gets it once, as a site may hold a month's GPS track."""

    settings: RunSettings
    sites: Mapping[str, "Site"]

    def __call__(self, task: Task) -> tuple[bytes, bool]:
        """Return the packed findings, and whether they are whole. A span that fails must not end a night's run."""
        try:
            findings = analyse(task, self.settings, self.sites.get(task.span.recording))
        except StenellaError:
            raise
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            findings = failed(task.span, f"{error!r} at {Path(where.filename).name}:{where.lineno}")
        return findings.packed(), not findings.problems


def failed(span: Span, cause: str) -> Findings:
    findings = _empty(span)
    problem = f"the analysis of {span.start_s:.1f} to {span.end_s:.1f} s failed: {cause}"
    findings.problems = {piece.file.shown: problem for each in span.excerpts for piece in each.pieces}
    return findings


def analyse(task: Task, settings: RunSettings, site: "Site | None") -> Findings:
    span = task.span
    findings = _empty(span)
    channels: list[Channel | None] = [None] * len(span.hydrophones)
    hints: list[list[Contour]] = [[] for _ in span.hydrophones]
    prepared = _prepared(span, settings.scale, findings)
    for heard in _unmixed(list(prepared), site, settings.scale, findings) if site else prepared:
        hydrophone, channel, name = heard.hydrophone, heard.channel, span.hydrophones[heard.hydrophone]
        if task.imported:
            contours = task.imported.contours(span.recording, name, channel)
        elif site:
            contours, hints[hydrophone] = find_contours_and_hints(channel, settings)
        else:
            contours = find_contours(channel, settings)
        if task.only_traced:
            findings.contours[hydrophone] = contours
            continue
        findings.contours[hydrophone] = with_levels(channel, contours)

        faults = heard.faults(has_contours=bool(contours))
        effort = health.effort_between(faults, heard.start_s, heard.end_s)
        findings.faults += faults
        findings.effort += [(hydrophone, *each) for each in effort]
        findings.noise += [(hydrophone, *row) for row in noise_rows(channel, settings.scale, effort)]
        if not task.imported:
            rows = probe_rows(channel, settings, effort, name, span.recording, always=task.first and hydrophone == 0)
            findings.probes += [(hydrophone, *row) for row in rows]
        channels[hydrophone] = channel if site and effort else None

    calls: list[Call] = []
    if site and sum(channel is not None for channel in channels) > 1:
        from stenella.calls import find_calls

        least = 0.0 if task.imported else MIN_CONFIDENCE  # not the user's cut, which may change on a finished run
        calls = find_calls(channels, findings.contours, site, hints, settings.method, min_confidence=least)
    calls = [*calls, *_lone_calls(findings.contours, calls)]
    findings.calls = sorted((call for call in calls if call.start_s < span.end_s), key=lambda call: call.start_s)
    return findings


class _Prepared(NamedTuple):
    """One hydrophone's sound, the part of it that lies within the span, and the faults of the audio in that part."""

    hydrophone: int
    channel: Channel
    start_s: float
    end_s: float
    faults: Callable[..., list[health.AudioFault]]


def _prepared(span: Span, scale: Scale, findings: Findings) -> Iterator[_Prepared]:
    """Read and prepare each hydrophone in turn. Those with no usable audio are only noted in `findings`."""
    working_hz = dsp.working_rate(max(each.stated_rate_hz for each in span.excerpts), scale)
    for excerpt in span.excerpts:
        sound = samples.read(excerpt, working_hz)
        findings.problems |= {damage.file: damage.problem for damage in sound.damage}
        from_s, to_s = max(span.start_s, excerpt.start_s), min(span.end_s, excerpt.end_s)
        if to_s > span.end_s - 1 / excerpt.rate_hz:  # to within a sample
            to_s = span.end_s
        for hydrophone in excerpt.channels:
            audio = sound.samples.pop(0)
            faults = partial(health.faults_between, sound.faults, hydrophone, from_s, to_s)
            if not health.effort_between(certain := faults(has_contours=True), from_s, to_s):
                findings.faults += certain
                continue
            findings.heard_to_s[hydrophone] = excerpt.end_s
            channel = dsp.prepare(audio, sound.rate_hz, scale, start_s=excerpt.start_s, working_rate_hz=working_hz)
            yield _Prepared(hydrophone, channel, from_s, to_s, faults)


def _unmixed(prepared: list[_Prepared], site: "Site", scale: Scale, findings: Findings) -> list[_Prepared]:
    """The same hydrophones with any crosstalk subtracted, less those that only copy another."""
    from stenella.calls.crosstalk import without_crosstalk

    channels = {heard.hydrophone: heard.channel for heard in prepared}
    cleaned, findings.wiring_faults = without_crosstalk(list(map(channels.get, range(len(site)))), site, scale)
    return [heard._replace(channel=channel) for heard in prepared if (channel := cleaned[heard.hydrophone])]


def _empty(span: Span) -> Findings:
    return Findings(span.start_s, span.end_s, [span.start_s] * len(span.hydrophones), [[] for _ in span.hydrophones])


def _lone_calls(contours: list[list[Contour]], calls: list[Call]) -> Iterator[Call]:
    """The contours that no call across hydrophones has claimed make calls, each with its harmonics and other parts."""
    claimed = {member for call in calls for member in call.contours}
    for hydrophone, heard in enumerate(contours):
        members = defaultdict(list)
        for index in range(len(heard)):
            if (hydrophone, index) not in claimed:
                members[main_contour(heard, index)].append(index)
        for main, indices in members.items():
            start_s = min(heard[index].start_s for index in indices)
            yield Call(start_s, tuple((hydrophone, index) for index in indices), (), heard[main].kind)


@cache
def rate_problem(rate_hz: float, scale: Scale) -> str:
    """Why audio at this rate cannot be analysed, or nothing if it can."""
    try:
        dsp.prepare(np.zeros(1, np.float32), rate_hz, scale)
    except StenellaError as error:
        return str(error)[0].lower() + str(error)[1:].rstrip(".")
    return ""
