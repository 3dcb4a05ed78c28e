"""Recorders' files in, timelines out.

`search` finds the files, and `files` reads what each holds (with `wav`, `containers`, `metadata`, `segments` and
`soundtrap`). `dating` settles their starts (with `names`), `recorders` sorts them into recordings, and `timeline` lays
each recording's files end to end. `samples` reads any stretch of them, and `health` finds its faults.
"""

from stenella.recordings.files import read_audio
from stenella.recordings.search import find_audio

__all__ = ["find_audio", "read_audio"]
