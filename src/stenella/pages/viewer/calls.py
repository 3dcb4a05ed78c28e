"""One call, seen on every hydrophone: aligned spectrograms, delay curves, hyperbolas and position."""

import contextlib
import math

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.pages.report import shapes
from stenella.pages.report.shapes import POSITION_COLUMNS, WHISTLE_COLUMNS, Json
from stenella.pages.spectrogram import Spectrogram, data_url, decibels
from stenella.pages.viewer.index import Index
from stenella.pages.viewer.reshaping import NOISE_FRAMES, channel_around
from stenella.records import Contour
from stenella.results.loading import StoredResults
from stenella.results.lookup import read_numbered
from stenella.results.map_lines import hyperbola

_MOST_LANES = 8
_COLUMNS = 300
_UNKNOWN_DELAY_FRAMES = 125  # how far to slide where the array does not say


def describe_call(index: Index, number: int | None, call: int | None) -> Json:
    """Describe the call of whistle `number`, as its hydrophone heard it, or else a call by its clearest contour."""
    results = index.traced
    number = number or index.call(call or 0)["whistle"]
    whistle = index.whistle(number) if number else _untraced(index, call or 0)
    recording, own, frame_s = whistle["recording"], whistle["hydrophone"], results.scale.frame_s
    calls = [] if whistle["call"] is None else [whistle["call"]]
    members = index.members(calls[0]) if calls else pd.DataFrame([whistle])
    delays = read_numbered(results.path("delays"), "call", calls)
    positions = results.positions[results.positions["call"].isin(calls)].dropna(subset=["x_m", "y_m"])
    contours = index.contours_of(members["whistle"])
    arrivals = _arrivals(delays, own)
    places_m = _places_m(results.hydrophones, recording, whistle["start_s"])
    speed_m_s = results.run.get("sound_speed_m_s")

    names = results.run["recordings"][recording]["hydrophones"]
    shown = sorted(names, key=lambda name: (name != own, name not in arrivals))[:_MOST_LANES]
    reach_s = _UNKNOWN_DELAY_FRAMES * frame_s
    if speed_m_s and own in places_m:
        reach_s = max(math.dist(places_m[name], places_m[own]) for name in places_m if name in shown) / speed_m_s
    reach_s = 1.1 * max(reach_s, 6 * frame_s, *(abs(each["delay_s"]) for each in arrivals.values()))
    lanes = []
    for name in filter(shown.__contains__, names):
        heard = shapes.records(members[members["hydrophone"] == name], WHISTLE_COLUMNS)
        lane = {"hydrophone": name, "series": names.index(name), "whistles": shapes.outlines(heard, contours, 1e-9)}
        lane |= arrivals.get(name, {}) | {"reach_s": reach_s}
        lane |= shapes.close_up(results, whistle, lane.get("delay_s", 0))
        with contextlib.suppress(StenellaError):  # the audio is gone, which the page says when it asks for tiles
            lane["image"] = picture(results, recording, lane)
            if len(names) > 1 and number in contours:
                lane["curve"] = _slide(results, recording, name, contours[number], reach_s)
        lanes.append(lane)

    chart = _chart(places_m, own, arrivals, positions, names, speed_m_s) if own in places_m and speed_m_s else None
    reasons = results.unplaced["reason"][results.unplaced["call"].isin(calls)] if len(results.unplaced) else ()
    bearings = results.bearings[results.bearings["call"].isin(calls)]
    return {
        "whistle": whistle | {"drawn": number in index.corrections.drawn},
        "lanes": lanes,
        "map": chart and chart | {"reason": next(iter(reasons), None)},
        "bearing": next(iter(shapes.records(bearings.dropna(subset="bearing_deg"))), None),
    }


def _untraced(index: Index, call: int) -> Json:
    """A call that is known only by its delays, in the shape of a row of whistles.csv."""
    row, delays = index.call(call), read_numbered(index.traced.path("delays"), "call", [call])
    hydrophone = delays["reference"].iloc[0] if len(delays) else index.traced.choose(row["recording"])[1]
    return dict.fromkeys(WHISTLE_COLUMNS) | row | {"hydrophone": hydrophone, "end_s": row["start_s"]}


