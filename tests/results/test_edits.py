"""Results that someone has worked on in a spreadsheet, and outputs that would replace inputs."""

import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import stenella
from stenella import StenellaError
from stenella.cli.main import app
from stenella.results.map_lines import track_rows

QUICK = {"layout": "single", "duration_s": 5, "rate_hz": 48_000, "animals": 3}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edits")
    stenella.simulate(folder / "card", start="2024-06-30T14:05:00", **QUICK)
    stenella.run(folder / "card", folder / "results")
    return folder


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "copy")


def save_again(path, change=lambda table: table):
    table = change(pd.read_csv(path)).sample(frac=1, random_state=0)
    table.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-8-sig", lineterminator="\r\n")


def test_sorted_and_resaved_tables_read_as_before(made, folder):
    save_again(folder / "results/whistles.csv", lambda table: table.assign(remark="clear"))
    save_again(folder / "results/contours.csv")

    before, after = stenella.load(made / "results"), stenella.load(folder / "results")

    assert len(before.whistles) > 2
    pd.testing.assert_frame_equal(after.whistles.drop(columns="remark"), before.whistles)
    assert set(after.whistles["remark"]) == {"clear"}
    np.testing.assert_array_equal(after.contours_of([2])[2].freq_hz, before.contours_of([2])[2].freq_hz)


def test_a_table_that_lost_a_column_is_refused_by_name(folder):
    save_again(folder / "results/whistles.csv", lambda table: table.drop(columns="start_s"))
    with pytest.raises(StenellaError, match="no column start_s"):
        stenella.convert(folder / "results", "raven", folder / "raven.txt")


def test_a_resumed_run_keeps_a_copy_of_edited_tables_only(folder):
    save_again(path := folder / "results/whistles.csv", lambda table: table.assign(remark="clear"))
    edited = path.read_bytes()
    stenella.simulate(folder / "card/later", start="2024-06-30T15:00:00", seed=1, **QUICK)

    results = stenella.run(folder / "card", folder / "results")

    assert [(copy.name, copy.read_bytes()) for copy in path.parent.glob("*edited*")] == [
        ("whistles.edited-1.csv", edited)
    ]
    assert "whistles.edited-1.csv" in " ".join(results.run["notes"])
    assert "remark" not in results.whistles


@pytest.mark.parametrize(
    ("line", "spared"),
    [
        ("info card -o {}", "card/*.wav"),
        ("convert results --to raven -o {}", "card/*.wav"),
        ("convert card/truth/contours.csv --to csv -o card/truth", "card/truth/contours.csv"),
        ("score results --truth card/truth/contours.csv -o {}", "card/truth/contours.csv"),
        ("score results --truth card/truth/contours.csv -o {}", "results/whistles.csv"),
        ("run card --array {} -o results", "results/hydrophones.csv"),
    ],
)
def test_not_even_overwrite_replaces_an_input(folder, monkeypatch, line, spared):
    monkeypatch.chdir(folder)
    (folder / "results/hydrophones.csv").write_text("name,x,y,z\nA,0,0,-5\n")
    [path] = folder.glob(spared)
    content = path.read_bytes()

    refusal = CliRunner().invoke(app, [*line.format(path.relative_to(folder)).split(), "--overwrite"]).exception

    assert isinstance(refusal, StenellaError)
    assert path.name in str(refusal)
    assert path.read_bytes() == content


def test_a_track_and_its_mirror_are_separate_lines():
    tracks = pd.DataFrame({"track": [1, 1, 1, 1], "solution": [1, 2, 1, 2], "side": np.nan})
    assert [list(rows) for rows in track_rows(tracks)] == [[0, 2], [1, 3]]
