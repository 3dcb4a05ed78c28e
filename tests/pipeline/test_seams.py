from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stenella.pipeline.seams import stitched
from stenella.pipeline.spans import SpanGrid
from stenella.recordings.files import AudioFile
from stenella.recordings.timeline import Piece, Recording, Source, Stretch
from stenella.records import Arrival, Call, Contour
from stenella.results.findings import Findings
from stenella.settings.tracing import PRESETS

SCALE = PRESETS["dolphin"]


def tone(start_s, end_s, freq_hz=8000):
    time_s = np.arange(round(start_s * 250), round(end_s * 250) + 1) / 250
    return Contour(time_s, np.full(len(time_s), float(freq_hz)), np.zeros(len(time_s)))


def span(start_s, *tones):
    """What a span of a minute finds of some (start, end, frequency), with its margins of 0.5 and 1.5 s."""
    heard = [(max(from_s, start_s - 0.5), min(to_s, start_s + 61.5), *rest) for from_s, to_s, *rest in tones]
    contours = [tone(*each) for each in heard if each[1] > each[0]]
    calls = [Call(each.start_s, ((0, at),)) for at, each in enumerate(contours) if each.start_s < start_s + 60]
    return Findings(start_s, start_s + 60, [start_s + 61.5], [contours], calls)


def kept(*spans):
    contours = [each.contours[0][call.contours[0][1]] for each in stitched(spans, SCALE) for call in each.calls]
    assert all(np.allclose(np.diff(contour.time_s), 0.004) for contour in contours)
    return [(contour.start_s, contour.end_s) for contour in contours]


@pytest.mark.parametrize(("earlier_s", "later_s"), [(59.9, 59.9), (59.996, 60.004), (60.004, 59.996), (60.1, 60.1)])
def test_a_whistle_at_the_seam_counts_once_though_the_spans_disagree_on_its_start(earlier_s, later_s):
    assert len(kept(span(0, (earlier_s, 60.8)), span(60, (later_s, 60.8)))) == 1


def test_two_whistles_at_once_are_not_taken_for_one():
    both = (59.8, 61), (60.2, 61, 9000)
    assert kept(span(0, *both), span(60, *both)) == [(59.8, 61), (60.2, 61)]


def test_a_whistle_that_outlasts_the_margin_is_joined():
    assert kept(span(0, (58, 65)), span(60, (58, 65))) == [(58, 65)]


def test_an_endless_tone_is_covered_once():
    parts = kept(*(span(start_s, (30, 290)) for start_s in range(0, 300, 60)))
    assert (parts[0][0], parts[-1][1]) == (30, 290)
    assert all(later[0] == pytest.approx(earlier[1] + 0.004) for earlier, later in pairwise(parts))


def test_findings_survive_packing():
    contours = [[tone(1, 2), Contour(np.arange(2.0), np.ones(2), None, 0.5, "machine", np.int64(0))], []]
    calls = [Call(1.0, ((0, 0),), (Arrival(0, 1.5, 1e-4, 1.0), Arrival(1, 1.25, 2e-4, 0.9)), "machine")]

    again = Findings.unpacked(Findings(0, 60, [61.5, 0], contours, calls, [(0, 0, 60)], {"a.wav": "bad"}).packed())

    assert repr(again.calls) == repr(calls)
    np.testing.assert_allclose(again.contours[0][0].time_s, contours[0][0].time_s, atol=1e-6)
    np.testing.assert_allclose(again.contours[0][0].freq_hz, contours[0][0].freq_hz, rtol=3e-5)
    assert np.isnan(again.contours[0][1].snr_db).all()
    assert (again.contours[0][1].kind, again.contours[0][1].harmonic_of, again.contours[1]) == ("machine", 0, [])


@settings(max_examples=100)
@given(st.lists(st.lists(st.integers(1, 200_000), min_size=2, max_size=8), min_size=1, max_size=3))
def test_spans_own_every_moment_of_every_recorder_once(steps_ms):
    sources, heard_s = [], []
    for hydrophone, steps in enumerate(steps_ms):
        edges = np.cumsum(steps).tolist()
        pieces = {
            first: Piece(AudioFile(Path("a"), 1000), 0, last - first)
            for first, last in zip(edges[::2], edges[1::2], strict=False)
        }
        stretches = [Stretch(first / 1000, 1000, [piece], [0, piece.frames]) for first, piece in pieces.items()]
        sources.append(Source(stretches, {hydrophone: 0}))
        heard_s.append(sum(stretch.frames for stretch in stretches) / 1000)
    recording = Recording("a", datetime(2020, 1, 1), ("1", "2", "3"), tuple(sources))

    spans = list(SpanGrid.fitting(SCALE, 96_000).spans(recording))

    assert all(earlier.end_s <= later.start_s for earlier, later in pairwise(spans))
    assert all(each.end_s - each.start_s < 73 for span in spans for each in span.excerpts)
    assert sum(span.channel_s for span in spans) == pytest.approx(sum(heard_s))


@pytest.mark.parametrize("hydrophones", [1, 4, 16, 32])
def test_spans_shrink_to_hold_memory_flat(hydrophones):
    grid = SpanGrid.fitting(SCALE, hydrophones * 96_000, lambda _: 0.1)
    assert (grid.span_s + sum(grid.margins_s(0))) * hydrophones * 96_000 <= 20e6
