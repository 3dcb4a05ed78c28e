"""The thesis's database (chapter 3): clips of one whistle in noise, with known delays."""

from stenella.thesis.datasets.opening import Dataset, DatasetSource, dataset, open_datasets
from stenella.thesis.datasets.recipes import RECIPES, Recipe
from stenella.thesis.datasets.segments import Example
from stenella.thesis.datasets.splits import Split

__all__ = ["RECIPES", "Dataset", "DatasetSource", "Example", "Recipe", "Split", "dataset", "open_datasets"]
