"""Make the tables on the thesis's estimators in docs/validation.md.

    python benchmarks/thesis.py DATA WORK [PART...]

DATA holds `train` and `check`, each with `contours/<species>/*.bin` and `noise`. Models learn from the first and
are tested on the second. WORK keeps the models and every error. With no PART, all run in turn, on one core.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import stenella
from stenella import simulation as sim
from stenella.delays.registry import ESTIMATORS
from stenella.records import Contour
from stenella.thesis.boxplots import draw_box_plots
from stenella.thesis.comparison import summarise
from stenella.thesis.datasets import Dataset, open_datasets
from stenella.thesis.datasets.griffin_lim import griffin_lim
from stenella.thesis.datasets.labels import q_kl
from stenella.thesis.datasets.painting import HOP_SAMPLES, binary_spectrogram, strokes
from stenella.thesis.datasets.recipes import changed
from stenella.thesis.datasets.small import CHIRP_DELAYS, CHIRP_RATE_HZ, CHIRP_SNRS, chirps
from stenella.weights import session

DATA, WORK = map(Path, sys.argv[1:3])
TRAINING = {"overwrite": True, "workers": 1}


@cache
def datasets(half: str) -> list[Dataset]:
    contours = sorted((DATA / half).glob("contours/*/*.bin"))
    return open_datasets(range(1, 6), contours=contours, noise=DATA / half / "noise")


def show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.3f}".format), flush=True)


def cnn1() -> None:
    """As in the thesis: a master model on data set 1, fine-tuned for each of the others."""
    for data in datasets("train"):
        tuning = {"start_from": WORK / "cnn1-1.onnx", "steps": 80, "examples": 600}
        options = {"steps": 600, "examples": 2500} if data.name == "1" else tuning
        recipe = stenella.train("cnn1", WORK / f"cnn1-{data.name}.onnx", dataset=data, **options, **TRAINING)
        print(data.name, recipe["dataset"]["whistles"], recipe["training"], recipe["scores"], flush=True)


def siamese() -> None:
    """On inputs of the size in section 4.1.1: 2000 frames by 300 bins."""
    model, options = WORK / "siamese.onnx", {"lag_ms": 1, "bands": 300, "steps": 150, "examples": 400, **TRAINING}
    print(stenella.train("siamese", model, dataset=datasets("train")[0], **options)["training"])
    show(stenella.evaluate(datasets("check")[0], model, split="all", examples=100))


def cnn2_on_data_set_1() -> None:
    """As in the thesis, CNN2 learns from data set 1 alone: on the coarse print, and on the full 1255 by 100."""
    coarse, full = {"steps": 600, "examples": 600}, {"steps": 250, "examples": 400, "lag_ms": 1, "bands": 100}
    for name, grid in (("coarse", coarse), ("full", full)):
        model = WORK / f"cnn2-{name}.onnx"
        recipe = stenella.train("cnn2", model, dataset=datasets("train")[0], **grid, **TRAINING)
        print(name, recipe["training"], flush=True)
    show(stenella.evaluate(datasets("check"), [WORK / "cnn2-coarse.onnx", "cnn2"], split="all", examples=150))
    show(stenella.evaluate(datasets("check"), WORK / "cnn2-full.onnx", split="all", examples=40))


def reverberation() -> None:
    """AED against PHAT on white noise through two reverberant paths, 20 dB above the hydrophones' own noise."""
    for sea in ("bay", "harbour", "tank"):
        right = dict.fromkeys(("phat", "aed"), 0)
        for seed in range(100):
            rng = np.random.default_rng([1, seed])
            source, lag = rng.standard_normal(16_000), int(rng.integers(-70, 70))
            paths = [sim.convolve(source, sim.random_echoes(rng, 8000, sea=sea)) for _ in range(2)]
            audio = np.stack([paths[0][4000:15_900], paths[1][4000 - lag : 15_900 - lag]])
            audio = audio / audio.std(axis=1, keepdims=True) + 0.1 * rng.standard_normal(audio.shape)
            for name in right:
                right[name] += abs(ESTIMATORS[name](audio, 8000, max_delay_s=0.01).delay_s * 8000 - lag) < 1.5
        print(sea, right, flush=True)


def noise_tables() -> None:
    """Tables 5.1 and 5.2, with their box plots."""
    errors = []
    for data in datasets("check"):
        model, folder = str(WORK / f"cnn1-{data.name}.onnx"), WORK / f"dataset-{data.name}"
        methods = ["xcorr", "phat", model, "cnn2", "print", "default"]
        stenella.evaluate(data, methods, folder, split="all", examples=500, overwrite=True)
        errors.append(pd.read_csv(folder / "errors.csv").replace({"method": {model: "cnn1"}}))
        print(data.describe()["whistles"], "whistles")
        show(summarise(errors[-1]))
    draw_box_plots(pd.concat(errors), WORK / "thesis-errors.png")


def other_baselines() -> None:
    show(stenella.evaluate(datasets("check")[4], ["phat", "scot", "roth", "ml", "aed"], split="all", examples=300))


