"""The figures of docs/speed.md, as CPU time on one core, on simulated sound.

    python benchmarks/speed.py [commands] [audio] [filter] [first]

The viewer is timed by review.py, hours of audio by long_runs.py, and GCC and Griffin-Lim beside their peers by
thesis.py. It runs on Linux and macOS.
"""

import os

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from calls import grid
from scipy import fft

import stenella
from stenella import tracking

_numbers = count()


def new(suffix=""):
    return Path(f"made{next(_numbers)}{suffix}")


def function_s(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def command_s(*words, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, "-m", "stenella", *map(str, words)], **quiet | options)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"stenella {' '.join(map(str, words))} failed")
    return usage.ru_utime + usage.ru_stime


def jobs(size):
    """For each command: what it is given, its words, and the same as a call. `size` scales the input."""
    scene = stenella.simulate(new(), duration_s=10 * size)
    (audio,), array, truth = scene.audio, scene.folder / "array.csv", scene.folder / "truth"
    results = stenella.run(audio, new(), array=array, workers=1).folder
    clips = stenella.dataset("varied", new(), examples=10 * size).folder
    sound, pairs, one = f"{10 * size} s, 4 channels", f"{10 * size} clips", ("--workers", 1)
    yield sound, ("simulate", "--duration", 10 * size), lambda: stenella.simulate(new(), duration_s=10 * size)
    yield pairs, ("info", clips), lambda: stenella.info(clips, new())
    yield sound, ("run", audio, "--array", array, *one), lambda: stenella.run(audio, new(), array=array, workers=1)
    yield sound, ("live", "--array", array), lambda: stenella.live(new(), audio.open("rb"), array=array), audio
    yield (
        pairs,
        ("delay", clips, "--max-delay", 0.625, *one),
        lambda: stenella.delay(clips, max_delay_s=0.625, workers=1),
    )
    delays = truth / "delays.csv"
    yield sound, ("locate", delays, "--array", array), lambda: stenella.locate(delays, new(), array=array)
    for to in ("raven", "silbido", "rocca-stats", "artwarp", "clips", "parquet"):
        yield sound, ("convert", results, "--to", to), lambda to=to: stenella.convert(results, to, new())
    yield sound, ("summarize", results), lambda: stenella.summarize(results, new())
    yield sound, ("catalog", results), lambda: stenella.catalog(results)
    moorings = new(".csv")
    places_m = np.random.default_rng(0).uniform(-1000, 1000, (5 * size, 2))
    pd.DataFrame(places_m, columns=["x", "y"]).assign(depth=100).to_csv(moorings, index_label="name")
    yield f"{5 * size} hydrophones", ("plan", "--array", moorings), lambda: stenella.plan(moorings, new())
    contours = truth / "contours.csv"
    yield sound, ("score", results, "--truth", contours), lambda: stenella.score(results, contours)
    yield pairs, ("dataset", 2, "--examples", 10 * size), lambda: stenella.dataset(2, new(), examples=10 * size)
    yield (
        pairs,
        ("evaluate", clips, "--method", "phat", "--split", "all", *one),
        lambda: stenella.evaluate(clips, "phat", new(), split="all"),
    )
    yield (
        f"{pairs}, {5 * size} steps",
        ("train", "cnn2", "--dataset", clips, "--steps", 5 * size, *one),
        lambda: stenella.train("cnn2", new(".onnx"), dataset=clips, steps=5 * size, workers=1),
    )


def commands():
    print("| Command | Small input | Command | Function | Six times the input: command | Function |")
    rows = {}
    for size in (1, 6):
        for given, words, call, *piped in jobs(size):
            output = ("-o", new(".onnx" * (words[0] == "train"))) * (words[0] not in ("score", "catalog"))
            in_shell_s = command_s(*words, *output, stdin=piped[0].open("rb") if piped else None)
            times = f"{in_shell_s:.1f} | {function_s(call, 2 if size == 1 else 1):.2f}"  # the first call imports
            name = f"convert --to {words[-1]}" if words[0] == "convert" else words[0]
            rows.setdefault(name, [f"`{name}`", given]).append(times)
    rows["demo"] = [
        "`demo`",
        "",
        f"{command_s('demo', '-o', new()):.1f} | {function_s(lambda: stenella.demo(new())):.2f} | |",
    ]
    for row in rows.values():
        print("|", " | ".join(row), "|", flush=True)


def bare_spectrogram(path):
    """Read the file, and take the power spectra of 8 ms Hann frames every 2 ms."""
    rate_hz = soundfile.info(path).samplerate
    size, hop = round(0.008 * rate_hz), round(0.002 * rate_hz)
    window = np.hanning(size).astype(np.float32)
    for block in soundfile.blocks(path, rate_hz + size - hop, size - hop, dtype="float32", always_2d=True):
        for channel in block.T if len(block) >= size else ():
            spectra = fft.rfft(np.lib.stride_tricks.sliding_window_view(channel.copy(), size)[::hop] * window)
            np.square(spectra.real) + np.square(spectra.imag)


