import json

import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella import Contour, StenellaError
from stenella import simulation as sim
from stenella.results.verdicts import ReviewLog, Verdict
from stenella.whistles import learned

onnx = pytest.importorskip("onnx")
pytest.importorskip("torch")

RATE = 48_000


def squeak(start_s):
    """A site's own noise, such as a mooring's, which the shipped tracer takes for a whistle."""
    share = np.linspace(0, 1, 150)
    return Contour(start_s + 0.3 * share, 17_000 + 900 * np.sin(3 * share))


@pytest.fixture
def site(tmp_path):
    """32 s with a whistle and a squeak in every 4 s, and a verdict on each."""
    rng = np.random.default_rng(0)
    samples = sim.coloured_noise(rng, 32 * RATE)
    soundfile.write(tmp_path / "noise.wav", samples[: 3 * RATE] / 10, RATE, "FLOAT")
    shapes = [sim.random_contour(rng, shape="arch", duration_s=(0.5, 0.7), band_hz=(6000, 13_000)) for _ in range(8)]
    whistles = [sim.scale_contour(shape, start_s=4 * number + 1) for number, shape in enumerate(shapes)]
    (tmp_path / "reviewed").mkdir()
    log = ReviewLog(tmp_path / "reviewed")
    for answer, contours in (("whistle", whistles), ("noise", [squeak(4 * number + 3) for number in range(8)])):
        for contour in contours:
            sound = sim.sound_of(sim.make_voice(contour, rng, fading_db=2), RATE)
            sim.mix_in(samples, *sound, sim.gain_for_snr(samples, RATE, contour, 14))
            log.commit(
                "verdict", {log.last_number + 1: Verdict(answer, contour, tmp_path / "bay.wav", 1, "", False, "")}
            )
    soundfile.write(tmp_path / "bay.wav", samples, RATE, "FLOAT")
    soundfile.write(tmp_path / "first.wav", samples[: 2 * RATE], RATE, "FLOAT")
    first = {"whistle": 1, "time_s": whistles[0].time_s, "freq_hz": whistles[0].freq_hz}
    pd.DataFrame(first).to_csv(tmp_path / "first.csv")


def weights_of(path):
    return np.concatenate([onnx.numpy_helper.to_array(each).ravel() for each in onnx.load(path).graph.initializer])


def test_fine_tuning_changes_every_network(site, tmp_path):
    recipe = stenella.train(
        "tracer",
        tmp_path / "mine",
        noise=[tmp_path / "noise.wav"],
        annotations=[tmp_path / "first.csv", tmp_path / "reviewed"],
        audio=[tmp_path / "first.wav"],
        steps=2,
        examples=12,
        device="cpu",
    )

    assert recipe["scores"]["held-back answers"] == 4
    for name in (*learned.MODELS, learned.GROUPS):
        assert not np.array_equal(weights_of(tmp_path / "mine" / name), weights_of(learned.SHIPPED / name))
    assert json.loads((tmp_path / "mine" / "judge.json").read_text())["annotations"] == ["first.csv", "reviewed"]


def test_verdicts_alone_teach_the_last_two_networks_a_sites_own_noise(site, tmp_path):
    recipe = stenella.train("tracer", tmp_path / "mine", annotations=tmp_path / "reviewed", examples=60, device="cpu")

    assert recipe["scores"] == {"held-back answers": 4, "right before": 2, "right after": 4}
    mine, shipped = (
        {name: (each / name).read_bytes() for name in learned.NETWORKS} for each in (tmp_path / "mine", learned.SHIPPED)
    )
    assert {name for name in mine if mine[name] != shipped[name]} == {learned.JUDGE, learned.GROUPS}


def test_annotations_without_their_audio_are_refused(site, tmp_path):
    with pytest.raises(StenellaError, match="--audio"):
        stenella.train("tracer", tmp_path / "mine", annotations=[tmp_path / "first.csv"])
