import numpy as np
import pandas as pd
import pytest
from scipy import signal

from stenella import dsp
from stenella.ecology.levels import band_column, band_numbers, noise_rows, with_levels
from stenella.ecology.source_levels import with_source_levels
from stenella.records import Contour
from stenella.settings.tracing import PRESETS

DOLPHIN = PRESETS["dolphin"]


def level_db(samples):
    return 10 * np.log10(np.mean(samples**2))


def sweep(rate_hz, start_hz, end_hz, duration_s, rms):
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    contour = Contour(1 + time_s[::100], np.linspace(start_hz, end_hz, len(time_s))[::100])
    return contour, np.sqrt(2) * rms * signal.chirp(time_s, start_hz, duration_s, end_hz)


@pytest.mark.parametrize(("preset", "rate_hz"), [("dolphin", 44_100), ("dolphin", 192_000), ("baleen", 8000)])
def test_band_levels_are_those_of_welchs_method(preset, rate_hz):
    scale = PRESETS[preset]
    length_s = 600 * scale.frame_s
    noise = signal.lfilter([0.01], [1, -0.8], np.random.default_rng(0).normal(size=round(length_s * rate_hz)))
    channel = dsp.prepare(noise, rate_hz, scale)

    ((_, _, total_db, *bands_db),) = noise_rows(channel, scale, [(0, length_s)])

    freq_hz, density = signal.welch(noise, rate_hz, nperseg=round(32 * scale.frame_s * rate_hz))

    def between_db(low_hz, high_hz):
        return 10 * np.log10(density[(freq_hz >= low_hz) & (freq_hz < high_hz)].mean() * (high_hz - low_hz))

    edges_hz = 10 ** ((band_numbers(scale)[:, None] + [-0.5, 0.5]) / 10)
    expected_db = [between_db(*each) if each[1] <= rate_hz / 2 else np.nan for each in edges_hz]
    assert bands_db == pytest.approx(expected_db, abs=1, nan_ok=True)  # 2.5 sigma in the narrowest band
    assert total_db == pytest.approx(between_db(*channel.band_hz), abs=0.3)


def test_bands_have_their_customary_names():
    assert [band_column(number) for number in (15, 30, 35, 41)] == [f"band_{hz}_db" for hz in (31.5, 1000, 3150, 12500)]


def test_each_minute_has_its_own_noise_and_loud_calls_are_no_part_of_it():
    rate_hz, scale = 4000, PRESETS["baleen"]
    samples = np.random.default_rng(0).normal(size=120 * rate_hz) * np.repeat([0.001, 0.01], 60 * rate_hz)
    for start_s in range(0, 120, 5):
        samples[start_s * rate_hz : (start_s + 2) * rate_hz] += sweep(rate_hz, 200, 900, 2, 0.1)[1]

    rows = np.array(noise_rows(dsp.prepare(samples, rate_hz, scale), scale, [(0, 120)]))

    assert rows[:, :3] == pytest.approx(np.array([[0, 60, -60], [60, 120, -40]]), abs=0.7)


@pytest.mark.parametrize("rms", [0.002, 0.3])  # 8 and 52 dB above the noise in one bin
@pytest.mark.parametrize(("end_hz", "duration_s"), [(8000, 1.5), (14_000, 0.5), (20_000, 0.1)])
def test_a_whistles_level_is_its_rms_however_steep_or_faint(rms, end_hz, duration_s):
    rate_hz = 64_000
    contour, sound = sweep(rate_hz, 8000, end_hz, duration_s, rms)
    samples = np.random.default_rng(0).normal(0, 0.01, 4 * rate_hz)
    samples[rate_hz : rate_hz + len(sound)] += sound

    (measured,) = with_levels(dsp.prepare(samples, rate_hz, DOLPHIN), [contour])

    assert measured.level_db == pytest.approx(level_db(sound), abs=1)


def test_a_pulsed_call_has_the_level_of_all_its_bands_once():
    rate_hz = 48_000
    time_s = np.arange(rate_hz // 2) / rate_hz
    sound = sum(0.02 * np.sin(2 * np.pi * 700 * number * time_s + number**2) for number in range(6, 20))
    samples = np.random.default_rng(0).normal(0, 0.005, 4 * rate_hz)
    samples[rate_hz : rate_hz + len(sound)] += sound
    pulse_rate = Contour(np.array([1, 1.5]), np.full(2, 700.0), kind="pulsed")
    band = Contour(np.array([1, 1.5]), np.full(2, 7000.0), kind="pulsed", harmonic_of=0)

    main, other = with_levels(dsp.prepare(samples, rate_hz, DOLPHIN), [pulse_rate, band])

    assert main.level_db == pytest.approx(level_db(sound), abs=0.5)
    assert other.level_db is None


def test_source_levels_follow_spherical_spreading_from_calibrated_hydrophones():
    hydrophones = pd.DataFrame(
        [("near", np.nan, 100), ("towed", 0, 0), ("towed", 20, 2000), ("uncalibrated", np.nan, 10)],
        columns=["hydrophone", "time_s", "x_m"],
    ).assign(recording="r", y_m=0.0, z_m=0.0)
    whistles = pd.DataFrame(
        [(1, "near", 107, "1 uPa"), (1, "near", 107, "1 uPa"), (1, "towed", 90, "1 uPa")]  # a harmonic adds 3 dB
        + [(call, "uncalibrated", -20, "full scale") for call in (1, 2)],
        columns=["call", "hydrophone", "level_db", "db_re"],
    ).assign(recording="r", start_s=10.0, end_s=11.0)
    positions = pd.DataFrame({"call": [1, 2], "x_m": 0.0, "y_m": 0.0, "z_m": 0.0})

    levels_db = with_source_levels(positions, hydrophones, whistles)["source_level_db"]

    assert levels_db.tolist() == pytest.approx([150, np.nan], abs=0.02, nan_ok=True)
