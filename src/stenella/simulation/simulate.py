"""`stenella simulate`: scenes with known truth, as the files that users bring."""

import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import soxr

from stenella.errors import StenellaError
from stenella.exchange import read_contours
from stenella.recordings import find_audio, read_audio
from stenella.recordings.search import Paths, listed
from stenella.records import Contour
from stenella.results import csvtext
from stenella.results.folder import write_csv
from stenella.settings.site import SiteSettings
from stenella.settings.tracing import PRESETS, Preset
from stenella.simulation import resample_contour, scenefiles, sea_noise, typical_level
from stenella.simulation.animals import pings_of, swim_near, whistles_of
from stenella.simulation.layouts import Layout, layout_tables
from stenella.simulation.recorder import Recorder
from stenella.simulation.scene import Propagation, Scene
from stenella.site.geometry import Route, Site
from stenella.site.reading import read_site
from stenella.times import start_time

# Preset -> how much slower and higher its calls are than a dolphin's, and a sample rate that holds them.
_SPECIES = {"dolphin": (1.0, 1.0, 96_000), "orca": (2.0, 0.25, 48_000), "baleen": (4.0, 0.025, 8000)}
_LONGEST_S, _MOST_ANIMAL_S, _MOST_HYDROPHONES = 86_400, 200_000, 64
_NOISE_S = 20  # of each hydrophone's clip, which longer scenes carry on


@dataclass(frozen=True)
class Simulation:
    """A simulated scene's files: `stenella.run(scene.audio, output, **scene.settings)` analyses it."""

    folder: Path
    audio: list[Path]
    settings: dict[str, Any]
    scene: Scene

    def truth(self, name: str) -> pd.DataFrame:
        """Read the true `contours`, `delays`, `positions` or `tracks`."""
        return csvtext.read_csv(self.folder / "truth" / f"{name}.csv")

    @property
    def command(self) -> str:
        """The command that analyses it, but for its output."""
        words = ["stenella", "run", *map(str, self.audio)]
        for name, value in self.settings.items():
            values = value if isinstance(value, tuple) else (value,)
            words += [f"--{name.replace('_', '-')}", *(f"{x:.10g}" if isinstance(x, float) else str(x) for x in values)]
        return shlex.join(words)


