from dataclasses import replace

import numpy as np
import pytest

from stenella.calls import find_calls
from stenella.calls.array_view import ArrayView
from stenella.delays.gcc import gcc
from stenella.records import Contour, Delay
from stenella.simulation import scale_contour
from stenella.simulation.scene import Propagation
from stenella.site.geometry import Clock

EAST, WEST = (250, 80, -30), (-300, 200, -50)
RIGHT_S = 0.0005  # far finer than a frame, an echo's lag or the gap to another animal
PAIR_M = [(0, 0, -15), (25, 0, -15)]


def heard_by(call):
    return [arrival.hydrophone for arrival in call.arrivals]


def test_a_call_gets_an_arrival_on_every_hydrophone_and_all_its_contours(stage, whistle):
    scene = stage([(EAST, whistle(0.8, 7, 11, 8))])

    (call,) = scene.find()

    assert call.contours == ((0, 0), (1, 0), (2, 0), (3, 0))
    assert heard_by(call) == [0, 1, 2, 3]
    assert scene.error_s(call, 0) < RIGHT_S
    assert all(each.probability > 0.7 for each in call.arrivals)
    assert [each.time_s for each in call.arrivals] == pytest.approx(
        [scene.arrival_s(0, each) for each in range(4)], abs=0.06
    )
    assert call.start_s == pytest.approx(scene.arrival_s(0, 0) - 0.2, abs=0.01)


def test_a_call_traced_on_one_hydrophone_is_recovered_where_it_is_too_faint_to_trace(stage, whistle):
    scene = stage([((20, 470, -60), whistle(0.8, 7, 11, 8, duration_s=0.6), 2)])
    assert scene.scene.heard_db(scene.scene.emissions[0], 2) < 4

    (call,) = scene.find({1: [scene.traced(0, 1)]})

    assert heard_by(call) == [0, 1, 2, 3]
    assert scene.error_s(call, 0) < RIGHT_S


def test_pieces_harmonics_and_echoes_make_one_call(stage, whistle):
    scene = stage([(EAST, whistle(0.8, 6, 10, 7, 9, duration_s=0.8))], propagation=Propagation(bottom_gain=(0.5, 0.5)))
    contours = {
        0: [scene.traced(0, 0, (0, 0.45)), scene.traced(0, 0, (0.55, 1)), scene.traced(0, 0, (0.1, 0.4), late_s=0.04)],
        1: [scene.traced(0, 1, (0.6, 1), harmonic=2)],
        3: [scene.traced(0, 3, (0, 0.3))],
    }

    (call,) = scene.find(contours)

    assert call.contours == ((0, 0), (0, 1), (0, 2), (1, 0), (3, 0))


def test_a_deep_bottoms_late_echo_joins_its_call_but_a_quiet_repeat_does_not(stage, whistle):
    first = whistle(0.2, 7, 11, 8)
    repeat = scale_contour(first, start_s=0.8, slower=1.03, higher=1.004)
    sea = Propagation(surface_gain=(0.1, 0.2), bottom_gain=(0.9, 0.9), fading_db=0)
    scene = stage([(EAST, first, 24), (EAST, repeat, 14)], propagation=sea, depth_m=1200, duration_s=4)
    emitted_s = np.array(scene.scene.emissions[0].middle_s)
    late_s = [scene.scene.arrival_s(0, each, emitted_s, -1200) - scene.arrival_s(0, each) for each in range(4)]
    contours = {
        each: [scene.traced(0, each), scene.traced(1, each), scene.traced(0, each, late_s=late_s[each])]
        for each in range(4)
    }

    found = scene.find(contours)

    assert [sorted(place for _, place in call.contours) for call in found] == [[0] * 4 + [2] * 4, [1] * 4]


@pytest.mark.parametrize(
    ("places_m", "second_m"), [(None, WEST), (None, (256, 72, -30)), (PAIR_M, WEST)], ids=["apart", "abreast", "towed"]
)
def test_whistles_that_cross_make_two_calls(stage, whistle, places_m, second_m):
    calls = [(EAST, whistle(0.8, 7, 12, 10, duration_s=0.5)), (second_m, whistle(0.85, 13, 8, 9, duration_s=0.5))]
    scene = stage(calls, places_m) if places_m else stage(calls)

    found = sorted(scene.find(), key=lambda call: call.contours)

    assert [{place for _, place in call.contours} for call in found] == [{0}, {1}]
    assert max(scene.error_s(call, number) for number, call in enumerate(found)) < RIGHT_S


