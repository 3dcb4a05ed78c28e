"""What other tools' files are read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np

from stenella.errors import StenellaError
from stenella.phrases import counted
from stenella.records import Contour
from stenella.whistles.boxes import Sound


@dataclass(frozen=True, slots=True)
class Mark:
    """One sound as another tool describes it. A blank or None is something that the file does not say."""

    sound: Sound
    label: str = ""
    confidence: float | None = None
    expected: bool | None = None  # whether a detector should find it
    recording: str = ""  # by default, named after the annotation file, as that is usually named after the audio
    hydrophone: str = ""
    channel: int | None = None  # counted from 1
    file: str = ""  # the audio file in which it begins,
    file_offset_s: float | None = None  # and how far into that
    origin: datetime | None = None  # the clock time from which the sound's times count
    end_to_end: bool = True  # its times skip the gaps between files, as a sound editor's do
    delays_s: Mapping[tuple[int, int], float] = field(default_factory=dict)  # by (reference channel, channel)

    @property
    def heard_on(self) -> str:
        """The hydrophone's name in a results folder."""
        return self.hydrophone or str(self.channel or 1)


class CutShortError(StenellaError):
    """A file ends in the middle of a record, as when its writer was stopped. `marks` are those before the cut."""

    def __init__(self, path: Path, marks: list[Mark]) -> None:
        super().__init__(f"{path} is cut short. What came before the cut, {counted(len(marks), 'contour')}, was read.")
        self.marks = marks


def ordered_contour(time_s: np.ndarray, freq_hz: np.ndarray, snr_db: np.ndarray | None = None) -> Contour:
    """Return a contour with rising times. Drawn contours can step backwards; a repeated time keeps its first point."""
    time_s, first = np.unique(np.asarray(time_s, float), return_index=True)
    levels_db = None if snr_db is None else np.asarray(snr_db, float)[first]
    return Contour(time_s, np.asarray(freq_hz, float)[first], levels_db)
