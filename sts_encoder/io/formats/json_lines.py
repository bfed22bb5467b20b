"""JSON Lines: Arrow parses the blocks that fit the types seen so far, and Python all others."""

import json
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.json as pajson

from sts_encoder.io.formats.lines import Block, line_blocks
from sts_encoder.io.formats.options import Parsed, Reading
from sts_encoder.io.formats.records import (
    DECODER,
    TOO_DEEP,
    Record,
    as_record,
    problem_with,
    records_batch,
)


def read_json_lines(chunks: Iterable[str], reading: Reading) -> Iterator[Parsed]:
    schema = None
    for block in line_blocks(chunks, reading):
        if schema and (table := _parse_with_arrow(block, schema)):
            lines = range(block.first_line, block.first_line + block.line_count)
            yield Parsed(table.combine_chunks().to_batches()[0], lines)
        elif records := dict(_parse_with_python(block, reading)):
            batch = records_batch(list(records.values()), reading)
            schema = batch.schema
            yield Parsed(batch, list(records))


def _parse_with_arrow(block: Block, schema: pa.Schema) -> pa.Table | None:
    """Left to infer types, Arrow would turn strings into timestamps and follow nesting without a limit."""
    if block.text.startswith("{") + block.text.count("\n{") != block.line_count:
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
    return table if len(table) == block.line_count else None


def _parse_with_python(block: Block, reading: Reading) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(block.lines(), block.first_line):
        if line.isspace():
            reading.passed_over["blank line"] += 1
            continue
        try:
            # Joined files leave byte order marks behind, and arrays turned into lines leave commas.
            value = DECODER.decode(line.lstrip("\ufeff").rstrip().removesuffix(","))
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
            yield number, as_record(value)
