"""Adding, replacing and removing rows; kept columns and filters."""

import datetime
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.search import Change, Index, Match, files, snapshot, writing
from sts_encoder.store.locks import locked
from tests.release.test_release import users_files  # noqa: F401
from tests.search.test_index import best_scores, call, sentences

TICKETS = [
    {"key": 1, "body": "Where is my parcel?", "shop": "Oslo", "tags": ["late", "vip"], "score": 5},
    {"key": 2, "body": "Where is my parcel?", "shop": "Rome", "tags": [], "score": None},
    {"key": 3, "body": "A secret about otters", "shop": None, "tags": ["vip"], "score": 3},
    {"key": 4, "body": "Close my account", "shop": "a=b", "tags": None, "score": 3},
]


pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def index(tmp_path, encoder):
    flags = {"text_column": "body", "id_column": "key", "keep_column": ["shop", "tags", "score"]}
    return Index.build(TICKETS, tmp_path / "index", model=encoder, **flags)


def ids(matches):
    return [match.id for match in matches]


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir() if file.is_file())


def assert_tidy(index):
    assert {file.name for file in index.folder.iterdir()} == {"index.json", "model", *index.manifest.files}


@pytest.mark.parametrize("seed", range(2))
def test_any_history_answers_like_a_scan_of_the_rows_that_are_left(tmp_path, encoder, seed):
    random, texts, queries = np.random.default_rng(seed), [*sentences(40, seed), ""], sentences(3, 9)
    index, held = None, {}
    for size in [60, *random.integers(0, 20, 14)]:
        chosen = random.choice(120, size, replace=False).tolist()
        known = [each for each in chosen if each in held]
        held = {key: row for key, row in held.items() if key not in chosen}
        if index and random.random() < 0.3:
            unknown = [each for each in chosen if each not in known]
            assert index.remove(chosen) == Change(len(held), removed=len(known), unknown=unknown)
        else:
            rows = [
                {"id": key, "text": str(random.choice(texts)), "n": int(random.integers(3))} for key in chosen
            ]
            held |= {row["id"]: row for row in rows if row["text"]}
            if index is None:
                index = Index.build(rows, tmp_path / "index", keep_column="n", model=encoder)
            else:
                change = index.add(rows)
                assert (change.rows, change.replaced) == (len(held), sum(each in held for each in known))
        assert len(index.manifest.segments) <= 7
        assert_tidy(index)
        for query, where in zip(queries, [None, {"n": 1}, {"n": [0, 2]}], strict=True):
            passing = [row for row in held.values() if where is None or row["n"] in np.ravel(where["n"])]
            scores = encoder.score([query] * len(passing), [row["text"] for row in passing])
            # Copies come in the order in which they were added.
            expected = [passing[at] for at in np.argsort(-scores, kind="stable")[:7]]
            found = index.search(query, 7, where=where, rank="vector")
            assert [{"id": m.id, "text": m.text, **m.columns} for m in found] == expected


