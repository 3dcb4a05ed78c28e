"""Score the catalogue on simulated pods, beside ARTwarp's published method, and time it on 20,000 calls.

    python benchmarks/catalog.py [--shapes CONTOURS] [--pods 10] [--audio SCRATCH] [--speed SCRATCH]

A pod is eight signature whistles, each repeated 8 to 30 times in bouts, among as many one-offs. Shapes are made up, or
with --shapes are real ones from a file or folder of contours. With --audio, pods are also sounded in noise and traced.
"""

import argparse
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import soundfile

import stenella
from stenella import simulation as sim
from stenella.ecology.catalog_clustering import cluster
from stenella.ecology.catalog_distance import Outlines
from stenella.exchange import read_contours
from stenella.records import Contour

# How renditions differ: `vary_contour`'s amount, a further shift in log frequency, and the share with an end missing.
CONDITIONS = {"steady": (0.05, 0.0, 0.0), "varied": (0.1, 0.03, 0.0), "varied, ends lost": (0.1, 0.03, 0.3)}
VIGILANCES = (94, 96, 98)
RATE_HZ = 96_000


def pod(rng, shapes, condition, signatures=8):
    """Contours in order of time, and the animal of each; a one-off has a number of its own."""
    amount, shift, lost = CONDITIONS[condition]
    counts = rng.integers(8, 31, signatures)
    if shapes:
        drawn = [shapes[at] for at in rng.choice(len(shapes), signatures + counts.sum(), replace=False)]
        drawn.sort(key=lambda each: each.duration_s < 0.5)  # signature whistles are not scraps
    else:
        drawn = [sim.random_contour(rng, duration_s=(0.5, 1.5)) for _ in range(signatures)]
        drawn += [sim.random_contour(rng, duration_s=(0.25, 1.5)) for _ in range(counts.sum())]
    animals = [*np.repeat(range(signatures), counts), *range(signatures, len(drawn))]
    bouts = rng.integers(0, 3, len(animals))
    order = np.argsort(rng.random((len(drawn), 3))[animals, bouts], kind="stable")
    contours, time_s = [], 0.5
    for animal in np.array(animals)[order]:
        contour = sim.vary_contour(drawn[animal], rng, amount)
        kept = slice(None)
        if rng.random() < lost:
            cut = int(rng.uniform(0.05, 0.25) * len(contour.time_s)) + 1
            kept = slice(cut, None) if rng.random() < 0.5 else slice(-cut)
        contour = Contour(contour.time_s[kept], contour.freq_hz[kept])
        contours.append(sim.scale_contour(contour, start_s=time_s, higher=np.exp(rng.normal(0, shift))))
        time_s = contours[-1].end_s + rng.uniform(1.05, 1.3)
    return contours, np.array(animals)[order]


def pair_f1(truth, found):
    """F1 over pairs of calls. A negative label is a call that is in no type."""
    table = pd.DataFrame({"truth": truth, "found": found})

    def pairs(*names):
        sizes = table[(table[list(names)] >= 0).all(axis=1)].value_counts(list(names))
        return (sizes * (sizes - 1)).sum()

    return 2 * pairs("truth", "found") / (pairs("truth") + pairs("found"))


def catalogued(contours, *settings):
    labels = np.full(len(contours), -1)
    for label, members in enumerate(cluster(Outlines.of([[each] for each in contours]), *settings)):
        labels[members] = label
    return labels