def test_a_faint_signature_is_not_taken_for_its_loud_repeats(stage, whistle):
    signature = whistle(0.5, 8, 12, 9, duration_s=0.25)
    repeats = [
        scale_contour(signature, start_s=0.5 + 0.48 * n, slower=1 + 0.03 * n, higher=1 + 0.005 * n) for n in range(3)
    ]
    scene = stage([((380, -200, -40), repeat, snr_db) for repeat, snr_db in zip(repeats, (22, 10, 22), strict=True)])

    found = scene.find()

    assert [heard_by(call) for call in found] == [[0, 1, 2, 3]] * 3
    assert [call.contours[0][1] for call in found] == [0, 1, 2]
    assert max(scene.error_s(call, number) for number, call in enumerate(found)) < RIGHT_S


def test_a_contour_that_runs_onto_another_animals_whistle_gives_both_calls(stage, whistle):
    first, second = whistle(0.8, 7, 11, 10), whistle(1.14, 10, 7, 12)
    scene = stage([(EAST, first), (WEST, second)])
    one, other = scene.traced(0, 0), scene.traced(1, 0)
    time_s = np.arange(one.start_s, other.end_s, 0.004)
    joined = Contour(time_s, np.interp(time_s, np.r_[one.time_s, other.time_s], np.r_[one.freq_hz, other.freq_hz]))

    found = scene.find({0: [joined]})

    assert [heard_by(call) for call in found] == [[0, 1, 2, 3]] * 2
    assert all(min(scene.error_s(call, number) for call in found) < RIGHT_S for number in (0, 1))


def test_noise_and_unrelated_whistles_give_no_call(stage, whistle):
    far_apart_m = [(0, 0, -100), (9000, 0, -100)]
    scene = stage([((50, 0, -30), whistle(0.8, 7, 11, 8), 0), ((8950, 0, -30), whistle(1.2, 9, 8, 12), 0)], far_apart_m)

    assert scene.find({0: [scene.traced(0, 0), whistle(2, 15, 16)], 1: [scene.traced(1, 1)]}) == []


def test_missing_silent_and_short_channels_are_passed_over(stage, whistle):
    scene = stage(
        [(EAST, whistle(0.8, 7, 11, 8))], [(0, 0, -150), (0, 500, -90), (400, 0, -50), (0, -400, -70), (9, 9, -9)]
    )
    silent, short = scene.channels[3:]
    scene.channels[1] = None
    scene.channels[3] = replace(silent, samples=0 * silent.samples, snr=0 * silent.snr)
    scene.channels[4] = replace(short, samples=short.samples[:100], snr=short.snr[:1])

    (call,) = scene.find({0: [scene.traced(0, 0)]})

    assert heard_by(call) == [0, 2]
    assert find_calls(scene.channels, [[]] * 5, scene.site) == []


def test_inputs_are_left_unchanged(stage, whistle):
    scene = stage([(EAST, whistle(0.8, 7, 11, 8))])
    before = [channel.snr.copy() for channel in scene.channels]

    assert scene.find() == scene.find()
    assert all((channel.snr == snr).all() for channel, snr in zip(scene.channels, before, strict=True))


def with_clocks(site, sigma_s):
    hydrophones = (replace(each, recorder=at, clock=Clock(sigma_s=sigma_s)) for at, each in enumerate(site.hydrophones))
    return replace(site, hydrophones=tuple(hydrophones))


def test_uncertain_clocks_allow_delays_longer_than_the_travel_time(stage, whistle):
    scene = stage([(EAST, whistle(0.8, 7, 11, 8))], clocks_s=[0, 0.6, -0.3, 0.2])
    scene.site = with_clocks(scene.site, 0.25)

    (call,) = scene.find()

    assert heard_by(call) == [0, 1, 2, 3]
    assert scene.error_s(call, 0) < RIGHT_S


def test_an_undeclared_clock_error_stays_in_the_delays_for_the_set_up_checks(stage, whistle):
    places_m = [(0, 0, -150), (0, 500, -90), (433, -250, -180), (-433, -250, -120), (400, 400, -40)]
    scene = stage([(EAST, whistle(0.8, 7, 11, 8))], places_m, clocks_s=[0, -0.1, 0, 0, 0])

    (call,) = scene.find()

    assert heard_by(call) == [0, 1, 2, 3, 4]
    assert scene.error_s(call, 0) < RIGHT_S


def test_each_ping_is_matched_with_itself_by_the_pingers_place(stage, whistle):
    pings = [(EAST, whistle(0.3 + 0.9 * number, 9, 12, duration_s=0.2, kind="machine"), 20) for number in range(3)]
    scene = stage(pings, clocks_s=[0, 0.1, -0.1, 0.05])
    scene.site = replace(with_clocks(scene.site, 0.25), pinger_m=np.array(EAST, float))

    found = scene.find()

    assert [call.kind for call in found] == ["machine"] * 3
    assert max(scene.error_s(call, number) for number, call in enumerate(found)) < 4 * RIGHT_S  # a straight sweep