def test_recall_holds_while_rows_of_another_kind_double_the_index(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr(writing, "EXACT_TEXTS", 400)
    texts = sentences(2000, 0) + [f"why did my {each} fail" for each in sentences(2000, 2)]
    queries = sentences(50, 1) + [f"why has the {each} failed" for each in sentences(50, 3)]
    index = Index.build(texts[:2000], tmp_path / "index", model=encoder)
    first = index.manifest.segments[0]
    for start in range(2000, 4000, 500):
        index.add(texts[start : start + 500])
    assert index.manifest.segments[0] == first and all(each.margin for each in index.manifest.segments)
    index.remove(range(0, 4000, 10))
    left = [text for number, text in enumerate(texts) if number % 10]
    found = index.search_many(queries, rank="vector")["score"].to_numpy().reshape(-1, 10)
    assert (found >= best_scores(encoder, left, queries, 10)[:, -1:] - 1e-5).mean() >= 0.99


def test_removed_and_replaced_rows_leave_the_files(index, encoder):
    before = Index.open(index.folder)
    traces = [b"otters", b"Close my", b"a=b", encoder.encode([TICKETS[2]["body"]]).astype("f2").tobytes()]
    assert all(trace in stored_bytes(index.folder) for trace in traces)
    done = call("index", "--output", index.folder, "--remove", 3, "003", 9)
    assert "Removed 1 row" in done.stdout and "does not hold 2 of the ids: 003, 9" in done.stderr
    assert index.add([TICKETS[0] | {"key": 4}]) == Change(3, replaced=1)
    assert not any(trace in stored_bytes(index.folder) for trace in traces)
    assert ids(before.search("otters", 1)) == [3]
    assert index.remove([1, 2, 4]).rows == 0 and index.search("parcel", where={"shop": "Oslo"}) == []
    assert index.add(TICKETS).added == 4


def test_building_again_leaves_no_file_of_an_earlier_segment(index):
    index.add([TICKETS[0] | {"key": 4}])
    assert_tidy(Index.build(["a new start"], index.folder, overwrite=True))


def test_the_shell_adds_a_csv_file_and_removes_a_table_of_ids(index, tmp_path):
    new, gone = tmp_path / "new.csv", tmp_path / "gone.csv"
    new.write_text("Key,Body,Shop,score\n2,My parcel is late,Bern,\n7,Where is my parcel?,Bern,4\n1,,,\n")
    with pytest.raises(InputError, match="no column 'tags'"):
        call("index", "--input", new, "--output", index.folder, "--add")
    rows = [{name: row[name] for name in ("key", "body", "shop", "score")} for row in TICKETS]
    plain = Index.build(
        rows, tmp_path / "plain", text_column="body", id_column="key", keep_column=["shop", "score"]
    )
    done = call("index", "--input", new, "--output", plain.folder, "--add", "--text-column", "Body")
    assert "Added 1 row and replaced 1" in done.stdout and "removed the 1 of them" in done.stdout
    printed = call("search", "--index", plain.folder, "where is my parcel?", "--where", "shop=Bern", "--json")
    assert [(row["id"], row["row_score"]) for row in json.loads(printed.stdout)] == [(7, 4), (2, None)]
    gone.write_text("key\n7\n3\n")
    call("index", "--input", gone, "--output", plain.folder, "--remove")
    assert ids(Index.open(plain.folder).search("parcel")) == [2, 4]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("shop=Rome", [2]),
        (["Shop=Rome", "shop=Oslo"], [1, 2]),
        (["score=3", "tags=vip"], [3]),
        ("shop=a=b", [4]),
        ("shop=", [3]),
        ("score=", [2]),
        ({"tags": None}, [2, 4]),
        ({"score": [3, 5], "shop": {"Oslo", None}}, [1, 3]),
        ({"shop": []}, []),
        ("shop=rome", []),
    ],
)
def test_a_filter_comes_before_the_top_k(index, where, expected):
    assert sorted(ids(index.search("where is my parcel", len(expected) or 1, where=where))) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [("shop", "NAME=VALUE"), ("body=x", "choose from 'shop'"), ("score=high", "holds int64"), (5, "NAME=")],
)
def test_a_bad_filter_is_refused(index, where, message):
    with pytest.raises(InputError, match=message):
        index.search("parcel", where=where)


def test_a_file_of_queries_gets_the_kept_columns(index, tmp_path):
    (tmp_path / "q.csv").write_text("id,text\nq,where is my parcel?\n")
    flags = ["--index", index.folder, "--queries", tmp_path / "q.csv", "--output", tmp_path / "out.parquet"]
    call("search", *flags, "--where", "shop=Rome")
    own = {"query_id": "q", "rank": 1, "id": 2, "score": 1, "relevance": 1, "text": TICKETS[1]["body"]}
    assert pq.read_table(flags[-1]).to_pylist() == [own | {"shop": "Rome", "tags": [], "row_score": None}]
    assert "no row of the index passes" in call("search", *flags, "--where", "shop=x", "--overwrite").stderr


def test_types_widen_and_ids_that_would_change_are_refused(tmp_path, encoder):
    day, shops = datetime.date(2024, 2, 29), pa.array(["a"] * 3).dictionary_encode()
    first = {"id": pa.array([1, 2, 3], pa.int8()), "text": ["one", "two", "three"], "n": [1, 2, 3]}
    first |= {"meta": [{"day": None}] * 3, "shop": shops}
    kept = ["n", "meta.day", "shop"]
    index = Index.build(pa.table(first), tmp_path / "index", keep_column=kept, model=encoder)
    index.add([{"id": 2**40, "text": "four", "n": 0.5, "meta": {"day": day}}])
    assert len(index.manifest.segments) == 2
    expected = Match(2**40, "four", 1, {"n": 0.5, "meta.day": day, "shop": None}, 1)
    assert index.search("four", where="meta.day=2024-02-29") == [expected]
    assert ids(index.search("four", where=["n=2", "shop=a"])) == [2]
    for bad in ("007", "x", 1.5):
        with pytest.raises(InputError, match="the index's ids are int64"):
            index.add([{"id": bad, "text": "five"}])
    assert_tidy(index)


