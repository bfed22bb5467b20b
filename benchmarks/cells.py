"""The join's work per row as a corpus grows, counted on one corpus by making its cells smaller.

Smaller cells are trained on one half of the rows and measured on the other, since they would fit their own.
No Spark runs: the shuffled bytes are those of the codes that its routing sends to the sieve.
"""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import harness
from benchmarks.spark import planted_corpus
from sts_encoder import Encoder
from sts_encoder import neighbours as nb
from sts_encoder.neighbours import cells
from sts_encoder.neighbours.sieve import Sieve
from sts_encoder.spark.engine.routing import Routing
from sts_encoder.spark.runtime.cluster import ROWS_PER_TASK
from sts_encoder.spark.runtime.columns import packed
from sts_encoder.text.normalise import hash_texts, normalise

REAL_CELL_ROWS = cells.CELL_ROWS
ROUTED_ROWS = 50_000


def routing_comparisons(fitted: nb.Cells, vectors: np.ndarray) -> float:
    """With every region, and at each level below with the children of the nearest."""
    regions = fitted.flat(fitted.regions).route(vectors, cells.NEAR_REGIONS)
    count = len(fitted.regions) + np.diff(fitted.starts)[regions].sum(axis=1).mean()
    if fitted.subregions is not None:
        top = nb.Cells(fitted.centre, fitted.scale, fitted.regions, fitted.subregions, fitted.starts)
        count += np.diff(fitted.subregion_starts)[top.route(vectors, cells.NEAR_REGIONS)].sum(axis=1).mean()
    return count


def measure(training: nb.Rows, rows: nb.Rows, cell_rows: int, threshold: float) -> list[str]:
    cells.CELL_ROWS, scale = cell_rows, REAL_CELL_ROWS / cell_rows
    layout = nb.Layout(fitted := nb.Cells.fit(training), rows.keys[:1])
    sample = rows.take(nb.lowest_hashes(rows, 8192))
    tally = nb.tally_matches(sample, rows, layout, threshold)
    plan, sizes = nb.choose_plan(tally, len(rows)), fitted.sizes(rows.vectors)
    some, start = rows.vectors[:: len(rows) // ROUTED_ROWS], time.process_time()
    routes = fitted.route(some, plan.probes)
    routing_time = (time.process_time() - start) / len(some)
    scanned = (np.where(routes < 0, 0, sizes[routes]).sum(axis=1).mean() - 1) * scale
    routing = Routing.of(layout, sizes)
    batch = pa.table(
        {"node": np.arange(len(some)), "key": np.zeros(len(some), np.int64), "vector": packed(some)}
    )
    blocks = round(len(rows) * scale / ROWS_PER_TASK)
    heads = routing.heads(batch, "key", plan.probes, visits=True)
    visits = routing.blocks(heads, plan.probes, blocks, visits=True)[1]
    sent = (len(some) + len(visits)) * (heads.itemsize + Sieve.fit(sample.vectors, threshold).width)
    return [
        f"{len(rows) * scale / 1e6:.0f}M",
        f"{len(fitted):,}",
        f"{plan.probes}",
        f"{plan.recall:.4f} of {plan.recall_pairs:,}",
        f"{routing_comparisons(fitted, some[:5000]):,.0f}",
        f"{scanned:,.0f}",
        f"{routing_time * 1e6:.0f} µs",
        f"{sent / len(some):,.0f}",
    ]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cell-rows", type=int, nargs="+", default=[REAL_CELL_ROWS, 13, 4, 1])
    arguments, encoder = parser.parse_args(), Encoder.load()
    texts = normalise(pq.read_table(planted_corpus(arguments.data, arguments.rows))["text"]).unique()
    rows = nb.Rows(encoder.encode_prepared(texts), np.zeros(len(texts), np.uint64), hash_texts(texts))
    halves = [rows.take(np.flatnonzero(rows.hashes % np.uint64(2) == half)) for half in (0, 1)]
    header = ["stands for", "cells", "probes", "recall", "routing", "scan", "routing's CPU", "shuffled bytes"]
    lines = []
    for cell_rows in arguments.cell_rows:
        sets = [rows, rows] if cell_rows == REAL_CELL_ROWS else halves
        lines.append(measure(sets[0], sets[1], cell_rows, encoder.threshold))
        print(*lines[-1], sep="  ", flush=True)
    print(harness.markdown_table(header, lines))


if __name__ == "__main__":
    main()
