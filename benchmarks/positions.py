"""Speed and accuracy of positions, from simulated arrivals and from real delays.

python benchmarks/positions.py speed
python benchmarks/positions.py month
python benchmarks/positions.py ellipses
python benchmarks/positions.py towed DATA/field/towed-array [PICTURE.png]
"""

import resource
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import stenella
from stenella.pipeline.localization import locate_delays, locate_run
from stenella.site.geometry import Clock, Site

STAR_M = np.array([[0, 0, -150], [0, 1000, -100], [866, -500, -180], [-866, -500, -120.0]])
GRID_M = np.array([[x, y, -50 - (x + 3 * y) % 130] for x in range(0, 24_000, 3000) for y in range(0, 12_000, 3000)])
RING_M = np.array([[0, 0, -45], *([700 * np.sin(a), 700 * np.cos(a), -55] for a in np.arange(7) * 2 * np.pi / 7)])
SIGMA_S = 5e-5


def delay_table(arrival_s: np.ndarray) -> pd.DataFrame:
    """Every pair of the arrivals (call, hydrophone) that are not NaN."""
    parts = []
    for i, j in combinations(range(arrival_s.shape[1]), 2):
        call = np.flatnonzero(np.isfinite(arrival_s[:, i] + arrival_s[:, j]))
        columns = {"call": call, "time_s": arrival_s[call, i], "reference": f"H{i + 1}", "hydrophone": f"H{j + 1}"}
        parts.append(pd.DataFrame(columns).assign(delay_s=arrival_s[call, j] - arrival_s[call, i]))
    return pd.concat(parts).assign(sigma_s=np.sqrt(2) * SIGMA_S)


def speed() -> None:
    """The whole command, report included, on ten animals that circle and call twice a second between them."""
    rng = np.random.default_rng(1)
    for hydrophones_m, calls in ((STAR_M, 1000), (STAR_M, 10_000), (STAR_M, 100_000), (GRID_M, 10_000)):
        time_s, animal = np.sort(rng.uniform(0, calls / 2, calls)), rng.integers(10, size=calls)
        centre_m = rng.uniform(hydrophones_m.min(0), hydrophones_m.max(0), (10, 3)) * [1, 1, 0.25]
        position_m = (
            centre_m[animal] + 200 * np.c_[np.cos(time_s / 100 + animal), np.sin(time_s / 100 + animal), 0 * time_s]
        )
        travel_s = np.linalg.norm(position_m[:, None] - hydrophones_m, axis=2) / 1500
        arrival_s = np.where(travel_s < 3, time_s[:, None] + travel_s + rng.normal(0, SIGMA_S, travel_s.shape), np.nan)
        with tempfile.TemporaryDirectory() as folder:
            delays = delay_table(arrival_s)
            delays.to_csv(f"{folder}/given.csv", index=False)
            array = pd.DataFrame(hydrophones_m, columns=list("xyz")).assign(sigma_m=0.1)
            array.rename(lambda row: f"H{row + 1}").to_csv(f"{folder}/array.csv", index_label="name")
            words = (
                "locate given.csv --array array.csv --sound-speed 1500 --sound-speed-sigma 0.3 --water-depth 200 -o out"
            )
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            done = subprocess.run(
                [sys.executable, "-m", "stenella", *words.split()], cwd=folder, capture_output=True, check=True
            )
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cost = f"{sum(after[:2]) - sum(before[:2]):.1f} s of CPU, {after.ru_maxrss / 1024:.0f} MB at most so far"
        print(
            f"{len(hydrophones_m)} hydrophones, {len(delays):,} delays: {cost}. {done.stdout.decode().splitlines()[0]}"
        )


def judged(positions: pd.DataFrame, position_m: np.ndarray) -> pd.DataFrame:
    """Each call's level error, and whether the truth is inside its 95% ellipse and within 2 sigma in depth."""
    best = positions.drop_duplicates("call")
    miss_m = best[["x_m", "y_m", "z_m"]].to_numpy() - position_m[best["call"]]
    east, north, up = (miss_m / best[["sigma_x_m", "sigma_y_m", "sigma_z_m"]].to_numpy()).T
    chi2 = (east**2 - 2 * best["corr_xy"] * east * north + north**2) / (1 - best["corr_xy"] ** 2)
    return pd.DataFrame({"error_m": np.hypot(*miss_m.T[:2]), "inside": chi2 < 5.99, "depth": np.abs(up) < 2})


