import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from stenella import simulation as sim
from stenella.delays.default import estimate_delay, estimate_delays
from stenella.delays.gcc import WEIGHTINGS, gcc
from stenella.records import Contour, Lag
from stenella.settings.tracing import PRESETS

RATE_HZ, COUNT = 48_000, 60_000
DELAY_S = 0.0812345
TIME_S = np.arange(0, 0.45, 0.002)
ARCH = Contour(0.4 + TIME_S, 7000 + 4000 * np.sin(5 * TIME_S))


def noise(seed, channels=2):
    return np.random.default_rng(seed).standard_normal((channels, COUNT)).astype(np.float32)


def voice(contour=ARCH, seed=0, **how):
    return sim.make_voice(contour, np.random.default_rng(seed), **how)


def add(channel, sound, snr_db, *, delay_s=0.0, stretch=1.0, response=None):
    """Add a voice to unit noise, `snr_db` above it in one bin. The whole band's SNR at 96 kHz would be 24 dB less."""
    first, wave = sim.sound_of(sound, RATE_HZ, delay_s=delay_s, stretch=stretch)
    wave = wave if response is None else sim.convolve(wave, response)
    sim.mix_in(channel, first, wave, 10 ** (snr_db / 20) / np.sqrt(0.008 * RATE_HZ / 3))


def pair(seed, sound, snr_db, delay_s=DELAY_S, **second):
    audio = noise(seed)
    add(audio[0], sound, snr_db)
    add(audio[1], sound, snr_db, delay_s=delay_s, **second)
    return audio


def echo(lag_s, gain):
    response = np.zeros(round(lag_s * RATE_HZ) + 1, np.float32)
    response[[0, -1]] = 1, gain
    return response


def shifted(sound, delay_s, rate_hz=RATE_HZ):
    turns = np.exp(-2j * np.pi * np.fft.rfftfreq(len(sound), 1 / rate_hz) * delay_s)
    return np.fft.irfft(np.fft.rfft(sound) * turns, len(sound))


def estimate(audio, max_delay_s=0.3, **options):
    return estimate_delay(audio, RATE_HZ, max_delay_s=max_delay_s, **options)


def assert_right(found, delay_s=DELAY_S, *, within_s, confidence=0.8):
    assert found.delay_s == pytest.approx(delay_s, abs=min(within_s, 4 * found.sigma_s))
    assert found.confidence > confidence


@settings(max_examples=10)
@given(st.floats(-0.3, 0.3), st.integers(0, 99))
def test_a_clear_whistle_is_timed_finer_than_a_sample_and_swapping_negates_it(delay_s, seed):
    audio = pair(seed, voice(), 20, delay_s)

    found, swapped = estimate(audio), estimate(audio[::-1])

    assert found.delay_s == pytest.approx(delay_s, abs=0.5 / RATE_HZ)
    assert swapped.delay_s == pytest.approx(-found.delay_s, abs=1e-7)
    assert found.confidence > 0.9


def test_sigma_is_near_the_scatter_and_the_cramer_rao_bound():
    found = [estimate(pair(seed, voice(), 16)) for seed in range(24)]
    scatter_s = np.sqrt(np.mean([(each.delay_s - DELAY_S) ** 2 for each in found]))
    # Two channels of energy-to-noise E, and an unknown phase: 1 / (2 pi bandwidth sqrt(E)).
    bound_s = 1 / (2 * np.pi * ARCH.freq_hz.std() * np.sqrt(10**1.6 * 187.5 * ARCH.duration_s))

    assert scatter_s < 1.6 * bound_s
    assert 0.6 < np.median([each.sigma_s for each in found]) / scatter_s < 4


def test_a_whistle_too_faint_to_trace_on_either_channel_is_found_on_both():
    errors_s = [estimate(pair(seed, voice(), 1.5)).delay_s - DELAY_S for seed in range(10)]

    assert np.count_nonzero(np.abs(errors_s) < 0.001) >= 8


