"""The figures on delays in docs/validation.md: error against SNR, and the calibration of confidence and sigma.

    python benchmarks/delays.py errors NOISE_FOLDER CONTOUR_FILE...
    python benchmarks/delays.py calibration NOISE_FOLDER CONTOUR_FILE...

Give noise and contours that the shipped weights were not trained on. Needs the `plot` and `train` extras.
"""

import sys
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from stenella import simulation as sim
from stenella.delays.registry import ESTIMATORS
from stenella.exchange import read_contours
from stenella.recordings import find_audio
from stenella.records import Contour
from stenella.training.noise import read_noises

IMAGES = Path(__file__).parents[1] / "docs" / "images"
RATE_HZ, MAX_DELAY_S = 96_000, 0.625
SNRS_DB, CLIPS = (-27, -24, -21, -18, -15, -12, -6, 0), 30
METHODS = {"default": "#0072b2", "cnn2": "#e69f00", "phat": "#009e73"}
SCENES, SCENE_SEED = 600, 99


def clip(
    rng: np.random.Generator, contour: Contour, noises: list[np.ndarray], snr_db: float
) -> tuple[np.ndarray, float, float]:
    """Two seconds on two channels with no echoes; their delay; and the Cramér-Rao bound on its sigma."""
    delay_s = rng.uniform(-MAX_DELAY_S, MAX_DELAY_S)
    start_s = rng.uniform(max(0, -delay_s), min(1, 1 - delay_s))
    voice = sim.make_voice(sim.scale_contour(contour, start_s=start_s), rng)
    audio = np.stack([sim.excerpt([noises[at]], rng, 2 * RATE_HZ) for at in rng.choice(len(noises), 2, replace=False)])
    variance = 0.0
    for channel, late_s in zip(audio, (0, delay_s), strict=True):
        first, sound = sim.sound_of(voice, RATE_HZ, delay_s=late_s)
        sound *= 10 ** (snr_db / 20) * channel[first : first + len(sound)].std()
        # Fisher's information for a known wave of unknown phase, in Gaussian noise of the background's spectrum.
        freq_hz, density = np.fft.rfftfreq(len(sound), 1 / RATE_HZ), sim.background_density(channel, 768)
        noise = np.interp(freq_hz, np.linspace(0, RATE_HZ / 2, len(density)), density) * len(sound)
        snr = np.abs(np.fft.rfft(sound)) ** 2 / noise
        variance += 1 / (2 * np.sum(snr * (2 * np.pi * (freq_hz - np.average(freq_hz, weights=snr))) ** 2))
        sim.mix_in(channel, first, sound)
    return audio, delay_s, np.sqrt(variance)


def errors(noises: list[np.ndarray], contours: list[Contour]) -> None:
    rng = np.random.default_rng(0)
    error_ms, cpu_ms = np.zeros((2, len(METHODS), len(SNRS_DB), CLIPS))
    bound_ms = np.zeros((len(SNRS_DB), CLIPS))
    for level, number in np.ndindex(bound_ms.shape):
        audio, delay_s, sigma_s = clip(rng, contours[rng.integers(len(contours))], noises, SNRS_DB[level])
        bound_ms[level, number] = 1e3 * sigma_s
        for method, name in enumerate(METHODS):
            began_s = time.process_time()
            found = ESTIMATORS[name](audio, RATE_HZ, max_delay_s=MAX_DELAY_S)
            cpu_ms[method, level, number] = 1e3 * (time.process_time() - began_s)
            error_ms[method, level, number] = 1e3 * abs(np.nan_to_num(found.delay_s) - delay_s)
    ideal_ms = np.median(np.abs(bound_ms[..., None] * rng.standard_normal(400)), axis=(1, 2))

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    print("SNR, dB", SNRS_DB, "\nbound, median ms", ideal_ms.round(4))
    for (name, colour), error, cpu in zip(METHODS.items(), error_ms, cpu_ms, strict=True):
        median, share = np.median(error, axis=1), 100 * np.mean(error < 5, axis=1)
        print(name, "median ms", median.round(4), "within 5 ms, %", share, "CPU ms", np.median(cpu, axis=1).round())
        left.semilogy(SNRS_DB, median, "o-", color=colour, label=name)
        right.plot(SNRS_DB, share, "o-", color=colour)
    left.semilogy(SNRS_DB, ideal_ms, "k--", label="Cramér-Rao bound")
    left.set(xlabel="SNR over the whole band, dB", ylabel="Median error, ms", xticks=SNRS_DB)
    right.set(xlabel="SNR over the whole band, dB", ylabel="Within 5 ms, %", xticks=SNRS_DB)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(IMAGES / "delay-errors.png", dpi=90)


def calibration(noises: list[np.ndarray], contours: list[Contour]) -> None:
    from stenella.training.delay.scenes import random_scene

    rows = []
    for number in range(SCENES):
        scene = random_scene(np.random.default_rng([SCENE_SEED, number]), contours, noises)
        found = ESTIMATORS["default"](scene.audio, scene.rate_hz, max_delay_s=scene.max_delay_s)
        truths_s = scene.delays_s or ([] if scene.ship_s is None else [scene.ship_s])
        error = min((abs(found.delay_s - each) / found.sigma_s for each in truths_s), default=np.inf)
        of_ship = scene.ship_s is not None and abs(found.delay_s - scene.ship_s) <= 3 * found.sigma_s
        rows.append((found.confidence, error, error > 3 and of_ship))
    confidence, sigmas, ship_for_call = np.array(rows).T
    edges = [0, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1.01]
    groups = [np.digitize(confidence, edges) == group for group in range(1, len(edges))]
    stated, right, count = np.array([(confidence[at].mean(), np.mean(sigmas[at] <= 3), at.sum()) for at in groups]).T
    sure = np.sort(sigmas[confidence >= 0.9])
    print("stated", stated.round(3), "\nright", right.round(3), "\nclips", count)
    print("confident, but the ship's delay for a call's", round(float(ship_for_call[confidence >= 0.9].mean()), 3))
    print("confident, within 1, 2 and 3 sigma", [round(float(np.mean(sure <= each)), 3) for each in (1, 2, 3)])

    figure, (left, cumulative) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    left.plot([0, 1], [0, 1], "k--")
    left.errorbar(stated, right, np.sqrt(right * (1 - right) / count), fmt="o-", color=METHODS["default"])
    left.set(xlabel="Stated confidence", ylabel="Share right within 3 sigma")
    normal = np.sort(np.abs(np.random.default_rng(0).standard_normal(20_000)))
    cumulative.plot(normal, np.linspace(0, 1, len(normal)), "k--", label="Gaussian")
    cumulative.plot(
        sure, np.arange(1, len(sure) + 1) / len(sure), color=METHODS["default"], label="confidence 0.9 or more"
    )
    cumulative.set(xlim=(0, 4), xlabel="Error, in stated sigmas", ylabel="Share of delays within it")
    cumulative.legend(frameon=False, loc="lower right")
    figure.savefig(IMAGES / "delay-calibration.png", dpi=90)


if __name__ == "__main__":
    _, wanted, noise_folder, *contour_files = sys.argv
    traced = [
        sim.resample_contour(contour)
        for path in contour_files
        for contour in read_contours(Path(path))
        if 0.1 <= contour.duration_s <= 1 and 5e3 < contour.freq_hz.min() <= contour.freq_hz.max() < 42e3
    ]
    {"errors": errors, "calibration": calibration}[wanted](
        [each.samples for each in read_noises(find_audio(noise_folder))], traced
    )
