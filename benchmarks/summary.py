"""How true and how quick `summarize` is.

    python benchmarks/summary.py month WORK [--noise DIR --contours FILE.csv.gz]
    python benchmarks/summary.py year WORK
    python benchmarks/summary.py cost WORK

`month` simulates a duty-cycled recorder off Hawaii whose dolphins call at night, with a week of loud noise. With
`--noise` and `--contours` (columns whistle, time_s, freq_hz), the backgrounds are recorded and the shapes are traced
ones. `year` writes the tables of a year of one busy hydrophone, and times the command on them. `cost` gives the share
of a run's time that goes to measuring recall.
"""

import argparse
import os
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
import soxr

import stenella
from stenella.ecology.levels import band_column, band_numbers
from stenella.pipeline import analysis
from stenella.results.folder import write_results
from stenella.settings.tracing import PRESETS
from stenella.simulation.shapes import random_contour, resample_contour
from stenella.simulation.voice import mix_in, random_voice, sound_of
from stenella.whistles import MEASUREMENTS

START, SITE, RATE_HZ, FULL_SCALE_DB = datetime(2024, 6, 1, 10, tzinfo=UTC), (21.3, -158.2), 48_000, 170
DAYS, FILE_S, LOUD_DAYS, LOUDER_DB = 30, 20, range(14, 21), 12
NOISE_DB = 105  # from 2.5 to 24 kHz, on an ordinary day
LEVELS_DB = (80, 85, 90, 95, 100, 105, 115)


def background(rng, clips):
    """Noise whose spectrum falls by 5 dB an octave, or a recorded clip repeated, at 0 dB in the analysed band."""
    size = FILE_S * RATE_HZ
    freq_hz = np.fft.rfftfreq(size, 1 / RATE_HZ)
    if clips:
        clip = clips[rng.integers(len(clips))]
        spectrum = np.fft.rfft(np.resize(np.append(clip, clip[::-1]), size))
    else:
        spectrum = np.fft.rfft(rng.normal(size=size)) * np.maximum(freq_hz, 1000) ** (-5 / 6)
    return np.fft.irfft(spectrum) * size / np.sqrt(2 * np.sum(np.abs(spectrum[freq_hz >= 2500]) ** 2))


