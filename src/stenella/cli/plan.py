"""`stenella plan`."""

from pathlib import Path
from typing import Annotated

import typer

from stenella.cli.app import app
from stenella.cli.options import Overwrite
from stenella.cli.progress import compiling_announced


@app.command()
def plan(
    array: Annotated[Path, typer.Option(metavar="FILE", help="The hydrophones' names and positions, as CSV.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For plan.html and plan.csv.")],
    animal_depth: Annotated[float | None, typer.Option(metavar="M", help="The depth of the calls.")] = None,
    detection_range: Annotated[float, typer.Option(metavar="M", help="How far a call is heard.")] = 2000,
    timing_ms: Annotated[float, typer.Option(metavar="MS", help="The sigma of a delay.")] = 0.5,
    sound_speed: Annotated[float | None, typer.Option(metavar="M_S", help="As for run.")] = None,
    sound_speed_sigma: Annotated[float | None, typer.Option(metavar="M_S", help="As for run.")] = None,
    profile: Annotated[Path | None, typer.Option(metavar="FILE", help="As for run.")] = None,
    water_depth: Annotated[float | None, typer.Option(metavar="M", help="As for run.")] = None,
    z_range: Annotated[tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="As for run.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Map where an array will place calls well, before it is deployed."""
    arguments = dict(locals())
    from stenella.pipeline import plan

    with compiling_announced():
        notes = plan.plan(**arguments).notes
    print(*notes, f"Map: {output / 'plan.html'}", sep="\n")
