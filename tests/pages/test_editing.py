"""Verdicts and edits, from the viewer's routes to the tables, on a recording whose contours are given by hand."""

import json
import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import stenella
from stenella import StenellaError
from stenella.pages.viewer.app import App
from stenella.pages.viewer.saving import Saver
from stenella.pipeline.review import save_review
from stenella.results.review_stretches import annotated_stretches
from stenella.results.verdicts import read_verdicts

RATE_HZ = 48_000
# Straight sweeps: start_s, end_s, start_hz, end_hz.
WHOLE, HARMONIC, BROKEN, MISSED = (
    (0.5, 1.1, 6000, 9000),
    (0.5, 1.1, 12_000, 18_000),
    (2, 2.8, 14_000, 8000),
    (4, 4.5, 7000, 12_000),
)
FALSE = (3.2, 3.5, 5000, 5600)
GIVEN = [WHOLE, (2, 2.35, 14_000, 11_375), (2.45, 2.8, 10_625, 8000), FALSE]

ON_SCREEN = """([time_s, freq_hz]) => {
  const { plot } = lanes.at({ clientX: 0, clientY: 0 });
  const { left, top } = lanes.host.getBoundingClientRect();
  return [left + LANE_MARGIN.left + plot.x(time_s), top + plot.top + plot.y(freq_hz)];
}"""


def run(audio, folder, **options):
    """Each given contour stays a call of its own, so that the broken whistle is there for a person to join."""
    with mock.patch("stenella.exchange.imported.link_harmonics", lambda contours, _: contours):
        return stenella.run(audio, folder, contours=audio.with_suffix(".csv"), workers=1, **options)


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    audio = tmp_path_factory.mktemp("sweeps") / "sweeps.wav"
    samples = np.random.default_rng(0).normal(0, 0.02, 6 * RATE_HZ)
    for start_s, end_s, start_hz, end_hz in (WHOLE, HARMONIC, BROKEN, MISSED):
        freq_hz = np.linspace(start_hz, end_hz, round((end_s - start_s) * RATE_HZ))
        samples[round(start_s * RATE_HZ) :][: len(freq_hz)] += 0.03 * np.sin(2 * np.pi * freq_hz.cumsum() / RATE_HZ)
    soundfile.write(audio, samples, RATE_HZ)
    points = [(number, each[end], each[2 + end]) for number, each in enumerate(GIVEN) for end in (0, 1)]
    pd.DataFrame(points, columns=["whistle", "time_s", "freq_hz"]).to_csv(audio.with_suffix(".csv"), index=False)
    return audio, run(audio, audio.parent / "results").folder


@pytest.fixture
def folder(sweeps, tmp_path):
    return shutil.copytree(sweeps[1], tmp_path / "results")


class Unhurried(Saver):
    """Leaves the tables alone, as a viewer that was killed does."""

    def request(self):
        pass


def opened(folder):
    return App(Unhurried(folder, save_review))


def at(app, time_s):
    """The lowest contour that sounds at a moment."""
    return min(app.whistles("sweeps", time_s, time_s)["whistles"], key=lambda each: each["low_hz"])["whistle"]


def box_the_missed_one(app):
    return app.box("sweeps", "1", (3.9, 4.6), (6000, 13_000))["chosen"]


def add_the_harmonic(app):
    return app.join(app.box("sweeps", "1", (0.45, 1.15), (11_000, 19_000))["chosen"], at(app, 0.6))["chosen"]


def spans(folder):
    calls = stenella.load(folder).calls
    return sorted(
        calls[~calls["verdict"].isin(["noise", "machine"])][["start_s", "end_s"]].round(1).to_numpy().tolist()
    )


