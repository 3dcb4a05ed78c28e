"""The thesis's database (chapter 3): clips of one whistle in noise, with known delays."""

from stenella.datasets.opening import Dataset, Source, dataset, open_datasets
from stenella.datasets.recipes import RECIPES, Recipe
from stenella.datasets.segments import Example
from stenella.datasets.splits import Split

__all__ = ["RECIPES", "Dataset", "Example", "Recipe", "Source", "Split", "dataset", "open_datasets"]