@numba.njit(cache=True)
def warped(reference, other):
    """ARTwarp's similarity, the mean of 100 min/max along the best path, and the point of `other` under each point.

    The path ends at both ends, and may speed up or slow down by a factor of three.
    """
    n, m = len(reference), len(other)
    path = np.zeros(n, np.int64)
    if max(n, m) > 3 * min(n, m):
        return 0.0, path
    total, steps, stays = np.full((n, m), -np.inf), np.zeros((n, m), np.int8), np.zeros((n, m), np.int8)
    for i in range(n):
        for j in range(max(i // 3, m - 1 - 3 * (n - 1 - i)), min(3 * i + 1, m)):
            best = 0.0 if i == 0 else -np.inf
            for step in range(min(j, 3), 0 if stays[i - 1, j] >= 2 else -1, -1):
                if i and total[i - 1, j - step] > best:
                    best, steps[i, j] = total[i - 1, j - step], step
            stays[i, j] = stays[i - 1, j] + 1 if i and steps[i, j] == 0 else 0
            total[i, j] = best + 100 * min(reference[i], other[j]) / max(reference[i], other[j])
    path[-1] = m - 1
    for i in range(n - 1, 0, -1):
        path[i - 1] = path[i] - steps[i, path[i]]
    return total[-1, -1] / n, path


def artwarp(contours, vigilance, learning_rate=0.1, most_rounds=4):
    """Deecke and Janik (2006), "Automated categorization of bioacoustic signals: avoiding perceptual pitfalls".

    Each contour, sampled every 10 ms, joins the most similar category if that passes the vigilance, and otherwise
    starts one. The category's reference moves towards it in frequency, timing and length.
    """
    inputs = [sim.resample_contour(each, 0.01).freq_hz for each in contours]
    rng, references, labels = np.random.default_rng(0), [], np.full(len(inputs), -1)
    for _ in range(most_rounds):
        before = labels.copy()
        for at in rng.permutation(len(inputs)):
            matches = [warped(each, inputs[at]) for each in references]
            labels[at] = best = max(range(len(matches)), key=lambda each: matches[each][0], default=0)
            if not matches or matches[best][0] < vigilance:
                labels[at] = len(references)
                references.append(inputs[at])
                continue
            reference, path = references[best], matches[best][1]
            times = np.arange(len(reference)) * (1 - learning_rate) + path * learning_rate
            values = reference + learning_rate * (inputs[at][path] - reference)
            references[best] = np.interp(np.linspace(0, times[-1], round(times[-1]) + 1), times, values)
        if (labels == before).all():
            break
    return labels


def from_audio(rng, contours, animals, folder):
    """Sound a pod in noise and trace it. Returns the F1, ARTwarp's on the same contours, and SIGID's count."""
    samples = rng.standard_normal(round((contours[-1].end_s + 1) * RATE_HZ), np.float32)
    for contour in contours:
        first, sound = sim.sound_of(sim.make_voice(contour, rng), RATE_HZ)
        sim.mix_in(samples, first, sound * 10 ** (rng.uniform(-8, 4) / 20))
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "pod.wav", samples / 30, RATE_HZ)
    results = stenella.run(folder / "pod.wav", folder / "results", workers=1, overwrite=True)
    calls = results.calls.merge(stenella.catalog(results), on="call")
    # Each true whistle is stood for by the call that covers most of it. One that was missed is in no type.
    covered_s = np.array(
        [np.minimum(calls["end_s"], c.end_s) - np.maximum(calls["start_s"], c.start_s) for c in contours]
    )
    nearest, traced = covered_s.argmax(axis=1), results.contours_of(calls["whistle"])
    labels = pd.factorize(calls["type"])[0], artwarp([traced[each] for each in calls["whistle"]], 96)
    scores = [pair_f1(animals, np.where(covered_s.max(axis=1) > 0, each[nearest], -1)) for each in labels]
    return *scores, calls["type"][calls["signature"] == 1].nunique()


def time_catalog(shapes, folder, calls=20_000):
    """Many pods in one folder: about 500 types, and half of all calls one-offs."""
    rng, rows = np.random.default_rng(0), []
    while len(rows) < calls:
        start_s = rows[-1]["time_s"].max() if rows else 0
        for contour in pod(rng, shapes, "varied, ends lost")[0]:
            points = {"time_s": start_s + contour.time_s[::4], "freq_hz": contour.freq_hz[::4]}
            rows.append(pd.DataFrame({"whistle": len(rows)} | points))
    folder.mkdir(parents=True, exist_ok=True)
    pd.concat(rows[:calls]).to_csv(folder / "many.csv", index=False)
    results = stenella.convert(folder / "many.csv", "csv", folder / "many", overwrite=True)
    before_s = time.process_time()
    types = stenella.catalog(results)
    print(f"{len(types):,} calls in {types['type'].nunique():,} types: {time.process_time() - before_s:.1f} s of CPU")


def real_shapes(path):
    usable = (each for each in read_contours(path) if 0.25 < each.duration_s < 2.5 and each.freq_hz.max() < 30_000)
    return [sim.resample_contour(each) for each in usable if each.freq_hz.min() > 3000]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=10)
    for name in ("--shapes", "--audio", "--speed"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    shapes = args.shapes and real_shapes(args.shapes)
    if args.speed:
        return time_catalog(shapes, args.speed)
    if args.audio:
        for rng in map(np.random.default_rng, range(args.pods)):
            scores = from_audio(rng, *pod(rng, shapes, "varied"), args.audio)
            print("F1 {:.3f}; ARTwarp at 96% {:.3f}; {} signature whistles".format(*scores))
        return None
    for condition in CONDITIONS:
        pods = [pod(np.random.default_rng(seed), shapes, condition) for seed in range(args.pods)]
        ours = [pair_f1(animals, catalogued(contours)) for contours, animals in pods]
        theirs = {v: np.mean([pair_f1(animals, artwarp(each, v)) for each, animals in pods]) for v in VIGILANCES}
        print(f"{condition}: F1 {np.mean(ours):.3f}, at worst {min(ours):.3f}; ARTwarp", end="")
        print(*(f" {score:.3f} at {vigilance}%" for vigilance, score in theirs.items()), sep=",", flush=True)
    return None


if __name__ == "__main__":
    main()
