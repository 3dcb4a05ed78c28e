"""Which sounds to trace, and on what time scale."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Preset = Literal["dolphin", "orca", "baleen", "blue"]
Tracer = Literal["default", "ahmed"]

MIN_CONFIDENCE = 0.65


@dataclass(frozen=True, slots=True)
class Scale:
    """A band and the frame length that suits it. Every stage counts time in these frames."""

    low_hz: float
    high_hz: float
    frame_s: float

    @property
    def hop_s(self) -> float:
        return self.frame_s / 2

    @property
    def longest_s(self) -> float:
        """The longest call that a span's margin holds whole: 4 s for dolphins."""
        return min(500 * self.frame_s, 30.0)


PRESETS: dict[Preset, Scale] = {
    "dolphin": Scale(2500, 48_000, 0.008),
    "orca": Scale(500, 16_000, 0.016),
    "baleen": Scale(20, 2000, 0.064),
    "blue": Scale(10, 130, 0.256),
}
_FEWEST_BINS = 32


def scale_for(low_hz: float, high_hz: float) -> Scale:
    """Lower sounds change more slowly: frames double in length for every two octaves below 2 kHz."""
    for_pitch_s = 0.008 * math.sqrt(2000 / max(low_hz, high_hz / 50, 1))
    wanted_s = max(for_pitch_s, _FEWEST_BINS / (high_hz - low_hz))
    return Scale(low_hz, high_hz, 0.008 * 2 ** min(max(round(math.log2(wanted_s / 0.008)), -1), 8))


class Tracing(BaseModel):
    """The settings that decide the contours."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    preset: Preset | None = None  # by default `dolphin`, unless `band` is given alone
    band: tuple[float, float] | None = None  # Hz
    tracer: Tracer = "default"
    model: Path | None = None  # a folder of weights from `stenella train tracer`
    min_confidence: float = Field(MIN_CONFIDENCE, ge=0, le=1)  # weaker calls are traced and kept, but not listed

    @field_validator("band")
    @classmethod
    def _rises(cls, band: tuple[float, float] | None) -> tuple[float, float] | None:
        if band and not (band[0] >= 0 and band[0] + 10 <= band[1] <= 500_000):
            raise ValueError("give LOW_HZ then HIGH_HZ, at least 10 Hz apart and between 0 and 500,000")
        return band

    @field_validator("preset", "tracer", mode="before")
    @classmethod
    def _any_case(cls, name: object) -> object:
        return name.lower() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _not_kilohertz(self) -> Self:
        if self.band and self.band[1] <= 100 and self.preset not in ("baleen", "blue"):
            low, high = self.band
            raise ValueError(
                f"--band is in hertz. For kilohertz give {1000 * low:g} {1000 * high:g}; "
                f"if you do mean {low:g} to {high:g} Hz, add --preset baleen"
            )
        return self

    @property
    def scale(self) -> Scale:
        if self.band and not self.preset:
            return scale_for(*self.band)
        preset = PRESETS[self.preset or "dolphin"]
        if not self.band:
            return preset
        wide_enough = (self.band[1] - self.band[0]) * preset.frame_s >= _FEWEST_BINS / 2
        return Scale(*self.band, preset.frame_s) if wide_enough else scale_for(*self.band)
