"""Say whether each path is a whistle, a machine or nothing, and how surely."""

from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from stenella import weights
from stenella.records import Channel
from stenella.settings.tracing import Scale
from stenella.whistles.pieces import Pieces
from stenella.whistles.relations import Relations
from stenella.whistles.ridges import FRAMES_A_ROW, level_at

CLASSES = (None, "whistle", "machine")
_NEAR_ROWS, _FAR_ROWS = 30, 500


def judge(features: np.ndarray, model: Path) -> np.ndarray:
    """The probability of each of `CLASSES`: (path, class)."""
    return softmax(weights.session(model).run(None, {"features": features})[0].astype(float), axis=1)


def describe(paths: Pieces, relations: Relations, channel: Channel, scale: Scale) -> np.ndarray:
    """What the judge sees of each path: its evidence, its shape, its sound and its company: (path, feature).

    Only on a dolphin's scale does the frequency itself count: a steady tone at 3 kHz is then most likely sonar.
    """
    dolphins = scale.frame_s < 0.012
    peaks, owner, sizes = paths.peaks, paths.owner, paths.sizes
    frame, probability = FRAMES_A_ROW * peaks.row, expit(peaks.logit)
    level = level_at(channel.snr, frame, peaks.bin)
    loudness, strength, machine = paths.mean(level), paths.sum(probability), paths.sum(peaks.machine * probability)
    machine /= strength
    mean_probability, pitch = strength / sizes, paths.mean(peaks.bin)
    evidence = [
        np.log(sizes),
        np.log(strength),
        mean_probability,
        paths.mean(peaks.logit),
        paths.max(peaks.logit),
        machine,
    ]
    evidence += [paths.mean(peaks.logit < -1), paths.mean(peaks.logit > 2), paths.max(-peaks.machine)]

    along = (peaks.row - paths.mean(peaks.row)[owner]) / sizes[owner]
    off_mean = peaks.bin - pitch[owner]
    tilt = paths.sum(along * off_mean) / paths.sum(along**2)
    off_line, bow = off_mean - tilt[owner] * along, along**2 - paths.mean(along**2)[owner]
    off_curve = off_line - (paths.sum(bow * off_line) / paths.sum(bow**2))[owner] * bow
    shape = [np.log(paths.sum(probability * np.abs(off)) / strength + 0.02) for off in (off_mean, off_line, off_curve)]
    shape += [np.arcsinh(tilt), np.log(paths.mean(np.abs(peaks.slope)) + 0.01)]
    lowest_hz, highest_hz = -paths.max(-peaks.bin) * channel.bin_hz, paths.max(peaks.bin) * channel.bin_hz
    shape += [dolphins * np.log(hz / 10_000) for hz in (lowest_hz, highest_hz)] + [
        dolphins * np.exp(-highest_hz / 3750)
    ]
    shape.append(np.full(len(paths), dolphins))

    sound = [loudness, np.sqrt(paths.mean((level - loudness[owner]) ** 2)), paths.sum(level * along) / sizes]
    for bins in (2, 4, 9):
        below, above = (level_at(channel.snr, frame, peaks.bin + way * bins) for way in (-1, 1))
        sound.append(paths.mean((below + above) / 2))
    sound += [paths.mean(level_at(channel.snr, frame + later, peaks.bin)) for later in (-30, -8, 8, 30)]
    for end, way in ((paths.first, -1), (paths.last, 1)):  # reverberation, and tones that go on beyond the path
        for frames in (np.arange(3, 15), np.arange(20, 120, 4)):
            sound.append(level_at(channel.snr, frame[end, None] + way * frames, peaks.bin[end, None]).mean(axis=1))
    steady = np.log(channel.noise)
    beside = [steady[(peaks.bin + 0.5 + shift).astype(int).clip(0, len(steady) - 1)] for shift in (-5, 0, 5)]
    sound.append(paths.mean(beside[1] - (beside[0] + beside[2]) / 2).clip(-2, 3))

    context = [relations.covered, relations.echo_share, relations.echo_rows / 20, np.log(relations.twin_miss + 0.05)]
    context.append(np.log1p(relations.parallels))
    for other in (relations.echo_of, relations.twin, relations.harmonic_of):
        context += [loudness[other] - loudness, np.log(sizes[other] / sizes), mean_probability[other], machine[other]]
    context.append(relations.harmonic_of != np.arange(len(paths)))
    mechanical = expit(machine)
    start, end = peaks.row[paths.first], peaks.row[paths.last]
    for share in (mechanical, 1 - mechanical):
        weight = probability**2 * share[owner]
        totals = np.concatenate([[0], np.cumsum(np.bincount(peaks.row, weight))])
        for rows in (_NEAR_ROWS, _FAR_ROWS):
            around = totals[(end + rows).clip(max=len(totals) - 1)] - totals[(start - rows).clip(0)]
            context.append(np.log1p((around - paths.sum(weight)).clip(0) / 10))
    return np.column_stack(evidence + shape + sound + context).astype(np.float32)
