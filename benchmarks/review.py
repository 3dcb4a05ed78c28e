"""Time the report and the viewer on 10 hours of four hydrophones with a million whistles.

    python benchmarks/review.py SCRATCH_FOLDER

One simulated minute is analysed, and its file and tables are repeated. To keep the folder under 1 GB, the files are
hard links and each contour keeps 8 points. Needs Linux, psutil, Playwright, and Chromium on the PATH.
"""

import os
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import Page, sync_playwright

import stenella
from stenella.pages.viewer.app import App
from stenella.pages.viewer.saving import Saver
from stenella.pipeline.review import save_review
from stenella.results import csvtext, edits
from stenella.results.folder import write_run

MINUTES, WHISTLES, POINTS = 600, 1_000_000, 8
START = datetime(2024, 5, 1, 6, tzinfo=UTC)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
TIMED_REPORT = """
import sys, time, pandas, scipy.fft, stenella.results.audio, stenella.settings.tracing  # as any run has
before_s = time.process_time()
from stenella.pages.report import write_report
write_report(sys.argv[1])
peak_kb = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
print(f"{time.process_time() - before_s:.2f} s of CPU and {int(peak_kb) // 1024} MB")
"""
GO = """async ([start_s, length_s]) => {
  const before = performance.now();
  show([start_s, start_s + length_s]);
  await new Promise((done) => {
    new MutationObserver(() => lanes.host.ariaBusy === "false" && done()).observe(lanes.host, { attributes: true });
  });
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return (performance.now() - before) / 1000;
}"""


def lengthen(minute: stenella.Results, folder: Path) -> None:
    folder.mkdir()
    paths = [folder / f"audio_{START + timedelta(minutes=at):%Y%m%dT%H%M%SZ}.wav" for at in range(MINUTES)]
    for path in paths:
        os.link(minute.timeline["path"].iloc[0], path)
    points = minute.contours.groupby("whistle").indices.values()
    thinned = minute.contours.iloc[np.concatenate([r[np.linspace(0, len(r) - 1, POINTS).astype(int)] for r in points])]
    tables = {
        name: minute.read(name)
        for name in ("files", "timeline", "effort", "calls", "whistles", "delays", "positions", "tracks")
    }
    layers = -(-WHISTLES // (MINUTES * len(minute.whistles)))
    for name, table in (tables | {"contours": thinned}).items():
        each = layers if {"whistle", "call"} & set(table) else 1
        with (folder / f"{name}.csv").open("wb") as file:
            csvtext.write_header(file, list(table))
            for minutes in np.split(np.arange(MINUTES), 20):
                copy = np.repeat(np.arange(minutes[0] * each, (minutes[-1] + 1) * each), len(table))
                rows = pd.concat([table] * (len(minutes) * each), ignore_index=True)
                for column in {"time_s", "start_s", "end_s"} & set(table):
                    rows[column] += 60 * (copy // each)
                for column in {"whistle", "harmonic_of", "part_of", "call", "track"} & set(table):
                    rows[column] += copy * (len(minute.whistles) + 1)
                for column in {"file", "path"} & set(table):
                    rows[column] = np.array(paths, str)[copy // each]
                csvtext.write_rows(file, rows, list(table))
    shutil.copy(minute.folder / "hydrophones.csv", folder)
    write_run(folder, minute.run | {"tables": edits.digests(folder)})


def cpu_s() -> np.ndarray:
    """The CPU time of this process, which runs the server, and of the browser's. Their sum bounds the wait."""
    browser = (each.cpu_times() for each in psutil.Process().children(recursive=True) if "chrom" in each.name())
    return np.array([time.process_time(), sum(each.user + each.system for each in browser)])


def time_report(page: Page, folder: Path) -> None:
    written = subprocess.check_output([sys.executable, "-c", TIMED_REPORT, folder], text=True).strip()
    before_s, started_s = cpu_s(), time.perf_counter()
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector(".map")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    size_mb = (folder / "report.html").stat().st_size / 1e6
    print(f"{folder.name}: written in {written}; {size_mb:.1f} MB")
    print(f"  opens in {time.perf_counter() - started_s:.2f} s, with {(cpu_s() - before_s)[1]:.2f} s of CPU")


def time_viewer(page: Page, folder: Path) -> None:
    before_s = time.process_time()
    with stenella.view(folder, browser=False) as viewer:
        print(f"viewer: starts in {time.process_time() - before_s:.1f} s of CPU")
        page.goto(viewer.url)
        page.wait_for_selector("#lanes[aria-busy=false]")
        rng = np.random.default_rng(0)
        for length_s, count in ((1, 5), (8, 5), (30, 2), (80, 2), (600, 2), (60 * MINUTES, 1)):
            before = cpu_s()
            waits_s = [page.evaluate(GO, [rng.uniform(0, 60 * MINUTES - length_s), length_s]) for _ in range(count)]
            server_s, browser_s = (cpu_s() - before) / count
            print(f"{length_s:>6} s: worst {max(waits_s):.2f} s; CPU: server {server_s:.2f}, browser {browser_s:.2f}")
        page.goto("about:blank")


def time_review(folder: Path) -> None:
    """The wait for a step, which leaves the tables to `save_review`, and the time that this then takes."""
    app = App(Saver(folder, lambda _: None))
    for name, count in (("verdict", 50), ("delete", 5)):
        before_s = time.process_time()
        for _ in range(count):
            whistle = app.call(call=app.review()["next"])["whistle"]
            app.answer(name, {"whistle": whistle["whistle"]} | ({"answer": "noise"} if name == "verdict" else {}))
            app.recording(whistle["recording"])
        step_s, before_s = (time.process_time() - before_s) / count, time.process_time()
        save_review(folder)
        print(f"{name}: {step_s:.2f} s of CPU each; then {time.process_time() - before_s:.0f} s in the background")


def main(scratch: Path) -> None:
    if not (scratch / "long").exists():
        scene = stenella.simulate(scratch / "scene", duration_s=60, animals=4, start=START)
        lengthen(stenella.run(scene.audio, scratch / "minute", workers=1, **scene.settings), scratch / "long")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        for name in ("minute", "long"):
            time_report(page, scratch / name)
        time_viewer(page, scratch / "long")
    time_review(scratch / "long")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
