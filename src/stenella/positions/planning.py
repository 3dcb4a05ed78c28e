"""The errors to expect of an array, from the same model that will locate its calls."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stenella.positions.arrivals import Arrivals
from stenella.positions.calibration import Calibration, calibrate
from stenella.positions.multilateration import Placed, place_calls
from stenella.site.geometry import Clock, Site

CALLS, DURATION_S = 200, 3600.0  # from which the array is taken to calibrate itself


class Survey(NamedTuple):
    """What is assumed of the calls."""

    z_m: float
    range_m: float  # to which they are heard
    sigma_s: float  # of an arrival

    def arrivals(self, site: Site, time_s: np.ndarray, source_m: np.ndarray) -> Arrivals:
        travel_s = site.travel_s(source_m)
        call, hydrophone = np.nonzero(travel_s * site.medium.speed_m_s <= self.range_m)
        after_s = travel_s[call, hydrophone] + site.clock_error_s(hydrophone, time_s[call])
        return Arrivals(time_s, call, hydrophone, after_s, np.full(len(call), self.sigma_s**2), np.zeros_like(call))

    def calibration(self, site: Site) -> Calibration:
        """Fit the array to calls that are scattered about its hydrophones."""
        rng, layout_m = np.random.default_rng(0), site.layout_m()
        spread_m = min(float(np.linalg.norm(layout_m.std(0)[:2])), self.range_m) / 2
        source_m = rng.normal(rng.choice(layout_m, CALLS), spread_m) * [1, 1, 0] + [0, 0, self.z_m]
        arrivals = self.arrivals(site, np.sort(rng.uniform(0, DURATION_S, CALLS)), source_m)
        arrivals = replace(arrivals, after_s=rng.normal(arrivals.after_s, self.sigma_s))
        return calibrate(site, arrivals, np.zeros(CALLS, bool), site.recorders)

    def placed(self, fit: Calibration, source_m: np.ndarray) -> tuple[Placed, np.ndarray]:
        """Locate exact calls from these positions, and count the hydrophones that hear each."""
        arrivals, clock = fit.corrected(self.arrivals(fit.site, np.full(len(source_m), DURATION_S / 2), source_m))
        return place_calls(fit.site, arrivals, fit.errors(arrivals, clock)), arrivals.counts


def without_clocks(site: Site, *, unknown: bool) -> Site:
    """Return the site with no declared clock errors and, if `unknown`, with recorders that nobody synchronized."""
    clocks = (Clock(sigma_s=60.0 if unknown else sigma_s) for sigma_s in site.clock_sigma_s)
    return site.with_clocks(clocks, range(len(site)) if unknown and not site.recorders.any() else None)
