"""Locate a run's delays in batches, so that a season needs no more memory than a day."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.pipeline.localization import Locations, locate_recordings
from stenella.results.csvtext import read_chunks
from stenella.site.geometry import Site

_MOST_DELAYS = 100_000  # locating takes about 1 kB for each
_CHUNK_ROWS = 20_000


def locate_folder(folder: Path, sites: Mapping[str, Site]) -> Locations:
    """Locate from delays.csv as it was written. A table of one batch gives what `stenella locate` gives."""
    found: dict[str, Locations] = {}
    waiting, last_track = set(sites), 0
    pinged = any(site.pinger_m is not None for site in sites.values())  # its pings may be far from the calls in time
    for delays, whistles, is_last in _batches(folder, np.inf if pinged else _MOST_DELAYS):
        present = {*delays["recording"].unique(), *whistles["recording"].unique(), *(waiting if is_last else ())}
        located = locate_recordings(delays, {name: site for name, site in sites.items() if name in present}, whistles)
        tracked = [table for table in located.tables.values() if "track" in table]
        for table in tracked:
            table["track"] += last_track
        last_track = int(np.fmax.reduce([table["track"].astype(float).max() for table in tracked], initial=last_track))
        placed = located.tables["hydrophones"]
        located.tables["hydrophones"] = placed[placed["recording"].isin(waiting)]
        waiting -= present
        found[f"Calls {delays['call'].min()} to {delays['call'].max()}"] = located
    parts = {name: [each.tables[name] for each in found.values()] for name in located.tables}
    return Locations(
        {name: pd.concat([part for part in each if len(part)] or each[:1]) for name, each in parts.items()},
        _labelled({label: each.notes for label, each in found.items()}),
        _labelled({label: each.faults for label, each in found.items()}),
    )


def _labelled(sentences: Mapping[str, list[str]]) -> list[str]:
    """Say which batch each sentence is about, unless it holds for all."""
    common = set.intersection(*map(set, sentences.values()))
    said = (text if text in common else f"{label}: {text}" for label, each in sentences.items() for text in each)
    return list(dict.fromkeys(said))


def _batches(folder: Path, most_delays: float) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, bool]]:
    """Yield delays, the whistles of the same calls, and whether they are the last."""
    chunks = read_chunks(folder / "delays.csv", _CHUNK_ROWS)
    rows = read_chunks(
        folder / "whistles.csv", _CHUNK_ROWS, usecols=["recording", "hydrophone", "call", "start_s", "kind"]
    )
    heard = (chunk[chunk["kind"] == "whistle"].drop(columns="kind") for chunk in rows)
    held, whistles = [next(chunks)], next(heard)
    for chunk in chunks:
        held.append(chunk)
        if sum(map(len, held)) <= most_delays:
            continue
        delays = pd.concat(held)
        last_call = _call_before_longest_silence(delays.iloc[len(delays) // 2 :])
        for more in heard:  # calls are in order only from span to span, so read on until a whole chunk is later
            whistles = pd.concat([whistles, more], ignore_index=True)
            if len(more) and more["call"].min() > last_call:
                break
        yield delays[delays["call"] <= last_call], whistles[whistles["call"] <= last_call], False
        held, whistles = [delays[delays["call"] > last_call]], whistles[whistles["call"] > last_call]
    yield pd.concat(held), pd.concat([whistles, *heard], ignore_index=True), True


def _call_before_longest_silence(delays: pd.DataFrame) -> int:
    """Tracks end where batches do, so the cut goes where they are likeliest to end anyway."""
    calls = delays.groupby("call")[["recording", "time_s"]].first()
    silence_s = -calls["time_s"].diff(-1).where(calls["recording"] == calls["recording"].shift(-1), -np.inf)
    return int(silence_s.index[silence_s.to_numpy()[:-1].argmax()])
