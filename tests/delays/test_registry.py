import pickle

import numpy as np
import pytest

from stenella import StenellaError
from stenella.delays.registry import ESTIMATORS, estimator

RUNNABLE = [name for name in ESTIMATORS if name != "cnn1"]
# Waveform methods resolve a sample. The print's lags are 4 ms apart, and CNN2's 5 ms.
TOLERANCE_S = {"print": 0.002, "cnn2": 0.005}


def upsweeps(delay_s, rate_hz=48_000):
    time_s = np.arange(2 * rate_hz) / rate_hz - np.array([[0.7], [0.7 + delay_s]])
    sweeps = np.sin(2 * np.pi * (6000 + 12_000 * time_s) * time_s) * ((time_s > 0) & (time_s < 0.5))
    return (sweeps + 0.1 * np.random.default_rng(0).standard_normal(sweeps.shape)).astype(np.float32)


@pytest.mark.parametrize("name", RUNNABLE)
@pytest.mark.parametrize(("delay_s", "rate_hz"), [(-0.3123, 48_000), (0.0456, 44_100)])
def test_delay_is_positive_when_the_first_channel_hears_it_first(name, delay_s, rate_hz):
    audio = upsweeps(delay_s, rate_hz)
    before = audio.copy()

    found = ESTIMATORS[name](audio, rate_hz, max_delay_s=0.6)

    assert found.delay_s == pytest.approx(delay_s, abs=TOLERANCE_S.get(name, 1e-4))
    assert found.curve is None
    np.testing.assert_array_equal(audio, before)


@pytest.mark.parametrize("name", RUNNABLE)
def test_the_curve_spans_the_allowed_lags_and_peaks_at_the_delay(name):
    found = ESTIMATORS[name](upsweeps(0.12), 48_000, max_delay_s=0.2, curve=True)

    lag_s, score = found.curve
    assert (lag_s[0], lag_s[-1]) == pytest.approx((-0.2, 0.2), abs=0.005)
    assert lag_s[np.argmax(score)] == pytest.approx(found.delay_s, abs=0.005)


@pytest.mark.parametrize("name", [name for name in RUNNABLE if name != "default"])
def test_the_answer_stays_within_the_greatest_delay(name):
    assert abs(ESTIMATORS[name](upsweeps(0.4), 48_000, max_delay_s=0.1).delay_s) <= 0.1


@pytest.mark.parametrize("name", RUNNABLE)
def test_a_silent_channel_has_no_delay(name):
    audio = upsweeps(0.1) * np.float32([[1], [0]])

    assert np.isnan(ESTIMATORS[name](audio, 48_000, max_delay_s=0.2).delay_s)


def test_estimators_can_be_sent_to_workers():
    assert pickle.loads(pickle.dumps(ESTIMATORS)).keys() == ESTIMATORS.keys()


def test_names_match_in_any_case():
    assert estimator("PHAT") is ESTIMATORS["phat"]


def test_cnn1_says_how_to_train_it():
    with pytest.raises(StenellaError, match="stenella train cnn1"):
        estimator("cnn1")


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(StenellaError, match="xcorr, phat"):
        estimator("fat")


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "notes.onnx").write_text("not a model")

    with pytest.raises(StenellaError, match="not a model from"):
        estimator(tmp_path / "notes.onnx")
