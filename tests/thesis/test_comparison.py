import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import stenella
from stenella.cli.main import app
from stenella.delays.registry import ESTIMATORS
from stenella.records import Delay


@pytest.fixture(scope="module")
def star():
    return stenella.dataset(1, synthetic=60, waveform="direct", channels=4, examples=(0, 0, 3))


def test_the_figures_are_those_of_the_absolute_errors(star, monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "shrug", lambda *_, **__: Delay(np.nan, np.nan, np.nan))
    errors_ms = 1e3 * np.abs([example.delays_s for example in star.split("test")]).ravel()

    shrug, peak = stenella.evaluate(star, ["shrug", "print"], workers=2).itertuples()

    assert (shrug.pairs, shrug.unanswered, peak.unanswered, peak.within_5_ms) == (9, 9, 0, 1)
    expected = (errors_ms.mean(), errors_ms.std(ddof=1), np.median(errors_ms), np.mean(errors_ms < 5))
    assert (shrug.mean_ms, shrug.deviation_ms, shrug.median_ms, shrug.within_5_ms) == pytest.approx(expected)


def test_the_command_prints_the_table_and_writes_errors_and_box_plots(tmp_path):
    pytest.importorskip("matplotlib")
    arguments = "evaluate 1 4 --method phat --method print --examples 2 --synthetic 60 --waveform direct -o"

    result = CliRunner().invoke(app, [*arguments.split(), str(tmp_path)], catch_exceptions=False)

    errors = pd.read_csv(tmp_path / "errors.csv")
    assert len(result.stdout.splitlines()) == 1 + len(pd.read_csv(tmp_path / "summary.csv")) == 5
    assert (errors.groupby(["dataset", "example"])["true_delay_s"].nunique() == 1).all()  # the same clips for all
    assert errors.groupby("dataset")["snr_db"].first().tolist() == [0, -12]
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(stenella.StenellaError, match="--overwrite"):
        stenella.evaluate(1, "phat", tmp_path)


def test_an_empty_split_is_refused(star):
    with pytest.raises(stenella.StenellaError, match="no examples in its train split"):
        stenella.evaluate(star, "phat", split="train")
