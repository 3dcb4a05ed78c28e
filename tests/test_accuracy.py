"""Floors under the whole chain, on small seeded scenes. Each lies a few errors below what is measured."""

import pytest

import stenella
from stenella.evaluation.positions import score_positions


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    made = stenella.simulate(tmp_path_factory.mktemp("pod"), duration_s=45, animals=4, rate_hz=48_000, seed=3)
    return made, stenella.run(made.audio, workers=1, **made.settings)


def test_a_chorus_is_traced(tmp_path):
    made = stenella.simulate(tmp_path, layout="single", duration_s=45, animals=7, rate_hz=48_000, seed=2)

    results = stenella.run(made.audio, workers=1)

    scores = stenella.score(results, tmp_path / "truth" / "contours.csv", harmonics=False).loc["strict"]
    assert scores["whistles"] > 50
    assert scores["f1"] > 0.9
    assert scores["whole"] > 0.65


def test_a_pod_is_placed_within_its_ellipses(pod):
    made, results = pod

    errors = score_positions(results.positions, made.scene)

    assert errors["calls"] > 35
    assert errors["placed"] > 0.9 * errors["calls"]
    assert errors["phantoms"] <= 1
    assert errors["median_error_m"] < 0.5
    assert errors["inside_ellipse"] > 0.82


def test_every_count_agrees_with_the_table_of_calls(pod):
    _, results = pod
    calls, whistles = results.calls, results.whistles

    assert results.run["counts"]["calls"] == len(calls) == calls["call"].nunique()
    assert set(calls["call"]) == set(whistles["call"][whistles["kind"] != "machine"]) >= set(results.positions["call"])
    assert results.run["counts"]["tracks"] == results.tracks["track"].nunique() > 0
    assert f'"calls":{len(calls)}' in results.report.read_text(encoding="utf-8")