def simulate_month(folder, clips, shapes):
    """Write a file for each hour, and return a row for each whistle."""
    rng, rows = np.random.default_rng(0), []
    folder.mkdir(parents=True)
    for hour in range(24 * DAYS):
        noise_db = NOISE_DB + LOUDER_DB * (hour // 24 in LOUD_DAYS)
        samples = background(rng, clips) * 10 ** ((noise_db - FULL_SCALE_DB) / 20)
        at_night = not 6 <= hour % 24 < 19
        for start_s in np.arange(0.3, FILE_S - 2, 2.5):
            if rng.random() < (0.7 if at_night else 0.05):
                contour = shapes[rng.integers(len(shapes))] if shapes else random_contour(rng, band_hz=(4000, 20_000))
                sound, level_db = sound_of(random_voice(contour, rng), RATE_HZ)[1], rng.choice(LEVELS_DB)
                gain = 10 ** ((level_db - FULL_SCALE_DB) / 20) / sound.std()
                mix_in(samples, round(start_s * RATE_HZ), sound, gain)
                rows.append((hour, 3600 * hour + start_s, len(sound) / RATE_HZ, level_db))
        name = f"buoy_{START + timedelta(hours=hour):%Y%m%dT%H%M%S}Z.wav"
        soundfile.write(folder / name, samples, RATE_HZ, "PCM_16")
    return pd.DataFrame(rows, columns=["hour", "start_s", "duration_s", "level_db"])


def month(work, noise, contours):
    if not (work / "truth.csv").exists():
        read = [soundfile.read(path) for path in sorted(noise.glob("*.flac"))] if noise else []
        clips = [soxr.resample(clip, rate_hz, RATE_HZ) for clip, rate_hz in read if rate_hz >= RATE_HZ]
        traced = pd.read_csv(contours, nrows=150_000).groupby("whistle") if contours else []
        shapes = [stenella.Contour(each["time_s"].to_numpy(), each["freq_hz"].to_numpy()) for _, each in traced]
        shapes = [
            resample_contour(each) for each in shapes if 0.15 <= each.duration_s <= 2 and each.freq_hz.max() < 21_000
        ]
        simulate_month(work / "audio", clips, shapes).to_csv(work / "truth.csv", index=False)
    truth = pd.read_csv(work / "truth.csv")
    results = stenella.run(work / "audio", work / "results", full_scale_db=FULL_SCALE_DB, workers=1)
    calls = results.calls.assign(middle_s=(results.calls["start_s"] + results.calls["end_s"]) / 2)
    calls["true"] = pd.IntervalIndex.from_arrays(truth["start_s"], truth.eval("start_s + duration_s")).get_indexer(
        calls["middle_s"]
    )
    truth["found"], truth["loud"] = truth.index.isin(calls["true"]), (truth["hour"] // 24).isin(LOUD_DAYS)
    for level_db in LEVELS_DB:
        hours = stenella.summarize(results, site=SITE, level_db=level_db).presence
        truth.loc[truth["level_db"] == level_db, "predicted"] = truth["hour"].map(hours["recall"])
    summary = stenella.summarize(results, site=SITE)
    hours, loud = summary.presence, (summary.presence.index // 24).isin(LOUD_DAYS)

    print(f"{len(truth)} whistles, {truth['found'].sum()} found; {len(calls)} calls, {(calls['true'] < 0).sum()} false")
    expected = truth[truth["found"]].groupby("hour").size().reindex(hours.index, fill_value=0)
    print(f"Hours with exactly the whistles found: {(hours['calls'] == expected).mean():.1%}")
    print(f"Effort: {hours['effort_s'].sum():.0f} s of {24 * DAYS * FILE_S}")
    print(summary.diel.groupby("light")[["calls", "effort_s"]].sum().eval("60 * calls / effort_s").round(1).to_dict())
    print(f"Flagged: {hours['deaf'][loud].mean():.1%} of the loud week, {hours['deaf'][~loud].mean():.1%} of the rest")
    noise_error_db = hours["noise_db"] - NOISE_DB - LOUDER_DB * loud
    print(f"Noise error: median {noise_error_db.median():+.2f} dB, largest {noise_error_db.abs().max():.2f}")
    matched = calls[calls["true"] >= 0].join(truth.add_suffix("_true"), "true")
    error_db = matched["level_db"] - matched["level_db_true"]
    by_snr = error_db.groupby(matched["level_db_true"] - NOISE_DB - LOUDER_DB * matched["loud_true"])
    print("Level error, by level above the broadband noise:")
    print(by_snr.agg(calls="size", median="median", within_1_db=lambda each: (each.abs() <= 1).mean()).round(2))
    print(f"All calls: median {error_db.median():+.2f} dB, {(error_db.abs() <= 1).mean():.0%} within 1 dB")
    whole = matched.eval("(end_s - start_s) / duration_s_true > 0.9") & ~matched["true"].duplicated(keep=False)
    print(f"The {whole.sum()} traced whole, as one call: {(error_db[whole].abs() <= 1).mean():.0%} within 1 dB")
    print(f"Recall, from {len(results.recall)} probes:")
    for groups in (["loud"], ["loud", "level_db"]):
        print(truth.groupby(groups)[["found", "predicted"]].mean().round(3))


def year(work, calls=1_000_000):
    rng, seconds = np.random.default_rng(0), 365 * 86_400
    minutes_s, start_s = np.arange(0.0, seconds, 60), np.sort(rng.uniform(0, seconds, calls))
    probes_s = np.sort(rng.uniform(0, seconds, 7 * seconds // 600))
    noise_db = 100 + 5 * np.sin(minutes_s / 1e5)
    probes_db = np.interp(probes_s, minutes_s, noise_db) - 20 + rng.triangular(-8, 2, 22, len(probes_s))
    found = probes_db + rng.logistic(0, 1.5, len(probes_s)) > np.interp(probes_s, minutes_s, noise_db) - 18
    bands = {
        band_column(each): noise_db - rng.normal(12, 1, len(noise_db)) for each in band_numbers(PRESETS["dolphin"])
    }
    tables = {
        "effort": {"start_s": [0.0], "end_s": [seconds]},
        "noise": {"start_s": minutes_s, "end_s": minutes_s + 60, "noise_db": noise_db, **bands},
        "recall": {"start_s": probes_s, "mean_hz": 1e4, "level_db": probes_db, "found": found.astype(int)},
        "whistles": {"whistle": np.arange(calls) + 1, "call": np.arange(calls) + 1, "kind": "whistle"}
        | {"start_s": start_s, "end_s": start_s + 0.5, "low_hz": 6e3, "high_hz": 12e3}
        | {name: rng.random(calls) for name in ("snr_db", "confidence", *MEASUREMENTS)}
        | {"level_db": rng.normal(90, 5, calls)},
    }
    names = {"recording": "buoy", "hydrophone": "1", "db_re": "1 uPa"}
    run = {"recordings": {"buoy": {"start_time": START.isoformat(), "hydrophones": ["1"]}}}
    if not (work / "run.json").exists():
        write_results(work, {name: pd.DataFrame(table).assign(**names) for name, table in tables.items()}, run)
    # A forked process inherits this one's peak memory, so a small one starts the command and measures it.
    subprocess.run([sys.executable, __file__, "time", str(work)], check=True)


def time_summaries(work):
    for length in ("day", "hour", "minute"):
        command = [sys.executable, "-m", "stenella", "summarize", work, "--bin", length, "--site", *map(str, SITE)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(f"By {length}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")


def cost(work):
    """One simulated minute is repeated, with and without whistles."""
    spent_s, probe_rows = [], analysis.probe_rows

    def timed(*given, **options):
        before_s = time.process_time()
        rows = probe_rows(*given, **options)
        spent_s.append(time.process_time() - before_s)
        return rows

    analysis.probe_rows = timed
    for animals in (0, 3):
        scene = stenella.simulate(work / f"scene{animals}", layout="single", duration_s=60, animals=animals)
        stenella.run(scene.audio, workers=1)  # loads the networks
        samples, rate_hz = soundfile.read(scene.audio[0], dtype="int16")
        for minutes in (1, 10, 60):
            soundfile.write(work / "repeated.wav", np.tile(samples, minutes), rate_hz)
            spent_s.clear()
            before_s = time.process_time()
            stenella.run(work / "repeated.wav", workers=1)
            share = sum(spent_s) / (time.process_time() - before_s)
            print(f"{animals} animals, {minutes} min: recall takes {sum(spent_s):.2f} s, or {share:.1%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["month", "year", "cost", "time"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--noise", type=Path)
    parser.add_argument("--contours", type=Path)
    given = parser.parse_args()
    if given.what == "month":
        month(given.work, given.noise, given.contours)
    else:
        {"year": year, "cost": cost, "time": time_summaries}[given.what](given.work)
