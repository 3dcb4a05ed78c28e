import numpy as np
import pandas as pd
import pytest

from stenella.errors import StenellaError
from stenella.pipeline.plan import plan

SQUARE_M = np.array([[0, 0, -50], [500, 0, -50], [500, 500, -50], [0, 500, -50], [250, 250, -10.0]])
WATER = {"sound_speed": 1500, "sound_speed_sigma": 0, "water_depth": 60}


def array_of(tmp_path, positions_m):
    names = [f"<H{number}>" for number in range(len(positions_m))]
    pd.DataFrame(positions_m, columns=list("xyz")).assign(name=names, sigma_m=0).to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_the_map_gives_the_cramer_rao_bound(tmp_path):
    made = plan(array_of(tmp_path, SQUARE_M), tmp_path / "plan", animal_depth=30, timing_ms=0.1, **WATER)
    cell = made.grid.iloc[np.hypot(made.grid["x_m"] - 330, made.grid["y_m"] - 280).argmin()]
    path_m = cell[["x_m", "y_m", "z_m"]].to_numpy(float) - SQUARE_M
    design = np.c_[path_m / np.linalg.norm(path_m, axis=1, keepdims=True), np.ones(5)]
    bound = np.linalg.inv(design.T @ design) * (1500 * 1e-4) ** 2 / 2
    assert cell["sigma_m"] == pytest.approx(np.sqrt(np.linalg.eigvalsh(bound[:2, :2])[1]), rel=0.1)
    assert cell["sigma_z_m"] == pytest.approx(np.sqrt(bound[2, 2]), rel=0.1)
    assert made.self_calibrates
    assert len(pd.read_csv(tmp_path / "plan" / "plan.csv")) == len(made.grid)
    assert "&lt;H0&gt;" in (tmp_path / "plan" / "plan.html").read_text(encoding="utf-8")
    with pytest.raises(StenellaError, match="--overwrite"):
        plan(tmp_path / "a.csv", tmp_path / "plan")


def test_three_hydrophones_give_no_depth_and_cannot_calibrate_themselves(tmp_path):
    made = plan(array_of(tmp_path, SQUARE_M[:3]), detection_range=600, **WATER)
    assert not made.self_calibrates
    assert (made.grid["depth_status"].dropna() == "not resolved").mean() > 0.95
    assert made.grid["sigma_m"][made.grid["hydrophones"] < 3].isna().all()


@pytest.mark.parametrize(
    ("count", "options", "words"),
    [(2, {}, "from 3"), (4, {"animal_depth": 99}, "--animal-depth"), (4, {"timing_ms": 0}, "--timing-ms")],
)
def test_what_cannot_be_planned_is_refused(tmp_path, count, options, words):
    with pytest.raises(StenellaError, match=words):
        plan(array_of(tmp_path, SQUARE_M[:count]), **WATER, **options)
