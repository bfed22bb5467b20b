"""Inputs that Arrow reads. Tasks use the local engine's readers and writers, and so get the same rows."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from sts_encoder.io import Location, ReadOptions, Source, TableWriter, TextColumns, list_files, open_source
from sts_encoder.io.batches import gather
from sts_encoder.io.files import file_parts, is_stream
from sts_encoder.io.formats.options import Reading
from sts_encoder.io.listing import InputFile
from sts_encoder.io.parts import Part, Spool, table_part
from sts_encoder.io.schemas import read_part
from sts_encoder.machine import map_on_threads
from sts_encoder.spark.io.parts import PartedTable, Rewrite, Written, added, write_parts
from sts_encoder.spark.runtime.cluster import Plan, Sizing, in_tables, numbered_tasks
from sts_encoder.spark.runtime.columns import schema_of, values
from sts_encoder.spark.runtime.shuffle import Kinds, Side, by_range, shuffled
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work, require_shared
from sts_encoder.store.remote import touch, writing_file

_PARQUET_EXPANSION = 2

Sized = list[tuple[Part, int]]


@dataclass(frozen=True)
class Input:
    """An input before any of it is read. Stdin and data in memory have no `files`, but an open `source`."""

    options: ReadOptions
    expected: tuple[str, ...]
    source: Source
    files: Sequence[InputFile]

    @classmethod
    def of(cls, data: object, options: ReadOptions, expected: Sequence[str]) -> Self:
        if not isinstance(data, str | os.PathLike) or is_stream(os.fspath(data)):
            return cls(options, tuple(expected), open_source(data, options, expected), ())
        location, warnings = Location.of(data), list[str]()
        if not (files := list_files(location, options.format, warnings.append)):
            return cls(options, tuple(expected), open_source(data, options, expected), ())
        blank = table_part("", pa.table(dict.fromkeys(expected, pa.array([], pa.string()))))
        listing = Source(location.label, [blank], location=location, files=files, warnings=warnings)
        return cls(options, tuple(expected), listing, files)

    def identity(self) -> list[Any] | None:
        """Changes whenever the rows may have. None if nothing can tell."""
        return [[file.uri, file.size, file.mtime] for file in self.files] or None

    def on_driver(self) -> Source:
        return open_source(self.source.location, self.options, self.expected) if self.files else self.source

    def in_place(self, work: Work) -> "FileRows | None":
        """Its rows, if they all lie in Parquet files."""
        parts = list(map_on_threads(_parquet_parts, self.files))
        return self._joined(parts, [], work) if parts and all(parts) else None

    def open(self, work: Work) -> "FileRows":
        """Parquet is read where it lies. Other files are parsed once, a task each, into the work folder."""
        if not self.files:
            copy = work.new_place("copy") / "rows.parquet"
            copy_rows(self.source, copy)
            return FileRows.of(self.source, _written_parts(copy), work)
        parts, readings = list(map_on_threads(_parquet_parts, self.files)), []
        others = [file for file, found in zip(self.files, parts, strict=True) if not found]

        def parse(place: Location) -> list[dict[str, Any]]:
            touch(place / "_started")
            task = partial(_parse, others, self.options, self.expected, place)
            return numbered_tasks(work.session, len(others)).gather(task)

        notes = iter(work.remember("parse", parse) if others else ())
        for file, found in zip(self.files, parts, strict=True):
            if not found:
                parsed = next(notes)
                own = {"file": file.location.label, "partition": file.partition, **parsed["kind"]}
                for name in parsed["copies"]:
                    found += [(replace(part, **own), size) for part, size in _written_parts(work.root / name)]
                readings.append(Reading(file.location.label, self.options, self.expected, **parsed["facts"]))
        return self._joined(parts, readings, work)

    def _joined(self, parts: list[Sized], readings: list[Reading], work: Work) -> "FileRows":
        listing, sized = self.source, list(itertools.chain(*parts))
        every = [part for part, _ in sized] or [table_part("", listing.schema.empty_table())]
        facts: dict[str, Any] = {
            "location": listing.location,
            "files": self.files,
            "warnings": listing.warnings,
        }
        return FileRows.of(Source(listing.name, every, readings=readings, **facts), sized, work)


@dataclass(frozen=True)
class _Splits:
    """Runs of rows in input order, from `starts`. Each is one task's, and becomes one part of an output."""

    schema: pa.Schema
    parts: Sequence[Sequence[Part]]
    starts: np.ndarray

    def read(self, split: int, columns: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        wanted, start = pa.schema(map(self.schema.field, dict.fromkeys(columns))), self.starts[split]
        wanted = self.schema if wanted.names == self.schema.names else wanted
        for batch in gather(
            each for part in self.parts[split] for each in read_part(part, self.schema, wanted)
        ):
            yield batch, np.arange(start, start + len(batch))
            start += len(batch)


@dataclass(frozen=True)
class FileRows:
    """See `corpus.Rows`."""

    source: Source
    work: Work
    splits: _Splits

    @classmethod
    def of(cls, source: Source, parts: Sized, work: Work) -> Self:
        splits = _cut([each for each in parts if each[0].num_rows], source.num_rows, work.sizing)
        starts = np.cumsum([0, *(sum(part.num_rows for part in split) for split in splits)])
        return cls(source, work, _Splits(source.written_schema, splits, starts))

    @property
    def num_rows(self) -> int:
        return self.source.num_rows

    def with_keys(self, keys: Sequence[str], unless_all: Sequence[str]) -> Self:
        """As `Source.with_keys`."""
        source = self.source.with_keys(keys, unless_all)
        return replace(self, source=source, splits=replace(self.splits, schema=source.written_schema))

    def scan(self, columns: Sequence[str]) -> Plan:
        splits, tasks = self.splits, numbered_tasks(self.work.session, len(self.splits.parts))
        return tasks.map(lambda numbers: (each for split in numbers for each in splits.read(split, columns)))

    def check(self, text: TextColumns) -> None:
        text.check(self.source)

    def derive(self, stage: str, rewrite: Rewrite) -> "FileRows":
        def run(place: Location) -> str:
            self.write(rewrite, {stage: PartedTable({"parquet": place})})
            return place.name

        parts = _written_parts(self.work.root / self.work.remember(stage, run))
        return FileRows.of(Source(self.source.name, [part for part, _ in parts]), parts, self.work)

    def write(self, rewrite: Rewrite, tables: dict[str, PartedTable], marks: Table | None = None) -> Written:
        splits, no_marks = self.splits, schema_of(f"row {rewrite.marks}").empty_table()
        for table in tables.values():
            table.begin()

        def write_split(split: int, marked: pa.Table) -> Written:
            def rewritten() -> Iterator[dict[str, pa.RecordBatch]]:
                rows = values(marked, "row")
                yield rewrite.of_nothing(splits.schema)
                for batch, numbers in splits.read(split, splits.schema.names):
                    start, end = np.searchsorted(rows, [numbers[0], numbers[-1] + 1])
                    yield rewrite.apply(batch, numbers, marked[start:end])

            return write_parts(tables, split, rewritten())

        def write_splits(blocks: Iterator[tuple[int, Kinds]]) -> Written:
            return added(
                write_split(
                    split,
                    next(in_tables(each for _, some in kinds for each in some), no_marks).sort_by("row"),
                )
                for split, kinds in blocks
            )

        if marks is None:
            tasks = numbered_tasks(self.work.session, len(splits.parts))
            return added(
                tasks.gather(lambda numbers: added(write_split(split, no_marks) for split in numbers))
            )
        names = f"row {rewrite.marks}"
        side = Side(marks.scan(names), names, by_range("row", splits.starts[:-1]))
        return added(shuffled({0: side}, len(splits.parts), with_all=True).gather(write_splits))


def copy_rows(source: Source, file: Location) -> None:
    with writing_file(file) as path, TableWriter(path, source.written_schema, keep_records=True) as writer:
        for batch in source.batches(source.written_schema.names):
            writer.write(batch)


def _cut(parts: Sized, rows: int, sizing: Sizing) -> list[list[Part]]:
    """Splits of about equal weight. Large files are cut, and small ones share a split."""
    size = _PARQUET_EXPANSION * sum(size for _, size in parts)
    width = sizing.width(rows, size)
    weights = [part.num_rows * size / rows + _PARQUET_EXPANSION * own for part, own in parts]
    share, done = sum(weights) / width, 0.0
    splits: list[list[Part]] = [[] for _ in range(width)]
    for (part, _), weight in zip(parts, weights, strict=True):
        first = min(int(done / share), width - 1)
        done += weight
        last = min(int(done / share), width - 1)
        inner = [1 - (done - split * share) / weight for split in range(first + 1, last + 1)]
        cuts = [0, *(round(each * part.num_rows) for each in inner), part.num_rows]
        for split, (start, stop) in enumerate(itertools.pairwise(cuts), first):
            splits[split] += [part.slice(start, stop - start)] * (stop > start)
    return [each for each in splits if each] or [[]]


def _written_parts(place: Location) -> Sized:
    return list(itertools.chain(*map_on_threads(_parquet_parts, list_files(place))))


def _parquet_parts(file: InputFile) -> Sized:
    """Reads a footer, or gives nothing for a file that is not plain Parquet."""
    with file.location.open() as stream:
        if stream.read(5) != b"PAR1\x15":
            return []
    parts = file_parts(file, Reading(file.location.label, ReadOptions(), ()), Spool())
    return [(replace(part, partition=file.partition), file.size) for part in parts]


def _parse(
    files: Sequence[InputFile], options: ReadOptions, expected: tuple[str, ...], place: Location, tasks: Any
) -> dict[str, Any]:
    """Types are unified later, over all files, so each run of batches with one schema gets its own copy."""
    (task,), copies = tasks, []
    reading = Reading(files[task].location.label, options, expected)
    parts = file_parts(files[task], reading, Spool())
    require_shared(place)
    for number, (schema, alike) in enumerate(itertools.groupby(parts, lambda part: part.schema)):
        copy = place / f"{task}-{number}.parquet"
        with writing_file(copy) as path, TableWriter(path, schema, keep_records=True) as writer:
            for batch in (batch for part in alike for batch in part.read(schema.names)):
                writer.write(batch)
        copies.append(f"{place.name}/{copy.name}")
    return {
        "copies": copies,
        "kind": {name: any(getattr(part, name) for part in parts) for name in ("inferred", "keyed")},
        "facts": {"warnings": reading.warnings, "rejects": reading.rejects, "format": reading.format},
    }