def audio():
    """`stenella.run`, report included, on inputs that differ in one thing at a time."""
    single = {"layout": "single", "duration_s": 60, "animals": 5}
    scenes = {f"1 channel, {khz} kHz, 5 animals": single | {"rate_hz": 1000 * khz} for khz in (48, 96, 192, 500)}
    scenes |= {f"1 channel, 96 kHz, {count} animals": single | {"animals": count} for count in (0, 20)}
    scenes["1 channel, 96 kHz, 5 animals, 10 minutes"] = single | {"duration_s": 600}
    scenes |= {f"4 channels, 96 kHz, {count} animals": {"duration_s": 60, "animals": count} for count in (0, 5, 20)}
    scenes["32 channels, 48 kHz, 8 animals"] = {"array": grid(new(".csv")), "rate_hz": 48_000, "animals": 8}
    warm = stenella.simulate(new(), duration_s=5)
    stenella.run(warm.audio, workers=1, **warm.settings)
    print("| Input | ms for each second of one channel | Bare spectrograms |")
    for name, options in scenes.items():
        scene = stenella.simulate(new(), seed=11, **options)
        held = soundfile.info(path := scene.audio[0])
        run_s = function_s(lambda scene=scene: stenella.run(scene.audio, workers=1, **scene.settings))
        bare_s = function_s(lambda path=path: bare_spectrogram(path), 2)
        print(f"| {name} | {1e3 * run_s / held.duration / held.channels:.1f} | {run_s / bare_s:.1f} |", flush=True)


def filter_beside_stone_soup(scans=60, targets=3, clutter=5):
    from stonesoup.hypothesiser.distance import DistanceHypothesiser
    from stonesoup.hypothesiser.gaussianmixture import GaussianMixtureHypothesiser
    from stonesoup.measures import Mahalanobis
    from stonesoup.mixturereducer.gaussianmixture import GaussianMixtureReducer
    from stonesoup.models.measurement.linear import LinearGaussian
    from stonesoup.models.transition.linear import ConstantVelocity
    from stonesoup.predictor.kalman import KalmanPredictor
    from stonesoup.types.detection import Detection
    from stonesoup.types.state import TaggedWeightedGaussianState
    from stonesoup.updater.kalman import KalmanUpdater
    from stonesoup.updater.pointprocess import PHDUpdater

    rng, scan = np.random.default_rng(0), np.arange(scans)
    on_targets = rng.uniform(50, 300, targets) + np.outer(scan, rng.normal(0, 0.5, targets))
    values = np.hstack([on_targets, rng.uniform(0, 380, (scans, clutter))])

    def ours():
        model, options = tracking.constant_velocity([0.01], [1.0]), {"detection": 0.9, "survival": 0.99, "birth": 1e-4}
        tracking.track(model, scan, scan.repeat(targets + clutter), values.ravel(), [[0.1]], clutter=0.013, **options)

    def theirs():
        sensor = LinearGaussian(2, (0,), np.array([[0.1]]))
        kalman, state = KalmanUpdater(sensor), []
        pairing = DistanceHypothesiser(
            KalmanPredictor(ConstantVelocity(0.01)), kalman, Mahalanobis(), missed_distance=7
        )
        updater = PHDUpdater(kalman, clutter_spatial_density=0.013, prob_detection=0.9, prob_survival=0.99)
        reducer = GaussianMixtureReducer(prune_threshold=1e-5, merge_threshold=4, max_number_components=100)
        for step, row in enumerate(values):
            now = datetime(2020, 1, 1) + timedelta(seconds=step)
            if state:
                found = {Detection(np.array([[each]]), timestamp=now, measurement_model=sensor) for each in row}
                paired = GaussianMixtureHypothesiser(pairing, order_by_detection=True).hypothesise(state, found, now)
                state = list(reducer.reduce(updater.update(paired)))
            born = {"covar": np.diag([0.1, 1]), "timestamp": now, "weight": 0.008}
            state += [TaggedWeightedGaussianState(np.array([[each], [0]]), **born) for each in row]

    print(
        f"GM-PHD, ms a scan: {1e3 * function_s(ours, 5) / scans:.3f}; Stone Soup {1e3 * function_s(theirs) / scans:.0f}"
    )


def first():
    """With an empty cache of compiled code."""
    for layout in ("single", "star"):
        scene = stenella.simulate(new(), layout=layout, duration_s=10)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(new().absolute())}
        print(f"First run, {layout}: {command_s(*scene.command.split()[1:], '-o', new(), env=environment):.0f} s")


PARTS = {"commands": commands, "audio": audio, "filter": filter_beside_stone_soup, "first": first}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
