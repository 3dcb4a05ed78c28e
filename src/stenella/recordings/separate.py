"""The files of an array's separate recorders, which its `files` column names."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from stenella.errors import StenellaError
from stenella.recordings.files import AudioFile
from stenella.recordings.recorders import in_sequences, is_copy, without_copies
from stenella.recordings.search import find_audio, is_audio

if TYPE_CHECKING:
    from stenella.site.array import Wiring


def matching_audio(wire: "Wiring", only: set[Path] | None) -> list[Path]:
    """The audio that a hydrophone's pattern matches or, where it matches folders, that they hold."""
    either_case = re.sub(r"(?<=\.)[A-Za-z]+$", _in_either_case, wire.files or "")  # *.wav takes an AudioMoth's .WAV
    matches = sorted(map(Path, glob.glob(either_case, recursive=True)))  # noqa: PTH207
    matches = [path for path in matches if is_audio(path) or path.is_dir()]
    paths = [path for path in (find_audio(matches) if matches else []) if not only or path.resolve() in only]
    if not paths:
        among = " among the AUDIO given" if only else ""
        raise StenellaError(f"No audio{among} matches {wire.files}, the `files` of hydrophone {wire.name}.")
    return paths


def _in_either_case(suffix: re.Match[str]) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in suffix[0])


def one_recorder(files: list[AudioFile], wires: list["Wiring"], spare: list[AudioFile]) -> list[AudioFile]:
    """Put in order the files that the array file gives to one recorder, whatever their names."""
    name, needed = wires[0].name, max(wire.channel for wire in wires)
    if files and all(0 < file.channels < needed for file in files):
        raise StenellaError(f"{files[0].path} has no channel {needed}, which the array file gives to a hydrophone.")
    files = [file.unusable(f"it has no channel {needed}") if 0 < file.channels < needed else file for file in files]
    kept, others = without_copies(files)
    spare += others
    dated, undated = [file for file in kept if file.stamp], [file for file in kept if not file.stamp]
    if not dated and len(undated) > 1:
        raise StenellaError(
            f"Hydrophone {name} has {len(undated)} files with no start time, such as {undated[0].path} "
            f"({undated[0].problem or 'say how names give it with --name-pattern'})."
        )
    if not dated:
        return undated
    spare += [file.unusable(file.problem or "it has no start time, unlike its recorder's others") for file in undated]
    sequences = in_sequences(dated, spare)
    if len(sequences) > 1:
        raise StenellaError(
            f"The `files` of hydrophone {name} seem to be of two recorders: {sequences[1][0].path} overlaps another, "
            "with different sound. Make the pattern narrower."
        )
    return sequences[0]


def check_together(files: Mapping["Wiring", list[AudioFile]]) -> None:
    """Refuse recorders that cannot be laid on one timeline."""
    kinds: dict[str, Path] = {}
    owners: dict[tuple[Path, int], str] = {}
    for wire, file in ((wire, file) for wire, each in files.items() for file in each):
        kind = "no start time" if not file.stamp else "a time zone" if file.stamp.time.tzinfo else "no time zone"
        kinds.setdefault(kind, file.path)
        if (owner := owners.setdefault((file.path, wire.channel), wire.name)) != wire.name:
            raise StenellaError(f"{file.path} matches the `files` of both {owner} and {wire.name}. Make them narrower.")
    if len(kinds) > 1:
        remedy = "Name the files by their starts" if "no start time" in kinds else "Give the zone with --timezone"
        differences = ", but ".join(f"{path} has {kind}" for kind, path in kinds.items())
        raise StenellaError(f"The recorders cannot be lined up: {differences}. {remedy}.")


def shared_audio(files: Mapping[str, list[AudioFile]]) -> list[str]:
    """A sentence for each hydrophone that has a copy of another's file."""
    owners: dict[tuple[str, int], tuple[str, AudioFile]] = {}
    notes = {}
    for name, file in ((name, file) for name, own in files.items() for file in own):
        owner, original = owners.setdefault((file.digest, file.frames), (name, file))
        if owner != name and name not in notes and original.path != file.path and is_copy(file, original):
            notes[name] = (
                f"One hydrophone seems to be listed twice: {file.shown} of {name} is a copy of {original.shown} of "
                f"{owner}. Delays between them mean nothing."
            )
    return list(notes.values())
