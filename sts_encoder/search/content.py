"""Rows with their vectors, on their way into a segment: from a corpus, or from earlier segments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from sts_encoder.neighbours import Rows, spill
from sts_encoder.pipeline.memory import Budget
from sts_encoder.search.segment import Segment, vector_hashes

COPIED_ROWS = 8192


@dataclass(frozen=True)
class Content:
    """Row `i` has the vector `vectors[codes[i]]`. Only the codes have to be in memory.

    `tables` gives the rows, about `size` bytes of them: `id`, `text` and the kept columns, as in `schema`.
    """

    schema: pa.Schema
    tables: Callable[[], Iterator[pa.Table]]
    size: int
    codes: np.ndarray
    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def empty(cls, schema: pa.Schema, width: int) -> Self:
        return cls(schema, lambda: iter(()), 0, np.zeros(0, int), np.zeros((0, width), np.float16))

    @classmethod
    def of(cls, segment: Segment, schema: pa.Schema, stays: np.ndarray, budget: Budget) -> Self:
        """Some rows of a segment."""

        def tables() -> Iterator[pa.Table]:
            start = 0
            for table in segment.tables(schema):
                yield table.filter(stays[start : start + len(table)])
                start += len(table)

        used, codes = np.unique(segment.codes()[stays], return_inverse=True)
        vectors = budget.vectors(len(used), segment.width)
        for at in range(0, len(used), COPIED_ROWS):
            spill.put(vectors, at, segment.copied_vectors(used[at : at + COPIED_ROWS]))
        return cls(schema, tables, segment.row_bytes, codes, vectors)

    @classmethod
    def merge(cls, parts: Sequence[Self], budget: Budget) -> Self:
        """The rows in their order. Equal vectors become one."""
        hashes = np.concatenate([vector_hashes(part.vectors) for part in parts])
        _, firsts, copies = np.unique(hashes, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        places, starts = (
            np.searchsorted(kept, firsts)[copies],
            np.cumsum([0, *(len(p.vectors) for p in parts)]),
        )
        vectors = budget.vectors(len(kept), parts[0].vectors.shape[1])
        for number, part in enumerate(parts):
            first, end = np.searchsorted(kept, starts[number : number + 2])
            for at in range(first, end, COPIED_ROWS):
                some = kept[at : min(at + COPIED_ROWS, end)]
                spill.put(vectors, at, spill.take(part.vectors, some - starts[number]))
        codes = np.concatenate(
            [places[start + part.codes] for start, part in zip(starts, parts, strict=False)]
        )

        def tables() -> Iterator[pa.Table]:
            return (table for part in parts for table in part.tables())

        return cls(parts[0].schema, tables, sum(part.size for part in parts), codes, vectors)

    def distinct(self) -> Rows:
        return Rows(self.vectors, np.zeros(len(self.vectors), np.uint64), vector_hashes(self.vectors))
