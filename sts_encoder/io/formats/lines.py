"""Text in blocks of whole lines, and the plainest format: a row a line."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from sts_encoder.io import limits
from sts_encoder.io.columns import DEFAULT_TEXT_COLUMN
from sts_encoder.io.formats.decoding import has_undecoded, undecoded_reason
from sts_encoder.io.formats.options import Parsed, Reading

_DOS_END_OF_FILE = "\x1a"


@dataclass(frozen=True)
class Block:
    """`text` holds `line_count` lines, of which the first is the file's `first_line`, counted from 1."""

    text: str
    first_line: int
    line_count: int

    def lines(self) -> list[str]:
        return split_lines(self.text)


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only CR and LF end one."""
    return io.StringIO(text, newline="").readlines()


def line_blocks(chunks: Iterable[str], reading: Reading) -> Iterator[Block]:
    line, held, held_size = 1, [""], 0
    for chunk in chunks:
        # A CR at the very end may be the first half of a CRLF.
        cut = max(chunk.rfind("\n"), chunk.rfind("\r", 0, -1)) + 1
        if cut:
            text = "".join([*held, chunk[:cut]])
            count = text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)
            yield Block(text, line, count)
            line, held, held_size = line + count, [], 0
        held.append(chunk[cut:])
        held_size += len(held[-1])
        if held_size > limits.MAX_ROW_CHARACTERS:
            raise limits.row_too_long(reading.file, line)
    if text := "".join(held).rstrip(_DOS_END_OF_FILE):
        yield Block(text, line, len(split_lines(text)))


def read_plain(chunks: Iterable[str], reading: Reading) -> Iterator[Parsed]:
    for block in line_blocks(chunks, reading):
        lines = block.lines()
        used = [index for index, line in enumerate(lines) if not line.isspace()]
        reading.passed_over["blank line"] += len(lines) - len(used)
        if has_undecoded(block.text):
            for index in used:
                if has_undecoded(lines[index]):
                    reading.reject(block.first_line + index, undecoded_reason(reading), lines[index])
            used = [index for index in used if not has_undecoded(lines[index])]
        texts = pa.array([lines[index].rstrip("\r\n") for index in used], pa.string())
        yield Parsed(pa.record_batch([texts], [DEFAULT_TEXT_COLUMN]), [block.first_line + i for i in used])
