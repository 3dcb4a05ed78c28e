import sys
from types import SimpleNamespace

import pytest

from stenella import StenellaError
from stenella.recordings.streams import sound_card

APIS = ("MME", "Windows DirectSound", "Windows WASAPI", "Windows WDM-KS")
CARDS = [("Line (UltraLite mk5)", api) for api in range(4)] + [("Line (Scarlett 2i2)", api) for api in (0, 2)]


@pytest.fixture
def opened(monkeypatch):
    """Devices as Windows lists them. WASAPI opens only at the rate of Windows' mixer."""
    opened = []

    def stream(rate_hz, device, **_):
        if CARDS[device][1] == 2 and rate_hz != 48_000:
            raise RuntimeError("Invalid sample rate")
        opened.append(device)
        return SimpleNamespace(samplerate=rate_hz)

    devices = [
        {"index": at, "name": name, "hostapi": api, "max_input_channels": 2} for at, (name, api) in enumerate(CARDS)
    ]
    library = SimpleNamespace(
        RawInputStream=stream,
        PortAudioError=RuntimeError,
        query_devices=lambda: devices,
        query_hostapis=lambda api: {"name": APIS[api]},
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return opened


@pytest.mark.parametrize(
    ("name", "rate_hz", "number"), [("ultralite", 48_000, 2), ("UltraLite", 96_000, 3), ("Scarlett MME", 96_000, 4)]
)
def test_a_card_listed_under_each_host_api_opens_by_one_that_does_not_resample(opened, name, rate_hz, number):
    sound_card(name, rate_hz, 2)
    assert opened == [number]


@pytest.mark.parametrize(
    ("name", "cause"), [("Line", "several inputs"), ("Zoom", "no input"), ("Scarlett", "sample rate")]
)
def test_a_card_that_cannot_be_chosen_is_refused_with_the_inputs(opened, name, cause):
    with pytest.raises(StenellaError, match=rf"{cause}.*5 \(Line \(Scarlett 2i2\), Windows WASAPI"):
        sound_card(name, 96_000, 2)
