"""A table's files, and how a shuffle leaves in them the rows that lie in order already."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.spark.runtime.cluster import Batches
from sts_encoder.spark.runtime.columns import Batch, Columns, values
from sts_encoder.spark.runtime.hadoop import is_hadoop
from sts_encoder.store.locations import Location

POINTERS = "block part place"
_MOST_READERS = 4  # of one batch


def read_part(file: Location, names: str, only: Iterable[int] | None = None) -> Batches:
    """Of an Arrow file, `only` the batches with these numbers can be had."""
    with pa.memory_map(file.path) if file.is_local else file.open() as stream:
        if is_hadoop(file):
            yield from pq.ParquetFile(stream).iter_batches(columns=names.split())
            return
        fields = list(map(pa.ipc.open_file(stream).schema.get_field_index, names.split()))
        reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=fields))
        numbers = range(reader.num_record_batches) if only is None else only
        yield from (reader.get_batch(each).select(names.split()) for each in numbers)


def part_writer(place: Location, file: Path, schema: pa.Schema) -> Any:
    return pq.ParquetWriter(file, schema) if is_hadoop(place) else pa.ipc.new_file(str(file), schema)


@dataclass(frozen=True)
class Saved:
    """Rows of Arrow files. A block that has a good share of a batch gets a pointer, and reads it there.

    `blocks` gives each row's from the columns `keys`, and -1 for a row that is not wanted.
    """

    files: Sequence[Location]
    names: str
    keys: str
    blocks: Callable[[Batch], np.ndarray]

    def pointers(self, parts: Iterable[int]) -> Iterator[Columns]:
        for part in parts:
            for place, (_, readers) in enumerate(self._readers(part)):
                yield {
                    "block": readers,
                    "part": np.full(len(readers), part),
                    "place": np.full(len(readers), place),
                }

    def strays(self, parts: Iterable[int]) -> Batches:
        """The rows that no pointer covers."""
        for part in parts:
            stray = [~np.isin(blocks, [-1, *readers]) for blocks, readers in self._readers(part)]
            places = [place for place, each in enumerate(stray) if each.any()]
            for place, rows in zip(places, read_part(self.files[part], self.names, places), strict=True):
                yield rows.filter(stray[place])

    def fetch(self, pointers: Iterable[Batch]) -> Batches:
        for batch in pointers:
            for block, part, place in zip(*(values(batch, name) for name in POINTERS.split()), strict=True):
                (rows,) = read_part(self.files[part], self.names, [place])
                is_here = self.blocks(rows) == block
                yield rows if is_here.all() else rows.filter(is_here)

    def _readers(self, part: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each batch, its rows' blocks, and those that read it."""
        for rows in read_part(self.files[part], self.keys):
            used, counts = np.unique(blocks := self.blocks(rows), return_counts=True)
            yield blocks, used[(used >= 0) & (counts * _MOST_READERS >= len(rows))]
