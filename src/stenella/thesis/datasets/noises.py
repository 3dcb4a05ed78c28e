"""A data set's noise recordings, and a different stretch of them for each channel (section 3.3.3)."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from stenella import simulation
from stenella.errors import StenellaError
from stenella.recordings import read_audio
from stenella.thesis.datasets.recipes import RATE_HZ, SPLITS

_SYNTHETIC_SEAS, _SYNTHETIC_S = 28, 3
_HELD_S = 1200.0  # of all the recordings together, in memory
_READ_S = (4.0, 120.0)  # the least and most of each
_FEWEST_SAMPLES = RATE_HZ // 4
_LEAST_CHANGING = 0.05  # the share of samples that differ from the last: less is digital silence


class NoiseRecording(NamedTuple):
    name: str
    samples: np.ndarray


def read_noises(paths: Sequence[Path]) -> list[NoiseRecording]:
    """The start of each recording's first channel, flattened as the thesis's whitening preamplifiers would.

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


def synthetic_noises() -> list[NoiseRecording]:
    """Seas from the simulator, which are the same for every seed."""
    rng = np.random.default_rng(0)
    seas = (simulation.sea_noise(rng, _SYNTHETIC_S * RATE_HZ, RATE_HZ) for _ in range(_SYNTHETIC_SEAS))
    return [NoiseRecording(f"synthetic#{number}", simulation.whiten(sea)) for number, sea in enumerate(seas, 1)]


def in_split(noises: Sequence[NoiseRecording], split: str) -> Sequence[NoiseRecording]:
    """Whole recordings go to one split each: 15% to validation, 15% to testing and the rest to training."""
    if len(noises) < len(SPLITS):
        raise StenellaError(
            f"No noise recording may be in two splits, so give at least 3 different ones, not {len(noises)}."
        )
    held = max(round(0.15 * len(noises)), 1)
    return {"validation": noises[:held], "test": noises[held : 2 * held], "train": noises[2 * held :]}[split]


def draw_noise(
    noises: Sequence[NoiseRecording], rng: np.random.Generator, channels: int, count: int
) -> list[NoiseRecording]:
    """`count` samples for each channel. No two share a recording or, where there are too few, any part of one."""
    if len(noises) < channels:
        noises = [NoiseRecording(name, part) for name, samples in noises for part in np.array_split(samples, channels)]
    chosen = (noises[at] for at in rng.choice(len(noises), channels, replace=False))
    return [NoiseRecording(name, simulation.excerpt([samples], rng, count)) for name, samples in chosen]
