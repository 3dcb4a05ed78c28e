"""Where the hydrophones are, and what is known of the water and the clocks."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


class SiteSettings(BaseModel):
    """The settings that turn delays into positions."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    array: Path | None = None
    ship: Path | None = None  # a GPS track: CSV, GPX or NMEA
    sound_speed: float | None = Field(None, ge=200, le=2000)  # m/s; air is allowed
    sound_speed_sigma: float | None = Field(None, ge=0, le=200)  # m/s
    profile: Path | None = None  # depth with speed, or with temperature and salinity
    water_depth: float | None = Field(None, gt=0, le=11_000)  # m
    z_range: tuple[float, float] | None = None  # m, up; other bounds on the animals than the surface and the bottom
    sync: Path | None = None  # times at which the recorders' clocks were checked
    pinger: tuple[float, float, float] | None = None  # x, y, depth; or lat, lon, depth if the array has those
    heading_sigma: float | None = Field(None, ge=0, le=45)  # degrees by which a towed array points off its track
    animal_speed: float = Field(1.0, ge=0, le=15)  # m/s at which groups travel as a towed array passes them

    @field_validator("z_range")
    @classmethod
    def _rises(cls, z_range: tuple[float, float] | None) -> tuple[float, float] | None:
        if z_range and z_range[0] > z_range[1]:
            raise ValueError("give LOW then HIGH, with z up: -200 0 is the top 200 m")
        return z_range

    @model_validator(mode="after")
    def _one_sound_speed(self) -> "SiteSettings":
        if self.sound_speed is not None and self.profile is not None:
            raise ValueError("give --sound-speed or --profile, not both")
        return self
