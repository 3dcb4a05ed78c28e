"""What other tools' files are read into."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from stenella.records import Contour
from stenella.whistles.boxes import Sound


@dataclass(frozen=True, slots=True)
class Mark:
    """One sound as another tool describes it. A blank or None is something that the file does not say."""

    sound: Sound
    label: str = ""
    hydrophone: str = ""  # a name, or a channel number counted from 1
    recording: str = ""
    file: str = ""  # the audio file in which it begins
    file_offset_s: float | None = None
    origin: datetime | None = None  # the clock time from which the sound's times count
    expected: bool | None = None  # whether a detector should find it


def ordered_contour(
    time_s: np.ndarray, freq_hz: np.ndarray, snr_db: np.ndarray | None = None, confidence: float = 1.0
) -> Contour:
    """Return a contour with rising times. Drawn contours can step backwards; a repeated time keeps its first point."""
    time_s, first = np.unique(np.asarray(time_s, float), return_index=True)
    levels_db = None if snr_db is None else np.asarray(snr_db, float)[first]
    return Contour(time_s, np.asarray(freq_hz, float)[first], levels_db, confidence)
