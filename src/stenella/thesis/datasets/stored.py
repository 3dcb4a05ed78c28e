"""Data sets on disk: a folder of clips, `examples.csv` with their truth, and `dataset.json`."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from stenella import __version__
from stenella.errors import StenellaError
from stenella.recordings import read_audio
from stenella.results.folder import write_csv
from stenella.tables import read_table
from stenella.thesis.datasets.labels import gaussian_labels
from stenella.thesis.datasets.recipes import RATE_HZ, SEGMENT_S, SPLITS, Recipe, changed
from stenella.thesis.datasets.segments import Example
from stenella.thesis.datasets.splits import MadeDataset, Split, check_split

FORMAT = 1
RECORD, TRUTH, LABELS = "dataset.json", "examples.csv", "labels.npy"
_DELAYS = ("delay_s", "third_delay_s", "fourth_delay_s")  # of channels 2, 3 and 4


@dataclass(frozen=True, slots=True)
class StoredDataset:
    name: str
    folder: Path  # from which the table's `file` counts
    table: pd.DataFrame  # `file`, `split`, `snr_db` and the delays
    max_delay_s: float
    bins: int
    record: dict[str, Any]

    def split(self, name: str) -> Split:
        check_split(name)
        rows = self.table if name == "all" else self.table[self.table["split"] == name]
        files, snr_db = rows["file"].to_numpy(), rows["snr_db"].to_numpy()
        delays_s = rows.filter(items=_DELAYS).to_numpy()

        def example(at: int) -> Example:
            audio, rate_hz = read_audio(self.folder / files[at])
            if len(audio) != delays_s.shape[1] + 1 or not audio.shape[1]:
                raise StenellaError(
                    f"{files[at]} must hold sound on {delays_s.shape[1] + 1} channels, as its delays say."
                )
            return Example(audio, rate_hz, delays_s[at], snr_db[at])

        return Split(len(rows), example)

    def describe(self) -> dict[str, Any]:
        return self.record | {"name": self.name, "clips": len(self.table)}


def write_dataset(
    made: MadeDataset, folder: Path, *, overwrite: bool = False, progress: Callable[[int, int], None] | None = None
) -> None:
    """Write 16-bit clips and their labels. The table comes last, so a data set that has it is whole."""
    splits = {name: made.split(name) for name in SPLITS}
    total = sum(map(len, splits.values()))
    _make_way(folder, total * made.recipe.channels * round(2 * SEGMENT_S * RATE_HZ), overwrite)
    record = {"format": FORMAT, "stenella": __version__, **made.describe()}
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    rows: list[dict[str, Any]] = []
    for name, split in splits.items():
        (folder / name).mkdir(exist_ok=True)
        labels = np.empty((len(split), made.recipe.channels - 1, made.bins), np.float32)
        for number, example in enumerate(split):
            file = f"{name}/{number:07}.wav"
            soundfile.write(folder / file, example.audio.T, RATE_HZ, "PCM_16")
            labels[number] = gaussian_labels(example.delays_s, made.max_delay_s, made.bins)
            rows.append(
                {"file": file, "split": name}
                | dict(zip(_DELAYS, example.delays_s, strict=False))
                | {"snr_db": example.snr_db, "offset_s": example.offset_s, "whistle": example.whistle}
                | {f"noise_{channel}": noise for channel, noise in enumerate(example.noise, 1)}
            )
            if progress:
                progress(len(rows), total)
        np.save(folder / name / LABELS, labels)
    write_csv(folder / TRUTH, pd.DataFrame(rows), ("file", "split", "delay_s"))


def read_dataset(path: Path, changes: dict[str, Any]) -> StoredDataset:
    """Open a folder from `write_dataset`, or anyone's table of `file` and `delay_s`. Clips of no `split` are tests."""
    folder, truth = (path, path / TRUTH) if path.is_dir() else (path.parent, path)
    if fixed := set(changes) - {"max_delay_s", "bins"}:
        raise StenellaError(f"{path} is already made, so its {', '.join(sorted(fixed))} cannot change.")
    record = _read_record(folder / RECORD) if (folder / RECORD).exists() else {}
    if not truth.exists():
        raise StenellaError(f"{folder} has no {TRUTH}: it is not a data set, or was not written to its end.")
    if not record and "max_delay_s" not in changes:
        raise StenellaError(f"Give --max-delay, the greatest delay possible in the clips of {truth}.")
    recipe = changed(Recipe(snr_db=(0, 0)), record.get("recipe", {}) | changes)
    cells = read_table(truth, ("file", "delay_s"), ("split", "snr_db", *_DELAYS[1:]))
    table = pd.DataFrame({"file": [file.replace("\\", "/") for file in cells.text("file", required=True)]})
    cells.check(np.array([not (folder / file).is_file() for file in table["file"]]), "file", f"is not in {folder}")
    table["split"] = [name.lower() or "test" for name in cells.text("split")]
    cells.check(~table["split"].isin(SPLITS).to_numpy(), "split", f"is none of {', '.join(SPLITS)}")
    table["snr_db"] = cells.numbers("snr_db")
    for column in _DELAYS:
        if column == "delay_s" or column in cells:
            table[column] = delays_s = cells.numbers(column, required=True)
            beyond = np.abs(delays_s) > recipe.max_delay_s + 1 / RATE_HZ
            cells.check(beyond, column, f"is beyond --max-delay, {recipe.max_delay_s:g} s")
    return StoredDataset(path.resolve().name, folder, table, recipe.max_delay_s, recipe.bins, record)


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise StenellaError(f"{path} is damaged, or was not written by stenella.") from None
    if newer:
        raise StenellaError(f"{path.parent} is in data set format {record['format']}. Upgrade stenella to use it.")
    return record


def _make_way(folder: Path, size_bytes: int, overwrite: bool) -> None:
    """Refuse to replace anything unasked, or to fill the disk. Only a data set's own files are ever removed."""
    patterns = ("[0-9]" * 7 + ".wav", LABELS)
    ours = [path for split in SPLITS for pattern in patterns for path in (folder / split).glob(pattern)]
    ours += [folder / name for name in (TRUTH, RECORD) if (folder / name).exists()]
    if ours and not overwrite:
        raise StenellaError(f"{folder} already holds a data set. Name another folder, or replace it with --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)
    room_bytes = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in ours)
    if size_bytes > 0.95 * room_bytes:
        raise StenellaError(
            f"These clips take {size_bytes / 1e9:.1f} GB, and {folder} has {room_bytes / 1e9:.1f} GB free. Ask for "
            "fewer --examples, or give the recipe's name to `train` and `evaluate`, which make examples as they go."
        )
    for path in ours:
        path.unlink()
