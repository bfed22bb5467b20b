import json
from pathlib import Path

import pyarrow.parquet as pq

from tests.pipeline.oracle import word
from tests.report.test_slider import TEXTS


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(name := download.value.suggested_filename)
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def pressed(page, section):
    return page.locator(f"{section} [aria-pressed=true]").all_inner_texts()


def test_labels_by_mouse_and_keyboard_last_and_bind_the_next_run(run, show, cli):
    page = show(run(TEXTS))
    assert not page.is_visible("#save")
    page.locator("#merged .different").first.click()
    page.keyboard.press("j")
    for key in "sSdsss":  # past the end of the first page
        page.keyboard.press(key)
    page.locator("#merged .same").nth(2).click()
    page.reload()
    page.click("#merged .more")
    assert pressed(page, "#merged") == ["Different", "Same", "Different", "Same", "Same", "Same"]
    labels = saved(page)
    assert [label["score"] for label in labels] == [0, 1, 0, 1, 1, 1]

    cli("calibrate", "--input", "labels.jsonl")
    keepers = pq.read_table(Path(run(TEXTS, "again", verdicts="labels.jsonl"), "clusters.parquet"))["kept_id"]
    for label in labels:
        assert (keepers[TEXTS.index(label["a"])] == keepers[TEXTS.index(label["b"])]) == label["score"]


def test_saved_texts_are_whole_and_exact(run, show):
    frame = '=SUM(A1) "quoted",\r\n\0\u2028 </script> 😀 ' + " ".join(map(word, range(300))) + ". "
    texts = [f"{frame}I want to cancel my subscription.", f"{frame}I would like to cancel my subscription. "]
    page = show(run(texts))
    page.click("#sample .same")
    assert saved(page) == [{"a": texts[0], "b": texts[1], "score": 1}]
    assert page.inner_text("#precision") == "Precision 100%: 1 of all 1 merge labelled the same."


def test_precision_comes_from_the_random_sample_alone(run, show):
    page = show(run(TEXTS))
    first = page.locator("#sample li").first.get_attribute("data-key")
    page.locator(f"#merged li:not([data-key='{first}']) .different").first.click()
    assert "Label some pairs" in page.inner_text("#precision")
    page.locator("#sample li").first.focus()
    for key in "ssssdssssd":
        page.keyboard.press(key)
    page.reload()
    # Wilson's interval for 8 of 10 is 0.490 to 0.943.
    assert "Precision 80%, between 49% and 95% at 95% confidence: 8 of 10" in page.inner_text("#precision")


def test_labels_work_where_the_browser_stores_nothing(run, show):
    page = show(run(TEXTS))
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error('denied') }})")
    page.reload()
    page.locator("#merged .same").first.click()
    assert "forgets on a reload" in page.inner_text("#labelled")
    assert len(saved(page)) == 1
