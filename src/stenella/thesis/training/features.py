"""A split's examples as a network's inputs. Each is rendered when first drawn, and kept on disk for the next time."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from stenella.thesis.datasets import Split
from stenella.thesis.estimators.coherence import PrintGrid, coherence_print
from stenella.thesis.estimators.learned import polar_spectrograms


class Batch(NamedTuple):
    features: np.ndarray
    delays_s: np.ndarray  # NaN where the channels hold different whistles


class Features:
    """Every pair of channels in the first `count` examples: as prints on a grid, or spectrograms of a shape.

    One pair in `unrelated_every` takes its second channel from the next example. The thesis has no such pairs, but a
    softmax that has never seen one makes a poor presence detector.
    """

    def __init__(
        self,
        split: Split,
        count: int,
        form: PrintGrid | tuple[int, int],
        max_delay_s: float,
        unrelated_every: int,
        scratch: Path,
    ) -> None:
        grid, self._shape = (form, (0, 0)) if isinstance(form, PrintGrid) else (None, form)
        self._split, self._grid, self._max_delay_s, self._unrelated_every = split, grid, max_delay_s, unrelated_every
        self._pairs = len(split[0].delays_s)
        # A print is kept twice as wide as the network's, and centred on its delay, to be cut at any other.
        self._reach = grid.reach(max_delay_s) if grid else 0
        shape = (4 * self._reach + 1, grid.bands) if grid else (2, 2, *self._shape)
        self._delays_s = np.zeros(min(count, len(split)) * self._pairs)
        self._rendered = np.zeros(len(self), bool)
        with tempfile.TemporaryFile(dir=scratch) as file:
            self._kept = np.memmap(file, np.float16, "w+", shape=(len(self), *shape))

    def __len__(self) -> int:
        return len(self._delays_s)

    def as_made(self, items: np.ndarray) -> Batch:
        """These pairs, just as an estimator would see them."""
        self._render(items)
        if not self._grid:
            return Batch(self._kept[items].astype(np.float32), self._delays_s[items])
        return self._cut(items, self._steps(self._delays_s[items]))

    def draw(self, rng: np.random.Generator, size: int, *, flips: bool = False) -> Batch:
        """A random batch. Each print is reused at a new delay and pitch, which costs far less than a new example.

        `flips` adds the thesis's two reflections (section 4.2.6.1).
        """
        items = rng.integers(len(self), size=size)
        if not self._grid:
            return self.as_made(items)
        self._render(items)
        prints, delays_s = self._cut(items, self._steps(rng.uniform(-self._max_delay_s, self._max_delay_s, size)))
        for at in range(size):
            prints[at] = np.roll(prints[at], rng.integers(self._grid.bands) * (rng.random() < 0.5), axis=1)
        if flips:
            along_lags, along_bands = rng.random((2, size)) < 0.5
            prints[along_lags], delays_s[along_lags] = prints[along_lags, ::-1], -delays_s[along_lags]
            prints[along_bands] = prints[along_bands, :, ::-1]
        return Batch(prints, delays_s)

    def _steps(self, delays_s: np.ndarray) -> np.ndarray:
        assert self._grid
        return np.round(np.nan_to_num(delays_s) * 1e3 / self._grid.lag_ms).astype(int)

    def _cut(self, items: np.ndarray, steps: np.ndarray) -> Batch:
        """The windows of these prints in which their delays lie at the given steps from the middle."""
        assert self._grid
        rows = (self._reach - steps)[:, None] + np.arange(2 * self._reach + 1)
        delays_s = self._delays_s[items] + (steps - self._steps(self._delays_s[items])) * self._grid.lag_ms / 1e3
        return Batch(self._kept[items[:, None], rows].astype(np.float32), delays_s)

    def _render(self, items: np.ndarray) -> None:
        if len(missing := np.unique(items[~self._rendered[items]])):
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:
                list(threads.map(self._render_one, missing))

    def _render_one(self, item: int) -> None:
        number, pair = divmod(int(item), self._pairs)
        example = self._split[number]
        audio, delay_s = example.pairs()[pair]
        if item % self._unrelated_every == self._unrelated_every - 1:
            audio[1], delay_s = np.resize(self._split[(number + 1) % len(self._split)].audio[1], len(audio[1])), np.nan
        if self._grid:
            first = self._reach + int(self._steps(np.array(delay_s)))
            wide = coherence_print(audio, example.rate_hz, 3 * self._reach, self._grid)
            self._kept[item] = np.minimum(wide[first : first + 4 * self._reach + 1], np.finfo(np.float16).max)
        else:
            self._kept[item] = polar_spectrograms(audio, example.rate_hz, *self._shape)
        self._delays_s[item], self._rendered[item] = delay_s, True
