import numpy as np
import pytest
from scipy import signal

from stenella.records import Contour
from stenella.thesis.datasets.griffin_lim import griffin_lim
from stenella.thesis.datasets.painting import binary_spectrogram, segments, strokes


def arch(time_s):
    return Contour(time_s, 10_000 + 3000 * np.sin(8 * time_s))


@pytest.mark.parametrize("step_s", [0.0002, 0.002, 0.02])
def test_contours_of_any_spacing_come_out_on_one_grid(step_s):
    [stroke] = strokes(arch(np.arange(0, 0.4 + 1e-9, step_s)))

    np.testing.assert_allclose(stroke.time_s, np.arange(201) * 0.002, atol=1e-12)
    np.testing.assert_allclose(stroke.freq_hz, arch(stroke.time_s).freq_hz, atol=1)  # straight lines miss by 10 Hz


def test_a_wobble_faster_than_the_grid_does_not_alias():
    time_s = np.arange(0, 0.2, 0.0001)

    [stroke] = strokes(Contour(time_s, 10_000 + 100 * np.cos(2 * np.pi * 500 * time_s)))

    assert np.abs(stroke.freq_hz[2:-2] - 10_000).max() < 10  # taking every 20th point would give 100


def test_a_silent_gap_stays_silent():
    parts = strokes(arch(np.r_[0:0.1:101j, 0.15:0.3:151j]))

    sounding = binary_spectrogram(parts).toarray().any(axis=1)

    assert np.flatnonzero(~sounding).tolist() == list(range(51, 75))


def test_a_change_of_spacing_is_no_gap():
    assert len(strokes(arch(np.r_[0:0.1:0.0005, 0.1:0.4:0.01]))) == 1


def test_each_frame_is_painted_in_the_nearest_bin():
    [stroke] = strokes(arch(np.linspace(1, 1.3, 151)))

    painted = binary_spectrogram([stroke]).toarray()

    assert painted.dtype == bool
    assert (painted.sum(axis=1) == 1).all()
    assert np.abs(painted.argmax(axis=1) * 125 - stroke.freq_hz).max() <= 62.5


def test_overlapping_contours_make_one_vocalisation():
    spans_s = [(2.0, 2.2), (0.0, 1.0), (0.2, 0.4), (1.01, 1.3)]

    groups = segments([arch(np.linspace(*span_s)) for span_s in spans_s])

    assert [[contour.start_s for contour in group] for group in groups] == [[0.0, 0.2, 1.01], [2.0]]


def spectrogram(wave):
    return np.abs(signal.stft(wave, nperseg=768, noverlap=768 - 192)[2].T) * 384


def test_griffin_lim_comes_ever_closer_to_the_painting():
    painted = binary_spectrogram(strokes(arch(np.linspace(0, 0.2, 101))))
    guess = np.random.default_rng(0).standard_normal(100 * 192)

    found = [spectrogram(griffin_lim(painted, guess, 192, rounds)) for rounds in (1, 4, 32)]

    distances = [np.linalg.norm(each - painted.toarray()) for each in found]
    assert distances[0] > distances[1] > distances[2]
    assert np.abs(found[-1].argmax(axis=1) - painted.toarray().argmax(axis=1)).max() <= 1
