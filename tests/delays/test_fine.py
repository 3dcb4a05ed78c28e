"""The primitives that `stenella run` uses, on long channels with a contour that was traced elsewhere."""

import numpy as np
import pytest

from stenella import simulation as sim
from stenella.delays.sliding import peaks, slide
from stenella.delays.template import Template
from stenella.dsp import prepare
from stenella.records import Contour
from stenella.settings.tracing import PRESETS
from stenella.whistles.boxes import Box

TIME_S = np.arange(0, 0.5, 0.002)
ARCH = Contour(101 + TIME_S, 7000 + 4000 * np.sin(5 * TIME_S))


def hydrophone(seed, *, delay_s=0.0, stretch=1.0, rate_hz=48_000, start_s=100.0, contour=ARCH):
    noise = np.random.default_rng(seed).standard_normal(3 * rate_hz).astype(np.float32)
    voice = sim.make_voice(contour, np.random.default_rng(0), fading_db=3)
    sound = sim.sound_of(voice, rate_hz, delay_s=delay_s - start_s, stretch=stretch)
    sim.mix_in(noise, *sound, sim.gain_for_snr(noise, rate_hz, contour, 16))
    return prepare(noise, rate_hz, PRESETS["dolphin"], start_s=start_s)


def test_a_slide_peaks_at_the_delay_on_any_clock():
    curve = slide(ARCH, hydrophone(2, delay_s=0.4321, start_s=100.0013), -0.6, 0.6)

    assert curve.lag_s[peaks(curve.score, 1)[0]] == pytest.approx(0.4321, abs=0.003)
    assert curve.score.max() > 100
    assert np.median(curve.score) < 0


def test_peaks_are_apart_and_never_on_a_slope():
    assert peaks(np.array([0, 1, 2, 3, 4, 5, 9, 5, 8, 0, 0, 0, 1, 2, 1.0]), 2) == [6, 13]


@pytest.mark.parametrize("rate_hz", [48_000, 96_000])
def test_the_delay_holds_at_the_middle_of_the_call_whatever_the_other_recorders_rate(rate_hz):
    template = Template(hydrophone(1), ARCH)
    other = hydrophone(2, delay_s=-0.2345678, stretch=1.003, rate_hz=rate_hz, start_s=99.9871)

    found = template.delay(other, (-1, 1), -0.228)

    assert template.middle_s == pytest.approx(101.249, abs=0.008)
    assert found.delay_s == pytest.approx(-0.2345678 + 0.003 * (template.middle_s - 101.249), abs=1e-5)
    assert found.confidence > 0.9


def test_another_rendition_of_a_signature_whistle_is_not_taken_for_it():
    again = sim.scale_contour(ARCH, slower=1.05, higher=1.015)

    found = Template(hydrophone(1), ARCH).delay(hydrophone(2, contour=again), (-1, 1))

    assert found.confidence < 0.5


def test_lags_outside_the_channel_or_the_bounds_give_no_delay():
    template, other = Template(hydrophone(1), ARCH), hydrophone(2)

    for found in (template.delay(other, (-99, 99), 50), template.delay(other, (-0.1, 0.1), 0.5)):
        assert np.isnan(found.delay_s)
        assert found.confidence == 0


def test_a_box_has_a_candidate_at_a_suggested_lag_though_a_louder_sound_matches_elsewhere():
    rng, rate_hz = np.random.default_rng(0), 48_000
    audio, burst = rng.standard_normal((2, rate_hz)), rng.standard_normal(1000)
    audio[0, 24_000:25_000] += 3 * burst
    audio[1, 28_800:29_800] += burst
    audio[1, 14_400:15_400] += 30 * burst
    own, other = (prepare(each, rate_hz, PRESETS["dolphin"]) for each in audio)
    template = Template(own, box=Box(0.49, 0.53, 3000, 20_000))

    unaided, aided = (
        min(abs(each.delay_s - 0.1) for each in template.candidates(other, (-0.3, 0.3), near_s))
        for near_s in (None, 0.102)
    )

    assert aided < 1e-5 < 0.1 < unaided
