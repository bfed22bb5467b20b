"""The MinHash peer for documents: `python -m benchmarks.minhash MODE INPUT OUTPUT`.

`shingles` is the usual recipe, word 5-grams. `words` hashes single words, which saves making shingles.
`rho` is rensa's fastest path: it samples a text's words, and flags rows without naming their match.
"""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from rensa import RMinHash, RMinHashLSH

PERMUTATIONS = 128
BANDS = 16
JACCARD = 0.7
SHINGLE = 5
BATCH = 2000


def tokens(text: str, mode: str) -> list[str]:
    words = text.lower().split()
    if mode != "shingles" or len(words) < SHINGLE:
        return words
    return list(map(" ".join, zip(*(words[shift:] for shift in range(SHINGLE)), strict=False)))


def keepers(texts: list[str], mode: str) -> list[int]:
    """Each row's first match among the rows kept before it, or itself."""
    index, sketches, found = RMinHashLSH(JACCARD, PERMUTATIONS, BANDS), [], []
    for start in range(0, len(texts), BATCH):
        sets = [tokens(text, mode) for text in texts[start : start + BATCH]]
        sketches += RMinHash.from_token_sets(sets, PERMUTATIONS, 42)
    for row, sketch in enumerate(sketches):
        found.append(
            min((at for at in index.query(sketch) if sketch.jaccard(sketches[at]) >= JACCARD), default=row)
        )
        if found[-1] == row:
            index.insert(row, sketch)
    return found


def main(mode: str, source: str, output: str) -> None:
    table, folder = pq.read_table(source), Path(output)
    texts = table["text"].to_pylist()
    folder.mkdir(exist_ok=True)
    if mode == "rho":
        matrix = RMinHash.digest_matrix_from_token_sets_rho(
            (tokens(text, mode) for text in texts), PERMUTATIONS, 42
        )
        flags = RMinHashLSH(JACCARD, PERMUTATIONS, BANDS).query_duplicate_flags_matrix_one_shot(matrix)
        kept = [not flag for flag in flags]
    else:
        found = keepers(texts, mode)
        kept = [row == keeper for row, keeper in enumerate(found)]
        pq.write_table(pa.table({"cluster_id": found}), folder / "clusters.parquet")
    pq.write_table(table.filter(pa.array(kept)), folder / "kept.parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
