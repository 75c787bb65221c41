"""A headless browser for the tests in this directory."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

TIMEOUT_MILLISECONDS = 60_000
CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM_ARGUMENTS = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@pytest.fixture
def page():
    """A Chromium page that can reach only the loopback address and local files."""
    executable_paths = [path for path in map(shutil.which, CHROMIUM_NAMES) if path]
    if not executable_paths:
        pytest.skip("needs Chromium on the PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_paths[0], args=CHROMIUM_ARGUMENTS) as browser,
    ):
        context = browser.new_context(viewport={"width": 1920, "height": 1300})
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        yield context.new_page()