def picture(results: StoredResults, recording: str, lane: Json, columns: int = _COLUMNS) -> str:
    """The spectrogram of a `shapes.close_up` on the lane's `hydrophone`, as a data URL."""
    sound = Spectrogram.of(results, recording, lane["hydrophone"], lane["band_hz"], rows_per_bin=2)
    margin_s = NOISE_FRAMES * results.scale.frame_s
    noise = sound.noise(lane["start_s"] - margin_s, lane["end_s"] + margin_s)
    return data_url(decibels(sound.power(lane["start_s"], lane["end_s"], columns), noise))


def _arrivals(delays: pd.DataFrame, own: str) -> dict[str, Json]:
    """Each hydrophone's delay after `own`, directly or else by way of other pairs."""
    pairs = shapes.records(delays, ("reference", "hydrophone", "delay_s", "sigma_s", "confidence"))
    pairs = [pair for pair in pairs if pair["delay_s"] is not None]
    pairs += [
        pair | {"reference": pair["hydrophone"], "hydrophone": pair["reference"], "delay_s": -pair["delay_s"]}
        for pair in pairs
    ]
    arrivals: dict[str, Json] = {own: {"delay_s": 0.0}}
    reached = [own]
    for name in reached:
        for pair in pairs:
            if pair["reference"] == name and pair["hydrophone"] not in arrivals:
                direct = {"sigma_s": pair["sigma_s"], "confidence": pair["confidence"]} if name == own else {}
                arrivals[pair["hydrophone"]] = {"delay_s": arrivals[name]["delay_s"] + pair["delay_s"]} | direct
                reached.append(pair["hydrophone"])
    return arrivals


def _places_m(hydrophones: pd.DataFrame, recording: str, time_s: float) -> dict[str, np.ndarray]:
    if hydrophones.empty:
        return {}
    own = hydrophones[hydrophones["recording"] == recording]
    return {
        str(name): np.array([np.interp(time_s, rows["time_s"].fillna(0), rows[axis]) for axis in ("x_m", "y_m", "z_m")])
        for name, rows in own.groupby("hydrophone", sort=False)
    }


def _slide(results: StoredResults, recording: str, hydrophone: str, contour: Contour, reach_s: float) -> Json:
    """The evidence for the contour on a hydrophone at each lag, as the search for its delay first sees it."""
    from stenella.delays.sliding import slide

    curve = slide(contour, channel_around(results, recording, hydrophone, contour, reach_s), -reach_s, reach_s)
    return {"lag_s": curve.lag_s.round(5), "score": curve.score.astype(float).round(1)}


def _chart(
    places_m: dict[str, np.ndarray],
    own: str,
    arrivals: dict[str, Json],
    positions: pd.DataFrame,
    names: list[str],
    speed_m_s: float,
) -> Json:
    """The map, with the hyperbolas at the likeliest position's height, or else at the hydrophones'."""
    everything_m = np.array(list(places_m.values()))
    z_m, reach_m = everything_m[:, 2].mean(), 60 * np.ptp(everything_m, axis=0).max() + 1
    if len(positions):
        best = positions.sort_values("weight").iloc[-1]
        z_m = z_m if pd.isna(best["z_m"]) else best["z_m"]
        reach_m = max(reach_m / 6, 4 * np.linalg.norm([best["x_m"], best["y_m"], z_m] - places_m[own]))
    curves = []
    for name in (name for name in names if name in arrivals and name != own):
        x_m, y_m = hyperbola(places_m[own], places_m[name], speed_m_s * arrivals[name]["delay_s"], z_m, reach_m).T
        curves.append({"series": names.index(name), "x_m": x_m.round(3), "y_m": y_m.round(3)})
    return {
        "hydrophones": [{"name": name, "x_m": [x_m], "y_m": [y_m]} for name, (x_m, y_m, _) in places_m.items()],
        "positions": shapes.records(positions, (*POSITION_COLUMNS, "z_m", "sigma_z_m")) if len(positions) else [],
        "curves": curves,
        "focus": [best["x_m"], best["y_m"]] if len(positions) else None,
    }
