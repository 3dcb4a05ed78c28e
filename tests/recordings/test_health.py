import numpy as np
import pytest
from scipy import signal

from stenella.recordings import health, samples
from stenella.recordings.files import probe
from stenella.recordings.timeline import Source, lay_out

RATE_HZ = 48_000
EDGE_S = 0.002  # the checks look at one sample in 65


@pytest.fixture
def sea():
    """Red noise of (frame, channel), as the sea's is."""
    white = np.random.default_rng(1).standard_normal((6 * RATE_HZ, 3))
    return signal.lfilter([0.005], [1, -0.95], white, axis=0)


def read(path, highest_rate_hz=RATE_HZ):
    file = probe(path)
    (stretch,) = lay_out([file], None)
    source = Source([stretch], {channel: channel for channel in range(file.channels)})
    return samples.read(samples.excerpt(source, stretch, 0, 1e9), highest_rate_hz)


def near(*times_s):
    return tuple(pytest.approx(time_s, abs=EDGE_S) for time_s in times_s)


@pytest.mark.parametrize(("gain", "subtype"), [(1, "PCM_16"), (0.005, "PCM_16"), (1e-6, "FLOAT"), (1e4, "FLOAT")])
def test_sound_audio_has_no_faults_however_quiet_or_loud(save, sea, gain, subtype):
    sea[:, 1] += 0.3 * np.sin(np.arange(len(sea)) * 2 * np.pi / 8)
    sea[:, 2] *= 3
    assert read(save("a.wav", gain * sea, RATE_HZ, subtype=subtype)).faults == []


@pytest.mark.parametrize(("level", "highest_rate_hz"), [(0, RATE_HZ), (0.25, 16_000)])
def test_digital_silence_is_not_effort(save, sea, level, highest_rate_hz):
    sea[RATE_HZ : 3 * RATE_HZ, 0] = sea[:, 2] = level

    faults = read(save("a.wav", sea, RATE_HZ), highest_rate_hz).faults

    assert [fault[:4] for fault in faults if fault.kind != "dead"] == [(0, *near(1, 3), "silent"), (2, 0, 6, "silent")]
    own = [health.faults_between(faults, hydrophone, 0.5, 5, has_contours=True) for hydrophone in range(3)]
    assert [health.effort_between(each, 0.5, 5) for each in own] == [[near(0.5, 1), near(3, 5)], [(0.5, 5)], []]


@pytest.mark.parametrize(("steps", "channels"), [(0.4, 1), (1, 3)])
def test_a_channel_with_only_the_converters_noise_is_dead_unless_it_has_contours(save, sea, steps, channels):
    sea[:, 0] = np.round(steps * np.random.default_rng(2).standard_normal(len(sea))) / 2**15

    faults = read(save("a.wav", sea[:, :channels], RATE_HZ)).faults

    assert faults == [(0, 0, 6, "dead", None)]
    assert health.effort_between(health.faults_between(faults, 0, 0, 6, has_contours=False), 0, 6) == []
    assert health.faults_between(faults, 0, 0, 6, has_contours=True) == []


@pytest.mark.parametrize("rail", [1.0, 0.3])
def test_clipping_is_found_at_any_level(save, sea, rail):
    sea[2 * RATE_HZ : 3 * RATE_HZ, 1] += 1.2 * rail * np.sin(0.7321 * np.arange(RATE_HZ))
    (fault,) = read(save("a.wav", sea.clip(-rail, rail), RATE_HZ)).faults
    assert fault[:4] == (1, pytest.approx(2, abs=0.02), pytest.approx(3, abs=0.02), "clipped")


@pytest.mark.parametrize("gain", [1, -0.5])
def test_one_hydrophone_on_two_channels_is_named(save, sea, gain):
    sea[:, 2] = gain * sea[:, 0] + 0.01 * sea[:, 2]
    assert read(save("a.wav", sea, RATE_HZ)).faults == [(2, 0, 6, "duplicate", 0)]


@pytest.mark.parametrize("place", [0.02, 0.5, 0.995])
def test_damage_in_a_flac_costs_only_the_frames_around_it(save, noise, place):
    audio = noise(20 * RATE_HZ)
    content = bytearray(save("whole.flac", audio, RATE_HZ).read_bytes())
    first = round(place * len(content))
    content[first : first + 5000] = bytes(5000)

    sound = read(save("damaged.flac", bytes(content)))

    effort = health.effort_between(sound.faults, 0, 20)
    assert {fault.kind for fault in sound.faults} == {"damaged"}
    assert 19.7 < sum(end_s - start_s for start_s, end_s in effort) < 19.95  # a FLAC frame is 85 ms
    for first, last in np.round(np.array(effort) * RATE_HZ).astype(int):
        np.testing.assert_array_equal(sound.samples[0][first:last] * 2**15, audio[first:last])
