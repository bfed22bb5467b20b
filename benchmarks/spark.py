"""Spark at two sizes, and against the local engine: time, shuffle, memory, recall and planted duplicates."""

import json
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import harness
from sts_encoder import Encoder
from sts_encoder.machine import cache_folder

PLANTED_SHARE = 0.1
PART_ROWS = 500_000
CHECKED_PLANTS = 20_000
DRIVER, JVM, WORKERS, EXECUTOR = "Python driver", "JVM", "Python workers", "JVM and workers together"


@dataclass(frozen=True)
class Measured:
    run: dict
    seconds: float
    shuffled_bytes: int
    peaks: Counter[str]
    cpu_seconds: Counter[str]
    found: tuple[float, float]


def planted_corpus(data: Path, rows: int) -> Path:
    """Cached parts of `id`, `text` and `original`, which for a planted duplicate is the id of its source."""
    folder = cache_folder() / "benchmarks" / f"planted-{rows}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        real = pq.read_table(harness.text_corpus(data))["text"].cast(pa.large_string()).combine_chunks()
        for start in range(0, rows, PART_ROWS):
            part = _part(real, start, min(PART_ROWS, rows - start), rows)
            pq.write_table(part, folder / f"{start:012}.parquet", row_group_size=50_000)
        (folder / "_SUCCESS").touch()
    return folder


def _part(real: pa.Array, start: int, count: int, rows: int) -> pa.Table:
    """The last tenth of the ids are edits of rows drawn from all the others."""
    random, ids = np.random.default_rng(start), np.arange(start, start + count)
    originals = round(rows * (1 - PLANTED_SHARE))
    is_planted = ids >= originals
    sources = np.where(is_planted, random.integers(0, originals, count), ids)
    texts = _texts(real, sources)
    edits = [_edit(text, random) for text in texts.filter(is_planted).to_pylist()]
    texts = pc.replace_with_mask(texts, pa.array(is_planted), pa.array(edits, texts.type))
    return pa.table({"id": ids, "text": texts, "original": pa.array(sources, mask=~is_planted)})


