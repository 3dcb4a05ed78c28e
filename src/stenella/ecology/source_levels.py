"""Source levels of located calls, by spherical spreading: SL = RL + 20 log10(range / 1 m)."""

import numpy as np
import pandas as pd

from stenella.ecology.levels import MICROPASCAL
from stenella.results.lookup import rows_by

OF_WHISTLES = ("recording", "call", "hydrophone", "start_s", "end_s", "level_db", "db_re")
_AXES = ["x_m", "y_m", "z_m"]


def with_source_levels(positions: pd.DataFrame, hydrophones: pd.DataFrame, whistles: pd.DataFrame) -> pd.DataFrame:
    """Return the positions with `source_level_db`, in dB re 1 µPa at 1 m.

    It is the median over the calibrated hydrophones on which the call was traced. Absorption, reflections and the
    animal's directivity are not allowed for.
    """
    heard = whistles[(whistles["db_re"] == MICROPASCAL) & whistles["level_db"].notna() & whistles["call"].notna()]
    if positions.empty or heard.empty:
        return positions.assign(source_level_db=np.nan)
    energy = 10 ** (heard["level_db"] / 10) * (heard["end_s"] - heard["start_s"])
    received = heard.assign(energy=energy).groupby(["recording", "hydrophone", "call"], as_index=False)
    received = received.agg(energy=("energy", "sum"), start_s=("start_s", "min"), end_s=("end_s", "max"))
    paths = positions[["call", *_AXES]].assign(row=np.arange(len(positions))).merge(received, on="call")
    receivers_m = np.full((len(paths), 3), np.nan)
    placed = rows_by(hydrophones, "recording", "hydrophone")
    for name, rows in rows_by(paths, "recording", "hydrophone").items():
        if name in placed:
            track = hydrophones.iloc[placed[name]]
            known_s, time_s = np.nan_to_num(track["time_s"].to_numpy(float)), paths["start_s"].to_numpy(float)[rows]
            receivers_m[rows] = np.column_stack([np.interp(time_s, known_s, track[axis]) for axis in _AXES])
    range_m = np.linalg.norm(paths[_AXES].to_numpy(float) - receivers_m, axis=1).clip(1)
    power = (paths["energy"] / (paths["end_s"] - paths["start_s"])).where(paths["energy"] > 0)
    levels_db = (10 * np.log10(power * range_m**2)).groupby(paths["row"]).median()
    return positions.assign(source_level_db=levels_db.reindex(range(len(positions))).to_numpy())
