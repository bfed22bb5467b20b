"""Search beside FAISS's brute-force L1: recall@10, each ranking's speed, and one query from the shell."""

import tempfile
import time
from pathlib import Path

import faiss
import numpy as np
import pyarrow.parquet as pq

from benchmarks import harness
from sts_encoder.search import Index, files

K = 10
REPEATS = 5


def sample_texts(path: Path, count: int) -> list[str]:
    texts = pq.read_table(path, columns=["text"])["text"].combine_chunks().unique()
    return list(texts.take(np.random.default_rng(0).permutation(len(texts))[:count]).to_pylist())


def brute_force(index: Index) -> faiss.Index:
    """Over the index's distinct vectors, as `Index.search` is."""
    dimensions = index.encoder.dimensions
    flat = faiss.IndexFlat(dimensions, faiss.METRIC_L1)
    flat.add(np.fromfile(index.folder / files.VECTORS, np.float16).reshape(-1, dimensions).astype(np.float32))
    return flat


def top_scores(index: Index, queries: list[str], exact: bool) -> tuple[np.ndarray, float]:
    """The scores, and the seconds for a query, encoding included."""
    start = time.perf_counter()
    found = index.search_many(queries, K, exact=exact, rank="vector")
    return found["score"].to_numpy().reshape(-1, K), (time.perf_counter() - start) / len(queries)


def compare(index: Index, flat: faiss.Index, queries: list[str], checked: int) -> list[str]:
    """Our exact search is the truth for all queries, once FAISS has agreed with it on the first few."""
    turns = [[top_scores(index, queries, exact) for exact in (True, False)] for _ in range(REPEATS)]
    (truth, _), (found, _) = turns[0]
    exact_seconds, seconds = np.median([[seconds for _, seconds in turn] for turn in turns], axis=0)
    start = time.perf_counter()
    index.search_many(queries, K)
    hybrid_seconds = (time.perf_counter() - start) / len(queries)
    vectors, start = index.encoder.encode(queries[:checked]), time.perf_counter()
    distances = flat.search(vectors, K)[0]
    faiss_seconds = (time.perf_counter() - start) / len(vectors)
    # FAISS holds exact copies once, so it may lack some of our scores but can have none that is better.
    if (
        not np.allclose(np.exp(-distances[:, 0]), truth[:checked, 0])
        or (np.exp(-distances) > truth[:checked] + 1e-5).any()
    ):
        raise SystemExit("exact search disagrees with FAISS")
    recall = (found >= truth[:, -1:]).mean()
    times = [f"{1000 * each:.2f}" for each in (hybrid_seconds, seconds, exact_seconds, faiss_seconds)]
    return [f"{recall:.4f}", *times, f"{exact_seconds / seconds:.1f}×"]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_900_000)
    parser.add_argument("--queries", type=int, default=2000, help="of each kind")
    parser.add_argument("--faiss-queries", type=int, default=100, help="how many of them FAISS answers too")
    arguments = parser.parse_args()
    corpus = harness.text_corpus(arguments.data, arguments.rows)
    held_out = pq.read_table(harness.text_corpus(arguments.data))["text"][arguments.rows :]
    kinds = {
        "held-out sentences": held_out[: arguments.queries].to_pylist(),
        "questions from elsewhere": sample_texts(
            arguments.data / "corpora" / "questions.parquet", arguments.queries
        ),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "index")
        built = harness.run([*harness.STS, "index", "--input", corpus, "--output", folder])
        size = sum(file.stat().st_size for file in folder.rglob("*"))
        shell = [*harness.STS, "search", "--index", folder]
        single = harness.median(
            [harness.run([*shell, text]) for text in kinds["questions from elsewhere"][:5]]
        )
        index = Index.open(folder)
        flat = brute_force(index)
        rows = [
            [kind, *compare(index, flat, texts, arguments.faiss_queries)]
            for kind, texts in kinds.items()
            if texts
        ]
    print(f"{harness.hardware()}; {index.manifest.rows:,} rows; model {index.encoder.fingerprint}\n")
    header = [
        "queries",
        "recall@10 by vector",
        "ms a query: hybrid",
        "vector",
        "vector, `--exact`",
        "FAISS flat L1",
        "vector against `--exact`",
    ]
    print(harness.markdown_table(header, rows))
    print(f"\n`sts index`: {built.seconds:.1f} s, {harness.gigabytes(built.peak_bytes)} of memory, ", end="")
    print(
        f"{harness.gigabytes(size)} on disk. One query from the shell, files cached: {single.seconds:.2f} s."
    )


if __name__ == "__main__":
    main()
