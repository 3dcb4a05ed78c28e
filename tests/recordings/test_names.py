import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

import stenella
from stenella.recordings.names import time_in_name
from stenella.times import UnclearTimeError, clock_times, iso, zone_named


def reading(name, pattern=None):
    named = time_in_name(Path(name), 3600, pattern)
    return named and (iso(named.stamp.time), named.rest)


@pytest.mark.parametrize(
    ("name", "start", "rest"),
    [
        ("67674121.181018013806.wav", "2018-10-18T01:38:06", "67674121"),
        ("20110203.201012101530.wav", "2020-10-12T10:15:30", "20110203"),  # the serial looks like a date
        ("AMAR173.1.20190920T163858Z.wav", "2019-09-20T16:38:58Z", "AMAR173.1"),
        ("PAM_20220826_100000_250.wav", "2022-08-26T10:00:00.250", "PAM"),
        ("Ex-1_0+1_20200617$090000.wav", "2020-06-17T09:00:00", "Ex-1_0+1"),
        ("20200817_011332.WAV", "2020-08-17T01:13:32", ""),
        ("5EC5A158.WAV", "2020-05-20T21:30:00Z", ""),
        ("CINMS03J_sitJ_080801_203300.d100.x.wav", "2008-08-01T20:33:00", "CINMS03J_sitJ_d100.x"),
        ("207isr_20200409_173257.wav", "2020-04-09T17:32:57", "207isr"),
        ("2022_09_25_22_34_50_000000+0200.wav", "2022-09-25T20:34:50Z", ""),
        ("sample_220925_223510.wav", "2022-09-25T22:35:10", "sample"),
        ("Qx-Tt-SCI0608-N1-060814-121518.wav", "2006-08-14T12:15:18", "Qx-Tt-SCI0608-N1"),
        ("SanctSound_FK01_06_5441_201207184714_Divers.flac", "2020-12-07T18:47:14Z", "SanctSound_FK01_06_5441_Divers"),
        ("SanctSound_HI04_20201220115634Z_36dBgain.wav", "2020-12-20T11:56:34Z", "SanctSound_HI04_36dBgain"),
        ("ICLISTENHF1266_20230111T122000.045Z.flac", "2023-01-11T12:20:00.045Z", "ICLISTENHF1266"),
        ("site_2019-03-05_14-15-00.wav", "2019-03-05T14:15:00", "site"),
        ("site_2019-03-05_14-15-00_UTC-8.wav", "2019-03-05T22:15:00Z", "site"),
        ("20190305_141500_192kHz.wav", "2019-03-05T14:15:00", "192kHz"),
        ("20190305_141500_Zoo.wav", "2019-03-05T14:15:00", "Zoo"),
        ("20190305_141500-20190305_151500.wav", "2019-03-05T14:15:00", ""),
        ("buoy_25122019_141500.wav", "2019-12-25T14:15:00", "buoy"),
    ],
)
def test_common_names_give_their_start_and_their_recorder(name, start, rest):
    assert reading(name) == (start, rest)


@pytest.mark.parametrize("name", ["live001.wav", "20200817.wav", "71811C7A.WAV", "60123456.WAV", "20201399_256161.wav"])
def test_no_time_is_invented(name):
    assert reading(name) is None


@pytest.mark.parametrize(
    "name",
    [
        "rec_201012101530.wav",
        "rec_010203_040506.wav",
        "01022019_141500.wav",
        "20190305_140000_20190305_141503.wav",
        "rec-050319-141500.wav",
        "rec_050319141500.wav",
        "rec_0001_050319141500.wav",
    ],
)
def test_a_name_with_two_readings_gives_neither(name):
    with pytest.raises(UnclearTimeError, match="--name-pattern"):
        reading(name)


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("rec_010203_040506.wav", "%d%m%y_%H%M%S", ("2003-02-01T04:05:06", "rec")),
        ("rec_010203_040506.wav", "rec_%m%d%y_%H%M%S.wav", ("2003-01-02T04:05:06", "")),
        ("A_0017_2019032-1415.wav", "_*_%Y%j-%H%M", ("2019-02-01T14:15:00", "A")),
        ("05Mar2019 14h15.wav", "%d%b%Y %Hh%M", ("2019-03-05T14:15:00", "")),
        ("tag_1551795300.wav", "%s", ("2019-03-05T14:15:00Z", "tag")),
    ],
)
def test_a_users_pattern_settles_it(name, pattern, expected):
    assert reading(name, pattern) == expected


