"""From the journal to the tables of what was found, a batch of spans at a time.

Workers turn batches into rows, each numbered from 1. This process renumbers and writes them in order, which is a
fifth of the work. Batches depend only on the journal, so the tables do not depend on the number of workers.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import pandas as pd

from stenella.ecology.level_tables import LevelTables
from stenella.pipeline.seams import stitched
from stenella.pipeline.workers import run_tasks, workers_for
from stenella.recordings.health import AudioFault
from stenella.recordings.inputs import Inputs, Progress
from stenella.recordings.timeline import Recording
from stenella.results import csvtext
from stenella.results.call_tables import CALL_TABLES, CallRows, RecordingContext, arrival_table, renumber
from stenella.results.file_tables import placed_pieces
from stenella.results.findings import Findings
from stenella.results.folder import replacing, write_table
from stenella.results.journal import Journal
from stenella.results.schema import COLUMNS
from stenella.settings.run import RunSettings

if TYPE_CHECKING:
    from stenella.site.geometry import Site

_BATCH_BYTES = 1_500_000  # of the journal: half an hour of a chorus, or two days of silence
_SPANS_BEFORE = 2  # the seam at a batch's start depends on the one before it, if a tone lasts through a whole span
_CPU_S_A_BYTE = 2e-7
_MOST_WORKERS = 6  # more would only wait for the writing


@dataclass(slots=True)
class Tabulated:
    """What the later steps need of the journal. The last two are by recording."""

    counts: Counter[str] = field(default_factory=Counter)
    problems: dict[str, str] = field(default_factory=dict)  # by file
    wiring_faults: set[str] = field(default_factory=set)
    faults: defaultdict[str, list[AudioFault]] = field(default_factory=lambda: defaultdict(list))
    arrivals: dict[str, pd.DataFrame] = field(default_factory=dict)


class _Part(NamedTuple):
    """Packed spans of one recording. Those in `before` and `after` belong to other batches, and close the seams."""

    recording: str
    before: list[bytes]
    own: list[bytes]
    after: list[bytes]


class _Batch(NamedTuple):
    number: int
    parts: list[_Part]


class _BatchRows(NamedTuple):
    rows: CallRows
    tables: dict[str, pd.DataFrame]
    spans: list[tuple[str, Findings]]  # with their recordings, and without their contours and calls


@dataclass(frozen=True, slots=True)
class _Tabulator:
    contexts: Mapping[str, RecordingContext]
    settings: RunSettings

    def __call__(self, batch: _Batch) -> _BatchRows:
        rows, spans = CallRows(self.settings.scale), []
        for name, before, own, after in batch.parts:
            found = (Findings.unpacked(each).confident(self.settings.min_confidence) for each in before + own + after)
            kept = list(islice(stitched(found, self.settings.scale), len(before), len(before) + len(own)))
            rows.add(self.contexts[name], kept)
            spans += [(name, replace(each, contours=[], calls=[])) for each in kept]
        return _BatchRows(rows, rows.tables(), spans)


def tabulate(
    folder: Path, journal: Journal, inputs: Inputs, settings: RunSettings, workers: int | None, progress: Progress
) -> Tabulated:
    """Write the tables of calls, contours, delays, effort and levels. Each appears whole or not at all."""
    contexts = {each.name: _context(each, inputs.sites.get(each.name), settings) for each in inputs.recordings}
    total_bytes, found = journal.size_bytes(), Tabulated()
    workers = min(workers_for(total_bytes * _CPU_S_A_BYTE), workers or _MOST_WORKERS, _MOST_WORKERS)
    effort: defaultdict[tuple[str, int], list[list[float]]] = defaultdict(list)
    with ExitStack() as stack:
        files = {name: stack.enter_context(replacing(folder / f"{name}.csv")) for name in CALL_TABLES}
        levels = stack.enter_context(LevelTables(folder, settings.scale, settings.min_confidence))
        done = run_tasks(_Tabulator(contexts, settings), _batches(journal, contexts), workers=workers)
        in_order = _in_order(stack.enter_context(closing(done)), total_bytes, progress)
        for name, spans in groupby(_written(in_order, files, found), lambda span: span[0]):
            context = contexts[name]
            for findings in levels.passing(context.recording, context.full_scale_db, (each for _, each in spans)):
                found.problems |= findings.problems
                found.wiring_faults.update(findings.wiring_faults)
                found.faults[name] += findings.faults
                for hydrophone, start_s, end_s in findings.effort:
                    _extend(effort[name, hydrophone], start_s, end_s)
    found.arrivals = {name: found.arrivals.get(name, arrival_table([], [])) for name in inputs.sites}
    stretches: list[tuple] = [
        (name, hydrophone, *stretch)
        for name, context in contexts.items()
        for index, hydrophone in enumerate(context.recording.hydrophones)
        for stretch in effort[name, index]
    ]
    write_table(folder, "effort", dict(zip(COLUMNS["effort"], zip(*stretches, strict=True), strict=False)))
    found.counts["effort_s"] = round(sum(end_s - start_s for *_, start_s, end_s in stretches))
    return found


def _context(recording: Recording, site: "Site | None", settings: RunSettings) -> RecordingContext:
    """A hydrophone's own calibration, in the array file, comes before the option."""
    own_db = {each.name: each.full_scale_db for each in site.hydrophones} if site else {}
    levels_db = {
        name: settings.full_scale_db if own_db.get(name) is None else own_db[name] for name in recording.hydrophones
    }
    calibrated_db = {name: level_db for name, level_db in levels_db.items() if level_db is not None}
    return RecordingContext(recording, placed_pieces(recording), site, calibrated_db)


