"""JSON Lines: Arrow parses the blocks that fit the types seen so far, and Python all others."""

import json
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as pajson

from sts_encoder.io import limits
from sts_encoder.io.columns import RECORD
from sts_encoder.io.formats.lines import Block, line_blocks
from sts_encoder.io.formats.options import Parsed, Reading
from sts_encoder.io.formats.records import DECODER, TOO_DEEP, Row, problem_with, record_batches, with_records

_LARGEST_EXACT_INTEGER = 2**53


def read_json_lines(chunks: Iterable[str], reading: Reading) -> Iterator[Parsed]:
    schema = None
    for block in line_blocks(chunks, reading):
        if schema and (batch := _parse_with_arrow(block, schema)):
            lines = range(block.first_line, block.first_line + block.line_count)
            sources = block.lines() if reading.options.keep_records else ()
            yield Parsed(with_records(batch, sources, reading), lines)
        elif rows := list(_parse_with_python(block, reading)):
            for parsed in record_batches(rows, reading):
                schema = pa.schema(field for field in parsed.batch.schema if field != RECORD)
                yield parsed


def _parse_with_arrow(block: Block, schema: pa.Schema) -> pa.RecordBatch | None:
    """Left to infer types, Arrow would turn strings into timestamps and follow nesting without a limit."""
    if block.text.startswith("{") + block.text.count("\n{") != block.line_count:
        return None
    if block.line_count * len(schema) > limits.BATCH_CELLS:
        return None
    try:
        data = block.text.encode()
        table = pajson.read_json(
            pa.BufferReader(data),
            pajson.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pajson.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pa.ArrowException, UnicodeEncodeError):
        return None
    if len(table) != block.line_count:
        return None
    batch = table.combine_chunks().to_batches()[0]
    return None if any(map(_may_be_rounded, batch.columns)) else batch


def _may_be_rounded(column: pa.Array) -> bool:
    """Arrow puts a long integer into a column of floats without a word."""
    if pa.types.is_struct(column.type):
        return any(map(_may_be_rounded, column.flatten()))
    if pa.types.is_list(column.type):
        return _may_be_rounded(column.values)
    return (
        pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= _LARGEST_EXACT_INTEGER
    )


def _parse_with_python(block: Block, reading: Reading) -> Iterator[Row]:
    for number, line in enumerate(block.lines(), block.first_line):
        if line.isspace():
            reading.passed_over["blank line"] += 1
            continue
        try:
            # Joined files leave byte order marks behind, and arrays turned into lines leave commas.
            source = line.lstrip("\ufeff").rstrip().removesuffix(",")
            value = DECODER.decode(source)
            problem = problem_with(value, line, reading)
        except RecursionError:
            problem = TOO_DEEP
        except json.JSONDecodeError as error:
            problem = f"it is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        except ValueError:
            problem = "it holds a number with thousands of digits"
        if problem:
            reading.reject(number, problem, line)
        else:
            yield Row(value, source, number)
