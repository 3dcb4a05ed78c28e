import json

import numpy as np
import onnx
import pytest

import stenella
from stenella.delays.registry import ESTIMATORS, estimator
from stenella.thesis.estimators.learned import highest_peak
from stenella.weights import SHIPPED

cnn2 = ESTIMATORS["cnn2"]


@pytest.fixture(scope="module")
def faint():
    return list(stenella.dataset(4, waveform="direct", examples=(0, 0, 30), synthetic=200).split("test"))


def test_the_shipped_cnn2_beats_the_thesis_at_minus_12_db(faint):
    found = [cnn2(each.audio, each.rate_hz, max_delay_s=0.625) for each in faint]

    errors_s = np.abs([delay.delay_s - each.delays_s[0] for delay, each in zip(found, faint, strict=True)])
    assert np.median(errors_s) < 0.005  # the thesis's mean is 0.193
    assert np.mean(errors_s < 3 * np.array([delay.sigma_s for delay in found])) > 0.85
    assert np.median([delay.confidence for delay in found]) > 0.8


def test_its_confidence_is_low_for_two_different_whistles(faint):
    mixed = [np.stack([one.audio[0], other.audio[1]]) for one, other in zip(faint[:15], faint[15:], strict=True)]

    assert np.median([cnn2(audio, 96_000, max_delay_s=0.625).confidence for audio in mixed]) < 0.2


def test_it_refuses_delays_that_it_never_learnt(faint):
    with pytest.raises(stenella.StenellaError, match=r"up to 0\.625 s"):
        cnn2(faint[0].audio, 96_000, max_delay_s=0.7)


def test_the_shipped_recipe_credits_its_data_and_names_none_without_a_licence():
    recipe = json.loads((SHIPPED / "cnn2.json").read_text(encoding="utf-8"))

    assert recipe == cnn2.recipe()
    assert recipe["dataset"]["contours"] == ["dolphinfree.csv.gz", "synthetic"]
    assert all(name.startswith("SanctSound") for name in recipe["dataset"]["noise"])
    assert all(source in " ".join(recipe["credits"]) for source in ("DOLPHINFREE", "SanctSound"))


@pytest.mark.parametrize(("change", "message"), [({"format": 2}, "newer stenella"), ({"model": "tracer"}, "of a clip")])
def test_a_model_of_a_later_release_or_another_kind_is_refused(tmp_path, change, message):
    model = onnx.load(SHIPPED / "cnn2.onnx")
    onnx.helper.set_model_props(model, {"recipe": json.dumps(cnn2.recipe() | change)})
    onnx.save(model, tmp_path / "other.onnx")

    with pytest.raises(stenella.StenellaError, match=message):
        estimator(tmp_path / "other.onnx")


def test_a_peak_lies_between_its_lags_and_ignores_a_far_one():
    softmax = np.zeros(101)
    softmax[[20, 21, 90]] = 0.45, 0.15, 0.4

    peak = highest_peak(softmax, np.arange(101.0))

    assert (peak.delay_s, peak.height) == pytest.approx((20.25, 0.45))
