"""Cuts an input into splits. Tasks read them with the local engine's readers, and so get the same rows."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pyarrow as pa

from sts_encoder.io import Location, ReadOptions, Source, TableWriter, list_files, open_source
from sts_encoder.io.files import file_parts, is_stream
from sts_encoder.io.formats.options import Reading
from sts_encoder.io.listing import InputFile
from sts_encoder.io.parts import Part, Spool, table_part
from sts_encoder.io.schemas import conform, own_names
from sts_encoder.machine import map_on_threads
from sts_encoder.progress import Progress
from sts_encoder.spark.cluster import Cluster, Sizing, Step
from sts_encoder.spark.mail import Inbox, Mail, note
from sts_encoder.spark.work import Work

_PARQUET_EXPANSION = 2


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
        files = list_files(location, options.format, warnings.append)
        blank = table_part("", pa.table(dict.fromkeys(expected, pa.array([], pa.string()))))
        listing = Source(location.label, [blank], location=location, files=files, warnings=warnings)
        return cls(options, tuple(expected), listing, files)

    def identity(self) -> list[Any] | None:
        """Changes whenever the rows may have. None if nothing can tell."""
        return [[file.uri, file.size, file.mtime] for file in self.files] or None


@dataclass(frozen=True)
class Splits:
    """Runs of rows, in input order. Each is one task's, and becomes one part of an output."""

    schema: pa.Schema
    parts: Sequence[Sequence[Part]]
    size: int

    def __len__(self) -> int:
        return len(self.parts)

    def first_row(self, split: int) -> int:
        return sum(part.num_rows for parts in self.parts[:split] for part in parts)

    @property
    def num_rows(self) -> int:
        return self.first_row(len(self))

    def batches(self, split: int, columns: Iterable[str] | None = None) -> Iterator[pa.RecordBatch]:
        schema = self._schema_of(columns)
        for part in self.parts[split]:
            names = own_names(part, self.schema)
            for batch in part.read([names[name] for name in schema.names if name in names]):
                yield conform(batch, part, names, schema)

    def read(self, split: int, columns: Iterable[str]) -> pa.Table:
        columns = list(columns)
        return pa.Table.from_batches(self.batches(split, columns), self._schema_of(columns))

    def _schema_of(self, columns: Iterable[str] | None) -> pa.Schema:
        return self.schema if columns is None else pa.schema(map(self.schema.field, dict.fromkeys(columns)))


@dataclass(frozen=True)
class Opened:
    """An input as Parquet parts, with the bytes that each takes. `source` is for the driver alone."""

    source: Source
    parts: Sequence[tuple[Part, int]]

    def without_rows(self) -> Source:
        """For the functions that choose columns, which would otherwise read every id on the driver."""
        return Source(self.source.name, [table_part(self.source.name, self.source.schema.empty_table())])

    def split(self, sizing: Sizing) -> Splits:
        """Splits of about equal weight. Large files are cut, and small ones share a split."""
        size = _PARQUET_EXPANSION * sum(size for _, size in self.parts)
        width = sizing.width(self.source.num_rows, size)
        row_bytes = size / max(self.source.num_rows, 1)
        weights = [part.num_rows * row_bytes + _PARQUET_EXPANSION * size for part, size in self.parts]
        share, done = sum(weights) / width, 0.0
        splits: list[list[Part]] = [[] for _ in range(width)]
        for (part, _), weight in zip(self.parts, weights, strict=True):
            first = min(int(done / share), width - 1)
            done += weight
            last = min(int(done / share), width - 1)
            inner = [1 - (done - split * share) / weight for split in range(first + 1, last + 1)]
            cuts = [0, *(round(each * part.num_rows) for each in inner), part.num_rows]
            for split, (start, stop) in enumerate(itertools.pairwise(cuts), first):
                splits[split] += [part.slice(start, stop - start)] * (stop > start)
        return Splits(self.source.schema, [each for each in splits if each] or [[]], size)