@pytest.mark.parametrize("loud", [0, 1])
def test_a_whistle_heard_well_on_one_channel_is_recovered_on_the_other(loud):
    audio = noise(1)
    for channel in (0, 1):
        add(audio[channel], voice(), 25 if channel == loud else 0, delay_s=channel * DELAY_S)

    assert_right(estimate(audio), within_s=1e-4)


@pytest.mark.parametrize("stretch", [0.995, 0.999, 1.004])
def test_doppler_and_fading_leave_the_delay_at_the_middle_of_the_call(stretch):
    audio, sound = noise(2), voice(harmonics=(0.3,), fading_db=3)
    add(audio[0], sound, 18)
    add(audio[1], sim.fade(sound, np.random.default_rng(1), 4), 18, delay_s=DELAY_S, stretch=stretch)

    assert_right(estimate(audio), within_s=1e-4)


def test_inverted_polarity_changes_nothing():
    shared = noise(9, 1)[0]
    for audio in (pair(3, voice(), 16), noise(3) + np.stack([shared, shifted(shared, DELAY_S)])):
        assert_right(estimate(audio * [[1], [-1]]), within_s=1e-5)


@pytest.mark.parametrize("lag_s", [0.004, 0.018, 0.05])
@pytest.mark.parametrize("echoing", [0, 1])
@pytest.mark.parametrize("gain", [-0.7, -1.5])
def test_the_direct_path_is_taken_even_when_an_echo_is_louder(lag_s, echoing, gain):
    audio = noise(4)
    for channel in (0, 1):
        response = echo(lag_s, gain) if channel == echoing else echo(0.011, -0.4)
        add(audio[channel], voice(fading_db=3), 18, delay_s=channel * DELAY_S, response=response)

    assert_right(estimate(audio), within_s=2e-4, confidence=0.5)


def test_the_direct_path_of_broadband_sound_is_taken_too():
    shared = noise(9, 1)[0]
    audio = noise(5) + np.stack([shared, shifted(shared, DELAY_S) - 1.5 * shifted(shared, DELAY_S + 0.007)])

    assert_right(estimate(audio), within_s=1e-5, confidence=0.5)


def test_convolutive_channels():
    errors_s = []
    for seed in range(6):
        audio, rng = noise(seed), np.random.default_rng(seed)
        for channel in (0, 1):
            response = sim.diffuse_tail(rng, RATE_HZ, level_db=0, decay_s=0.04)
            add(audio[channel], voice(harmonics=(0.5,)), 16, delay_s=channel * DELAY_S, response=response)
        errors_s.append(estimate(audio).delay_s - DELAY_S)

    assert np.count_nonzero(np.abs(errors_s) < 3e-4) >= 5


def test_a_ship_rules_only_when_there_is_no_call():
    ship = sim.ship_noise(np.random.default_rng(0), COUNT, RATE_HZ) + noise(9, 1)[0]
    both = np.stack([ship, shifted(ship, 0.0151)])

    assert_right(estimate(pair(6, voice(), 13, -0.0063) + both, 0.017), -0.0063, within_s=1e-4)
    assert_right(estimate(noise(6) + both, 0.017), 0.0151, within_s=1e-5)


def test_an_echo_too_near_to_resolve_biases_a_narrow_call_less_than_it_does_correlation():
    narrow, errors_s = Contour(ARCH.time_s[:120], 9000 + 250 * np.sin(14 * TIME_S[:120])), []
    for seed, lag_s in enumerate(np.linspace(0.002, 0.009, 10)):
        audio = pair(seed, voice(narrow), 26, 0.004, response=echo(lag_s, -0.7))
        envelope = np.abs(signal.hilbert(signal.correlate(audio[1], audio[0])))
        errors_s.append([estimate(audio, 0.02).delay_s - 0.004, (envelope.argmax() - COUNT + 1) / RATE_HZ - 0.004])

    own_s, plain_s = np.median(np.abs(errors_s), axis=0)
    assert own_s < min(plain_s / 3, 1e-4)


