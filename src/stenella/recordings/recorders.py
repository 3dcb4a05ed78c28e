"""Sort files into recordings: each recorder's dated files together, each undated file alone, and nothing twice."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from stenella.phrases import length
from stenella.recordings.files import READ_ERRORS, AudioFile

Key = TypeVar("Key", bound=Hashable)

_SLIP_S = 2.0  # an overlap under this, and under a tenth of a file, is a corrected clock
_REDEPLOYED_S = 86_400.0  # a card is changed in less time than this
_PROBE_FRAMES = 256
_OPEN_SEQUENCES = 32  # recorders told apart by time alone, which bounds the work if all starts are equal


class SortedFiles(NamedTuple):
    recorders: list[list[AudioFile]]  # each in order of time
    spare: list[AudioFile]  # unreadable, empty or repeated


def sort_files(files: Sequence[AudioFile]) -> SortedFiles:
    kept, spare = without_copies(files)
    recorders = [[file] for file in kept if not file.stamp]
    for alike in _grouped(_without_counters([file for file in kept if file.stamp]), _recorder).values():
        for together in _apart_by_folder(alike):
            recorders += in_sequences(together, spare)
    return SortedFiles(recorders, spare)


def start_s(file: AudioFile) -> float:
    """The file's stated start, on a scale that only serves to compare it with others of its recorder."""
    if not file.stamp:
        return 0.0
    return (file.stamp.time.replace(tzinfo=UTC) - datetime(2020, 1, 1, tzinfo=UTC)).total_seconds()


def end_s(file: AudioFile) -> float:
    return start_s(file) + file.duration_s


def without_copies(files: Sequence[AudioFile]) -> tuple[list[AudioFile], list[AudioFile]]:
    """Set aside files with no audio, and all but one of those with the same audio, in whatever folder or format."""
    spare = [file for file in files if not file.segments]
    crowd = Counter(file.path.parent for file in files)
    # The best of several copies is lossless, dated, in the fullest folder and plainly named.
    ranked = sorted(
        (file for file in files if file.segments),
        key=lambda file: (file.lossy, not file.stamp, -crowd[file.path.parent], len(file.path.name), file.path),
    )
    originals: dict[Path, AudioFile] = {}
    for alike in _grouped(ranked, lambda file: (file.digest, file.rate_hz, file.channels, file.frames)).values():
        originals |= _copies(alike) if len(alike) > 1 else {}
    for first, *others in _grouped(ranked, lambda file: (file.path.parent, file.path.stem)).values():
        originals |= {
            file.path: first for file in others if file.lossy and abs(file.duration_s - first.duration_s) < 0.2
        }
    spare += [_repeat_of(file, originals[file.path]) for file in ranked if file.path in originals]
    return [file for file in files if file.segments and file.path not in originals], spare


def in_sequences(files: Iterable[AudioFile], spare: list[AudioFile]) -> list[list[AudioFile]]:
    """Put files in order. One that overlaps another with different sound starts another sequence."""
    sequences: list[list[AudioFile]] = []
    for file in sorted(files, key=lambda file: (start_s(file), -file.duration_s, file.path)):
        clashing = [sequence for sequence in sequences[-_OPEN_SEQUENCES:] if _clash(sequence[-1], file)]
        free = [sequence for sequence in sequences[-_OPEN_SEQUENCES:] if not _clash(sequence[-1], file)]
        follows = any(abs(start_s(file) - end_s(sequence[-1])) < 1 for sequence in free)
        shared = ((sequence, frames) for sequence in clashing[-2:] if (frames := _shared_frames(sequence[-1], file)))
        sequence, frames = next(shared, ([], 0)) if not follows else ([], 0)
        if frames >= file.frames:
            spare.append(_repeat_of(file, sequence[-1]))
        elif frames:
            note = f"its first {frames / file.rate_hz:.3f} s repeat {sequence[-1].path.name}, and count once"
            sequence.append(replace(file, repeats=frames).noting(note))
        elif free:
            min(free, key=lambda sequence: abs(start_s(file) - end_s(sequence[-1]))).append(file)
        elif sequences:
            other = sequences[-1][-1]
            overlap = f"it overlaps {other.path.name} by {min(end_s(other), end_s(file)) - start_s(file):.1f} s"
            sequences.append([file.noting(f"{overlap} with different sound, so it starts another recording")])
        else:
            sequences.append([file])
    return sequences


