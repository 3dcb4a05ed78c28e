import inspect
import sys

import pytest

import stenella
from stenella import StenellaError
from stenella.cli import learn


def test_without_pytorch_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    with pytest.raises(StenellaError, match=r"PyTorch.*pip install .*\[train\]"):
        stenella.train("cnn2", tmp_path / "cnn2.onnx")


@pytest.mark.parametrize(
    ("present", "message"), [("a.onnx", "--overwrite"), ("a.json", "--overwrite"), ("a.checkpoint", "--resume")]
)
def test_nothing_is_replaced_unasked(tmp_path, present, message):
    pytest.importorskip("torch")
    (tmp_path / present).write_text("hours of work")

    with pytest.raises(StenellaError, match=message):
        stenella.train("cnn2", tmp_path / "a.onnx")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("cnn3", {}, "Choose from cnn1"),
        ("cnn2", {"input_form": "dct"}, "--input-form does not apply"),
        ("mlp-regression", {"flips": True}, "--flips does not apply"),
        ("cnn2", {"learning_rate": 0}, "--learning-rate must be above 0"),
        ("cnn1", {"start_from": "cnn2"}, "not a cnn1 model"),
        ("siamese", {"bands": 8}, "16 to 300 bands"),
    ],
)
def test_bad_options_name_their_cause(tmp_path, model, options, message):
    pytest.importorskip("torch")

    with pytest.raises(StenellaError, match=message):
        stenella.train(model, tmp_path / "a.onnx", **options)


def test_the_function_takes_every_option_of_the_command():
    assert {*inspect.signature(learn.train).parameters, "progress"} == set(inspect.signature(stenella.train).parameters)
