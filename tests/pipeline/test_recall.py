import numpy as np
import pytest

from stenella import dsp
from stenella.pipeline.recall import _sampled_times, probe_rows
from stenella.settings.tracing import Tracing


def channel_of(tracing, rate_hz, sigma=0.01):
    samples = np.random.default_rng(0).normal(0, sigma, round(3000 * tracing.scale.frame_s * rate_hz))
    return dsp.prepare(samples, rate_hz, tracing.scale)


@pytest.mark.parametrize(("preset", "rate_hz"), [("dolphin", 48_000), ("baleen", 4000)])
def test_loud_probes_are_found_and_faint_ones_are_not(preset, rate_hz):
    tracing = Tracing(preset=preset)
    channel, frame_s = channel_of(tracing, rate_hz), tracing.scale.frame_s
    before = channel.samples.copy()
    effort = [(first * frame_s, (first + 750) * frame_s) for first in range(0, 2250, 150)]

    *_, level_db, confidence = np.array(probe_rows(channel, tracing, effort, "1", "r", always=True)).T

    snr_db = level_db + 40 - 10 * np.log10(1.5 / frame_s / (rate_hz / 2))  # over the noise in one bin
    assert (confidence[snr_db > 10] >= tracing.min_confidence).mean() > 0.85
    assert (confidence[snr_db < -1] >= tracing.min_confidence).mean() < 0.3
    assert np.array_equal(channel.samples, before)


def test_the_probes_are_the_same_each_time_and_follow_the_gain():
    tracing = Tracing()
    quiet, again, loud = (
        np.array(probe_rows(channel_of(tracing, 48_000, sigma), tracing, [(2, 20)], "1", "r", always=True))
        for sigma in (0.001, 0.001, 0.1)
    )

    assert np.array_equal(quiet, again)
    assert loud[:, 3] - quiet[:, 3] == pytest.approx(40, abs=0.11)


@pytest.mark.parametrize("every_s", [60, 600, 3600])
def test_a_duty_cycle_is_sampled_in_proportion_to_its_effort(every_s):
    times_s = [time_s for file in range(2000) for time_s in _sampled_times(7, file * every_s, file * every_s + 60, 600)]

    assert len(times_s) == pytest.approx(200, abs=40)  # three sigma
