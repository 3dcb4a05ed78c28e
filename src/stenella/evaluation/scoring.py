"""`stenella score`: contours against annotations."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stenella import dsp
from stenella.errors import StenellaError
from stenella.exchange.importing import gathered
from stenella.exchange.marks import Mark
from stenella.exchange.placing import TimedMarks, place
from stenella.exchange.reading import NOTHING, read_marks
from stenella.recordings.search import listed
from stenella.records import Contour
from stenella.results.activity import counted
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.results.schema import RUN
from stenella.settings.tracing import PRESETS
from stenella.whistles.boxes import Box, Sound
from stenella.whistles.matching import SHORTEST_S, TOLERANCE_HZ, Score, score_contours

Names = tuple[str, str]  # a recording's and a hydrophone's

COLUMNS = ["whistles", "false", "precision", "recall", "f1", "coverage", "fragmentation", "whole", "deviation_hz"]
# silbido expects a whistle if in a fifth of its frames some bin within 500 Hz is over 10 dB.
_LOUD_SHARE, _LOUD_BINS, _LOUD_SNR = 0.2, 4, 10.0
_BLOCK_FRAMES, _MARGIN_FRAMES = 2500, 250


def score(
    results: StoredResults | str | Path,
    truth: str | Path | Iterable[str | Path],
    *,
    hydrophone: str | None = None,
    labels: Collection[str] = (),
    min_confidence: float = 0.0,
    harmonics: bool = True,
) -> pd.DataFrame:
    """Score results, or any tool's detections, against annotation files or folders of them.

    Returns a row for silbido's rules and one for the strict rules; `attrs["notes"]` says what was compared. Only the
    hydrophones and files that the annotations cover are scored, and `hydrophone` says which they were made on. Given
    `labels`, annotations with other labels count neither way. Turn `harmonics` off if only fundamentals were
    annotated.
    """
    source = results.folder if isinstance(results, StoredResults) else Path(results)
    run = StoredResults(source) if (source / RUN).exists() else None
    run = run if run and len(run.timeline) else None
    marks = _annotations(listed(truth), hydrophone, labels)
    boxed = any(isinstance(mark.sound, Box) and mark.expected is not False for mark in marks)
    if run:
        placed = place(marks, run.timeline, {name: run.origin(name) for name in run.run["recordings"]})
        whistles = counted(run.whistles) if boxed or not harmonics else run.whistles[run.whistles["kind"] != "machine"]
        detections = _traced(run, whistles[~(whistles["confidence"] < min_confidence)], placed)
    else:
        placed, detections = _side_by_side(read_marks(source, keep_empty=True), marks, min_confidence)

    slowness = run.scale.frame_s / PRESETS["dolphin"].frame_s if run else 1.0
    shortest_s, tolerance_hz = SHORTEST_S * slowness, TOLERANCE_HZ / slowness
    notes = [f"Whistles of {1000 * shortest_s:g} ms or more are expected, within {tolerance_hz:g} Hz."]
    loose, strict = Score(), Score()
    for names, each in placed.items():
        found = [sound for sound in detections[names] if each.start_s <= sound.end_s and sound.start_s <= each.end_s]
        sounds = [mark.sound for mark in each.marks]
        long = [m.sound.duration_s >= shortest_s if m.expected is None else m.expected for m in each.marks]
        try:
            faint = _faint(run, names, each.marks) if run else set()
        except StenellaError:
            faint = set()
            notes.append("The audio is not at hand, so silbido's rules expect faint whistles too.")
        loud = [is_long and index not in faint for index, is_long in enumerate(long)]
        scores = [
            score_contours(found, sounds, expected=expected, shortest_s=shortest_s, tolerance_hz=tolerance_hz)
            for expected in ([long] if loud == long else [long, loud])
        ]
        strict, loose = strict + scores[0], loose + scores[-1]

    if too_faint := len(strict.found) - len(loose.found):
        notes.append(f"Too faint for silbido's rules to expect: {too_faint:,}.")
    if left_out := len(marks) - sum(len(each.marks) for each in placed.values()):
        notes.append(f"Annotations of other audio, left out: {left_out:,}.")
    if boxed and run:
        notes.append("Harmonics were not scored, as the annotations are boxes.")
    elif run and whistles["harmonic_of"].notna().any():
        notes.append("Harmonics were scored too. If only fundamentals were annotated, give --no-harmonics.")
    notes.append(f"Hydrophones scored: {', '.join(sorted({name for _, name in placed}))}.")
    table = pd.DataFrame([loose.silbido, strict.strict], pd.Index(["silbido", "strict"], name="rules"), COLUMNS)
    table.attrs["notes"] = list(dict.fromkeys(notes))
    return table


def _annotations(sources: Iterable[str | Path], hydrophone: str | None, labels: Collection[str]) -> list[Mark]:
    marks = [mark for source in sources for mark in read_marks(source, keep_empty=True) if mark.label != "machine"]
    if not marks:
        raise StenellaError("There are no annotations of whistles to score against.")
    wanted, known = {label.casefold() for label in labels}, {mark.label for mark in marks}
    if unknown := wanted - {label.casefold() for label in known}:
        raise StenellaError(f"No annotation is labelled {min(unknown)!r}. The labels are {sorted(known)[:20]}.")
    if wanted:
        marks = [mark if mark.label.casefold() in wanted else replace(mark, expected=False) for mark in marks]
    if hydrophone is None:
        return marks
    own = [mark for mark in marks if mark.hydrophone in ("", hydrophone)]  # of those that name several
    return [replace(mark, hydrophone=hydrophone, channel=None) for mark in own or marks]


def _traced(run: StoredResults, whistles: pd.DataFrame, placed: dict[Names, TimedMarks]) -> dict[Names, list[Sound]]:
    rows = rows_by(whistles, "recording", "hydrophone")
    detections: dict[Names, list[Sound]] = {}
    for names, each in placed.items():
        own = whistles.iloc[rows.get(names, [])]
        numbers = own["whistle"][(own["end_s"] >= each.start_s) & (own["start_s"] <= each.end_s)]
        detections[names] = list(run.contours_of(numbers).values())
    return detections


def _side_by_side(
    found: list[Mark], truth: list[Mark], min_confidence: float
) -> tuple[dict[Names, TimedMarks], dict[Names, list[Sound]]]:
    """Compare two tools' marks without the audio, on a timeline made of what the detections say of it."""
    found, origins = gathered(found)
    detections: dict[Names, list[Sound]] = defaultdict(list)
    starts_s: dict[tuple[str, str, int, str], float] = {}
    for mark in found:
        in_file = mark.file and mark.file_offset_s is not None
        file = mark.file if in_file else f"{mark.recording}.wav" if len(origins) > 1 else ""
        start_s = mark.sound.start_s - (mark.file_offset_s or 0) if in_file else 0.0
        starts_s.setdefault((mark.recording, mark.heard_on, mark.channel or 1, file), start_s)
        sure = mark.confidence is None or mark.confidence >= min_confidence
        if sure and mark.label != "machine" and mark.sound is not NOTHING.sound:
            detections[mark.recording, mark.heard_on].append(mark.sound)
    if not starts_s:
        raise StenellaError("These results hold no whistles and no audio, so there is nothing to score.")
    timeline = pd.DataFrame(list(starts_s), columns=["recording", "hydrophone", "channel", "file"])
    timeline = timeline.assign(start_s=list(starts_s.values()), file_offset_s=0.0, path="")
    timeline["end_s"] = timeline.groupby(["recording", "hydrophone"])["start_s"].shift(-1, fill_value=np.inf)
    timeline = timeline.assign(frames=timeline["end_s"] - timeline["start_s"], rate_hz=1.0)
    return place(truth, timeline.sort_values("channel", kind="stable"), origins), detections


