"""Precision and recall of a default run on labelled test pairs, beside the peers at their own defaults.

Peers' counts are cached in the results file; ours are always measured afresh.
"""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from benchmarks import harness, peers
from benchmarks.quality import PEERS, SETS
from benchmarks.wording import CASES, merges, put_in_frames
from sts_encoder import Encoder
from sts_encoder.evaluation import read_pairs

PUBLIC = ("qqp", "sick", "stsb", "mrpc", "twitter-url", "paws")
RESULTS = harness.ROOT / "benchmarks" / "results" / "defaults.json"

Merge = Callable[[list[str], list[str]], np.ndarray]
Labelled = tuple[list[str], list[str], np.ndarray]


def peer(name: str) -> Merge:
    score, threshold = peers.scorer(name), peers.JACCARD if name == "rensa" else peers.COSINE
    return lambda a, b: score(a, b) >= threshold


def count(merge: Merge, sets: dict[str, Labelled]) -> dict[str, list[int]]:
    """For each set, the duplicates that merge and the other pairs that do."""
    merged = {name: merge(a, b) for name, (a, b, _) in sets.items()}
    return {
        name: [int(merged[name][chosen].sum()) for chosen in (duplicates, ~duplicates)]
        for name, (*_, duplicates) in sets.items()
    }


def cells(counts: dict[str, list[int]], sets: dict[str, Labelled]) -> list[str]:
    public = [
        f"{right / (right + wrong):.2f} / {right / sets[name][2].sum():.2f}" if right + wrong else "none"
        for name, (right, wrong) in counts.items()
        if name in PUBLIC
    ]
    rewrites = sets["everyday"][2]
    shares = [counts["everyday"][0] / rewrites.sum()]
    shares += [counts[name][1] / (~rewrites).sum() for name in ("everyday", "framed")]
    return [*public, *(f"{share:.0%}" for share in shares)]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    arguments = parser.parse_args()
    paths = {name: arguments.data / "test" / f"{name}.parquet" for name in PUBLIC}
    sets: dict[str, Labelled] = {}
    for name, path in {**paths, "everyday": CASES / "everyday-test.tsv"}.items():
        pairs = read_pairs(path)
        sets[name] = pairs.a.to_pylist(), pairs.b.to_pylist(), pairs.duplicates()
    *sides, rewrites = sets["everyday"]
    a, b = (put_in_frames(pa.array(side), 7, "around") for side in sides)
    sets["framed"] = a, b, rewrites

    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in arguments.peers:
        if name not in results:
            results[name] = count(peer(name), sets)
            RESULTS.write_text(json.dumps(results) + "\n")
    encoder = Encoder.load()
    results["sts"] = count(lambda a, b: merges(encoder, a, b)[1], sets)
    rows = [[peers.LABELS[name], *cells(results[name], sets)] for name in ("sts", *arguments.peers)]
    header = [*map(SETS.__getitem__, PUBLIC), "rewrites merged", "near misses merged", "inside a frame"]
    print(harness.markdown_table(["precision / recall", *header], rows))


if __name__ == "__main__":
    main()
