"""What each traced path should have been taken for, given a scene's truth."""

import numpy as np

from stenella.training.tracer.stage import TracerScene
from stenella.whistles import grouping
from stenella.whistles.pieces import Pieces
from stenella.whistles.ridges import FRAMES_A_ROW

_MACHINE = grouping.CLASSES.index("machine")
_OWNED_SHARE = 0.4  # of a path's points, that must lie in one call's cells for it to belong to that call


def ridge_under(paths: Pieces, scene: TracerScene, leeway: np.ndarray, margin_frames: float) -> np.ndarray:
    """For each peak, the nearest true ridge within `leeway` bins and `margin_frames` of its ends, or -1."""
    peaks, channel = paths.peaks, scene.channel
    time_s = channel.start_s + peaks.row * FRAMES_A_ROW * channel.hop_s
    order, margin_s = np.argsort(time_s), margin_frames * channel.hop_s
    ridge, least, sorted_s = np.full(len(order), -1), leeway.astype(float), time_s[order]
    for number, contour in enumerate(scene.truth):
        during = order[slice(*np.searchsorted(sorted_s, [contour.start_s - margin_s, contour.end_s + margin_s]))]
        miss = np.abs(np.interp(time_s[during], contour.time_s, contour.freq_hz) / channel.bin_hz - peaks.bin[during])
        miss /= 1 + contour.spread_at(time_s[during]) / 2
        closer = miss < least[during]
        ridge[during[closer]], least[during[closer]] = number, miss[closer]
    return ridge


def path_classes(paths: Pieces, scene: TracerScene) -> np.ndarray:
    """Each path's index in `grouping.CLASSES`.

    A path is an animal's if over half of it lies on ridges that no longer trace has covered, so echoes and second
    traces are nothing. It is a machine's wherever it lies on a machine's tone or on the ringing just after.
    """
    peaks, owner = paths.peaks, paths.owner
    classes = np.array([grouping.CLASSES.index(each.kind) for each in scene.truth] + [0])
    ridge = ridge_under(paths, scene, 2.2 + 0.3 * np.abs(peaks.slope).clip(max=4), 1)
    _, pair, sizes = np.unique(owner * len(classes) + ridge + 1, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes[pair], kind="stable")
    first = order[np.unique((peaks.row * len(classes) + ridge + 1)[order], return_index=True)[1]]
    claimed = np.zeros(len(ridge), int)
    claimed[first] = classes[ridge[first]]
    ringing = classes[ridge_under(paths, scene, np.full(len(ridge), 3), 8)] == _MACHINE
    claimed[(claimed == 0) & (ringing | (scene.unlabelled_machines & (peaks.machine > 0)))] = _MACHINE
    shares = np.column_stack([paths.mean(claimed == number) for number in range(1, len(grouping.CLASSES))])
    return np.where(shares.sum(axis=1) > 0.5, 1 + shares.argmax(axis=1), 0)


def path_calls(paths: Pieces, scene: TracerScene) -> np.ndarray:
    """The call that each path belongs to, as one of its lines, echoes or distortions, or -1."""
    frames, bins = scene.owners.shape
    frame, column = FRAMES_A_ROW * paths.peaks.row, np.rint(paths.peaks.bin).astype(int)
    call = scene.owners[frame.clip(0, frames - 1), column.clip(0, bins - 1)].astype(int)
    votes = np.zeros((len(paths), call.max(initial=0) + 2))
    np.add.at(votes, (paths.owner, call), 1)
    return np.where(votes[:, :-1].max(axis=1) > _OWNED_SHARE * paths.sizes, votes[:, :-1].argmax(axis=1), -1)
