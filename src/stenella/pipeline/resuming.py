"""Whether a folder's results may be carried on, and what an earlier run into it fixed."""

import hashlib
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from stenella import __version__, weights
from stenella.ecology.species import read_model
from stenella.errors import StenellaError
from stenella.recordings.inputs import Catalogue, Earlier, Inputs
from stenella.results.folder import check_free, read_run
from stenella.results.journal import KnownFile, open_journal
from stenella.results.schema import JOURNAL, RUN
from stenella.settings.run import RunSettings
from stenella.whistles import learned

# These are applied after the spans are analysed, so changing one on a finished run repeats no analysis.
_LATER = ("species", "min_confidence", "full_scale_db", "heading_sigma", "animal_speed")
# So are these, though the search for calls also used them, as bounds.
_WATER = ("sound_speed", "sound_speed_sigma", "profile", "water_depth", "z_range")
_MOST_SPEED_CHANGE = 0.05  # sea water varies by less
_REMEDY = "Name another folder, or start again with --overwrite."


def describe(command: str, settings: RunSettings) -> dict[str, Any]:
    """Check the settings, and begin run.json. Files among the settings are known by their content."""
    paths = {name: value for name, value in settings if isinstance(value, Path)}
    for name, path in paths.items():
        if not path.exists():
            raise StenellaError(f"{path}, given as --{name}, does not exist.")
    if settings.model:
        for name in learned.MODELS:
            if not (settings.model / name).is_file():
                raise StenellaError(
                    f"--model {settings.model} has no {name}. Give a folder from `stenella train tracer`."
                )
            weights.session(settings.model / name)
    for name in _shipped_models(settings)[:1]:  # a broken runtime is refused before anything is overwritten
        weights.session(weights.SHIPPED / f"{name}.onnx")
    if settings.method != "default":
        from stenella.delays.registry import estimator

        estimator(settings.method)
    if settings.species:
        read_model(settings.species)
    for name in ("ship", "sync", "profile", "pinger"):
        if getattr(settings, name) and not settings.array:
            raise StenellaError(f"--{name} is for locating, which needs the hydrophones' places: give --array FILE.")
    return {
        "command": command,
        "complete": False,
        "problems": [],
        "models": {name: _digest(weights.SHIPPED / f"{name}.onnx") for name in _shipped_models(settings)},
        "settings": settings.model_dump(mode="json") | {name: str(path.absolute()) for name, path in paths.items()},
        "setting_digests": {name: _digest(path) for name, path in paths.items()},
    }


def earlier_run(folder: Path, run: dict[str, Any]) -> tuple[dict[str, Any], list[KnownFile]]:
    """Return the folder's run.json and files if this run carries it on, nothing if it is free, and refuse otherwise."""
    before = read_run(folder) if (folder / RUN).exists() else {}
    if before.get("command") != "run" or (before.get("complete") and not (folder / JOURNAL).exists()):
        check_free(folder, overwrite=False)
        return {}, []
    if changes := _changes(before, run):
        raise StenellaError(f"{folder} was made with other settings: {'; '.join(changes)}. {_REMEDY}")
    if before["stenella"] != __version__ or before["models"] != run["models"]:
        raise StenellaError(f"{folder} was made by another version of stenella ({before['stenella']}). {_REMEDY}")
    with open_journal(folder) as journal:
        return before, journal.files()


def fixed_by(before: dict[str, Any], known: list[KnownFile]) -> Earlier:
    starts = {name: recording["start_time"] for name, recording in before.get("recordings", {}).items()}
    origins = {name: datetime.fromisoformat(start) for name, start in starts.items() if start}
    return Earlier({file.identity: file.recording for file in known}, origins)


def searched_with(before: dict[str, Any], run: dict[str, Any], settings: RunSettings) -> RunSettings:
    """The settings with the water as the first run described it, which fixed the spans. They are noted in `run`."""
    water = run["searched_with"] = before.get("searched_with") or {name: run["settings"][name] for name in _WATER}
    if all(water[name] == run["settings"][name] for name in _WATER):
        return settings
    return RunSettings.model_validate(settings.model_dump() | water)


def in_new_water(folder: Path, inputs: Inputs, settings: RunSettings) -> Inputs:
    """The same inputs, to be located under these settings."""
    catalogue = Catalogue(settings)
    sites = {each.name: catalogue.site(each.origin) for each in inputs.recordings if each.name in inputs.sites}
    for name, site in sites.items():
        was_m_s = inputs.sites[name].medium.speed_m_s
        if abs(site.medium.speed_m_s / was_m_s - 1) > _MOST_SPEED_CHANGE:
            raise StenellaError(
                f"The calls in {folder} were matched at a sound speed of {was_m_s:.0f} m/s, so their delays do not "
                f"hold at {site.medium.speed_m_s:.0f}. {_REMEDY}"
            )
    return replace(inputs, sites=sites)


def check_nothing_is_lost(folder: Path, known: list[KnownFile], inputs: Inputs) -> None:
    """Files may be added, and may grow. Going on without one would drop its results."""
    frames: dict[str, int] = {}
    for _, file in inputs.listed():
        frames[file.identity] = max(file.frames, frames.get(file.identity, 0))
    if gone := [file.identity.rpartition(":")[0] for file in known if frames.get(file.identity, -1) < file.frames]:
        others = f" and {len(gone) - 1:,} more" if len(gone) > 1 else ""
        raise StenellaError(
            f"{folder} holds the results of audio that is missing from this run, or has changed: {gone[0]}{others}. "
            f"Give that too, to add to those results. {_REMEDY}"
        )


def _shipped_models(settings: RunSettings) -> list[str]:
    traces = settings.tracer == "default" and not (settings.model or settings.contours)
    tracer = [f"tracer/{Path(name).stem}" for name in learned.NETWORKS if traces]
    return tracer + ["delay"] * bool(settings.array)


def _changes(before: dict[str, Any], run: dict[str, Any]) -> list[str]:
    changes = []
    for name, now in run["settings"].items():
        option, was = "--" + name.replace("_", "-"), before["settings"].get(name)
        digests = before["setting_digests"].get(name), run["setting_digests"].get(name)
        if name in _LATER + _WATER:
            continue
        if all(digests):
            changes += [f"the {option} file has changed"] * (digests[0] != digests[1])
        elif was != now:
            changes.append(f"{option} was {'not given' if was is None else was}")
    return changes


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(path.rglob("[!.]*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()[:16]
