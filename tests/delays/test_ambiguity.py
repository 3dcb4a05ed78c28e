import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella.delays.ambiguity import REACH, WHOLE, climb, correlate, starts
from stenella.delays.baseband import PER_HOP, unstretch

BLOCKS = 80


def cycles(time):
    """An arch from 5 to 7 cycles a sample and back, over the blocks."""
    half = BLOCKS * PER_HOP / 2
    return 7 * time - 2 * time**3 / (3 * half**2)


def call(time):
    return (np.exp(2j * np.pi * cycles(time)) * np.exp(-((time / 250) ** 8))).astype(np.complex64)


@given(st.floats(-20, 20), st.floats(-0.005, 0.005))
def test_the_summit_is_at_the_true_lag_and_stretch(lag, stretch):
    time = np.arange(-REACH, BLOCKS * PER_HOP + REACH) - (BLOCKS * PER_HOP - 1) / 2
    middles = time[REACH:-REACH].reshape(BLOCKS, PER_HOP).mean(axis=1)
    freq = cycles(middles + 0.5) - cycles(middles - 0.5)
    surface = correlate(call(time[REACH:-REACH]), call((time - lag) / (1 + stretch)), freq, 0.0, middles)

    places = starts(surface, np.abs(np.arange(-REACH, REACH + 1)) < REACH - 1)["moving"]
    best = max((climb(surface, *place, WHOLE, moving=True) for place in places), key=lambda match: match.height)

    # No noise: what is left is the error of taking each block's frequency and Doppler as steady.
    assert best.lag == pytest.approx(lag, abs=0.02)
    assert best.stretch == pytest.approx(stretch, abs=2e-5)
    assert best.height > 0.85


def test_unstretching_undoes_doppler():
    time = np.arange(8192) / 8192 - 0.5
    lines = [
        np.fft.fft(np.exp(2j * np.pi * (2000 * t + 300 * t**2) - (t / 0.3) ** 4))[1500:2500].astype(np.complex64)
        for t in (time, time / 1.004)
    ]

    undone = unstretch(lines[1], 1500, 0.004, 0.5)

    def likeness(other):
        return abs(np.vdot(lines[0], other)) / np.linalg.norm(lines[0]) / np.linalg.norm(other)

    assert likeness(lines[1]) < 0.1
    assert likeness(undone) > 0.995
