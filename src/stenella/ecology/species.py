"""Species models as files, and their answers as tables of a results folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stenella.ecology.encounters import GAP_S, encounter_table, number_encounters
from stenella.ecology.species_model import SHORTEST_S, UNKNOWN, SpeciesModel, features_of
from stenella.errors import StenellaError
from stenella.results.activity import counted
from stenella.results.calls import standing
from stenella.results.folder import replacing, write_csv
from stenella.results.loading import StoredResults
from stenella.results.lookup import rows_by
from stenella.whistles import MEASUREMENTS

MODEL_FORMAT = 1
_SPECIES_COLUMNS = ("recording", "whistle", "encounter", "species", "confidence", "call")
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


def write_species(folder: Path, model: SpeciesModel, gap_s: float = GAP_S) -> pd.DataFrame:
    """Write species.csv and encounters.csv, and return the encounters. Each call speaks once for its encounter."""
    results = StoredResults(folder, being_written=True)
    calls = standing(results.calls)
    calls = calls.assign(encounter=number_encounters(calls, results.effort, gap_s))
    columns = ["recording", "whistle", "call", "kind", "harmonic_of", "part_of", "verdict", "low_hz", "high_hz"]
    table = counted(results.read("whistles", [*columns, *MEASUREMENTS]))
    table = table[(table["kind"] == "whistle") & (table["duration_s"] >= SHORTEST_S)]
    table = table.assign(encounter=table["call"].map(calls.set_index("call")["encounter"]))
    features = features_of(table)
    species, confidence = model.name(features)
    write_csv(folder / "species.csv", table.assign(species=species, confidence=confidence)[list(_SPECIES_COLUMNS)])

    encounters = encounter_table(calls, {name: results.origin(name) for name in results.run["recordings"]})
    clearest = table["whistle"].isin(calls["whistle"].dropna()).to_numpy()
    members, features, rows = rows_by(table[clearest], "encounter"), features[clearest], []
    for number in encounters["encounter"]:
        own = features[members.get(number, [])]
        named = model.name(own.mean(axis=0, keepdims=True), len(own)) if len(own) else ([UNKNOWN], [np.nan])
        rows.append((len(own), named[0][0], named[1][0]))
    encounters = encounters.join(pd.DataFrame(rows, columns=["whistles", "species", "confidence"]))
    write_csv(folder / "encounters.csv", encounters)
    return encounters
