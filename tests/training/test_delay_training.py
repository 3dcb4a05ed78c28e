import numpy as np
import pytest

import stenella
from stenella.delays.gcc import gcc

torch = pytest.importorskip("torch")

from stenella.delays.chooser import FEATURES  # noqa: E402
from stenella.training.delay.network import Chooser  # noqa: E402
from stenella.training.delay.scenes import random_scene  # noqa: E402


def test_the_chooser_ignores_order_and_padding_and_its_masses_sum_to_one():
    torch.manual_seed(0)
    readings = torch.rand(1, 5, len(FEATURES))
    readings[..., FEATURES.index("tonal")], readings[..., FEATURES.index("broadband")] = 1, 0
    model = Chooser(readings).eval()

    log_mass, _, nothing = model(readings)
    again, *_ = model(torch.cat([readings.flip(1), torch.zeros(1, 3, len(FEATURES))], dim=1))

    assert (log_mass.exp().sum() + nothing.exp()).item() == pytest.approx(1, abs=1e-5)
    assert torch.allclose(again[:, :5].flip(1), log_mass, atol=1e-5)


def test_scenes_have_the_delays_that_they_state():
    scenes = [random_scene(np.random.default_rng(seed), [], []) for seed in range(40)]
    ships = [scene for scene in scenes if scene.ship_s is not None]

    errors_s = [
        gcc(np.diff(each.audio), each.rate_hz, max_delay_s=each.max_delay_s).delay_s - each.ship_s for each in ships
    ]

    assert np.mean(np.abs(errors_s) < 1e-4) > 0.5  # some are inverted, or reverberant


def test_a_trained_chooser_serves_as_a_method(tmp_path):
    recipe = stenella.train("delay", tmp_path / "mine.onnx", examples=12, steps=30)
    sound = np.random.default_rng(0).standard_normal(20_000)

    table = stenella.delay(
        np.stack([sound, np.roll(sound, 12)]), 48_000, max_delay_s=0.01, method=tmp_path / "mine.onnx"
    )
    shipped = stenella.delay(np.stack([sound, np.roll(sound, 12)]), 48_000, max_delay_s=0.01)

    assert (recipe["model"], recipe["examples"]) == ("delay", 12)
    assert 0 <= table["confidence"][0] <= 1
    assert table["sigma_s"][0] != shipped["sigma_s"][0]
