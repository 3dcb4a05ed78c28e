"""Recorders' files in, timelines out.

`search` finds the files, `files` reads what each holds (with `wav`, `metadata` and `names`), `recorders` sorts them
into recordings, `timeline` lays each recording's files end to end, and `samples` reads any stretch of them.
"""

from stenella.recordings.files import read_audio
from stenella.recordings.search import find_audio

__all__ = ["find_audio", "read_audio"]
