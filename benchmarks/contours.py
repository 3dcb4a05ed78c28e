"""The tracer's figures on simulated choruses, for docs/validation.md.

    python benchmarks/contours.py DATA [--scenes 30]

DATA holds `contours/<species>/*.bin`, traced by analysts, and `noise/`. Each scene is 15 s of one recording's
whistles, with their real timing, voiced at 4 to 20 dB in one bin with fading and echoes, in real noise.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soxr

import stenella
from stenella import dsp
from stenella import simulation as sim
from stenella.exchange import read_contours
from stenella.recordings import find_audio, read_audio
from stenella.settings.tracing import Tracing
from stenella.whistles import confident_contours, find_contours, screening
from stenella.whistles.ahmed import Ahmed, spectral_peaks
from stenella.whistles.matching import Score, score_contours

RATE, SCENE_S = 96_000, 15
SWEEPS = {
    "Table 1": {},
    **{f"r = {rate}": {"clutter_rate": rate} for rate in (2, 10, 15)},
    **{f"w_Th = {weight}": {"weight_threshold": weight} for weight in (0.2, 0.7, 0.9)},
    "p_S = 0.55, p_D = 0.5": {"survival": 0.55, "detection": 0.5},
}


def chorus(recording, seas, rng, levels_db=(4, 20)):
    origin_s = recording[rng.integers(len(recording))].start_s - rng.uniform(0.5, 7)
    truth = [sim.scale_contour(each, start_s=each.start_s - origin_s) for each in recording]
    truth = [each for each in truth if each.start_s > 0 and each.end_s < SCENE_S - 0.2]
    noise = sim.excerpt(seas, rng, SCENE_S * RATE)
    samples = noise.copy()
    for contour in truth:
        first, sound = sim.sound_of(sim.make_voice(contour, rng, fading_db=4), RATE)
        gain = sim.gain_for_snr(noise[first : first + len(sound) + RATE // 8], RATE, contour, rng.uniform(*levels_db))
        sim.mix_in(samples, first, sim.convolve(sound, sim.random_echoes(rng, RATE)), gain)
    return samples, truth


def whistles(contours):
    return [each for each in contours if each.kind != "machine"]


def print_scores(name, found, truths):
    score = sum(map(score_contours, found, truths), Score()).strict
    figures = " | ".join(f"{score[key]:.3f}" for key in ("precision", "recall", "f1", "whole"))
    print(f"| {name} | {figures} | {score['deviation_hz']:.0f} |")


def print_calibration(found, truths):
    real = np.concatenate([score_contours(*pair).real for pair in zip(found, truths, strict=True)])
    confidence = np.array([each.confidence for contours in found for each in contours])
    for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1)):
        chosen = (confidence > low) & (confidence <= high)
        print(f"| {low} to {high} | {chosen.sum()} | {confidence[chosen].mean():.3f} | {real[chosen].mean():.3f} |")


def print_invariance(scenes, found):
    """Contours under 21 kHz at other rates and levels, scored against those at 96 kHz."""

    def shared(contours):
        return [each for each in whistles(contours) if each.freq_hz.max() < 21_000]

    for rate_hz, gain in ((48_000, 1), (192_000, 1), (500_000, 1), (RATE, 1e-3)):
        again = [shared(stenella.trace(gain * soxr.resample(each, RATE, rate_hz), rate_hz)) for each in scenes]
        print_scores(f"{rate_hz} Hz, gain {gain}", again, map(shared, found))


def print_screening(scenes, truths, tracing):
    """What the screen costs the faintest whistles."""
    channels = [dsp.prepare(each, RATE, tracing.scale) for each in scenes]
    for name, least_logit in (("screened", screening._LEAST_LOGIT), ("not screened", -np.inf)):
        with patch.object(screening, "_LEAST_LOGIT", least_logit):
            print_scores(f"4 to 6 dB, {name}", [traced(each, tracing) for each in channels], truths)


def traced(channel, tracing):
    return whistles(confident_contours(find_contours(channel, tracing), tracing.min_confidence))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scenes", type=int, default=30)
    args = parser.parse_args()
    recordings = [
        [sim.resample_contour(each) for each in drawn if each.duration_s > 0.02 and each.freq_hz.max() < 42_000]
        for path in sorted(args.data.glob("contours/*/*.bin"))
        if len(drawn := read_contours(path)) > 50
    ]
    seas = [sim.whiten(read_audio(path)[0][0]) for path in find_audio(args.data / "noise")]
    rng, tracing = np.random.default_rng(0), Tracing()
    scenes, truths = zip(*(chorus(recordings[n % len(recordings)], seas, rng) for n in range(args.scenes)), strict=True)
    channels = [dsp.prepare(each, RATE, tracing.scale) for each in scenes]

    found = [traced(each, tracing) for each in channels]
    print(f"{sum(each.duration_s >= 0.15 for truth in truths for each in truth)} whistles of 150 ms or more")
    print("| Tracer | Precision | Recall | F1 | Whole | Error (Hz) |")
    print_scores("default", found, truths)
    peaks = [spectral_peaks(each) for each in channels]
    for name, changes in SWEEPS.items():
        method = replace(Ahmed(), **changes)
        print_scores(name, [stenella.track_peaks(*each, hop_s=0.004, method=method) for each in peaks], truths)
    print("\n| Confidence | Contours | Mean | Real |")
    print_calibration(found, truths)
    print()
    print_invariance(scenes[:10], found[:10])
    faint = (chorus(recordings[n % len(recordings)], seas, rng, (4, 6)) for n in range(args.scenes))
    print_screening(*zip(*faint, strict=True), tracing)


if __name__ == "__main__":
    main()
