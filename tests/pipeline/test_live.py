import io
import os
import signal
import subprocess
import sys
import threading
import time
import types

import numpy as np
import pytest

import stenella
from stenella import StenellaError
from stenella.recordings import capture


class Trickle(io.RawIOBase):
    """Gives bytes in reads that split frames, and calls whatever else it is given when it comes to it."""

    def __init__(self, *parts):
        self._reads = (read for part in parts for read in self._split(part))

    @staticmethod
    def _split(part):
        if callable(part):
            part()
        else:
            yield from (part[at : at + 50_001] for at in range(0, len(part), 50_001))

    def read(self, size):
        return next(self._reads, b"")


def test_piped_samples_give_the_tables_of_their_file(deployment, tmp_path, monkeypatch, assert_same):
    monkeypatch.setattr(capture, "_FILE_S", 47)
    calls, seam_passed = [], threading.Event()
    raw = deployment.samples.tobytes()

    def on_call(call):
        calls.append(call)
        if call.start_s > 70:
            seam_passed.set()

    source = Trickle(raw[: len(raw) * 2 // 3], lambda: seam_passed.wait(300), raw[len(raw) * 2 // 3 :])
    results = stenella.live(tmp_path, source, rate_hz=32_000, stall_s=600, on_call=on_call)

    assert_same(results, deployment.results, but=assert_same.of_files)
    shown_s = sorted(call.start_s for call in calls if call.end_s - call.start_s > 0.2)  # noise may add a brief scrap
    np.testing.assert_allclose(shown_s, [start_s for start_s, _ in deployment.whistles], atol=0.05)
    assert len(stenella.info(tmp_path / "audio").query("gap_s == 0")) == 2


def test_positions_are_shown_before_the_stream_ends(star, tmp_path, assert_same):
    scene, from_file = star
    calls, placed, waited = [], threading.Event(), []

    def on_call(call):
        calls.append(call)
        if call.place_m:
            placed.set()

    source = Trickle(
        scene.audio[0].read_bytes(), lambda: waited.append(placed.wait(300))
    )  # its WAV header says the rest
    results = stenella.live(tmp_path, source, stall_s=600, keep_audio=False, on_call=on_call, **scene.settings)

    assert waited == [True]
    place_m = next(call.place_m for call in calls if call.place_m)  # the two animals are 1 km apart
    assert np.linalg.norm(results.positions[["x_m", "y_m"]].to_numpy() - place_m[:2], axis=1).min() < 30
    assert_same(results, from_file, but=assert_same.of_files)
    assert not list(tmp_path.glob("audio/*"))


def test_a_stall_is_a_gap(deployment, tmp_path):
    raw, notices = deployment.samples[:128_000].tobytes(), []
    source = Trickle(raw, lambda: time.sleep(2.5), raw)

    results = stenella.live(tmp_path, source, rate_hz=32_000, stall_s=1.5, on_notice=notices.append)

    (_, first_end_s), (start_s, end_s) = results.effort[["start_s", "end_s"]].to_numpy()
    assert (first_end_s, end_s - start_s) == (4, pytest.approx(4))
    assert start_s > 5.5
    assert any("stalled at 4.0 s" in notice for notice in notices)


def test_it_says_when_it_is_behind(deployment, tmp_path):
    notices, warned = [], threading.Event()

    def on_notice(notice):
        notices.append(notice)
        if "Listening" in notice:
            sent.wait(300)
        if "behind" in notice:
            warned.set()

    sent = threading.Event()
    source = Trickle(deployment.samples[:640_000].tobytes(), sent.set, lambda: warned.wait(300))
    stenella.live(tmp_path, source, rate_hz=32_000, stall_s=600, on_notice=on_notice)
    assert "The analysis is 20 s behind" in notices[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_loses_nothing(deployment, tmp_path):
    command = [sys.executable, "-m", "stenella", "live", "-o", tmp_path, "--rate", "32000", "--stall", "600"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(deployment.samples[:672_000].tobytes())
        process.stdin.flush()
        shown = process.stdout.readline()
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(300) == 0

    results = stenella.load(tmp_path)
    assert b"kHz" in shown
    assert results.effort["end_s"].tolist() == [21]
    assert len(results.whistles) == 2


def test_a_sound_cards_overflow_is_a_gap_and_its_failure_keeps_the_results(deployment, tmp_path, monkeypatch):
    as_24_bits = (deployment.samples[:128_000].astype("<i4") << 16).view("u1").reshape(-1, 4)[:, 1:]

    class Card(io.BytesIO):
        samplerate = 32_000

        def __init__(self, rate_hz, **options):
            assert (options["dtype"], options["device"]) == ("int24", 3)
            super().__init__(as_24_bits.tobytes())

        def read(self, frames):
            overflowed = self.tell() == 3 * 32_000
            if not (samples := super().read(3 * frames)):
                raise RuntimeError("unplugged")
            return samples, overflowed

    monkeypatch.setitem(
        sys.modules,
        "sounddevice",
        types.SimpleNamespace(RawInputStream=Card, PortAudioError=RuntimeError, query_devices=list),
    )
    results = stenella.live(tmp_path, device="3", stall_s=600)

    assert (results.effort["end_s"] - results.effort["start_s"]).round(3).tolist() == [1, 3]
    assert len(results.whistles) == 1
    assert "unplugged" in results.run["problems"][0]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", {"rate_hz": 48_000}, "No samples"),
        (bytes(999), {}, "Give --rate"),
        (b"fLaC" + bytes(999), {"rate_hz": 48_000}, "Decode it first"),
        (bytes(999), {"rate_hz": 2000}, "nothing above 1000 Hz"),
        (bytes(999), {"rate_hz": 48_000, "channels": 0}, "limits are 1 and 256"),
        (bytes(999), {"rate_hz": 48_000, "sample_format": "mp3"}, "choose from u8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_stream_that_cannot_be_used_is_refused(tmp_path, content, options, cause):
    with pytest.raises(StenellaError, match=cause):
        stenella.live(tmp_path / "out", io.BytesIO(content), **options)
    assert not list(tmp_path.rglob("*.*"))
