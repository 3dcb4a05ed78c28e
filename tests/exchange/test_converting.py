import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import stenella
from stenella import StenellaError
from stenella.exchange import read_contours, read_marks
from stenella.exchange.silbido import write_silbido
from stenella.records import Contour
from stenella.results.folder import write_results

ENDS_S = 0.03  # how closely a traced contour's ends meet the sweep's


def test_raven_table_is_right_across_files_and_channels(sweeps, tmp_path):
    (path,) = stenella.convert(sweeps.results, "raven", tmp_path / "all.txt")
    table = pd.read_csv(path, sep="\t")
    file, channel, offset_s, low_hz = np.transpose(sweeps.truth)

    assert table["Selection"].tolist() == [1, 2, 3, 4]
    assert table["Channel"].tolist() == channel.tolist()
    assert table["Begin Time (s)"].to_numpy() == pytest.approx(4 * file + offset_s, abs=ENDS_S)  # the gap is skipped
    assert table["File Offset (s)"].to_numpy() == pytest.approx(offset_s, abs=ENDS_S)
    assert table["Low Freq (Hz)"].to_numpy() == pytest.approx(low_hz, abs=300)
    assert table["Begin Path"].tolist() == [str(sweeps.audio / sweeps.files[int(each)]) for each in file]
    assert table["Begin File"].str.startswith("'=rec").all()  # a spreadsheet must not run it


def test_crowsetta_reads_the_raven_and_audacity_exports(sweeps, tmp_path):
    crowsetta = pytest.importorskip("crowsetta")
    readers = {"raven": crowsetta.formats.bbox.Raven, "audacity": crowsetta.formats.bbox.AudBBox}
    for to, reader in readers.items():
        (path,) = stenella.convert(sweeps.results, to, tmp_path / f"{to}.txt")
        boxes = reader.from_file(path).to_bbox()
        assert [box.onset for box in boxes] == pytest.approx([1, 2.5, 4.5, 6], abs=ENDS_S)
        assert [box.high_freq for box in boxes] == pytest.approx([10_000, 13_000, 16_000, 11_000], abs=300)


@pytest.mark.parametrize(
    ("to", "output"),
    [
        ("raven", "all.txt"),
        ("raven", "tables"),
        ("silbido", "all.det"),
        ("silbido", "detections"),
        ("audacity", "all.txt"),
        ("audacity", "labels"),
    ],
)
def test_exports_come_back_to_the_same_places(sweeps, tmp_path, to, output):
    paths = stenella.convert(sweeps.results, to, tmp_path / output)
    scores = stenella.score(sweeps.results, paths)
    assert scores.loc["strict", ["whistles", "f1"]].tolist() == [4, 1]


def test_rocca_files_come_back_by_their_clock_times(sweeps, tmp_path):
    assert len(stenella.convert(sweeps.results, "rocca", tmp_path / "rocca")) == 4
    back = stenella.convert(tmp_path / "rocca", "csv", tmp_path / "back")
    error = pd.to_datetime(back.whistles["start_time"]) - pd.to_datetime(sweeps.results.whistles["start_time"])
    assert error.abs().max() <= pd.Timedelta("1ms")


def test_public_silbido_file_survives_a_round_trip(data, tmp_path):
    source = min(data.glob("train/contours/*/*.bin"), key=lambda path: path.stat().st_size)
    stenella.convert(stenella.convert(source, "csv", tmp_path / "results"), "silbido", tmp_path / "back.bin")
    before = sorted(read_contours(source), key=lambda each: each.start_s)
    for old, new in zip(before, read_contours(tmp_path / "back.bin"), strict=True):
        assert new.time_s == pytest.approx(
            old.time_s, abs=1e-6
        )  # the tables keep microseconds and hundredths of a hertz
        assert new.freq_hz == pytest.approx(old.freq_hz, abs=0.01)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.lists(st.floats(0, 1e5), min_size=1, unique=True), st.text(max_size=9)), max_size=4))
def test_silbido_writer_and_reader_agree_exactly(tmp_path, drawn):
    contours = [Contour(np.sort(times), np.sort(times) / 3) for times, _ in drawn]
    with (tmp_path / "a.ann").open("wb") as file:
        write_silbido(file, contours, [label for _, label in drawn])
    marks = read_marks(tmp_path / "a.ann")
    assert [(m.sound.time_s.tolist(), m.label) for m in marks] == [(sorted(times), label) for times, label in drawn]


