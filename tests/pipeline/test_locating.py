import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import stenella
from stenella.cli.main import app
from stenella.site.geography import Geography

PLACES_M = np.array([[0, 0, -150], [0, 1000, -100], [866, -500, -180], [-866, -500, -120.0]])
MAP = Geography(-17, 179.999)
EXACT = {"sound_speed": 1500, "sound_speed_sigma": 0, "water_depth": 200}


@pytest.fixture
def array(tmp_path):
    lat, lon = MAP.to_degrees(*PLACES_M.T[:2])
    columns = {"name": list("ABCD"), "lat": lat, "lon": lon, "z": PLACES_M[:, 2], "sigma_m": 0}
    pd.DataFrame(columns | {"clock_offset_s": [0, 0.5, 0, 0], "clock_sigma_s": 0}).to_csv(tmp_path / "array.csv")
    return tmp_path / "array.csv"


@pytest.fixture
def delays():
    """An animal swims east from (300, 200) at 2 m/s; B's clock is half a second fast."""
    time_s = 5.0 * np.arange(6)
    place_m = np.array([300, 200, -30]) + time_s[:, None] * [2, 0, 0]
    arrival_s = time_s[:, None] + np.linalg.norm(place_m[:, None] - PLACES_M, axis=2) / 1500 + [0, 0.5, 0, 0]
    rows = [
        (call + 1, at[0], "A", "ABCD"[other], at[other] - at[0], 1e-5)
        for call, at in enumerate(arrival_s)
        for other in (1, 2, 3)
    ]
    return pd.DataFrame(rows, columns=["call", "time_s", "reference", "hydrophone", "delay_s", "sigma_s"])


def test_the_command_writes_places_in_degrees_and_clock_time(tmp_path, array, delays):
    (tmp_path / "mine.csv").write_text("My delays\n\n" + delays.to_csv(sep=";", decimal=",", index=False).upper())
    words = [tmp_path / "mine.csv", "--array", array, "--sound-speed", 1500, "--start", "2024-06-30T14:00+02:00"]
    done = CliRunner().invoke(app, ["locate", *map(str, words), "-o", str(tmp_path / "out")])
    assert "Placed 6 of 6 calls, and followed 1 track" in done.output
    results = stenella.load(tmp_path / "out")
    first = results.positions.iloc[0]
    assert (first["lat"], first["lon"]) == pytest.approx(MAP.to_degrees(300, 200), abs=2e-6)
    assert first["lon"] < 0
    assert pd.Timestamp(first["time"]).isoformat()[:19] in ("2024-06-30T12:00:00", "2024-06-30T11:59:59")
    assert results.report.is_file()


def test_locating_its_own_delays_again_changes_nothing(tmp_path, array, delays):
    first = stenella.locate(delays, tmp_path / "first", array=array, start="2024-06-30T12:00Z", **EXACT)
    again = stenella.locate(tmp_path / "first" / "delays.csv", array=array, **EXACT)
    assert list(first.positions["x_m"]) == pytest.approx(300 + 10 * np.arange(6), abs=0.01)
    pd.testing.assert_frame_equal(again.positions, first.positions, atol=1e-3)


def test_recordings_are_kept_apart_and_calls_keep_their_names(array, delays):
    table = pd.concat([delays.assign(recording=name) for name in ("dawn", "dusk")])
    results = stenella.locate(table, array=array, **EXACT)
    assert results.positions.groupby("recording")["track"].unique().map(list).to_dict() == {"dawn": [1], "dusk": [2]}
    assert results.delays["call"].nunique() == 12
    assert set(results.delays["call_name"].astype(int)) == set(range(1, 7))


def test_no_delays_give_empty_tables(array, delays):
    assert stenella.locate(delays[:0], array=array).positions.empty


def test_neither_results_nor_an_input_are_overwritten_unasked(tmp_path, array, delays):
    stenella.locate(delays, tmp_path / "out", array=array)
    with pytest.raises(stenella.StenellaError, match="--overwrite"):
        stenella.locate(delays, tmp_path / "out", array=array)
    with pytest.raises(stenella.StenellaError, match="which is an input"):
        stenella.locate(tmp_path / "out" / "delays.csv", tmp_path / "out", array=array, overwrite=True)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("hydrophone", "E", "line 3: hydrophone 'E' is not in the array file"),
        ("hydrophone", "A", "its own reference"),
        ("sigma_s", -1, "negative"),
        ("time_s", 30, "number each call once"),
        ("time_s", 9000, "number each call once"),
    ],
)
def test_bad_delays_are_refused_by_row(array, delays, column, value, message):
    delays.loc[1, column] = value
    with pytest.raises(stenella.StenellaError, match=message):
        stenella.locate(delays, array=array)


def test_one_hydrophone_on_two_channels_is_named(array, delays):
    delays.loc[delays["hydrophone"] == "C", "delay_s"] = 0
    assert "A and C have no delay between them" in stenella.locate(delays, array=array, **EXACT).run["faults"][0]


def test_a_line_of_hydrophones_gives_each_side_once(tmp_path):
    places_m, rng = np.array([[x, 0, -20.0] for x in (0, 300, 600, 900)]), np.random.default_rng(0)
    pd.DataFrame(places_m, columns=list("xyz")).assign(name=list("ABCD")).to_csv(tmp_path / "line.csv", index=False)
    rows = []
    for call in range(40):
        place_m = [rng.uniform(100, 800), rng.uniform(200, 400), -rng.uniform(0, 60)]
        at = np.linalg.norm(places_m - place_m, axis=1) / 1500 + rng.normal(0, 1e-4, 4)
        rows += [(call, 100 * call, "A", "ABCD"[other], at[other] - at[0], 1.4e-4) for other in (1, 2, 3)]
    delays = pd.DataFrame(rows, columns=["call", "time_s", "reference", "hydrophone", "delay_s", "sigma_s"])

    positions = stenella.locate(delays, array=tmp_path / "line.csv", water_depth=200).positions

    assert positions.groupby("call").size().tolist() == [2] * 40
    assert positions["weight"].to_numpy() == pytest.approx(0.5, abs=0.02)
