"""Contours made from a person's boxes and strokes, and by cutting and joining others."""

from dataclasses import replace

import numpy as np

from stenella import dsp
from stenella.errors import StenellaError
from stenella.records import Channel, Contour
from stenella.results.loading import StoredResults
from stenella.settings.tracing import Scale
from stenella.whistles.boxes import Box, Sound, on_frames, snapped

NOISE_FRAMES = 200  # read on each side of a sound, for its background
_LONGEST_FRAMES = 4000  # 32 s for dolphins
_LONGEST_GAP_FRAMES = 32  # a contour is carried across no longer a silence: 0.26 s for dolphins
_TOUCH_BINS = 8
_BRIDGE_BINS = 4  # how far the ridge in a gap may lie from the straight line


def boxed(results: StoredResults, recording: str, hydrophone: str, box: Box) -> Contour:
    """The strongest ridge in a box or, if it holds none, a level line of kind `other`."""
    return _found(on_frames(box, channel_around(results, recording, hydrophone, box)))


def drawn(results: StoredResults, recording: str, hydrophone: str, stroke: Contour, reach_hz: float) -> Contour:
    """The ridge within `reach_hz` of a stroke or, with no reach, the stroke itself."""
    channel = channel_around(results, recording, hydrophone, stroke)
    return _found(snapped(stroke, channel, reach_hz) if reach_hz else on_frames(stroke, channel))


def joined(results: StoredResults, recording: str, hydrophone: str, first: Contour, second: Contour) -> Contour | None:
    """One contour through both, along the ridge between them. None if the second does not follow closely."""
    gap_s, frame_s = second.start_s - first.end_s, results.scale.frame_s
    if not -min(first.duration_s, second.duration_s) / 2 < gap_s <= _LONGEST_GAP_FRAMES * frame_s:
        return None
    whole = spliced(first, second)
    if gap_s > 2 * frame_s:
        line = Contour(np.array([first.end_s, second.start_s]), np.array([first.freq_hz[-1], second.freq_hz[0]]))
        bridge = drawn(results, recording, hydrophone, line, _BRIDGE_BINS / frame_s)
        whole = _assembled([(whole, slice(None)), (bridge, slice(1, -1))])
    return whole


def touches(line: Contour, contour: Contour, reach_hz: float, scale: Scale) -> bool:
    """Whether a line begins or ends on a contour, or just beyond one of its ends."""
    time_s, freq_hz = line.time_s[[0, -1]], line.freq_hz[[0, -1]]
    beyond_s = np.abs(time_s - time_s.clip(contour.start_s, contour.end_s))
    apart_hz = np.abs(freq_hz - np.interp(time_s, contour.time_s, contour.freq_hz))
    near_hz = max(reach_hz, _TOUCH_BINS / scale.frame_s)
    return bool(np.any((beyond_s < _LONGEST_GAP_FRAMES / 4 * scale.frame_s) & (apart_hz < near_hz)))


def spliced(contour: Contour, stretch: Contour) -> Contour:
    """A contour with `stretch` in the place of its own points at those times."""
    outside = (contour.time_s < stretch.start_s - 1e-5) | (contour.time_s > stretch.end_s + 1e-5)
    return _assembled([(contour, outside), (stretch, slice(None))])


def cut(contour: Contour, time_s: float) -> tuple[Contour | None, Contour | None]:
    """The parts before and after a moment. One of fewer than two points is None."""
    before = contour.time_s < time_s
    first, second = (
        replace(_assembled([(contour, kept)]), kind=contour.kind, band_hz=contour.band_hz) if kept.sum() > 1 else None
        for kept in (before, ~before)
    )
    return first, second


def channel_around(
    results: StoredResults, recording: str, hydrophone: str, sound: Sound, margin_s: float = 0
) -> Channel:
    """The normalised spectrogram around a sound, on the tracer's frames."""
    scale = results.scale
    if sound.duration_s > _LONGEST_FRAMES * scale.frame_s:
        raise StenellaError(f"That is too long for one contour: the limit is {_LONGEST_FRAMES * scale.frame_s:g} s.")
    margin_s += NOISE_FRAMES * scale.frame_s
    start_s = (sound.start_s - margin_s) // scale.hop_s * scale.hop_s
    samples, rate_hz = results.audio.read(recording, hydrophone, start_s, sound.end_s + margin_s)
    return dsp.prepare(samples, rate_hz, scale, start_s=start_s)


def _assembled(parts: list[tuple[Contour, slice | np.ndarray]]) -> Contour:
    """The chosen points of several contours, in order of time."""
    columns = [
        np.array([each.time_s, each.freq_hz, each.time_s * np.nan if each.snr_db is None else each.snr_db])[:, kept]
        for each, kept in parts
    ]
    points = np.hstack(columns)
    time_s, freq_hz, snr_db = points[:, points[0].argsort()]
    return Contour(time_s, freq_hz, None if np.isnan(snr_db).any() else snr_db)


def _found(contour: Contour | None) -> Contour:
    if contour is None:
        raise StenellaError("There is no contour there: it is too short, or outside the band that was analysed.")
    return contour
