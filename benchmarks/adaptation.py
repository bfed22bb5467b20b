"""What `sts adapt` gains without labels, on Quora's questions and on German.

The texts that a model is scored on are first taken out of the corpus that it adapts to.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import harness
from sts_encoder.evaluation import Pairs, Scorer, average_precision, read_pairs, spearman
from sts_encoder.text.normalise import normalise


@dataclass(frozen=True)
class Trial:
    corpus: str
    test: str
    teacher: str


TRIALS = {
    "questions": Trial("corpora/questions.parquet", "test/qqp.parquet", "Xenova/all-MiniLM-L6-v2"),
    "german": Trial(
        "pairs-research/stsb-de.parquet",
        "test/stsb-de.parquet",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ),
}


def unseen_texts(corpus: Path, test: Pairs) -> pa.Array:
    table = pq.read_table(corpus)
    columns = [table[name].combine_chunks() for name in ("text", "a", "b") if name in table.column_names]
    texts, scored = (
        pc.unique(pa.concat_arrays(columns)),
        pa.concat_arrays([normalise(test.a), normalise(test.b)]),
    )
    return texts.filter(pc.invert(pc.is_in(normalise(texts), scored)))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    parser.add_argument("--max-texts", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=600)
    arguments, rows = parser.parse_args(), []
    for trial in map(TRIALS.__getitem__, arguments.trials):
        test = read_pairs(arguments.data / trial.test)
        texts = unseen_texts(arguments.data / trial.corpus, test)
        metric = average_precision if test.is_binary else spearman
        with tempfile.TemporaryDirectory() as folder:
            corpus, model = Path(folder, "corpus.parquet"), Path(folder, "model")
            pq.write_table(pa.table({"text": texts}), corpus)
            flags = [
                "--teacher",
                trial.teacher,
                "--max-texts",
                arguments.max_texts,
                "--steps",
                arguments.steps,
            ]
            timing = harness.run([*harness.STS, "adapt", "--input", corpus, "--output", model, *flags])
            figures = [f"{metric(Scorer.load(path).score(test), test.labels):.3f}" for path in (None, model)]
        used = min(len(texts), arguments.max_texts)
        rows.append(
            [trial.corpus, f"{used:,}", trial.teacher, trial.test, *figures, f"{timing.cpu_seconds / 60:.0f}"]
        )
    print(
        harness.markdown_table(
            ["corpus", "texts", "teacher", "scored on", "shipped", "adapted", "CPU minutes"], rows
        )
    )


if __name__ == "__main__":
    main()
