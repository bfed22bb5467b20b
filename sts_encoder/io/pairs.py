"""A table with two texts in each row, to be scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io.columns import join_texts, resolve_text_columns
from sts_encoder.io.formats.options import ReadOptions
from sts_encoder.io.limits import check_text_lengths
from sts_encoder.io.source import Source, open_source
from sts_encoder.progress import Progress

_SIMILARITY = pa.field("similarity", pa.float32())


@dataclass(frozen=True)
class PairTable:
    source: Source
    columns: tuple[str, str]

    @classmethod
    def open(cls, data: object, a: str, b: str, options: ReadOptions) -> "PairTable":
        source = open_source(data, options, [a, b])
        (first,) = resolve_text_columns(source.schema, a, "--a-column")
        (second,) = resolve_text_columns(source.schema, b, "--b-column")
        source.require([first, second])
        if _SIMILARITY.name in source.schema.names:
            raise InputError(f"{source.name} already has a column {_SIMILARITY.name!r}: rename or drop it")
        return cls(source, (first, second))

    @property
    def scored_schema(self) -> pa.Schema:
        return self.source.schema.append(_SIMILARITY)

    def scored(
        self, score: Callable[[pa.Array, pa.Array], np.ndarray], progress: Progress
    ) -> Iterator[pa.RecordBatch]:
        """The rows in their order, with every column, plus `similarity`."""
        start = 0
        with progress.stage("score", self.source.num_rows, "pairs") as advance:
            for batch in self.source.batches():
                a, b = (join_texts(batch, [column]) for column in self.columns)
                for texts in a, b:
                    check_text_lengths(texts, pa.array(np.arange(start, start + len(batch))))
                yield batch.append_column(_SIMILARITY, pa.array(score(a, b), _SIMILARITY.type))
                start += len(batch)
                advance(len(batch))