def _batches(journal: Journal, recordings: Iterable[str]) -> Iterator[_Batch]:
    batch, size = _Batch(0, []), 0
    for name in recordings:
        part = _Part(name, [], [], [])
        for packed in journal.findings(name):
            if size > _BATCH_BYTES:
                yield _Batch(batch.number, [*batch.parts, part._replace(after=[packed])])
                part = _Part(name, (part.before + part.own)[-_SPANS_BEFORE:], [], [])
                batch, size = _Batch(batch.number + 1, []), 0
            part.own.append(packed)
            size += len(packed)
        batch.parts.append(part)
    yield batch


def _in_order(done: Iterable[tuple[_Batch, _BatchRows]], total_bytes: int, progress: Progress) -> Iterator[_BatchRows]:
    early: dict[int, _BatchRows] = {}
    wanted = done_bytes = 0
    for batch, rows in done:
        early[batch.number] = rows
        done_bytes += sum(map(len, chain.from_iterable(part.own for part in batch.parts)))
        progress("Writing tables", done_bytes, total_bytes)
        while wanted in early:
            yield early.pop(wanted)
            wanted += 1


def _written(
    batches: Iterable[_BatchRows], files: Mapping[str, BinaryIO], found: Tabulated
) -> Iterator[tuple[str, Findings]]:
    """Write each batch's rows, gather its counts and arrivals in `found`, and yield its spans."""
    for name, file in files.items():
        csvtext.write_header(file, CALL_TABLES[name])
    calls = whistles = 0
    arrivals = defaultdict(list)
    for rows, tables, spans in batches:
        for table in (*tables.values(), *rows.arrivals.values()):
            renumber(table, calls, whistles)
        for name, table in tables.items():
            csvtext.write_rows(files[name], table, CALL_TABLES[name])
        for recording, table in rows.arrivals.items():
            arrivals[recording].append(table)
        machines = int((tables["whistles"]["kind"] == "machine").sum()) if tables else 0
        delays = len(tables.get("delays", ()))
        found.counts.update(whistles=rows.whistles - machines, machine_sounds=machines, delays=delays)
        calls, whistles = calls + rows.calls, whistles + rows.whistles
        yield from spans
    found.arrivals = {recording: pd.concat(parts, ignore_index=True) for recording, parts in arrivals.items()}


def _extend(stretches: list[list[float]], start_s: float, end_s: float) -> None:
    if stretches and start_s - stretches[-1][1] < 1e-7:
        stretches[-1][1] = end_s
    else:
        stretches.append([start_s, end_s])
