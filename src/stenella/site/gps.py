"""A ship's fixes from a table, a GPX file or an NMEA log."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.site.degrees import DEGREE_NAMES, read_degrees
from stenella.site.timebase import TIME_NAMES, Timebase
from stenella.tables import LARGEST_BYTES, read_table, read_text

_DAY_S = 86_400
_ANY_SENTENCE = re.compile(rb"\$[A-Z]{4,6},[ -~]*\*[0-9A-F]{2}")
_USEFUL_SENTENCE = re.compile(rb"\$[A-OQ-Z][A-Z](?:GGA|GNS|RMC|GLL|ZDA),[^$*\r\n]{0,200}\*[0-9A-Fa-f]{2}")
_MEASURED_MODES, _INVENTED_MODES = frozenset("ADPRF"), frozenset("EMS")  # dead reckoning, manual input, a simulator
_INVENTED_QUALITIES = (6, 7, 8)  # the same three, in GGA
_UNBROKEN_S = 300  # sentences may come this far out of order, and a longer step is a pause in the logging
_TABLE_NAMES = {
    **DEGREE_NAMES,
    "time": (*TIME_NAMES, "last_rmc_gps_time"),
    "x": ("easting",),
    "y": ("northing",),
}


@dataclass(frozen=True, slots=True)
class Fixes:
    """Places in the order logged, timed by `times`, by `time_s`, or by `day_s` alone."""

    source: str
    place: np.ndarray  # (fix, 2): lat and lon, or x and y
    geographic: bool = True
    times: pd.DatetimeIndex | None = None
    time_s: np.ndarray | None = None
    day_s: np.ndarray | None = None  # from the midnight, UTC, that begins a log with no date

    def seconds(self, timebase: Timebase) -> np.ndarray:
        """Each fix's `time_s`. A log with no date is put on the day that brings it nearest to the recording."""
        if self.time_s is not None:
            return self.time_s
        if self.times is not None:
            return timebase.seconds(self.times, self.source)
        assert self.day_s is not None
        if not len(self.day_s):
            return self.day_s
        if self.day_s[-1] - self.day_s[0] > _DAY_S:
            raise StenellaError(
                f"{self.source} runs over a day with no date in it; give only the day of the recording, "
                "and in future log RMC or ZDA sentences too"
            )
        time_s = timebase.seconds(pd.DatetimeIndex(pd.to_datetime(self.day_s, unit="s", utc=True)), self.source)
        return time_s - _DAY_S * round((time_s[0] + time_s[-1]) / 2 / _DAY_S)


def read_fixes(path: str | Path) -> Fixes:
    """Read a GPS track, whatever its file's name. Entries without a fix are left out."""
    path = Path(path)
    if path.is_file() and path.stat().st_size <= LARGEST_BYTES:
        with path.open("rb") as file:
            head = file.read(1 << 16)
        if b"<gpx" in head:
            return _read_gpx(path)
        if _ANY_SENTENCE.search(head):
            return _read_nmea(path)
    return _read_csv(path)


def _read_csv(path: Path) -> Fixes:
    columns = ("time_s", "time", "date", "x", "y", *DEGREE_NAMES)
    table = read_table(path, optional=columns, aliases=_TABLE_NAMES)
    geographic = "lat" in table and "lon" in table
    if not (geographic or ("x" in table and "y" in table)) or not ("time" in table or "time_s" in table):
        raise StenellaError(f"{path} is not a GPS track: it needs time (or time_s), and lat and lon (or x and y)")
    place = np.stack(read_degrees(table) if geographic else (table.numbers("x"), table.numbers("y")), 1)
    fixed = np.isfinite(place).all(1) & (place.any(1) | (not geographic))  # receivers write 0, 0 for no fix
    if "time_s" in table:
        time_s = table.numbers("time_s")
        fixed &= np.isfinite(time_s)
        return Fixes(str(path), place[fixed], geographic, time_s=time_s[fixed])
    times = table.times("time")
    fixed &= times.notna()
    return Fixes(str(path), place[fixed], geographic, times=times[fixed])


def _read_gpx(path: Path) -> Fixes:
    import gpxpy

    try:
        tracks = gpxpy.parse(read_text(path)).tracks
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise StenellaError(f"{path} is not whole GPX ({error}); export the track again") from error
    points = [point for track in tracks for segment in track.segments for point in segment.points if point.time]
    place = np.array([(point.latitude, point.longitude) for point in points]).reshape(-1, 2)
    times = pd.to_datetime([str(point.time) for point in points], format="ISO8601", utc=True)
    return Fixes(str(path), place, times=pd.DatetimeIndex(times))


def _read_nmea(path: Path) -> Fixes:
    """Several sentences repeat each fix, and a good checksum does not make one right, so their middle one is taken."""
    rows = filter(None, map(_nmea_row, _USEFUL_SENTENCE.findall(path.read_bytes())))
    table = pd.DataFrame(rows, columns=["day_s", "date", "lat", "lon", "invented"])
    table = table.astype({"day_s": float, "lat": float, "lon": float, "invented": bool})
    # A log only runs forwards, so a step back is a step into the next day.
    steps_s = (table["day_s"].diff().fillna(0) + _UNBROKEN_S) % _DAY_S - _UNBROKEN_S
    elapsed_s = steps_s.cumsum() + table["day_s"].head(1).sum()
    dates_s = (pd.to_datetime(table["date"], errors="coerce", utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    origin_s = (dates_s + table["day_s"] - elapsed_s).round()
    # A pause may last for days, so a sentence takes its date from its own side of the pause where it can.
    sessions = (steps_s > _UNBROKEN_S).cumsum()
    origin_s = origin_s.groupby(sessions).ffill().groupby(sessions).bfill().ffill().bfill()
    table["time_s"] = (elapsed_s + origin_s.fillna(0)).round(3)
    measured = table[~table["time_s"].isin(table["time_s"][table["invented"]])].dropna(subset=["lat", "lon"])
    fixes = measured.groupby("time_s")[["lat", "lon"]].quantile(0.5, interpolation="lower")
    place, time_s = fixes.to_numpy(float).reshape(-1, 2), fixes.index.to_numpy(float)
    if origin_s.isna().all():
        return Fixes(str(path), place, day_s=time_s)
    return Fixes(str(path), place, times=pd.DatetimeIndex(pd.to_datetime(np.round(time_s * 1e3), unit="ms", utc=True)))


def _nmea_row(sentence: bytes) -> tuple[float, str | None, float | None, float | None, bool] | None:
    """A receiver with no fix may not know the time either, so such a sentence gives nothing."""
    from pynmeagps import NMEAMessageError, NMEAParseError, NMEAReader, NMEATypeError

    try:
        said = vars(NMEAReader.parse(sentence))
    except (NMEAMessageError, NMEAParseError, NMEATypeError, ValueError):
        return None  # damaged on the wire
    modes = set(str(said.get("posMode") or ""))  # GNS has a letter for each constellation
    unmeasured = bool(modes) and not modes & _MEASURED_MODES
    invented = said.get("quality") in _INVENTED_QUALITIES or (unmeasured and bool(modes & _INVENTED_MODES))
    if not (time := said.get("time")) or (
        not invented and (unmeasured or said.get("status") == "V" or said.get("quality") == 0)
    ):
        return None
    date = said.get("date") or (said.get("year") and f"{said['year']}-{said['month']}-{said['day']}")
    lat, lon = (None if said.get(axis) == "" else said.get(axis) for axis in ("lat", "lon"))
    day_s = time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6
    return day_s, str(date) if date else None, lat, lon, invented
