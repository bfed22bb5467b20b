"""Corpora with made-up vectors, and a slow, plain reading of what dedup should decide about them."""

import math
import unicodedata
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.encoder.embeddings import embedding_batch

# Made-up vectors are multiples of STEP, so distances are exact and often tie; thresholds fall between them.
STEP = 1 / 16


def threshold_for(steps):
    return math.exp(-(steps + 0.5) * STEP)


def word(number):
    """A name without digits, which the guard would notice."""
    return "text" + "".join(chr(ord("a") + int(digit)) for digit in str(number))


def normal(text):
    return " ".join(unicodedata.normalize("NFC", text or "").casefold().split())


def write_embeddings(path, encoder, table, points):
    """An embeddings file of the real model's that gives each normal form the point in `points`."""

    def encode(texts, vectors):
        vectors[:] = 0
        for vector, text in zip(vectors, texts.to_pylist(), strict=True):
            vector[: len(points[text])] = np.multiply(points[text], STEP)

    model = SimpleNamespace(
        dimensions=encoder.dimensions,
        fingerprint=encoder.fingerprint,
        encode_prepared=encode,
        is_foreign=False,
    )
    ids, texts = (table[name].combine_chunks() for name in ("id", "text"))
    pq.write_table(pa.table(embedding_batch(model, ids, texts)), path)
    return path


def random_corpus(seed, rows=120):
    """Copies in several spellings, blanks, two guard keys, three groups, and crowded points."""
    random = np.random.default_rng(seed)
    names = [word(number) + random.choice(["", " 7"]) for number in range(rows * 2 // 3)]
    points = {name: random.integers(0, 6, 3) for name in names}
    spellings = [str, str.upper, " {} ".format, str, str, str, lambda name: random.choice([None, "", " "])]
    table = pa.table({
        "id": random.permutation(rows) * 3 - 50,
        "text": [spellings[random.integers(7)](str(random.choice(names))) for _ in range(rows)],
        "votes": [random.choice([None, 1, 2, 3]) for _ in range(rows)],
        "shop": [random.choice([None, "", "north"]) for _ in range(rows)],
    })  # fmt: skip
    return table, points


def expected_clusters(table, points, threshold, keep="first", linkage="keeper", guard=True, group_by=None):
    """Maps each id to its kept id and their score."""

    def score(a, b):
        return math.exp(-np.abs(points[normal(a["text"])] - points[normal(b["text"])]).sum() * STEP)

    def matches(a, b):
        same_guard = not guard or ("7" in a["text"]) == ("7" in b["text"])
        return same_guard and (not group_by or a[group_by] == b[group_by]) and score(a, b) >= threshold

    def is_copy(a, b):
        return normal(a["text"]) == normal(b["text"]) and matches(a, b)

    rows = [row for row in _in_keep_order(table.to_pylist(), keep) if normal(row["text"])]
    keepers = {}
    for place, row in enumerate(rows):
        if linkage == "connected":
            reached = [] if row["id"] in keepers else [row]
            keepers.setdefault(row["id"], row)
            for member in reached:
                new = [other for other in rows if other["id"] not in keepers and matches(member, other)]
                keepers |= {other["id"]: row for other in new}
                reached += new
        elif copies := [other for other in rows[:place] if is_copy(row, other)]:
            keepers[row["id"]] = keepers[copies[0]["id"]]
        else:
            kept = [other for other in rows[:place] if keepers[other["id"]] is other and matches(row, other)]
            keepers[row["id"]] = max(kept, key=lambda other: score(row, other), default=row)
    alone = {each: (each, 1.0) for each in table["id"].to_pylist()}
    return alone | {row["id"]: (keepers[row["id"]]["id"], score(row, keepers[row["id"]])) for row in rows}


def assert_clusters(clusters, expected):
    rows = clusters.to_pylist()
    assert len(rows) == len(expected)
    assert {row["id"]: row["kept_id"] for row in rows} == {each: kept for each, (kept, _) in expected.items()}
    np.testing.assert_allclose(
        [row["score"] for row in rows], [expected[row["id"]][1] for row in rows], rtol=1e-6
    )


def _in_keep_order(rows, keep):
    orders = {
        "first": lambda row: 0,
        "longest": lambda row: (-len(row["text"] or ""), row["id"]),
        "min:votes": lambda row: (row["votes"] is None, row["votes"] or 0, row["id"]),
        "max:votes": lambda row: (row["votes"] is None, -(row["votes"] or 0), row["id"]),
    }
    return sorted(rows, key=orders[keep])
