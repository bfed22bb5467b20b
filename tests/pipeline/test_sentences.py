import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from sts_encoder import dedup
from sts_encoder.text.sentences import split_sentences

FOOTER = "All rights reserved."
DOCUMENTS = pa.table({
    "id": [10, 20, 30],
    "title": ["Späte Züge 😀", None, None],
    "body": [f"Dr. Reyes resigned.  {FOOTER} {FOOTER}", f"Rain fell.\n\n{FOOTER}", " "],
    "start": ["a", "b", "c"],
})  # fmt: skip
FLAGS = {"text_column": ["title", "body"], "unit": "sentence"}


def test_a_row_per_sentence_with_its_place():
    result = dedup(DOCUMENTS, **FLAGS)
    assert result.kept.schema.names == ["id", "document_id", "start", "end", "text", "input_start"]
    assert result.kept["text"].to_pylist() == [
        "Späte Züge 😀",
        "Dr. Reyes resigned.",
        "All rights reserved.",
        "Rain fell.",
        None,
    ]
    assert result.removed["id"].to_pylist() == ["10:55", "20:13"]
    assert result.removed["kept_id"].to_pylist() == ["10:34", "10:34"]
    assert result.clusters["document_id"].to_pylist() == [10, 10, 10, 10, 20, 20, 30]
    joined = {row["id"]: f"{row['title'] or ''}\n{row['body']}" for row in DOCUMENTS.to_pylist()}
    for row in result.kept.to_pylist() + result.removed.to_pylist():
        assert joined[row["document_id"]][row["start"] : row["end"]] == (row["text"] or "")


def test_grouped_by_id_it_looks_inside_each_document():
    for documents, removed in [(DOCUMENTS, "10:55"), (DOCUMENTS.drop(["id"]), "0:55")]:
        assert dedup(documents, group_by="id", **FLAGS).removed["id"].to_pylist() == [removed]


def test_keep_takes_a_column_of_the_document():
    assert dedup(DOCUMENTS, keep="max:start", **FLAGS).removed["kept_id"].to_pylist() == ["20:13", "20:13"]


def test_the_reference_is_split_too():
    removed = dedup(["It is cold. Rain fell."], against=["Birds sing. Rain fell."], unit="sentence").removed
    assert removed.select(["id", "reference_id"]).to_pylist() == [{"id": "0:12", "reference_id": "0:12"}]


def test_no_documents():
    assert dedup(DOCUMENTS[:0], **FLAGS).kept.num_rows == 0


PIECES = [
    "Word",
    "é",
    "😀",
    "中",
    ". ",
    "。",
    "?",
    "\n",
    "\n\n",
    "\r\n",
    " ",
    '"',
    "(",
    ")",
    "Dr.",
    "1.",
    "\0",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_sentences_cover_the_text_at_their_offsets(text):
    sentences = split_sentences(pa.array([None, text])).to_pylist()
    assert all(each["row"] == 1 and text[each["start"] : each["end"]] == each["text"] for each in sentences)
    assert "".join("".join(each["text"] for each in sentences).split()) == "".join(text.split())
