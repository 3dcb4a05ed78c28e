"""`stenella summarize`."""

from pathlib import Path
from typing import Annotated

import typer

import stenella
from stenella.cli.app import app
from stenella.phrases import counted


@app.command()
def summarize(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Results folders, such as a season's months.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="Where to write; by default, into the one results folder."),
    ] = None,
    bin: Annotated[str, typer.Option(metavar="minute|hour|day", help="The length of each row's time.")] = "hour",
    site: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LAT LON", help="Where the recorder was, for the light.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of times that state none, as for run.")
    ] = None,
    local_zone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of local time, such as UTC-10 or Pacific/Honolulu.")
    ] = None,
    gap_minutes: Annotated[
        float | None, typer.Option(metavar="MINUTES", help="The silence that ends an encounter; 30 by default.")
    ] = None,
    level_db: Annotated[
        float | None,
        typer.Option(metavar="DB", help="Give the recall at this received level; by default, the calls' median."),
    ] = None,
    transects: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A towed survey's transects, with their start and end times.")
    ] = None,
) -> None:
    """Count calls against effort, with the noise and the recall, by local time and light."""
    summary = stenella.summarize(
        folders,
        output,
        bin=bin,  # type: ignore[arg-type]
        site=site,
        timezone=timezone,
        local_zone=local_zone,
        gap_minutes=gap_minutes,
        level_db=level_db,
        transects=transects,
    )
    counts = summary.facts["counts"]
    print(f"Counted {counted(counts['calls'], 'call')} in {counted(counts['encounters'], 'encounter')}.")
    print(*summary.facts["notes"], f"Tables: {summary.folder / 'presence.csv'} and those beside it", sep="\n")
    print(f"Report: {summary.report}")
