"""The commands that make scenes with known truth."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import stenella
from stenella.cli.app import app
from stenella.cli.options import Output, Overwrite
from stenella.cli.progress import compiling_announced, progress_shown
from stenella.phrases import counted

Layout = StrEnum("Layout", "star single towed buoys recorders")
Species = StrEnum("Species", "dolphin orca baleen")


@app.command()
def demo(output: Output = Path("stenella-demo"), overwrite: Overwrite = False) -> None:
    """Simulate a pod, analyse it, and report the errors against the truth."""
    with compiling_announced():
        results = stenella.demo(output, overwrite=overwrite, progress=lambda line: print(line, flush=True))
    print(f"The report is {output / results.report.name}. To look and listen: stenella view {output}")


@app.command()
def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A folder for the scene.")],
    layout: Annotated[Layout | None, typer.Option(case_sensitive=False, help="By default, star.")] = None,
    array: Annotated[Path | None, typer.Option(help="Your own array file, in place of a layout.")] = None,
    ship: Annotated[Path | None, typer.Option(help="The GPS track for its astern_m.")] = None,
    duration: Annotated[float, typer.Option(metavar="S", help="In seconds.")] = 20,
    animals: Annotated[int, typer.Option(help="Each whistles about every 4 s.")] = 3,
    snr: Annotated[float, typer.Option(metavar="DB", help="Of a typical call at 1 km, in one bin.")] = 22,
    preset: Annotated[Species, typer.Option(case_sensitive=False, help="The calls' pitch and pace.")] = Species.dolphin,
    rate: Annotated[int | None, typer.Option(metavar="HZ", help="By default, 96000 for dolphins.")] = None,
    sound_speed: Annotated[float, typer.Option(metavar="M_S", help="In metres a second.")] = 1500,
    water_depth: Annotated[float, typer.Option(metavar="M", help="In metres.")] = 200,
    noise: Annotated[list[Path] | None, typer.Option(help="A recording or folder of noise; may be repeated.")] = None,
    contours: Annotated[list[Path] | None, typer.Option(help="Traced whistles to use; may be repeated.")] = None,
    pinger: Annotated[bool, typer.Option("--pinger", help="Add a pinger, and leave the clocks untold.")] = False,
    start: Annotated[str | None, typer.Option(metavar="TIME", help="Date the audio: ISO 8601.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same scene.")] = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the scene that is there.")] = False,
) -> None:
    """Make audio of a pod around any array, with the true contours, delays and positions."""
    names: dict[str, Any] = {"layout": layout and layout.value, "preset": preset.value}
    with progress_shown() as move:
        made = stenella.simulate(
            output,
            **names,
            array=array,
            ship=ship,
            duration_s=duration,
            animals=animals,
            snr_db=snr,
            rate_hz=rate,
            sound_speed=sound_speed,
            water_depth=water_depth,
            noise=noise or (),
            contours=contours or (),
            pinger=pinger,
            start=start,
            seed=seed,
            overwrite=overwrite,
            progress=lambda share: move("Simulating", share, 1),
        )
    calls = counted(len(made.scene.emissions), "call")
    print(f"Simulated {calls} in {duration:g} s. The truth is in {output / 'truth'}.")
    print(f"To analyse them: {made.command} -o results")
