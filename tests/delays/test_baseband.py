"""The compiled steps of a fine delay, against NumPy's direct formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella.delays.baseband import cut
from stenella.delays.phasors import phasors, power_of
from stenella.delays.pooling import lasting_cells
from stenella.dsp import prepare
from stenella.settings.tracing import PRESETS


@given(st.lists(st.floats(-1e5, 1e5), min_size=1, max_size=40))
def test_phasors_are_complex_exponentials_in_single_precision(cycles):
    assert phasors(np.array(cycles)) == pytest.approx(np.exp(2j * np.pi * np.array(cycles)), abs=1e-6)


def test_phasors_and_powers_keep_the_shape_of_a_strided_array():
    cycles = np.random.default_rng(0).random((4, 6)).T[::2]

    assert phasors(cycles) == pytest.approx(np.exp(2j * np.pi * cycles), abs=1e-6)
    assert power_of((cycles * (3 + 4j)).T) == pytest.approx(25 * cycles.T**2, rel=1e-5)


@pytest.mark.parametrize(("rate_hz", "hops"), [(96_000, 40), (48_000, 45), (31_250, 45), (22_500, 45)])
def test_a_band_is_the_whitened_spectrum_however_the_excerpt_divides_into_parts(rate_hz, hops):
    noise = np.cumsum(np.random.default_rng(0).standard_normal(rate_hz))
    channel = prepare(noise, rate_hz, PRESETS["dolphin"])
    excerpt, lines = cut(channel, 0.3, hops), np.arange(1, (len(channel.noise) - 1) * hops // 2)
    gains = np.interp(2 * lines / hops, np.arange(len(channel.noise)), (channel.noise * hops / 0.75) ** -0.5)

    band = excerpt.band(-3, len(lines) + 9)

    assert band[4:-5] == pytest.approx(np.fft.rfft(excerpt.samples.astype(float))[lines] * gains, abs=2e-3)
    assert not band[:4].any()
    assert not band[-5:].any()


def test_a_click_has_no_lasting_cells_and_a_sweep_has_all_but_its_ends():
    snr = np.ones((12, 30), np.float32)
    snr[1, :] = snr[np.arange(4, 11), 2 * np.arange(4, 11)] = 20

    frames, bins = lasting_cells(snr)

    assert (frames.tolist(), bins.tolist()) == ([5, 6, 7, 8, 9], [10, 12, 14, 16, 18])
