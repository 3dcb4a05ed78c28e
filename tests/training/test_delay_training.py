import numpy as np
import pytest

import stenella
from stenella.delays.gcc import gcc

torch = pytest.importorskip("torch")

from stenella.delays.chooser import FEATURES, SHIPPED_MODEL  # noqa: E402
from stenella.training import delay  # noqa: E402
from stenella.training.delay.network import Chooser, inherit, negative_log_likelihood  # noqa: E402
from stenella.training.delay.scenes import random_scene  # noqa: E402


def test_the_chooser_ignores_order_and_padding_and_its_masses_sum_to_one():
    torch.manual_seed(0)
    readings = torch.rand(1, 5, len(FEATURES))
    readings[..., FEATURES.index("tonal")], readings[..., FEATURES.index("broadband")] = 1, 0
    readings[..., FEATURES.index("masked")] = 0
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


def loss_of(model, examples):
    with torch.no_grad():
        return negative_log_likelihood(model.eval(), *delay._padded(examples)).mean().item()


def test_training_lowers_the_loss_on_scenes_that_it_has_not_seen(tmp_path):
    boxes = [delay.simulated_examples(0, number, [], []) for number in range(360) if number % 3]
    unseen, settings = [each for scene in boxes[160:] for each in scene], {"seed": 0, "learning_rate": 0.004}
    untrained, trained = (Chooser(delay._padded(unseen)[0]) for _ in range(2))

    delay.fit_chooser(boxes[:160], tmp_path / "mine.onnx", {}, {"steps": 100, **settings})

    inherit(trained, tmp_path / "mine.onnx")
    assert loss_of(trained, unseen) < loss_of(untrained, unseen) - 0.5


def test_a_fine_tuned_chooser_serves_as_a_method_and_keeps_what_it_knew(tmp_path):
    recipe = stenella.train("delay", tmp_path / "mine.onnx", examples=9, steps=3, start_from="default")
    sound = np.random.default_rng(0).standard_normal(20_000)
    audio = np.stack([sound, np.roll(sound, 12)])

    own, shipped = (
        stenella.delay(audio, 48_000, max_delay_s=0.01, method=method).iloc[0]
        for method in (tmp_path / "mine.onnx", SHIPPED_MODEL)
    )

    assert (recipe["model"], recipe["examples"], recipe["start_from"]["model"]) == ("delay", 9, "delay")
    assert any("SanctSound" in each for each in recipe["credits"])
    assert own["delay_s"] == pytest.approx(12 / 48_000, abs=1e-6)
    assert own["confidence"] > 0.8
    assert own["sigma_s"] != shipped["sigma_s"]


def test_only_a_chooser_can_be_fine_tuned(tmp_path):
    with pytest.raises(stenella.StenellaError, match="cannot start from it"):
        stenella.train("delay", tmp_path / "mine.onnx", start_from="cnn2")
