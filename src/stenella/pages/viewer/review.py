"""Draw whistles for review across the range of confidence, and say what precision the verdicts imply."""

import numpy as np

from stenella.pages.report.shapes import Json
from stenella.pages.viewer.index import Index
from stenella.results.activity import counted
from stenella.results.loading import StoredResults
from stenella.results.verdicts import Answer, judged_whistles, read_verdicts, save_verdict, verdict_on

STRATA = 10  # equal steps of confidence
_DRAWS = 4000


class Review:
    def __init__(self, results: StoredResults, index: Index) -> None:
        self._results, self._index = results, index
        verdicts = read_verdicts(results.folder)
        numbers = judged_whistles(results, verdicts, index.whistles)
        self._verdicts = {n: verdict for n, verdict in zip(numbers, verdicts, strict=True) if n is not None}
        self._unmatched = numbers.count(None)
        whistles = counted(index.whistles)
        self._numbers = whistles["whistle"].to_numpy(int)
        confidence = np.nan_to_num(whistles["confidence"].to_numpy(float), nan=1)
        self._strata = np.clip((confidence * STRATA + 1e-9).astype(int), 0, STRATA - 1)
        shuffled = np.random.default_rng(0).permutation(len(whistles))
        self._queues = [self._numbers[shuffled[self._strata[shuffled] == stratum]] for stratum in range(STRATA)]

    def answer(self, whistle: int) -> Answer | None:
        return self._verdicts[whistle].answer if whistle in self._verdicts else None

    def judge(self, whistle: int, answer: Answer | None, *, sampled: bool) -> None:
        old, new = self._verdicts.get(whistle), None
        if answer:
            sampled = sampled or bool(old and old.sampled)
            new = verdict_on(self._results, self._index.whistle(whistle), answer, sampled=sampled)
            save_verdict(self._results.folder, new)
            self._verdicts[whistle] = new
        if old and not (new and new.subject == old.subject):  # taken back, or on an earlier run's contour
            save_verdict(self._results.folder, old, withdrawn=True)
            if not new:
                del self._verdicts[whistle]

    def progress(self) -> Json:
        judged = np.flatnonzero(np.isin(self._numbers, list(self._verdicts)))
        verdicts = [self._verdicts[number] for number in self._numbers[judged].tolist()]
        real, sure, sampled = (
            np.array([(each.answer == "whistle", each.answer != "unsure", each.sampled) for each in verdicts], bool)
            .reshape(-1, 3)
            .T
        )

        def count(chosen: np.ndarray) -> np.ndarray:
            return np.bincount(self._strata[judged[chosen]], minlength=STRATA)

        sizes, drawn = np.array([len(queue) for queue in self._queues]), count(sampled)
        waiting = [stratum for stratum in range(STRATA) if count(sure | ~sure)[stratum] < sizes[stratum]]
        following = None
        if waiting:
            luck = np.random.default_rng(len(verdicts)).random(STRATA)  # so that the order gives no hint
            wanted = 1 / np.count_nonzero(sizes) + sizes / sizes.sum()  # half evenly, and half where most whistles are
            queue = self._queues[min(waiting, key=lambda stratum: (drawn[stratum] + luck[stratum]) / wanted[stratum])]
            following = next(int(number) for number in queue if number not in self._verdicts)
        return {
            "next": following,
            "whistles": int(sizes.sum()),
            "judged": len(self._verdicts),
            "sampled": int(drawn.sum()),
            "unmatched": self._unmatched,
            "precision": precision(sizes, count(sure), count(real), count(sure & sampled), count(real & sampled)),
        }


def precision(
    sizes: np.ndarray, known: np.ndarray, known_real: np.ndarray, drawn: np.ndarray, drawn_real: np.ndarray
) -> list[Json]:
    """Return the share of real whistles above each stratum's lower edge, with a 95% interval.

    Every argument counts by stratum. Whistles with a verdict count as it says. The rest are estimated from those of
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