def _faint(run: StoredResults, names: Names, marks: list[Mark]) -> set[int]:
    """The places in `marks` of the contours that fail silbido's test of loudness."""
    frame_s = run.scale.frame_s
    tested = [(at, m.sound) for at, m in enumerate(marks) if isinstance(m.sound, Contour) and m.expected is None]
    faint = set()
    for _, grouped in itertools.groupby(tested, lambda each: each[1].start_s // (_BLOCK_FRAMES * frame_s)):
        block = dict(grouped)
        start_s = min(each.start_s for each in block.values()) - _MARGIN_FRAMES * frame_s
        end_s = min(max(each.end_s for each in block.values()), start_s + 2 * _BLOCK_FRAMES * frame_s)
        samples, rate_hz = run.audio.read(*names, max(start_s, 0), end_s + _MARGIN_FRAMES * frame_s)
        channel = dsp.prepare(samples, rate_hz, run.scale, start_s=max(start_s, 0))
        last_frame, last_bin = np.subtract(channel.snr.shape, 1)
        for at, contour in block.items():
            time_s = np.arange(contour.start_s, min(contour.end_s, end_s) + 1e-9, channel.hop_s)
            frames = np.rint((time_s - channel.start_s) / channel.hop_s).astype(int).clip(0, last_frame)
            bins = np.rint(np.interp(time_s, contour.time_s, contour.freq_hz) / channel.bin_hz).astype(int)
            near = (bins + np.arange(-_LOUD_BINS, _LOUD_BINS + 1)[:, None]).clip(0, last_bin)
            if np.mean(channel.snr[frames, near].max(axis=0) > _LOUD_SNR) < _LOUD_SHARE:
                faint.add(at)
    return faint
