import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella import StenellaError
from stenella import simulation as sim
from stenella.ecology.species import read_model
from stenella.ecology.species_model import features_of
from stenella.ecology.species_training import read_encounters
from stenella.whistles import measure

REPERTOIRES = {
    "sweeper": {"shape": "sweep", "band_hz": (11_000, 20_000), "duration_s": (0.2, 0.5)},
    "looper": {"shape": "loops", "band_hz": (5000, 12_000), "duration_s": (0.5, 1.0)},
}


def school(rng, count, **repertoire):
    return [sim.scale_contour(sim.random_contour(rng, **repertoire), start_s=1.2 * at + 0.1) for at in range(count)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("species"), np.random.default_rng(0)
    for name, repertoire in REPERTOIRES.items():
        (folder / name).mkdir()
        for recording in range(3):
            rows = [
                pd.DataFrame({"whistle": number, "time_s": each.time_s[::4], "freq_hz": each.freq_hz[::4]})
                for number, each in enumerate(school(rng, 40, **repertoire))
            ]
            pd.concat(rows).to_csv(folder / name / f"{recording}.csv", index=False)
    path = folder / "model.json"
    return path, stenella.train("species", path, contours=[folder / name for name in REPERTOIRES])


def test_recordings_held_apart_are_named(trained):
    assert trained[1]["scores"]["sweeper encounters"] == "3 sweeper"
    assert trained[1]["scores"]["looper encounters"] == "3 looper"


def test_a_stranger_is_unknown(trained):
    strangers = features_of(measure(school(np.random.default_rng(1), 40, shape="flat", band_hz=(6000, 20_000))))
    assert read_model(trained[0]).name(strangers.mean(axis=0, keepdims=True), 40)[0] == ["unknown"]


def test_run_names_whistles_and_their_encounter(trained, tmp_path):
    rng = np.random.default_rng(2)
    samples = rng.standard_normal(10 * 48_000).astype(np.float32)
    for contour in school(rng, 8, **REPERTOIRES["looper"]):
        sim.mix_in(samples, *sim.sound_of(sim.make_voice(contour, rng, fading_db=2), 48_000))
    soundfile.write(tmp_path / "school.wav", samples / 10, 48_000)

    stenella.run(tmp_path / "school.wav", tmp_path / "out", species=trained[0])

    assert list(pd.read_csv(tmp_path / "out" / "encounters.csv")["species"]) == ["looper"]
    assert (pd.read_csv(tmp_path / "out" / "species.csv")["species"] == "looper").mean() > 0.7


def test_one_species_and_a_wrong_file_are_refused(trained, tmp_path):
    with pytest.raises(StenellaError, match="two species"):
        stenella.train("species", tmp_path / "one.json", contours=[trained[0].parent / "looper"])
    with pytest.raises(StenellaError, match="not a species model"):
        read_model(trained[0].parent / "looper" / "0.csv")


def test_harmonics_are_not_learned_from_and_files_minutes_apart_are_one_encounter(tmp_path):
    rng = np.random.default_rng(3)
    for time in ("20240501T060000", "20240501T060500", "20240501T090000"):
        whistles = school(rng, 5, **REPERTOIRES["looper"])
        rows = [
            pd.DataFrame({"whistle": number, "time_s": each.time_s, "freq_hz": each.freq_hz})
            for number, each in enumerate([*whistles, sim.scale_contour(whistles[0], higher=2)])
        ]
        pd.concat(rows).to_csv(tmp_path / f"bay_{time}.csv", index=False)
    (encounters,) = read_encounters([tmp_path]).values()
    assert list(map(len, encounters)) == [10, 5]
