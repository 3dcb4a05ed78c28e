"""`stenella run`, `live` and `info`."""

import io
import sys
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import stenella
from stenella.cli.app import app
from stenella.cli.options import Config, Output, Overwrite, Workers, with_settings
from stenella.cli.progress import compiling_announced, progress_shown, say
from stenella.errors import StenellaError
from stenella.phrases import counted, length, listed

if TYPE_CHECKING:
    from stenella.pipeline.provisional import LiveCall

_MOST_LINES = 12  # of notes or problems; the tables have them all
_MOST_FILES = 200


@app.command()
@with_settings("Sounds", "Annotations", "Time", "Names", "Site", "Delays")
def run(
    output: Output,
    audio: Annotated[list[Path] | None, typer.Argument(help="Files, or folders to search.", readable=False)] = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on a Dask cluster: its address or scheduler file.")
    ] = None,
    config: Config = None,
    **settings: Any,
) -> None:
    """Trace whistles and, with --array, find their delays, positions and tracks.

    The same command resumes a run that was stopped, and takes in new files.
    """
    try:
        with compiling_announced(), progress_shown() as progress:
            results = stenella.run(
                audio, output, overwrite=overwrite, workers=workers, scheduler=scheduler, progress=progress, **settings
            )
    except KeyboardInterrupt:
        say(f"Stopped. All that was done is saved in {output}. The same command, less any --overwrite, will go on.")
        raise typer.Exit(130) from None
    summarise(results.run, output)


@app.command()
@with_settings("Sounds", "Time", "Site")
def live(
    output: Output,
    source: Annotated[str | None, typer.Argument(metavar="[-]", help="A dash means standard input.")] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A sound card: its number, part of its name, or default.")
    ] = None,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="The sample rate; raw samples need it.")] = None,
    channels: Annotated[int | None, typer.Option(metavar="N", help="By default the array's, or 1.")] = None,
    format: Annotated[
        str, typer.Option(metavar="NAME", help="Of raw samples: u8, s16le, s24le, s32le, f32le or f64le.")
    ] = "s16le",
    stall: Annotated[float, typer.Option(metavar="S", help="A longer pause in the input is a gap.")] = 2.0,
    keep_audio: Annotated[bool, typer.Option(help="Keep the samples in DIR/audio once they are analysed.")] = True,
    overwrite: Overwrite = False,
    config: Config = None,
    **settings: Any,
) -> None:
    """Analyse samples piped in (raw or WAV), or else a sound card, showing calls as they come. Ctrl-C ends it."""
    if source not in (None, "-"):
        raise StenellaError(f"live reads a pipe or a sound card. For {source}, use `stenella run`.")
    piped = source or (device is None and not sys.stdin.isatty())
    with compiling_announced():
        results = stenella.live(
            output,
            io.FileIO(sys.stdin.fileno(), closefd=False) if piped else None,  # unbuffered: no lock to hang on at exit
            device=device,
            rate_hz=rate,
            channels=channels,
            sample_format=format,
            stall_s=stall,
            keep_audio=keep_audio,
            overwrite=overwrite,
            on_call=_show_call,
            on_notice=say,
            **settings,
        )
    summarise(results.run, output)


def _show_call(call: "LiveCall") -> None:
    line = (
        f"{call.start_time[11:21]}Z {call.start_s:8.2f} to {call.end_s:.2f} s  "
        f"{call.low_hz / 1000:.3g} to {call.high_hz / 1000:.3g} kHz  on {' '.join(call.hydrophones)}"
    )
    if call.place_m and call.sigma_m:
        axes = zip("xyz", call.place_m, call.sigma_m, strict=True)
        line += "  at " + ", ".join(f"{axis} {value:.0f} ± {sigma:.1f}" for axis, value, sigma in axes) + " m"
        line += f" ({call.weight:.0%}; it has a mirror)" if call.weight < 0.95 else ""
    with suppress(BrokenPipeError):  # Ctrl-C also ends whatever was reading, and the tables are still to be written
        print(line, flush=True)


