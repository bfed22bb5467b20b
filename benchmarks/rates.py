"""Rates inside one process, after loading: `python -m benchmarks.rates MEASURE CORPUS` prints JSON."""

import functools
import json
import sys
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import peers
from sts_encoder import Encoder
from sts_encoder.encoder.fast import FastNetwork
from sts_encoder.encoder.folder import read_model
from sts_encoder.match.guard import guard_keys
from sts_encoder.neighbours import Layout, Rows, self_join, visits
from sts_encoder.progress import Progress
from sts_encoder.text.normalise import hash_texts, normalise

TRANSFORMER_TEXTS = 5000
NETWORK_BATCH = 4096
# The network's matrices, by what each is multiplied with.
PER_TOKEN = ("recurrent_weight", "gate_weight")
PER_WORD = ("project.weight",)
PER_TEXT = ("head_in.weight", "head_out.weight", "order.weight")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def encoding(tool: str, texts: pa.Array) -> dict[str, float]:
    """From Python strings to vectors, tokenising included. The transformer gets a sample, to save minutes."""
    shuffled = texts.take(np.random.default_rng(0).permutation(len(texts))).to_pylist()
    sample = shuffled[:TRANSFORMER_TEXTS] if tool == "minilm" else shuffled
    encode = Encoder.load().encode if tool == "sts" else peers.load(tool).encode
    encode(shuffled[-64:])
    return {"per_second": len(sample) / seconds(lambda: encode(sample))}


def gemm_gflops() -> float:
    matrix = np.random.default_rng(0).random((1536, 1536), np.float32)
    return 2 * len(matrix) ** 3 / min(seconds(lambda: matrix @ matrix) for _ in range(5)) / 1e9


def recurrence_gflops(encoder: Encoder, texts: pa.Array) -> float:
    """Counts only the matrix products, against all of the network's time, gates and pooling included."""
    stored = read_model(encoder.folder)
    network, flops, elapsed = FastNetwork(stored), 0, 0.0
    for start in range(0, len(texts), NETWORK_BATCH):
        batch = network.tokeniser(texts[start : start + NETWORK_BATCH])
        uses = {
            PER_TOKEN: len(batch.tokens.indices),
            PER_WORD: len(batch.kinds),
            PER_TEXT: len(batch.text_hashes),
        }
        flops += sum(2 * count * stored.tensors[name].size for names, count in uses.items() for name in names)
        elapsed += seconds(functools.partial(network.run, batch))
    return flops / elapsed / 1e9


def join_gflops(encoder: Encoder, texts: pa.Array) -> float:
    """What a float32 GEMM would have to sustain to compare the same pairs in the same time."""
    rows, progress = Rows(encoder.encode_normalised(texts), guard_keys(texts), hash_texts(texts)), Progress()
    plan = self_join(rows, encoder.threshold, progress=progress).plan
    visitors, labels = visits(rows.keys, Layout.fit(rows).route(rows.vectors, rows.keys, plan.probes))
    buckets, is_home = np.unique(labels, return_inverse=True)[1], np.diff(visitors, prepend=-1) > 0
    comparisons = np.bincount(buckets) @ np.bincount(buckets, is_home)
    return float(2 * encoder.dimensions * comparisons / progress.seconds["join"] / 1e9)


def arithmetic(texts: pa.Array) -> dict[str, float]:
    """Run this on one core."""
    encoder, texts = Encoder.load(), pc.unique(normalise(texts))
    return {
        "gemm": gemm_gflops(),
        "recurrence": recurrence_gflops(encoder, texts),
        "join": join_gflops(encoder, texts),
    }


if __name__ == "__main__":
    measure, corpus = sys.argv[1:]
    distinct = pc.unique(pq.read_table(corpus, columns=["text"])["text"])
    print(json.dumps(arithmetic(distinct) if measure == "arithmetic" else encoding(measure, distinct)))
