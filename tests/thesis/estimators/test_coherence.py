import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella import StenellaError
from stenella.thesis.estimators.coherence import PrintGrid, coherence_print, correlate_bands, sub_bands


@given(frames=st.integers(1, 30), reach=st.integers(0, 40), bands=st.integers(1, 6), seed=st.integers(0, 99))
def test_the_print_by_fft_is_equation_4_1(frames, reach, bands, seed):
    first, second = np.random.default_rng(seed).random((2, frames, 14))
    edges = sub_bands(14, bands)
    padding = np.tile(first.mean(axis=0), (reach, 1))
    padded = np.vstack([padding, first, padding])
    direct = [
        [sum(padded[reach + m + i, n] * second[m, n] for m in range(frames) for n in range(*band)) for band in edges]
        for i in range(-reach, reach + 1)
    ]

    np.testing.assert_allclose(correlate_bands(first, second, edges, reach), direct, rtol=1e-9)


def test_sub_bands_overlap_by_half_and_cover_every_bin():
    assert sub_bands(8, 3).tolist() == [[0, 4], [2, 6], [4, 8]]


def test_the_thesis_grid_shows_a_whistle_at_its_lag_and_pitch():
    time_s = np.arange(192_000) / 96_000 - np.array([[0.9], [0.9 - 0.203]])
    audio = np.sin(2 * np.pi * (20_000 + 10_000 * time_s) * time_s) * ((time_s > 0) & (time_s < 0.1))
    audio += np.random.default_rng(0).standard_normal(audio.shape)
    grid = PrintGrid(lag_ms=1, bands=100)

    image = coherence_print(audio, 96_000, grid.reach(0.625), grid)

    lag, band = np.unravel_index(image.argmax(), image.shape)
    assert image.shape == (1255, 100)
    assert image.min() > -1e-3  # never negative, but for rounding
    assert lag - 627 == pytest.approx(-203, abs=1)
    assert 20_000 < 3000 + (band + 1) * 44_000 / 101 < 22_000


def test_a_grid_that_the_frames_do_not_divide_is_refused():
    with pytest.raises(StenellaError, match="1, 2 or 4 ms"):
        PrintGrid(lag_ms=3)


def test_audio_too_slow_for_whistles_is_refused():
    with pytest.raises(StenellaError, match="--method default"):
        coherence_print(np.ones((2, 4000)), 2000, 10, PrintGrid())
