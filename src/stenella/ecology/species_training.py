"""Fit a species model to labelled contours, and test it on recordings that it has not seen."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from stenella.ecology.species import save_model
from stenella.ecology.species_model import SHORTEST_S, UNKNOWN, SpeciesModel, features_of
from stenella.errors import StenellaError
from stenella.exchange import read_marks
from stenella.records import Contour
from stenella.whistles import measure

Encounters = dict[str, list[np.ndarray]]  # by species, the features of each recording's whistles


def train_species(
    output: Path, *, contours: Sequence[Path] = (), annotations: Sequence[Path] = (), progress: object = None
) -> dict[str, Any]:
    """Each path is one species, named after it, unless its contours carry labels. Each recording is an encounter."""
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
    groups: dict[tuple[str, Path, str], list[Contour]] = defaultdict(list)
    for path in map(Path, paths):
        for mark in read_marks(path):
            sound = mark.sound
            if isinstance(sound, Contour) and sound.duration_s >= SHORTEST_S and sound.freq_hz.min() > 0:
                name = mark.label or (path.resolve().name if path.is_dir() else path.stem)
                groups[name.strip().lower(), path, mark.recording].append(sound)
    encounters: Encounters = defaultdict(list)
    for (name, *_), sounds in sorted(groups.items()):
        encounters[name].append(features_of(measure(sounds)))
    return encounters


def confusion(encounters: Encounters) -> dict[str, Counter[str]]:
    """What each species' whistles and encounters are called when their whole recording is left out of the fit."""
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
