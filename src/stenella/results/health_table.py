"""health.csv, which lists the faults of the audio, and the sentences that sum it up."""

from collections.abc import Iterable, Iterator

import pandas as pd

from stenella.phrases import counted, length, listed
from stenella.recordings.health import AudioFault
from stenella.recordings.timeline import Recording

_COLUMNS = ("recording", "hydrophone", "start_s", "end_s", "fault", "same_as", "high_hz")
_JOINED_WITHIN_S = {"clipped": 1.0}
_NEARLY_WHOLE_BAND = 0.95
_MOST_NAMED = 3
_SENTENCES = {
    "damaged": "The audio is damaged for {length} on {where}, which is not counted as effort.",
    "silent": "There is digital silence for {length} on {where}, which is not counted as effort.",
    "dead": "The channel is dead, with only the recorder's own noise, for {length} on {where}, which is not counted as "
    "effort.",
    "clipped": "The audio is clipped during {length} on {where}. Loud calls there gain false harmonics, and their "
    "levels are too low.",
    "duplicate": "One hydrophone seems to be on two channels for {length}: {where}. Its calls are heard twice, and "
    "delays between those channels mean nothing.",
    "low rate": "The sample rate cuts the band at {top} for {length} on {where}. Nothing higher can be found.",
}


def health_table(recording: Recording, faults: Iterable[AudioFault], high_hz: float) -> pd.DataFrame:
    """A row for each unbroken fault of a hydrophone. `high_hz` is the top of the band that was asked for."""
    names = recording.hydrophones
    found = [(*each[:4], None if each.twin is None else names[each.twin], None) for each in faults]
    rows: list[list] = []
    last: dict[tuple, list] = {}
    for hydrophone, start_s, end_s, *what in sorted([*found, *_low_rates(recording, high_hz)], key=lambda row: row[:3]):
        before = last.get(key := (hydrophone, *what))
        if before and start_s - before[3] <= _JOINED_WITHIN_S.get(what[0], 1e-6):
            before[3] = max(before[3], end_s)
        else:
            last[key] = [recording.name, names[hydrophone], start_s, end_s, *what]
            rows.append(last[key])
    return pd.DataFrame(rows, columns=_COLUMNS).astype(dict.fromkeys(("start_s", "end_s", "high_hz"), float))


def health_notes(table: pd.DataFrame) -> list[str]:
    """One sentence for each kind of fault in a health table, those that cost effort first."""
    notes = []
    for fault, sentence in _SENTENCES.items():
        if len(rows := table[table["fault"] == fault]):
            tops_khz = sorted(set(rows["high_hz"].dropna() / 1000))
            top = " to ".join(dict.fromkeys(f"{each:g}" for each in tops_khz[:1] + tops_khz[-1:])) + " kHz"
            total = length((rows["end_s"] - rows["start_s"]).sum())
            notes.append(sentence.format(length=total, where=_hydrophones(rows), top=top) + " See health.csv.")
    return notes


def _low_rates(recording: Recording, high_hz: float) -> Iterator[tuple]:
    for source in recording.sources:
        for stretch in source.stretches:
            if stretch.rate_hz / 2 < _NEARLY_WHOLE_BAND * high_hz:
                start_s, end_s = source.true_s(stretch.start_s), source.true_s(stretch.end_s)
                yield from ((each, start_s, end_s, "low rate", None, stretch.rate_hz / 2) for each in source.channels)


def _hydrophones(rows: pd.DataFrame) -> str:
    rows = rows.drop_duplicates(["recording", "hydrophone"])
    named = [
        f"hydrophone {row.hydrophone} of {row.recording}" + (f" repeats {row.same_as}" if pd.notna(row.same_as) else "")
        for row in rows.head(_MOST_NAMED).itertuples()
    ]
    if len(rows) > _MOST_NAMED:
        return f"{named[0]} and {counted(len(rows) - 1, 'other')}"
    return listed(named)
