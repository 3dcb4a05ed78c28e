import re
from pathlib import Path

import typer

from stenella.cli.main import app
from stenella.results.schema import COLUMNS
from stenella.settings.run import RunSettings
from stenella.whistles import MEASUREMENTS

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
COMMANDS = typer.main.get_command(app).commands


def test_every_setting_is_an_option_of_run():
    assert set(RunSettings.model_fields) <= {option.name for option in COMMANDS["run"].params}


def test_the_reference_names_every_command_option_table_and_column():
    flags = {flag for option in COMMANDS["run"].params for flag in option.opts if flag.startswith("-")}
    columns = {column for table in COLUMNS.values() for column in table}
    names = {*COMMANDS, *flags, *(f"{table}.csv" for table in COLUMNS), *columns, *MEASUREMENTS}
    assert names - set(re.findall(r"`([\w.-]+)", REFERENCE)) == set()
