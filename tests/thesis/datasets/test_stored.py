import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import stenella
from stenella import StenellaError
from stenella.cli.main import app

OPTIONS = {"synthetic": 50, "waveform": "direct", "channels": 4, "bins": 51, "examples": 7}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "star"
    flags = [part for name, value in OPTIONS.items() for part in (f"--{name}", str(value))]
    result = CliRunner().invoke(app, ["dataset", "2", "-o", str(folder), *flags], catch_exceptions=False)
    assert "5 train, 1 validation, 1 test" in result.stdout
    return folder


@pytest.fixture
def folder(written, tmp_path):
    return shutil.copytree(written, tmp_path / "star")


def test_the_clips_on_disk_are_those_made_on_the_fly(written):
    stored, made = stenella.dataset(written).split("train")[3], stenella.dataset(2, **OPTIONS).split("train")[3]

    np.testing.assert_allclose(stored.audio, made.audio, atol=2**-14)
    np.testing.assert_allclose(stored.delays_s, made.delays_s, atol=1e-9)
    labels = np.load(written / "train" / "labels.npy")
    assert labels.shape == (5, 3, 51)
    np.testing.assert_allclose(labels[3].argmax(axis=1) * 0.025 - 0.625, made.delays_s, atol=0.0125)


def test_overwriting_is_asked_for_and_spares_other_files(folder):
    (folder / "train" / "mine.wav").write_text("kept")
    with pytest.raises(StenellaError, match="--overwrite"):
        stenella.dataset(1, folder, **OPTIONS)

    stenella.dataset(1, folder, overwrite=True, **OPTIONS | {"examples": 1})

    assert sorted(path.name for path in (folder / "train").iterdir()) == ["0000000.wav", "labels.npy", "mine.wav"]


def test_a_data_set_that_would_fill_the_disk_is_refused_at_once(tmp_path, monkeypatch):
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)

    with pytest.raises(StenellaError, match=r"35\.4 GB"):
        stenella.dataset(1, tmp_path, synthetic=50)


def test_a_later_format_is_refused(folder):
    (folder / "dataset.json").write_text(json.dumps({"format": 2}))

    with pytest.raises(StenellaError, match="Upgrade"):
        stenella.dataset(folder)


def test_a_table_from_a_spreadsheet_is_a_data_set(folder):
    table = folder.parent / "truth.csv"
    table.write_text("My clips\n\nFile;Delay (s)\nstar\\test\\0000000.wav;-0,25\n")
    with pytest.raises(StenellaError, match="--max-delay"):
        stenella.dataset(table)
    with pytest.raises(StenellaError, match=r"line 4.*beyond"):
        stenella.dataset(table, max_delay_s=0.1)

    data = stenella.dataset(table, max_delay_s=0.5)

    assert data.table[["split", "delay_s"]].to_numpy().tolist() == [["test", -0.25]]
    with pytest.raises(StenellaError, match="2 channels"):
        data.split("test")[0]
