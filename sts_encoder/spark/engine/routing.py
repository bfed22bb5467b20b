"""Cells for a corpus, and the block in which each bucket is searched."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import safetensors.numpy

from sts_encoder.match.proposer import listed
from sts_encoder.neighbours import SMALL_PARTITION, Cells, Layout, Rows, lowest_hashes, training_size
from sts_encoder.neighbours.cells import SAMPLES_PER_CELL, subregion_count
from sts_encoder.spark.runtime.cluster import Batches, in_tables, runs
from sts_encoder.spark.runtime.columns import (
    Batch,
    Columns,
    beside,
    packed,
    scattered,
    schema_of,
    unpacked,
    unsigned,
    values,
)
from sts_encoder.spark.runtime.shipping import ship
from sts_encoder.spark.runtime.shuffle import Kinds, Side, by_hash, shuffled
from sts_encoder.spark.runtime.stream import SparkStream, histogram
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work

_COUNT = np.dtype([("key", np.int64), ("rows", np.int64)])


def head_type(probes: int) -> np.dtype:
    """What travels with a text's vector."""
    return np.dtype([("node", np.int64), ("key", np.uint64), ("route", np.int32, (max(probes, 1),))])


@dataclass(frozen=True)
class Routing:
    """Cells lie side by side on a line from 0 to 1, between `lows` and `highs`, each as long as its share.

    Blocks are equal stretches of the line. Neighbouring cells thus share a block, which a row needs to visit
    only once, and a hot cell spans several blocks, which share its rows and all get its visitors.
    """

    layout: Layout
    lows: np.ndarray
    highs: np.ndarray
    is_stored: bool = False  # the cells are a state's, whose keepers know their `home`

    @classmethod
    def of(cls, layout: Layout, sizes: np.ndarray) -> Self:
        """`sizes` are in proportion to the cells' rows."""
        order, highs = np.zeros(1, np.int64), np.empty(len(sizes))
        if (cells := layout.cells) is not None:
            starts = cells.starts if cells.subregion_starts is None else cells.subregion_starts[cells.starts]
            regions = _alike_together(cells.regions.astype(np.float32), np.arange(len(cells.regions)))
            order = np.concatenate([np.arange(*starts[each : each + 2]) for each in regions])
        shares = (sizes + 1) / (sizes + 1).sum()
        highs[order] = shares[order].cumsum()
        return cls(layout, (highs - shares).clip(0), highs)

    def columns(self, key: str, *, visits: bool) -> str:
        """What `heads` reads."""
        return f"node {key} vector" + " home" * (self.is_stored and not visits)

    def heads(self, batch: Batch, key: str, probes: int, *, visits: bool) -> np.ndarray:
        """Of `head_type`. Without `visits`, a route ends at its home."""
        heads, keys = np.empty(len(batch), head_type(probes)), unsigned(batch, key)
        heads["node"], heads["key"], heads["route"] = values(batch, "node"), keys, -1
        if visits:
            heads["route"] = self.layout.route(unpacked(batch), keys, probes)
        else:
            stored = values(batch, "home") if self.is_stored else None
            heads["route"][:, 0] = self.layout.homes(unpacked(batch), keys, probes, stored)
        return heads

    def blocks(
        self, heads: np.ndarray, probes: int, width: int, *, visits: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's home block, and then rows with the other blocks that they visit."""
        keys, nodes, routes = heads["key"].copy(), heads["node"], heads["route"]
        lows, highs = (self.lows * width, self.highs * width) if probes else (np.zeros(1), np.full(1, width))
        large = np.flatnonzero(np.isin(keys, self.layout.large_keys))

        def spans(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            firsts = np.minimum(lows[cells].astype(np.int64), width - 1)
            return firsts, np.clip(np.ceil(highs[cells]).astype(np.int64) - 1, firsts, width - 1)

        homes, cells = (scattered(keys) * width).astype(np.int64), routes[large, 0]
        spots = lows[cells] + (highs[cells] - lows[cells]) * scattered(nodes[large])
        homes[large] = np.clip(spots.astype(np.int64), *spans(cells))
        if not visits:
            return homes, large[:0], homes[:0]
        rows, probed = np.nonzero(routes[large] >= 0)
        rows, blocks = _each_block_once(large[rows], *spans(routes[large[rows], probed]), width)
        return homes, rows[blocks != homes[rows]], blocks[blocks != homes[rows]]


def _alike_together(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """An order that halves them along their widest direction, again and again."""
    if len(members) < 3:
        return members
    centred = points[members] - points[members].mean(axis=0)
    ordered = members[np.argsort(centred @ np.linalg.svd(centred, full_matrices=False)[2][0])]
    return np.concatenate([_alike_together(points, half) for half in np.array_split(ordered, 2)])


def fit_routing(texts: Table, key: str, exact: bool, work: Work, cells: Cells | None = None) -> Routing:
    """As `Layout.fit`: finds the large keys, and trains cells unless the texts have homes in some."""

    def count_keys(_: object) -> list[list[int]]:
        keys = SparkStream(
            texts.scan(key).each(lambda rows: _counted(values(rows, key), 1)), work, len(texts.parts)
        )
        return sorted(listed(keys.regroup("key", _COUNT, texts.rows).map(large_of)))

    def large_of(part: list[np.ndarray]) -> list[list[int]]:
        counts = _counted(part[0]["key"], part[0]["rows"])
        return list(map(list, counts[counts["rows"] > SMALL_PARTITION].tolist()))

    large = work.remember("cells", count_keys) if texts.rows > SMALL_PARTITION else []
    large_keys, rows = (
        np.sort(np.array([key for key, _ in large], np.int64).view(np.uint64)),
        sum(n for _, n in large),
    )
    if exact or not rows:
        return Routing.of(Layout(None, large_keys), np.zeros(1))
    if cells is not None:
        return replace(Routing.of(Layout(cells, large_keys), home_counts(texts, cells)), is_stored=True)
    subregions, names = subregion_count(rows), f"hash {key} vector"
    size = min(subregions * SAMPLES_PER_CELL or rows, training_size(rows))

    def train(batches: Batches) -> Iterator[Columns]:
        sample = unpacked(lowest(batches, names, size))
        cells = Cells.two_levels(sample, subregions) if subregions else Cells.train(sample, rows)
        yield {"content": pa.array([safetensors.numpy.save(cells.arrays() | {"sizes": cells.sizes(sample)})])}

    sample = low_hashes("cells", texts, names, size, work, Layout(None, large_keys), rows)
    trained = work.save("cells", sample.in_one_task(names).map(train), "content")
    arrays = safetensors.numpy.load(trained.read("content")["content"][0].as_py())
    sizes, cells = arrays.pop("sizes"), Cells(**arrays)
    if subregions:
        cells, sizes = _divide(texts, key, Layout(cells, large_keys), rows, work)
    return Routing.of(Layout(cells, large_keys), sizes)


def home_counts(keepers: Table, cells: Cells) -> np.ndarray:
    homes = keepers.scan("home").each(partial(values, name="home"))
    return histogram(homes, len(keepers.parts), len(cells))


def _counted(keys: np.ndarray, rows: np.ndarray | int) -> np.ndarray:
    distinct, places = np.unique(keys, return_inverse=True)
    counts = np.empty(len(distinct), _COUNT)
    counts["key"], counts["rows"] = distinct, np.bincount(places, np.broadcast_to(rows, keys.shape))
    return counts


def low_hashes(
    stage: str, texts: Table, names: str, count: int, work: Work, layout: Layout | None = None, total: int = 0
) -> Table:
    """At least the `count` rows with the lowest hashes: of all, or of the `total` under large keys."""
    if layout is None and texts.rows <= max(count, SMALL_PARTITION):
        return texts
    key, large_keys = names.split()[1], None if layout is None else layout.large_keys

    def low(bound: int, batch: Batch) -> Batch:
        chosen = values(batch, "hash") <= bound
        return batch.filter(
            chosen if large_keys is None else chosen & np.isin(unsigned(batch, key), large_keys)
        )

    # Hashes are even, so six deviations are enough, unless many groups hold the same few texts.
    share = (count + 6 * math.sqrt(count) + 16) / (total or texts.rows)
    while True:
        bound = min(int(share * 2**64), 2**64 - 1) - 2**63
        sample = work.save(stage, texts.scan(names).each(partial(low, bound)), names)
        if sample.rows >= count or share >= 1:
            return sample
        share *= 4


def sample_of(stage: str, texts: Table, names: str, count: int, work: Work) -> pa.Table:
    """The rows with the lowest hashes, on the driver. `names` begin with `hash` and a key."""
    if (known := (texts.place.path, max(count, SMALL_PARTITION))) not in work.samples:
        # One pass serves all the small samples of a run.
        work.samples[known] = low_hashes(stage, texts, " ".join(texts.schema.names), known[1], work)
    return lowest(work.samples[known].batches(names), names, count)


def lowest(batches: Iterable[Batch], names: str, count: int) -> pa.Table:
    best = schema_of(names).empty_table()
    for table in in_tables(batches, 64 << 20):
        best = pa.concat_tables([best, table.select(names.split()).cast(best.schema)])
        hashes, keys = (unsigned(best, name) for name in names.split()[:2])
        best = best.take(lowest_hashes(Rows(hashes, keys, hashes), count))
    return best


def _divide(texts: Table, key: str, top: Layout, rows: int, work: Work) -> tuple[Cells, np.ndarray]:
    """Cuts each subregion where its sample lies. The cells reach the driver's disk, not its memory."""
    subregions, shipped, width = top.cells, ship(work.session, top), work.sizing.width(training_size(rows))
    assert subregions is not None
    count, names = len(subregions), f"hash {key} vector"

    def assign(batch: Batch) -> Columns:
        batch = batch.filter(values(batch, "hash") <= last)
        homes = shipped.get().route(unpacked(batch), unsigned(batch, key), 1)[:, 0].astype(np.int64)
        return beside(batch, subregion=homes)

    def cut(blocks: Iterator[tuple[int, Kinds]]) -> Iterator[Columns]:
        cells = shipped.get().cells
        assert cells is not None
        tables = (next(in_tables(next(kinds)[1])).sort_by("subregion") for _, kinds in blocks)
        for subregion, run in runs(tables, "subregion"):
            sample = unpacked(lowest(run, names, rows))
            centroids = cells.cut(sample, rows)
            sizes = cells.flat(centroids).sizes(sample)
            yield {
                "subregion": subregion,
                "place": np.arange(len(sizes)),
                "vector": packed(centroids),
                "size": sizes,
            }

    sample = low_hashes("cells", texts, names, training_size(rows), work, top, rows)
    surplus = (
        sample.select("hash").orderBy("hash", ascending=False).limit(sample.rows - training_size(rows) + 1)
    )
    last = surplus.groupBy().min().collect()[0][0]
    assigned = sample.scan(names).map(lambda batches: map(assign, in_tables(batches, 64 << 20)))
    by_subregion = shuffled({0: Side(assigned, f"subregion {names}", by_hash("subregion", width))}, width)
    cut_up = work.save("cells", by_subregion.map(cut), "subregion place vector size")
    counts, sizes = np.zeros(count, np.int64), np.zeros(cut_up.rows, np.int64)
    for batch in cut_up.batches("subregion"):
        counts += np.bincount(values(batch, "subregion"), minlength=count)
    with tempfile.TemporaryFile() as file:
        centroids = np.asarray(np.memmap(file, np.float16, "w+", shape=(cut_up.rows, len(subregions.centre))))
    for batch in cut_up.batches("subregion place vector size"):
        places = (counts.cumsum() - counts)[values(batch, "subregion")] + values(batch, "place")
        centroids[places], sizes[places] = unpacked(batch), values(batch, "size")
    return subregions.divided(centroids, counts), sizes


def _each_block_once(
    rows: np.ndarray, firsts: np.ndarray, lasts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs of a row and a block, from a range of blocks for each entry of `rows`."""
    spans = lasts - firsts + 1
    both = (rows * width + firsts - (spans.cumsum() - spans)).repeat(spans) + np.arange(spans.sum())
    both.sort()
    return np.divmod(both[np.diff(both, prepend=-1) > 0], width)
