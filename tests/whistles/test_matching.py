import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella import dsp
from stenella.records import Contour
from stenella.settings.tracing import PRESETS
from stenella.whistles.boxes import Box, on_frames
from stenella.whistles.matching import Score, score_contours


def sweep(start_s, end_s, offset_hz=0.0):
    time_s = np.arange(start_s, end_s + 1e-9, 0.002)
    return Contour(time_s, 8000 + 4000 * time_s + offset_hz)


def test_silbido_rules_worked_by_hand():
    truth = [sweep(0, 1), sweep(2, 3), sweep(4, 5), sweep(6, 6.1)]
    halves, glimpse = [sweep(0, 0.4, 100), sweep(0.6, 1, 100)], sweep(2, 2.1, -50)
    too_high, on_a_short_one = sweep(4, 5, 351), sweep(6, 6.1)

    scores = score_contours([*halves, glimpse, too_high, on_a_short_one], truth).silbido

    assert scores == pytest.approx(
        {"whistles": 3, "false": 1, "precision": 3 / 4, "recall": 2 / 3, "f1": 12 / 17}
        | {"coverage": (0.8 + 0.1) / 2, "fragmentation": 3 / 2, "deviation_hz": (100 + 50) / 2}
    )


@pytest.mark.parametrize(
    ("detections", "found", "whole", "real"),
    [
        ([sweep(0, 0.8)], True, True, [True]),
        ([sweep(0, 0.7)], True, False, [True]),
        ([sweep(0, 0.4)], False, False, [True]),
        ([sweep(0, 0.3), sweep(0.5, 0.8)], True, False, [True, True]),
        ([sweep(0, 1.3)], True, True, [True]),
        ([sweep(0, 1.4)], True, False, [True]),
        ([sweep(0, 2.1)], True, False, [False]),
        ([sweep(0.1, 0.9, 30), sweep(0, 1)], True, True, [False, True]),
        ([sweep(3, 3.02)], False, False, [False]),
        ([], False, False, []),
    ],
)
def test_strict_rules(detections, found, whole, real):
    score = score_contours(detections, [sweep(0, 1)])
    assert (score.found, score.whole, score.real) == ([found], [whole], real)


def test_a_box_matches_what_lies_inside_it_and_gives_no_deviation():
    boxes = [Box(0, 1, 7900, 12_100), Box(2, 3, 1000, 2000), Box(4, 5)]
    contours = [sweep(0, 1), sweep(2, 3), sweep(4, 5)]
    for score in (score_contours(contours, boxes), score_contours(boxes, contours)):
        assert score.found == [True, False, True]
        assert np.isnan(score.silbido["deviation_hz"])


spans = st.lists(st.tuples(st.floats(0, 5), st.floats(0.01, 1), st.sampled_from([0, 200, 3000])), max_size=6)


@given(spans, spans)
def test_scenes_far_apart_score_as_their_sum(found, true):
    def scene(spans, at_s):
        contours = [sweep(start_s, start_s + length_s, hz) for start_s, length_s, hz in spans]
        return [Contour(each.time_s + at_s, each.freq_hz) for each in contours]

    apart = [score_contours(scene(found, at_s), scene(true, at_s)) for at_s in (16, 32)]
    together = score_contours(scene(found, 16) + scene(found, 32), scene(true, 16) + scene(true, 32))
    assert together == sum(apart, Score())


def test_a_box_becomes_the_ridge_inside_it():
    rate_hz, true = 48_000, sweep(1, 1.6)
    time_s = np.arange(3 * rate_hz) / rate_hz
    wave = np.sin(2 * np.pi * (8000 * time_s + 2000 * time_s**2)) * ((time_s > 1) & (time_s < 1.6))
    louder_outside = 3 * np.sin(2 * np.pi * 19_000 * time_s) * ((time_s > 1) & (time_s < 1.6))
    noise = np.random.default_rng(0).normal(0, 1.5, len(time_s))
    channel = dsp.prepare(wave + louder_outside + noise, rate_hz, PRESETS["dolphin"])

    ridge = on_frames(Box(0.9, 1.7, 10_000, 16_000), channel)

    assert (ridge.start_s, ridge.end_s) == pytest.approx((1, 1.6), abs=0.04)
    assert score_contours([ridge], [true]).strict["deviation_hz"] < channel.bin_hz / 2
    assert on_frames(Box(5, 6), channel) is None
    assert on_frames(Box(1, 2, 30_000, 40_000), channel) is None
