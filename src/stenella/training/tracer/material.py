"""A user's noise, machines and whistle shapes, as material for training scenes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stenella import simulation as sim
from stenella.errors import StenellaError
from stenella.exchange import read_contours
from stenella.recordings import find_audio, read_audio
from stenella.settings.tracing import Scale
from stenella.training.tracer.scenes import Material, SourceClip
from stenella.training.tracer.stage import DOLPHIN

_LONGEST_CLIP_S, _MOST_CLIPS = 60.0, 200  # of noise, which is held in memory


def read_material(noise: Sequence[Path], machines: Sequence[Path], contours: Sequence[Path], scale: Scale) -> Material:
    """Scenes are made at a dolphin's pace, so sounds of a slower scale are sped up to it."""
    pace = scale.frame_s / DOLPHIN.frame_s
    shapes = [each for path in contours for each in read_contours(path) if len(each.time_s) > 4]
    shapes = [sim.scale_contour(each, slower=1 / pace, higher=pace) for each in shapes if each.freq_hz.min() > 0]
    evenly = [each if np.ptp(np.diff(each.time_s)) < 1e-6 else sim.resample_contour(each) for each in shapes]
    return Material(_clips(noise, pace), _clips(machines, pace), evenly)


def _clips(paths: Sequence[Path], pace: float) -> list[SourceClip]:
    files = find_audio(paths) if paths else []
    clips = []
    for path in files[:: len(files) // _MOST_CLIPS + 1]:
        audio, rate_hz = read_audio(path, 0, _LONGEST_CLIP_S)
        if audio.shape[1] > 10_000 and np.ptp(samples := np.nan_to_num(audio[0])) > 0:
            clips.append(SourceClip(samples, rate_hz * pace))
    if paths and not clips:
        raise StenellaError(f"{paths[0]} holds no usable sound: give recordings of a second or more.")
    return clips
