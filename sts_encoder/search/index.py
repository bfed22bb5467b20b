"""A saved corpus that answers queries by exact exp(-L1) scores."""

import os
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.encoder import Texts, _as_strings
from sts_encoder.errors import InputError
from sts_encoder.neighbours import Pairs
from sts_encoder.progress import Progress
from sts_encoder.search.files import Manifest
from sts_encoder.search.results import Change, Match, names_beside
from sts_encoder.search.segment import Selection
from sts_encoder.search.snapshot import Snapshot
from sts_encoder.search.where import Conditions, Where, conditions_of, select

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str] | None

BATCH_QUERIES = 2048
BATCH_RESULTS = 1 << 22


class Index:
    """A searchable corpus in a folder, with its own copy of the model. It is mapped, so it opens at once.

    It answers from the rows that were there when it was opened, or when it last added or removed some.
    It may be shared between threads, and pickles as its path, which is opened again.

    Attributes:
        encoder: The model.
        folder: Where its files are; for an index at a URI, in the cache.

    Example:
        >>> rows = [{"id": "a", "text": "Where is my card?", "shop": "Oslo"}]
        >>> index = Index.build(rows, "tickets-index", keep_column="shop")
        >>> index.add([{"id": "b", "text": "My card has not come", "shop": "Rome"}]).added
        1
        >>> [match.id for match in index.search("where's my card", where={"shop": "Rome"})]
        ['b']
    """

    def __init__(self, folder: PathLike) -> None:
        if not isinstance(folder, str | os.PathLike) or not (path := os.fspath(folder)):
            raise InputError(f"the index's path is {folder!r}: name a folder that `sts index` wrote")
        is_uri = "://" in path or path.startswith("file:/")
        self._snapshot = _open(path, is_uri)
        self._path = path if is_uri else str(self.folder.absolute())
        self._is_uri = is_uri
        self._filtered: tuple[Snapshot, Conditions, list[Selection]] | None = None

    @property
    def folder(self) -> Path:
        return self._snapshot.folder

    @property
    def manifest(self) -> Manifest:
        return self._snapshot.manifest

    @property
    def encoder(self) -> Encoder:
        return self._snapshot.encoder

    def __repr__(self) -> str:
        return f"Index({self.folder}, {self.manifest.rows:,} rows)"

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._path,)

    @classmethod
    def open(cls, path: PathLike, *, model: Encoder | PathLike | None = None) -> Self:
        """Opens an index.

        Args:
            path: A folder or URI that `sts index` or `Index.build` wrote.
            model: If given, the index is refused unless this model made it.
        """
        index = cls(path)
        if model is not None:
            index._snapshot.check_model(
                model, model if isinstance(model, Encoder) else Encoder.load(model), path
            )
        return index

    @classmethod
    def build(
        cls,
        data: object,
        output: PathLike,
        *,
        text_column: Names = None,
        role: Names = None,
        clean: Names = None,
        mask: Names = None,
        id_column: str | None = None,
        row_ids: bool = False,
        keep_column: Names = None,
        model: Encoder | PathLike | None = None,
        embeddings: PathLike | None = None,
        format: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        header_line: int | None = None,
        sheet: str | None = None,
        on_error: str = "stop",
        add: bool = False,
        overwrite: bool = False,
        quiet: bool = True,
    ) -> Self:
        """Indexes a corpus, and opens the result. It appears whole or not at all.

        Args:
            data: A list of texts or records, a pandas, Polars or Arrow table, or a path.
            output: The folder or URI to write.
            text_column: The column, nested path or chat to search, "text" by default. Several are joined.
            role: Search only the chat turns of these roles.
            clean: Compare rows and queries without "html", "unicode" damage, tracking in "urls", "mail"
                quotes, "social" marks or "numbers". The texts come back untouched.
            mask: Regular expressions whose matches are not compared.
            id_column: The column of unique ids; by default "id", or else the row number.
            row_ids: Number the rows although there is an "id" column.
            keep_column: Columns or paths to store. They come back with the matches, and `where` takes them.
            model: An `Encoder`, a shipped model's name such as "multilingual", or a model folder.
            embeddings: The vectors that `sts embed` wrote for this input.
            format: The input files' format; by default from their extension or content.
            encoding: Their encoding, such as "cp1251"; detected by default.
            delimiter: The character between their cells; detected by default.
            header_line: The line that names their columns, or 0 if none does; detected by default.
            sheet: The sheet to read from a workbook.
            on_error: "stop" at a broken row, or "skip" it and list it in rejects.csv.
            add: Add the rows to the index at `output`, as `Index.add` does.
            overwrite: Replace an earlier index.
            quiet: False shows progress and warnings on stderr.
        """
        flags = {k: v for k, v in locals().items() if k not in ("cls", "data", "output", "add", "quiet")}
        # Imported here, since readers and writers would slow down a single query.
        from sts_encoder.search.build import build_index
        from sts_encoder.search.update import add_rows

        if add and flags.pop("overwrite"):
            raise InputError("add keeps the index's rows, and overwrite drops them: give only one")
        (add_rows if add else build_index)(data, output, Progress(quiet=quiet), **flags)
        return cls.open(output)

    def add(
        self,
        data: object,
        *,
        row_ids: bool = False,
        embeddings: PathLike | None = None,
        format: str | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        header_line: int | None = None,
        sheet: str | None = None,
        on_error: str = "stop",
        quiet: bool = True,
    ) -> Change:
        """Adds rows, all or none. A row whose id is known replaces the stored one.

        Args:
            data: Rows with the columns that the index was built from, in any form that `build` takes. If
                the index numbers its rows, these get the next numbers.
            row_ids: Let an index that numbers its rows ignore an "id" column.
            embeddings: The vectors that `sts embed` wrote for these rows.
            format: As in `build`, like `encoding`, `delimiter`, `header_line`, `sheet` and `on_error`.
            quiet: False shows progress and warnings on stderr.
        """
        flags = {k: v for k, v in locals().items() if k not in ("self", "data", "quiet")}
        from sts_encoder.search.update import add_rows

        change, _ = add_rows(data, self._path, Progress(quiet=quiet), **flags)
        self._reopen()
        return change

    def remove(self, ids: Iterable[Any] | pa.Array, *, quiet: bool = True) -> Change:
        """Erases rows from the files of the index, with their texts, columns and vectors.

        Args:
            ids: Their ids. Those that the index lacks are listed in the result's `unknown`.
            quiet: False shows progress on stderr.
        """
        from sts_encoder.search.update import remove_rows

        change = remove_rows(ids, self._path, Progress(quiet=quiet))
        self._reopen()
        return change

    def search(
        self,
        text: str,
        k: int = 10,
        *,
        min_score: float = 0,
        exact: bool = False,
        where: Where = None,
        cleaned: bool = False,
    ) -> list[Match]:
        """The rows most like a text, best first.

        Args:
            text: The query.
            k: The most rows to return.
            min_score: Return only rows that score at least this.
            exact: Compare with every row, so that none is missed.
            where: Search only the rows whose kept columns have these values, as in `{"shop": "Oslo"}`. A
                list of values means any of them. Strings like "shop=Oslo" do too.
            cleaned: The query has been through the index's `clean` and `mask` already.
        """
        if not isinstance(text, str):
            raise InputError(f"the query must be a string, not {type(text).__name__}: search_many takes many")
        if not text.strip():
            raise InputError("the query is blank: give some text to search for")
        index = self._snapshot
        found = self._find(index, _as_strings([text]), k, min_score, exact, where, cleaned)
        rows = zip(*index.take(found.b, ["id", "text", *index.kept]).to_pydict().values(), strict=True)
        return [
            Match(row[0], row[1], score, dict(zip(index.manifest.keep_columns, row[2:], strict=True)))
            for row, score in zip(rows, found.score.tolist(), strict=True)
        ]

    def search_many(
        self,
        texts: Texts,
        k: int = 10,
        *,
        min_score: float = 0,
        exact: bool = False,
        where: Where = None,
        query_ids: Sequence[Any] | pa.Array | None = None,
        cleaned: bool = False,
    ) -> pa.Table:
        """A table of `query_id`, `rank` from 1, `id`, `score` and the kept columns, query by query.

        Args:
            texts: The queries, in any form that `Encoder.encode` takes. A blank one has no rows.
            k: The most rows for a query.
            min_score: Return only rows that score at least this.
            exact: Compare with every row, so that none is missed.
            where: As in `search`; it holds for every query.
            query_ids: An id for each query; by default its position.
            cleaned: The queries have been through the index's `clean` and `mask` already.
        """
        index, queries = self._snapshot, _as_strings(texts)
        ids = None if query_ids is None else _as_query_ids(query_ids, len(queries))
        found = self._find(index, queries, k, min_score, exact, where, cleaned)
        rows = index.take(found.b, ["id", *index.kept]).columns
        own = {
            "query_id": found.a if ids is None else ids.take(found.a),
            "rank": (found.ranks() + 1).astype(np.int32),
            "id": rows[0],
            "score": found.score,
        }
        return pa.table(
            own | dict(zip(names_beside(own, index.manifest.keep_columns), rows[1:], strict=True))
        )

    def result_schema(self, query_id_type: pa.DataType) -> pa.Schema:
        """The schema of `search_many`."""
        return self.search_many([], query_ids=pa.array([], query_id_type)).schema

    def count(self, where: Where = None) -> int:
        """How many rows the index holds, or how many of them pass `where`."""
        among = self._select(self._snapshot, where)
        return self.manifest.rows if among is None else sum(len(each.rows) for each in among)

    def _reopen(self) -> None:
        self._snapshot, self._filtered = _open(self._path, self._is_uri), None

    def _select(self, index: Snapshot, where: Where) -> list[Selection] | None:
        """The last filter is remembered, since batches of queries share one."""
        if not (conditions := conditions_of(where, index)):
            return None
        last = self._filtered
        if last is None or last[:2] != (index, conditions):
            last = self._filtered = index, conditions, select(conditions, index)
        return last[2]

    def _find(
        self,
        index: Snapshot,
        texts: pa.Array,
        k: int,
        min_score: float,
        exact: bool,
        where: Where,
        cleaned: bool,
    ) -> Pairs:
        """Pairs of a query and a position among the stored rows."""
        check_limits(k, min_score)
        stored, among = index.manifest, self._select(index, where)
        if (stored.clean or stored.mask) and not cleaned:
            from sts_encoder.search.queries import stored_text

            texts = stored_text(stored).cleaned(
                pa.chunked_array(texts.cast(pa.large_string())).combine_chunks()
            )
        k = min(k, max(stored.rows, 1))
        vectors = index.encoder.encode(texts).astype(np.float16)
        asked = np.flatnonzero(vectors.any(axis=1))
        size, parts = max(min(BATCH_QUERIES, BATCH_RESULTS // k), 1), []
        for start in range(0, len(asked), size):
            batch = asked[start : start + size]
            best = index.nearest(vectors[batch], k, min_score, exact, among)
            parts.append(Pairs(batch[best.a], best.b, best.score))
        return Pairs.concat(parts)


def check_limits(k: int, min_score: float) -> None:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"-k is {k!r}: ask for a whole number of rows, at least 1")
    if not isinstance(min_score, Real) or not 0 <= min_score <= 1:
        raise InputError(f"--min-score is {min_score!r}: scores lie between 0 and 1")


def _as_query_ids(given: Any, count: int) -> pa.Array:
    try:
        ids = given if isinstance(given, pa.Array | pa.ChunkedArray) else pa.array(given)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"query_ids must be a list of ids of one type: {error}") from None
    if len(ids) != count:
        raise InputError(f"there are {count:,} queries and {len(ids):,} query_ids: give one for each")
    return ids


def _open(path: str, is_uri: bool) -> Snapshot:
    if not is_uri:
        return Snapshot.open(Path(os.path.expanduser(path)))  # noqa: PTH111 - Path's own fails on an unknown user
    from sts_encoder.search.remote import fetch_index

    folder = fetch_index(path)
    try:
        return Snapshot.open(folder)
    except (InputError, FileNotFoundError):
        if folder.exists():
            raise
        # Another process has fetched a newer copy, and erased this one.
        return Snapshot.open(fetch_index(path))
