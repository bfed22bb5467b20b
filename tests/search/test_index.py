import datetime
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from sts_encoder.cli.app import sts as app
from sts_encoder.encoder.folder import read_model, write_model
from sts_encoder.errors import InputError
from sts_encoder.io import Location
from sts_encoder.search import Index, files, rows, writing

TEXTS = [
    "How do I reset my password?",
    "The train to Oslo leaves at noon",
    None,
    "HOW do I  reset my password?",
    "\x1b[31mred\x1b[0m text\nover two lines",
    " ",
    "Bananas are rich in potassium",
]
IDS = ["007", "b", "c", "d", "e", "f", "g"]
WORDS = "card bank refund train dog river late open lost cheap green music sleep winter doctor school".split()


def sentences(count, seed):
    return [" ".join(row) for row in np.random.default_rng(seed).choice(WORDS, (count, 5))]


def call(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def best_scores(encoder, texts, queries, k):
    vectors = encoder.encode(texts).astype(np.float64)
    return np.array([np.exp(-np.sort(np.abs(vectors - q).sum(axis=1))[:k]) for q in encoder.encode(queries)])


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "corpus.parquet"
    pq.write_table(pa.table({"key": IDS, "body": TEXTS}), path)
    return path


@pytest.fixture(scope="module")
def index(corpus):
    return Index.build(corpus, corpus.with_name("index"), text_column="body", id_column="key")


@pytest.fixture
def copy(index, tmp_path):
    return shutil.copytree(index.folder, tmp_path / "copy")


@pytest.fixture(scope="module")
def other_model(encoder, tmp_path_factory):
    stored, folder = read_model(encoder.folder), tmp_path_factory.mktemp("model")
    parts = {name: getattr(stored, name) for name in ("architecture", "threshold", "config", "word_lists")}
    write_model(folder, tensors={**stored.tensors, "table": stored.tensors["table"][::-1]}, about={}, **parts)
    return folder


def test_copies_come_first_in_input_order_with_their_own_text(index, encoder):
    matches = index.search("how do i reset my password?", k=10**12, rank="vector")
    assert [(m.id, m.text, m.score) for m in matches[:2]] == [("007", TEXTS[0], 1), ("d", TEXTS[3], 1)]
    assert sorted(m.id for m in matches) == ["007", "b", "d", "e", "g"]
    expected = encoder.score([TEXTS[0]] * 5, [m.text for m in matches])
    assert [m.score for m in matches] == pytest.approx(sorted(expected, reverse=True), rel=1e-5)
    assert [m.id for m in index.search(TEXTS[0], k=1)] == ["007"]


def test_min_score_includes_its_own_value(index):
    third = index.search(TEXTS[0], rank="vector")[2].score
    assert len(index.search(TEXTS[0], min_score=third)) == 3
    assert len(index.search(TEXTS[0], min_score=1)) == 2
    assert index.search("nothing like it", min_score=1) == []


def test_the_margin_is_tuned_and_exact_search_misses_nothing(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(writing, "EXACT_TEXTS", 1000)
    texts, queries = sentences(4000, 0) * 2, sentences(150, 1)
    index = Index.build(texts, tmp_path / "index")
    assert index.manifest.segments[0].margin < 60 and index.manifest.recall >= 0.99
    expected = best_scores(encoder, texts, queries, 20)
    exact = index.search_many(queries, 20, exact=True, rank="vector")
    np.testing.assert_allclose(exact["score"].to_numpy(), expected.ravel(), rtol=1e-5)
    probed = index.search_many(queries, 20, rank="vector").to_pydict()
    assert (np.reshape(probed["score"], (150, 20)) >= expected[:, -1:] - 1e-5).mean() >= 0.98
    assert probed["rank"] == list(range(1, 21)) * 150
    named = encoder.score([queries[i] for i in probed["query_id"]], [texts[i] for i in probed["id"]])
    np.testing.assert_allclose(named, probed["score"], rtol=1e-5)


@pytest.mark.parametrize("texts", [[], [None, ""]])
def test_an_index_without_text_finds_nothing(tmp_path, texts):
    index = Index.build(pa.table({"text": pa.array(texts, pa.string())}), tmp_path / "index")
    assert index.search("anything") == []
    assert index.search_many(["anything"]).num_rows == 0


def test_the_shell_prints_rows_safely_and_as_json(sts, index):
    shown = sts("search", "--index", index.folder, TEXTS[4], "-k", 1).stdout
    assert shown == "1.000  e  \\x1b[31mred\\x1b[0m text over two lines\n"
    printed = call("search", "--index", index.folder, TEXTS[4], "-k", 1, "--json").stdout
    assert json.loads(printed) == [{"id": "e", "text": TEXTS[4], "score": 1, "relevance": 1}]


def test_ids_keep_their_type(tmp_path):
    day = datetime.date(2024, 2, 29)
    index = Index.build(pa.table({"id": [day], "text": ["leap day"]}), tmp_path / "index")
    assert index.search_many(["day"])["id"].to_pylist() == [day]
    assert (
        json.loads(call("search", "--index", index.folder, "day", "--json").stdout)[0]["id"] == "2024-02-29"
    )


@pytest.mark.parametrize(("id_name", "text_name"), [("id", "text"), ("key", "body")])
def test_a_file_of_queries(index, tmp_path, id_name, text_name):
    queries, output = tmp_path / "queries.parquet", tmp_path / "out.parquet"
    table = {id_name: pa.array([7, 8, 9], pa.int16()), text_name: [TEXTS[6], "", TEXTS[0]]}
    pq.write_table(pa.table(table), queries)
    done = call("search", "--index", index.folder, "--queries", queries, "--output", output, "--min-score", 1)
    assert "1 of the queries are blank" in done.stderr
    found = pq.read_table(output)
    assert found.schema.field("query_id").type == pa.int16()
    expected = {"query_id": [7, 9, 9], "rank": [1, 1, 2], "id": ["g", "007", "d"], "score": [1, 1, 1]}
    expected |= {"relevance": [1, 1, 1], "text": [TEXTS[6], TEXTS[0], TEXTS[3]]}
    assert found.to_pydict() == expected


def test_embeddings_give_the_same_index_unless_another_model_made_them(corpus, index, other_model, tmp_path):
    flags = ["--input", corpus, "--text-column", "body", "--id-column", "key"]
    call("embed", *flags, "--output", tmp_path / "vectors.parquet")
    flags += ["--embeddings", tmp_path / "vectors.parquet"]
    assert "5 rows (4 distinct texts)" in call("index", *flags, "--output", tmp_path / "same").stdout
    assert Index.open(tmp_path / "same").manifest == index.manifest
    with pytest.raises(InputError, match="another model"):
        call("index", *flags, "--output", tmp_path / "other", "--model", other_model)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["same", "vectors.parquet"]


def test_the_index_keeps_its_model_and_refuses_another(other_model, encoder, tmp_path):
    model = shutil.copytree(other_model, tmp_path / "model")
    Index.build(["one text"], tmp_path / "index", model=model)
    shutil.rmtree(model)
    assert Index.open(tmp_path / "index", model=other_model).search("one text")[0].score == 1
    with pytest.raises(InputError, match="leave out --model"):
        Index.open(tmp_path / "index", model=encoder.folder)
    encoder.save(tmp_path / "index" / "model")
    with pytest.raises(InputError, match="not the model that made the index"):
        Index.open(tmp_path / "index")


def test_an_index_is_replaced_only_on_request(copy):
    with pytest.raises(InputError, match="--overwrite"):
        Index.build(["new"], copy)
    assert [m.text for m in Index.build(["new"], copy, overwrite=True).search("password")] == ["new"]


def flip(path, at):
    stored = bytearray(path.read_bytes())
    stored[at] ^= 1
    path.write_bytes(stored)


HARMS = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "altered": lambda path: flip(path, path.stat().st_size // 2),
    "missing": lambda path: path.unlink(),
}


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    "name", [files.MANIFEST, *sorted({*files.SEGMENT_FILES} - {files.COLUMNS, files.SIGNS})]
)
def test_a_damaged_file_is_refused_by_name(copy, name, harm):
    HARMS[harm](copy / name)
    with pytest.raises(InputError, match=name):
        Index.open(copy)


@pytest.mark.parametrize("name", sorted({*files.SEGMENT_FILES} - {files.COLUMNS, files.LAYOUT}))
def test_a_large_file_is_checked_where_it_is_read(tmp_path, monkeypatch, name):
    monkeypatch.setattr(writing, "EXACT_TEXTS", 10)
    monkeypatch.setattr(files, "CHECKED_AT_ONCE", 0)
    monkeypatch.setattr(files, "BLOCK_BYTES", 256)
    monkeypatch.setattr(rows, "BATCH_ROWS", 8)
    texts = sentences(100, 0)
    flip(Index.build(texts, tmp_path / "index").folder / name, -3)
    index = Index.open(tmp_path / "index")
    with pytest.raises(InputError, match=name):
        index.search_many(texts)


def test_a_newer_format_is_refused(copy):
    manifest = json.loads((copy / files.MANIFEST).read_text())
    (copy / files.MANIFEST).write_text(json.dumps({**manifest, "format_version": 4}))
    with pytest.raises(InputError, match="upgrade sts-encoder"):
        Index.open(copy)


def test_an_index_on_another_file_system_is_fetched_once(index, tmp_path, monkeypatch):
    store = pafs.SubTreeFileSystem(str(index.folder.parent), pafs.LocalFileSystem())
    monkeypatch.setattr(Location, "_of_uri", lambda uri: Location(store, "index", uri))
    monkeypatch.setattr("sts_encoder.search.remote.cache_folder", lambda: tmp_path)
    fetched = Index.open("store://index")
    assert fetched.folder.is_relative_to(tmp_path) and fetched.search("oslo") == index.search("oslo")
    monkeypatch.delattr(pafs, "copy_files")
    assert Index.open("store://index").folder == fetched.folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["x", "-k", 0], "at least 1"), (["x", "--min-score", "nan"], "between 0 and 1"), ([" "], "blank")],
)
def test_bad_queries_are_refused(index, arguments, message):
    with pytest.raises(InputError, match=message):
        call("search", "--index", index.folder, *arguments)


@pytest.mark.parametrize("arguments", [[], ["--queries", "q.csv"], ["x", "--output", "out.parquet"]])
def test_a_text_or_a_file_of_queries_is_needed(index, arguments):
    done = call("search", "--index", index.folder, *arguments)
    assert done.exit_code == 2 and "either one text" in done.stderr