@pytest.mark.parametrize("pattern", ["%H%M%S", "%Y%m%d", "%Y%m%d%H%Q", "%Y%m%d%H%m", "YYYYMMDD"])
def test_a_pattern_that_gives_no_start_is_refused(pattern):
    with pytest.raises(stenella.StenellaError, match="must give a date and an hour"):
        reading("a.wav", pattern)


@pytest.mark.parametrize(
    ("name", "hours"), [("utc", 0), ("UTC-8", -8), ("+05:30", 5.5), ("+0200", 2), ("asia/tokyo", 9)]
)
def test_zones_are_named_as_people_name_them(name, hours):
    assert zone_named(name).utcoffset(datetime(2020, 1, 1)).total_seconds() == 3600 * hours


@pytest.mark.parametrize("name", ["Mars/Olympus", "localtime", "../x", "UTC+99", "Europe"])
def test_other_zones_are_refused(name):
    with pytest.raises(stenella.StenellaError, match="not a time zone"):
        zone_named(name)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the computer's zone cannot be changed from here")
def test_nothing_depends_on_the_computers_zone(tmp_path, save, noise, monkeypatch):
    for name in ("20210314_015959.wav", "20210314_023000.wav", "5EC5A158.WAV"):
        save(name, noise(1000))
    tables = []
    for zone in ("UTC0", "PST8PDT,M3.2.0,M11.1.0"):
        with monkeypatch.context() as changed:
            changed.setenv("TZ", zone)
            time.tzset()
            tables.append(stenella.info(tmp_path))
    time.tzset()
    assert tables[0].equals(tables[1])
    assert 1800 in tables[0]["gap_s"].tolist()


def test_clock_times_end_in_z_only_where_the_zone_is_known():
    time_s = np.array([0.0006, np.nan])
    assert clock_times(datetime(2020, 1, 1, tzinfo=UTC), time_s).tolist() == ["2020-01-01T00:00:00.001Z", ""]
    assert clock_times(datetime(2020, 1, 1), time_s).tolist() == ["2020-01-01T00:00:00.001", ""]
    assert clock_times(None, time_s).tolist() == ["", ""]


def test_a_twelve_hour_clock_is_read_and_a_label_like_one_is_not_guessed():
    assert reading("Pier 2019-03-05 02-15-00 PM.wav") == ("2019-03-05T14:15:00", "Pier")
    assert reading("Pier 2019-03-05 12-15-00 am.wav") == ("2019-03-05T00:15:00", "Pier")
    assert reading("20190305_141500_PM.wav")[0] == "2019-03-05T14:15:00"
    with pytest.raises(UnclearTimeError, match="half of the day"):
        reading("20190305_021500_PM.wav")
    assert reading("20190305_021500_PM.wav", "%Y%m%d_%I%M%S_%p")[0] == "2019-03-05T14:15:00"


def test_a_pattern_that_fits_no_file_is_refused_and_one_that_misses_a_file_is_noted(tmp_path, save, noise):
    save("rec-050319-141500.wav", noise(1000))
    with pytest.raises(stenella.StenellaError, match="fits none of the names, such as rec-050319"):
        stenella.info(tmp_path, name_pattern="%d%m%y_%H%M%S")

    save("rec-060319_141500.wav", noise(1000))
    files = stenella.info(tmp_path, name_pattern="%d%m%y_%H%M%S").sort_values("file")
    assert files["start_time"].fillna("").tolist() == ["", "2019-03-06T14:15:00"]
    assert "does not fit" in files["note"].iloc[0]


@pytest.mark.parametrize(
    ("dates", "first"),
    [
        (["050319", "140319"], "2019-03-05"),  # not 19 March in 2005 and in 2014
        (["190305", "190306", "190314"], "2019-03-05"),
        (["030519", "031419"], "2019-03-05"),
        (["05032019", "25032019"], "2019-03-05"),
        (["050319", "060319"], ""),  # 5 March, or 3 May
    ],
)
def test_a_recorders_other_names_settle_the_order_of_day_month_and_year(tmp_path, save, noise, dates, first):
    for date in dates:
        save(f"rec_{date}_141500.wav", noise(1000))
    save("other_250419_141500.wav", noise(1000))
    starts = stenella.info(tmp_path).set_index("file")["start_time"].fillna("")
    assert starts[str(tmp_path / f"rec_{dates[0]}_141500.wav")][:10] == first
