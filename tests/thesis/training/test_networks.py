import numpy as np
import pytest

from stenella.thesis.estimators.learned import polar_spectrograms

torch = pytest.importorskip("torch")
networks = pytest.importorskip("stenella.thesis.training.networks")


def shapes(model, kind):
    return [tuple(layer.weight.shape) for layer in model.modules() if isinstance(layer, kind)]


@pytest.mark.parametrize("size", [(1255, 100), (319, 24)])
def test_cnn2_is_as_specified_on_the_thesis_print_and_a_coarse_one(size):
    model = networks.cnn2(*size, 251).eval()

    convolutions = [(16, 1, 4, 4), (32, 16, 4, 4), (16, 32, 2, 2), (8, 16, 2, 2), (4, 8, 2, 2), (1, 4, 2, 2)]
    assert shapes(model, torch.nn.Conv2d) == convolutions
    assert shapes(model, torch.nn.Linear) == [(251, 39 * 6)]
    assert model(torch.rand(1, *size)).shape == (1, 251)


def test_cnn1_is_as_specified():
    model = networks.cnn1(1255, 100, 251).eval()

    assert shapes(model, torch.nn.Conv2d) == [(16, 1, 8, 8), (32, 16, 6, 6), (16, 32, 4, 4), (8, 16, 4, 4)]
    assert shapes(model, torch.nn.Linear) == [(1024, 78 * 12 * 8), (512, 1024), (251, 512)]
    assert model(torch.rand(1, 1255, 100)).shape == (1, 251)


def test_the_siamese_twins_share_their_weights_and_keep_examples_apart():
    model, pairs = networks.Siamese(125, 64, 51).eval(), torch.rand(3, 2, 2, 125, 64)

    assert len(shapes(model, torch.nn.Conv2d)) == 4
    torch.testing.assert_close(model(pairs)[1], model(pairs[1:2])[0])


def test_the_loss_is_equation_4_6():
    logits, labels = np.random.default_rng(0).random((2, 4, 9))
    p = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)

    loss = networks.cross_entropy(torch.tensor(logits), torch.tensor(labels))

    assert loss.item() == pytest.approx(-(labels * np.log(p) + (1 - labels) * np.log(1 - p)).sum() / 4, rel=1e-5)


def test_the_siamese_network_takes_the_spectrograms_of_section_4_1_1():
    inputs = polar_spectrograms(np.random.default_rng(0).standard_normal((2, 192_000), np.float32), 96_000, 2000, 300)

    with torch.no_grad():
        assert networks.Siamese(2000, 300, 251).eval()(torch.from_numpy(inputs[None])).shape == (1, 251)
    assert inputs.shape == (2, 2, 2000, 300)
