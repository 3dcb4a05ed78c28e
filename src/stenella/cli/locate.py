"""`stenella locate`."""

from pathlib import Path
from typing import Annotated, Any, cast

import typer

import stenella
from stenella.cli.app import app
from stenella.cli.options import Config, Output, Overwrite, with_settings
from stenella.cli.progress import compiling_announced
from stenella.phrases import counted
from stenella.settings.tracing import Preset


@app.command()
@with_settings("Time", "Site")
def locate(
    delays: Annotated[Path, typer.Argument(help="A table of call, time_s, reference, hydrophone and delay_s.")],
    output: Output,
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When time_s 0 was, such as 2024-06-30T14:05:00Z.", rich_help_panel="Time"),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="How the animals swim: dolphin, orca, baleen or blue.")
    ] = None,
    overwrite: Overwrite = False,
    workers: Annotated[int | None, typer.Option(hidden=True)] = None,  # accepted as by `run`; one core is enough
    config: Config = None,
    **settings: Any,
) -> None:
    """Find positions and tracks from anyone's delays."""
    with compiling_announced():
        run = stenella.locate(
            delays, output, start=start, preset=cast(Preset, preset), overwrite=overwrite, **settings
        ).run
    counts = run["counts"]
    calls, tracks = counted(counts["calls"], "call"), counted(counts["tracks"], "track")
    print(f"Placed {counts['calls_placed']:,} of {calls}, and followed {tracks}.")
    print(*run["faults"], *run["notes"], f"Report: {output / 'report.html'}", sep="\n")
