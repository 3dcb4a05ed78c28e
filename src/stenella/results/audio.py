"""The sound behind a results folder, found again from timeline.csv."""

import glob
from bisect import bisect_left, bisect_right
from functools import lru_cache
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import soxr

from stenella.errors import StenellaError
from stenella.recordings.files import AudioFile, probe
from stenella.recordings.samples import LOUDEST


class RunAudio:
    """Reads any stretch of any hydrophone, on the same true time as the tables."""

    def __init__(self, folder: Path, timeline: pd.DataFrame) -> None:
        self._folder = folder
        self._pieces: dict[tuple[str, str], list[dict]] = {}
        for piece in timeline.sort_values("start_s", kind="stable").to_dict("records"):
            self._pieces.setdefault((piece["recording"], piece["hydrophone"]), []).append(piece)
        self._file = lru_cache(maxsize=256)(self._find)

    def read(self, recording: str, hydrophone: str, start_s: float, end_s: float) -> tuple[np.ndarray, float]:
        """Return float32 samples and their rate: the highest in the stretch. Gaps and damage are zero."""
        if (pieces := self._pieces.get((recording, str(hydrophone)))) is None:
            raise StenellaError(f"{self._folder} lists no audio for hydrophone {hydrophone} of {recording}.")
        first = bisect_right(pieces, start_s, key=itemgetter("end_s"))
        inside = pieces[first : bisect_left(pieces, end_s, key=itemgetter("start_s"))]
        rate_hz = float(max(piece["rate_hz"] for piece in inside or [pieces[min(first, len(pieces) - 1)]]))
        samples = np.zeros(max(round((end_s - start_s) * rate_hz), 0), np.float32)
        for piece in inside:
            where = piece["path"], piece["relative_path"], piece["digest"]
            if not (file := self._file(*where)).path.exists():  # it was moved after it was first found
                self._file.cache_clear()
                file = self._file(*where)
            from_s, to_s = max(start_s, piece["start_s"]), min(end_s, piece["end_s"])
            true_rate_hz = piece["frames"] / max(piece["end_s"] - piece["start_s"], 1e-9)
            skipped = min(round((from_s - piece["start_s"]) * true_rate_hz), piece["frames"])
            frames = min(round((to_s - from_s) * file.rate_hz) + 1, piece["frames"] - skipped)
            blocks = file.salvaged_blocks(piece["first_frame"] + skipped, frames)
            part = np.concatenate([samples[:0], *(block[:, piece["channel"] - 1] for block, _ in blocks)])
            part[~(np.abs(part) < LOUDEST)] = 0
            if file.rate_hz != rate_hz:
                part = soxr.resample(part, file.rate_hz, rate_hz)
            into = samples[round((from_s - start_s) * rate_hz) :][: len(part)]
            into[:] = part[: len(into)]
        return samples, rate_hz

    def _find(self, path: str, relative_path: str, digest: str) -> AudioFile:
        """Look where the file was, and then where it would be had it moved with the results."""
        for place in (Path(path), self._folder / relative_path):
            # The tables show a question mark for each byte of a name that is not UTF-8.
            pattern = glob.escape(str(place)).replace("[?]", "?")
            for match in glob.glob(pattern):  # noqa: PTH207
                if (file := probe(Path(match))).digest == digest:
                    return file
        raise StenellaError(
            f"{path} has been moved or changed. Put it back, or repeat your first command on its new place: "
            f'stenella run NEW_PLACE -o "{self._folder}", with the same options. Nothing is analysed again.'
        )
