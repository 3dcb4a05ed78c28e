"""A user's recordings, annotations and verdicts, as material and examples for the tracer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stenella import dsp
from stenella import simulation as sim
from stenella.errors import StenellaError
from stenella.exchange import read_contours, read_marks
from stenella.recordings import find_audio, read_audio
from stenella.records import Contour
from stenella.results.schema import VERDICTS
from stenella.results.verdicts import Verdict, read_verdicts
from stenella.settings.tracing import Scale
from stenella.training.tracer.scenes import DOLPHIN, Material, SourceClip, TracerScene

_LONGEST_CLIP_S, _MOST_CLIPS = 60.0, 200  # of noise, which is held in memory
_SCENE_FRAMES = 1000


@dataclass(frozen=True, slots=True)
class Annotated:
    """A recording on which every whistle has been traced."""

    path: Path
    channel: int  # counted from 1
    contours: list[Contour]

    def scene(self, scale: Scale, rng: np.random.Generator) -> TracerScene:
        middle_s = self.contours[rng.integers(len(self.contours))].start_s + rng.uniform(-300, 300) * scale.frame_s
        return real_scene(self.path, self.channel, middle_s, self.contours, scale)


def real_scene(path: Path, channel: int, middle_s: float, contours: list[Contour], scale: Scale) -> TracerScene:
    """The sound around a time, with the contours that fall in it, all timed from its start."""
    start_s = max(middle_s - _SCENE_FRAMES * scale.frame_s / 2, 0)
    audio, rate_hz = read_audio(path, start_s, start_s + _SCENE_FRAMES * scale.frame_s)
    if channel > len(audio) or not audio.size:
        raise StenellaError(f"{path} has no sound on channel {channel} at {middle_s:.1f} s, where it is annotated.")
    truth = []
    for contour in contours:
        time_s = contour.time_s - start_s
        if np.count_nonzero(inside := (time_s >= 0) & (time_s < audio.shape[1] / rate_hz)) > 1:
            truth.append(Contour(time_s[inside], contour.freq_hz[inside]))
    return TracerScene(dsp.prepare(np.nan_to_num(audio[channel - 1]), rate_hz, scale), scale, truth, [])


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


def read_annotations(annotations: Iterable[Path], audio: Sequence[Path]) -> tuple[list[Annotated], list[Verdict]]:
    """Contour files, each named after its recording in `audio`, and results folders that have been reviewed."""
    recordings = {path.stem.lower(): path for path in (find_audio(audio) if audio else [])}
    traced: dict[tuple[Path, int], list[Contour]] = defaultdict(list)
    verdicts = []
    for path in map(Path, annotations):
        if (path / VERDICTS).exists():
            verdicts += [each for each in read_verdicts(path) if each.answer != "unsure"]
            continue
        if not (marks := [mark for mark in read_marks(path) if isinstance(mark.sound, Contour)]):
            raise StenellaError(f"{path} holds neither contours nor verdicts. Boxes cannot teach the tracer.")
        for mark in marks:
            if (recording := recordings.get(mark.recording.lower())) is None:
                raise StenellaError(f"{path} annotates {mark.recording}. Give the recording of that name with --audio.")
            assert isinstance(mark.sound, Contour)
            traced[recording, mark.channel or 1].append(mark.sound)
    return [Annotated(*where, contours) for where, contours in traced.items()], verdicts
