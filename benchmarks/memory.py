"""Whether `--memory` holds: each command runs with the least limit that it accepts."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks import harness


def at_least_memory(label: str, *arguments: object) -> list[str]:
    command = [*harness.STS, *map(str, arguments), "--quiet", "--memory"]
    refusal = subprocess.run([*command, "1MB"], capture_output=True, text=True).stderr
    if not (found := re.search(r"need (\d+) MB", refusal.replace(",", ""))):
        raise SystemExit(f"{label}: no limit was named: {refusal}")
    timing = harness.run([*command, f"{found[1]}MB"])
    line = [label, f"{found[1]} MB", f"{timing.peak_bytes / 1e6:.0f} MB", f"{timing.seconds:.0f} s"]
    print(*line, sep="  ", flush=True)
    return line


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_900_000)
    arguments = parser.parse_args()
    rows, questions = arguments.rows, arguments.data / "corpora" / "questions.parquet"
    with tempfile.TemporaryDirectory() as folder:
        corpus = pq.read_table(harness.text_corpus(arguments.data, rows + rows // 100))
        first, more, state, index, vectors = (
            Path(folder, name)
            for name in ("first.parquet", "more.parquet", "state", "index", "vectors.parquet")
        )
        pq.write_table(corpus[:rows], first, row_group_size=100_000)
        pq.write_table(corpus[rows:], more)
        harness.run([*harness.STS, "embed", "--input", questions, "--output", vectors])
        dedup = ["dedup", "--output", Path(folder, "run"), "--overwrite", "--input"]
        lines = [
            at_least_memory("the questions", *dedup, questions),
            at_least_memory("with `--model multilingual`", *dedup, questions, "--model", "multilingual"),
            at_least_memory("with `--embeddings`", *dedup, questions, "--embeddings", vectors),
            at_least_memory("with `--match overlap`", *dedup, questions, "--match", "overlap"),
            at_least_memory(f"{rows:,} sentences", *dedup, first),
            at_least_memory("as the first night of a state", *dedup, first, "--state", state),
            at_least_memory("a night of 1% more", *dedup, more, "--state", state),
        ]
        shutil.rmtree(state)
        lines += [
            at_least_memory("`sts index` of the sentences", "index", "--input", first, "--output", index),
            at_least_memory("`--add` of 1% more", "index", "--input", more, "--output", index, "--add"),
            at_least_memory("`--remove` of one row", "index", "--output", index, "--remove", 7),
        ]
    print(harness.markdown_table(["run", "least `--memory`", "peak", "time"], lines))
    print(f"\n{harness.hardware()}")


if __name__ == "__main__":
    main()
