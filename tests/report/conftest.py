import shutil
from pathlib import Path

import pytest

from sts_encoder import dedup
from tests.pipeline.cases import numbered
from tests.pipeline.conftest import cli  # noqa: F401


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser):
    """Opens a run's report offline, in a fresh profile. A script error, dialog or request fails the test."""
    contexts, incidents = [], []

    def open_page(folder, **options):
        contexts.append(context := browser.new_context(offline=True, **options))
        page = context.new_page()
        for event in "pageerror", "console", "dialog":
            page.on(event, lambda incident: incidents.append(incident))
        page.on(
            "request", lambda request: request.url.endswith("/report.html") or incidents.append(request.url)
        )
        page.goto(Path(folder, "report.html").absolute().as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not incidents


@pytest.fixture
def run(cli):  # noqa: F811
    """Deduplicates a table or a list of texts into `output`, in the test's folder."""

    def into_folder(rows, output="run", **flags):
        dedup(numbered(rows) if isinstance(rows, list) else rows, output=output, **flags)
        return output

    return into_folder
