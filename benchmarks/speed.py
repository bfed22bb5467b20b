"""Speed and memory beside the peers, as whole processes on the same cores and input.

Results gather in a JSON file, so the parts can be run at different times; a repeated measurement replaces
the earlier one. All of it takes 30 to 60 minutes on two cores, half of them for semhash on a million rows.
"""

import argparse
import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks import harness, peers, speed_report
from benchmarks.speed_report import EARLIER
from sts_encoder import Encoder

RESULTS = harness.ROOT / "benchmarks" / "results"
# WordLlama compares all pairs and MiniLM encodes for 20 minutes.
TOO_SLOW_FOR_A_MILLION = ("wordllama", "minilm")
SLOW = (*TOO_SLOW_FOR_A_MILLION, "semhash")

Figures = dict[str, Any]


class Session:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        path = arguments.results
        self.results: dict[str, Figures] = json.loads(path.read_text()) if path.exists() else {}

    def record(self, name: str, tools: Iterable[str], measure: Callable[[str], Figures]) -> None:
        """The wanted tools take turns, so that a drift in the machine's speed meets them all."""
        given, wanted = self.arguments, [*self.arguments.tools, *[EARLIER] * bool(self.arguments.earlier)]
        runs: dict[str, list[Figures]] = {tool: [] for tool in tools if tool in wanted}
        for turn in range(max(given.repeats, given.peer_repeats)):
            for tool, done in runs.items():
                if turn < (given.peer_repeats if tool in SLOW else given.repeats):
                    done.append(measure(tool))
        for tool, done in runs.items():
            self._store(name, tool, done)

    def _store(self, name: str, tool: str, runs: list[Figures]) -> None:
        figures: Figures = {key: _median([run[key] for run in runs]) for key in runs[0]}
        figures |= {"runs": len(runs), "hardware": harness.hardware()}
        if tool in ("sts", "semhash"):
            figures["model"] = Encoder.load().fingerprint if tool == "sts" else peers.semhash_model()[1]
        self.results[f"{name}/{tool}"] = figures
        print(f"{name}/{tool}: {figures}", file=sys.stderr)
        self.arguments.results.parent.mkdir(parents=True, exist_ok=True)
        self.arguments.results.write_text(json.dumps(self.results, indent=2, sort_keys=True) + "\n")

    def dedup(self, name: str, tools: Iterable[str], corpus: Path) -> None:
        self.record(name, tools, lambda tool: self.run_dedup(tool, corpus, cores=2))

    def text(self, rows: int) -> Path:
        return harness.text_corpus(self.arguments.data, rows // self.arguments.shrink)

    def questions(self) -> Path:
        whole: Path = self.arguments.data / "corpora" / "questions.parquet"
        if self.arguments.shrink == 1:
            return whole
        table = pq.read_table(whole)
        pq.write_table(table[: len(table) // self.arguments.shrink], self.scratch / whole.name)
        return self.scratch / whole.name

    def run_dedup(self, tool: str, corpus: Path, cores: int) -> Figures:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            output = Path(folder, "output")
            if tool in ("sts", EARLIER):
                sts = harness.STS if tool == "sts" else (sys.executable, self.arguments.earlier)
                timing = harness.run([*sts, "dedup", "--input", corpus, "--output", output], cores=cores)
                run = json.loads((output / "run.json").read_text())
                figures = {"kept": run["kept"], "recall": run["estimated_recall"]}
                figures |= {f"seconds: {stage}": spent for stage, spent in run["seconds"].items()}
            else:
                timing = harness.run(
                    [sys.executable, "-m", "benchmarks.peers", tool, corpus, output], cores=cores
                )
                figures = {"kept": pq.read_metadata(output).num_rows}
        rows = pq.read_metadata(corpus).num_rows
        return {"rows": rows, "seconds": timing.seconds, "peak_bytes": timing.peak_bytes, **figures}


def startup(session: Session) -> None:
    commands = {"help": ["--help"], "score": ["score", "My card has not arrived", "Where is my card?"]}
    for name, words in commands.items():
        session.record(name, ["sts"], functools.partial(_time_command, words))


def encode(session: Session) -> None:
    def rate(tool: str) -> Figures:
        command = [sys.executable, "-m", "benchmarks.rates", tool, session.questions()]
        return dict(json.loads(harness.run(command, cores=2).stdout))

    session.record("encode", ["sts", *peers.ENCODERS], rate)


def questions(session: Session) -> None:
    session.dedup("questions", speed_report.RUNNERS, session.questions())


def scale(session: Session) -> None:
    session.dedup("tenth", ["sts"], session.text(190_000))
    session.dedup("whole", ["sts", EARLIER], session.text(1_900_000))


def million(session: Session) -> None:
    tools = [tool for tool in peers.LABELS if tool not in TOO_SLOW_FOR_A_MILLION]
    session.dedup("million", tools, session.text(1_000_000))


def cores(session: Session) -> None:
    """One core and two take turns, so that a drift in the machine's speed meets both."""

    def measure(_: str) -> Figures:
        one, two = (session.run_dedup("sts", session.text(1_000_000), count)["seconds"] for count in (1, 2))
        return {"one core": one, "two cores": two, "ratio": one / two}

    session.record("cores", ["sts"], measure)


PARTS = {part.__name__: part for part in (startup, encode, questions, scale, cores, million)}


def _time_command(words: list[str], _: str) -> Figures:
    return {"seconds": harness.run([*harness.STS, *words], cores=2).seconds}


def _median(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(statistics.median(known), 4) if known else None


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=list(PARTS), help="none: only the tables"
    )
    parser.add_argument("--tools", nargs="+", choices=peers.LABELS, default=list(peers.LABELS))
    parser.add_argument("--repeats", type=int, default=3, help="runs of each measurement")
    parser.add_argument("--peer-repeats", type=int, default=1, help="runs of a slow peer's")
    parser.add_argument("--earlier", type=Path, help="the cli.py of an earlier release, to time it too")
    parser.add_argument("--shrink", type=int, default=1, help="divide the corpora by this, for a trial")
    parser.add_argument("--results", type=Path, default=RESULTS / "speed.json")
    parser.add_argument(
        "--quality", type=Path, default=RESULTS / "quality.json", help="from benchmarks.quality"
    )
    parser.add_argument("--picture", type=Path, help="where to draw speed against quality")
    arguments = parser.parse_args()
    if arguments.parts:
        # Downloads and distillation happen before any clock starts.
        for tool in set(arguments.tools) & set(peers.ENCODERS):
            peers.load(tool).encode(["ready"])
    with tempfile.TemporaryDirectory() as scratch:
        session = Session(arguments, Path(scratch))
        for name in arguments.parts:
            PARTS[name](session)
    quality = json.loads(arguments.quality.read_text())["mean"] if arguments.quality.exists() else {}
    print(speed_report.tables(session.results, quality))
    if arguments.picture:
        speed_report.draw(session.results, quality, arguments.picture)


if __name__ == "__main__":
    main()
