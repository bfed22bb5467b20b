"""What users keep between releases, made with the shipped model, and what is then asked of it."""

import json
from pathlib import Path

import pyarrow.parquet as pq

from sts_encoder import Encoder, Index, dedup
from tests.release.program import COLUMNS, FLAGS, LATER, TICKETS, seen, seen_in, sts, tables


def write():
    """Into the working folder."""
    pq.write_table(TICKETS, "tickets.parquet")
    tickets = ["--input", "tickets.parquet", *FLAGS]
    Encoder.load().save("model")
    sts("embed", *tickets, "--output", "embeddings.parquet")
    sts("dedup", *tickets, "--output", "run")
    sts("dedup", *tickets, "--output", "sentence-run", "--unit", "sentence")
    sts("index", *tickets, "--output", "index")
    dedup(TICKETS, **COLUMNS, state="state", group_by="shop")
    Path("tickets.parquet").unlink()


def model():
    encoder = Encoder.load("model")
    vector = encoder.encode(["Straße nach Köln 👍, order 48213"])[0]
    return {
        "fingerprint": encoder.fingerprint,
        "threshold": encoder.threshold,
        "vector": vector[::16].tolist(),
    }


def embeddings():
    index = Index.build(TICKETS, "new-index", **COLUMNS, embeddings="embeddings.parquet")
    return {
        "dedup": tables(dedup(TICKETS, **COLUMNS, embeddings="embeddings.parquet")),
        "index": seen(index.search_many(["where is my parcel"], k=2)),
    }


def run():
    sts("recluster", "run", "--output", "longest", "--keep", "longest", "--quiet")
    sts("recluster", "run", "--output", "strict", "--threshold", 1, "--linkage", "connected", "--quiet")
    sts("recluster", "sentence-run", "--output", "sentences", "--threshold", 0.9, "--quiet")
    explanation = sts("explain", "run", "b")
    return {
        "explain": [text in explanation for text in TICKETS["body"].to_pylist()[:2]],
        **{name: seen_in(name) for name in ("longest", "strict", "sentences")},
    }


def index():
    return {
        "python": seen(Index.open("index").search_many(["cannot log in", "parcel"], k=3)),
        "shell": json.loads(sts("search", "--index", "index", "a refund, please", "-k", 2, "--json")),
    }


def state():
    result = {
        "repeat": tables(dedup(TICKETS, state="state")),
        "later": tables(dedup(LATER, state="state")),
        "forget": json.loads(sts("state", "forget", "state", "a", "--json", "--quiet")),
    }
    sts("state", "compact", "state", "--quiet")
    facts = json.loads(sts("state", "info", "state", "--json"))
    return result | {
        "info": {name: facts[name] for name in ("rows", "kept", "settings", "model_fingerprint")}
    }


USES = {use.__name__: use for use in (model, embeddings, run, index, state)}
