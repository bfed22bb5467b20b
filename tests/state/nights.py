"""What the state tests share. They use the fixture model, for which texts match if most words agree."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from sts_encoder import dedup, state
from sts_encoder.progress import Progress

FIXTURES = Path(__file__).parent.parent / "fixtures"
MODEL = FIXTURES / "model-v1"
WORDS = ["".join(word) for word in np.random.default_rng(0).choice(list("bcdfghklmnprstaeiou"), (5000, 7))]


def sentence(number, *swaps):
    """Eight words. With one of them swapped it matches at 0.5, and with four it does not."""
    words = np.random.default_rng(number).choice(WORDS, 8).tolist()
    return " ".join(WORDS[place] if place in swaps else word for place, word in enumerate(words))


def table(texts, **columns):
    """From a dict of ids and texts."""
    return pa.table({"id": list(texts), "text": pa.array(texts.values(), pa.string()), **columns})


def night(folder, rows, **flags):
    rows = table(rows) if isinstance(rows, dict) else rows
    return dedup(rows, state=folder, **{"model": MODEL, **flags})


def forget(folder, *ids):
    with state.forget(folder, pa.array(ids), Progress()) as done:
        return done


def clusters_of(result):
    return dict(
        zip(result.clusters["id"].to_pylist(), result.clusters["cluster_id"].to_pylist(), strict=True)
    )


def changes_of(result):
    return [tuple(row.values()) for row in result.changes.to_pylist()]


def tables_of(result):
    return [
        each.to_pylist()
        for each in (result.kept, result.removed, result.clusters, result.pairs, result.changes)
    ]


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def holds(folder, needle):
    return any(needle in content for content in contents(folder).values())
