import numpy as np
import pytest
from typer.testing import CliRunner

import stenella
from stenella.cli.main import app
from stenella.thesis.datasets.small import sinusoids
from stenella.weights import session

pytest.importorskip("torch")


@pytest.mark.parametrize("form", ["parallel", "difference", "single", "dct"])
def test_every_input_form_resolves_a_fraction_of_a_sample(tmp_path, form):
    path = tmp_path / "sine.onnx"
    arguments = ["train", "mlp-regression", "-o", str(path), "--input-form", form, "--steps", "100", "--workers", "1"]

    result = CliRunner().invoke(app, arguments, catch_exceptions=False)

    audio, delays = sinusoids(np.random.default_rng(5), 200)
    assert np.abs(session(path).run(None, {"audio": audio})[0][:, 0] - delays).mean() < 0.3  # guessing: 2.25
    assert "mean_samples" in result.stdout


@pytest.mark.parametrize("model", ["mlp-impulse", "mlp-gaussian"])
def test_the_discrete_perceptrons_beat_guessing(tmp_path, model):
    recipe = stenella.train(model, tmp_path / "chirp.onnx", snr=np.inf, steps=1200, examples=20_000)

    assert recipe["scores"]["mean_samples"] < 28  # always naming the middle lag is off by 32
