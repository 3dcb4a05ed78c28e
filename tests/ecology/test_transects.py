import numpy as np
import pandas as pd
import pytest

import stenella
from stenella.results.folder import write_results

START = "2024-06-01T12:00:00Z"


@pytest.fixture
def survey(tmp_path):
    """A ship at 5 m/s, with no audio from 1000 to 1100 s, and no GPS from 2000 to 3000 s."""
    (tmp_path / "array.csv").write_text("name,astern_m,depth\nfront,100,10\nback,125,10\n")
    time_s = np.r_[-100:2001:10, 3000:4101:10]
    pd.DataFrame({"time_s": time_s, "x": 5 * time_s, "y": 0}).to_csv(tmp_path / "ship.csv", index=False)
    abeam_s = np.repeat([500.0, 506, 1050, 1900, 2600], 2)
    groups = {"track": np.repeat([1, 2, 3, 4, 5], 2), "abeam_s": abeam_s, "weight": [0.2, 0.8] * 5}
    groups["perpendicular_m"] = [1, 137, 1, 316, 1, 50, 1, 60, 1, 70]
    effort = {"hydrophone": ["front", "front", "back"], "start_s": [0, 1100, 0], "end_s": [1000, 4000, 1000]}
    tables = {
        name: pd.DataFrame(table).assign(recording="tow")
        for name, table in {"groups": groups, "effort": effort}.items()
    }
    run = {
        "settings": {name: str(tmp_path / f"{name}.csv") for name in ("array", "ship")},
        "recordings": {"tow": {"start_time": START, "hydrophones": ["front", "back"]}},
    }
    write_results(tmp_path / "results", tables, run)
    return tmp_path / "results"


def test_unbroken_effort_makes_transects_and_groups_off_effort_are_flagged(survey):
    table = stenella.summarize(survey).distances.fillna({"distance": -1, "flag": ""})

    assert table["Sample.Label"].tolist() == ["tow/1"] * 4 + ["tow/2"]
    assert table.groupby("Sample.Label")["Effort"].first().tolist() == pytest.approx([9500, 5000], abs=60)
    assert table["distance"].tolist() == [137, 316, -1, 60, -1]
    assert table["flag"].tolist() == ["", "", "outside the effort", "", "outside the GPS log"]
    assert table["object"].dropna().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "transect,start_s,end_s,region,area_km2\nA,0,600,N,12.5\nB,3100,3500,N,12.5\nA,900,1200,N,12.5\n",
        "\ufeffTransect;Start time;End time;Stratum;Area\r\nA;2024-06-01T12:00Z;2024-06-01T12:10Z;N;12,5\r\n"
        "B;2024-06-01T12:51:40Z;2024-06-01T12:58:20Z;N;12,5\r\nA;2024-06-01T12:15Z;2024-06-01T12:20Z;N;12,5\r\n",
    ],
)
def test_listed_transects_sum_their_legs_and_an_empty_one_keeps_its_row(survey, tmp_path, text):
    (tmp_path / "lines.csv").write_bytes(text.encode())

    table = stenella.summarize(survey, transects=tmp_path / "lines.csv").distances

    assert table["Sample.Label"].tolist() == ["A"] * 4 + ["B"]
    assert table["Effort"].tolist() == pytest.approx([4000] * 4 + [2000])
    assert table["flag"].dropna().tolist() == ["outside the effort", "between transects", "outside the GPS log"]
    assert set(zip(table["Region.Label"], table["Area"], strict=True)) == {("N", 12.5)}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("A,0,600\nB,500,900", "another transect"), ("A,600,0", "not after the start"), ("A,9000,9900", "No audio")],
)
def test_transects_that_cannot_be_right_are_refused(survey, tmp_path, rows, cause):
    (tmp_path / "lines.csv").write_text(f"transect,start_s,end_s\n{rows}\n")

    with pytest.raises(stenella.StenellaError, match=cause):
        stenella.summarize(survey, transects=tmp_path / "lines.csv")


def test_a_lost_gps_track_costs_only_the_distances(survey, tmp_path):
    (tmp_path / "ship.csv").unlink()

    summary = stenella.summarize(survey)

    assert summary.distances.empty
    assert len(summary.presence) > 0
    assert "ship.csv" in summary.facts["notes"][-1]
