import json

import numpy as np
import pytest

import stenella
from stenella.delays.registry import estimator
from stenella.thesis.estimators.coherence import PrintGrid, coherence_print

torch = pytest.importorskip("torch")

from stenella.thesis.training import estimators  # noqa: E402
from stenella.thesis.training.features import Features  # noqa: E402
from stenella.thesis.training.networks import cnn2  # noqa: E402
from stenella.training.export import load_weights  # noqa: E402

GRID = PrintGrid(bands=6)


@pytest.fixture(scope="module")
def easy():
    return stenella.dataset(1, synthetic=100, waveform="direct", max_delay_s=0.1, bins=51, examples=(40, 12, 10))


@pytest.fixture(scope="module")
def tiny(easy, tmp_path_factory):
    """A small CNN2's file, its recipe, and the PyTorch network that was exported."""
    path, exported, export = tmp_path_factory.mktemp("tiny") / "tiny.onnx", [], estimators.export
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(estimators, "export", lambda model, *a, **k: exported.append(model) or export(model, *a, **k))
        recipe = stenella.train("cnn2", path, dataset=easy, steps=80, bands=6, flips=True, workers=1)
    return path, recipe, exported[0]


def test_a_tiny_model_learns_and_onnx_gives_the_answers_of_pytorch(easy, tiny):
    path, _, model = tiny
    errors_s = []
    for example in easy.split("test"):
        found = estimator(path)(example.audio, example.rate_hz, max_delay_s=0.1, curve=True)

        image = coherence_print(example.audio, example.rate_hz, GRID.reach(0.1), GRID)
        np.testing.assert_allclose(found.curve.score, model(torch.from_numpy(image[None]))[0].detach(), atol=1e-5)
        errors_s.append(abs(found.delay_s - example.delays_s[0]))
    assert np.median(errors_s) < 0.01  # guessing is off by 0.05


def test_the_model_comes_with_its_recipe_and_nothing_else(tiny):
    path, recipe, _ = tiny

    assert sorted(file.name for file in path.parent.iterdir()) == ["tiny.json", "tiny.onnx"]
    assert json.loads(path.with_suffix(".json").read_text()) == recipe
    assert (recipe["format"], recipe["training"]["steps"], recipe["examples"]) == (1, 80, 40)
    assert b".py" not in path.read_bytes()  # no path from the machine that trained it


def test_fine_tuning_starts_from_the_given_model(easy, tiny, tmp_path):
    path, _, model = tiny

    recipe = stenella.train(
        "cnn2", tmp_path / "tuned.onnx", dataset=easy, start_from=path, steps=1, examples=8, learning_rate=1e-4
    )

    tuned = cnn2(2 * GRID.reach(0.1) + 1, 6, 51)
    load_weights(tuned, tmp_path / "tuned.onnx")
    assert 0 < (tuned[2].weight - model[2].weight).abs().max() <= 1.01e-4  # Adam's first step is its rate
    assert recipe["start_from"]["file"] == "tiny.onnx"
    with pytest.raises(stenella.StenellaError, match="another architecture"):
        load_weights(cnn2(55, 6, 126), path)


@pytest.mark.parametrize("flips", [False, True])
def test_a_reused_print_peaks_at_its_new_delay(easy, tmp_path, flips):
    features = Features(easy.split("train"), 6, GRID, 0.1, 6, tmp_path)

    prints, delays_s = features.draw(np.random.default_rng(0), 40, flips=flips)

    related = np.isfinite(delays_s)
    peaks_s = (prints.sum(axis=2).argmax(axis=1) - GRID.reach(0.1)) * 0.004
    np.testing.assert_allclose(peaks_s[related], delays_s[related], atol=0.004)
    assert len(set(delays_s[related])) > 20 > (~related).sum() > 0


def test_training_sees_the_print_that_the_estimator_will(easy, tmp_path):
    example = easy.split("train")[0]

    [kept], _ = Features(easy.split("train"), 2, GRID, 0.1, 10, tmp_path).as_made(np.array([0]))

    np.testing.assert_allclose(kept, coherence_print(example.audio, 96_000, GRID.reach(0.1), GRID), rtol=2e-3)


def test_a_siamese_model_is_a_method_too(easy, tmp_path):
    stenella.train("siamese", tmp_path / "twins.onnx", dataset=easy, steps=1, examples=3)
    method, audio = estimator(tmp_path / "twins.onnx"), easy.split("test")[0].audio

    assert method(audio, 96_000, max_delay_s=0.1, curve=True).curve.score.sum() == pytest.approx(1)
    with pytest.raises(stenella.StenellaError, match="up to 2 s"):
        method(audio, 48_000, max_delay_s=0.1)
