"""How large an input may be. Past a limit the refusal is quick; below it, time and memory grow linearly."""

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError

MAX_TEXT_BYTES = 10_000_000
MAX_ROW_CHARACTERS = 32_000_000
MAX_COLUMNS = 16_384
# Records may have this many keys among them, or twice as many as the widest has.
MAX_SPARSE_KEYS = 1_000
MAX_JSON_DEPTH = 100
MAX_WORKBOOK_CELLS = 30_000_000
# A compressed file may always unpack to the first figure, and beyond it to the second times its size.
MAX_UNPACKED_BYTES = 1_000_000_000
MAX_EXPANSION = 100

BATCH_ROWS = 65_536
BATCH_BYTES = 4_000_000
# Even a null takes room.
BATCH_CELLS = 1_000_000


def check_text_lengths(texts: pa.Array, ids: pa.Array) -> None:
    """Refuses the first text that is too long, since no text is ever cut."""
    lengths = pc.binary_length(texts)
    if (pc.max(lengths).as_py() or 0) > MAX_TEXT_BYTES:
        row = pc.index(pc.greater(lengths, MAX_TEXT_BYTES), True).as_py()
        raise InputError(
            f"the text of row {ids[row].as_py()!r} has {lengths[row].as_py():,} bytes, over the limit of "
            f"{MAX_TEXT_BYTES // 10**6} MB: split or remove that row"
        )


def check_column_count(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{place} is over the limit of {MAX_COLUMNS:,} columns: keep only those you need")


def check_key_count(keys: int, widest: int, place: str) -> None:
    """Each key is a column, so records with keys of their own would take the square of their size."""
    check_column_count(keys, place)
    if keys > max(MAX_SPARSE_KEYS, 2 * widest):
        raise InputError(
            f"{place}: the records have over the limit of {MAX_SPARSE_KEYS:,} different keys, and each has "
            "only some: move the keys that vary into one nested object"
        )


def row_too_long(file: str, line: int, fix: str = "split or remove that row") -> InputError:
    return InputError(
        f"{file}, line {line}: the row is over the limit of {MAX_ROW_CHARACTERS // 10**6} million characters "
        f"(a text may have {MAX_TEXT_BYTES // 10**6} MB): {fix}"
    )


def rows_per_batch(bytes_per_row: float) -> int:
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(bytes_per_row, 1))))