def test_numbered_rows_count_on(tmp_path, encoder):
    index = Index.build(["one", None, "three"], tmp_path / "index", model=encoder)
    index.remove(2)
    index.add(["four"])
    with pytest.raises(InputError, match="--row-ids"):
        index.add([{"id": 0, "text": "five"}])
    index.add([{"id": 0, "text": "five"}], row_ids=True)
    assert {m.id: m.text for m in index.search("one")} == {0: "one", 3: "four", 4: "five"}


def test_roles_and_cleaners_hold_for_later_rows_and_for_queries(tmp_path, encoder):
    def chat(key, text):
        turns = [{"role": "user", "content": text}, {"role": "assistant", "content": f"Answer {key}"}]
        return {"id": key, "log": {"messages": turns}}

    flags = {"text_column": "log.messages", "role": "user", "clean": "html", "mask": r"#\d+"}
    index = Index.build([chat("a", "<b>Lost card</b> #12")], tmp_path / "index", model=encoder, **flags)
    index.add([chat("b", "<i>lost card</i> #7")])
    assert index.search("<p>lost card #3</p>") == [
        Match("a", "<b>Lost card</b> #12", 1, {}, 1),
        Match("b", "<i>lost card</i> #7", 1, {}, 1),
    ]
    assert call("search", "--index", index.folder, "RE lost card", "--mask", "^RE").stdout.startswith("1.000")
    queries, output = tmp_path / "q.jsonl", tmp_path / "out.parquet"
    for query in (chat("q", "<u>Lost</u> card #1"), {"text": "<u>Lost</u> card #1"}):
        queries.write_text(json.dumps(query))
        call("search", "--index", index.folder, "--queries", queries, "--output", output, "--overwrite")
        assert pq.read_table(output)["score"].to_pylist() == [1, 1]


@pytest.mark.parametrize(
    "flag",
    [
        ["--text-column", "shop"],
        ["--id-column", "x"],
        ["--clean", "html"],
        ["--keep-column", "body"],
        ["--row-ids"],
    ],
)
def test_what_the_index_remembers_cannot_be_changed(index, flag):
    with pytest.raises(InputError, match=f"leave out {flag[0]}"):
        call("index", "--input", "new.csv", "--output", index.folder, "--add", *flag)


def test_only_an_index_is_changed_and_by_one_run_at_a_time(index, tmp_path):
    with pytest.raises(InputError, match="holds no index"):
        Index.build(["one"], tmp_path / "other", add=True)
    with locked(index.folder), pytest.raises(InputError, match="in use by another run"):
        index.remove([1])


def test_a_reader_that_a_commit_overtakes_opens_the_new_index(index, monkeypatch):
    stale = [index.manifest]
    index.remove([1])
    read = files.Manifest.read
    monkeypatch.setattr(files.Manifest, "read", lambda folder: stale.pop() if stale else read(folder))
    assert Index.open(index.folder).count() == 3


@pytest.mark.filterwarnings("ignore:the index is from an earlier release")
def test_an_index_of_the_release_can_be_added_to(users_files, monkeypatch):  # noqa: F811
    monkeypatch.setattr(snapshot, "Encoder", Encoder)
    index = Index.open("index")
    before = index.search("cannot log in", 20)
    index.add([{"key": "new", "body": "Otters hold hands"}])
    assert [m for m in index.search("cannot log in", 20) if m.id != "new"] == before
    assert index.add([{"key": before[0].id, "body": "Otters hold hands"}]).replaced == 1
    assert ids(index.search("otters hold hands", min_score=1)) == ["new", before[0].id]
    assert_tidy(index)


def test_an_index_pickles_as_its_path(index, tmp_path, monkeypatch):
    monkeypatch.chdir(index.folder.parent)
    relative = Index.open("index")
    pickled = pickle.dumps(relative)
    monkeypatch.chdir("/")
    assert len(pickled) < 500 and pickle.loads(pickled).search("parcel") == index.search("parcel")
    assert relative.remove([1]).removed == 1