def test_a_rejected_call_leaves_the_counts_the_report_and_the_exports(folder, tmp_path):
    before, app = stenella.load(folder).counts()["calls"], opened(folder)
    report, contours = (folder / "report.html").read_bytes(), (folder / "contours.csv").stat().st_mtime_ns
    app.verdict(at(app, 3.3), "noise")
    assert stenella.load(folder).counts()["calls"] == before - 1  # though the tables on the disk are behind

    save_review(folder)

    assert pd.read_csv(folder / "calls.csv").dropna(subset="verdict")["start_s"].round(1).tolist() == [3.2]
    assert json.loads((folder / "run.json").read_text())["counts"]["calls"] == before - 1
    assert (folder / "report.html").read_bytes() != report
    assert (folder / "contours.csv").stat().st_mtime_ns == contours
    assert len(stenella.convert(folder, "rocca", tmp_path / "rocca")) == before - 1


def test_boxing_joining_and_deleting_survive_a_rerun_in_another_band(sweeps, folder):
    app = opened(folder)
    app.label(box_the_missed_one(app), "=Flipper")
    app.join(at(app, 2.1), at(app, 2.7))
    app.delete(at(app, 3.3))

    results = run(sweeps[0], folder, overwrite=True, band=(3000, 22_000))

    assert spans(folder) == [[0.5, 1.1], [2.0, 2.8], [4.0, 4.5]]
    assert pd.read_csv(folder / "calls.csv")["label"].dropna().tolist() == ["'=Flipper"]
    whistles = results.whistles.set_index("whistle").loc[results.calls["whistle"]]
    assert whistles["mean_slope_hz_s"].tolist() == pytest.approx([5000, -7500, 10_000], rel=0.1)
    assert set(results.contours["whistle"]) == set(results.whistles["whistle"])
    assert sorted((each.answer, each.edit) for each in read_verdicts(folder)) == [
        ("noise", "deleted"),
        *[("whistle", "drawn")] * 2,
    ]


def test_a_box_with_no_ridge_is_a_call_of_another_kind_with_that_band(folder):
    app = opened(folder)
    whistle = app.call(app.box("sweeps", "1", (5, 5.5), (3000, 9000))["chosen"])["whistle"]
    assert [whistle[name] for name in ("kind", "low_hz", "high_hz")] == ["other", 3000, 9000]


def test_a_stroke_snaps_to_the_ridge_and_extends_the_chosen_contour(folder):
    app = opened(folder)
    add_the_harmonic(app)
    short = app.trim(at(app, 0.8), 0.9)["chosen"]
    assert spans(folder)[0] == [0.5, 0.9]  # the harmonic was trimmed too

    whistle = app.draw("sweeps", "1", [(0.85, 8100), (1.09, 8600)], 700, short)["chosen"]

    contour = stenella.load(folder).contours_of([whistle])[whistle]
    assert (whistle, round(contour.start_s, 1), round(contour.end_s, 1)) == (short, 0.5, 1.1)
    assert np.abs(contour.freq_hz - np.interp(contour.time_s, WHOLE[:2], WHOLE[2:])).max() < 150  # about a bin


def test_calls_are_split_separated_and_joined_with_their_harmonics(folder):
    app = opened(folder)
    harmonic = add_the_harmonic(app)
    app.split(at(app, 0.6), 0.8)
    whistles = stenella.load(folder).whistles.query("start_s < 1.5")
    assert spans(folder)[:2] == [[0.5, 0.8], [0.8, 1.1]]
    assert whistles.groupby("call")["harmonic_of"].agg(["size", "count"]).to_numpy().tolist() == [[2, 1], [2, 1]]

    app.undo()
    app.separate(harmonic)
    assert spans(folder)[:2] == [[0.5, 1.1]] * 2
    app.join(at(app, 0.6), harmonic)
    assert spans(folder)[1][0] == 2.0
    assert app.call(harmonic)["whistle"]["harmonic_of"] == at(app, 0.6)


