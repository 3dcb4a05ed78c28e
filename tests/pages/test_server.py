"""What the viewer answers, and what it does not."""

import http.client
import io
import json
import shutil
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
import soundfile
from PIL import Image

import stenella
from stenella.pages.viewer.review import precision
from stenella.results.activity import counted
from stenella.results.schema import VERDICTS
from stenella.results.verdicts import read_verdicts

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def viewer(results):
    with stenella.view(results, browser=False) as viewer:
        yield viewer


def ask(viewer, path, headers=None, body=None, **query):
    connection = http.client.HTTPConnection(urlsplit(viewer.url).netloc, timeout=60)
    try:
        target = f"{path}?{urlencode(query)}" if query else path
        connection.request("POST" if body else "GET", target, body and json.dumps(body), headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def judge(viewer, whistle, answer, **query):
    return ask(viewer, "/api/verdict", JSON, {"whistle": int(whistle), "answer": answer}, **query)[0]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example:80"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_get_nothing(viewer, results, headers):
    assert ask(viewer, "/api/run")[0] == 200
    assert ask(viewer, "/api/run", headers)[0] == ask(viewer, "/", headers)[0] == 403
    assert ask(viewer, "/api/verdict", JSON | headers, {"whistle": 1, "answer": "noise"})[0] == 403
    assert not (results.folder / VERDICTS).exists()


def test_only_its_own_routes_are_served_on_loopback(viewer, results):
    recording, hydrophone = results.choose()
    assert viewer._server.socket.getsockname()[0] == "127.0.0.1"
    for path in ("/run.json", "/../results/run.json", "/static/../server.py", "/api/verdict", "/api/results"):
        assert ask(viewer, path)[0] == 404
    assert ask(viewer, "/api/verdict", {"Content-Type": "text/plain"}, {"whistle": 1, "answer": "noise"})[0] == 403
    assert ask(viewer, "/api/tile", recording="../scene", hydrophone=hydrophone, level=0, index=0)[0] == 422
    assert ask(viewer, "/api/tile", recording=recording, hydrophone=hydrophone, level=99, index=0)[0] == 400
    assert ask(viewer, "/api/whistles", recording=recording, start_s="nan", end_s=1)[0] == 400
    assert (judge(viewer, 1, "perhaps"), judge(viewer, 10**6, "noise")) == (400, 422)


def test_tiles_come_at_every_zoom_and_sound_at_any_speed(viewer, results):
    names = dict(zip(("recording", "hydrophone"), results.choose(), strict=True))
    for level in (0, 3, 6, 7, 29):
        assert Image.open(io.BytesIO(ask(viewer, "/api/tile", **names, level=level, index=0)[1])).format == "JPEG"
    samples, rate_hz = soundfile.read(io.BytesIO(ask(viewer, "/api/sound", **names, start_s=1, end_s=2, speed=0.25)[1]))
    assert len(samples) / rate_hz == pytest.approx(4, abs=0.01)
    assert 0.1 < np.abs(samples).max() < 0.8


def test_delay_curves_peak_at_the_delays_and_hyperbolas_meet_at_the_position(viewer, results):
    located = counted(results.whistles[results.whistles["call"].isin(results.positions["call"])])
    call = json.loads(ask(viewer, "/api/call", whistle=located.sort_values("snr_db")["whistle"].iloc[-1])[1])

    for lane in call["lanes"]:
        peak_s = lane["curve"]["lag_s"][np.argmax(lane["curve"]["score"])]
        assert peak_s == pytest.approx(lane["delay_s"], abs=0.04)  # an echo may be the stronger
    position = max(call["map"]["positions"], key=lambda each: each["weight"])
    for curve in call["map"]["curves"]:
        steps = np.linspace(0, len(curve["x_m"]) - 1, 50_000)
        x_m, y_m = (np.interp(steps, np.arange(len(curve[name])), curve[name]) for name in ("x_m", "y_m"))
        assert np.hypot(x_m - position["x_m"], y_m - position["y_m"]).min() < 5


def test_verdicts_follow_their_sounds_through_an_overwrite(pod, viewer, results):
    scene, loudest = pod[0], counted(results.whistles).sort_values("snr_db").drop_duplicates("call", keep="last")[-2:]
    stamp = json.loads(ask(viewer, "/api/run")[1])["stamp"]
    for whistle, answer in zip(loudest["whistle"], ("whistle", "machine"), strict=True):
        assert judge(viewer, whistle, answer, stamp=stamp) == 200

    again = stenella.run(scene.audio, results.folder, workers=1, overwrite=True, band=(2000, 40_000))  # and no array

    found = again.verdicts.merge(again.whistles, on=["whistle", "verdict"])
    assert found["verdict"].tolist() == ["whistle", "machine"]
    assert found["start_s"].tolist() == pytest.approx(loudest["start_s"].tolist(), abs=0.1)
    assert judge(viewer, 1, "noise", stamp=stamp) == 409  # the open page's numbers are stale
    verdict = read_verdicts(results.folder)[0]
    assert verdict.path == scene.audio[0]
    assert verdict.contour.start_s == pytest.approx(loudest["file_offset_s"].iloc[0])


def test_a_line_cut_short_loses_no_other_verdict_and_a_newer_format_is_refused(viewer, results):
    path = results.folder / VERDICTS
    first, second = results.calls["whistle"][:2]
    judge(viewer, first, "noise")
    path.write_bytes(path.read_bytes() + b'{"format":1,"ans')
    judge(viewer, second, "unsure")
    judge(viewer, second, "whistle")
    assert [each.answer for each in read_verdicts(results.folder)] == ["noise", "whistle"]
    viewer.close()
    path.write_text('{"format":3}\n')
    with pytest.raises(stenella.StenellaError, match="newer"):
        read_verdicts(results.folder)


def test_missing_audio_is_named(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).normal(0, 0.01, 48_000), 48_000)
    results = stenella.run(tmp_path / "a.wav", tmp_path / "results", workers=1)
    shutil.move(tmp_path / "a.wav", tmp_path / "b.wav")
    with stenella.view(results, browser=False) as viewer:
        status, message = ask(viewer, "/api/tile", recording=results.choose()[0], hydrophone=1, level=0, index=0)
    assert (status, b"a.wav has been moved" in message) == (422, True)


