import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile

import stenella
from stenella.pages.report import write_report
from stenella.pages.report.page import read_content
from stenella.results.activity import counted
from stenella.results.folder import write_results

expect = pytest.importorskip("playwright.sync_api").expect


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
    expect(page.locator("#sample image")).to_have_count(min(len(results.calls), 12))
    for title in ("Calls over time", "Delays over time", "Duration (s)", "Files", "Settings"):
        expect(page.get_by_role("heading", name=title, exact=True)).to_be_visible()
    assert not re.search("NaN|undefined|null|object ", re.sub('"data:[^"]*"', "", page.locator("main").inner_html()))

    widest = page.locator(".map .axes").text_content()
    page.get_by_label("Zoom in").click()
    assert page.locator(".map .axes").text_content() != widest


def test_the_report_counts_calls_and_not_contours(pod):
    results = pod[1]
    data = read_content(results.report)

    assert data["totals"]["calls"] == len(results.calls) < len(counted(results.whistles))
    assert data["totals"]["calls_placed"] == results.positions["call"].nunique()
    timeline = data["recordings"][0]["timeline"]
    assert sum(map(sum, timeline["calls"].values())) == len(results.calls)
    assert sum(timeline["effort_s"]) == pytest.approx(12, abs=0.01)
    assert {each["whistle"] for each in data["gallery"] if each["kind"] != "machine"} <= set(results.calls["whistle"])


def test_pulsed_calls_are_counted_apart_and_left_out_of_the_whistles_measurements(page, tmp_path):
    start_s = np.arange(5.0)
    whistles = {"recording": ["r"] * 5, "hydrophone": ["1"] * 5, "kind": ["whistle"] * 3 + ["pulsed"] * 2}
    whistles |= {"whistle": np.arange(5) + 1, "call": np.arange(5) + 1, "start_s": start_s, "end_s": start_s + 0.5}
    whistles |= {"low_hz": [5e3] * 5, "high_hz": [9e3] * 5}
    write_results(tmp_path, {"whistles": whistles}, {"recordings": {"r": {"start_time": None, "hydrophones": ["1"]}}})

    report = write_report(tmp_path)

    expect(opened(page, report).locator("header")).to_contain_text(re.compile(r"3\s*whistles\s*2\s*pulsed calls"))
    assert {sum(each["counts"]) for each in read_content(report)["measurements"]} == {3}


def test_the_methods_say_what_was_done_and_cite_it(pod):
    methods = read_content(pod[1].report)["methods"]
    rate_khz = pod[1].files["rate_hz"].iloc[0] / 1000

    for fact in (f"sampled at {rate_khz:g} kHz", "convolutional network", "confidence of 0.65", "re full scale"):
        assert fact in methods["paragraph"]
    cited = set(re.findall(r"(\w+)(?: and [\w-]+| et al\.)? (\d{4})[;)]", methods["paragraph"]))
    assert cited == {re.match(r"(\w+).*?\((\d{4})\)", each).groups() for each in methods["references"]} != set()


def test_every_axis_shows_a_scale_within_its_figure(pod, page):
    opened(page, pod[1].report)
    expect(page.locator("#measurements svg").first).to_be_visible()

    axes = page.evaluate(
        """[...document.querySelectorAll(".axes g:has(> .tick text), [aria-label$='tick label']")].map((axis) => {
            const card = axis.closest(".card").getBoundingClientRect();
            const edge = axis.closest("svg.plot")?.getBoundingClientRect() ?? card;
            const boxes = [...axis.querySelectorAll("text")].map((text) => text.getBoundingClientRect());
            return [boxes.length, boxes.every((box) => box.left >= edge.left - 1 && box.right <= edge.right + 1)];
        })"""
    )

    assert len(axes) > 40
    assert [axis for axis in axes if axis[0] < 2 or not axis[1]] == []


def test_spectrograms_outlast_the_audio(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.random.default_rng(0).normal(0, 0.01, 48_000), 48_000)
    results = stenella.run(tmp_path / "quiet.wav", tmp_path / "out", workers=1)
    before = read_content(results.report)["scene"]["pictures"][0]["image"]
    (tmp_path / "quiet.wav").unlink()

    assert read_content(write_report(results.folder))["scene"]["pictures"][0]["image"] == before


