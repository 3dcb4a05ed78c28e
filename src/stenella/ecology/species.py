"""Species models as files, and their answers as tables of a results folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stenella.ecology.species_model import SHORTEST_S, SpeciesModel, features_of
from stenella.errors import StenellaError
from stenella.results.csvtext import read_csv
from stenella.results.folder import replacing, write_csv
from stenella.whistles import MEASUREMENTS

MODEL_FORMAT = 1
TABLES = {
    "species": ("recording", "whistle", "encounter", "species", "confidence"),
    "encounters": ("recording", "encounter", "start_s", "end_s", "whistles", "species", "confidence"),
}
_SILENCE_S = 600.0  # this long without a whistle ends an encounter
_ARRAYS = ("means", "within", "between")


def save_model(path: Path, model: SpeciesModel, recipe: Mapping[str, Any]) -> None:
    stored = {"format": MODEL_FORMAT, "model": "species", **recipe, "names": model.names}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(json.dumps(stored | {name: getattr(model, name).tolist() for name in _ARRAYS}).encode())


def read_model(path: Path) -> SpeciesModel:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= MODEL_FORMAT:
            return SpeciesModel(stored["names"], *(np.array(stored[name], float) for name in _ARRAYS))
    except (OSError, ValueError, KeyError, TypeError):
        raise StenellaError(f"{path} is not a species model. Make one with `stenella train species`.") from None
    raise StenellaError(f"{path} is a species model from a newer stenella. Upgrade to use it.")


def write_species(folder: Path, model: SpeciesModel) -> pd.DataFrame:
    """Name each whistle of the folder's whistles.csv, but for harmonics, and each encounter. Returns the encounters."""
    columns = ["recording", "whistle", "kind", "harmonic_of", "start_s", "end_s", "low_hz", "high_hz", *MEASUREMENTS]
    table = read_csv(folder / "whistles.csv", usecols=columns)
    table = table[(table["kind"] == "whistle") & table["harmonic_of"].isna() & (table["duration_s"] >= SHORTEST_S)]
    table = table.sort_values(["recording", "start_s"], kind="stable")
    encounter = (~(table.groupby("recording")["start_s"].diff() < _SILENCE_S)).cumsum().to_numpy()
    features = features_of(table)
    species, confidence = model.name(features)
    table = table.assign(encounter=encounter, species=species, confidence=confidence)
    rows = []
    for number, members in table.groupby("encounter").indices.items():
        (name,), (chance,) = model.name(features[members].mean(axis=0, keepdims=True), len(members))
        part = table.iloc[members]
        span_s = part["start_s"].min(), part["end_s"].max()
        rows.append((part["recording"].iloc[0], number, *span_s, len(part), name, chance))
    encounters = pd.DataFrame(rows, columns=TABLES["encounters"])
    write_csv(folder / "species.csv", table.sort_values("whistle")[list(TABLES["species"])])
    write_csv(folder / "encounters.csv", encounters)
    return encounters
