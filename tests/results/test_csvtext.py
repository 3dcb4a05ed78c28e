import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stenella import StenellaError
from stenella.results import csvtext, folder
from stenella.results.schema import COLUMNS, FORMAT_VERSION

AWKWARD = [
    "=1+1",
    "+A",
    "-5",
    "@x",
    "'=quoted",
    "'plain",
    "007",
    "1e3",
    "NA",
    "nan",
    'a,"b"',
    "two\nlines",
    "\tx",
    "é鯨",
]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(AWKWARD) | st.text("'=+-@\",;\t\r\n a0", min_size=1), min_size=1, max_size=8))
def test_names_are_never_formulas_and_read_back_as_they_were(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    folder.write_csv(path, {"hydrophone": names, "whistle": range(len(names))})

    with path.open(newline="", encoding="utf-8") as lines:
        assert not any(row["hydrophone"].startswith(tuple("=+-@\t\r")) for row in csv.DictReader(lines))
    assert csvtext.read_csv(path)["hydrophone"].tolist() == names


def test_numbers_keep_their_precision_and_unknowns_are_blank(tmp_path):
    table = pd.DataFrame(
        {"call": pd.array([7, None]), "time_s": [31_536_000.0000014, np.inf], "delay_s": [-1.2e-9, np.nan]}
    )
    folder.write_csv(tmp_path / "a.csv", table, ("call", "sigma_s"))
    assert (tmp_path / "a.csv").read_text() == "call,sigma_s,time_s,delay_s\n7,,31536000.000001,-1.2e-9\n,,,\n"


def test_whole_measurements_read_back_as_floats(tmp_path):
    folder.write_csv(tmp_path / "a.csv", {"call": [1e15], "start_s": [2.0], "rate_hz": [48_000.0]})
    assert (tmp_path / "a.csv").read_text() == "call,start_s,rate_hz\n1000000000000000,2,48000\n"
    assert [kind.kind for kind in csvtext.read_csv(tmp_path / "a.csv").dtypes] == ["i", "f", "i"]


def test_every_table_is_written_and_only_ours_are_overwritten(tmp_path):
    (tmp_path / "verdicts.jsonl").write_text("mine")
    folder.write_results(tmp_path, {"effort": {"hydrophone": ["A"]}}, {"command": "convert"})
    assert all(tuple(csvtext.read_csv(tmp_path / f"{name}.csv")) == columns for name, columns in COLUMNS.items())

    with pytest.raises(StenellaError, match="--overwrite"):
        folder.write_results(tmp_path, {}, {})
    assert len(csvtext.read_csv(tmp_path / "effort.csv")) == 1

    folder.write_results(tmp_path, {}, {}, overwrite=True)
    assert csvtext.read_csv(tmp_path / "effort.csv").empty
    assert (tmp_path / "verdicts.jsonl").read_text() == "mine"


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(ValueError, match="length"):
        folder.write_csv(tmp_path / "a.csv", {"a": [1, 2], "b": [1]})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(StenellaError, match="newer stenella"):
        folder.read_run(tmp_path)