def test_parquet_holds_the_same_tables(sweeps, tmp_path):
    pytest.importorskip("pyarrow")
    stenella.convert(sweeps.results, "parquet", tmp_path / "tables")
    contours = pd.read_parquet(tmp_path / "tables/contours.parquet")
    pd.testing.assert_frame_equal(contours, sweeps.results.contours, check_dtype=False)
    assert pd.read_parquet(tmp_path / "tables/positions.parquet").empty


def test_geojson_is_in_longitude_and_latitude(tmp_path):
    places = {"recording": ["r"] * 2, "time_s": [0.0, 1.0], "x_m": [0.0, 1000.0], "y_m": [0.0, 0.0], "track": [1, 1]}
    tables = {
        "positions": places | {"call": [1, 2]},
        "tracks": places,
        "hydrophones": places | {"hydrophone": ["a", "b"]},
    }
    write_results(tmp_path / "results", tables, {})
    with pytest.raises(StenellaError, match="--origin"):
        stenella.convert(tmp_path / "results", "geojson", tmp_path / "map.geojson")
    assert not (tmp_path / "map.geojson").exists()

    (path,) = stenella.convert(tmp_path / "results", "geojson", tmp_path / "map.geojson", origin=(60, -5))

    features = json.loads(path.read_text())["features"]
    assert [each["properties"]["feature"] for each in features] == ["hydrophone"] * 2 + ["position"] * 2 + ["track"]
    metres_a_degree = 55_800  # of longitude, at 60° north
    assert features[-1]["geometry"]["coordinates"][1] == pytest.approx([-5 + 1000 / metres_a_degree, 60], abs=1e-5)


def test_a_track_across_the_date_line_is_cut_there(tmp_path):
    track = {"recording": "r", "track": 1, "time_s": [0.0, 1.0], "x_m": [0.0, 400.0], "y_m": [0.0, 400.0], "weight": 1}
    track = pd.DataFrame(track | {"lon": [179.999, -179.997], "lat": [-17.0, -16.996]})
    write_results(tmp_path / "results", {"positions": track.assign(call=[1, 2]), "tracks": track}, {})

    (path,) = stenella.convert(tmp_path / "results", "geojson", tmp_path / "map.geojson")

    assert json.loads(path.read_text())["features"][-1]["geometry"] == {
        "type": "MultiLineString",
        "coordinates": [[[179.999, -17], [180, -16.999]], [[-180, -16.999], [-179.997, -16.996]]],
    }


def test_labels_stay_text_in_spreadsheets_and_come_back_unchanged(tmp_path):
    labels = ["=1+1", "@x", "007", "NA", 'say "hi", twice']
    (tmp_path / "a.txt").write_text("".join(f"{at}\t{at + 1}\t{label}\n" for at, label in enumerate(labels)))
    results = stenella.convert(tmp_path / "a.txt", "csv", tmp_path / "results")
    assert results.whistles["label"].tolist() == labels
    for to in ("raven", "audacity"):
        (path,) = stenella.convert(results, to, tmp_path / f"{to}.txt")
        assert "\t=" not in path.read_text()
        assert [mark.label for mark in read_marks(path)] == labels


def test_nothing_is_replaced_unasked(sweeps, tmp_path):
    mine = tmp_path / "mine.txt"
    mine.write_text("1\t2\tmy work\n")
    with pytest.raises(StenellaError, match="--overwrite"):
        stenella.convert(sweeps.results, "raven", mine)
    with pytest.raises(StenellaError, match="would replace"):
        stenella.convert(mine, "raven", mine, overwrite=True)
    with pytest.raises(StenellaError, match="part of the input"):
        stenella.convert(sweeps.results, "raven", sweeps.results.folder / "whistles.csv", overwrite=True)
    with pytest.raises(StenellaError, match="only boxes"):
        stenella.convert(mine, "silbido", tmp_path / "a.bin")
    assert mine.read_text() == "1\t2\tmy work\n"
    assert list(tmp_path.iterdir()) == [mine]


def test_one_bad_file_in_a_folder_is_named_and_the_rest_are_read(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/good.txt").write_text("1\t2\ta\n")
    (tmp_path / "in/bad.bin").write_bytes(b"\0\0\0\x09")
    command = [sys.executable, "-m", "stenella", "convert", "in", "--to", "csv", "-o", "out"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, "bad.bin" in done.stderr) == (1, True)
    assert len(stenella.load(tmp_path / "out").whistles) == 1
