import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella import dsp, weights
from stenella import simulation as sim
from stenella.settings.tracing import PRESETS
from stenella.whistles import screening

MODEL = weights.SHIPPED / "tracer" / "screen.onnx"
RATE_HZ = 48_000


def screened(snr):
    """How many of the screen's rectangles each cell lies in."""
    count = np.zeros(snr.shape, int)
    for region in screening.regions(snr, MODEL):
        count[region.frames, region.bins] += 1
    return count


def test_most_of_an_empty_sea_is_passed_over():
    noise = sim.sea_noise(np.random.default_rng(0), 30 * RATE_HZ, RATE_HZ)
    assert screened(dsp.prepare(noise, RATE_HZ, PRESETS["dolphin"]).snr[:, 20:]).mean() < 0.15


@pytest.mark.parametrize("snr_db", [5, 50])
def test_faint_and_loud_whistles_pass_whole(snr_db):
    rng = np.random.default_rng(1)
    samples = rng.standard_normal(30 * RATE_HZ).astype(np.float32)
    shapes = [sim.random_contour(rng, duration_s=(0.3, 1), band_hz=(5000, 20_000)) for _ in range(20)]
    contours = [sim.scale_contour(shape, start_s=0.2 + 1.45 * at) for at, shape in enumerate(shapes)]
    for contour in contours:
        gain = sim.gain_for_snr(samples, RATE_HZ, contour, snr_db)
        sim.mix_in(samples, *sim.sound_of(sim.make_voice(contour, rng), RATE_HZ), gain)
    channel = dsp.prepare(samples, RATE_HZ, PRESETS["dolphin"])

    passed = screened(channel.snr[:, 20:])

    cells = [((each.time_s / channel.hop_s).astype(int), (each.freq_hz / 125 - 20).astype(int)) for each in contours]
    assert np.mean([passed[each].mean() > 0.9 for each in cells]) >= 0.9


@given(st.integers(1, 5000), st.integers(1, 70), st.integers(0, 1000))
def test_rectangles_never_overlap_whatever_the_size(frames, bins, seed):
    snr = np.random.default_rng(seed).exponential(size=(frames, bins)).astype(np.float32) ** 1.5
    assert screened(snr).max() <= 1
