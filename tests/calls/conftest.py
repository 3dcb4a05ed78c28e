"""Small scenes whose contours come from the truth, so that these tests do not depend on the tracer."""

from dataclasses import replace

import numpy as np
import pytest

from stenella import dsp
from stenella.calls import find_calls
from stenella.records import Contour
from stenella.settings.tracing import PRESETS
from stenella.simulation.recorder import Recorder
from stenella.simulation.scene import Emission, Propagation, Scene
from stenella.site.geometry import Clock, Route, Site

RATE_HZ = 48_000
CALM = Propagation(
    surface_gain=(0.1, 0.3), bottom_gain=(0, 0.1), reverberation_db=(-35, -30), fading_db=0, wander_rad=0
)
STAR_M = [(0, 0, -150), (0, 500, -90), (433, -250, -180), (-433, -250, -120)]


class Stage:
    """`calls` are (animal's place, contour) or (place, contour, SNR at 1 km). `clocks_s` are errors nobody corrects."""

    def __init__(self, calls, places_m=STAR_M, *, propagation=CALM, depth_m=200, clocks_s=None, duration_s=3):
        self.site = Site.fixed(places_m, z_range_m=(-depth_m, 0), water_depth_m=depth_m)
        really = self.site.with_clocks(Clock(offset_s=np.array([each])) for each in clocks_s or [0] * len(places_m))
        emissions = [Emission(number, call[1], call[2] if len(call) > 2 else 14) for number, call in enumerate(calls)]
        self.scene = Scene(really, [Route.fixed(call[0]) for call in calls], emissions, propagation, 0)
        noise = np.random.default_rng(0).standard_normal((len(places_m), 2 * duration_s * RATE_HZ), np.float32)
        self.channels = [
            dsp.prepare(
                Recorder(self.scene, at, RATE_HZ, clip).read(0, duration_s * RATE_HZ), RATE_HZ, PRESETS["dolphin"]
            )
            for at, clip in enumerate(noise)
        ]

    def arrival_s(self, call, hydrophone):
        emitted_s = np.array(self.scene.emissions[call].middle_s)
        return float(self.scene.recorder_s(hydrophone, self.scene.arrival_s(call, hydrophone, emitted_s)))

    def traced(self, call, hydrophone, part=(0, 1), *, harmonic=1, late_s=0):
        emission = self.scene.emissions[call]
        time_s = emission.contour.time_s + self.arrival_s(call, hydrophone) - emission.middle_s + late_s
        frames_s = 0.004 * np.arange(*np.rint((time_s[0] + np.multiply(part, np.ptp(time_s))) / 0.004))
        return replace(
            emission.contour, time_s=frames_s, freq_hz=harmonic * np.interp(frames_s, time_s, emission.contour.freq_hz)
        )

    def find(self, contours=None):
        """`contours` are by hydrophone; by default, every call is traced whole on every one."""
        hydrophones, calls = range(len(self.channels)), range(len(self.scene.emissions))
        contours = contours or {each: [self.traced(call, each) for call in calls] for each in hydrophones}
        return find_calls(self.channels, [contours.get(each, []) for each in hydrophones], self.site)

    def error_s(self, found, call):
        """The worst error among a found call's delays, were it this true one."""
        return np.ptp([each.time_s - self.arrival_s(call, each.hydrophone) for each in found.arrivals])


@pytest.fixture
def stage():
    return Stage


@pytest.fixture
def whistle():
    def make(start_s, *khz, duration_s=0.4, kind="whistle"):
        """A smooth curve through these frequencies."""
        share = np.linspace(0, 1, 201)
        curve = np.polynomial.Polynomial.fit(np.linspace(0, 1, len(khz)), khz, len(khz) - 1)
        return Contour(start_s + duration_s * share, 1000 * curve(share), kind=kind)

    return make