def open_questions() -> None:
    """What the thesis left for later, each as a change to data set 2."""
    base = datasets("check")[1]
    star = {"channels": 4, "delays": "positions"}
    for change in ({"limit_cases": True}, {"propagation": "multipath"}, {"propagation": "reverberant"}, star):
        data = replace(base, name=str(change), recipe=changed(base.recipe, change))
        count = 170 if change is star else 500
        show(stenella.evaluate(data, ["phat", "cnn2", "print", "default"], split="all", examples=count))


def presence() -> None:
    """CNN2's confidence on data set 2: for one whistle, for two different ones, and for noise alone."""
    base = datasets("check")[1]
    heard = base.split("all")
    unheard = replace(base, recipe=changed(base.recipe, {"snr_db": -60})).split("all")
    clips: dict[str, Callable[[int], np.ndarray]] = {
        "the same whistle": lambda at: heard[at].audio,
        "different whistles": lambda at: np.stack([heard[at].audio[0], heard[at + 1].audio[1]]),
        "noise alone": lambda at: unheard[at].audio,
    }
    for name, clip in clips.items():
        sure = np.array([ESTIMATORS["cnn2"](clip(at), 96_000, max_delay_s=0.625).confidence for at in range(300)])
        print(f"{name}: {np.mean(sure >= 0.5):.1%} at 0.5 or more, {np.mean(sure >= 0.9):.1%} at 0.9", flush=True)


def regression() -> None:
    forms = ("parallel", "difference", "single", "dct")
    model = WORK / "sinusoid.onnx"
    recipes = [stenella.train("mlp-regression", model, input_form=form, **TRAINING) for form in forms]
    show(pd.DataFrame([recipe["scores"] | recipe["training"] for recipe in recipes], forms))


def chirp_tables() -> None:
    """Tables 2.2 and 2.3. Every method searches the same lags, 0 to 127."""
    rows, model, reach_s = [], WORK / "chirp.onnx", (CHIRP_DELAYS - 0.5) / CHIRP_RATE_HZ
    for snr in (*CHIRP_SNRS, None):
        recipe = stenella.train("mlp-impulse", model, snr=snr, steps=4000, examples=100_000, **TRAINING)
        audio, delays = chirps(np.random.default_rng(1), 1000, (snr, snr) if snr else (1, 5))
        curves = {"mlp": session(model).run(None, {"audio": audio})[0]}
        for name in ("phat", "xcorr", "aed"):
            found = (ESTIMATORS[name](pair, CHIRP_RATE_HZ, max_delay_s=reach_s, curve=True) for pair in audio)
            curves[name] = np.array([delay.curve.score[-CHIRP_DELAYS:] for delay in found])
        for name, curve in curves.items():
            errors = np.abs(curve.argmax(axis=1) - delays)
            cpu_s = recipe["training"]["cpu_s"] if name == "mlp" else 0
            rows.append((snr or "varying", name, errors.mean(), errors.std(), q_kl(curve, delays).mean(), cpu_s))
    show(pd.DataFrame(rows, columns=["snr", "method", "mean", "deviation", "q_kl", "training_s"]))


def label_widths() -> None:
    """Table 3.2."""
    sigmas, options = (1, 2, 3, 4), {"steps": 4000, "examples": 100_000, **TRAINING}
    recipes = [stenella.train("mlp-gaussian", WORK / "chirp.onnx", label_sigma=sigma, **options) for sigma in sigmas]
    show(pd.DataFrame([recipe["scores"] | recipe["training"] for recipe in recipes], sigmas))


def peers() -> None:
    """CPU time beside other libraries' for the same job."""
    import librosa
    from pyroomacoustics.experimental import tdoa

    rng = np.random.default_rng(0)
    pair, guess = rng.standard_normal((2, 192_000), np.float32), rng.standard_normal(96_000)
    painted = binary_spectrogram(strokes(Contour(np.linspace(0, 1, 501), np.linspace(6000, 18_000, 501))))
    dense = painted.toarray().T.astype(np.float32)
    jobs: dict[str, Callable[[], object]] = {
        "phat, 2 s": lambda: ESTIMATORS["phat"](pair, 96_000, max_delay_s=0.625),
        "pyroomacoustics": lambda: tdoa(*pair, phat=True, fs=96_000),
        "Griffin-Lim, 1 s": lambda: griffin_lim(painted, guess, HOP_SAMPLES),
        "librosa": lambda: librosa.griffinlim(dense, n_iter=32, hop_length=HOP_SAMPLES, momentum=0),
    }
    for name, job in jobs.items():
        times_s = []
        for _ in range(6):
            before_s = time.process_time()
            job()
            times_s.append(time.process_time() - before_s)
        print(f"{name}: {1e3 * min(times_s):.1f} ms", flush=True)


PARTS = [cnn1, siamese, cnn2_on_data_set_1, noise_tables, other_baselines, reverberation, open_questions, presence]
PARTS += [regression, chirp_tables, label_widths, peers]

if __name__ == "__main__":
    named = {part.__name__: part for part in PARTS}
    for name in sys.argv[3:] or named:
        print(f"\n{name}", flush=True)
        named[name]()
