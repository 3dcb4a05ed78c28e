from datetime import UTC, datetime

import numpy as np
import pytest

from stenella.ecology.daylight import LIGHTS, LocalClock


def lights(day, site):
    """The light in each minute of a day in UTC."""
    return np.array(LIGHTS)[LocalClock(day, site=site).light(60 * np.arange(1440.0) + 30)]


def test_the_light_changes_at_sunrise_and_at_the_end_of_nautical_twilight():
    # On the equator at an equinox the sun climbs a degree every 4 minutes, and is highest at 12:07 on 20 March.
    light = lights(datetime(2024, 3, 20, tzinfo=UTC), (0, 0))

    changes = np.flatnonzero(light[1:] != light[:-1]) + 1
    assert light[changes].tolist() == ["dawn", "day", "dusk", "night"]
    assert changes == pytest.approx(727.4 + 4 * np.array([-102, -90.833, 90.833, 102]), abs=1)


def test_the_arctic_has_no_night_in_june_and_no_day_in_december():
    assert set(lights(datetime(2024, 6, 21, tzinfo=UTC), (78, 15))) == {"day"}
    assert set(lights(datetime(2024, 12, 21, tzinfo=UTC), (72, 15))) == {"night", "dawn", "dusk"}
