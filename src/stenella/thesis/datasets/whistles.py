"""A data set's whistles: where they come from, which split each is in, and their waveforms."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soxr

from stenella import simulation
from stenella.errors import StenellaError
from stenella.exchange import read_contours
from stenella.recordings import read_audio
from stenella.records import Contour
from stenella.thesis.datasets.griffin_lim import griffin_lim
from stenella.thesis.datasets.painting import HOP_SAMPLES, binary_spectrogram, segments, strokes
from stenella.thesis.datasets.recipes import RATE_HZ, SEGMENT_S

CONTOUR_SUFFIXES = (".bin", ".ann", ".det", ".csv", ".csv.gz")
_SHORTEST_S = 0.02
_LONGEST_S = 2 * SEGMENT_S  # a chorus is cut here, since no segment shows more of it
_BAND_HZ = (2000, 47_000)  # in which a contour's mean frequency must lie
_SPLIT_SHARES = {"train": 0.7, "validation": 0.85, "test": 1.0}  # cumulative


@dataclass(frozen=True, eq=False)
class Whistle:
    """One vocalisation: contours that overlap in time, such as a whistle and its harmonics."""

    name: str
    contours: Sequence[Contour]
    species: str = ""  # the name of its file's folder
    recording: Path | None = None  # the audio that it was traced on

    @property
    def duration_s(self) -> float:
        return max(contour.end_s for contour in self.contours) - self.contours[0].start_s

    @property
    def key(self) -> int:
        """A hash of its shape alone, so that a copy under another name, or at another time, has the same."""
        shape = np.round(self.contours[0].freq_hz).astype("<i8").tobytes()
        return int.from_bytes(hashlib.sha256(shape).digest()[:4], "big")

    @property
    def split(self) -> str:
        """The same in every data set, whatever its seed, recipe and other whistles."""
        share = self.key / 2**32
        return next(split for split, limit in _SPLIT_SHARES.items() if share < limit)

    def strokes(self) -> list[Contour]:
        last_s = self.contours[0].start_s + _LONGEST_S
        parts = [part for contour in self.contours if contour.start_s < last_s for part in strokes(contour)]
        return _between(parts, -np.inf, last_s)


def read_whistles(paths: Sequence[Path], recordings: Sequence[Path] = ()) -> list[Whistle]:
    """The vocalisations in contour files. A recording belongs to the file whose name has the same stem."""
    audio = {path.stem.lower(): path for path in recordings}
    if recordings and not any(path.stem.lower() in audio for path in paths):
        raise StenellaError("No --audio file has the name of a contour file. Pair them as in pod.wav and pod.bin.")
    whistles = []
    for path in paths:
        contours = [contour for contour in read_contours(path) if _usable(contour)]
        recording = audio.get(path.stem.lower())
        shapes_only = len({contour.start_s for contour in contours}) == 1  # each counts time from its own start
        groups = [[contour] for contour in contours] if shapes_only and not recording else segments(contours)
        species = path.resolve().parent.name.lower()
        whistles += [Whistle(f"{path.name}#{at}", group, species, recording) for at, group in enumerate(groups, 1)]
    if paths and not whistles:
        raise StenellaError(
            f"The contour files hold no whistle of {_SHORTEST_S} s or more between {_BAND_HZ[0]} and {_BAND_HZ[1]} Hz."
        )
    return whistles


def synthetic_whistles(count: int) -> list[Whistle]:
    """The simulator's first `count` shapes, which are the same for every seed."""
    rng = np.random.default_rng(0)
    shapes = (simulation.random_contour(rng, duration_s=(0.08, 1.4), band_hz=(4000, 32_000)) for _ in range(count))
    return [Whistle(f"synthetic#{number}", [shape]) for number, shape in enumerate(shapes, 1)]


@lru_cache(maxsize=2048)
def reconstructed(whistle: Whistle) -> np.ndarray:
    """The thesis's waveform: Griffin-Lim on the binary spectrogram, from the recording or else from white noise."""
    parts = whistle.strokes()
    painted = binary_spectrogram(parts)
    guess = np.random.default_rng(whistle.key).standard_normal((painted.shape[0] - 1) * HOP_SAMPLES)
    if whistle.recording:
        start_s = max(min(part.start_s for part in parts), 0)
        audio, rate_hz = read_audio(whistle.recording, start_s, start_s + len(guess) / RATE_HZ)
        heard = soxr.resample(audio[0], rate_hz, RATE_HZ)[: len(guess)]
        if len(heard) < len(guess) / 2:
            raise StenellaError(f"{whistle.recording} ends before {whistle.name}, at {start_s:.1f} s, was traced.")
        guess[: len(heard)], guess[len(heard) :] = heard, 0
    return griffin_lim(painted, guess, HOP_SAMPLES)


def synthesised(whistle: Whistle, rng: np.random.Generator) -> np.ndarray:
    """A tone of constant level along each stroke."""
    return _mixed([simulation.make_voice(part, rng, ramp_s=(0.002, 0.002)) for part in whistle.strokes()])


def rendition(whistle: Whistle, rng: np.random.Generator, longest_s: float) -> np.ndarray:
    """The whistle at another pace and pitch, with harmonics, fading and roughness, and often only a part of it."""
    slower, higher = simulation.log_uniform(rng, 0.6, 1.3), simulation.log_uniform(rng, 0.7, 1.8)
    parts, length_s = whistle.strokes(), min(simulation.log_uniform(rng, 0.06, 3), longest_s) / slower
    starts_s = np.concatenate([part.time_s[:-1] for part in parts])
    first_s = rng.choice(starts_s[starts_s <= max(starts_s.max() - length_s, starts_s.min())])
    parts = _between(parts, first_s, first_s + length_s)
    higher = min(higher, 0.8 * _BAND_HZ[1] / np.mean(parts[0].freq_hz))
    scaled = [simulation.scale_contour(p, start_s=p.start_s * slower, slower=slower, higher=higher) for p in parts]
    return _mixed([simulation.random_voice(part, rng) for part in scaled])


def _between(parts: Sequence[Contour], first_s: float, last_s: float) -> list[Contour]:
    kept = [(part, (part.time_s >= first_s) & (part.time_s <= last_s)) for part in parts]
    return [Contour(part.time_s[inside], part.freq_hz[inside]) for part, inside in kept if inside.sum() > 1]


def _mixed(voices: Sequence[simulation.Voice]) -> np.ndarray:
    sounds = [simulation.sound_of(voice, RATE_HZ) for voice in voices]
    origin = min(first for first, _ in sounds)
    wave = np.zeros(max(first + len(sound) for first, sound in sounds) - origin, np.float32)
    for first, sound in sounds:
        simulation.mix_in(wave, first - origin, sound)
    return wave


def _usable(contour: Contour) -> bool:
    return contour.duration_s >= _SHORTEST_S and _BAND_HZ[0] <= contour.freq_hz.mean() <= _BAND_HZ[1]
