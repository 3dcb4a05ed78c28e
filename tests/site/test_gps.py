from datetime import UTC, datetime
from functools import reduce

import numpy as np
import pandas as pd
import pytest

from stenella.errors import StenellaError
from stenella.site.gps import read_fixes
from stenella.site.timebase import Timebase

MIDNIGHT = Timebase(datetime(2024, 7, 1, tzinfo=UTC))


def log(*bodies):
    return "".join(f"${body}*{reduce(int.__xor__, body.encode()):02X}\r\n" for body in bodies)


def gga(time, quality=1):
    return f"GPGGA,{time},1700.600,S,17959.700,W,{quality},08,1.0,5.0,M,0.0,M,,"


@pytest.mark.parametrize(
    "text",
    [
        log(gga("235959"), gga("000000", 0), gga("000001")) + "$GPGGA,000002,1800.0,S,17959.7,W,1,08,1,5,M,0,M,,*00\n",
        log(gga("235959"), "GNRMC,000001,A,1700.600,S,17959.700,W,9.0,90.0,010724,,,A"),
        log("GPZDA,235958,30,06,2024,00,00", gga("235959"), gga("000001")),
        '<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><metadata><time>2020-01-01T00:00:00Z</time>'
        '</metadata><trk><trkseg><trkpt lat="-17.01" lon="-179.995"><time>2024-06-30T23:59:59Z</time></trkpt>'
        '<trkpt lat="1" lon="1"/><trkpt lat="-17.01" lon="-179.995"><time>2024-07-01T00:00:01Z</time></trkpt>'
        "</trkseg></trk></gpx>",
        "Date;Time UTC;Latitude;Longitude\n30.06.2024;23:59:59;-17,01;-179,995\n01.07.2024;00:00:00;0;0\n"
        "01.07.2024;00:00:01;-17,01;-179,995\n",
    ],
    ids=["no date", "RMC", "ZDA", "GPX", "CSV"],
)
def test_every_format_gives_the_same_fixes_across_midnight(tmp_path, text):
    (path := tmp_path / "track.txt").write_text(text)
    fixes = read_fixes(path)
    assert fixes.seconds(MIDNIGHT) == pytest.approx([-1, 1])
    assert fixes.place == pytest.approx(np.array([[-17.01, -179.995]] * 2))


@pytest.mark.parametrize(("text", "message"), [("<gpx><trk>", "not whole GPX"), ("a,b\n1,2\n", "not a GPS track")])
def test_a_file_that_is_no_track_is_refused(tmp_path, text, message):
    (path := tmp_path / "track").write_text(text)
    with pytest.raises(StenellaError, match=message):
        read_fixes(path)


@pytest.mark.parametrize(
    ("name", "count", "place", "time"),
    [
        ("pynmeagps/pygpsdata-mixed.log", 2, (53.45059, -2.24037), None),
        ("pynmeagps/pygpsdata-nmea4.log", 1, (53.45066, -2.24041), "2021-03-06T10:36:07Z"),
        ("pynmeagps/pygpsdata-nmeastartup.log", 0, None, None),
        ("pynmeagps/trimble_nmea.log", 0, None, None),
        ("opensoundscape/audiomoth_gps.csv", 3, (39.90618, -79.36477), "2024-05-28T10:00:00Z"),
    ],
)
def test_real_receivers_logs_read_rightly(data, name, count, place, time):
    fixes = read_fixes(data / "formats" / name)
    assert len(fixes.place) == count
    assert not count or fixes.place[0] == pytest.approx(place, abs=1e-5)
    assert (fixes.times is None and time is None) or fixes.times[0] == pd.Timestamp(time)


def fixes_of(tmp_path, *bodies):
    (path := tmp_path / "track.nmea").write_text(log(*bodies))
    return read_fixes(path)


def test_a_log_with_no_dates_runs_on_through_a_night_with_no_fixes(tmp_path):
    afternoon = Timebase(datetime(2024, 7, 1, 15, tzinfo=UTC))
    hours = fixes_of(tmp_path, *map(gga, ("140000", "180000", "070000", "110000"))).seconds(afternoon) / 3600
    assert hours == pytest.approx([-1, 3, 16, 20])

    with pytest.raises(StenellaError, match="over a day with no date"):
        fixes_of(tmp_path, *map(gga, ("080000", "170000", "090000", "160000"))).seconds(afternoon)


def test_a_fix_after_a_pause_of_days_takes_the_date_that_follows_it(tmp_path):
    bodies = ["GPZDA,120000,01,07,2024,00,00", gga("120000"), gga("130000"), "GPZDA,130001,04,07,2024,00,00"]
    assert fixes_of(tmp_path, *bodies).seconds(MIDNIGHT) / 3600 == pytest.approx([12, 72 + 13])


def test_gns_fixes_are_read_and_dead_reckoned_ones_are_not(tmp_path):
    where = "1700.600,S,17959.700,W"
    bodies = [
        f"GNGNS,00000{at},{where},{mode},10,1.0,5.0,0.0,,,V" for at, mode in enumerate(("AAN", "NNN", "EEE", "ND"))
    ]
    bodies += [
        gga("000004", 6),
        f"GPGLL,{where},000004,A",
        f"GPRMC,000005,A,{where},9.0,90.0,010724,,,E",
        gga("000006", 4),
    ]
    assert fixes_of(tmp_path, *bodies).seconds(MIDNIGHT) == pytest.approx([0, 3, 6])
