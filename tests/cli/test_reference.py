import re
from pathlib import Path

import pandas as pd
import typer

import stenella
from stenella.cli.main import app
from stenella.ecology import transects
from stenella.pipeline import clips
from stenella.settings.run import RunSettings

REFERENCE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text(encoding="utf-8")
NAMED = set(re.findall(r"`([\w.-]+)", REFERENCE))
COMMANDS = typer.main.get_command(app).commands


def test_every_setting_is_an_option_of_run():
    assert set(RunSettings.model_fields) <= {option.name for option in COMMANDS["run"].params}


def test_the_reference_names_every_command_and_option():
    options = [option for command in COMMANDS.values() for option in command.params]
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts) if flag.startswith("-")}

    assert {*COMMANDS, *flags} - NAMED == set()


def test_the_reference_names_every_file_and_column_that_is_written(tmp_path):
    scene = stenella.simulate(tmp_path / "scene", duration_s=6, rate_hz=48_000, start="2024-06-30T08:00:00Z")
    folder = stenella.run(scene.audio, tmp_path / "results", full_scale_db=170, **scene.settings).folder
    stenella.summarize(folder, site=(21.3, -158.2))
    stenella.catalog(folder)
    stenella.plan(scene.settings["array"], folder)

    files = {path.name for path in folder.glob("[!.]*")}
    columns = {column for path in folder.glob("*.csv") for column in pd.read_csv(path, nrows=0)}
    columns = {column for column in columns if not column.startswith("band_")}
    assert {*files, *columns, *transects.COLUMNS, *clips.COLUMNS} - NAMED == set()
