"""The command that measures one delay for each clip."""

from pathlib import Path
from typing import Annotated

import typer

import stenella
from stenella.cli.app import app
from stenella.cli.progress import compiling_announced, progress_shown, say

_NAMED_PROBLEMS = 20


@app.command()
def delay(
    clips: Annotated[list[Path], typer.Argument(metavar="CLIP...", help="Files or folders of two or more channels.")],
    max_delay: Annotated[float, typer.Option(metavar="S", help="The hydrophones' distance over the sound speed.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The table to write, as CSV.")],
    method: Annotated[
        str,
        typer.Option(
            metavar="M", help="default, xcorr, phat, scot, roth, ml, aed, print, cnn2, or a model of your own."
        ),
    ] = "default",
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="The calls: dolphin, orca, baleen or blue.")
    ] = None,
    band: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW_HZ HIGH_HZ", help="Use only this band.")
    ] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", help="By default, as many cores as will help.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the table if it exists.")] = False,
) -> None:
    """Measure each clip's delay, channel 2 minus channel 1, with its sigma and confidence."""
    with compiling_announced(), progress_shown() as progress:
        table = stenella.delay(
            clips,
            max_delay_s=max_delay,
            output=output,
            method=method,
            preset=preset and preset.lower(),  # type: ignore[arg-type]  # checked with the other settings
            band=band,
            workers=workers,
            overwrite=overwrite,
            progress=progress,
        )
    failed = table[table["problem"] != ""]
    for row in failed.head(_NAMED_PROBLEMS).itertuples():
        say(f"{row.file}: {row.problem}")
    summary = f"Measured {table['file'].nunique() - len(failed)} of {table['file'].nunique()} clips"
    if table["confidence"].notna().any():
        summary += f"; {(table['confidence'] >= 0.9).sum()} delays have a confidence of 0.9 or more"
    print(f"{summary}. The table is {output}" + (", and its `problem` column has the rest." if len(failed) else "."))
    if len(failed):
        raise typer.Exit(1)
