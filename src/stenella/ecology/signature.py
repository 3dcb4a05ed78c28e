"""Which call types are signature whistles, by when their whistles come.

This is the SIGID rule of Janik, King, Sayigh and Wells (2013), "Identifying signature whistles from recordings of
groups of unrestrained bottlenose dolphins (Tursiops truncatus)". It was made for that species.
"""

import numpy as np
import pandas as pd

_BOUT_GAP_S = (1.0, 10.0)  # from the end of one whistle to the start of the next of its type
_LEAST_SHARE, _FEWEST_WHISTLES = 0.75, 4


def signature_types(calls: pd.DataFrame) -> set[str]:
    """Return the types that pass the rule. `calls` needs `type`, `encounter`, `kind`, `start_s` and `end_s`.

    A type's whistles in an encounter are taken in order. It passes if at some point there have been four or more, and
    75% of them lay 1 to 10 s from the one before or the one after.
    """
    whistles = calls[calls["kind"] == "whistle"].sort_values("start_s")
    times_s, found = whistles[["start_s", "end_s"]].to_numpy(float), set()
    for (name, _), rows in whistles.groupby(["type", "encounter"]).indices.items():
        gaps_s = times_s[rows[1:], 0] - times_s[rows[:-1], 1]
        follows = np.append(False, (gaps_s >= _BOUT_GAP_S[0]) & (gaps_s <= _BOUT_GAP_S[1]))
        opens = np.append(False, follows[1:] & ~follows[:-1])  # the second of a bout also brings in the first
        so_far = np.arange(1, len(rows) + 1)
        if np.any((so_far >= _FEWEST_WHISTLES) & (follows.cumsum() + opens.cumsum() >= _LEAST_SHARE * so_far)):
            found.add(name)
    return found
