"""The system's Chromium, for the tests of the pages and the dashboard. `conftest.py` offers its fixtures."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PATIENCE = 120_000  # milliseconds; only a failing test waits so long

needs_browser = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("STGRAPH_REQUIRE_BROWSER"),
    reason="this needs Chromium on PATH (apt-get install chromium)",
)
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, no other test can start an event loop."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors
