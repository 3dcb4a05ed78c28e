"""A data set's noise recordings, and a different stretch of them for each channel (section 3.3.3)."""

from collections.abc import Sequence

import numpy as np

from stenella import simulation
from stenella.errors import StenellaError
from stenella.thesis.datasets.recipes import RATE_HZ, SPLITS
from stenella.training.noise import NoiseRecording

_SYNTHETIC_SEAS, _SYNTHETIC_S = 28, 3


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
