"""Fit a species model to labelled contours, and test it on encounters that it has not seen."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stenella.ecology.encounters import number_encounters
from stenella.ecology.species import save_model
from stenella.ecology.species_model import SHORTEST_S, UNKNOWN, SpeciesModel, features_of
from stenella.errors import StenellaError
from stenella.exchange import read_marks
from stenella.recordings.names import time_in_name
from stenella.records import Contour
from stenella.results.calls import standing
from stenella.results.loading import StoredResults
from stenella.results.schema import RUN
from stenella.whistles import measure

Encounters = dict[str, list[np.ndarray]]  # by species, the features of each encounter's whistles
_Whistle = tuple[str, str, datetime | None, Contour]  # label, recording, the clock time of its second 0, contour

_HARMONIC_TOLERANCE = 0.02  # of the frequency; analysts' points are good to about 1%


def train_species(
    output: Path, *, contours: Sequence[Path] = (), annotations: Sequence[Path] = (), progress: object = None
) -> dict[str, Any]:
    """Each path is one species, named after it, unless its contours carry labels."""
    if not (paths := [*contours, *annotations]):
        raise StenellaError("Give --contours once for each species: a folder named after it, or a file with labels.")
    encounters = read_encounters(paths)
    model = SpeciesModel.fit(encounters)
    recipe = {
        "whistles": {name: [len(each) for each in groups] for name, groups in encounters.items()},
        "scores": {name: _told(counts) for name, counts in confusion(encounters).items()},
    }
    save_model(output, model, recipe)
    return recipe


def read_encounters(paths: Sequence[Path]) -> Encounters:
    """Group each species' whistles into encounters by clock time, across files. Undated recordings stay apart."""
    rows = []
    for path in map(Path, paths):
        for label, recording, origin, contour in _of_results(path) if (path / RUN).exists() else _of_annotations(path):
            if contour.duration_s >= SHORTEST_S and contour.freq_hz.min() > 0:
                name = (label or (path.resolve().name if path.is_dir() else path.stem)).strip().lower()
                zero_s = origin.replace(tzinfo=origin.tzinfo or UTC).timestamp() if origin else 0.0
                timeline = name if origin else f"{name} {path} {recording}"
                rows.append((name, timeline, zero_s + contour.start_s, zero_s + contour.end_s, contour))
    table = pd.DataFrame(rows, columns=["species", "recording", "start_s", "end_s", "contour"])
    table["encounter"] = number_encounters(table, table[:0])
    encounters: Encounters = defaultdict(list)
    for (name, _), own in table.groupby(["species", "encounter"]):
        encounters[str(name)].append(features_of(measure(own["contour"].tolist())))
    return encounters


def _of_results(folder: Path) -> Iterator[_Whistle]:
    """The clearest contour of each whistle call that a review has not rejected."""
    results = StoredResults(folder)
    calls = standing(results.calls).dropna(subset="whistle")
    calls = calls[calls["kind"] == "whistle"].astype({"label": object}).fillna({"label": ""})
    contours = results.contours_of(calls["whistle"])
    for label, recording, whistle in calls[["label", "recording", "whistle"]].itertuples(index=False):
        if whistle in contours:
            yield label, recording, results.origin(recording), contours[whistle]


def _of_annotations(path: Path) -> Iterator[_Whistle]:
    """The annotated contours that are no harmonics. A file that holds no clock time may have one in its name."""
    lanes = defaultdict(list)
    for mark in read_marks(path):
        if isinstance(mark.sound, Contour):
            lanes[mark.recording, mark.heard_on, mark.origin].append((mark.label, mark.sound))
    for (recording, _, origin), marks in lanes.items():
        named = time_in_name(Path(f"{recording}.wav"), 0.0)
        start_s, end_s = np.array([(contour.start_s, contour.end_s) for _, contour in marks]).T
        for label, contour in marks:
            together = np.flatnonzero((start_s < contour.end_s) & (end_s > contour.start_s))
            if not any(_is_harmonic(contour, marks[index][1]) for index in together):
                yield label, recording, origin or (named.stamp.time if named else None), contour


def _is_harmonic(contour: Contour, lower: Contour) -> bool:
    """Whether it keeps to one whole multiple of the lower contour's frequency for most of its time."""
    ratio = contour.freq_hz / np.interp(contour.time_s, lower.time_s, lower.freq_hz.clip(1), np.nan, np.nan)
    return any(np.mean(np.abs(ratio / order - 1) < _HARMONIC_TOLERANCE) > 0.5 for order in range(2, 7))


def confusion(encounters: Encounters) -> dict[str, Counter[str]]:
    """What each species' whistles and encounters are called when their whole encounter is left out of the fit."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, groups in encounters.items():
        for index, held_out in enumerate(groups):
            try:
                model = SpeciesModel.fit({**encounters, name: groups[:index] + groups[index + 1 :]})
            except StenellaError:  # too little of this species is left to learn from
                counts[f"{name} encounters"]["not tested"] += 1
                continue
            counts[f"{name} whistles"].update(model.name(held_out)[0])
            counts[f"{name} encounters"].update(model.name(held_out.mean(axis=0, keepdims=True), len(held_out))[0])
    return counts


def _told(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in sorted(counts, key=lambda name: (name == UNKNOWN, name)))
