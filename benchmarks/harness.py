"""What the benchmarks share: timing whole processes, corpora of a given size, and tables."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.machine import cache_folder

ROOT = Path(__file__).resolve().parent.parent
STS = (sys.executable, str(ROOT / "cli.py"))

# A child's peak memory starts at its parent's, so a bare interpreter stands between it and the benchmark.
_STOPWATCH = """
import json, os, sys, time
report, cores, *command = sys.argv[1:]
if int(cores):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(report, "w") as file:
    json.dump([time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak], file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="the data sets, as in docs/model.md")
    return arguments


def run(command: Iterable[object], *, cores: int = 0, env: Mapping[str, str] | None = None) -> Timing:
    """Times a whole process, pinned to `cores` of them unless 0. A failure ends the benchmark."""
    words = [str(word) for word in command]
    variables = {**os.environ, **({"OMP_NUM_THREADS": str(cores)} if cores else {}), **(env or {})}
    os.sync()  # or this run would wait for the disk to take the files of the one before
    with tempfile.NamedTemporaryFile() as report:
        stopwatch = [sys.executable, "-I", "-S", "-c", _STOPWATCH, report.name, str(cores)]
        done = subprocess.run([*stopwatch, *words], capture_output=True, text=True, env=variables)
        if done.returncode:
            raise SystemExit(
                f"{' '.join(words)} failed with status {done.returncode}:\n{done.stderr[-3000:]}"
            )
        seconds, cpu_seconds, peak_bytes = json.load(report)
    return Timing(seconds, cpu_seconds, peak_bytes, done.stdout)


def median(timings: Sequence[Timing]) -> Timing:
    """The median times, the highest peak and the last output."""
    return Timing(
        statistics.median(timing.seconds for timing in timings),
        statistics.median(timing.cpu_seconds for timing in timings),
        max(timing.peak_bytes for timing in timings),
        timings[-1].stdout,
    )


def text_corpus(data: Path, rows: int | None = None) -> Path:
    """A cached Parquet file of `id` and `text`: the first rows of `text/` after a seeded shuffle.

    The shuffle gives every size the same mix of sources, so that times of different sizes compare.
    """
    files = sorted((data / "text").glob("*.parquet"))
    total = sum(pq.read_metadata(file).num_rows for file in files)
    rows = total if rows is None else min(rows, total)
    path = cache_folder() / "benchmarks" / f"text-{rows}-of-{total}.parquet"
    if not path.exists():
        texts = pa.concat_tables(pq.read_table(file, columns=["text"]) for file in files)["text"]
        chosen = np.random.default_rng(0).permutation(total)[:rows]
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        table = pa.table({"id": np.arange(rows), "text": texts.take(chosen)})
        pq.write_table(table, partial, row_group_size=100_000)
        partial.replace(path)
    return path


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if "model name" in line), platform.machine())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{name}, {cores} cores, {memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
