"""Small model-written and model-labelled inputs of the kinds that trip tools up.

cases.tsv gives each one's flags. A row whose id starts with `stay` must be kept, and any other removed.
"""

import csv
import shlex
from pathlib import Path

import pyarrow.parquet as pq
import pytest

HERE = Path(__file__).parent.parent / "cases"
CASES = list(csv.DictReader((HERE / "cases.tsv").read_text().splitlines(), delimiter="\t"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_the_right_rows_stay(cli, case):
    flags = [HERE / flag if flag.endswith(".jsonl") else flag for flag in shlex.split(case["flags"])]
    cli("dedup", "--input", HERE / f"{case['case']}.jsonl", "--output", "run", *flags)
    rows = pq.read_table("run/clusters.parquet").to_pylist()
    assert {row["id"]: row["kept"] for row in rows} == {
        row["id"]: row["id"].startswith("stay") for row in rows
    }
    for row in rows:
        assert f"was {'kept' if row['kept'] else 'removed'}" in cli("explain", "run", row["id"]).stdout
