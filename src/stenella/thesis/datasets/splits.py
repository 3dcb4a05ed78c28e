"""A data set made on the fly: each example follows from the seed, the split and its number."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stenella.errors import StenellaError
from stenella.thesis.datasets.noises import in_split
from stenella.thesis.datasets.recipes import SPLITS, Recipe
from stenella.thesis.datasets.segments import LONGEST_WHOLE_S, Example, make_example
from stenella.thesis.datasets.whistles import Whistle
from stenella.training.noise import NoiseRecording


@dataclass(frozen=True, slots=True)
class Split:
    """Examples that are made or read one at a time, as they are asked for."""

    count: int
    example: Callable[[int], Example]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> Example:
        return self.example(range(self.count)[number])

    def __iter__(self) -> Iterator[Example]:
        return map(self.example, range(self.count))


@dataclass(frozen=True, slots=True)
class MadeDataset:
    name: str
    recipe: Recipe
    whistles: Sequence[Whistle]
    noises: Sequence[NoiseRecording]
    seed: int = 0

    @property
    def max_delay_s(self) -> float:
        return self.recipe.max_delay_s

    @property
    def bins(self) -> int:
        return self.recipe.bins

    def split(self, name: str) -> Split:
        """One of `SPLITS`; or `all`, which draws on every whistle and noise, to test models trained on others."""
        check_split(name)
        whistles = [whistle for whistle in self._suitable() if name in ("all", whistle.split)]
        noises = self.noises if name == "all" else in_split(self.noises, name)
        count = sum(self.recipe.examples) if name == "all" else self.recipe.examples[SPLITS.index(name)]
        if count and not whistles:
            raise StenellaError(
                f"The {name} split gets none of the {len(self._suitable())} whistles that suit this data set. Give "
                "more contours, add --synthetic ones, or allow whistles of over 1 s with --limit-cases."
            )
        stream = (*SPLITS, "all").index(name)
        return Split(
            count,
            lambda at: make_example(self.recipe, whistles, noises, np.random.default_rng([self.seed, stream, at])),
        )

    def describe(self) -> dict[str, Any]:
        """What the examples were made from, for a stored data set's or a model's record."""
        whistles = self._suitable()
        return {
            "name": self.name,
            "recipe": self.recipe.model_dump(),
            "seed": self.seed,
            "whistles": len(whistles),
            "contours": sorted({whistle.name.rpartition("#")[0] for whistle in whistles}),
            "noise": sorted({noise.name.partition("#")[0] for noise in self.noises}),
        }

    def _suitable(self) -> list[Whistle]:
        species = self.recipe.species and self.recipe.species.lower()
        chosen = [whistle for whistle in self.whistles if whistle.species == species] or self.whistles
        any_length = self.recipe.limit_cases or self.recipe.waveform == "varied"
        return [whistle for whistle in chosen if any_length or whistle.duration_s <= LONGEST_WHOLE_S]


def check_split(name: str) -> None:
    if name not in (*SPLITS, "all"):
        raise StenellaError(f"There is no split {name!r}. Choose from {', '.join(SPLITS)} and all.")