def open_input(given: Input, cluster: Cluster, work: Work, progress: Progress) -> Opened:
    opened = _open_files(given, cluster, work, progress) if given.files else _open_copy(given.source, work)
    for warning in opened.source.warnings:
        progress.warn(warning)
    return opened


def _open_copy(source: Source, work: Work) -> Opened:
    with work.writing("input.parquet") as file, TableWriter(file, source.schema) as writer:
        for batch in source.batches():
            writer.write(batch)
    return replace(open_written(work.place("input.parquet"), source.name), source=source)


def _open_files(given: Input, cluster: Cluster, work: Work, progress: Progress) -> Opened:
    """Parquet is read where it lies. Other files are parsed once, a task each, into the work folder."""
    parts = list(map_on_threads(_parquet_parts, given.files))
    others = [file for file, found in zip(given.files, parts, strict=True) if not found]
    readings = []
    if others:
        step = Step(len(others), partial(_parse, others, given.options, given.expected, work))
        notes = iter(work.stage("parse", progress, lambda: cluster.run(step).notes()))
        for file, found in zip(given.files, parts, strict=True):
            if not found:
                parsed = next(notes)
                found += _parsed_parts(file, parsed, work)
                facts = {name: parsed[name] for name in ("warnings", "rejects")}
                readings.append(Reading(file.location.label, given.options, given.expected, **facts))
    listing, sized = given.source, list(itertools.chain(*parts))
    every = [part for part, _ in sized] or [table_part("", listing.schema.empty_table())]
    source = Source(
        listing.name,
        every,
        location=listing.location,
        files=given.files,
        readings=readings,
        warnings=listing.warnings,
    )
    return Opened(source, [(part, size) for part, size in sized if part.num_rows])


def open_written(place: Location, name: str) -> Opened:
    """A Parquet file that we wrote, or a folder of them."""
    parts = _written_parts(place)
    return Opened(Source(name, [part for part, _ in parts]), [each for each in parts if each[0].num_rows])


def _written_parts(place: Location) -> list[tuple[Part, int]]:
    found = map_on_threads(_parquet_parts, list_files(place))
    return list(itertools.chain(*found))


def _parquet_parts(file: InputFile) -> list[tuple[Part, int]]:
    """Reads a footer, or gives nothing for a file that is not plain Parquet."""
    with file.location.open() as stream:
        if stream.read(5) != b"PAR1\x15":
            return []
    parts = file_parts(file, Reading(file.location.label, ReadOptions(), ()), Spool())
    return [(replace(part, partition=file.partition), file.size) for part in parts]


def _parse(
    files: Sequence[InputFile],
    options: ReadOptions,
    expected: tuple[str, ...],
    work: Work,
    task: int,
    _: Inbox,
) -> Iterator[Mail]:
    """Types are unified later, over all files, so each run of batches with one schema gets its own copy."""
    file = files[task]
    reading, copies = Reading(file.location.label, options, expected), []
    parts = file_parts(file, reading, Spool())
    for number, (schema, alike) in enumerate(itertools.groupby(parts, lambda part: part.schema)):
        copies.append(f"parsed/{task}-{number}.parquet")
        with work.writing(copies[-1]) as path, TableWriter(path, schema) as writer:
            for batch in (batch for part in alike for batch in part.read(schema.names)):
                writer.write(batch)
    inferred = any(part.inferred for part in parts)
    yield note(copies=copies, inferred=inferred, warnings=reading.warnings, rejects=reading.rejects)


def _parsed_parts(file: InputFile, parsed: dict[str, Any], work: Work) -> list[tuple[Part, int]]:
    own = {"file": file.location.label, "inferred": parsed["inferred"], "partition": file.partition}
    return [
        (replace(part, **own), size)
        for name in parsed["copies"]
        for part, size in _written_parts(work.place(name))
    ]
