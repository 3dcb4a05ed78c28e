"""The application on which each module of commands registers."""

import typer

app = typer.Typer(
    help="Whistle contours, delays, positions and tracks from hydrophone recordings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
