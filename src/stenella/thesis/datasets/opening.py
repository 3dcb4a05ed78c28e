"""From the names and files that a user gives to data sets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stenella.errors import StenellaError
from stenella.recordings import find_audio
from stenella.recordings.search import Paths, listed
from stenella.thesis.datasets.noises import synthetic_noises
from stenella.thesis.datasets.recipes import RECIPES, changed
from stenella.thesis.datasets.splits import MadeDataset
from stenella.thesis.datasets.stored import StoredDataset, read_dataset, write_dataset
from stenella.thesis.datasets.whistles import CONTOUR_SUFFIXES, read_whistles, synthetic_whistles
from stenella.training.noise import read_noises

Dataset = MadeDataset | StoredDataset
DatasetSource = str | int | Path  # a recipe's name, a stored data set's folder, or a table of clips

_SYNTHETIC_WHISTLES, _MOST_SYNTHETIC = 1500, 1_000_000


def dataset(
    source: DatasetSource = "1",
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Dataset:
    """Return a data set of clips with known delays, and write it to the folder `output` if one is given.

    `source` is a recipe (1 to 5, as in the thesis, or `varied`) or a stored data set; `options` are those of
    `open_datasets`. `dataset(2).split("test")[0]` is an `Example`.
    """
    [found] = open_datasets([source], **options)
    if output is None:
        return found
    if not isinstance(found, MadeDataset):
        raise StenellaError(f"{source} is already on disk. Name a recipe: {', '.join(RECIPES)}.")
    write_dataset(found, Path(output), overwrite=overwrite, progress=progress)
    return read_dataset(Path(output), {})


def open_datasets(
    sources: Sequence[DatasetSource | Dataset],
    *,
    contours: Paths = (),
    audio: Paths = (),
    noise: Paths = (),
    synthetic: int | None = None,
    seed: int = 0,
    **changes: Any,
) -> list[Dataset]:
    """Open data sets. Those made from recipes share their whistles and noise.

    `contours` are silbido or CSV files, `audio` the recordings that they were traced on, and `noise` recordings
    without whistles; each may be a folder. The simulator stands in for contours or noise that are not given, and
    `synthetic` adds that many of its whistles. `changes` replace fields of `Recipe`.
    """
    names = [None if isinstance(source, Path | Dataset) else str(source).lower() for source in sources]
    recipes = {name: changed(RECIPES[name], changes) for name in names if name in RECIPES}
    if seed < 0 or not 0 <= (synthetic or 0) <= _MOST_SYNTHETIC:
        raise StenellaError(f"--seed cannot be negative, and --synthetic is 0 to {_MOST_SYNTHETIC:,}.")
    if not recipes and (contours or audio or noise or synthetic):
        raise StenellaError("Contours and noise serve only recipes. A data set that is already made has its own.")
    if recipes:
        whistles = read_whistles(_contour_files(listed(contours)), _audio_files(audio))
        whistles += synthetic_whistles(_SYNTHETIC_WHISTLES * (not contours) if synthetic is None else synthetic)
        noises = read_noises(_audio_files(noise)) if noise else synthetic_noises()
        if (species := changes.get("species")) and not any(whistle.species == species.lower() for whistle in whistles):
            raise StenellaError(f"No contour file is in a folder named {species!r}, which is how species are told.")
    opened: list[Dataset] = []
    for source, name in zip(sources, names, strict=True):
        if isinstance(source, Dataset):
            if changes:
                raise StenellaError(f"Data set {source.name} is already made; give its options to `dataset`.")
            opened.append(source)
        elif name is not None and name in recipes:
            opened.append(MadeDataset(name, recipes[name], whistles, noises, seed))
        elif Path(str(source)).exists():
            opened.append(read_dataset(Path(str(source)), changes))
        else:
            raise StenellaError(f"{source} is neither a recipe ({', '.join(RECIPES)}) nor a stored data set.")
    return opened


def _audio_files(paths: Paths) -> list[Path]:
    return find_audio(listed(paths)) if paths else []


def _contour_files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = sorted(file for file in path.rglob("[!.]*") if file.name.lower().endswith(CONTOUR_SUFFIXES))
        if not inside and not path.is_file():
            raise StenellaError(f"There are no contour files ({', '.join(CONTOUR_SUFFIXES)}) at {path}.")
        traced = [file for file in inside if file.name == "contours.csv"]  # in results, among other tables
        files += [file for file in inside if file in traced or not (file.parent / "run.json").exists()] or [path]
    return list(dict.fromkeys(files))