def simulate(
    output: str | Path,
    *,
    layout: Layout | None = None,
    array: str | Path | None = None,
    ship: str | Path | None = None,
    duration_s: float = 20,
    animals: int = 3,
    snr_db: float = 22,
    preset: Preset = "dolphin",
    rate_hz: int | None = None,
    sound_speed: float = 1500,
    water_depth: float = 200,
    noise: Paths = (),
    contours: Paths = (),
    pinger: bool = False,
    start: datetime | str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Simulation:
    """Write the audio of a pod around an array, with its array file and the truth.

    The array is a ready-made `layout` (by default the star), or any `array` file. `snr_db` is a typical call's, in one
    bin at 1 km. Recordings of `noise` and annotated `contours` take the place of made-up ones. With a `pinger`, or
    the layout `recorders`, the array file omits the clocks. `start` dates the files, and is UTC if it has no zone.
    """
    if preset not in _SPECIES:
        raise StenellaError(f"There is no preset {preset!r}. Choose from {', '.join(_SPECIES)}.")
    slower, higher, usual_rate_hz = _SPECIES[preset]
    rate_hz = usual_rate_hz if rate_hz is None else rate_hz
    _check("--duration", duration_s, 1, _LONGEST_S)
    _check("--animals", animals, 0, min(500, _MOST_ANIMAL_S // duration_s))
    _check("--rate", rate_hz, usual_rate_hz // 4, 768_000)
    _check("--snr", snr_db, -40, 60)
    _check("--water-depth", water_depth, 1, 11_000)
    _check("--sound-speed", sound_speed, 200, 2000)
    _check("--seed", seed, 0, 2**32 - 1)
    start = start_time(start, UTC)
    folder, water = Path(output), {"sound_speed": float(sound_speed), "water_depth": float(water_depth)}
    site, tables = _array(layout, array, ship, water, duration_s, start)
    held = _held_at_ends(site, duration_s)

    rng, shapes = np.random.default_rng(seed), _shapes(contours)
    last_s = duration_s - min(1.0, duration_s / 3)  # most of the last call still arrives
    sources = [swim_near(held, rng, duration_s) for _ in range(animals)]
    emissions = [
        emission
        for source in range(animals)
        for emission in whistles_of(source, rng, last_s, snr_db=snr_db, slower=slower, higher=higher, shapes=shapes)
    ]
    settings: dict[str, Any] = {name: folder / f"{name}.csv" for name in tables if len(site) > 1}
    if len(site) > 1:
        settings |= water | {"sound_speed_sigma": 0.0}
    if pinger:
        position_m = np.append(site.positions_m(0.0)[:, :2].mean(axis=0).round() + 100, -water_depth / 2)
        sources.append(Route.fixed(position_m))
        emissions += pings_of(animals, last_s, slower=slower, higher=higher)
        settings |= {"pinger": (float(position_m[0]), float(position_m[1]), float(-position_m[2]))} if settings else {}
    if pinger or layout == "recorders":
        tables["array"] = tables["array"].drop(columns=tables["array"].filter(like="clock_").columns)
    settings |= {} if preset == "dolphin" else {"preset": preset}
    emissions.sort(key=lambda emission: emission.contour.start_s)
    propagation = Propagation() if water_depth >= 50 else Propagation(critical_deg=20, wave_height_m=0.1)  # over sand
    scene = Scene(held, sources, emissions, propagation, seed, PRESETS[preset].frame_s)

    clips = _noise_clips(noise, len(site), rng, rate_hz, min(1.6 * duration_s, _NOISE_S * min(1, 8 / len(site))))
    recorders = [Recorder(scene, hydrophone, rate_hz, clip) for hydrophone, clip in enumerate(clips)]
    audio = scenefiles.plan_audio(site, start)
    count = round(duration_s * rate_hz)
    inputs = [Path(path) for path in (array, ship) if path]
    with scenefiles.scene_folder(folder, [*audio, *(f"{name}.csv" for name in tables)], inputs, overwrite=overwrite):
        for name, table in tables.items():
            write_csv(folder / f"{name}.csv", table)
        scenefiles.write_audio(folder, audio, recorders, count, progress)
        scenefiles.write_truth(folder, scene)
    return Simulation(folder, [] if "files" in tables["array"] else [folder / name for name in audio], settings, scene)


def _check(option: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise StenellaError(f"{option} is {value:g}. Give a value from {low:,.0f} to {high:,.0f}.")


def _array(
    layout: Layout | None,
    array: str | Path | None,
    ship: str | Path | None,
    water: dict[str, Any],
    duration_s: float,
    start: datetime | None,
) -> tuple[Site, dict[str, pd.DataFrame]]:
    """Return the site, and the tables that describe it to `run`."""

    def read(**paths: Any) -> Site:
        return read_site(SiteSettings(**water, **paths), start, UTC)

    if array and layout:
        raise StenellaError("Give --layout or --array, not both.")
    if array:
        site = read(array=array, ship=ship)
        _check("The number of hydrophones", len(site), 1, _MOST_HYDROPHONES)
        return site, {"array": scenefiles.array_table(site, duration_s)}
    if ship:
        raise StenellaError("--ship needs an --array file with astern_m. For a ready-made one, give --layout towed.")
    if layout not in (None, *get_args(Layout)):
        raise StenellaError(f"There is no layout {layout!r}. Choose from {', '.join(get_args(Layout))}.")
    tables = layout_tables(layout or "star", water["water_depth"], duration_s)
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in tables.items():
            table.to_csv(Path(scratch, f"{name}.csv"), index=False)
        return read(**{name: Path(scratch, f"{name}.csv") for name in tables}), tables


def _held_at_ends(site: Site, duration_s: float) -> Site:
    """Return the site with each hydrophone staying put beyond its known track, where the last echoes may reach it."""
    found = []
    for each in site.hydrophones:
        if np.isnan(each.route.at(np.linspace(0, duration_s, 200))).any():
            raise StenellaError(
                f"The position of {each.name} is not known for all of the {duration_s:g} s. "
                "Shorten --duration, or give a --start within its track."
            )
        known = np.isfinite(each.route.position_m).all(axis=1)
        found.append(replace(each, route=Route(each.route.time_s[known], each.route.position_m[known])))
    return replace(site, hydrophones=tuple(found))


def _shapes(paths: Paths) -> list[Contour]:
    paths = listed(paths)
    shapes = [resample_contour(each) for path in paths for each in read_contours(path) if each.duration_s >= 0.1]
    if paths and not shapes:
        raise StenellaError("--contours holds no contour of 0.1 s or longer. Give files of traced whistles.")
    return shapes


def _noise_clips(
    paths: Paths, count: int, rng: np.random.Generator, rate_hz: int, length_s: float
) -> Sequence[np.ndarray]:
    """Return a clip for each hydrophone: made up, or the start of one of the given recordings."""
    if not (paths := listed(paths)):
        return [sea_noise(rng, round(length_s * rate_hz), rate_hz) for _ in range(count)]
    files, clips = find_audio(paths), []
    for number in np.resize(rng.permutation(len(files)), count):
        audio, own_rate_hz = read_audio(files[number], 0, _NOISE_S)
        if audio.shape[1] < own_rate_hz / 2 or not (level := typical_level(audio[0] - audio[0].mean())) > 0:
            raise StenellaError(f"{files[number]} is silent or shorter than half a second. Leave it out of --noise.")
        clip = soxr.resample(audio[0] - audio[0].mean(), own_rate_hz, rate_hz) / level
        clips.append(clip + 1e-3 * rng.standard_normal(len(clip), np.float32))  # the recorder's own hiss
    return clips
