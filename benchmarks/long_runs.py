"""The figures of docs/speed.md for long runs and live input, measured through the command on simulated audio.

    python benchmarks/long_runs.py [memory] [files] [wide] [array] [workers] [live]

`workers` and `live` measure the time on the wall, so they need an idle machine. Long recordings are hard links to one
file under many dated names, and take no room. It runs on Linux and macOS.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

STENELLA = [sys.executable, "-m", "stenella"]
SITE = ("--sound-speed", 1500, "--water-depth", 200)
_numbers = count()


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float
    written_mb: float


def new(name: str) -> Path:
    return Path(f"{name}{next(_numbers)}")


def run(*words: object, workers: int = 1) -> Cost:
    """This process imports nothing large, since a child's peak memory starts from its parent's."""
    output, start = new("results"), time.perf_counter()
    line = [*STENELLA, "run", *map(str, words), "-o", str(output), "--workers", str(workers)]
    _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(line)} failed")
    peak_mb = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    written_mb = sum(path.stat().st_size for path in output.iterdir()) / 1e6
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, peak_mb, written_mb)


@cache
def scene(*options: object) -> Path:
    folder = new("scene")
    subprocess.run([*STENELLA, "simulate", "-o", folder, *map(str, options)], check=True, stdout=subprocess.DEVNULL)
    return folder


def repeated(source: Path, files: int, every_s: int) -> Path:
    folder = new("audio")
    folder.mkdir()
    for number in range(files):
        start = datetime(2024, 1, 1) + timedelta(seconds=number * every_s)
        (folder / f"buoy_{start:%Y%m%d_%H%M%S}.wav").hardlink_to(source)
    return folder


def minutes(length: int) -> Path:
    return repeated(scene("--layout", "single", "--duration", 60) / "audio.wav", length, 60)


def memory() -> None:
    run(minutes(1))  # compiles
    short, long = run(minutes(10)), run(minutes(600))
    print(f"peak memory: {short.peak_mb:.0f} MB for 10 minutes, {long.peak_mb:.0f} MB for 10 hours")
    hours = 590 / 60
    print(
        f"an hour of one hydrophone: {(long.cpu_s - short.cpu_s) / hours:.1f} s of CPU, "
        f"{(long.written_mb - short.written_mb) / hours:.1f} MB of results"
    )


def files() -> None:
    clip = scene("--layout", "single", "--duration", 2, "--rate", 48_000) / "audio.wav"
    base = run(repeated(clip, 1, 10))
    for number in (500, 5000):
        cost = run(repeated(clip, number, 10))
        each_ms = 1e3 * (cost.cpu_s - base.cpu_s) / (number - 1)
        print(f"{number} files of 2 s, with gaps: {each_ms:.1f} ms of CPU each, {cost.peak_mb:.0f} MB")


def gridded(hydrophones: int, length_s: int) -> tuple[object, ...]:
    """Audio and options for hydrophones in a grid, 100 m apart."""
    array = new("array").with_suffix(".csv")
    rows = (f"H{at + 1},{100 * (at % 6)},{100 * (at // 6)},{30 + 20 * (at % 5)}\n" for at in range(hydrophones))
    array.write_text("name,x,y,depth\n" + "".join(rows))
    return (
        repeated(scene("--array", array, "--duration", 10) / "audio.wav", length_s // 10, 10),
        "--array",
        array,
        *SITE,
    )


def wide() -> None:
    fast = scene("--layout", "single", "--duration", 10, "--rate", 500_000) / "audio.wav"
    print(f"peak memory at 500 kHz: {run(repeated(fast, 13, 10)).peak_mb:.0f} MB")
    audio, *site = gridded(32, 30)
    run(scene("--duration", 5) / "audio.wav", "--array", scene("--duration", 5) / "array.csv")  # compiles
    print(f"peak memory on 32 channels: {run(audio).peak_mb:.0f} MB, or {run(audio, *site).peak_mb:.0f} MB located")


def array() -> None:
    audio, *site = gridded(16, 20)
    longer = repeated(next(audio.iterdir()), 12, 10)
    _, short, long = run(audio, *site), run(audio, *site), run(longer, *site)
    print(
        f"an hour of 16 hydrophones, located: {36 * (long.cpu_s - short.cpu_s):.0f} s of CPU, "
        f"{36 * (long.written_mb - short.written_mb):.0f} MB of results, {long.peak_mb:.0f} MB of memory"
    )


def workers() -> None:
    run(minutes(1))
    audio = minutes(600)
    one, two = run(audio), run(audio, workers=2)
    print(f"10 hours: {one.wall_s:.0f} s on one worker, {two.wall_s:.0f} s on two: {one.wall_s / two.wall_s:.2f} times")


def live() -> None:
    """Pipe four channels at their own pace, past the close of two spans, and time each position as it is printed."""
    star = scene("--duration", 45)
    run(star / "audio.wav", "--array", star / "array.csv", *SITE)
    whole = (star / "audio.wav").read_bytes()
    first = whole.index(b"data") + 8
    samples, each_s = whole[first:] * 3, 0.05
    block = round((len(whole) - first) / 45 * each_s)
    line = [*STENELLA, "live", "-o", new("live"), "--array", star / "array.csv", *SITE]
    process = subprocess.Popen(list(map(str, line)), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    time.sleep(5)  # it starts before the sound does
    start = time.perf_counter()

    def send() -> None:
        with process.stdin as pipe:
            pipe.write(whole[:first])
            for number, place in enumerate(range(0, len(samples), block), 1):
                time.sleep(max(start + number * each_s - time.perf_counter(), 0))
                pipe.write(samples[place : place + block])
                pipe.flush()

    threading.Thread(target=send).start()
    waits_s = [
        time.perf_counter() - start - float(found[1])
        for printed in process.stdout
        if (found := re.search(rb"to ([\d.]+) s .* at x", printed))
    ]
    _, _, usage = os.wait4(process.pid, 0)
    print(
        f"{len(waits_s)} live positions came {statistics.median(waits_s):.1f} s after their calls' ends (median), "
        f"and {max(waits_s):.1f} s at most, on {(usage.ru_utime + usage.ru_stime) / 135:.0%} of a core"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, files, wide, array, workers, live)}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
            sys.stdout.flush()