def _recorder(file: AudioFile) -> Hashable:
    assert file.stamp
    return file.family, file.stamp.recorder, file.channels, file.stamp.time.tzinfo is None


def _without_counters(files: list[AudioFile]) -> Iterator[AudioFile]:
    """Drop a counter from names: a number that changes with each of a folder's files, as one runs into the next."""
    for alike in _grouped(files, lambda file: (file.path.parent, re.sub(r"\d+", "0", file.family))).values():
        alike.sort(key=start_s)
        if len(alike) > 2 and all(
            one.family != other.family and abs(start_s(other) - end_s(one)) < min(1, one.duration_s / 2)
            for one, other in pairwise(alike)
        ):
            parts = zip(*(re.split(r"(\d+)", file.family) for file in alike), strict=True)
            label = "".join(part[0] for part in parts if len(set(part)) == 1).strip("-_. ")
            alike = [replace(file, label=label) for file in alike]
        yield from alike


def _grouped(files: Iterable[AudioFile], key: Callable[[AudioFile], Key]) -> dict[Key, list[AudioFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _repeat_of(file: AudioFile, original: AudioFile) -> AudioFile:
    return file.noting(f"it repeats {original.shown}, and counts once")


def _copies(alike: list[AudioFile]) -> dict[Path, AudioFile]:
    """Map each copy among files that begin alike to its original. Files with different starts are never copies."""
    undated = not all(file.stamp for file in alike)
    suspects = [alike] if undated else [each for each in _grouped(alike, start_s).values() if len(each) > 1]
    originals: dict[Path, AudioFile] = {}
    for files in suspects:
        for same in _grouped(files, lambda file: _content(file, whole=undated)).values():
            by_start = {start_s(file): file for file in reversed(same) if file.stamp}
            for file in same:
                original = by_start[start_s(file)] if file.stamp else same[0]
                originals |= {file.path: original} if original is not file else {}
    return originals


def is_copy(file: AudioFile, original: AudioFile) -> bool:
    return _content(file, whole=False) == _content(original, whole=False)


def _content(file: AudioFile, *, whole: bool) -> Hashable:
    """A digest of all the samples or, where the start times agree already, of nine stretches of them."""
    stored = file.stored_frames
    ranges = [(0, stored)] if whole else [(stored * part // 9, min(_PROBE_FRAMES, stored // 9)) for part in range(9)]
    digest = blake2b()
    try:
        for frames in ranges:
            for block in file.blocks(*frames):
                digest.update(block.tobytes())
    except READ_ERRORS:
        return file.path
    return digest.digest()


def _apart_by_folder(files: list[AudioFile], depth: int = 0) -> Iterator[list[AudioFile]]:
    """Folders that follow each other in time, as days or cards do, hold one recorder.

    Folders that overlap do not, and nor do those with a long pause between them, unless they are named by date.
    """
    if len({file.path.parent for file in files}) == 1:
        yield files
        return
    folders = _grouped(files, lambda file: file.path.parent.parts[depth : depth + 1]).values()
    parts = [part for folder in folders for part in _apart_by_folder(folder, depth + 1)]
    parts.sort(key=lambda part: min(map(start_s, part)))
    if not any(_clash(max(one, key=end_s), min(other, key=start_s)) for one, other in pairwise(parts)):
        yield from _deployments(parts, depth)
        return
    parts.sort(key=lambda part: -sum(file.duration_s for file in part))
    for part in parts[1:]:  # excerpts, as in a folder of good examples, belong with their source
        if _is_excerpt(part[0], parts[0]):
            parts[0] += part
            part.clear()
    yield from filter(None, parts)


def _deployments(parts: list[list[AudioFile]], depth: int) -> list[list[AudioFile]]:
    """Join or part the files of folders that follow each other, and say which was done."""
    deployments: list[list[AudioFile]] = []
    last_pause_s = 0.0
    for part in parts:
        first, *rest = part = sorted(part, key=start_s)
        pause_s = max((start_s(other) - end_s(one) for one, other in pairwise(part)), default=0.0)
        usual_s, last_pause_s = max(pause_s, last_pause_s), pause_s
        if not deployments:
            deployments.append(part)
            continue
        last = deployments[-1][-1]
        gap_s, folders = (
            start_s(first) - end_s(last),
            [file.path.parent.parts[depth : depth + 1] for file in (last, first)],
        )
        before = f"{length(max(gap_s, 0))} after {last.shown}"
        if folders[0] == folders[1]:  # a split between their subfolders has already made them two deployments
            deployments.append(part)
        elif gap_s < _SLIP_S or all(
            _names_a_date(file, "".join(name)) for file, name in zip((last, first), folders, strict=True)
        ):
            deployments[-1] += part
        elif gap_s <= max(_REDEPLOYED_S, 2 * usual_s):
            note = f"one recording goes on into its folder, {before}: if the recorder was moved, run the folders apart"
            deployments[-1] += [first.noting(note), *rest]
        else:
            deployments.append([first.noting(f"another recording starts with its folder, {before}"), *rest])
    return deployments


def _names_a_date(file: AudioFile, folder: str) -> bool:
    """Whether a folder is called after the year, month or day of a file in it, give or take a day for the zone."""
    assert file.stamp
    days = [file.stamp.time + timedelta(days=days) for days in (-1, 0, 1)]
    forms = (
        "%Y",
        "%m",
        "%d",
        "%j",
        "%Y%m",
        "%y%m",
        "%Y%m%d",
        "%y%m%d",
        "%d%m%y",
        "%d%m%Y",
        "%m%d%Y",
        "%m%d",
        "%Y%j",
        "%b",
        "%B",
    )
    return re.sub(r"[-_. ]", "", folder).lower() in {f"{day:{form}}".lower() for day in days for form in forms}


def _is_excerpt(file: AudioFile, sources: list[AudioFile]) -> bool:
    return any(start_s(source) <= start_s(file) < end_s(source) and _shared_frames(source, file) for source in sources)


def _clash(earlier: AudioFile, later: AudioFile) -> bool:
    overlap_s = end_s(earlier) - start_s(later)
    slack_s = max(min(_SLIP_S, min(earlier.duration_s, later.duration_s) / 10), tolerance_s(earlier, later))
    return overlap_s >= slack_s or start_s(earlier) == start_s(later)


def tolerance_s(*files: AudioFile) -> float:
    """How far the stated starts of contiguous files may stray: rounding to the second leaves just under one."""
    return 0.01 if all(file.stamp and file.stamp.fine for file in files) else 1 - 1e-4


def _shared_frames(earlier: AudioFile, later: AudioFile) -> int:
    """How many frames from the later file's start are in the earlier one too, found by searching for its first few."""
    if earlier.rate_hz != later.rate_hz or len(earlier.segments) > 1 or len(later.segments) > 1:
        return 0
    with suppress(*READ_ERRORS):
        head = later.read(0, min(_PROBE_FRAMES, later.frames))[0]
        first = max(round((start_s(later) - start_s(earlier) - 1) * earlier.rate_hz), 0)
        frames = min(round(2 * earlier.rate_hz) + len(head), earlier.frames - first)
        if frames > 0 and np.ptp(head) > 0:
            near = np.concatenate([head[:0], *(block[:, 0] for block in earlier.blocks(first, frames))])
            if (offset := near.tobytes().find(head.tobytes())) >= 0:
                return earlier.frames - first - offset // head.itemsize
    return 0
