"""The report's spectrograms: one busy stretch on several hydrophones, and whistles across the range of confidence."""

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.pages.report import shapes
from stenella.pages.report.shapes import WHISTLE_COLUMNS, Json
from stenella.pages.report.tally import WhistleTally
from stenella.pages.spectrogram import Spectrogram, data_url, decibels
from stenella.results.loading import StoredResults
from stenella.results.lookup import read_numbered

_EXAMPLES = 12
_LANES = 4
_SCENE_FRAMES = 750  # 6 s for dolphins
_SCENE_COLUMNS, _EXAMPLE_COLUMNS = 1200, 260
_SCENE_REACH, _EXAMPLE_REACH = 2000, 200  # whistles are numbered in order of time, so neighbours have near numbers
_MOST_OUTLINES = 300  # in one picture


def pictures(results: StoredResults, tally: WhistleTally, earlier: Json) -> tuple[Json | None, list[Json], list[str]]:
    """Return the scene, the gallery, and what kept any sound from being shown.

    Where the audio is no longer at hand, as when its disk is unplugged, the `earlier` report's images are kept.
    """
    if not (tally.whistles.total or tally.machines.total or len(results.effort)):
        return None, [], []
    sample = tally.whistles.rows if tally.whistles.total else tally.machines.rows
    lanes = _scene(results, tally, sample)
    gallery = [_around(results, whistle) for whistle in _examples(tally)]
    near = [
        n for each in lanes[:1] + gallery for n in range(each["near"] - each["reach"], each["near"] + each["reach"])
    ]
    path = results.path("whistles")
    nearby = read_numbered(path, "whistle", near, usecols=WHISTLE_COLUMNS) if tally.rows else results.whistles
    recording, hydrophone, start_s, end_s = (
        nearby[name].to_numpy() for name in ("recording", "hydrophone", "start_s", "end_s")
    )
    inside = []
    for each in lanes + gallery:
        rows = np.flatnonzero((start_s < each["end_s"]) & (end_s > each["start_s"]))
        rows = rows[(recording[rows] == each["recording"]) & (hydrophone[rows] == each["hydrophone"])]
        inside.append(rows[:_MOST_OUTLINES])
    shown = np.unique(np.concatenate(inside))
    whistles = dict(zip(shown, shapes.records(nearby.iloc[shown]), strict=True))
    contours = results.contours_of(whistle["whistle"] for whistle in whistles.values()) if whistles else {}
    problems: list[str] = []
    drawn = [*(earlier.get("scene") or {}).get("pictures", ()), *earlier.get("gallery", ())]
    images = {_key(picture): picture.get("image") for picture in drawn}
    for each, rows in zip(lanes + gallery, inside, strict=True):
        step_s = 2 * (each["end_s"] - each["start_s"]) / each["columns"]
        each["whistles"] = shapes.outlines([whistles[row] for row in rows], contours, step_s)
        if len(results.timeline):
            try:
                each["image"] = _image(results, each)
            except StenellaError as error:
                each["image"] = images.get(_key(each))
                problems = problems if each["image"] else [f"Some spectrograms could not be drawn. {error}"]
    return {"recording": lanes[0]["recording"], "pictures": lanes}, gallery, problems


def _key(picture: Json) -> tuple[object, ...]:
    return picture["recording"], picture["hydrophone"], picture["start_s"], picture["end_s"], *picture["band_hz"]


def _image(results: StoredResults, picture: Json) -> str:
    sound = Spectrogram.of(results, picture["recording"], picture["hydrophone"], picture["band_hz"])
    return data_url(decibels(sound.power(picture["start_s"], picture["end_s"], picture["columns"])))


def _scene(results: StoredResults, tally: WhistleTally, sample: pd.DataFrame) -> list[Json]:
    """The stretch with most long, clear whistles, or with no whistles the first that was analysed."""
    length_s = _SCENE_FRAMES * results.scale.frame_s
    if len(sample):
        recordings = pd.factorize(sample["recording"])[0]
        starts_s = sample["start_s"].to_numpy()
        offsets_s = starts_s + recordings * (np.ptp(starts_s) + length_s)  # the recordings, end to end
        order = np.argsort(offsets_s)
        clarity = sample["confidence"].fillna(1) * sample["snr_db"].fillna(1).clip(1, 20)
        merit = np.append(0, np.cumsum(((sample["end_s"] - starts_s) ** 2 * clarity).to_numpy(float)[order]))
        reach = np.searchsorted(offsets_s[order], offsets_s[order] + 0.85 * length_s)
        first = sample.iloc[order[np.argmax(merit[reach] - merit[:-1])]]
    else:
        first = results.effort.iloc[0]
    recording, start_s = first["recording"], first["start_s"] - 0.04 * length_s
    effort = results.effort
    around = effort[(effort["recording"] == recording) & (effort["end_s"] > first["start_s"])]
    around = around[around["start_s"] <= first["start_s"] + results.scale.frame_s]
    if len(around):
        start_s = max(min(start_s, around["end_s"].max() - length_s), around["start_s"].min())
        length_s = min(length_s, around["end_s"].max() - start_s)
    names = results.run["recordings"][recording]["hydrophones"]
    names = names if len(results.timeline) else [name for name in names if tally.by_hydrophone[name]] or names
    chosen = sorted(names, key=lambda name: (name != first["hydrophone"], -tally.by_hydrophone[name]))[:_LANES]
    columns = min(_SCENE_COLUMNS if len(chosen) == 1 else _SCENE_COLUMNS * 2 // 3, 4 * length_s / results.scale.frame_s)
    common = {"recording": recording, "start_s": start_s, "end_s": start_s + length_s, "columns": int(columns) + 1}
    common["band_hz"] = (0.0, float(np.fmin(shapes.usual_top_hz(sample), results.highest_hz(recording))))
    common |= {"near": int(first.get("whistle", 0)), "reach": _SCENE_REACH}
    return [common | {"hydrophone": name} for name in names if name in chosen]


def _examples(tally: WhistleTally) -> list[Json]:
    """Whistles at even steps of confidence, surest first, then machines."""
    machines = shapes.records(tally.machines.rows, WHISTLE_COLUMNS) if tally.machines.total else []
    if not tally.whistles.total:
        return machines
    sample = tally.whistles.rows
    confidence = np.nan_to_num(sample["confidence"].to_numpy(float), nan=1)
    jitter = np.random.default_rng(0).uniform(0, 0.01, len(sample))
    rows: list[int] = []
    for wanted in np.linspace(confidence.max(), confidence.min(), min(_EXAMPLES - len(machines), len(sample))):
        distance = np.abs(confidence - wanted) + jitter
        distance[rows] = np.inf
        rows.append(int(distance.argmin()))
    return shapes.records(sample.iloc[sorted(rows, key=lambda row: -confidence[row])], WHISTLE_COLUMNS) + machines


def _around(results: StoredResults, whistle: Json) -> Json:
    sizes = {"at_s": whistle["start_s"], "columns": _EXAMPLE_COLUMNS, "reach": _EXAMPLE_REACH}
    return whistle | shapes.close_up(results, whistle) | sizes | {"near": whistle["whistle"]}