def summary(best: pd.DataFrame, calls: int) -> str:
    return (
        f"placed {len(best) / calls:.1%}, median {best['error_m'].median():.2f} m, "
        f"inside {best['inside'].mean():.1%}, depth within 2 sigma {best['depth'].mean():.1%}"
    )


def separate(site: Site, clock_sigma_s: float) -> Site:
    return site.with_clocks([Clock(sigma_s=clock_sigma_s)] * len(site), range(len(site)))


def pods(rng: np.random.Generator, starts_s: np.ndarray, calls: int, length_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Times and positions of the calls of five animals at each start, which pass within 600 m of the array's middle."""
    pod, animal, since_s = rng.integers(len(starts_s), size=calls), rng.integers(5, size=calls), rng.random(calls)
    middle_m = rng.uniform(-500, 500, (len(starts_s), 1, 3)) + rng.normal(0, 100, (len(starts_s), 5, 3))
    middle_m[..., 2] = -rng.uniform(2, 50, (len(starts_s), 5))
    heading = rng.uniform(0, 2 * np.pi, len(starts_s))[pod]
    swum_m = 1.5 * length_s * (since_s - 0.5)[:, None] * np.c_[np.cos(heading), np.sin(heading), 0 * heading]
    time_s = starts_s[pod] + length_s * since_s
    return np.sort(time_s), (middle_m[pod, animal] + swum_m)[np.argsort(time_s)]


def month(calls: str = "100000") -> None:
    """Eight recorders whose clocks are minutes apart, drift, follow the day's warmth and, twice, drop samples."""
    rng, count = np.random.default_rng(1), int(calls)
    days = 30 * count / 100_000
    time_s, position_m = pods(rng, rng.uniform(0, days * 86_400, int(5 * days)), count, 900)
    arrival_s = time_s[:, None] + np.linalg.norm(position_m[:, None] - RING_M, axis=2) / 1512
    daily_s = 0.3e-6 * 86_400 / (2 * np.pi) * np.sin(2 * np.pi * arrival_s / 86_400 + rng.uniform(0, 7, 8))
    ageing_s = rng.normal(0, 0.5e-6, 8) * arrival_s**2 / (30 * 86_400)
    error_s = rng.uniform(-120, 120, 8) + rng.normal(0, 15e-6, 8) * arrival_s + daily_s + ageing_s
    error_s[:, [3, 5]] -= [0.4, 2.0] * (time_s[:, None] > time_s[[count // 3, count // 2]])
    arrival_s += (
        error_s
        + rng.normal(0, 2e-4, error_s.shape)
        + 0.02 * rng.random(error_s.shape) * (rng.random(error_s.shape) < 0.02)
    )
    call, hydrophone = np.nonzero(rng.random(arrival_s.shape) < 0.9)
    columns = {"call": call, "kind": "whistle", "hydrophone": hydrophone, "time_s": arrival_s[call, hydrophone]}
    table = pd.DataFrame(columns).assign(sigma_s=2e-4, probability=1.0)
    site = Site.fixed(rng.normal(RING_M, [5, 5, 1]), z_range_m=(-60, 0), sigma_m=5, sound_speed_sigma=25)
    start_s = time.process_time()
    found = locate_run({"month": table}, {"month": separate(site, 60)})
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{count:,} calls: {time.process_time() - start_s:.0f} s of CPU, {peak_mb:.0f} MB with the simulation")
    print(summary(judged(found.tables["positions"], position_m), count), found.facts)
    print(
        f"{found.tables['tracks']['track'].nunique()} tracks of {5 * int(5 * days)}",
        *found.faults,
        *found.notes,
        sep="\n",
    )


def ellipses(deployments: str = "100") -> None:
    """Deployments of 100 calls each, whose set-up is drawn as wrong as it is declared to be."""
    rng, count = np.random.default_rng(1), int(deployments)
    for case, hydrophones_m, sigma_m, clock_s, speed_m_s in (
        ("four, exact", STAR_M, 0, 0, 0),
        ("three, exact", STAR_M[1:], 0, 0, 0),
        ("four; positions 2 m, clocks 1 ms, speed 10 m/s", STAR_M, 2, 1e-3, 10),
        ("eight; the same", RING_M, 2, 1e-3, 10),
        ("eight; positions 5 m, clocks 60 s, speed 25 m/s", RING_M, 5, 60, 25),
    ):
        site = Site.fixed(hydrophones_m, z_range_m=(-60, 0), sigma_m=sigma_m, sound_speed_sigma=speed_m_s)
        parts = []
        for _ in range(count):
            time_s, position_m = pods(rng, np.array([0.0, 200.0]), 100, 200)
            range_m = np.linalg.norm(position_m[:, None] - rng.normal(hydrophones_m, sigma_m), axis=2)
            late_s = rng.normal(range_m / rng.normal(1500, speed_m_s), SIGMA_S) + rng.normal(0, clock_s, len(site))
            found = locate_delays(delay_table(time_s[:, None] + late_s), separate(site, clock_s) if clock_s else site)
            parts.append(judged(found.tables["positions"], position_m))
        print(f"{case}: {summary(pd.concat(parts), 100 * count)}", flush=True)


def towed(folder: str, picture: str | None = None) -> None:
    """The HICEAS encounter, from the ship's GPS and the cable's length alone."""
    tracks, whistles = (pd.read_csv(f"{folder}/{name}.csv") for name in ("delay_tracks", "pamguard_whistle_delays"))
    with tempfile.TemporaryDirectory() as scratch:
        (array := Path(scratch, "array.csv")).write_text("name,astern_m,depth\nH1,335,9\nH2,360.59,12\n")
        settings = {"ship": f"{folder}/GPSandPosition_table.csv", "sound_speed": 1500, "z_range": (-50, 0)}
        tracked, raw = (
            stenella.locate(
                pd.DataFrame(
                    {"call": time_s.index, "time_s": time_s, "reference": "H2", "hydrophone": "H1", "delay_s": delay_s}
                ),
                array=array,
                start="2017-09-12T16:58:26.960Z",
                **settings,
            )
            for time_s, delay_s in ((tracks["time_s"], tracks["tdoa_s"]), (whistles["time"] - 1800, -whistles["tdoa"]))
        )
    bearings = tracked.bearings.set_index("call").astype({"track": float, "tracklet": float})
    found = bearings["track"].fillna(-bearings["tracklet"])
    shared = [list(own) for own in tracks["track"].groupby(found).unique() if len(own) > 1]
    print(f"{found.notna().sum() / len(tracks):.1%} of points on {found.nunique()} tracks; sharing one: {shared}")
    print(tracked.groups.to_string(), raw.groups.to_string(), f"{len(raw.bearings)} whistles with GPS", sep="\n")
    if picture:
        draw(raw, picture)


def draw(results: stenella.Results, picture: str) -> None:
    import matplotlib.pyplot as plt
    from matplotlib.patches import Ellipse

    figure, (over_time, chart) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
    bearings, path = results.bearings, results.hydrophones.query("hydrophone == 'H1'")
    over_time.plot(bearings["time_s"], bearings["bearing_deg"], ".", color="0.75", markersize=3)
    over_time.set(xlabel="time (s)", ylabel="bearing from ahead (°)")
    chart.plot(path["x_m"], path["y_m"], "k", label="array, heading east")
    for colour, (track, sides) in zip(("C0", "C1", "C2", "C3"), results.groups.groupby("track"), strict=False):
        own = bearings[bearings["track"] == track]
        over_time.plot(own["time_s"], own["bearing_deg"], ".", color=colour, markersize=3)
        label = f"{sides['perpendicular_m'].iloc[0]:.0f} ± {sides['sigma_m'].iloc[0]:.0f} m abeam, either side"
        chart.plot(sides["x_m"], sides["y_m"], "o", color=colour, markersize=4, label=label)
        nearest = own["call"].iloc[(own["bearing_deg"] - 90).abs().argmin()]
        for row in results.positions[results.positions["call"] == nearest].itertuples():
            shared = row.corr_xy * row.sigma_x_m * row.sigma_y_m
            variances, axes = np.linalg.eigh([[row.sigma_x_m**2, shared], [shared, row.sigma_y_m**2]])
            angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
            chart.add_patch(
                Ellipse((row.x_m, row.y_m), *2 * np.sqrt(5.99 * variances), angle=angle, fill=False, color=colour)
            )
    chart.set(xlabel="east (m)", ylabel="north (m)", aspect="equal", adjustable="datalim")
    chart.legend(fontsize=8, loc="upper right")
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    {"speed": speed, "month": month, "ellipses": ellipses, "towed": towed}[sys.argv[1]](*sys.argv[2:])
