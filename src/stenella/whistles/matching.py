"""Match traced sounds with true ones, by silbido's rules and by stricter ones.

silbido's, as its scoring code has them: a detection matches a whistle if
its points inside the whistle's time span miss it by 350 Hz or less on average. There is no least overlap, so a
fragment finds a whistle, and a second trace of one costs nothing.

The strict ones: a whistle is *found* when half of it is traced within 350 Hz, and *whole* when one contour covers three
quarters of it and runs on no more than a third. A contour of any length is *false* unless over half of it lies on
whistles that no better contour has already covered.

A box is a contour as wide as its band, so the miss is the gap between two bands. Boxes give no deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from stenella.records import Contour
from stenella.whistles.boxes import Box, Sound

SHORTEST_S = 0.15
TOLERANCE_HZ = 350.0
_STEP_S = 0.002  # silbido's hop
_MOST_STEPS = 2000


@dataclass(slots=True)
class Score:
    """The outcome for each whistle and detection. Scores add: `sum(scores, Score())` pools several recordings."""

    matches: list[int] = field(default_factory=list)  # for each expected whistle
    coverages: list[float] = field(default_factory=list)  # for each of those with a match
    deviations_hz: list[float] = field(default_factory=list)
    unmatched: int = 0  # detections that match no whistle
    found: list[bool] = field(default_factory=list)  # for each expected whistle
    whole: list[bool] = field(default_factory=list)
    errors_hz: list[float] = field(default_factory=list)  # for each contour that covers half of a whistle
    real: list[bool] = field(default_factory=list)  # for each detection, in order
    counted: list[bool] = field(default_factory=list)  # a short detection on a real whistle counts neither way

    def __add__(self, other: "Score") -> "Score":
        return Score(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def silbido(self) -> dict[str, float]:
        matches, matched = sum(self.matches), int(np.count_nonzero(self.matches))
        return _rates(matches, matches + self.unmatched, matched, len(self.matches)) | {
            "coverage": _ratio(sum(self.coverages), matched),
            "fragmentation": _ratio(matches, matched),
            "deviation_hz": _ratio(sum(self.deviations_hz), len(self.deviations_hz)),
        }

    @property
    def strict(self) -> dict[str, float]:
        real = sum(is_real and counted for is_real, counted in zip(self.real, self.counted, strict=True))
        return _rates(real, sum(self.counted), sum(self.found), len(self.found)) | {
            "whole": _ratio(sum(self.whole), len(self.whole)),
            "deviation_hz": float(np.median(self.errors_hz or np.nan)),
        }


def score_contours(
    detections: Sequence[Sound],
    truth: Sequence[Sound],
    *,
    expected: Sequence[bool] | None = None,
    shortest_s: float = SHORTEST_S,
    tolerance_hz: float = TOLERANCE_HZ,
) -> Score:
    """Score one hydrophone's detections.

    Only the `expected` whistles must be found, by default those of `shortest_s` or longer. Tracing one of the others
    counts neither way.
    """
    if expected is None:
        expected = [whistle.duration_s >= shortest_s for whistle in truth]
    start_s, end_s = np.array([(each.start_s, each.end_s) for each in detections]).reshape(-1, 2).T
    order = np.argsort(start_s, kind="stable")
    starts_s, reach_s = start_s[order], np.maximum.accumulate(end_s[order])
    score = Score()
    matched, credited_s = np.zeros(len(detections), bool), np.zeros(len(detections))
    for whistle, must_find in zip(truth, expected, strict=True):
        near = order[np.searchsorted(reach_s, whistle.start_s) : np.searchsorted(starts_s, whistle.end_s, "right")]
        near = near[end_s[near] >= whistle.start_s]
        rivals = [detections[index] for index in near]
        matched[near] |= _match_as_silbido(whistle, rivals, tolerance_hz, score if must_find else Score())
        credited_s[near] += _match_strictly(whistle, rivals, tolerance_hz, score, must_find)
    real = credited_s > 0.5 * (end_s - start_s)
    score.unmatched = int((~matched).sum())
    score.real, score.counted = real.tolist(), (~real | (end_s - start_s >= shortest_s)).tolist()
    return score


def _match_as_silbido(whistle: Sound, rivals: list[Sound], tolerance_hz: float, score: Score) -> np.ndarray:
    """Add one whistle to the score, and return which of the rivals match it."""
    matches = np.zeros(len(rivals), bool)
    overlap_s, deviations_hz = 0.0, []
    for index, rival in enumerate(rivals):
        time_s = rival.time_s if isinstance(rival, Contour) else _steps(rival)
        time_s = time_s[(time_s >= whistle.start_s) & (time_s <= whistle.end_s)]
        miss_hz = _miss_hz(whistle, rival, time_s)
        if len(time_s) and miss_hz.mean() <= tolerance_hz:
            matches[index] = True
            overlap_s += min(whistle.end_s, rival.end_s) - max(whistle.start_s, rival.start_s)
            if isinstance(whistle, Contour) and isinstance(rival, Contour):
                deviations_hz.append(miss_hz)
    score.matches.append(int(matches.sum()))
    if matches.any():
        score.coverages.append(min(overlap_s / whistle.duration_s, 1.0) if whistle.duration_s else 1.0)
    if deviations_hz:
        score.deviations_hz.append(float(np.concatenate(deviations_hz).mean()))
    return matches


def _match_strictly(
    whistle: Sound, rivals: list[Sound], tolerance_hz: float, score: Score, must_find: bool
) -> np.ndarray:
    """Add one whistle to the score, and return the seconds of it that are credited to each rival."""
    time_s = _steps(whistle)
    misses_hz = np.array([_miss_hz(whistle, rival, time_s) for rival in rivals]).reshape(len(rivals), len(time_s))
    close = misses_hz <= tolerance_hz
    shares = close.mean(axis=1)
    covered, credited_s = np.zeros(len(time_s), bool), np.zeros(len(rivals))
    for best in np.argsort(-shares, kind="stable"):
        credited_s[best] = np.mean(close[best] & ~covered) * whistle.duration_s
        covered |= close[best]
        if shares[best] >= 0.5 and isinstance(whistle, Contour) and isinstance(rivals[best], Contour):
            score.errors_hz.append(float(np.nanmean(misses_hz[best])))
    if must_find:
        longer = np.maximum([rival.duration_s / max(whistle.duration_s, 1e-9) for rival in rivals], 1)
        score.found.append(bool(covered.mean() >= 0.5))
        score.whole.append(bool(np.any(shares >= 0.75 * longer)))
    return credited_s


def _steps(sound: Sound) -> np.ndarray:
    return np.linspace(sound.start_s, sound.end_s, min(round(sound.duration_s / _STEP_S), _MOST_STEPS) + 1)


def _miss_hz(one: Sound, other: Sound, time_s: np.ndarray) -> np.ndarray:
    """The gap in frequency between two sounds at each time; NaN where either is silent."""
    (low, high), (other_low, other_high) = _band_hz(one, time_s), _band_hz(other, time_s)
    return np.maximum(np.maximum(low - other_high, other_low - high), 0)


def _band_hz(sound: Sound, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(sound, Box):
        inside = (time_s >= sound.start_s) & (time_s <= sound.end_s)
        return np.where(inside, sound.low_hz, np.nan), np.where(inside, sound.high_hz, np.nan)
    freq_hz = np.interp(time_s, sound.time_s, sound.freq_hz, np.nan, np.nan)
    return freq_hz, freq_hz


def _rates(right: int, detections: int, found: int, whistles: int) -> dict[str, float]:
    precision, recall = _ratio(right, detections), _ratio(found, whistles)
    f1 = 2 * precision * recall / (precision + recall) if right and found else 0.0 if detections or whistles else np.nan
    return {"whistles": whistles, "false": detections - right, "precision": precision, "recall": recall, "f1": f1}


def _ratio(part: float, total: float) -> float:
    return float(part / total) if total else np.nan