def _texts(real: pa.Array, ids: np.ndarray) -> pa.Array:
    """The real texts, and past their end the first half of one joined to the second half of another."""
    laps, places = np.divmod(ids, len(real))
    firsts = real.take(places)
    if not laps.any():
        return firsts
    seconds = real.take((places + laps * 104_729) % len(real))
    halves = [
        " ".join([*a[: len(a) // 2], *b[len(b) // 2 :]])
        for a, b in zip(
            *(map(str.split, each.filter(laps > 0).to_pylist()) for each in (firsts, seconds)), strict=True
        )
    ]
    return pc.replace_with_mask(firsts, pa.array(laps > 0), pa.array(halves, real.type))


def _edit(text: str, random: np.random.Generator) -> str:
    """A typo, a doubled word, other punctuation, or a greeting."""
    words = text.split() or [""]
    at, kind = random.integers(len(words)), random.integers(4)
    if kind == 0:
        middle = len(words[at]) // 2
        words[at] = words[at][:middle] + words[at][middle + 1 :]
    elif kind == 1:
        words.insert(at, words[at])
    elif kind == 2:
        words[-1] = words[-1].rstrip(".?!") + "..."
    else:
        words.insert(0, "Hi,")
    return " ".join(words)


def measure(corpus: Path, master: str, scratch: Path) -> Measured:
    seconds, usage = _submit(corpus, master, scratch)
    run = json.loads((scratch / "spark" / "run.json").read_text())
    found = _found(corpus, scratch / "spark", run["threshold"])
    return Measured(run, seconds, _shuffled_bytes(scratch / "events"), *usage, found)


def nights(data: Path, rows: int, master: str, scratch: Path) -> list[list[str]]:
    """A state's first night, and then one that adds a hundredth."""
    real = pq.read_table(harness.text_corpus(data))["text"].cast(pa.large_string()).combine_chunks()
    added, lines = rows // 100, []
    pq.write_table(_part(real, rows, added, round((rows + added) / (1 - PLANTED_SHARE))), scratch / "added")
    for name, corpus in [("first night", planted_corpus(data, rows)), ("1% more", scratch / "added")]:
        seconds, (peaks, _) = _submit(corpus, master, scratch, "--state", str(scratch / "state"))
        lines.append([f"{rows:,} rows, {name}", f"{seconds:.0f}", harness.gigabytes(peaks[DRIVER])])
    return lines


def _submit(corpus: Path, master: str, scratch: Path, *flags: str) -> tuple[float, tuple[Counter, Counter]]:
    (events := scratch / "events").mkdir(exist_ok=True)
    settings = [
        f"spark.eventLog.dir={events}",
        "spark.eventLog.enabled=true",
        "spark.eventLog.compress=false",
    ]
    settings += ["spark.driver.maxResultSize=32m", "spark.ui.enabled=false", "spark.driver.host=127.0.0.1"]
    command = [*harness.STS, "submit", "dedup", "--master", master, *(f"--conf={each}" for each in settings)]
    command += ["--", "--input", str(corpus), "--output", str(scratch / "spark"), "--overwrite", *flags]
    start = time.perf_counter()
    usage = _watch(command, scratch / "log")
    return time.perf_counter() - start, usage


def _watch(command: Sequence[str], log: Path) -> tuple[Counter[str], Counter[str]]:
    """Runs a command, and samples the peak resident memory and the CPU seconds of each kind of process."""
    peaks: Counter[str] = Counter()
    busy: dict[tuple[str, int], float] = {}
    with log.open("w") as file, psutil.Popen(command, stdout=file, stderr=file) as jvm:
        while jvm.poll() is None:
            now: Counter[str] = Counter()
            for kind, process in _processes(jvm):
                with suppress(psutil.Error):
                    now[kind] += process.memory_info().rss
                    busy[kind, process.pid] = sum(process.cpu_times()[:2])
            now[EXECUTOR] = now[JVM] + now[WORKERS]
            peaks |= now
            time.sleep(0.25)
    if jvm.returncode:
        raise SystemExit(log.read_text()[-3000:])
    return peaks, Counter({kind: sum(busy[key] for key in busy if key[0] == kind) for kind in peaks})


def _processes(jvm: psutil.Process) -> Iterator[tuple[str, psutil.Process]]:
    """`sts submit` becomes the JVM, which starts the others."""
    yield JVM, jvm
    with suppress(psutil.Error):
        for child in jvm.children(recursive=True):
            with suppress(psutil.Error):
                words = child.cmdline() if child.name().startswith("python") else []
                if "pyspark.daemon" in words:
                    yield WORKERS, child
                elif any(word.endswith("dedup.py") for word in words):
                    yield DRIVER, child


def _shuffled_bytes(events: Path) -> int:
    lines = (line for file in events.rglob("events_*") for line in file.read_text().splitlines())
    tasks = (json.loads(line) for line in lines if '"SparkListenerTaskEnd"' in line[:40])
    return sum(task["Task Metrics"]["Shuffle Write Metrics"]["Shuffle Bytes Written"] for task in tasks)


def _found(corpus: Path, output: Path, threshold: float) -> tuple[float, float]:
    """The share of sampled plants that were removed: of all, and of those that score the threshold."""
    table = pq.read_table(corpus)
    plants = table.filter(table["original"].is_valid())[:CHECKED_PLANTS]
    kept = pq.read_table(output / "clusters.parquet", columns=["kept"])["kept"].take(plants["id"]).to_numpy()
    scores = Encoder.load().score(plants["text"], table["text"].take(plants["original"]))
    return float(np.mean(~kept)), float(np.mean(~kept[scores >= threshold]))


def _table(results: dict[int, Measured]) -> str:
    def line(name: str, cell: Callable[[Measured], str]) -> list[str]:
        return [name, *(cell(each) for each in results.values())]

    stages = dict.fromkeys(stage for each in results.values() for stage in each.run["seconds"])
    lines = [line("whole job, start-up included", lambda each: f"{each.seconds:.0f} s")]
    lines += [
        line(stage, lambda each, stage=stage: f"{each.run['seconds'].get(stage, 0):.1f} s")
        for stage in stages
    ]
    lines.append(line("shuffled per row", lambda each: f"{each.shuffled_bytes / each.run['rows']:,.0f} B"))
    for kind in (DRIVER, JVM, WORKERS, EXECUTOR):
        lines.append(
            line(f"peak memory: {kind}", lambda each, kind=kind: harness.gigabytes(each.peaks[kind]))
        )
    for kind in (DRIVER, JVM, WORKERS):
        lines.append(line(f"CPU: {kind}", lambda each, kind=kind: f"{each.cpu_seconds[kind]:.0f} s"))
    lines += [
        line("estimated recall", lambda each: _recall(each.run)),
        line("rows removed", lambda each: f"{each.run['removed']:,}"),
        line("planted duplicates removed", lambda each: f"{each.found[0]:.1%}"),
        line("of those that score the threshold against their source", lambda each: f"{each.found[1]:.1%}"),
    ]
    return harness.markdown_table(["", *(f"{rows:,} rows" for rows in results)], lines)


def _recall(run: dict) -> str:
    return (
        "none"
        if run["estimated_recall"] is None
        else f"{run['estimated_recall']:.4f} of {run['recall_pairs']:,} pairs"
    )


def _against_local(corpus: Path, spark: Measured, scratch: Path) -> str:
    local = harness.run([*harness.STS, "dedup", "--input", corpus, "--output", scratch / "local"])
    kept = [
        pq.read_table(scratch / name / "clusters.parquet")["kept"].to_numpy() for name in ("local", "spark")
    ]
    return (
        f"At {spark.run['rows']:,} rows the local engine takes {local.seconds:.0f} s "
        f"({local.cpu_seconds:.0f} s of CPU), and Spark "
        f"{spark.seconds / local.seconds:.1f} times that. They differ on {np.sum(kept[0] != kept[1])} rows."
    )


def _projection(largest: Measured) -> str:
    """The CPU time of all processes, in proportion. benchmarks/cells.py shows how the join grows."""
    hours = largest.cpu_seconds.total() * 10**9 / largest.run["rows"] / 3600
    return f"At that cost per row, a billion rows take {hours:.0f} core-hours."


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument(
        "--cores", type=int, default=2, help="of the one executor, which shares the driver's JVM"
    )
    parser.add_argument("--state", action="store_true", help="measure two nights in place of a plain run")
    arguments = parser.parse_args()
    results, sizes = {}, sorted(arguments.rows)
    print(harness.hardware(), end="\n\n")
    if arguments.state:
        lines = []
        for rows in sizes:
            with tempfile.TemporaryDirectory() as scratch:
                lines += nights(arguments.data, rows, f"local[{arguments.cores}]", Path(scratch))
        return print(harness.markdown_table(["", "seconds", "peak memory of the Python driver"], lines))
    for rows in sizes:
        corpus, scratch = planted_corpus(arguments.data, rows), Path(tempfile.mkdtemp())
        try:
            results[rows] = measure(corpus, f"local[{arguments.cores}]", scratch)
            if rows == sizes[0]:
                print(_against_local(corpus, results[rows], scratch), end="\n\n", flush=True)
        finally:
            shutil.rmtree(scratch)
    print(_table(results), end="\n\n")
    if len(sizes) > 1:
        ratio = results[sizes[-1]].seconds / results[sizes[0]].seconds
        print(f"{sizes[-1] / sizes[0]:g} times the rows take {ratio:.1f} times the time.", end="\n\n")
    print(_projection(results[sizes[-1]]))


if __name__ == "__main__":
    main()
