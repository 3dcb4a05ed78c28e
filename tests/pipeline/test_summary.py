from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal
from typer.testing import CliRunner

import stenella
from stenella.cli.main import app
from stenella.pages.report.page import read_content
from stenella.results.calls import calls_table
from stenella.results.folder import write_results

HAWAII = (21.3, -157.0)


def results_of(folder, start, effort_s, calls_s, *, hydrophones=("1",), name="buoy", verdicts=None):
    """A results folder whose calls are each heard on the first hydrophone, and every other one on the rest."""
    rows = [
        (call, hydrophone, start_s)
        for call, start_s in enumerate(calls_s, 1)
        for hydrophone in (hydrophones if call % 2 else hydrophones[:1])
    ]
    whistles = pd.DataFrame(rows, columns=["call", "hydrophone", "start_s"]).astype({"start_s": float})
    whistles = whistles.assign(
        recording=name, kind="whistle", whistle=whistles.index + 1, end_s=whistles["start_s"] + 1
    )
    effort = [(name, hydrophone, *each) for hydrophone in hydrophones for each in effort_s]
    tables = {
        "whistles": whistles,
        "effort": pd.DataFrame(effort, columns=["recording", "hydrophone", "start_s", "end_s"]),
    }
    tables["calls"] = calls_table(whistles, pd.DataFrame()).assign(verdict=verdicts)
    write_results(folder, tables, {"recordings": {name: {"start_time": start, "hydrophones": list(hydrophones)}}})
    return folder


def blanked(column):
    return [None if pd.isna(value) else value for value in column]


def test_time_that_was_not_recorded_is_blank_and_silence_is_zero(tmp_path):
    effort_s = [(0, 2400), (9000, 9300)]  # 10:30 to 11:10, and 13:00 to 13:05
    results_of(tmp_path, "2024-06-01T10:30:00Z", effort_s, [5, 20, 70, 1799.5, 1800], verdicts=[None] * 4 + ["noise"])

    hours = stenella.summarize(tmp_path).presence

    assert hours["start_time"].tolist() == list(pd.date_range("2024-06-01T10:00Z", periods=4, freq="h"))
    assert hours["effort_s"].tolist() == [1800, 600, 0, 300]
    assert blanked(hours["calls"]) == [4, 0, None, 0]
    assert blanked(hours["positive_minutes"]) == [3, 0, None, 0]
    assert ",0,0,,,,," in (tmp_path / "presence.csv").read_text()


@pytest.mark.parametrize("length", ["minute", "hour", "day"])
def test_bins_agree_with_pandas_across_a_change_of_the_clocks(tmp_path, length):
    start, rng = pd.Timestamp("2024-10-05T03:17:41.5Z"), np.random.default_rng(0)
    calls_s = np.sort(rng.uniform(0, 200_000, 3000)).round(3)
    results_of(tmp_path, start.isoformat(), [(0, 200_000)], calls_s)

    table = stenella.summarize(tmp_path, bin=length, local_zone="Australia/Adelaide").presence  # UTC+9:30, then +10:30

    calls = pd.Series(1, start + pd.to_timedelta(calls_s, "s")).tz_convert("Australia/Adelaide")
    expected = calls.resample({"minute": "min", "hour": "h", "day": "D"}[length]).sum()
    assert table.set_index("start_time")["calls"][lambda each: each > 0].to_dict() == expected[expected > 0].to_dict()
    assert (table["local_time"] == table["start_time"].dt.tz_convert("Australia/Adelaide").dt.tz_localize(None)).all()
    assert table["effort_s"].sum() == pytest.approx(200_000)
    assert table["positive_minutes"].sum() == (calls.resample("min").sum() > 0).sum()


def test_nocturnal_dolphins_call_at_night_in_the_tables_and_the_report(tmp_path):
    hours = np.arange(72)
    nights = hours[(hours % 24 >= 8) & (hours % 24 <= 12)]  # 22:00 to 02:00 in Hawaii
    results_of(
        tmp_path, "2024-06-01T00:00:00Z", [(3600 * hour, 3600 * hour + 300) for hour in hours], 3600 * nights + 9
    )

    summary = stenella.summarize(tmp_path, site=HAWAII)

    assert summary.presence.groupby("light")["calls"].sum().to_dict() == {"dawn": 0, "day": 0, "dusk": 0, "night": 15}
    assert summary.diel.groupby("light")["calls"].sum()["night"] == 15
    assert summary.diel["effort_s"].sum() == 72 * 300
    assert summary.encounters["calls"].tolist() == [5, 5, 5]
    diel = read_content(summary.report)["recordings"][0]["diel"]
    assert np.flatnonzero(diel["calls"]).tolist() == [0, 1, 2, 22, 23]
    assert diel["sun_hours"][:2] == pytest.approx([5.75, 19.1], abs=0.1)


def test_no_zone_is_invented(tmp_path):
    results_of(tmp_path, "2024-06-01T12:00:00", [(0, 60)], [1])

    unknown = stenella.summarize(tmp_path, site=HAWAII)
    assert unknown.presence["light"].isna().all()
    assert unknown.presence["start_time"][0] == pd.Timestamp("2024-06-01T12:00")
    assert "--timezone" in " ".join(unknown.facts["notes"])

    assert stenella.summarize(tmp_path, site=HAWAII, timezone="UTC").presence["light"][0] == "night"
    assert stenella.summarize(tmp_path, site=HAWAII, timezone="UTC-10").presence["light"][0] == "day"