def test_on_a_wide_array_only_hydrophones_in_earshot_are_measured(stage, whistle, monkeypatch):
    grid_m = [(3000 * (at % 8), 3000 * (at // 8), -60 - 20 * (at % 5)) for at in range(32)]
    scene = stage([((4000, 4300, -30), whistle(0.1, 11, 16, 13), 24)], grid_m, duration_s=4)
    heard_db = np.array([scene.scene.heard_db(scene.scene.emissions[0], each) for each in range(32)])
    searched, slide = set(), ArrayView.slide
    monkeypatch.setattr(ArrayView, "slide", lambda *given, **more: searched.add(given[2]) or slide(*given, **more))

    (call,) = scene.find({each: [scene.traced(0, each)] for each in np.flatnonzero(heard_db > 8)})

    assert set(np.flatnonzero(heard_db > 6)) <= set(heard_by(call))
    assert scene.error_s(call, 0) < 4 * RIGHT_S  # at the edge of earshot
    assert 4 <= len(heard_by(call)) < len(searched) <= 18


def test_a_hint_makes_a_call_only_if_the_array_confirms_it_and_it_is_new(stage, whistle):
    scene = stage([(EAST, whistle(0.4, 7, 11, 8)), (WEST, whistle(1.6, 9, 13, 10, duration_s=0.1), 18)])
    hints = [[scene.traced(0, 0), whistle(2.4, 8, 12, duration_s=0.1)], [scene.traced(1, 1)], [], [scene.traced(1, 3)]]

    traced, hinted = find_calls(scene.channels, [[scene.traced(0, 0)], [], [], []], scene.site, hints)

    assert (traced.contours, hinted.contours) == (((0, 0),), ((1, 0),))
    assert heard_by(hinted) == [0, 1, 2, 3]
    assert scene.error_s(hinted, 1) < RIGHT_S


def test_contours_of_any_size_and_place_are_taken_in_their_stride(stage, whistle):
    scene = stage([(EAST, whistle(0.8, 7, 11, 8))])
    odd = [
        Contour(np.array([1.15]), np.array([11_000.0])),
        Contour(np.array([1.1, 1.104]), np.array([10_800.0, 10_850])),
        Contour(np.array([-3.0, 9.0]), np.array([9000.0, 9500])),
        whistle(-0.3, 7, 11, 8),
        whistle(2.9, 7, 11, 8),
        whistle(40, 7, 11, 8),
        whistle(1, 0.01, 60, 90),
    ]

    found = scene.find({0: [scene.traced(0, 0), *odd], 2: odd})

    assert [scene.error_s(call, 0) < RIGHT_S for call in found] == [True]
    assert all(np.isfinite(each.time_s) for call in scene.find({1: odd}) for each in call.arrivals)


@pytest.mark.parametrize("method", ["xcorr", "print"])
def test_another_method_measures_the_delays(stage, whistle, method):
    scene = stage([(EAST, whistle(0.8, 7, 11, 8), 20)])

    (call,) = find_calls(scene.channels, [[scene.traced(0, 0)], [], [], []], scene.site, method=method)

    assert heard_by(call) == [0, 1, 2, 3]
    assert scene.error_s(call, 0) < (0.004 if method == "print" else RIGHT_S)
    assert call.arrivals != scene.find({0: [scene.traced(0, 0)]})[0].arrivals


def test_a_function_is_a_method_and_its_sigma_is_kept(stage, whistle):
    def mine(audio, rate_hz, *, max_delay_s):
        return Delay(gcc(audio, rate_hz, max_delay_s=max_delay_s, weighting="xcorr").delay_s, 0.00123, 0.99)

    scene = stage([(EAST, whistle(0.8, 7, 11, 8), 20)])

    (call,) = find_calls(scene.channels, [[scene.traced(0, 0)], [], [], []], scene.site, method=mine)

    assert scene.error_s(call, 0) < RIGHT_S
    assert np.hypot(call.arrivals[0].sigma_s, call.arrivals[1].sigma_s) == pytest.approx(0.00123)


def test_a_calls_distant_loops_stay_together_unless_their_delays_differ(stage, whistle):
    scene = stage([(EAST, whistle(0.3, 7, 11, 8)), (EAST, whistle(1.1, 8, 13, 9)), (WEST, whistle(1.9, 12, 7, 9))])
    first, second, third = (scene.traced(call, 0) for call in range(3))

    found = scene.find({0: [first, replace(second, part_of=0), replace(third, part_of=0)]})

    assert [call.contours for call in found] == [((0, 0), (0, 1)), ((0, 2),)]


def test_a_weak_contour_starts_no_search_on_a_pair_but_joins_a_call(stage, whistle):
    scene = stage([(EAST, whistle(0.8, 7, 11, 8))], PAIR_M)
    weak = replace(scene.traced(0, 1), confidence=0.3)

    assert scene.find({1: [weak]}) == []
    assert [call.contours for call in scene.find({0: [scene.traced(0, 0)], 1: [weak]})] == [((0, 0), (1, 0))]
