"""A table with two texts in each row, to be scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.io.formats.options import ReadOptions
from sts_encoder.io.source import Source, open_source
from sts_encoder.io.texts import TextColumns
from sts_encoder.progress import Progress

_SIMILARITY = pa.field("similarity", pa.float32())


@dataclass(frozen=True)
class PairTable:
    source: Source
    sides: tuple[TextColumns, TextColumns]

    @classmethod
    def open(cls, data: object, a: TextColumns, b: TextColumns, options: ReadOptions) -> "PairTable":
        source = open_source(data, options, [*a.columns, *b.columns])
        sides = a.resolve(source.schema, "--a-column"), b.resolve(source.schema, "--b-column")
        both = replace(a, columns=sides[0].columns + sides[1].columns)
        source.require(both.stored(source.schema))
        both.check(source)
        if _SIMILARITY.name in source.schema.names:
            raise InputError(f"{source.name} already has a column {_SIMILARITY.name!r}: rename or drop it")
        return cls(source, sides)

    @property
    def scored_schema(self) -> pa.Schema:
        return self.source.written_schema.append(_SIMILARITY)

    def scored(
        self, score: Callable[[pa.Array, pa.Array], np.ndarray], progress: Progress
    ) -> Iterator[pa.RecordBatch]:
        """The rows in their order, with every column, plus `similarity`."""
        start = 0
        with progress.stage("score", self.source.num_rows, "pairs") as advance:
            for batch in self.source.batches(self.source.written_schema.names):
                rows = pa.array(np.arange(start, start + len(batch)))
                a, b = (side.of(batch, rows) for side in self.sides)
                yield batch.append_column(_SIMILARITY, pa.array(score(a, b), _SIMILARITY.type))
                start += len(batch)
                advance(len(batch))
