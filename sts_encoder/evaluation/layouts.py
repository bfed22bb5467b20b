"""Finds the two texts, the label and the labels' scale in a file of pairs."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.io import ReadOptions, Source, open_source
from sts_encoder.io.columns import list_names, match_column

A_COLUMNS = ("a", "sentence_A", "#1 String", "question1", "sentence1", "text_a", "text1")
B_COLUMNS = ("b", "sentence_B", "#2 String", "question2", "sentence2", "text_b", "text2")
LABEL_SCALES = {
    "score": (0.0, 1.0),
    "label": (0.0, 1.0),
    "is_duplicate": (0.0, 1.0),
    "Quality": (0.0, 1.0),
    "relatedness_score": (1.0, 5.0),
}
STS_SCALE = (0.0, 5.0)
# STS files have no header and no quoting, so they are told by their first line. The numbers are the
# places of the two texts and the label.
STS_BENCHMARK = (re.compile(r"main-\w+\t[^\t]+\t\d{4}[^\t]*\t\d+\t"), (5, 6, 4))
STS_YEARLY = (re.compile(r"(\d(\.\d+)?)?\t[^\t]* [^\t]*\t[^\t]* [^\t]*$"), (1, 2, 0))


@dataclass(frozen=True, kw_only=True)
class PairColumns:
    """Each field is the flag of the same name; None leaves it to the file's layout."""

    a_column: str | None = None
    b_column: str | None = None
    label_column: str | None = None
    scale: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        scale = self.scale
        if scale is not None and not (len(scale) == 2 and -np.inf < scale[0] < scale[1] < np.inf):
            raise InputError(f"the scale must be the lowest label and then the highest, not {list(scale)}")


@dataclass(frozen=True)
class Layout:
    """`table` holds the two texts and the label of each row of `source`."""

    source: Source
    table: pa.Table
    scale: tuple[float, float]
    broken: np.ndarray
    has_unscored_rows: bool = False


def open_pairs(path: str | os.PathLike[str], options: ReadOptions, columns: PairColumns) -> Layout:
    first_line = _first_line(Path(path))
    named = [name for name in (columns.a_column, columns.b_column, columns.label_column) if name]
    if not named and options.header_line is None:
        for pattern, places in (STS_BENCHMARK, STS_YEARLY):
            if pattern.match(first_line):
                return _sts_layout(open_source(path, replace(options, format="text")), places)
    if options.format is None and first_line and Path(path).suffix.lower() == ".txt":
        # SICK and MRPC are published as .txt, which would otherwise be read as a text per line.
        options = replace(options, format="csv")
    source = open_source(path, options, [*named, *A_COLUMNS, *B_COLUMNS, *LABEL_SCALES])
    if not source.num_rows:
        raise InputError(f"{source.name} holds no labelled pairs: give rows of two texts and a label")
    names = [
        _choose(source, columns.a_column, A_COLUMNS, "--a-column"),
        _choose(source, columns.b_column, B_COLUMNS, "--b-column"),
        _choose(source, columns.label_column, list(LABEL_SCALES), "--label-column"),
    ]
    if len(set(names)) < len(names):
        raise InputError(f"the two texts and the label need three different columns, not {list_names(names)}")
    source.require(names)
    scale = LABEL_SCALES[match_column(list(LABEL_SCALES), names[2], "--label-column") or "score"]
    return Layout(source, source.read(names), scale, np.zeros(source.num_rows, bool))


def _choose(source: Source, given: str | None, usual: Sequence[str], flag: str) -> str:
    if given:
        return source.find(given, flag)
    found = [match for name in usual if (match := match_column(source.schema.names, name, flag))]
    if len(found) > 1:
        raise InputError(f"{source.name} has the columns {list_names(found)}: choose one with {flag}")
    if not found:
        raise InputError(
            f"{source.name} has no column {usual[0]!r}: choose from {list_names(source.schema.names)} with "
            f"{flag} ({flag[2:].replace('-', '_')} in a recipe), or see --header-line"
        )
    return found[0]


def _sts_layout(source: Source, places: tuple[int, int, int]) -> Layout:
    lines = source.read(["text"])["text"].combine_chunks().fill_null("")
    broken = pc.count_substring(lines, "\t").to_numpy() < max(places)
    fields = pc.split_pattern(pc.replace_substring_regex(lines, "$", "\t" * max(places)), "\t")
    table = pa.table([pc.list_element(fields, place) for place in places], ["a", "b", "score"])
    return Layout(source, table, STS_SCALE, broken, has_unscored_rows=places == STS_YEARLY[1])


def _first_line(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline(4096).rstrip("\n")