def test_a_fully_annotated_stretch_gives_recall_and_training_contours(folder):
    app = opened(folder)
    app.verdict(at(app, 3.3), "noise")
    app.join(at(app, 2.1), at(app, 2.7))
    box_the_missed_one(app)
    app.stretch("sweeps", "1", (0, 3))
    recall = app.stretch("sweeps", "1", (2.5, 9))["recall"]

    assert (recall["found"], recall["calls"], recall["seconds"]) == (2, 3, 6)
    (stretch,) = annotated_stretches(folder)
    assert sorted(round(each.start_s, 1) for each in stretch.contours) == [0.5, 2.0, 4.0]
    assert app.stretch("sweeps", "1", (1, 1))["recall"] is None


def test_the_sample_is_the_calls_that_were_asked_for_and_only_of_their_run(sweeps, folder):
    app = opened(folder)
    asked = app.call(call=app.review()["next"])["whistle"]["whistle"]
    app.verdict(next(each for each in (at(app, 3.3), at(app, 0.6)) if each != asked), "noise")
    app.verdict(asked, "noise")
    progress = opened(folder).verdict(asked, "whistle")
    assert (progress["judged"], progress["sampled"]) == (2, 1)

    run(sweeps[0], folder, overwrite=True)
    assert opened(folder).review()["sampled"] == 1
    shutil.copy(sweeps[0], folder.parent)
    pd.read_csv(sweeps[0].with_suffix(".csv")).query("whistle != 2").to_csv(folder.parent / "sweeps.csv", index=False)
    run(folder.parent / sweeps[0].name, folder, overwrite=True)
    assert opened(folder).review()["sampled"] == 0
    assert {each.path for each in read_verdicts(folder)} == {folder.parent / "sweeps.wav"}  # where the audio is now


def test_a_second_tab_cannot_overwrite_what_it_has_not_seen(folder):
    first, second = opened(folder), opened(folder)
    step = {"whistle": at(first, 3.3), "revision": second.review()["revision"]}
    first.answer("verdict", step | {"answer": "noise"})
    with pytest.raises(StenellaError, match="another tab"):
        second.answer("verdict", step | {"answer": "whistle"})
    assert second.call(step["whistle"])["whistle"]["verdict"] == "noise"


def test_a_table_saved_from_a_spreadsheet_is_kept(folder):
    pd.read_csv(folder / "calls.csv").assign(mine="notes").to_csv(folder / "calls.csv", index=False)
    app = opened(folder)
    app.verdict(at(app, 3.3), "noise")
    save_review(folder)
    assert "mine" in pd.read_csv(folder / "calls.edited-1.csv")


STEPS = st.tuples(
    st.sampled_from(["split", "trim", "join", "separate", "delete", "noise", "machine", "pulsed", "box"]),
    st.integers(0, 20),
    st.integers(0, 20),
)


@settings(max_examples=2, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=5, max_size=8))
def test_any_steps_leave_sound_tables_and_are_undone_after_a_restart(sweeps, tmp_path_factory, steps):
    folder = shutil.copytree(sweeps[1], tmp_path_factory.mktemp("steps") / "results")
    app = opened(folder)
    add_the_harmonic(app)
    for action, first, second in steps:
        rows = app.whistles("sweeps", 0, 6)["whistles"]
        row, other = rows[first % len(rows)], rows[second % len(rows)]
        time_s = row["start_s"] + (row["end_s"] - row["start_s"]) * (second + 5) / 30
        arguments = {"split": [time_s], "trim": [time_s], "join": [other["whistle"]], "separate": [], "delete": []}
        try:
            if action in arguments and rows[1:]:
                getattr(app, action)(row["whistle"], *arguments[action])
            elif action in ("machine", "pulsed"):
                app.kind(row["whistle"], action)
            else:
                box_the_missed_one(app) if action == "box" else app.verdict(row["whistle"], "noise")
        except StenellaError:  # such as joining a contour to itself
            continue
    save_review(folder)
    results = stenella.load(folder)
    whistles, calls = results.whistles.set_index("whistle"), results.calls
    assert whistles.index.is_monotonic_increasing & whistles.index.is_unique & calls["call"].is_monotonic_increasing
    assert set(results.contours["whistle"]) == set(whistles.index)
    assert whistles.loc[calls["whistle"], "call"].tolist() == calls["call"].tolist()
    links = whistles["harmonic_of"].astype(float).fillna(whistles["part_of"].astype(float)).dropna()
    assert whistles.loc[links, "call"].tolist() == whistles.loc[links.index, "call"].tolist()
    assert sorted(whistles.drop(links.index).query("kind != 'machine'")["call"]) == list(
        calls.query("kind != 'machine'")["call"]
    )

    app = opened(folder)
    while app.review()["undo"]:
        app.undo()
    save_review(folder)
    for name in ("calls", "contours"):
        assert (folder / f"{name}.csv").read_bytes() == (sweeps[1] / f"{name}.csv").read_bytes()


