"""Sources and hydrophones that move, and when and how loud each sound arrives."""

from dataclasses import dataclass

import numpy as np

from stenella.records import Contour
from stenella.site.geometry import Route, Site


@dataclass(frozen=True, slots=True)
class Emission:
    """One call as it leaves its source."""

    source: int
    contour: Contour  # of the fundamental, in true time
    snr_db: float  # in one bin at 1 km, before absorption

    @property
    def middle_s(self) -> float:
        return (self.contour.start_s + self.contour.end_s) / 2


@dataclass(frozen=True, slots=True)
class Propagation:
    """What the sea does to a call. Each range is drawn from anew for every call on every hydrophone."""

    surface_gain: tuple[float, float] = (0.2, 0.85)  # of the inverted echo
    bottom_gain: tuple[float, float] = (0.03, 0.4)
    critical_deg: float = 0  # of the sediment; see `Boundaries`
    wave_height_m: float = 0
    reverberation_db: tuple[float, float] = (-30, -14)  # against the direct path
    fading_db: float = 1  # on each hydrophone alone, beside the voice's own
    wander_rad: float = 0.1  # of the phase, likewise; channels are incoherent from about 2


@dataclass(frozen=True, slots=True)
class Scene:
    """The sea is flat, with the site's `water_depth_m` and one sound speed. Hydrophones and clocks are as it says."""

    site: Site
    sources: list[Route]
    emissions: list[Emission]  # in order of their starts
    propagation: Propagation
    seed: int  # decides each voice and its echoes
    frame_s: float = 0.008  # the frames in which SNR is counted

    def arrival_s(
        self, source: int, hydrophone: int, emitted_s: np.ndarray, mirror_z: float | None = None
    ) -> np.ndarray:
        """Return the true times at which sound emitted then arrives: directly, or by a flat mirror at that height."""
        origin_m = np.array(self.sources[source].at(emitted_s))
        if mirror_z is not None:
            origin_m[..., 2] = 2 * mirror_z - origin_m[..., 2]
        arrival_s = emitted_s
        for _ in range(4):  # a hydrophone moves while the sound travels; each round gains over two digits
            range_m = np.linalg.norm(self.site.hydrophones[hydrophone].route.at(arrival_s) - origin_m, axis=-1)
            arrival_s = emitted_s + range_m / self.site.medium.speed_m_s
        return arrival_s

    def recorder_s(self, hydrophone: int, time_s: np.ndarray) -> np.ndarray:
        """Return what a hydrophone's clock reads at these true times."""
        return time_s + self.site.hydrophones[hydrophone].clock.error_s(time_s)

    def heard_db(self, emission: Emission, hydrophone: int) -> float:
        """Return the direct path's SNR in one bin, after spherical spreading and Thorp's (1967) absorption."""
        emitted_s = np.array(emission.middle_s)
        travel_s = float(self.arrival_s(emission.source, hydrophone, emitted_s) - emitted_s)
        range_km = max(travel_s * self.site.medium.speed_m_s, 10) / 1000
        khz_squared = (emission.contour.freq_hz.mean() / 1000) ** 2
        db_per_km = khz_squared * (0.11 / (1 + khz_squared) + 44 / (4100 + khz_squared) + 2.75e-4)
        return float(emission.snr_db - 20 * np.log10(range_km) - db_per_km * range_km)
