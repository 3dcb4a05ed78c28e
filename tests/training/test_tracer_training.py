import json

import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella import StenellaError
from stenella import simulation as sim
from stenella.results.verdicts import Verdict, save_verdict
from stenella.whistles.matching import score_contours

pytest.importorskip("torch")


@pytest.fixture
def recording(tmp_path):
    rng = np.random.default_rng(0)
    samples, truth = sim.sea_noise(rng, 144_000, 48_000), sim.random_contour(rng, shape="arch", duration_s=(0.6, 0.7))
    soundfile.write(tmp_path / "noise.wav", samples / np.abs(samples).max(), 48_000, "FLOAT")
    truth = sim.scale_contour(truth, start_s=1)
    sound = sim.sound_of(sim.make_voice(truth, rng, fading_db=2), 48_000)
    sim.mix_in(samples, *sound, sim.gain_for_snr(samples, 48_000, truth, 20))
    soundfile.write(tmp_path / "bay.wav", samples, 48_000, "FLOAT")
    pd.DataFrame({"whistle": 1, "time_s": truth.time_s, "freq_hz": truth.freq_hz}).to_csv(tmp_path / "bay.csv")
    return samples, truth


def test_fine_tuning_on_noise_annotations_and_verdicts_gives_a_working_tracer(recording, tmp_path):
    samples, truth = recording
    (tmp_path / "reviewed").mkdir()
    save_verdict(tmp_path / "reviewed", Verdict("whistle", truth, tmp_path / "bay.wav", 1, "", False, ""))

    stenella.train(
        "tracer",
        tmp_path / "mine",
        start_from="tracer",
        noise=[tmp_path / "noise.wav"],
        annotations=[tmp_path / "bay.csv", tmp_path / "reviewed"],
        audio=[tmp_path / "bay.wav"],
        steps=2,
        examples=16,
        device="cpu",
    )

    assert score_contours(stenella.trace(samples, 48_000, model=tmp_path / "mine"), [truth]).found == [True]
    assert json.loads((tmp_path / "mine" / "judge.json").read_text())["annotations"] == ["bay.csv", "reviewed"]


def test_annotations_without_their_audio_are_refused(recording, tmp_path):
    with pytest.raises(StenellaError, match="--audio"):
        stenella.train("tracer", tmp_path / "mine", annotations=[tmp_path / "bay.csv"])