def test_a_box_and_a_join_in_the_browser_reach_the_tables_and_raven_after_a_rerun(sweeps, folder, page, tmp_path):
    def settle():
        page.evaluate("() => queue")
        page.wait_for_selector("#lanes[aria-busy=false]")

    def move_to(time_s, freq_hz):
        page.mouse.move(*page.evaluate(ON_SCREEN, [time_s, freq_hz]), steps=2)

    def click(time_s, freq_hz):
        move_to(time_s, freq_hz)
        page.mouse.down()
        page.mouse.up()
        settle()

    with stenella.view(folder, browser=False) as viewer:
        page.goto(viewer.url)
        settle()
        page.keyboard.press("b")
        move_to(3.9, 13_000)
        page.mouse.down()
        move_to(4.6, 6000)
        page.mouse.up()
        page.get_by_label("Label").fill("<b>missed</b>")
        page.keyboard.press("Enter")
        settle()
        page.keyboard.press("j")
        click(2.2, 12_500)
        click(2.6, 9500)
        page.keyboard.press("z")
        settle()
        page.goto("about:blank")
    assert len(pd.read_csv(folder / "calls.csv")) == 5

    with stenella.view(folder, browser=False) as viewer:
        page.goto(viewer.url)
        settle()
        page.keyboard.press("x")  # the join is redone after the restart
        settle()
        assert (page.locator("#lanes .drawn").count(), page.inner_text("#count")) == (2, "4 calls")
        page.goto("about:blank")

    run(sweeps[0], folder, overwrite=True)
    calls = pd.read_csv(folder / "calls.csv").sort_values("start_s")
    raven = pd.read_csv(stenella.convert(folder, "raven", tmp_path / "raven.txt")[0], sep="\t")
    expected = [[0.5, 1.1], [2.0, 2.8], [3.2, 3.5], [4.0, 4.5]]
    assert calls[["start_s", "end_s"]].round(1).to_numpy().tolist() == expected
    assert raven[["Begin Time (s)", "End Time (s)"]].round(1).to_numpy().tolist() == expected
    assert calls["label"].iloc[-1] == raven["Annotation"].iloc[-1] == "<b>missed</b>"


def test_a_new_type_is_made_and_named_on_the_sheets(folder, page):
    stenella.catalog(folder)
    with stenella.view(folder, browser=False) as viewer:
        page.goto(viewer.url)
        page.wait_for_selector("#lanes[aria-busy=false]")
        page.get_by_role("button", name="Types").click()
        for call in (1, 4):
            page.get_by_label(f"Call {call}", exact=True).click()
        page.get_by_label("Move to type").fill("rise")
        page.keyboard.press("Enter")
        page.get_by_label("Name of rise").fill("Nicklo")
        page.keyboard.press("Enter")
        page.wait_for_selector("[data-type=Nicklo] image")
        page.evaluate("() => queue")
        page.goto("about:blank")
    assert stenella.load(folder).types.query("type == 'Nicklo'")["call"].tolist() == [1, 4]