@pytest.fixture(scope="module")
def fifty_files(pod, tmp_path_factory):
    """The pod's audio in 50 short files on 25 nights, under two roots."""
    scene, folder = pod[0], tmp_path_factory.mktemp("private")
    samples, rate_hz = soundfile.read(scene.audio[0])
    roots = [folder / "disk" / "first", folder / "card" / "second"]
    for number in range(50):
        start = datetime(2024, 5, 1, tzinfo=UTC) + timedelta(hours=12 * number)
        path = roots[number // 25] / f"hydrophone_array_{start:%Y%m%dT%H%M%S}Z.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples[: 4 * rate_hz] if number == 0 else samples[number : rate_hz // 10], rate_hz)
    return stenella.run(roots, folder / "results", workers=1, **scene.settings)


def test_a_printed_report_has_every_file_column_and_plot(fifty_files, page, tmp_path):
    if not shutil.which("pdftotext"):
        pytest.skip("the PDF is read with pdftotext, which is not on the PATH")
    data = read_content(fifty_files.report)
    opened(page, fifty_files.report).pdf(path=tmp_path / "report.pdf", format="A4")

    def words(*options):
        command = ["pdftotext", *options, tmp_path / "report.pdf", "-"]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    text = "".join(words("-raw").split())
    assert len(fifty_files.files) == 50
    for table in data["inputs"]:
        headings = [name for name, *cells in zip(table["columns"], *table["rows"], strict=True) if any(cells)]
        cells = ["".join(each) for each in (headings, *table["rows"])]
        assert [each for each in cells if "".join(each.split()) not in text] == []
    titles = page.locator("h3, .panel").all_text_contents()
    assert {"Day by hour", "Delays over time", "Where the animals were"} <= set(titles)
    assert [title for title in titles if "".join(title.split()) not in text] == []
    assert text.count("UTC,from2024") >= 2 + len(data["recordings"][0]["pairs"])  # each plot's time axis

    # A plot that lay under the next section would put words on top of each other.
    for sheet in words("-bbox").split("<page ")[1:]:
        found = re.findall(r'xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">[A-Za-z]{4}', sheet)
        low, high = np.array(found, float).reshape(-1, 2, 2).transpose(1, 0, 2)
        shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low) > 3).all(axis=2)
        assert shared.sum() == len(low)


def test_files_under_two_roots_are_named_without_them_and_fit_a_phone(fifty_files, page):
    page.set_viewport_size({"width": 390, "height": 800})
    opened(page, fifty_files.report)

    assert "private" not in fifty_files.report.read_text(encoding="utf-8").partition("<script>")[0]
    assert page.locator("td.file").first.bounding_box()["height"] < 60  # two lines
    page.wait_for_selector("#measurements svg")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    labels = [each.bounding_box() for each in page.locator("svg.plot .axes > g:first-child .tick text").all()[:2]]
    assert labels[0]["x"] + labels[0]["width"] < labels[1]["x"]  # the spectrogram's clock times do not run together


def test_folders_that_were_given_as_relative_paths_are_left_out_too(tmp_path, monkeypatch):
    (tmp_path / "private" / "card").mkdir(parents=True)
    soundfile.write(tmp_path / "private/card/a.wav", np.random.default_rng(0).normal(0, 0.01, 48_000), 48_000)
    monkeypatch.chdir(tmp_path)

    content = read_content(stenella.run("private/card", "results", workers=1).report)

    assert content["inputs"][0]["rows"][0][0] == "a.wav"
    assert (content["alerts"], "24 kHz" in content["notes"][0]) == ([], True)  # a low rate is no alarm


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

    expect(page.locator("main")).to_contain_text("No calls were found in 2 s")
    expect(page.locator("image")).to_have_count(1)
    expect(page.locator("#inputs")).to_contain_text(name)
    expect(page.locator("h1")).to_have_text("<b>out")
    assert str(tmp_path) not in page.content()  # a page that is mailed keeps its author's folders out


def test_a_silent_recording_is_an_alert(page, tmp_path):
    soundfile.write(tmp_path / "unplugged.wav", np.zeros(96_000), 48_000)

    opened(page, stenella.run(tmp_path / "unplugged.wav", tmp_path / "out", workers=1).report)

    expect(page.locator(".alert").first).to_contain_text("digital silence")


def test_a_name_cannot_end_the_script(page, tmp_path):
    name = "</script><!--<script>alert(1)</script>"
    (tmp_path / "a.csv").write_text(f"recording,start_s,end_s\n{name},1,2\n")
    opened(page, stenella.convert(tmp_path / "a.csv", "csv", tmp_path / "out").report)
    expect(page.locator(".lead")).to_have_text(name)


def test_a_long_run_is_counted_exactly_in_a_small_page(tmp_path):
    count, rng = 120_000, np.random.default_rng(0)
    start_s, names = np.sort(rng.uniform(0, 86_400, count)), {"recording": ["r"] * count, "hydrophone": ["1"] * count}
    names["kind"] = ["whistle"] * count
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

    data = read_content(report)
    assert data["totals"]["calls"] == count // 3
    assert sum(data["recordings"][0]["timeline"]["calls"]["whistle"]) == count // 3
    assert [each["confidence"] for each in data["gallery"]] == pytest.approx(np.linspace(1, 0, 12), abs=0.02)
    assert report.stat().st_size < 700_000  # of which the chart libraries take 500,000


def test_results_plot_themselves(pod):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    results = pod[1]

    figure = results.plot()
    ax = results.plot_spectrogram(0, 12, hydrophone=results.whistles["hydrophone"].iloc[0])

    figure.canvas.draw()
    assert {each.get_ylabel() for each in figure.axes} == {
        "Frequency (kHz)",
        "Calls a minute",
        "Delay (ms)",
        "North (m)",
    }
    assert len(ax.lines) == (results.whistles["hydrophone"] == results.whistles["hydrophone"].iloc[0]).sum()
    with pytest.raises(stenella.StenellaError, match="no hydrophone named"):
        results.plot_spectrogram(hydrophone="nowhere")
    pyplot.close("all")
