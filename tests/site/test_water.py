import pytest

from stenella.errors import StenellaError
from stenella.site.water import read_profile


@pytest.mark.parametrize(
    "header", ["Pressure (dbar),Temperature (°C),Salinity (PSU)", "prDM,t090C,sal00", "PRES,TEMP,PSAL"]
)
def test_a_cast_may_give_pressure_in_place_of_depth(tmp_path, header):
    (tmp_path / "cast.csv").write_text(f"{header}\n0,10,35\n1000,10,35\n", encoding="utf-8")

    depth_m, speed_m_s = read_profile(tmp_path / "cast.csv")

    # UNESCO's formulas give 989.5 m at 45°, and 1489.8 and 1506.3 m/s.
    assert depth_m == pytest.approx([0, 989.5], abs=0.2)
    assert speed_m_s == pytest.approx([1489.8, 1506.3], abs=0.3)


def test_a_pressure_in_another_unit_is_refused(tmp_path):
    (tmp_path / "cast.csv").write_text("Pressure (psi),speed\n15,1500\n")
    with pytest.raises(StenellaError, match="decibars"):
        read_profile(tmp_path / "cast.csv")
