"""Draw calls for review across the range of confidence, and say what precision and recall the review implies."""

import zlib

import numpy as np
from scipy import special

from stenella.pages.report.shapes import Json
from stenella.pages.viewer.index import Index
from stenella.results.activity import counted
from stenella.results.review_stretches import placed_stretches, sounding

STRATA = 10  # equal steps of confidence
_DRAWS = 4000


class Review:
    """A stratified random sample of the tracer's calls.

    A verdict is part of the sample if its call was `next` when it was first given, however the call came to be chosen.
    It then holds the digest of the `population`, as a sample says nothing of the calls of a run with other settings.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        calls = index.traced_calls.dropna(subset="whistle")
        self._calls = calls["call"].to_numpy(int)
        self.population = population_digest(calls["start_s"].to_numpy(float), calls["confidence"].to_numpy(float))
        confidence = np.nan_to_num(calls["confidence"].to_numpy(float), nan=1)
        self._strata = np.clip((confidence * STRATA + 1e-9).astype(int), 0, STRATA - 1)
        shuffled = np.random.default_rng(0).permutation(len(calls))
        self._queues = [self._calls[shuffled[self._strata[shuffled] == stratum]] for stratum in range(STRATA)]
        self._sizes = np.bincount(self._strata, minlength=STRATA)

    def _counts(self) -> dict[str, np.ndarray]:
        """How many of each stratum's calls were judged, and how."""
        index, populations = self._index, {self.population}
        # Format 1 did not name the population. It is this one if its sample is still there, contour for contour.
        unnamed = [each for each in index.log.verdicts.values() if each.sampled and not each.population]
        if all((at := index.corrector.anchored[each]) and at.exact for each in unnamed):
            populations.add("")
        judged = np.flatnonzero(np.isin(self._calls, list(index.corrections.verdict_of)))
        verdicts = [index.corrections.verdict_of[call] for call in self._calls[judged].tolist()]
        answers = np.array([each.answer for each in verdicts], str)
        drawn = np.array([each.sampled and each.population in populations for each in verdicts], bool)
        real, sure = answers == "whistle", answers != "unsure"
        chosen = {"judged": slice(None), "drawn": drawn, "sure": sure, "real": real}
        chosen |= {"drawn_sure": drawn & sure, "drawn_real": drawn & real}
        return {name: np.bincount(self._strata[judged[rows]], minlength=STRATA) for name, rows in chosen.items()}

    def next_call(self) -> int | None:
        """The call that the sample asks for. It stays the same until it is judged."""
        counts, sizes = self._counts(), self._sizes
        if not len(waiting := np.flatnonzero(counts["judged"] < sizes)):
            return None
        luck = np.random.default_rng(counts["drawn"].sum()).random(STRATA)  # so that the order gives no hint
        wanted = 1 / np.count_nonzero(sizes) + sizes / sizes.sum()  # half evenly, and half where most calls are
        queue = self._queues[waiting[((counts["drawn"] + luck) / wanted)[waiting].argmin()]]
        return next(int(call) for call in queue if call not in self._index.corrections.verdict_of)

    def progress(self) -> Json:
        index, counts = self._index, self._counts()
        found = {number: index.corrector.anchored[each] for number, each in index.log.verdicts.items()}
        lost = [number for number, at in found.items() if not (at and at.matches)]
        return {
            "next": self.next_call(),
            "calls": int(self._sizes.sum()),
            "judged": int(counts["judged"].sum()),
            "sampled": int(counts["drawn"].sum()),
            "drawn": len(index.corrections.drawn),
            "unmatched": sum(number not in index.corrections.whistles_of for number in lost),
            "precision": precision(
                self._sizes, counts["sure"], counts["real"], counts["drawn_sure"], counts["drawn_real"]
            ),
            "recall": recall(index),
        }


def population_digest(start_s: np.ndarray, confidence: np.ndarray) -> str:
    return f"{zlib.crc32(np.nan_to_num([start_s, confidence]).round(3).tobytes()):08x}"


def recall(index: Index) -> Json | None:
    """The share of the calls in fully annotated stretches that the tracer had found, with Jeffreys' 95% interval."""
    found, length_s = dict[tuple[int, str], bool](), 0.0
    for _, stretch, part in placed_stretches(index.anchors, index.log):
        length_s += stretch.end_s - stretch.start_s
        near = index.between(part.recording, part.in_recording(stretch.start_s), part.in_recording(stretch.end_s))
        for call in counted(sounding(near, stretch, part))["call"].dropna():
            found[call, part.hydrophone] = call <= index.corrector.last["call"] or _was_split_off(index, call)
    if not length_s:
        return None
    hits = sum(found.values())
    low, high = special.betaincinv(hits + 0.5, len(found) - hits + 0.5, [0.025, 0.975])
    return {"found": hits, "calls": len(found), "seconds": length_s, "low": low, "high": high}


def _was_split_off(index: Index, call: int) -> bool:
    """Whether a call that the review added had been traced as part of another."""
    return index.log.verdicts[call - index.corrector.last["call"]].apart


def precision(
    sizes: np.ndarray, known: np.ndarray, known_real: np.ndarray, drawn: np.ndarray, drawn_real: np.ndarray
) -> list[Json]:
    """Return the share of real calls above each stratum's lower edge, with a 95% interval.

    Every argument counts by stratum. Calls with a verdict count as it says. The rest are estimated from those of
    their stratum that were `drawn` at random, never from those that someone picked. The interval is from the posterior
    of each stratum's share under Jeffreys' prior, for a finite population.
    """
    rng = np.random.default_rng(0)
    rest = sizes - known
    shares = rng.beta(drawn_real + 0.5, drawn - drawn_real + 0.5, (_DRAWS, len(sizes)))
    possible = known_real + rng.binomial(rest, shares)
    likeliest = known_real + rest * np.divide(drawn_real, drawn, out=np.where(rest, np.nan, 0), where=drawn > 0)
    points = []
    for stratum in np.flatnonzero(sizes):
        kept = sizes[stratum:].sum()
        low, high = np.quantile(possible[:, stratum:].sum(axis=1) / kept, [0.025, 0.975])
        share = likeliest[stratum:].sum() / kept
        interval = {"low": np.fmin(low, share), "high": np.fmax(high, share)}
        points.append({"threshold": stratum / len(sizes), "kept": int(kept), "precision": share} | interval)
    return points
