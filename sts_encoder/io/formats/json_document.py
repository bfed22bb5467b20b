"""A JSON array, read an element at a time. Also objects one after another, and `{"data": [...]}`.

`json` parses each element. ijson gives neither its line nor its source, and stops at raw tabs, NaN and a
single bad byte.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from sts_encoder.errors import InputError
from sts_encoder.io import limits
from sts_encoder.io.formats.header import expected_names
from sts_encoder.io.formats.options import Parsed, Reading
from sts_encoder.io.formats.records import (
    DECODER,
    TOO_DEEP,
    Row,
    problem_with,
    record_batches,
)

_SPACE = re.compile(r"\s*")
# A value that a chunk's end cuts, unless inside a string, fails or ends within this many characters of it.
_LONGEST_TOKEN = 16


def read_json_document(chunks: Iterator[str], reading: Reading) -> Iterator[Parsed]:
    cursor = _Cursor(chunks, reading)
    rows: list[Row] = []
    size = 0
    for value, source, line in _elements(cursor) if cursor.peek() == "[" else _objects(cursor, reading):
        if value is not None and (problem := problem_with(value, source, reading)):
            reading.reject(line, problem, source)
            continue
        rows.append(Row(value, source, line))
        size += len(source)
        if size > limits.BATCH_BYTES:
            yield from record_batches(rows, reading)
            rows, size = [], 0
    if rows:
        yield from record_batches(rows, reading)


class _Cursor:
    """A position in text that arrives in chunks."""

    def __init__(self, chunks: Iterator[str], reading: Reading) -> None:
        self._chunks, self._file = chunks, reading.file
        self._text, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not a space, or the empty string at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move_to(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self) -> tuple[Any, str, int]:
        """The next value, its source and its line."""
        self.peek()
        value, end = self._decode()
        source, line = self._text[self._at : end], self._line
        self._move_to(end)
        return value, source, line

    def error(self, problem: str) -> InputError:
        """Past a syntax error nobody knows where the next element starts, so it cannot be skipped."""
        return InputError(f"{self._file}, line {self._line}: {problem}; repair the file")

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                if end < len(self._text) - _LONGEST_TOKEN or not self._read_more():
                    return value, end
            except RecursionError:
                raise self.error(TOO_DEEP) from None
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN
                if not (is_cut and self._read_more()):
                    self._move_to(error.pos)
                    raise self.error(
                        f"it is not valid JSON ({error.msg.removesuffix(' starting at')})"
                    ) from None
            except ValueError:
                raise self.error("it holds a number with thousands of digits") from None

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        if len(self._text) - self._at > limits.MAX_ROW_CHARACTERS:
            raise limits.row_too_long(self._file, self._line)
        chunk = next(self._chunks, None)
        if chunk is not None:
            self._text, self._at = self._text[self._at :] + chunk, 0
        return chunk is not None


def _elements(cursor: _Cursor) -> Iterator[tuple[Any, str, int]]:
    while cursor.skip("["):
        while not cursor.skip("]"):
            yield cursor.value()
            if not cursor.skip(",") and cursor.peek() != "]":
                raise cursor.error("a comma or the array's closing ] is missing")
    if cursor.peek():
        raise cursor.error("something follows the end of the array")


def _objects(cursor: _Cursor, reading: Reading) -> Iterator[tuple[Any, str, int]]:
    values = (cursor.value() for _ in iter(cursor.peek, ""))
    first = list(islice(values, 2))
    if len(first) == 1 and (key := _wrapper_key(*first[0][:2], reading)) is not None:
        reading.warn(f"read the rows under the key {key!r}")
        wrapper, _, line = first[0]
        first = [(row, json.dumps(row, ensure_ascii=False), line) for row in wrapper[key]]
    return chain(first, values)


def _wrapper_key(value: Any, source: str, reading: Reading) -> str | None:
    """The only key that holds rows, in an object that is not itself a row."""
    if not isinstance(value, dict) or problem_with(value, source, reading) == TOO_DEEP:
        return None
    if any(isinstance(value[key], str) and expected_names([key], reading) for key in value):
        return None
    keys = [
        key for key, rows in value.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    ]
    return keys[0] if len(keys) == 1 else None
