"""A user's program, written against the first release. `observe` returns what it sees there.

It uses only released names, flags and columns. If it fails, mend the product and never this file.
"""

import contextlib
import io
import json
import signal
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from sts_encoder import DedupResult, Encoder, Index, InputError, RunError, dedup
from sts_encoder.cli import main

TICKETS = pa.table(
    {
        "key": ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"],
        "body": [
            "I can't log in",
            "Hi, I cannot log in",
            "I can log in",
            "Where is my parcel?",
            "WHERE is my  parcel?",
            "Please cancel order 48213",
            "Please cancel order 48214",
            None,
            "The app crashes when I open the basket. I would like a refund.",
            "Straße nach Köln 👍 is closed today. I would like a refund.",
        ],
        "shop": ["north", "north", "north", "north", "south", "north", "north", "north", "south", "south"],
        "day": list(range(10)),
    }
)
LATER = pa.table(
    {
        "key": ["b", "d", "k", "l", "m"],
        "body": [
            "Hi, I cannot log in",
            "Do you deliver on Sundays?",
            "Hello, I can't log in",
            "please cancel order 48214",
            "My kettle arrived broken",
        ],
        "shop": ["north"] * 5,
        "day": [1, 3, 10, 11, 12],
    }
)
COLUMNS = {"text_column": "body", "id_column": "key"}
FLAGS = ["--text-column", "body", "--id-column", "key", "--quiet"]


def sts(*arguments, status=0):
    """Calls what the installed command calls, and returns its stdout."""
    handler = signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main(list(map(str, arguments)))
        except SystemExit as end:
            assert end.code == status, f"sts {arguments} ended with {end.code}"
        finally:
            signal.signal(signal.SIGTERM, handler)
    return printed.getvalue()


def seen(table):
    return {
        name: {"type": str(table[name].type), "values": table[name].to_pylist()}
        for name in table.column_names
    }


def seen_in(folder):
    return {file.name: seen(pq.read_table(file)) for file in Path(folder).glob("*.parquet")}


def keys_of(value):
    return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else None


def tables(result):
    assert isinstance(result, DedupResult)
    names = ["kept", "removed", "clusters", "pairs"] + ["changes"] * (result.changes is not None)
    counts = {name: result.summary[name] for name in ("rows", "kept", "removed", "threshold")}
    return {name: seen(getattr(result, name)) for name in names} | {"summary": counts}


def from_python():
    encoder, texts = Encoder.load(), TICKETS["body"].to_pylist()
    encoder.save("model")
    vectors = Encoder.load("model").encode(texts)
    index = Index.build(TICKETS, "py-index", **COLUMNS)
    (best,) = Index.open("py-index", model="model").search(
        "my parcel is late", k=1, min_score=0.01, exact=True
    )
    for error, flags in [(InputError, {"threshold": 7}), (RunError, {"max_removed": 0.01})]:
        try:
            dedup(texts, **flags)
            raise AssertionError(f"{flags} must raise {error}")
        except error:
            pass
    return {
        "encoder": [list(vectors.shape) == [len(texts), encoder.dimensions], str(vectors.dtype)],
        "score": encoder.score(texts_a=texts[:2], texts_b=texts[1:3]).tolist(),
        "match": [best.id, best.text, best.score],
        "search_many": seen(index.search_many(["log in", "refund"], k=1, query_ids=["q1", "q2"])),
        "list": tables(dedup(texts)),
        "table": tables(
            dedup(TICKETS, **COLUMNS, model=encoder, keep="max:day", group_by="shop", exact=True)
        ),
        "no guard": tables(dedup(texts, no_guard=True, threshold=0.8, linkage="connected")),
        "sentences": tables(dedup(TICKETS, **COLUMNS, unit="sentence")),
        "against": tables(
            dedup(LATER, **COLUMNS, against=TICKETS, against_text_column="body", only_against=True)
        ),
        "state": tables(dedup(TICKETS, **COLUMNS, state="py-state", memory="2GB")),
        "snapshot": tables(dedup(LATER, state="py-state", snapshot=True, output="py-out", quiet=True)),
    }


def from_the_shell():
    pq.write_table(TICKETS, "tickets.parquet")
    pyarrow.csv.write_csv(LATER, "later.csv")
    pyarrow.csv.write_csv(pa.table({"a": ["I can't log in"], "b": ["I cannot log in"]}), "pairs.csv")
    tickets, later = (["--input", name, *FLAGS] for name in ("tickets.parquet", "later.csv"))
    sts("embed", *tickets, "--output", "vectors.parquet")
    run = json.loads(sts("dedup", *tickets, "--embeddings", "vectors.parquet", "--json"))
    sts("dedup", *tickets, status=2)
    sts(
        "dedup", *later, "--output", "csv", "--output-format", "csv", "--delimiter", ",", "--on-error", "skip"
    )
    sts("recluster", "tickets-dedup", "--output", "again", "--keep", "longest", "--quiet")
    sts("index", *tickets, "--output", "index")
    sts("search", "--index", "index", "--queries", "later.csv", *FLAGS, "-k", 1, "--output", "found.parquet")
    sts("score", "--input", "pairs.csv", "--output", "scores.parquet", "--quiet")
    nightly = json.loads(sts("dedup", *tickets, "--state", "state", "--output", "monday", "--json"))
    embeddings = pq.read_table("vectors.parquet")
    return {
        "run.json": keys_of({**run, "timings": None}),
        "files": dict.fromkeys(file.name for file in Path("tickets-dedup").iterdir()),
        "csv files": dict.fromkeys(file.name for file in Path("csv").iterdir()),
        "kept.csv": Path("csv/kept.csv").read_text(encoding="utf-8"),
        "run": seen_in("tickets-dedup"),
        "recluster": seen_in("again"),
        "explain": "I can't log in" in sts("explain", "tickets-dedup", "b"),
        "embeddings": {field.name: str(field.type) for field in embeddings.schema},
        "found": seen(pq.read_table("found.parquet")),
        "search": json.loads(sts("search", "--index", "index", "where is my parcel?", "-k", 1, "--json")),
        "scores": seen(pq.read_table("scores.parquet")),
        "score": float(sts("score", "I can't log in", "I cannot log in")),
        "state in run.json": nightly["state"],
        "state info": keys_of(json.loads(sts("state", "info", "state", "--json"))),
        "state forget": json.loads(sts("state", "forget", "state", "a", "zz", "--json", "--quiet")),
        "state compact": sts("state", "compact", "state", "--quiet").startswith("Compacted"),
    }


def observe():
    """Writes into the working folder."""
    return {"python": from_python(), "shell": from_the_shell()}
