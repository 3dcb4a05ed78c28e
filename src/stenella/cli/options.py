"""Options that several commands share, and the --config file that can hold any of them."""

import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from stenella.errors import StenellaError

Command = TypeVar("Command", bound=Callable[..., None])
Pair = tuple[float, float]

# Each setting's type, placeholder and help, by the panel that shows it. Defaults and checks are in `settings`.
_SETTINGS: dict[str, dict[str, tuple[Any, str, str]]] = {
    "Sounds": {
        "preset": (str, "NAME", "dolphin (the default), orca, baleen or blue."),
        "band": (Pair, "LOW_HZ HIGH_HZ", "Search this band, in place of the preset's."),
        "min_confidence": (float, "P", "List calls that are at least this sure; 0.65 by default."),
        "full_scale_db": (float, "DB", "The level, in dB re 1 µPa, of a sample of 1.0."),
        "tracer": (str, "NAME", "default, or ahmed for the paper's method."),
        "model": (Path, "DIR", "Weights from `stenella train`, in place of the shipped ones."),
        "species": (Path, "FILE", "Name the species with this model from `stenella train species`."),
    },
    "Delays": {
        "method": (str, "NAME", "default, xcorr, phat, scot, roth, ml, aed, print, cnn2, or a model of your own."),
    },
    "Annotations": {
        "contours": (Path, "PATH", "Use these contours or boxes in place of tracing."),
    },
    "Time": {
        "timezone": (str, "ZONE", "The zone of times that state none, such as UTC, UTC-8 or Europe/Paris."),
    },
    "Names": {
        "name_pattern": (str, "PATTERN", "How file names give the start, such as %d%m%y_%H%M%S."),
    },
    "Site": {
        "array": (Path, "FILE", "The hydrophones' names and places, as CSV."),
        "ship": (Path, "FILE", "The GPS track of the ship that tows the array: CSV, GPX or NMEA."),
        "sound_speed": (float, "M_S", "Taken as good to 0.3%. Without it, 1500 ± 25."),
        "sound_speed_sigma": (float, "M_S", "How well the sound speed is known."),
        "profile": (Path, "FILE", "Sound speed, or temperature and salinity, by depth."),
        "water_depth": (float, "M", "Animals lie between the surface and this depth."),
        "z_range": (Pair, "LOW HIGH", "Other bounds on the animals, in metres with z up."),
        "sync": (Path, "FILE", "Times at which the recorders' clocks were checked."),
        "pinger": (tuple[float, float, float], "X Y DEPTH", "A pinger that synchronizes the clocks; or LAT LON DEPTH."),
        "heading_sigma": (float, "DEG", "How far a towed array may point off the ship's wake."),
        "animal_speed": (float, "M_S", "How fast groups travel while a towed array passes them."),
    },
}
_PANELS = {"Delays": "Site", "Annotations": "Sounds", "Names": "Time"}
_KINDS = {name: kind for group in _SETTINGS.values() for name, (kind, _, _) in group.items()}
_OTHER_KEYS = {"audio": Path, "output": Path, "workers": int, "scheduler": str, "start": str}
_LIVE_KEYS = {"rate": int, "channels": int, "format": str, "device": str, "stall": float, "keep_audio": bool}


def with_settings(*groups: str) -> Callable[[Command], Command]:
    """Give a command that ends in `**settings` an option for each setting in these groups. Those not given are None."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        for group in groups:
            for name, (kind, placeholder, text) in _SETTINGS[group].items():
                panel = _PANELS.get(group, group)
                flag = "--" + name.replace("_", "-")
                details = typer.Option(flag, metavar=placeholder, help=text, rich_help_panel=panel)
                option = Annotated[kind | None, details]  # type: ignore[valid-type]
                parameters.append(
                    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
                )
                command.__annotations__[name] = option
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _read_config(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the defaults, so that the command line wins. One file serves run, live and locate."""
    if path is None:
        return
    from stenella.tables import read_text

    try:
        written = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise StenellaError(
            f"{path} is not valid TOML: {error}. Text needs quotes, and Windows paths single ones."
        ) from None
    kinds, defaults = _KINDS | _OTHER_KEYS | _LIVE_KEYS, {}
    for key, value in written.items():
        name = key.lower().replace("-", "_")
        if name not in kinds or isinstance(value, dict):
            raise StenellaError(f"{path} sets {key}, which is no option. It can set: {', '.join(sorted(kinds))}.")
        values = [str(each) for each in (value if isinstance(value, list) else [value])]
        values = [str(path.parent / Path(each).expanduser()) for each in values] if kinds[name] is Path else values
        count = len(values) if name == "audio" else len(getattr(kinds[name], "__args__", [None]))
        if len(values) != count:
            raise StenellaError(f"{path}: {key} takes {f'a list of {count} numbers' if count > 1 else 'one value'}.")
        defaults[name] = values if name == "audio" or count > 1 else values[0]
    if context.info_name == "info":  # its output is a table, and not the results folder
        defaults.pop("output", None)
    context.default_map = defaults


Config = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.toml",
        help="Read options from this file; paths in it are relative to it.",
        callback=_read_config,
        is_eager=True,
    ),
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The results folder.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the results that are there.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Cores to use; by default all, when the job is long enough.")
]
