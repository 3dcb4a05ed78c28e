"""The commands that look at results, score them and exchange them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import stenella
from stenella.cli.app import app
from stenella.cli.progress import compiling_announced
from stenella.phrases import counted

Format = StrEnum("Format", "raven audacity silbido rocca rocca-stats artwarp clips geojson parquet csv")


@app.command()
def view(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    port: Annotated[int, typer.Option(min=0, max=65_535, help="By default, any free one.", show_default=False)] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the web browser.")] = True,
) -> None:
    """Browse, listen, review and correct in the browser."""
    with stenella.view(folder, port=port, browser=browser) as viewer:
        print(
            f"Showing {folder} at {viewer.url}\nVerdicts and edits are saved as you make them. Ctrl+C stops.",
            flush=True,
        )
        viewer.wait()


@app.command()
def catalog(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")],
    known: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Another run with a catalogue, whose types to look for.")
    ] = None,
    tolerance: Annotated[float, typer.Option(help="Above 1, less similar calls share a type.")] = 1.0,
) -> None:
    """Group calls into types by their contours, and mark signature whistles."""
    with compiling_announced():
        table = stenella.catalog(folder, known=known, tolerance=tolerance)
    typed, signatures = table["type"].dropna(), table["type"][table["signature"] == 1]
    print(f"Put {len(typed):,} of {counted(len(table), 'call')} in {counted(typed.nunique(), 'type')}.")
    print(f"Signature whistles, by the SIGID rule: {signatures.nunique():,}.")
    if known:
        print(f"Types found again from {known}: {typed[typed.isin(stenella.load(known).types['type'])].nunique():,}.")
    print(f'Table: {folder / "types.csv"}\nTo see, name and correct the types: stenella view "{folder}"')


@app.command()
def convert(
    source: Annotated[Path, typer.Argument(help="A results folder, another tool's file, or a folder of those.")],
    to: Annotated[Format, typer.Option(case_sensitive=False, help="csv reads other tools' files into results.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A file or, with no suffix, a folder.")],
    origin: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LAT LON", help="Where x = y = 0 lies, for GeoJSON.")
    ] = None,
    call: Annotated[list[int] | None, typer.Option(help="Write only this call. Repeatable.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="Write only calls with this label. Repeatable.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="Write only calls of this type. Repeatable.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace what is there.")] = False,
) -> None:
    """Write clips, or results for Raven, Audacity, silbido, ROCCA, ARTwarp or a GIS. Or read other tools' files."""
    chosen = {name: values for name, values in (("calls", call), ("labels", label), ("types", types)) if values}
    made = stenella.convert(source, to.value, output, origin=origin, overwrite=overwrite, **chosen)  # type: ignore[arg-type]
    if isinstance(made, list):
        print(
            f"Wrote {', '.join(map(str, made))}." if 0 < len(made) <= 4 else f"Wrote {len(made):,} files in {output}."
        )
        return
    print(f"Sounds read: {len(made.whistles):,}. The report is {output / made.report.name}.")
    for problem in made.run["problems"]:
        typer.echo(f"Not read: {problem}", err=True)
    if made.run["problems"]:
        raise typer.Exit(1)


@app.command()
def score(
    results: Annotated[Path, typer.Argument(help="A results folder, or another tool's detections.")],
    truth: Annotated[list[Path], typer.Option(help="An annotation file or a folder of them; may be repeated.")],
    hydrophone: Annotated[str | None, typer.Option(help="The one that was annotated, if they don't say.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="Expect only annotations with this label.")] = None,
    min_confidence: Annotated[float, typer.Option(min=0, max=1, help="Leave out less sure contours.")] = 0.0,
    harmonics: Annotated[bool, typer.Option(help="Score harmonics too, as when they were annotated.")] = True,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the scores as CSV.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Score contours against annotations, by silbido's rules and by stricter ones."""
    from stenella.results.folder import check_file_free, own_files, write_csv

    if output:
        check_file_free(output, [*truth, *(own_files(results) if results.is_dir() else [results])], overwrite=overwrite)
    table = stenella.score(
        results, truth, hydrophone=hydrophone, labels=label or (), min_confidence=min_confidence, harmonics=harmonics
    )
    print(f"{'':14}", *(f"{rules:>9}" for rules in table.index))
    for name, values in table.items():
        places = {"whistles": 0, "false": 0, "deviation_hz": 1}.get(str(name), 3)
        print(f"{name:14}", *(f"{value:9.{places}f}".replace("nan", "  -") for value in values))
    print("", *table.attrs["notes"], sep="\n")
    if output:
        write_csv(output, table.reset_index())
