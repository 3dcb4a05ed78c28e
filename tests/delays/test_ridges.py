import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from stenella.delays.ridges import best_ridges, padded
from stenella.delays.sliding import _sum_along, contrast


@given(st.floats(-3, 3), st.integers(0, 20))
def test_a_planted_line_is_found_whole(slope, start):
    field, evidence = padded(80, 240)
    evidence[:] = -2
    frames = np.arange(2 * start, 2 * start + 30)
    bins = 120 + slope * (frames - frames[0])
    evidence[frames] += 8 * np.exp(-0.5 * ((np.arange(240) - bins[:, None]) / 0.8) ** 2)

    best, *_ = best_ridges(field, 3)

    assert (best.first_frame, len(best.bins)) == (frames[0], 30)
    assert np.abs(best.bins - bins).max() <= 1.3
    assert best.gains.sum() == pytest.approx(best.score, rel=1e-4)


def test_two_lines_come_best_first():
    field, evidence = padded(64, 100)
    evidence[:] = -2
    evidence[4:24, 20], evidence[10:50, 70] = 3, 3

    assert [ridge.bins[0] for ridge in best_ridges(field, 2)] == [70, 20]


def test_evidence_is_the_likelihood_ratio_of_a_tone_at_3_db():
    snr = np.repeat(np.linspace(0, 10, 50, dtype=np.float32)[:, None], 2, axis=1)
    found = np.zeros(50, np.float32)

    _sum_along(snr, 0, np.zeros(1), found)

    assert found == pytest.approx(np.log(special.i0(2 * np.sqrt(2 * snr[:, 0]))) - 2, abs=0.15)


def test_contrast_keeps_a_tone_and_flattens_a_hump():
    snr = np.random.default_rng(0).exponential(size=(200, 120)).astype(np.float32)
    snr[:, 20] = 10
    snr[:, 60:90] *= 10

    sharp, _ = contrast(snr)

    assert sharp[:, 20].mean() > 9
    assert sharp[:, 60:90].mean() < 1.5
