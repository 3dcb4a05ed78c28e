"""The settings of a summary. summary.json keeps them, so that the report and a later run use the same ones."""

import json
from collections.abc import Sequence
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from stenella.ecology.daylight import LatLon, LocalClock, nautical_zone
from stenella.ecology.encounters import GAP_S
from stenella.ecology.presence import Bin
from stenella.ecology.survey import Survey, read_survey
from stenella.errors import StenellaError
from stenella.results.loading import StoredResults
from stenella.results.schema import SUMMARY
from stenella.times import zone_named


class SummarySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    bin: Bin = "hour"
    site: LatLon | None = None
    timezone: str | None = None  # of clock times that state none
    local_zone: str | None = None
    gap_minutes: float = Field(default=GAP_S / 60, gt=0)
    level_db: float | None = None
    transects: Path | None = None

    @field_validator("transects")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.absolute()

    @field_validator("bin", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.lower() if isinstance(name, str) else name

    @field_validator("site")
    @classmethod
    def _on_earth(cls, site: LatLon | None) -> LatLon | None:
        if site and not (abs(site[0]) <= 90 and -180 <= site[1] <= 360):
            raise ValueError("give the latitude and then the longitude, in degrees, with south and west negative")
        return site and (site[0], site[1] - 360 * (site[1] > 180))


def read_summary(folder: Path) -> dict[str, Any]:
    """The folder's summary.json, or nothing if it has not been summarized."""
    path = folder / SUMMARY
    if not path.exists():
        return {}
    try:
        stored = json.loads(path.read_bytes())
        return stored | {"settings": SummarySettings(**stored["settings"])}
    except (ValueError, KeyError, TypeError):
        raise StenellaError(f"{path} is damaged, or was not written by this stenella. Delete it.") from None


def survey_with_clocks(
    folders: Sequence[StoredResults], settings: SummarySettings
) -> tuple[Survey, dict[str, LocalClock]]:
    """Read the folders, and give each recording its local clock."""
    site = settings.site or _array_site(folders[0])
    zone = _local_zone(folders[0], settings, site)
    survey = read_survey(folders, zone_named(settings.timezone) if settings.timezone else None)
    return survey, {name: LocalClock(origin, zone, site) for name, origin in survey.origins.items()}


def _array_site(results: StoredResults) -> LatLon | None:
    """The middle row of hydrophones.csv, where the array file or the ship's track gave latitudes."""
    known = results.hydrophones.reindex(columns=["lat", "lon"]).dropna().to_numpy(float)
    return tuple(known[len(known) // 2].tolist()) if len(known) else None


def _local_zone(results: StoredResults, settings: SummarySettings, site: LatLon | None) -> tzinfo:
    """Recorders are set to UTC all over the world, so that zone says nothing of local time. Any other zone does."""
    if settings.local_zone:
        return zone_named(settings.local_zone)
    given = settings.timezone or results.run["settings"].get("timezone")
    if given and (zone := zone_named(given)) != UTC:
        return zone
    return nautical_zone(site[1]) if site else UTC
