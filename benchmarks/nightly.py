"""Nightly runs: 1% added to a large state against a full run, and the 100th night against the 2nd."""

import json
import shutil
import statistics
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import harness

REPEATS = 3


class Bench:
    """Runs whole `sts dedup` processes on spans of one corpus."""

    def __init__(self, corpus: pa.Table, scratch: Path) -> None:
        self._corpus, self._scratch = corpus, scratch
        self.state = scratch / "state"

    def run(self, start: int, stop: int, *flags: object) -> harness.Timing:
        rows = self._scratch / "rows.parquet"
        pq.write_table(self._corpus[start:stop], rows, row_group_size=100_000)
        output = ["--output", self._scratch / "output", "--overwrite", "--json", "--quiet"]
        return harness.run([*harness.STS, "dedup", "--input", rows, *output, *flags])

    def trial(self, start: int, stop: int, *flags: object) -> harness.Timing:
        """A night on a copy of the state. Its files never change, so links will do."""
        copy = shutil.copytree(
            self.state, self._scratch / "copy", copy_function=lambda a, b: Path(b).hardlink_to(a)
        )
        timing = self.run(start, stop, "--state", copy, *flags)
        shutil.rmtree(copy)
        return timing

    def timed(self, start: int, stop: int) -> harness.Timing:
        return harness.median([self.trial(start, stop) for _ in range(REPEATS)])

    def recall(self, start: int, stop: int) -> str:
        """Of the rows that a night removes under --exact, the share that get the same keeper without it."""
        results = []
        for flags in (["--exact"], []):
            self.trial(start, stop, *flags)
            results.append(pq.read_table(self._scratch / "output" / "clusters.parquet"))
        near = results[0]["reason"].to_numpy() == "near"
        same = results[0]["kept_id"].to_numpy()[near] == results[1]["kept_id"].to_numpy()[near]
        return f"{same.mean():.4f} of {len(same):,} near duplicates" if len(same) else "no near duplicates"


def line(label: str, timing: harness.Timing, against: harness.Timing | None = None) -> list[str]:
    ratio = f"{timing.seconds / against.seconds:.3f}" if against else ""
    return [label, f"{timing.seconds:.2f} s", harness.gigabytes(timing.peak_bytes), ratio]


def grow(bench: Bench, nights: int, step: int) -> list[list[str]]:
    """Builds the state night by night, from nothing."""
    timings, medians = [], {}
    for night in range(1, nights + 1):
        span = (night - 1) * step, night * step
        if night in (2, nights):
            medians[night] = bench.timed(*span)
        timings.append(bench.run(*span, "--state", bench.state))
    slowest = max(timings, key=lambda timing: timing.seconds)
    facts, mean = json.loads(slowest.stdout)["state"], statistics.mean(each.seconds for each in timings)
    return [
        line(f"night 2, at {step:,} rows a night", medians[2]),
        line(f"night {nights}, against night 2", medians[nights], medians[2]),
        line(
            f"the slowest, night {facts['run']}" + ", which retrained" * facts["retrained"],
            slowest,
            medians[2],
        ),
        ["the mean of all nights", f"{mean:.2f} s", "", f"{mean / medians[2].seconds:.3f}"],
    ]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1_900_000, help="in the state")
    parser.add_argument("--nights", type=int, default=100, help="that build it; 1 leaves that comparison out")
    parser.add_argument("--full-seconds", type=float, help="a full run's time, if it was just measured")
    arguments = parser.parse_args()
    step = arguments.rows // arguments.nights
    rows = step * arguments.nights
    added = rows, rows + rows // 100
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(pq.read_table(harness.text_corpus(arguments.data, added[1])), Path(scratch))
        if arguments.nights > 1:
            lines = grow(bench, arguments.nights, step)
        else:
            lines = [line(f"one first night of {rows:,} rows", bench.run(0, rows, "--state", bench.state))]
        if arguments.full_seconds:
            full = harness.Timing(arguments.full_seconds, 0, 0, "")
        else:
            full = bench.run(0, added[1])
            lines.append(line(f"a full run of {added[1]:,} rows, without a state", full))
        lines.append(line(f"1% added to {rows:,} rows, against the full run", bench.timed(*added), full))
        recall = bench.recall(*added)
    print(harness.markdown_table(["run", "time", "peak memory, mapped files included", "ratio"], lines))
    print(f"\nRecall of that last night against --exact: {recall}.\n\n{harness.hardware()}")


if __name__ == "__main__":
    main()
