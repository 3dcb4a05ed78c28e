"""A call's sound as a WAV file."""

from typing import BinaryIO

import numpy as np
import soundfile

from stenella.results.loading import StoredResults

_MARGIN_FRAMES = 25  # on each side: 0.2 s for dolphins


def write_clip(
    file: BinaryIO, results: StoredResults, recording: str, hydrophone: str, start_s: float, end_s: float
) -> None:
    """Write the samples unfiltered, at their own rate and level: in 24 bits, or as floats if they pass full scale."""
    margin_s = _MARGIN_FRAMES * results.scale.frame_s
    samples, rate_hz = results.audio.read(recording, hydrophone, start_s - margin_s, end_s + margin_s)
    soundfile.write(file, samples, round(rate_hz), "PCM_24" if np.abs(samples).max() <= 1 else "FLOAT", format="WAV")
