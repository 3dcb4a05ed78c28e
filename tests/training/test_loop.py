import numpy as np
import pytest

from stenella import StenellaError

torch = pytest.importorskip("torch")
loop = pytest.importorskip("stenella.training.loop")


def run(output, **options):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 1))

    def loss(rng, device):
        inputs = torch.from_numpy(rng.standard_normal((16, 3), np.float32)).to(device)
        return (model(inputs)[:, 0] - inputs.sum(dim=1)).square().mean()

    budget = loop.fit(model, loss, output, **{"steps": 60, "learning_rate": 0.05, "device": "cpu"} | options)
    return model, budget


def stop_halfway(done, total, loss):
    if done == 30:
        raise KeyboardInterrupt


def test_it_learns_and_reports_every_step(tmp_path):
    seen = []

    model, budget = run(tmp_path / "sum.onnx", progress=lambda *report: seen.append(report))

    assert model(torch.ones(1, 3)).item() == pytest.approx(3, abs=0.3)
    assert [report[:2] for report in seen] == [(step, 60) for step in range(1, 61)]
    assert budget["loss"] == seen[-1][2]


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "broken.onnx", progress=stop_halfway)
    seen = []

    resumed, _ = run(tmp_path / "broken.onnx", resume=True, progress=lambda done, *_: seen.append(done))

    assert seen[0] == 31
    torch.testing.assert_close(resumed.state_dict(), run(tmp_path / "whole.onnx")[0].state_dict(), rtol=0, atol=0)


def test_resuming_with_other_settings_is_refused(tmp_path):
    run(tmp_path / "sum.onnx", settings={"bins": 251})

    with pytest.raises(StenellaError, match="bins = 251"):
        run(tmp_path / "sum.onnx", settings={"bins": 51}, resume=True)


def test_a_damaged_checkpoint_is_refused(tmp_path):
    (tmp_path / "sum.checkpoint").write_text("half")

    with pytest.raises(StenellaError, match="not a checkpoint"):
        run(tmp_path / "sum.onnx", resume=True)


def test_divergence_stops_the_run(tmp_path):
    with pytest.raises(StenellaError, match="diverged"):
        run(tmp_path / "sum.onnx", learning_rate=1e30)


def test_an_absent_device_is_named():
    with pytest.raises(StenellaError, match="no device 'abacus'"):
        loop.pick_device("abacus")
