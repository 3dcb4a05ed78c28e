"""Dates and times in users' tables, as seconds from a recording's first sample."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.tables import Table

TIME_NAMES = ("time_utc", "utc", "utc_time", "datetime", "datetime_utc", "timestamp", "timestamp_utc", "gps_time")


@dataclass(frozen=True, slots=True)
class Timebase:
    origin: datetime | None = None  # the clock time of `time_s` 0
    zone: tzinfo | None = None  # of times that carry none

    def seconds(self, times: pd.DatetimeIndex, source: str) -> np.ndarray:
        """No zone is invented: times with one meet times without only through `zone`."""
        if self.origin is None:
            raise StenellaError(
                f"{source} gives dates and times, but nothing says when time_s 0 was; "
                "give it a time_s column instead, or date the recording (for `locate`, with --start)"
            )
        origin = pd.Timestamp(self.origin)
        if (times.tz is None) != (origin.tz is None):
            if self.zone is None:
                lacking = f"the times in {source} have" if times.tz is None else "the recording's clock has"
                raise StenellaError(
                    f"{source} cannot be lined up with the recording, since {lacking} no time zone; "
                    "give --timezone, such as --timezone UTC"
                )
            try:
                times = times if times.tz else times.tz_localize(self.zone, ambiguous="infer")
                origin = origin if origin.tz else origin.tz_localize(self.zone)
            except ValueError as error:
                raise StenellaError(f"{source} has a time at a change of summer time; write it in UTC") from error
        return np.asarray((times - origin).total_seconds())

    def column_s(self, table: Table) -> np.ndarray:
        """A table's `time_s`, or else its `time`; NaN where it has neither."""
        if "time_s" in table or "time" not in table:
            return table.numbers("time_s")
        return self.seconds(table.times("time"), table.name)
