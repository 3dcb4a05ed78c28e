"""The times at which calls reached hydrophones, and helpers for records that hold a column in each field."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

Columns = TypeVar("Columns", bound=Any)


def take(record: Columns, rows: np.ndarray) -> Columns:
    """Return these rows of every field."""
    return type(record)(*(getattr(record, column.name)[rows] for column in fields(record)))


def concatenate(parts: Sequence[Columns]) -> Columns:
    columns = fields(parts[0])
    return type(parts[0])(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in columns))


def best_in_each(group: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Return the index of the highest score in each group, in order of group."""
    order = np.lexsort((-score, group))
    return order[np.diff(group[order], prepend=-1) != 0]


@dataclass(frozen=True)
class Arrivals:
    """A row for each time of arrival, with each call's rows together and in order of call."""

    call_s: np.ndarray  # (call,) the time from which each call's arrivals count
    call: np.ndarray
    hydrophone: np.ndarray
    after_s: np.ndarray
    variance: np.ndarray  # of the timing alone, in s²
    component: np.ndarray  # only arrivals of a call that share this number have a known time difference
    echo_m: np.ndarray | None = None  # (call, 2) the z that each call's echoes give, and its sigma; or NaN

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.call, minlength=len(self.call_s))

    @cached_property
    def tdoa_counts(self) -> np.ndarray:
        """The number of independent time differences of arrival (TDOAs) in each call."""
        width = self.component.max(initial=0) + 1
        components = np.unique(self.call * width + self.component) // width
        return self.counts - np.bincount(components, minlength=len(self.call_s))

    @property
    def connected(self) -> np.ndarray:
        return self.tdoa_counts == self.counts - 1

    @property
    def time_s(self) -> np.ndarray:
        return self.call_s[self.call] + self.after_s

    def mean(self, values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Return each call's mean of a value of its rows, or NaN for a call with none."""
        weights = weights * np.ones(len(self.call))
        total, weight = (np.bincount(self.call, part, len(self.call_s)) for part in (values * weights, weights))
        return total / np.where(weight > 0, weight, np.nan)

    def sample(self, among: np.ndarray, most: int) -> "Arrivals":
        """Return up to `most` of the marked calls, evenly spread."""
        calls = np.flatnonzero(among)
        return self.of_calls(calls[:: len(calls) // most + 1])[0]

    def where(self, keep: np.ndarray) -> "Arrivals":
        """Return the same calls with only these rows."""
        return replace(self, **{column.name: getattr(self, column.name)[keep] for column in fields(self)[1:-1]})

    def of_calls(self, calls: np.ndarray) -> tuple["Arrivals", np.ndarray]:
        """Return these calls, which may repeat, numbered afresh; and the row from which each arrival came."""
        counts = self.counts[calls]
        call = np.repeat(np.arange(len(calls)), counts)
        rows = (np.searchsorted(self.call, calls) - np.cumsum(counts) + counts)[call] + np.arange(len(call))
        echo_m = None if self.echo_m is None else self.echo_m[calls]
        return replace(self.where(rows), call_s=self.call_s[calls], call=call, echo_m=echo_m), rows

    def without_each(self, calls: np.ndarray) -> tuple["Arrivals", np.ndarray, np.ndarray]:
        """Return what `of_calls` does for these calls without each arrival in turn, and that arrival's row."""
        dropped = self.of_calls(calls)[1]
        copies, rows = self.of_calls(self.call[dropped])
        kept = rows != dropped[copies.call]
        return copies.where(kept), rows[kept], dropped
