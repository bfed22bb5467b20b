"""An encoder's rate in one process, after loading: `python -m benchmarks.rates TOOL CORPUS` prints JSON."""

import json
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import peers
from sts_encoder import Encoder

TRANSFORMER_TEXTS = 5000


def encoding(tool: str, texts: pa.Array) -> dict[str, float]:
    """From Python strings to vectors, tokenising included. The transformer gets a sample, to save minutes."""
    shuffled = texts.take(np.random.default_rng(0).permutation(len(texts))).to_pylist()
    sample = shuffled[:TRANSFORMER_TEXTS] if tool == "minilm" else shuffled
    encode = Encoder.load().encode if tool == "sts" else peers.load(tool).encode
    encode(shuffled[-64:])
    start = time.perf_counter()
    encode(sample)
    return {"per_second": len(sample) / (time.perf_counter() - start)}


if __name__ == "__main__":
    tool, corpus = sys.argv[1:]
    print(json.dumps(encoding(tool, pc.unique(pq.read_table(corpus, columns=["text"])["text"]))))
