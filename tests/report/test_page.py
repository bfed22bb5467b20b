import shutil
from dataclasses import replace

import pytest

from sts_encoder.report import MAX_PAIRS, Group, Member, Pair, Report, Row, write_report

RUN = {
    "rows": 1000,
    "kept": 860,
    "removed": 140,
    "threshold": 0.6004,
    "estimated_recall": 0.9996,
    "recall_pairs": 412,
    "seconds": {"read": 0.5, "encode": 1.5},
    "warnings": [],
    "settings": {"keep": "first"},
}
EMPTY = Report(
    RUN | {"rows": 0, "kept": 0, "removed": 0, "threshold": 1.0, "estimated_recall": None}, "a", {}
)


def pair(score, text="Where is my card"):
    return Pair(Row(1, text), Row(2, text + " now"), score)


REPORT = Report(
    run=RUN,
    source="tickets.csv",
    reasons={"unique": 800, "keeper": 60, "exact": 100, "near": 40},
    removed_scores={600: 10, 750: 20, 1000: 10},
    cluster_sizes={1: 800, 2: 59, 82: 1},
    groups=[Group(Row(1, "Reset my PIN"), 82, [Member(2, "Reset the PIN", 0.75, "near")])],
    merged=[pair(score) for score in (1.0, 0.75, *[0.6005] * 8)],
    apart=[pair(0.5999)],
    refused=[Pair(Row(1, "pallet 1"), Row(2, "pallet 2"), 0.9)],
    guard_refusals=25,
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report offline. Any script error, dialog or request fails the test."""
    pages, incidents = [], []

    def open_page(report, **options):
        path = tmp_path / "report.html"
        write_report(path, report)
        pages.append(page := browser.new_page(offline=True, **options))
        for event in "pageerror", "console", "dialog":
            page.on(event, lambda incident: incidents.append(incident))
        page.on("request", lambda request: request.url == path.as_uri() or incidents.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not incidents


def test_the_page_holds_the_run_even_without_scripts(show):
    text = show(REPORT, java_script_enabled=False).inner_text("main")
    for fact in (
        "Removed 140 of 1,000 rows",
        ">99.9%",
        "412 true pairs",
        "25 matches",
        "80 more rows",
        "75.0%",
    ):
        assert fact in text


def test_the_slider_shows_what_a_stricter_threshold_would_remove(show):
    page = show(REPORT)
    assert "this run removed 140 rows" in page.inner_text("#outcome")
    assert page.locator("#apart .score").all_inner_texts() == ["0.599"]
    page.click("#merged button")
    assert page.locator("#merged li").count() == 10
    for threshold, removed in ("0.75", 130), ("0.751", 110), ("1", 110):
        page.fill("#threshold", threshold)
        assert f"about {removed} rows would go" in page.inner_text("#outcome")
        assert f"--threshold {threshold} " in page.inner_text("#command")
    assert page.locator("#merged .score").all_inner_texts() == ["1.000"]
    assert page.locator("#apart .score").first.inner_text() == "0.750"
    assert page.locator("#refused mark").all_inner_texts() == ["1", "2"]


def test_corpus_text_stays_text_everywhere_and_fits_a_phone(show):
    text = '</script></title><img src=x onerror=alert(1)>"$style <!-- \x1b[31m\u202e\0' + "w" * 200
    pairs = [Pair(Row(text, text), Row(text, text + " b"), 0.7)]
    groups = [Group(Row(text, text), 2, [Member(text, text, 1.0, "exact")])]
    run = RUN | {"warnings": [text], "settings": {"model": [text]}}
    report = replace(REPORT, run=run, source=text, groups=groups, merged=pairs, apart=pairs, refused=pairs)
    page = show(report, viewport={"width": 380, "height": 700})
    shown = text.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e").replace("\0", r"\x00")
    for selector in "title", "bdi", ".warnings li", ".settings dd", "#merged .text", "summary .text":
        assert shown in page.locator(selector).first.text_content()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_an_empty_run_in_the_dark(show):
    page = show(EMPTY, color_scheme="dark")
    assert "too few true pairs" in page.inner_text(".totals")
    assert "NaN" not in page.inner_text("main")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 20, 23)"


def test_the_size_is_bounded(tmp_path):
    text = "&" + "w" * 100_000
    pairs = [Pair(Row(text, text), Row(text, text), 0.7)] * 10 * MAX_PAIRS
    groups = [Group(Row(1, text), 10**9, [Member(2, text, 0.7, "near")] * 100)] * 1000
    write_report(
        tmp_path / "a.html", replace(REPORT, groups=groups, merged=pairs, apart=pairs, refused=pairs)
    )
    assert (tmp_path / "a.html").stat().st_size < 2_000_000
