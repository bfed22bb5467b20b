"""Quality beside the peers: the nine test sets, precision and recall at the threshold, and near misses.

Peers' figures are cached in the results file; ours are always measured afresh.
"""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import harness, peers
from benchmarks.wording import CASES, merges
from sts_encoder.evaluation import (
    Pairs,
    Scorer,
    average_precision,
    precision_recall,
    read_pairs,
    spearman,
)

SETS = {
    "sick": "SICK",
    "stsb": "STS-B",
    "sts17": "STS17",
    "qqp": "QQP",
    "mrpc": "MRPC",
    "paws": "PAWS",
    "twitter-url": "TwitterURL",
    "abt-buy": "Abt-Buy",
    "dblp-acm": "DBLP-ACM",
}
PEERS = ("rensa", "semhash", "wordllama", "minilm")
REWRITES_MERGED = 0.75
RESULTS = harness.ROOT / "benchmarks" / "results" / "quality.json"


def measure(score: Callable[[Pairs], np.ndarray], sets: dict[str, Pairs], cases: Pairs) -> dict[str, float]:
    figures = {
        name: (average_precision if pairs.is_binary else spearman)(score(pairs), pairs.labels)
        for name, pairs in sets.items()
    }
    scores, rewrites = score(cases), cases.labels == 1
    threshold = np.quantile(scores[rewrites], 1 - REWRITES_MERGED, method="lower")
    near_misses = float(np.mean(scores[~rewrites] >= threshold))
    return {**figures, "mean": float(np.mean(list(figures.values()))), "near misses": near_misses}


def measure_peer(name: str, sets: dict[str, Pairs], cases: Pairs) -> dict[str, float]:
    score = peers.scorer(name)
    return measure(lambda pairs: score(pairs.a.to_pylist(), pairs.b.to_pylist()), sets, cases)


def verdicts(scorer: Scorer, pairs: Pairs) -> list[np.ndarray]:
    """Which pairs merge in a default run, and which with `--no-guard`."""
    return [merges(scorer.encoder, pairs.a, pairs.b)[1], scorer.score(pairs) >= scorer.encoder.threshold]


def threshold_table(scorer: Scorer, sets: dict[str, Pairs]) -> str:
    rows = []
    for name, pairs in sets.items():
        duplicates = pairs.duplicates()
        cells = [
            "no matches" if np.isnan(figure) else f"{figure:.3f}"
            for merged in verdicts(scorer, pairs)
            for figure in precision_recall(merged, duplicates)
        ]
        rows.append([SETS[name], f"{duplicates.mean():.0%}", *cells])
    header = ["set", "duplicates", "precision", "recall", "precision, `--no-guard`", "recall, `--no-guard`"]
    return harness.markdown_table(header, rows)


def cases_table(scorer: Scorer, path: Path) -> str:
    cases = read_pairs(path)
    kinds = np.array([line.split("\t")[0] for line in path.read_text().splitlines()[1:]])
    merged = verdicts(scorer, cases)
    rows = []
    for label, title in ((0, "near misses"), (1, "rewrites")):
        chosen = cases.labels == label
        groups = {f"**{title}**": chosen} | {kind: kinds == kind for kind in dict.fromkeys(kinds[chosen])}
        for name, group in groups.items():
            rows.append([name, *(f"{each[group].sum()} of {group.sum()}" for each in merged)])
    return harness.markdown_table(["kind", "merged", "merged with `--no-guard`"], rows)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--split", choices=["test", "dev"], default="test", help="choose models on dev only")
    parser.add_argument("--model", help="a model folder in place of the shipped one")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    arguments = parser.parse_args()
    paths = {name: arguments.data / arguments.split / f"{name}.parquet" for name in SETS}
    sets = {
        name: read_pairs(path) for name, path in paths.items() if arguments.split == "test" or path.exists()
    }
    cases_path, scorer = CASES / f"{arguments.split}.tsv", Scorer.load(arguments.model)
    cases = read_pairs(cases_path)

    published = arguments.split == "test"
    results = json.loads(RESULTS.read_text())["tools"] if published and RESULTS.exists() else {}
    results |= {name: measure_peer(name, sets, cases) for name in arguments.peers if name not in results}
    results["sts"] = measure(scorer.score, sets, cases)
    if published and not arguments.model:
        RESULTS.parent.mkdir(exist_ok=True)
        means = {name: figures["mean"] for name, figures in results.items()}
        RESULTS.write_text(json.dumps({"mean": means, "tools": results}, indent=1) + "\n")

    rows = [
        [peers.LABELS[name], *(f"{figure:.3f}" for figure in results[name].values())]
        for name in (*arguments.peers, "sts")
    ]
    print(
        harness.markdown_table(["", *map(SETS.__getitem__, sets), "mean", "near misses merged"], rows),
        end="\n\n",
    )
    print(
        f"At the threshold {scorer.encoder.threshold}:", threshold_table(scorer, sets), sep="\n\n", end="\n\n"
    )
    print(cases_table(scorer, cases_path))
    if published:
        swaps = verdicts(scorer, read_pairs(CASES / "swaps.tsv"))[0]
        print(f"\nOf {len(swaps)} exchanges of two related things, {swaps.sum()} merge.")


if __name__ == "__main__":
    main()
