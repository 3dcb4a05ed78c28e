import shutil
from datetime import UTC, datetime

import pytest

import stenella

QUIET = (
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
)


@pytest.fixture(scope="session")
def pod(tmp_path_factory):
    """A short dated scene on four hydrophones, and the results of a run on it."""
    folder = tmp_path_factory.mktemp("pod")
    start = datetime(2024, 5, 1, 11, 59, 55, tzinfo=UTC)
    scene = stenella.simulate(folder / "scene", duration_s=12, animals=2, snr_db=28, seed=3, start=start)
    return scene, stenella.run(scene.audio, folder / "results", workers=1, **scene.settings)


@pytest.fixture
def results(pod, tmp_path):
    """A copy of those results, which a test may change."""
    return stenella.load(shutil.copytree(pod[1].folder, tmp_path / "results"))


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("the pages are tested in Chromium, which is not on the PATH")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[f"--{flag}" for flag in QUIET])


@pytest.fixture
def page(browser):
    """A tab that fails the test if it logs an error, opens a dialog, or asks for anything beyond this computer."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 860}), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    own = ("file:", "data:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.faults = faults
    yield page
    found = list(faults)
    page.close()
    assert found == []