def summarise(run: dict[str, Any], folder: Path) -> None:
    """Print what a run found, and exit with status 1 if any input failed."""
    counts = run["counts"]
    calls, contours = counted(counts["calls"], "call"), counted(counts.get("whistles", 0), "contour")
    recordings, effort = counted(len(run["recordings"]), "recording"), length(counts.get("effort_s", 0))
    print(f"Found {calls}, with {contours}, in {recordings} ({effort} on all hydrophones).")
    if counts["whistle_calls"] < counts["calls"]:
        names = {"whistle": "whistle", "pulsed": "pulsed call", "other": "other sound"}
        kinds = (counted(counts[f"{kind}_calls"], name) for kind, name in names.items() if counts[f"{kind}_calls"])
        print(f"They are {listed(kinds)}.")
    if counts.get("machine_sounds"):
        print(f"Listed {counted(counts['machine_sounds'], 'machine sound')}, which are not counted as calls.")
    if "calls_placed" in counts:
        delays, tracks = counted(counts.get("delays", 0), "delay"), counted(counts["tracks"], "track")
        print(f"Measured {delays}, placed {counted(counts['calls_placed'], 'call')}, and followed {tracks}.")
    if "encounters" in counts:
        named = ", ".join(f"{count:,} {species}" for species, count in counts["encounters"].items())
        print(f"Encounters: {named or 'none'}.")
    for line in _first([*(f"Check the set-up: {fault}" for fault in run.get("faults", [])), *run["notes"]], "run.json"):
        print(line)
    print(f"Report: {folder / 'report.html'}")
    if run["problems"]:
        say("Some input could not be analysed:")
        for line in _first(run["problems"], "files.csv"):
            say(f"  {line}")
        raise typer.Exit(1)


def _first(lines: list[str], where: str) -> list[str]:
    more = len(lines) - _MOST_LINES
    return lines if more <= 1 else [*lines[:_MOST_LINES], f"… and {more:,} more in {where}."]


@app.command()
@with_settings("Time", "Names")
def info(
    audio: Annotated[list[Path], typer.Argument(help="Files, or folders to search.", readable=False)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save the table as CSV.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    config: Config = None,
    **settings: Any,
) -> None:
    """Show what each file holds and when it starts, with gaps, overlaps and rates, without analysing it."""
    with progress_shown() as progress:
        table = stenella.info(audio, output, overwrite=overwrite, progress=progress, **settings)
    failed = set(table.attrs.pop("failed"))
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    _list_files(rows)
    if failed:
        say(f"{counted(len(failed), 'file')} cannot be used.")
        raise typer.Exit(1)


def _list_files(rows: list[dict[Any, Any]]) -> None:
    """A heading for each recording. Among many files, only those with something to say get a line."""
    for name, group in groupby(rows, lambda row: row["recording"]):
        files = list(group)
        gaps_s = [gap_s for file in files for gap_s in (file["gap_s"], file["inner_gaps_s"]) if gap_s and gap_s > 1e-6]
        if name:
            rates = listed(f"{rate_hz:,.0f}" for rate_hz in sorted({file["rate_hz"] for file in files}))
            heard = length(sum(file["duration_s"] - file["inner_gaps_s"] for file in files))
            gaps = f"{length(sum(gaps_s))} of gaps" if gaps_s else "no gaps"
            channels = counted(files[0]["channels"], "channel")
            print(f"{name}: {counted(len(files), 'file')}, {channels} at {rates} Hz, {heard}, {gaps}")
        else:
            print("Not analysed:")
        shown = [
            file
            for file in files
            if len(rows) <= _MOST_FILES or file is files[0] or file is files[-1] or file["problem"] or file["note"]
        ]
        for file in shown:
            print(f"  {_file_line(file)}")
        if len(shown) < len(files):
            print(f"  … and {len(files) - len(shown):,} more; -o files.csv lists them all.")


def _file_line(file: dict[str, Any]) -> str:
    parts = [file["file"]]
    if file["channels"]:
        start = f"{file['start_time']} (from {file['start_from']})" if file["start_time"] else "no start time"
        parts += [start, f"{file['rate_hz']:,.0f} Hz", length(file["duration_s"])]
    parts += [f"after a gap of {length(file['gap_s'])}"] if file["gap_s"] else []
    parts += [f"with {length(file['inner_gaps_s'])} of gaps inside"] if (file["inner_gaps_s"] or 0) > 1e-6 else []
    return "  ".join(filter(None, [*parts, file["problem"], file["note"]]))
