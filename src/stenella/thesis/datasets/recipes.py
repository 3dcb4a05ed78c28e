"""What a data set's examples are like, and the named recipes."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from stenella.settings.run import checked

RATE_HZ = 96_000
SEGMENT_S = 2.0
SPLITS = ("train", "validation", "test")


class Recipe(BaseModel):
    """The factors that section 3.3 of the thesis controls."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    snr_db: tuple[float, float]  # drawn evenly between these; over the whole band, while the whistle lasts
    species: str | None = None  # where any contours are of this species, no others are used
    limit_cases: bool = False  # whistles may last over 1 s, and leave the segment
    channels: Literal[2, 4] = 2  # a pair, or the star with the reference at its centre
    delays: Literal["uniform", "positions"] = "uniform"
    propagation: Literal["free-field", "multipath", "reverberant", "mixed"] = "free-field"
    waveform: Literal["griffin-lim", "direct", "varied"] = "griffin-lim"
    bins: Literal[251, 126, 51] = 251
    max_delay_s: float = Field(default=0.625, ge=0.01, le=1)
    examples: tuple[int, int, int] = (32_000, 6400, 7700)  # in each of SPLITS

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if not -60 <= self.snr_db[0] <= self.snr_db[1] <= 90:
            raise ValueError("give the lowest SNR, then the highest, between -60 and 90 dB")
        if not 0 <= min(self.examples) <= max(self.examples) <= 10_000_000:
            raise ValueError("a split holds 0 to 10,000,000 examples")
        return self


RECIPES = {
    "1": Recipe(snr_db=(0, 0), species="bottlenose"),
    "2": Recipe(snr_db=(-6, -6), species="bottlenose"),
    "3": Recipe(snr_db=(-9, -9), species="bottlenose"),
    "4": Recipe(snr_db=(-12, -12), species="bottlenose"),
    "5": Recipe(snr_db=(-18, 18), examples=(31_600, 6760, 6780)),
    # What the shipped CNN2 learns from: every rendition of a contour differs, and so does every channel.
    "varied": Recipe(snr_db=(-20, 12), propagation="mixed", waveform="varied"),
}


def changed(recipe: Recipe, changes: dict[str, Any]) -> Recipe:
    """The recipe with other values. One number stands for a fixed SNR, or for all examples split as the thesis does."""
    changes = dict(changes)
    if isinstance(snr_db := changes.get("snr_db"), int | float):
        changes["snr_db"] = (snr_db, snr_db)
    if isinstance(count := changes.get("examples"), int):
        held = round(0.15 * count)
        changes["examples"] = (count - 2 * held, held, held)
    return checked(Recipe, **recipe.model_dump() | changes)
