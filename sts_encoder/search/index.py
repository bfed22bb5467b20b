"""A saved corpus that answers queries by exact exp(-L1) scores."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.encoder import Texts
from sts_encoder.errors import InputError
from sts_encoder.neighbours import Buckets, Pairs
from sts_encoder.progress import Progress
from sts_encoder.search import files
from sts_encoder.search.files import Manifest, MappedFile, damaged
from sts_encoder.search.probing import CellSearch
from sts_encoder.search.rows import StoredRows

PathLike = str | os.PathLike[str]

BATCH_QUERIES = 2048
BATCH_RESULTS = 1 << 22


@dataclass(frozen=True)
class Match:
    id: Any
    text: str
    score: float


class Index:
    """Memory-mapped, so it opens at once at any size. It holds its own copy of the model."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder)
        self.encoder = Encoder.load(folder / files.MODEL)
        if self.encoder.fingerprint != self.manifest.model_fingerprint:
            raise damaged(folder / files.MODEL, "it is not the model that made the index")
        layout, vectors, self._copies, rows = (
            MappedFile(folder, name, self.manifest)
            for name in (files.LAYOUT, files.VECTORS, files.COPIES, files.ROWS)
        )
        arrays = safetensors.numpy.load(layout.read(0, len(layout.bytes)).tobytes())
        matrix = vectors.bytes.view(np.float16).reshape(-1, self.encoder.dimensions)
        offsets = arrays["starts"] * matrix.itemsize * self.encoder.dimensions
        self._rows = StoredRows(rows, arrays["message_ends"])
        self._search = CellSearch(
            Buckets.numbered(matrix, np.arange(len(matrix)), arrays["starts"]),
            arrays["centroids"],
            lambda cells: vectors.check(offsets[cells], offsets[cells + 1]),
        )

    @classmethod
    def open(cls, path: PathLike, *, model: PathLike | None = None) -> Self:
        """The index in a folder or at a URI. A `model`, if named, must be the one that made it."""
        index = cls(_local_folder(os.fspath(path)))
        if model is not None and (other := Encoder.load(model).fingerprint) != index.encoder.fingerprint:
            raise InputError(
                f"{path} was made by model {index.encoder.fingerprint}, and {model} is {other}: "
                "leave out --model, or run `sts index` again with it"
            )
        return index

    @classmethod
    def build(cls, data: object, output: PathLike, *, quiet: bool = True, **flags: Any) -> Self:
        """Indexes a path, list or data frame, and opens the result. Keywords are the flags of `sts index`."""
        from sts_encoder.search.build import build_index  # readers and writers would slow down a single query

        build_index(data, output, Progress(quiet=quiet), **flags)
        return cls.open(output)

    def __repr__(self) -> str:
        return f"Index({self.folder}, {self.manifest.rows:,} rows)"

    def search(self, text: str, k: int = 10, *, min_score: float = 0, exact: bool = False) -> list[Match]:
        """The best `k` rows that score at least `min_score`, best first."""
        if not isinstance(text, str):
            raise InputError(f"the query must be a string, not {type(text).__name__}: search_many takes many")
        if not text.strip():
            raise InputError("the query is blank: give some text to search for")
        found = self._find([text], k, min_score, exact)
        rows = self._rows.take(found.b, ["id", "text"]).to_pylist()
        return [Match(**row, score=score) for row, score in zip(rows, found.score.tolist(), strict=True)]

    def search_many(
        self,
        texts: Texts,
        k: int = 10,
        *,
        min_score: float = 0,
        exact: bool = False,
        query_ids: Sequence[Any] | pa.Array | None = None,
    ) -> pa.Table:
        """`query_id` (by default the query's position), `rank` from 1, `id` and `score`, query by query.

        A blank query has no rows.
        """
        found = self._find(texts, k, min_score, exact)
        columns = {
            "query_id": found.a if query_ids is None else pa.array(query_ids).take(found.a),
            "rank": (found.ranks() + 1).astype(np.int32),
            "id": self._rows.take(found.b, ["id"])["id"],
            "score": found.score,
        }
        return pa.table(columns)

    def result_schema(self, query_id_type: pa.DataType) -> pa.Schema:
        """The schema of `search_many`."""
        return self.search_many([], query_ids=pa.array([], query_id_type)).schema

    def _find(self, texts: Texts, k: int, min_score: float, exact: bool) -> Pairs:
        """Pairs of a query and a position among the stored rows."""
        check_limits(k, min_score)
        k = min(k, max(self.manifest.rows, 1))
        vectors = self.encoder.encode(texts).astype(np.float16)
        asked = np.flatnonzero(vectors.any(axis=1))
        size, margin = max(min(BATCH_QUERIES, BATCH_RESULTS // k), 1), None if exact else self.manifest.margin
        parts = []
        for start in range(0, len(asked), size):
            batch = asked[start : start + size]
            best = self._search.nearest(vectors[batch], k, min_score, margin)
            parts.append(self._with_copies(Pairs(batch[best.a], best.b, best.score), k))
        return Pairs.concat(parts)

    def _with_copies(self, best: Pairs, k: int) -> Pairs:
        """From vectors to the rows that have their text, up to `k` rows a query."""
        self._copies.check(8 * best.b, 8 * best.b + 16)
        starts = self._copies.bytes.view(np.int64)
        copies = starts[best.b + 1] - starts[best.b]
        before = copies.cumsum() - copies
        taken = np.clip(k - (before - before[np.searchsorted(best.a, best.a)]), 0, copies)
        positions = np.arange(taken.sum()) + (starts[best.b] - (taken.cumsum() - taken)).repeat(taken)
        return Pairs(best.a.repeat(taken), positions, best.score.repeat(taken))


def check_limits(k: int, min_score: float) -> None:
    if k < 1:
        raise InputError(f"-k is {k}: ask for at least 1 row")
    if not 0 <= min_score <= 1:
        raise InputError(f"--min-score is {min_score}: scores lie between 0 and 1")


def _local_folder(path: str) -> Path:
    if not path:
        raise InputError("the index's path is empty: name a folder that `sts index` wrote")
    if "://" not in path and not path.startswith("file:/"):
        return Path(path).expanduser()
    from sts_encoder.search.remote import fetch_index

    return fetch_index(path)
