"""Recordings of the sea, read as backgrounds for simulated calls."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from stenella import simulation
from stenella.errors import StenellaError
from stenella.recordings import read_audio

RATE_HZ = 96_000
_HELD_S = 1200.0  # of all the recordings together, in memory
_READ_S = (4.0, 120.0)  # the least and most of each
_FEWEST_SAMPLES = RATE_HZ // 4
_LEAST_CHANGING = 0.05  # the share of samples that differ from the last: less is digital silence


class NoiseRecording(NamedTuple):
    name: str
    samples: np.ndarray


def read_noises(paths: Sequence[Path]) -> list[NoiseRecording]:
    """The start of each recording's first channel, flattened as a whitening preamplifier would.

    A recording at a lower rate is played faster, so that real noise fills the whole band. Copies count once.
    """
    noises = {}
    for path in paths:
        audio, rate_hz = read_audio(path, 0, float(np.clip(_HELD_S / len(paths), *_READ_S)))
        samples = soxr.resample(audio[0], rate_hz, RATE_HZ) if rate_hz > RATE_HZ else audio[0]
        if len(samples) < _FEWEST_SAMPLES or np.mean(np.diff(samples) != 0) < _LEAST_CHANGING:
            raise StenellaError(f"{path} is too short or mostly silent, so it cannot serve as noise. Leave it out.")
        noises[hashlib.sha256(audio[0].tobytes()).digest()] = NoiseRecording(path.name, simulation.whiten(samples))
    return [noises[digest] for digest in sorted(noises)]
