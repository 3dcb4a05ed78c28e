"""Samples that come from memory or a stream, saved as WAV files so that they take the same path as any others."""

from hashlib import blake2b
from pathlib import Path

import numpy as np
import soundfile

from stenella.errors import StenellaError
from stenella.recordings import limits


def save_array(audio: np.ndarray, rate_hz: float, folder: Path) -> tuple[Path, bool]:
    """Save (channel, sample) audio in a folder named by its content. Returns the file, and whether it is new."""
    if audio.ndim not in (1, 2) or audio.dtype.kind not in "iuf" or not audio.size:
        raise StenellaError(f"Audio must be real numbers of shape (channel, sample), not {audio.dtype} {audio.shape}.")
    audio = np.atleast_2d(audio)
    if len(audio) > min(limits.CHANNELS, audio.shape[1]):
        raise StenellaError(f"Audio is (channel, sample), and this is {audio.shape}: pass its transpose, `audio.T`.")
    if not limits.RATE_HZ[0] <= rate_hz <= limits.RATE_HZ[1] or rate_hz != int(rate_hz):
        raise StenellaError(f"`rate_hz` must be a whole number from {limits.RATE_HZ[0]} to {limits.RATE_HZ[1]:,}.")
    blocks = [audio[:, first : first + (1 << 16)].T for first in range(0, audio.shape[1], 1 << 16)]
    digest = blake2b(repr((audio.shape, audio.dtype, int(rate_hz))).encode(), digest_size=6)
    for block in blocks:
        digest.update(block.T.tobytes())
    path = folder / digest.hexdigest() / "samples.wav"
    if path.exists():
        return path, False
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    with soundfile.SoundFile(partial, "w", int(rate_hz), len(audio), "FLOAT", format="RF64") as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float32))
    partial.replace(path)
    return path, True
