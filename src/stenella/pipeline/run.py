"""`run`: recordings to contours and, with an array, on to delays, positions and tracks."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stenella.errors import StenellaError
from stenella.pages.notebook import Results, made_in
from stenella.pipeline import resuming
from stenella.pipeline.analysis import rate_problem
from stenella.pipeline.finishing import describe_recordings, finish
from stenella.pipeline.scheduling import Scheduler, tasks_of
from stenella.pipeline.workers import workers_for
from stenella.recordings.inputs import Catalogue, Inputs, Progress, no_progress
from stenella.recordings.saving import save_array
from stenella.recordings.search import Paths
from stenella.records import Delay
from stenella.results.file_tables import timeline_table
from stenella.results.folder import check_closed, check_spared, clear, full_disk_explained, locked, write_run
from stenella.results.journal import KnownFile, open_journal
from stenella.results.schema import COLUMNS, REPORT
from stenella.settings.run import File, RunSettings, among
from stenella.settings.tracing import Preset, Tracer

if TYPE_CHECKING:
    from stenella.exchange.imported import Imported

_SAVED = "All that was done so far is saved: free some space, and the same command will go on."


def run(
    audio: Paths | np.ndarray | None = None,
    output: File | None = None,
    *,
    rate_hz: float | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    preset: Preset | None = None,
    band: tuple[float, float] | None = None,
    min_confidence: float | None = None,
    full_scale_db: float | None = None,
    tracer: Tracer | None = None,
    model: File | None = None,
    species: File | None = None,
    contours: File | None = None,
    timezone: str | None = None,
    name_pattern: str | None = None,
    array: File | None = None,
    method: File | Callable[..., Delay] | None = None,
    ship: File | None = None,
    sound_speed: float | None = None,
    sound_speed_sigma: float | None = None,
    profile: File | None = None,
    water_depth: float | None = None,
    z_range: tuple[float, float] | None = None,
    sync: File | None = None,
    pinger: tuple[float, float, float] | None = None,
    heading_sigma: float | None = None,
    animal_speed: float | None = None,
) -> Results:
    """Analyse files, folders, or an array of (channel, sample) at `rate_hz`, and return the results in `output`.

    Calling again resumes, and takes in new files. With no `output`, the results last as long as the object that is
    returned. Input that fails is named in `.files` and `.run["problems"]`; input that is refused raises
    `StenellaError`.

    Args:
        overwrite: Replace the results in `output`, in place of resuming them.
        workers: Local cores to use; by default all, when the job is long enough.
        scheduler: The address or scheduler file of a Dask cluster.
        progress: Called with the name of a stage, how much of it is done, and how much there is.
        preset: `dolphin` (the default), `orca`, `baleen` or `blue`, which set the band and the frame length.
        band: The lowest and highest frequency to search, in Hz.
        min_confidence: List calls that are at least this sure; 0.65 by default. A change repeats no analysis.
        full_scale_db: The level, in dB re 1 µPa, of a sample of 1.0. Without it, levels are re full scale.
        tracer: `default`, or `ahmed` for the GM-PHD filter as published.
        model: A folder of weights from `train("tracer")`.
        species: A model from `train("species")`.
        contours: Annotations to use in place of tracing.
        timezone: The zone of clock times that state none, such as `UTC-8` or `Europe/Paris`.
        name_pattern: How file names give their start, in the codes of `strftime`.
        array: A table of the hydrophones. With it, calls are timed, located and tracked.
        method: The delay estimator: a name or a model, as for `delay`, or a function like those of `delays.registry`.
        ship: The GPS track of the ship that tows the array.
        sound_speed: In m/s, and taken as good to 0.3%. Without it, 1500 ± 25.
        sound_speed_sigma: How well the sound speed is known, in m/s.
        profile: A table of sound speed, or of temperature and salinity, by depth.
        water_depth: In metres. Animals lie between the surface and this depth.
        z_range: Other bounds on the animals, in metres with z up.
        sync: A table of the times at which the recorders' clocks were checked.
        pinger: The x, y and depth, or latitude, longitude and depth, of a pinger.
        heading_sigma: How far a towed array may point off the ship's wake, in degrees.
        animal_speed: How fast groups travel while a towed array passes them, in m/s.
    """
    chosen = among(RunSettings, locals())
    workers_for(0, workers)
    if isinstance(audio, np.ndarray) != (rate_hz is not None):
        raise StenellaError("Give `rate_hz` with an array of samples, and only then: files state their own.")

    def make(folder: Path) -> None:
        check_spared(folder, chosen.model_dump().values())
        with locked(folder), full_disk_explained(folder, _SAVED), _as_files(audio, rate_hz, folder) as paths:
            _run(paths, folder, chosen, overwrite, workers, scheduler, progress)

    return made_in(output, make)


def _run(
    audio: Paths | None,
    folder: Path,
    settings: RunSettings,
    overwrite: bool,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
) -> None:
    run = resuming.describe("run", settings)
    before, known = ({}, []) if overwrite else resuming.earlier_run(folder, run)
    rate_check = partial(rate_problem, scale=settings.scale)
    searched = resuming.searched_with(before, run, settings)
    inputs = Catalogue(searched, resuming.fixed_by(before, known), rate_check, progress).of(audio)
    located = inputs if searched == settings else resuming.in_new_water(folder, inputs, settings)
    _check_usable(inputs)
    resuming.check_nothing_is_lost(folder, known, inputs)
    imported = _imported(settings, inputs, folder)
    keys = (task.span.key for task in tasks_of(inputs, settings, imported))
    run |= describe_recordings(located) | {"plan": _plan_digest(keys, inputs, folder)}
    if imported and imported.left_out:
        run["notes"].append(
            f"{imported.left_out:,} marks in {settings.contours} are of other audio, and were left out."
        )
    if imported and (above := imported.count_above(settings.scale.high_hz)):
        run["problems"].append(
            f"{above:,} marks in {settings.contours} lie above {settings.scale.high_hz:g} Hz, and were left out. "
            "Widen --band."
        )
    if _is_finished(folder, before, run):
        return

    check_closed(folder)
    if not before:
        clear(folder, overwrite=overwrite)
    run["tables"] = before.get("tables", {})
    write_run(folder, run)
    with open_journal(folder) as journal:
        journal.set_files(_known_files(inputs))
        runner = Scheduler(journal, settings, workers, scheduler, progress)
        if any(site.has_unknown_clocks for site in inputs.sites.values()):
            from stenella.pipeline import clocks

            runner.run("Finding the clocks", inputs, partial(clocks.tracing_tasks, inputs, settings.scale))
            inputs, located = clocks.synchronized(inputs, located, journal, settings.scale)
            imported = _imported(settings, inputs, folder)
        try:
            runner.run("Analysing", inputs, partial(tasks_of, inputs, settings, imported))
        except KeyboardInterrupt:  # the tables show what there is; a second Ctrl-C skips them
            run["notes"].insert(
                0, f"The run was stopped with {runner.share_done:.0%} done. effort.csv says which part."
            )
            finish(folder, journal, located, settings, run, progress, complete=False)
            raise
        damaged = finish(folder, journal, located, settings, run, progress, workers=workers)
        journal.set_files(_known_files(inputs, damaged))  # a damaged file may be replaced by a sound one


def _check_usable(inputs: Inputs) -> None:
    if not inputs.recordings and (bad := [file for file in inputs.spare if file.failed]):
        others = f" None of the other {len(inputs.spare) - 1:,} can be used either." * (len(inputs.spare) > 1)
        raise StenellaError(f"{bad[0].shown}: {bad[0].problem}.{others}")


def _imported(settings: RunSettings, inputs: Inputs, folder: Path) -> "Imported | None":
    if not settings.contours:
        return None
    if settings.contours.resolve() == folder.resolve():
        raise StenellaError(f"The results would replace the --contours in {folder}. Name another folder for them.")
    from stenella.exchange.imported import Imported

    origins = {recording.name: recording.origin for recording in inputs.recordings}
    return Imported(settings.contours, timeline_table(inputs.recordings, folder), origins)


def _known_files(inputs: Inputs, damaged: Iterable[str] = ()) -> Iterator[KnownFile]:
    for name, file in inputs.listed():
        if name and file.shown not in damaged:
            yield KnownFile(file.identity, name, file.frames)


def _plan_digest(keys: Iterable[str], inputs: Inputs, folder: Path) -> str:
    """A digest of the spans and files. If it is unchanged, so are the tables."""
    digest = hashlib.sha256(repr((list(keys), folder.absolute())).encode())
    for name, file in inputs.listed():
        digest.update(repr((name, file.path, file.shown, file.version, file.stamp)).encode())
    return digest.hexdigest()[:16]


def _is_finished(folder: Path, before: dict[str, Any], run: dict[str, Any]) -> bool:
    """With nothing new, the tables are left alone, along with anything that the user has done to them."""
    present = all((folder / name).exists() for name in (REPORT, *(f"{table}.csv" for table in COLUMNS)))
    same = all(before.get(name) == run[name] for name in ("plan", "settings", "setting_digests"))
    return present and same and before["complete"] and not before["problems"]


@contextmanager
def _as_files(audio: Paths | np.ndarray | None, rate_hz: float | None, folder: Path) -> Iterator[Paths | None]:
    """Samples are saved with their results, where workers, the report and the viewer can read them."""
    if not isinstance(audio, np.ndarray):
        yield audio
        return
    assert rate_hz is not None
    path, is_new = save_array(audio, rate_hz, folder / "audio")
    try:
        yield path
    except StenellaError:
        if is_new:
            shutil.rmtree(path.parent)
        raise
