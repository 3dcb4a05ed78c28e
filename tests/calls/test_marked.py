"""Sounds that are known by a box, and pulsed calls, on an array a few metres wide and on a wide one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal

import stenella
from stenella import dsp
from stenella import simulation as sim
from stenella.calls import find_calls
from stenella.records import Contour
from stenella.settings.tracing import PRESETS
from stenella.site.geometry import Site
from stenella.whistles.boxes import Box, on_frames, snapped

RATE_HZ, COUNT = 24_000, 48_000
TIME_S = np.arange(COUNT) / RATE_HZ
SHAPE_M = np.array([(0, 0, 0), (1, 0, 0.3), (0, 1, -0.2), (-0.8, -0.6, 0.1), (0.1, -0.2, -0.6)])


def pulse(at_s, freq_hz=4000):
    return 30 * signal.gausspulse((TIME_S - at_s).clip(-0.02, 0.02), freq_hz, 0.7)


def burst(at_s):
    sound = np.random.default_rng(5).standard_normal(COUNT) * (np.abs(TIME_S - at_s) < 0.04)
    return 4 * signal.sosfilt(signal.butter(3, (3000, 7000), "band", fs=RATE_HZ, output="sos"), sound)


class Array:
    def __init__(self, sound, size_m):
        positions_m = SHAPE_M * [size_m, size_m, min(size_m, 50)] - [0, 0, 60]
        self.site = Site.fixed(positions_m, z_range_m=(-200, 0))
        self.travel_s = self.site.travel_s(np.array([0.6 * size_m, 0.4 * size_m, -59]))
        turns = np.exp(-2j * np.pi * np.outer(self.travel_s, np.fft.rfftfreq(COUNT, 1 / RATE_HZ)))
        audio = np.fft.irfft(np.fft.rfft(sound) * turns) + np.random.default_rng(0).standard_normal((5, COUNT))
        self.channels = [dsp.prepare(each, RATE_HZ, PRESETS["dolphin"]) for each in audio]

    def box(self, hydrophone, at_s, half_s):
        at_s += self.travel_s[hydrophone]
        return on_frames(Box(at_s - half_s, at_s + half_s, 2000, 8000), self.channels[hydrophone])

    def find(self, contours):
        return find_calls(self.channels, [contours.get(each, []) for each in range(5)], self.site)

    def error_s(self, call):
        assert len(call.arrivals) == 5
        return np.ptp([each.time_s for each in call.arrivals] - self.travel_s)


@pytest.mark.parametrize("size_m", [2, 200])
@pytest.mark.parametrize(("sound", "half_s"), [(pulse, 0.001), (pulse, 0.03), (burst, 0.05)])
def test_a_box_with_no_ridge_is_timed_on_every_hydrophone(sound, half_s, size_m):
    array = Array(sound(0.8), size_m)

    (call,) = array.find({1: [array.box(1, 0.8, half_s)]})

    assert call.kind == "other"
    assert array.error_s(call) < 0.5 / RATE_HZ


def test_boxes_close_in_time_stay_apart_and_those_on_other_hydrophones_join_them():
    array = Array(pulse(0.8) + pulse(0.83), 2)

    found = array.find({each: [array.box(each, 0.8, 0.005), array.box(each, 0.83, 0.005)] for each in (0, 3)})

    assert [call.contours for call in found] == [((0, 0), (3, 0)), ((0, 1), (3, 1))]


def test_a_box_on_noise_has_no_delays_and_keeps_its_time_and_band():
    array = Array(0 * TIME_S, 200)
    contour = on_frames(Box(0.5, 0.9, 3000, 9000), array.channels[0])

    assert (contour.kind, contour.band_hz, contour.start_s, contour.end_s) == ("other", (3000, 9000), 0.5, 0.9)
    assert array.find({0: [contour]}) == []


@pytest.mark.parametrize("name", ["FK02_03_rain", "GR01_02_rain", "FK02_03_snappingshrimp"])
def test_boxes_on_real_rain_and_shrimp_are_not_whistles(data, name):
    channel = dsp.prepare(*soundfile.read(next(data.glob(f"train/noise/*{name}*"))), PRESETS["dolphin"])

    boxes = [Box(start_s, start_s + 0.1 + start_s / 4, 4000, 14_000) for start_s in np.arange(0, 3, 0.25)]

    assert {on_frames(box, channel).kind for box in boxes} == {"other"}


def test_a_drawn_line_snaps_to_a_whistle_and_keeps_its_course_beyond_it():
    true = Contour(np.linspace(0.6, 1, 50), np.linspace(5000, 8000, 50))
    sound = np.zeros(COUNT)
    sim.mix_in(sound, *sim.sound_of(sim.make_voice(true, np.random.default_rng(0)), RATE_HZ))
    channel = dsp.prepare(sound + np.random.default_rng(0).standard_normal(COUNT), RATE_HZ, PRESETS["dolphin"])
    stroke = Contour(np.array([0.6, 1.0, 1.3]), np.array([5300.0, 8300, 8300]))

    found = snapped(stroke, channel, 600)

    assert (found.start_s, found.end_s) == pytest.approx((0.6, 1.3))
    assert np.median(np.abs(np.interp(true.time_s, found.time_s, found.freq_hz) - true.freq_hz)) < 40
    assert np.median(found.freq_hz[found.time_s > 1.05]) == 8300


@pytest.mark.parametrize("size_m", [5, 200])
def test_a_pulsed_call_is_one_call_with_delays_though_its_pulse_rate_is_silent(size_m):
    rate = Contour(np.linspace(0.6, 1.1, 100), 700 + 40 * np.sin(np.linspace(0, 3, 100)))
    voice, sound = sim.make_voice(rate, np.random.default_rng(0), harmonics=(0, 0, *[3] * 7)), np.zeros(COUNT)
    sim.mix_in(sound, *sim.sound_of(replace(voice, levels=voice.levels * (np.arange(10) > 0)[:, None]), RATE_HZ), 0.3)
    array = Array(sound, size_m)

    def stack(hydrophone, numbers):
        main = Contour(rate.time_s + array.travel_s[hydrophone], rate.freq_hz, kind="pulsed")
        return [main, *(replace(main, freq_hz=number * rate.freq_hz, harmonic_of=0) for number in numbers)]

    (call,) = array.find({0: stack(0, (4, 5, 7, 9)), 2: stack(2, (6, 8))})

    assert (call.kind, len(call.contours)) == ("pulsed", 8)
    assert array.error_s(call) < 1e-4


def test_a_real_fishs_pulses_are_located_from_boxes_and_keep_their_labels(data, tmp_path):
    folder = data / "field" / "fish-array"
    pulses = pd.read_csv(folder / "published_positions.csv")
    boxes = pulses[["start_s", "end_s"]].assign(channel=4, low_hz=50, high_hz=1000, label="knock")
    boxes.to_csv(tmp_path / "boxes.csv", index=False)
    site = {"array": folder / "array.csv", "sound_speed": 1484, "z_range": (-2, 2)}

    results = stenella.run(folder / "fish.flac", contours=tmp_path / "boxes.csv", band=(50, 2000), workers=1, **site)

    assert results.calls[["kind", "label", "hydrophones"]].to_numpy().tolist() == [["other", "knock", 6]] * 12
    found_m = results.positions.sort_values("weight").groupby("call")[["x_m", "y_m", "z_m"]].last().to_numpy()
    assert np.median(np.linalg.norm(found_m - pulses[["x_m", "y_m", "z_m"]].to_numpy(), axis=1)) < 0.5