def test_harmonics_are_pooled():
    """A nearly flat call, which one ridge cannot time, with a different echo on each channel."""
    flat = Contour(ARCH.time_s, 1400 + 12 * np.sin(9 * TIME_S))
    audio = noise(7)
    for channel, response in enumerate((echo(0.0031, -0.6), echo(0.0052, -0.6))):
        add(audio[channel], voice(flat, harmonics=(1,) * 9), 15, delay_s=channel * 0.0042, response=response)

    assert_right(estimate(audio, 0.02), 0.0042, within_s=5e-5)


def test_a_calls_noisy_part_times_it_when_its_tone_cannot():
    audio = pair(8, voice(Contour(ARCH.time_s, np.full(len(TIME_S), 6000.0))), 12)
    rasp = signal.sosfilt(signal.butter(4, [9000, 15_000], "band", fs=RATE_HZ, output="sos"), noise(9, 1)[0])
    rasp *= 3 * (np.abs(np.arange(COUNT) / RATE_HZ - 0.6) < 0.1)

    assert_right(estimate(audio + np.stack([rasp, shifted(rasp, DELAY_S)])), within_s=2e-5)


def clicks(rng, every_s, gain):
    train = np.zeros(COUNT)
    at_s = 0.3 + np.cumsum(every_s * rng.uniform(0.8, 1.2, int(0.5 / every_s)))
    train[(at_s * RATE_HZ).astype(int)] = gain
    return np.convolve(train, signal.gausspulse(np.arange(-16, 17) / RATE_HZ, 13_000, 0.7), "same")


def band_of_noise(rng, low_hz, high_hz, gain):
    return gain * signal.sosfilt(
        signal.butter(4, [low_hz, high_hz], "band", fs=RATE_HZ, output="sos"), rng.normal(size=COUNT)
    )


BROADBAND = {
    "faint clicks": lambda rng: clicks(rng, 0.05, 7),
    "loud clicks": lambda rng: clicks(rng, 0.1, 40),
    "burst pulse": lambda rng: clicks(rng, 0.002, 4),
    "faint hiss": lambda rng: band_of_noise(rng, 100, 23_000, 0.19),
    "rumble": lambda rng: band_of_noise(rng, 100, 1200, 2),
}


@pytest.mark.parametrize("kind", BROADBAND)
def test_no_gcc_weighting_does_better_on_broadband_sound(kind):
    errors_s = []
    for seed in range(6):
        sound = BROADBAND[kind](np.random.default_rng(100 + seed))
        audio = noise(seed) + np.stack([sound, shifted(sound, DELAY_S)])
        found = [estimate(audio, 0.1), *(gcc(audio, RATE_HZ, max_delay_s=0.1, weighting=each) for each in WEIGHTINGS)]
        errors_s.append([abs(each.delay_s - DELAY_S) for each in found])

    (own, *rivals), (own_s, *rivals_s) = np.sum(np.array(errors_s) < 1e-4, axis=0), np.median(errors_s, axis=0)
    assert own >= max(rivals)
    assert own_s < max(1.5 * min(rivals_s), 0.05 / RATE_HZ)  # six trials tell medians apart no better


def test_a_wandering_phase_widens_sigma_and_the_shape_still_gives_the_delay():
    steady, found = estimate(pair(0, voice(), 20)), []
    for seed in range(6):
        audio, rng = noise(seed), np.random.default_rng(seed)
        for channel in (0, 1):
            add(audio[channel], sim.wander(voice(fading_db=3), rng, 3), 20, delay_s=channel * DELAY_S)
        found.append(estimate(audio))

    for each in found:
        assert_right(each, within_s=0.002, confidence=0.5)
        assert each.sigma_s > 10 * steady.sigma_s