def test_each_hydrophone_counts_the_calls_that_it_heard(tmp_path):
    summary = stenella.summarize(results_of(tmp_path, None, [(0, 60)], [1, 5, 9], hydrophones=("007", "NA")))

    assert summary.presence[["hydrophone", "calls"]].to_numpy().tolist() == [["007", 3], ["NA", 2]]
    assert summary.encounters["calls"].tolist() == [3]


def test_months_join_and_simultaneous_recorders_stay_apart(tmp_path):
    june = results_of(tmp_path / "june", "2024-06-30T23:00:00Z", [(0, 3600)], [3500])
    july = results_of(tmp_path / "july", "2024-07-01T00:00:00Z", [(0, 3600)], [100, 200])
    other = results_of(tmp_path / "reef", "2024-07-01T00:30:00Z", [(0, 600)], [50])

    summary = stenella.summarize([july, june, other, june], tmp_path / "season")

    assert summary.presence[["recording", "calls"]].to_numpy().tolist() == [["buoy", 1], ["buoy", 2], ["reef/buoy", 1]]
    assert summary.encounters["calls"].tolist() == [3, 1]
    assert read_content(summary.report)["totals"]["calls"] == 4
    assert not (june / "presence.csv").exists()


def test_a_clock_reset_to_1970_does_not_fill_the_table_with_blanks(tmp_path):
    results_of(tmp_path, "1970-01-01T00:00:00Z", [(0, 60), (1.7e9, 1.7e9 + 60)], [1, 1.7e9 + 1])

    assert len(stenella.summarize(tmp_path, bin="minute", site=HAWAII).presence) == 3


def test_an_edited_table_is_kept(tmp_path):
    stenella.summarize(results_of(tmp_path, None, [(0, 60)], [1]))
    stenella.summarize(tmp_path, bin="minute")
    assert not list(tmp_path.glob("*edited*"))
    (tmp_path / "presence.csv").write_text("my notes")

    stenella.summarize(tmp_path)

    assert [path.read_text() for path in tmp_path.glob("*edited*")] == ["my notes"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a --site -157 21", "latitude and then the longitude"),
        ("a --bin week", "'minute', 'hour' or 'day'"),
        ("a --gap-minutes 0", "--gap-minutes"),
        ("a --local-zone Atlantis", "not a time zone"),
        ("a b", "-o"),
        ("a -o b", "holds other results"),
        ("nowhere", "not a results folder"),
    ],
)
def test_bad_options_are_refused_with_their_cause(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        results_of(tmp_path / name, None, [(0, 60)], [1])

    refusal = CliRunner().invoke(app, ["summarize", *arguments.split()]).exception

    assert isinstance(refusal, stenella.StenellaError)
    assert cause in str(refusal)
    assert not list(tmp_path.rglob("presence.csv"))


def write_hour(folder, hour, noise_db):
    """Six seconds of white noise at this level, with a whistle at 120 dB, from a recorder whose full scale is 160."""
    rate_hz, start = 48_000, datetime(2024, 6, 1, tzinfo=UTC) + timedelta(hours=hour)
    samples = np.random.default_rng(hour).normal(0, 10 ** ((noise_db - 160) / 20), 6 * rate_hz)
    samples[rate_hz : 2 * rate_hz] += 0.01 * np.sqrt(2) * signal.chirp(np.arange(rate_hz) / rate_hz, 7000, 1, 15_000)
    folder.mkdir(exist_ok=True)
    soundfile.write(folder / f"buoy_{start:%Y%m%dT%H%M%S}Z.wav", samples, rate_hz, "FLOAT")


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """Audio on two days, with an outage and one loud hour. Its last file came after it had been summarized."""
    folder = tmp_path_factory.mktemp("deployment")
    for hour in (0, 1, 2, 3):
        write_hour(folder / "audio", hour, 115 if hour == 3 else 100)
    stenella.summarize(stenella.run(folder / "audio", folder / "out", workers=1), site=HAWAII, level_db=88)
    write_hour(folder / "audio", 30, 100)
    return stenella.run(folder / "audio", folder / "out", full_scale_db=160, workers=1)


def test_levels_and_recall_reach_the_summary_and_a_later_run_keeps_it_fresh(deployment):
    hours = deployment.presence.dropna(subset="calls")

    assert deployment.calls["level_db"].tolist() == pytest.approx([120] * 5, abs=0.5)
    assert set(deployment.calls["db_re"]) == set(hours["db_re"]) == {"1 uPa"}
    assert hours["noise_db"].tolist() == pytest.approx(
        np.array([100, 100, 100, 115, 100]) - 0.48, abs=0.3
    )  # over 2.5 kHz
    assert hours["deaf"].tolist() == [0, 0, 0, 1, 0]
    assert (hours["recall"] > 0.7).tolist() == [True, True, True, False, True]
    assert hours["light"].notna().all()


def test_plots_take_clock_times_and_tell_an_outage_from_silence(deployment):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    call = deployment.calls.iloc[-1]

    close_up = deployment.plot_spectrogram(call["start_time"], call["start_time"] + timedelta(seconds=2))
    activity = deployment.plot_activity()
    figure = stenella.Summary(deployment.folder).plot()

    figure.canvas.draw()
    assert close_up.get_xlim() == pytest.approx((call["start_s"], call["start_s"] + 2), abs=1e-3)
    assert "Not recorded" in activity.get_legend_handles_labels()[1]
    assert {"Hour of day", "Calls a minute", "dB re 1 µPa"} <= {each.get_ylabel() for each in figure.axes}
    with pytest.raises(stenella.StenellaError, match="with a zone"):
        deployment.plot_spectrogram("2024-06-01 00:00")
    pyplot.close("all")
