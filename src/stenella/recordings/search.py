"""Finding the audio among all that a recorder's disk holds."""

import glob
import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from stenella.errors import StenellaError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

AUDIO = frozenset({".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".mp3", ".ogg", ".caf"})

# Formats that hold audio which we cannot read, and what unpacks them.
PACKED = {
    ".sud": "SoundTrap Host",
    ".wac": "Wildlife Acoustics' Kaleidoscope",
    ".w4v": "Wildlife Acoustics' Kaleidoscope",
    ".dtg": "the DTAG tools (d3read)",
    ".dsg": "Loggerhead's DSG2wav",
    ".wv": "wvunpack",
    ".m4a": "ffmpeg",
}
_SYSTEM_FOLDERS = frozenset({"$RECYCLE.BIN", "System Volume Information", "__MACOSX", "lost+found", "@eaDir"})


def listed(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def find_audio(paths: Paths) -> list[Path]:
    """List the named files and the audio in the named folders, to any depth. Each file comes once."""
    given = listed(paths)
    found: dict[tuple[Path, str], Path] = {}
    resolved = cache(Path.resolve)
    for path in given:
        # Windows' shells pass wildcards on as they are.
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise StenellaError(f"{path} does not exist.")
        for match in matches:
            for file in _within(match, set()) if match.is_dir() else [match]:
                found.setdefault((resolved(file.parent), file.name), file)
    if not found:
        raise StenellaError(
            f"No audio (WAV, FLAC, AIFF or MP3) was found in {', '.join(map(str, given)) or 'nothing'}."
        )
    unpacked = {file.stem for file in found.values() if file.suffix.lower() in AUDIO}
    return [file for file in found.values() if file.suffix.lower() not in PACKED or file.stem not in unpacked]


def is_audio(path: Path) -> bool:
    """Whether a search should take this file, and not pass it over as hidden or a sidecar."""
    return not path.name.startswith(".") and (path.suffix.lower() in AUDIO or path.suffix.lower() in PACKED)


def _within(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())  # links may lead in a circle
    for entry in sorted(folder.iterdir()):
        if not entry.is_dir():
            yield from [entry] if is_audio(entry) else []
        elif not (entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS or entry.resolve() in visited):
            yield from _within(entry, visited) if os.access(entry, os.R_OK) else [entry]