def test_a_trill_is_timed_on_the_right_turn():
    trill = Contour(ARCH.time_s, 9000 + 600 * np.sin(2 * np.pi * 20 * TIME_S))

    for seed in range(4):
        assert_right(estimate(pair(seed, voice(trill), 12)), within_s=1e-4)


BRIEF_S = np.arange(0, 0.06, 0.0005)


@pytest.mark.parametrize(
    "freq_hz", [8000 + 150_000 * BRIEF_S, 12_000 + 900 * np.sin(2 * np.pi * 45 * BRIEF_S)], ids=["chirp", "trill"]
)
def test_a_brief_call_is_timed_beside_a_steady_tone_and_hiss(freq_hz):
    audio, rng = pair(0, voice(Contour(0.3 + BRIEF_S, freq_hz)), 18)[:, :36_000], np.random.default_rng(1)
    for channel in audio:
        channel += 2 * np.sin(2 * np.pi * (0.13 * np.arange(36_000) + rng.random()))
        channel += band_of_noise(rng, 3000, 3600, 8)[:36_000]

    assert_right(estimate(audio, 0.1), within_s=1e-4)


@pytest.mark.parametrize("count", [20_000, COUNT])
def test_a_steady_tone_and_the_clips_edges_are_no_evidence_for_a_lag_of_zero(count):
    audio = noise(3)[:, :count] + 30 * np.sin(2 * np.pi * np.outer([0.0021, 0.13], np.arange(count)) + 1).sum(axis=0)

    assert estimate(audio, 0.1).confidence < 0.5


@pytest.mark.parametrize(("name", "delay_s"), [("call1", -0.0042), ("call3", -0.0042), ("boat", -0.00235)])
def test_a_real_pair_hears_killer_whales_and_a_boat(data, name, delay_s):
    audio, rate_hz = soundfile.read(data / "field" / "orca-pair" / f"{name}.flac")

    assert estimate_delay(audio.T, rate_hz, max_delay_s=0.02).delay_s == pytest.approx(delay_s, abs=3e-4)


def test_of_two_animals_one_is_timed_and_not_a_mixture():
    other = Contour(ARCH.time_s + 0.1, 13_000 - 12_000 * TIME_S - 9000 * TIME_S**2)
    audio = pair(1, voice(), 20)
    for channel in (0, 1):
        add(audio[channel], voice(other), 14, delay_s=channel * -0.15)

    assert_right(estimate(audio), within_s=2e-5)


def test_a_call_that_one_channel_holds_twice_keeps_the_other_lag():
    short = Contour(ARCH.time_s[:70], ARCH.freq_hz[:70])
    audio = pair(2, voice(short), 6, -0.2)
    add(audio[1], voice(short), 6, delay_s=0.2)

    found = estimate(audio, curve=True)

    lags = [Lag(found.delay_s, found.sigma_s, found.confidence), *found.others]
    for delay_s in (-0.2, 0.2):
        assert sum(lag.probability for lag in lags if abs(lag.delay_s - delay_s) < 0.003) > 0.03
    assert 0.9 < sum(lag.probability for lag in lags) <= 1.01
    assert np.trapezoid(found.curve.score, found.curve.lag_s) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("start_s", "delay_s"), [(-0.15, 0.1), (0.85, 0.2), (0.05, -0.25)])
def test_a_call_cut_by_the_edge_of_the_clip(start_s, delay_s):
    audio = pair(3, voice(sim.scale_contour(ARCH, start_s=start_s)), 18, delay_s)

    assert_right(estimate(audio), delay_s, within_s=5e-5)


def test_channels_too_faint_to_compare_are_timed_through_a_loud_one():
    audio, delays_s = noise(4, 4), [0, 0.05, -0.1, 0.15]
    for channel, delay_s, snr_db in zip(audio, delays_s, (-1, -1, 25, 10), strict=True):
        add(channel, voice(), snr_db, delay_s=delay_s)

    for found, delay_s in zip(estimate_delays(audio, RATE_HZ, max_delay_s=0.3), delays_s[1:], strict=True):
        assert_right(found, delay_s, within_s=2e-4, confidence=0.5)


