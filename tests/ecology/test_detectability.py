import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from stenella.ecology.detectability import fit_detectability

NAMES = {"recording": "r", "hydrophone": "1"}


def deployment(noise_db, thresholds_db, count, ceiling=1.0):
    """Tables for hours with these noise levels, in which whistles are found as a known curve says."""
    rng, start_s = np.random.default_rng(0), 3600.0 * np.arange(len(noise_db))
    noise = pd.DataFrame({"start_s": start_s, "noise_db": noise_db + 10, "band_10000_db": noise_db, **NAMES})
    hours = rng.integers(len(noise_db), size=count)
    level_db = noise_db[hours] + rng.uniform(-20, 10, count)
    found = rng.random(count) < ceiling * expit((level_db - thresholds_db[hours]) / 1.5)
    return noise, pd.DataFrame({"start_s": start_s[hours] + 1, "mean_hz": 1e4, "level_db": level_db, "found": found})


def fitted(noise, probes):
    return fit_detectability(noise, probes.assign(**NAMES))


def test_the_curve_is_recovered_and_follows_the_noise():
    noise_db = 90 + 8 * np.sin(np.arange(240) / 10)

    model = fitted(*deployment(noise_db, noise_db - 10, 10_000, ceiling=0.9))

    assert (model.spread_db, model.ceiling) == pytest.approx((1.5, 0.9), rel=0.1)
    assert model.thresholds_db == pytest.approx(noise_db - 10, abs=1.2)


def test_a_day_that_is_deaf_without_being_louder_is_noticed():
    noise_db = np.full(240, 90.0)
    thresholds_db = 80 + 9.0 * (np.arange(240) // 24 == 4)

    model = fitted(*deployment(noise_db, thresholds_db, 10_000))

    assert model.thresholds_db == pytest.approx(thresholds_db, abs=1.5)


def test_half_of_the_whistles_are_found_at_the_half_recall_level_of_a_mixed_bin():
    noise_db = np.tile([85.0, 85, 100], 20)
    model = fitted(*deployment(noise_db, noise_db - 10, 3000))
    pieces = np.arange(60), np.arange(60) // 30, np.full(60, 3600.0)

    half_db = model.half_recall_db(*pieces, 3)

    # Two thirds of the time is quiet, so three quarters must be found then. The third bin was not recorded.
    assert half_db == pytest.approx([75 + 1.5 * np.log(3)] * 2 + [np.nan], abs=0.7, nan_ok=True)
    assert model.recall(half_db, *pieces)[:2] == pytest.approx(0.5, abs=0.005)


def test_too_few_whistles_give_no_fit():
    assert fitted(*deployment(np.full(3, 90.0), np.full(3, 80.0), 8)) is None
