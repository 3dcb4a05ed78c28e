"""Rough arrivals on recorders whose clocks may be minutes apart, from the shapes of their contours alone.

Pieces of the clearest contours are looked up among all those of the other hydrophones, as in audio fingerprinting
(Wang 2003). An animal repeats its whistles, so most matches are false, but only the true ones agree on a lag to within
the time that sound takes between the two hydrophones.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from stenella.calls.traces import DOPPLER
from stenella.records import Contour
from stenella.settings.tracing import Scale
from stenella.site.geometry import Site

_PIECE_HOPS, _PIECE_STRIDE = 36, 6  # a piece is 144 ms of a dolphin's whistle, sampled at 7 points
_QUERY_STRIDE = 9  # hops between the pieces that are looked up
_WITHIN_BINS = 0.5  # two tracings of one sound, beside the Doppler shift
_LEAST_SWEEP = 3.0  # in such tolerances; a flatter piece matches at any lag
_SEEDS = 40  # on each hydrophone
_LEAST_VOTES, _LEAD = 2.5, 2.0  # of the best lag, and over the next
_SLACK_HOPS, _FASTEST_DRIFT = 5, 60e-6


def match_contours(contours: Sequence[Sequence[Contour]], site: Site, scale: Scale) -> pd.DataFrame:
    """Return the call, hydrophone and time_s of each arrival, given each hydrophone's contours in one stretch of time.

    Each arrival's time is by its own recorder's clock, and is good to about a hop.
    """
    heard = [(hydrophone, each) for hydrophone, own in enumerate(contours) for each in own if _is_usable(each)]
    pieces, number, time_s, is_query = _pieces([contour for _, contour in heard], scale)
    if not len(pieces):
        return pd.DataFrame({"call": [], "hydrophone": [], "time_s": []})
    hydrophone = np.array([one for one, _ in heard])
    snr_db = [0.0 if contour.snr_db is None else contour.snr_db.mean() for _, contour in heard]
    clearness = np.bincount(number, minlength=len(heard)) * snr_db
    tree, parts = KDTree(pieces, balanced_tree=False), []
    for one in np.unique(hydrophone):
        seeds = np.flatnonzero(hydrophone == one)[np.argsort(-clearness[hydrophone == one])[:_SEEDS]]
        queries = np.flatnonzero(is_query & np.isin(number, seeds))
        near = KDTree(pieces[queries]).sparse_distance_matrix(tree, 1, p=np.inf, output_type="ndarray")
        near = np.sort(near[hydrophone[number[near["j"]]] != one], order="v")
        asked, found = queries[near["i"]], near["j"]
        hits = pd.DataFrame({"seed": number[asked], "other": number[found], "piece": asked})
        hits = hits.assign(lag_s=time_s[found] - time_s[asked]).drop_duplicates(["piece", "other"])
        parts.append(hits.groupby(["seed", "other"], as_index=False)["lag_s"].agg(lag_s="median", pieces="size"))
    matches = pd.concat(parts, ignore_index=True)
    asked = np.bincount(number[is_query], minlength=len(heard))
    matches = matches[matches["pieces"] >= np.maximum(2, 0.3 * asked[matches["seed"]])]
    matches = matches.assign(reference=hydrophone[matches["seed"]], hydrophone=hydrophone[matches["other"]])
    matches = matches[_agreeing(matches, site, _SLACK_HOPS * scale.hop_s + _FASTEST_DRIFT * np.ptp(time_s), time_s[0])]
    matches = matches.sort_values("pieces", ascending=False, kind="stable").drop_duplicates(["seed", "hydrophone"])

    rows, used = [], set[int]()
    for seed, own in sorted(matches.groupby("seed").indices.items(), key=lambda item: -len(item[1])):
        match, (one, contour) = matches.iloc[own], heard[seed]
        if seed not in used and used.isdisjoint(match["other"]):
            used.update([seed, *match["other"]])
            middle_s = (contour.start_s + contour.end_s) / 2
            lags = [(one, 0.0), *zip(match["hydrophone"], match["lag_s"], strict=True)]
            rows += [(seed, other, middle_s + lag_s) for other, lag_s in lags]
    return pd.DataFrame(rows, columns=["call", "hydrophone", "time_s"])


def _is_usable(contour: Contour) -> bool:
    """A machine's sounds are all alike, and a harmonic adds nothing to its fundamental."""
    return (
        contour.kind != "machine" and contour.harmonic_of is None and len(contour.time_s) > _PIECE_HOPS + _QUERY_STRIDE
    )


def _pieces(contours: list[Contour], scale: Scale) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each piece's frequencies in units of their tolerance, its contour, its time, and whether to query it."""
    parts = [(np.zeros((0, _PIECE_HOPS // _PIECE_STRIDE + 1)), np.zeros(0, int), np.zeros(0), np.zeros(0, bool))]
    for number, contour in enumerate(contours):
        pitch = np.log1p(DOPPLER * contour.freq_hz.astype(float) * scale.frame_s / _WITHIN_BINS) / DOPPLER
        windows = sliding_window_view(pitch, _PIECE_HOPS + 1)[:, ::_PIECE_STRIDE]
        first = np.flatnonzero(np.ptp(windows, axis=1) > _LEAST_SWEEP)
        parts.append((windows[first], np.full(len(first), number), contour.time_s[first], first % _QUERY_STRIDE == 0))
    pieces, numbers, time_s, is_query = map(np.concatenate, zip(*parts, strict=True))
    return pieces, numbers, time_s, is_query


def _agreeing(matches: pd.DataFrame, site: Site, slack_s: float, time_s: float) -> np.ndarray:
    """Mark the matches at the lag that wins each pair's vote. A contour shares one vote among its matches."""
    ends = matches[["reference", "hydrophone"]].to_numpy()
    lags_s = matches["lag_s"].to_numpy() * np.sign(ends[:, 1] - ends[:, 0])
    votes = 1 / matches.groupby(["seed", "hydrophone"])["other"].transform("size").to_numpy()
    pair, layout_m, agree = ends.min(1) * len(site) + ends.max(1), site.layout_m(time_s), np.zeros(len(ends), bool)
    for each in np.unique(pair):
        rows = np.flatnonzero(pair == each)[np.argsort(lags_s[pair == each])]
        width_s = 2 * np.linalg.norm(np.subtract(*layout_m[ends[rows[0]]])) / site.medium.slowest_m_s + slack_s
        lag_s, total = lags_s[rows], np.r_[0, np.cumsum(votes[rows])]
        stop = np.searchsorted(lag_s, lag_s + width_s)
        score = total[stop] - total[:-1]
        best = score.argmax()
        if score[best] >= max(_LEAST_VOTES, _LEAD * score[np.abs(lag_s - lag_s[best]) > 1.5 * width_s].max(initial=0)):
            agree[rows[best : stop[best]]] = True
    return agree