def test_a_low_call_at_a_low_rate_needs_no_setting_and_a_preset_finds_it_at_a_high_one():
    moan = sim.scale_contour(ARCH, start_s=1, slower=6, higher=1 / 30)
    for rate_hz, scale in ((2000, None), (16_000, PRESETS["baleen"])):
        audio = np.random.default_rng(0).standard_normal((2, 6 * rate_hz)).astype(np.float32)
        for channel, delay_s in zip(audio, (0, 0.7), strict=True):
            sound = sim.sound_of(voice(moan), rate_hz, delay_s=delay_s, stretch=1 + delay_s / 500)
            sim.mix_in(channel, *sound, sim.gain_for_snr(channel, rate_hz, moan, 14, 0.064))

        assert_right(estimate_delay(audio, rate_hz, max_delay_s=1, scale=scale), 0.7, within_s=0.002)


@pytest.mark.parametrize("kind", ["silence", "dead", "stuck", "noise", "one", "unrelated"])
def test_channels_that_share_nothing_get_a_low_confidence(kind):
    audio = noise(5) * (kind != "silence")
    if kind not in ("silence", "noise"):
        add(audio[0], voice(), 20)
    if kind in ("dead", "stuck"):
        audio[1] = kind == "stuck"
    if kind == "unrelated":
        add(audio[1], voice(Contour(ARCH.time_s, 6500 + 11_000 * TIME_S)), 20)

    assert estimate(audio).confidence < 0.3


def test_a_band_that_a_codec_emptied_does_not_pull_the_delay_to_zero():
    shared = noise(9, 1)[0]
    audio = signal.sosfilt(
        signal.ellip(12, 0.5, 100, 11_000, fs=RATE_HZ, output="sos"),
        noise(6) + np.stack([shared / 3, shifted(shared, 0.004) / 3]),
    )

    assert_right(estimate(audio[:, 1000:] + 50 + 1e-4 * noise(8, 1)[:, 1000:], 0.02), 0.004, within_s=2e-5)


@pytest.mark.parametrize("count", [40, 600, 1600, 5000])
def test_very_short_clips_are_timed(count):
    shared = noise(9, 1)[0]
    audio = (noise(7) / 10 + np.stack([shared, np.roll(shared, 3)]))[:, :count]

    assert estimate(audio, 8 / RATE_HZ).delay_s * RATE_HZ == pytest.approx(3, abs=0.3)


def test_the_level_does_not_matter_and_the_input_is_left_alone():
    audio = pair(8, voice(), 12)
    scaled = audio * np.array([[1e-15], [1e15]], np.float32)
    before = scaled.copy()

    assert estimate(scaled).delay_s == pytest.approx(estimate(audio).delay_s, abs=1e-7)
    assert np.array_equal(scaled, before)


@pytest.mark.parametrize("name", ["DolphinAcousticsVIP_sample", "SanctSound_CI01_03_dolphins", "SanctSound_HI04_01"])
def test_real_whistles_delayed_and_mixed_with_real_noise(data, name):
    sound, rate_hz = soundfile.read(next(data.glob(f"train/whistles/{name}*")))
    sound = sim.whiten(sound)[: round(2.5 * rate_hz)]
    seas = [sim.whiten(soundfile.read(path)[0]) for path in sorted(data.glob("train/noise/*rain*"))]
    rng = np.random.default_rng(0)
    audio = np.stack([sound, shifted(sound, 0.1234567, rate_hz)]) + [
        2 * sim.excerpt([sea], rng, len(sound)) for sea in seas
    ]

    assert_right(estimate_delay(audio, rate_hz, max_delay_s=0.3), 0.1234567, within_s=1e-4)
