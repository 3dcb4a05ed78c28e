"""Fit a species model to one set of contours, and name the encounters of another.

    python benchmarks/catalog_species.py TRAIN TEST

Each is a folder with a folder of contours for each species.
"""

import sys
from collections import Counter
from pathlib import Path

from stenella.ecology.species_model import SpeciesModel
from stenella.ecology.species_training import confusion, read_encounters


def main(*folders):
    train, test = (read_encounters([each for each in sorted(folder.iterdir()) if each.is_dir()]) for folder in folders)
    print("Whistles in each encounter:", {name: list(map(len, each)) for name, each in train.items()})
    print("Each left out in turn:", *confusion(train).items(), sep="\n  ")
    model = SpeciesModel.fit(train)
    for name, encounters in test.items():
        for features in encounters:
            (species,), (confidence,) = model.name(features.mean(axis=0, keepdims=True), len(features))
            print(f"{name}: {species} ({confidence:.2f}); whistles {dict(Counter(model.name(features)[0]))}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
