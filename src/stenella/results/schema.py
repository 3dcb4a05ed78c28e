"""The files of a results folder, and the columns of its tables."""

FORMAT_VERSION = 2  # format 1 had no calls.csv, which `loading` derives

RUN = "run.json"
REPORT = "report.html"
JOURNAL = "spans.sqlite"
SUMMARY = "summary.json"
CATALOG_FILES = ("types.csv", "catalog.json")
VERDICTS = "verdicts.jsonl"

_PLACE = ("x_m", "y_m", "z_m", "sigma_x_m", "sigma_y_m", "sigma_z_m")
CALL_MEASUREMENTS = ("low_hz", "high_hz", "start_hz", "end_hz", "mean_hz", "inflections", "steps")

# Every table has these columns first. Writers may add others after them.
COLUMNS: dict[str, tuple[str, ...]] = {
    "files": ("recording", "file", "rate_hz", "channels", "frames", "start_time", "start_from", "problem"),
    "timeline": (
        *("recording", "hydrophone", "start_s", "end_s", "file", "channel", "file_offset_s", "rate_hz"),
        *("first_frame", "frames", "path", "relative_path", "digest"),
    ),
    "effort": ("recording", "hydrophone", "start_s", "end_s"),
    "calls": (
        *("recording", "call", "kind", "start_s", "end_s", "start_time", "whistle", "hydrophones", "confidence"),
        *("snr_db", "level_db", "verdict", "label", "db_re", "loops", *CALL_MEASUREMENTS),
    ),
    "health": ("recording", "hydrophone", "start_s", "end_s", "fault", "same_as", "high_hz"),
    "noise": ("recording", "hydrophone", "start_s", "end_s", "start_time", "db_re", "noise_db"),
    "recall": ("recording", "hydrophone", "start_s", "end_s", "mean_hz", "db_re", "level_db", "found"),
    "whistles": (
        *("recording", "whistle", "hydrophone", "call", "kind", "harmonic_of", "start_s", "end_s", "start_time"),
        *("file", "file_offset_s", "low_hz", "high_hz", "snr_db", "confidence"),
    ),
    "contours": ("recording", "whistle", "hydrophone", "time_s", "freq_hz", "snr_db"),
    "delays": ("recording", "call", "time_s", "reference", "hydrophone", "delay_s", "sigma_s", "confidence"),
    "positions": ("recording", "call", "time_s", *_PLACE, "corr_xy", "weight", "track", "time"),
    "tracks": ("recording", "track", "time_s", "time", *_PLACE, "weight", "speed_m_s"),
    "bearings": ("recording", "call", "time_s", "time", "bearing_deg", "azimuth_deg", "track"),
    "unplaced": ("recording", "call", "time_s", "reason", "azimuth_deg"),
    "hydrophones": ("recording", "hydrophone", "time_s", "x_m", "y_m", "z_m"),
    "groups": ("recording", "track", "side", "weight", "abeam_s", "abeam_time", "perpendicular_m", "sigma_m"),
}
SPECIES_TABLES = ("species", "encounters")  # written only when a model is given
SUMMARY_TABLES = ("presence", "diel", "bands", "distances")  # written by `summarize`
ALL_TABLES = (*COLUMNS, *SPECIES_TABLES, *SUMMARY_TABLES)

# A hydrophone named 007 or NA keeps its name.
TEXT_COLUMNS = frozenset(
    {"recording", "hydrophone", "reference", "kind", "side", "file", "path", "relative_path", "problem", "note"}
    | {"start_time", "end_time", "start_from", "time", "abeam_time", "label", "species", "verdict"}
    | {"digest", "reason", "call_name", "track_name", "db_re", "light", "local_time", "date", "type", "depth_status"}
    | {"fault", "same_as"}
)
COUNT_COLUMNS = frozenset(
    {"whistle", "call", "harmonic_of", "part_of", "track", "channel", "channels", "frames", "first_frame"}
    | {"loops", "inflections", "steps", "hydrophones", "calls", "left_out", "solution", "encounter", "whistles"}
    | {"found", "minutes", "positive_minutes", "whistle_calls", "pulsed_calls", "deaf", "signature", "tracklet"}
)

# Decimals kept, by the end of a column's name; the first match holds. Each is far finer than the estimate.
_DECIMALS = {
    "delay_s": 10,
    "sigma_s": 10,
    "residual_s": 10,
    "clock_s": 10,
    "rate_hz": 6,
    "_hz_s": 2,
    "_m_s": 4,
    "_hz": 2,
    "_db": 1,
    "_m": 4,
    "corr_xy": 9,
    "lat": 8,
    "lon": 8,
}


def decimals(column: str) -> int:
    return next((places for ending, places in _DECIMALS.items() if column.endswith(ending)), 6)