def test_precision_weighs_each_stratum_by_its_size_and_picked_verdicts_only_for_themselves():
    sizes, drawn, drawn_real, picked_false = np.array([[100, 900], [10, 10], [5, 10], [0, 90]])
    everything, surest = precision(sizes, drawn + picked_false, drawn_real, drawn, drawn_real)
    assert (everything["precision"], surest["precision"]) == pytest.approx([(50 + 810) / 1000, 810 / 900])
    nothing_drawn = precision(sizes, *np.zeros((4, 2), int))[0]
    assert np.isnan(nothing_drawn["precision"])


def test_the_precision_interval_holds_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    sizes, drawn, held = np.array([300, 500, 2000]), np.full(3, 20), []
    for _ in range(100):
        real = rng.binomial(sizes, rng.beta([2, 4, 8], 2))
        seen = rng.hypergeometric(real, sizes - real, drawn)
        point = precision(sizes, drawn, seen, drawn, seen)[0]
        held.append(point["low"] <= real.sum() / sizes.sum() <= point["high"])
    assert 0.89 <= np.mean(held) < 1


def test_calls_that_have_only_delays_are_reached_in_a_folder_from_locate(pod, tmp_path):
    located = stenella.locate(pod[1].folder / "delays.csv", output=tmp_path / "located", array=pod[0].settings["array"])
    with stenella.view(located, browser=False) as viewer:
        (recording,) = json.loads(ask(viewer, "/api/run")[1])["recordings"]
        where, reached = {"recording": recording["name"], "time_s": 0, "later": True}, [0]
        while call := json.loads(ask(viewer, "/api/neighbour", **where, call=reached[-1])[1])["call"]:
            reached.append(call)
        described = json.loads(ask(viewer, "/api/call", call=located.positions["call"].iloc[0])[1])
    assert sorted(reached[1:]) == located.calls["call"].tolist()
    assert recording["calls"] == located.counts()["calls"]
    assert described["map"]["positions"]
