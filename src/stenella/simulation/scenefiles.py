"""The files of a simulated scene: audio, an array file and the truth."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from stenella.errors import StenellaError
from stenella.results import csvtext
from stenella.results.folder import locked, replacing, write_csv
from stenella.simulation import truth
from stenella.simulation.recorder import Recorder
from stenella.simulation.scene import Scene
from stenella.site.geometry import Site

Audio = dict[str, list[int]]  # each file's name, and the hydrophones on its channels

_LIST = "scene.json"  # says that the folder is simulated, and which of its audio files --overwrite may remove
_FORMAT = 1
_TRUTH = tuple(f"truth/{name}.csv" for name in ("contours", "delays", "positions", "tracks"))
_NOISE_LEVEL = 0.001  # of full scale, which leaves 60 dB above it and 78 dB below it in 24 bits
_BLOCK_SAMPLES = 2**23  # on all channels
_WAV_BYTES = 2**32 - 2**10


def plan_audio(site: Site, start: datetime | None) -> Audio:
    """Put all hydrophones in one file or, if they are on separate recorders, each recorder's in its own."""
    date = start.strftime("_%Y%m%dT%H%M%SZ") if start else ""
    audio: Audio = {}
    for hydrophone, stem in enumerate(_stems(site)):
        audio.setdefault(f"{stem}{date}.wav", []).append(hydrophone)
    return audio


def array_table(site: Site, duration_s: float) -> pd.DataFrame:
    """Describe a user's array as it is simulated: in its own x, y and z, and wired to the scene's audio."""
    stems, parts = _stems(site), []
    for number, each in enumerate(site.hydrophones):
        time_s = np.linspace(0, duration_s, 2 + int(duration_s / 2)) if site.moving else np.zeros(1)
        x_m, y_m, z_m = each.route.at(time_s).T
        part = {"name": each.name, "x": x_m, "y": y_m, "z": z_m, "sigma_m": each.sigma_m}
        part["channel"] = stems[: number + 1].count(stems[number])
        if site.moving:
            part["time_s"] = time_s
        if site.geography:
            part["lat"], part["lon"] = site.geography.to_degrees(x_m, y_m)
        if site.recorders.any():
            part["files"] = f"{stems[number]}*.wav"
            part["clock_offset_s"], part["clock_drift_ppm"] = float(each.clock.error_s(0.0)), 1e6 * each.clock.drift
            part["clock_sigma_s"] = each.clock.sigma_s
        parts.append(pd.DataFrame(part))
    return pd.concat(parts, ignore_index=True)


def _stems(site: Site) -> list[str]:
    if not site.recorders.any():
        return ["audio"] * len(site)
    return [f"B{recorder + 1:0{len(str(site.recorders.max() + 1))}}" for recorder in site.recorders]


@contextmanager
def scene_folder(folder: Path, names: list[str], inputs: list[Path], *, overwrite: bool) -> Iterator[None]:
    """Hold a folder in which these files and the truth may be written, without an earlier scene's audio."""
    if own := [path for path in inputs if path.resolve() in [(folder / name).resolve() for name in names]]:
        raise StenellaError(f"The scene would replace {own[0]}, which it is made from. Name another folder.")
    if not overwrite and (taken := [name for name in (_LIST, *names, *_TRUTH) if (folder / name).exists()]):
        raise StenellaError(f"{folder} already holds {taken[0]}. Name another folder, or replace it with --overwrite.")
    with locked(folder):
        for name in _listed_audio(folder / _LIST):
            (folder / name).unlink(missing_ok=True)
        with replacing(folder / _LIST) as file:
            file.write(
                json.dumps({"format": _FORMAT, "simulated": True, "files": [*names, *_TRUTH]}, indent=2).encode()
            )
        yield


def _listed_audio(path: Path) -> list[str]:
    if not path.exists():
        return []
    try:
        listing = json.loads(path.read_bytes())
        if listing["format"] <= _FORMAT:
            return [name for name in listing["files"] if Path(name).name == name and name.endswith(".wav")]
    except (ValueError, KeyError, TypeError):
        pass
    raise StenellaError(f"{path} is damaged, or is not from this release of stenella. Name another folder.")


def write_audio(
    folder: Path, audio: Audio, recorders: Sequence[Recorder], count: int, progress: Callable[[float], None] | None
) -> None:
    """Write `count` samples of each hydrophone, a block at a time. `progress` is told the share that is done."""
    if (needed := 3 * count * len(recorders)) > shutil.disk_usage(folder).free:
        raise StenellaError(
            f"The audio needs {needed / 1e9:.1f} GB, more than is free in {folder}. Shorten --duration."
        )
    done = 0
    for name, hydrophones in audio.items():
        rate_hz, channels = int(recorders[0].rate_hz), len(hydrophones)
        form = "WAV" if 3 * count * channels < _WAV_BYTES else "RF64"
        with (
            replacing(folder / name) as file,
            soundfile.SoundFile(file, "w", rate_hz, channels, "PCM_24", format=form) as sound,
        ):
            for first in range(0, count, _BLOCK_SAMPLES // channels):
                length = min(_BLOCK_SAMPLES // channels, count - first)
                block = np.stack([recorders[each].read(first, length) for each in hydrophones], axis=1)
                sound.write(np.clip(_NOISE_LEVEL * block, -1, 1))
                done += block.size
                if progress:
                    progress(done / (count * len(recorders)))


def write_truth(folder: Path, scene: Scene) -> None:
    """Contours are also given their channel where there is one file, so that a run with no array can be scored."""
    names = scene.site.names
    columns = [name for name in truth.CONTOUR_COLUMNS if name != "channel" or not scene.site.recorders.any()]
    contours, delays, positions, tracks = (folder / name for name in _TRUTH)
    contours.parent.mkdir(exist_ok=True)
    with replacing(contours) as file:
        csvtext.write_header(file, columns)
        for rows in truth.true_contours(scene, names):
            csvtext.write_rows(file, rows, columns)
    write_csv(delays, truth.true_delays(scene, names))
    write_csv(positions, truth.true_positions(scene))
    write_csv(tracks, truth.true_tracks(scene))
