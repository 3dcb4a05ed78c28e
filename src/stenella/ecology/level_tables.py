"""From the journal to noise.csv and recall.csv."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from stenella.ecology.levels import FULL_SCALE, MICROPASCAL, band_column, band_numbers
from stenella.recordings.timeline import Recording
from stenella.results import csvtext
from stenella.results.findings import Findings
from stenella.results.folder import replacing
from stenella.results.schema import COLUMNS
from stenella.settings.tracing import Scale
from stenella.times import clock_times

_BATCH_ROWS = 5000


class LevelTables(ExitStack):
    """Tables that replace any earlier ones only once they are whole."""

    def __init__(self, folder: Path, scale: Scale, min_confidence: float) -> None:
        super().__init__()
        self._min_confidence = min_confidence
        self._bands = [band_column(number) for number in band_numbers(scale)]
        self._columns = {"noise": (*COLUMNS["noise"], *self._bands), "recall": COLUMNS["recall"]}
        self._files: dict[str, BinaryIO] = {}
        for name, columns in self._columns.items():
            self._files[name] = self.enter_context(replacing(folder / f"{name}.csv"))
            csvtext.write_header(self._files[name], columns)

    def passing(
        self, recording: Recording, full_scale_db: Mapping[str, float], spans: Iterable[Findings]
    ) -> Iterator[Findings]:
        """Yield the spans, and write their rows on the way. `full_scale_db` holds the calibrated hydrophones."""
        noise, probes = list[Any](), list[Any]()
        for findings in spans:
            noise += findings.noise
            probes += findings.probes
            if len(noise) >= _BATCH_ROWS:
                self._write(recording, full_scale_db, noise, probes)
                noise, probes = [], []
            yield findings
        self._write(recording, full_scale_db, noise, probes)

    def _write(
        self, recording: Recording, full_scale_db: Mapping[str, float], noise: list[Any], probes: list[Any]
    ) -> None:
        names = np.array(recording.hydrophones, object)
        gains_db = np.array([full_scale_db.get(name, 0.0) for name in names])
        references = np.array([MICROPASCAL if name in full_scale_db else FULL_SCALE for name in names], object)
        for name, rows in {"noise": noise, "recall": probes}.items():
            if not rows:
                continue
            hydrophone, start_s, end_s, *values = np.array(rows, float).T
            hydrophone = hydrophone.astype(int)
            table = {"recording": np.full(len(rows), recording.name, object), "hydrophone": names[hydrophone]}
            table |= {"start_s": start_s, "end_s": end_s, "db_re": references[hydrophone]}
            if name == "noise":
                table["start_time"] = clock_times(recording.origin, start_s)
                table |= dict(zip(("noise_db", *self._bands), values + gains_db[hydrophone], strict=True))
            else:
                mean_hz, level_db, confidence = values
                found = (confidence > 0) & (confidence >= self._min_confidence)
                table |= {"mean_hz": mean_hz, "level_db": level_db + gains_db[hydrophone], "found": found.astype(int)}
            csvtext.write_rows(self._files[name], table, self._columns[name])
