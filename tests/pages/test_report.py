import json
import re

import numpy as np
import pytest
import soundfile

import stenella
from stenella.pages.report import write_report
from stenella.results.activity import counted
from stenella.results.folder import write_results

expect = pytest.importorskip("playwright.sync_api").expect


def summary(report):
    return json.loads(re.search(r'id="summary">(.*?)</script>', report.read_text(encoding="utf-8"))[1])


def opened(page, report):
    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.locator("#paragraph")).to_contain_text("stenella")
    return page


def test_the_report_opens_offline_with_every_part(pod, page):
    results = pod[1]
    opened(page, results.report)

    expect(page.locator(".map .position")).to_have_count(len(results.positions))
    expect(page.locator(".map .hydrophone")).to_have_count(4)
    expect(page.locator(".scene image")).to_have_count(4)
    expect(page.locator("#sample image")).to_have_count(min(len(counted(results.whistles)), 12))
    for title in ("Whistles over time", "By hour of day", "Delays over time", "Duration (s)", "Files", "Settings"):
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
    assert not re.search("NaN|undefined|null", re.sub('"data:[^"]*"', "", page.locator("main").inner_html()))

    widest = page.locator(".map .axes").text_content()
    page.get_by_label("Zoom in").click()
    assert page.locator(".map .axes").text_content() != widest


def test_the_summary_counts_what_the_tables_hold(pod):
    results = pod[1]
    data, whistles = summary(results.report), counted(results.whistles)

    assert data["totals"]["whistles"] == len(whistles) > 0
    assert data["totals"]["calls"] == whistles["call"].nunique()
    assert data["totals"]["located"] == results.positions["call"].nunique()
    assert data["hours"]["effort_s"][11:13] == pytest.approx([4 * 5, 4 * 7])  # the scene starts 5 s before noon
    assert data["hours"]["whistles"][11] == (whistles["start_s"] < 5).sum()


def test_an_ellipse_is_drawn_along_its_correlation(page, tmp_path):
    position = {"call": [1], "x_m": [0], "y_m": [0], "sigma_x_m": [10], "sigma_y_m": [10], "corr_xy": [0.6]}
    hydrophones = {"recording": ["r"] * 2, "hydrophone": ["a", "b"], "x_m": [-100, 100], "y_m": [0, 0]}
    write_results(tmp_path, {"positions": position, "hydrophones": hydrophones}, {"command": "locate"})

    ellipse = opened(page, write_report(tmp_path)).locator(".map ellipse")

    long, short = (float(ellipse.get_attribute(name)) for name in ("rx", "ry"))
    west, east = (marker.bounding_box()["x"] for marker in page.locator(".map .marker").all())
    assert long / (east - west) * 200 == pytest.approx(2.448 * np.sqrt(160), rel=0.02)  # the variances are 160 and 40
    assert long / short == pytest.approx(2, rel=0.02)
    assert ellipse.get_attribute("transform").startswith("rotate(-45")  # north-east, as the page's y runs down


def test_a_run_that_found_nothing_says_what_it_heard_and_what_failed(page, tmp_path):
    (tmp_path / "audio").mkdir()
    soundfile.write(tmp_path / "audio/quiet.wav", np.random.default_rng(0).normal(0, 0.01, 96_000), 48_000)
    name = "<img src=x onerror=alert(1)>.wav"
    (tmp_path / "audio" / name).write_text("not audio")

    opened(page, stenella.run(tmp_path / "audio", tmp_path / "<b>out", workers=1).report)

    expect(page.locator("main")).to_contain_text("No whistles were found in 2 s")
    expect(page.locator("image")).to_have_count(1)
    expect(page.locator("#inputs")).to_contain_text(name)
    expect(page.locator("h1")).to_have_text("<b>out")
    assert str(tmp_path) not in page.content()  # a page that is mailed keeps its author's folders out


def test_a_name_cannot_end_the_script(page, tmp_path):
    name = "</script><!--<script>alert(1)</script>"
    (tmp_path / "a.csv").write_text(f"recording,start_s,end_s\n{name},1,2\n")
    opened(page, stenella.convert(tmp_path / "a.csv", "csv", tmp_path / "out").report)
    expect(page.locator(".lead")).to_have_text(name)


def test_a_long_run_is_counted_exactly_in_a_small_page(tmp_path):
    count, rng = 120_000, np.random.default_rng(0)
    start_s, names = np.sort(rng.uniform(0, 86_400, count)), {"recording": ["r"] * count, "hydrophone": ["1"] * count}
    whistles = names | {"whistle": np.arange(count) + 1, "call": np.arange(count) // 3, "start_s": start_s}
    whistles |= {
        "end_s": start_s + 0.5,
        "confidence": rng.random(count),
        "low_hz": start_s * 0 + 5e3,
        "high_hz": start_s * 0 + 9e3,
    }
    recordings = {"r": {"start_time": None, "hydrophones": ["1"]}}
    write_results(tmp_path, {"whistles": whistles}, {"recordings": recordings})

    report = write_report(tmp_path)

    data = summary(report)
    assert (data["totals"]["whistles"], data["totals"]["calls"]) == (count, count // 3)
    assert sum(data["recordings"][0]["timeline"]["whistles"]) == count
    assert [each["confidence"] for each in data["gallery"]] == pytest.approx(np.linspace(1, 0, 12), abs=0.02)
    assert report.stat().st_size < 200_000


def test_results_plot_themselves(pod):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    results = pod[1]

    figure = results.plot()
    ax = results.plot_spectrogram(0, 12, hydrophone=results.whistles["hydrophone"].iloc[0])

    figure.canvas.draw()
    assert {each.get_ylabel() for each in figure.axes} == {
        "Frequency (kHz)",
        "Whistles a minute",
        "Delay (ms)",
        "North (m)",
    }
    assert len(ax.lines) == (results.whistles["hydrophone"] == results.whistles["hydrophone"].iloc[0]).sum()
    with pytest.raises(stenella.StenellaError, match="no hydrophone named"):
        results.plot_spectrogram(hydrophone="nowhere")
    pyplot.close("all")
