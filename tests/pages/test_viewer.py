"""The viewer, driven in a browser."""

import numpy as np
import pandas as pd
import pytest
import soundfile

import stenella
from stenella.results.verdicts import read_verdicts

expect = pytest.importorskip("playwright.sync_api").expect

MIDDLE = """(path) => {
  const point = path.getPointAtLength(path.getTotalLength() / 2).matrixTransform(path.getScreenCTM());
  return [point.x, point.y];
}"""


def settled(page):
    expect(page.locator("#lanes")).to_have_attribute("aria-busy", "false")
    return page.evaluate("state.time_s")


def middle_of(box):
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_zoom_choose_a_call_judge_it_and_restart(results, page):
    located = results.whistles[results.whistles["call"].isin(results.positions["call"])]
    whistle = located.sort_values("snr_db").iloc[-1]
    with stenella.view(results, browser=False) as viewer:
        page.goto(viewer.url)
        start_s, end_s = settled(page)
        page.keyboard.press("+")
        assert settled(page) == pytest.approx([(3 * start_s + end_s) / 4, (start_s + 3 * end_s) / 4])
        page.mouse.move(400, 300)
        page.mouse.wheel(0, 240)
        page.wait_for_function("() => state.time_s[1] - state.time_s[0] > 5")
        page.get_by_role("button", name="All", exact=True).click()
        assert settled(page) == pytest.approx([0, 12])
        expect(page.locator("#lanes .contour")).to_have_count(len(results.whistles))
        pixels = page.evaluate("() => [...lanes.canvas.getContext('2d').getImageData(60, 40, 700, 1).data]")
        assert len(set(pixels)) > 20  # the tiles were painted

        page.keyboard.press("+")
        page.keyboard.press("+")
        page.get_by_label("Go to a time").fill(f"{whistle['start_s']:.2f}")
        page.keyboard.press("Enter")
        settled(page)
        page.mouse.click(*page.locator(f'#lanes [data-whistle="{whistle["whistle"]}"]').evaluate(MIDDLE))
        expect(page.locator("#call h2")).to_have_text(f"Call {whistle['call']}")
        expect(page.locator("#call image")).to_have_count(4)
        expect(page.locator("#call .curve")).to_have_count(4)
        expect(page.locator("#call .hyperbola")).to_have_count(3)
        expect(page.locator("#position")).to_contain_text("East")
        for _ in range(6):
            page.locator("#call").get_by_label("Zoom in").click()
        water, ring = (page.locator(f"#call .{name}").first.bounding_box() for name in ("water", "ring"))
        assert middle_of(ring) == pytest.approx(middle_of(water), abs=2)  # the map zooms towards the call

        page.get_by_label("Speed").select_option("0.25")
        with page.expect_response("**/api/sound*speed=0.25*") as sound:
            page.keyboard.press("Space")
        assert sound.value.ok

        page.keyboard.press("n")
        expect(page.locator("#call .verdict")).to_have_text("Judged: noise")
        page.goto("about:blank")

    with stenella.view(results, browser=False) as viewer:
        page.goto(viewer.url + "#" + f"recording={whistle['recording']}&start=0&end=12")
        settled(page)
        expect(page.locator("#lanes .rejected")).to_have_count(int((results.whistles["call"] == whistle["call"]).sum()))
        expect(page.locator("#progress")).to_contain_text(f"1 of {len(results.calls)} traced calls judged")
        page.goto("about:blank")


def test_a_sample_is_reviewed_with_one_key_each(results, page):
    with stenella.view(results, browser=False) as viewer:
        page.goto(viewer.url)
        settled(page)
        page.keyboard.press("r")
        expect(page.locator("#call h2")).to_contain_text("Call")
        expect(page.locator("#call")).not_to_contain_text("confidence")
        settled(page)
        page.mouse.click(*page.locator("#lanes .chosen").evaluate(MIDDLE))  # a closer look leaves it in the sample
        page.get_by_role("button", name="Y Call").dblclick()
        for key in "nm":
            page.keyboard.press(key)
        for _ in range(3):
            page.keyboard.down("z")  # held, it undoes one step
        page.keyboard.up("z")
        page.keyboard.press("u")
        expect(page.locator("#progress")).to_contain_text("judged, 3 at random")
        page.evaluate("() => queue")
        expect(page.locator("#precision .interval")).to_be_attached()
        page.goto("about:blank")

    assert [each.answer for each in read_verdicts(results.folder)] == ["whistle", "noise", "unsure"]


def test_a_duty_cycle_is_browsed_without_landing_in_its_gaps(page, tmp_path):
    """Three hourly files of 6 s, with two marked sounds in each, and a file with no date."""
    names = [f"buoy_20240501T{hour}0000Z.wav" for hour in (10, 11, 12)]
    (tmp_path / "card").mkdir()
    for seed, name in enumerate([*names, "other.wav"]):
        soundfile.write(tmp_path / "card" / name, np.random.default_rng(seed).normal(0, 0.02, 6 * 32_000), 32_000)
    marks = [(name, start_s, start_s + 0.4, 6000, 9000) for name in names for start_s in (1, 4)]
    pd.DataFrame(marks, columns=["file", "start_s", "end_s", "low_hz", "high_hz"]).to_csv(tmp_path / "marks.csv")
    results = stenella.run(tmp_path / "card", tmp_path / "results", contours=tmp_path / "marks.csv", workers=1)

    with stenella.view(results, browser=False) as viewer:
        page.goto(viewer.url)
        settled(page)
        strip = page.locator("#overview").bounding_box()
        page.mouse.click(strip["x"] + 0.56 * strip["width"], strip["y"] + 15)  # minutes after the second file
        start_s, end_s = settled(page)
        assert start_s < 3604 < end_s

        page.keyboard.press(".")  # the first call in view, though it lies before the middle
        expect(page.locator("#call h2")).to_have_text("Call 4")
        shown = page.locator("#call .note").first.inner_text().split(" · ")[1]
        page.keyboard.press("0")
        page.get_by_label("Go to a time").fill(shown)
        page.keyboard.press("Enter")
        assert np.mean(settled(page)) == pytest.approx(3604, abs=0.1)

        page.keyboard.press("Escape")
        page.get_by_label("Speed").select_option("0.125")
        page.keyboard.press("Space")
        expect(page.locator("#play")).to_have_text("Stop")
        page.get_by_label("Recording", exact=True).select_option(label="other (0 calls)")
        expect(page.locator("#play")).to_have_text("Play", timeout=20_000)  # left alone, it would play for a minute
        page.goto("about:blank")
