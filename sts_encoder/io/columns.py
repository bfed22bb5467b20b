"""Which columns hold the text and the id, and how several text columns become one. Used by both engines."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError

DEFAULT_TEXT_COLUMN = "text"
DEFAULT_ID_COLUMN = "id"

_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")
_NAMES_SHOWN = 12


def fold_name(name: str) -> str:
    """The form in which ` Ticket Text` and `ticket_text` are one name."""
    return _SEPARATORS.sub("", name).casefold()


def match_column(names: Sequence[str], wanted: str, flag: str) -> str | None:
    """The column of that name, or else the only one that differs from it in case or spacing alone."""
    if wanted in names:
        return wanted
    alike = [name for name in names if fold_name(name) == fold_name(wanted)]
    if len(alike) > 1:
        raise InputError(f"{wanted!r} could be any of the columns {list_names(alike)}: name one with {flag}")
    return alike[0] if alike else None


def find_column(names: Sequence[str], wanted: str, flag: str) -> str:
    found = match_column(names, wanted, flag)
    if found is None:
        raise InputError(f"there is no column {wanted!r}: choose from {list_names(names)} with {flag}")
    return found


def wanted_text_columns(wanted: str | Sequence[str] | None) -> tuple[str, ...]:
    return (wanted,) if isinstance(wanted, str) else tuple(wanted or [DEFAULT_TEXT_COLUMN])


def resolve_text_columns(
    schema: pa.Schema, wanted: str | Sequence[str] | None = None, flag: str = "--text-column"
) -> tuple[str, ...]:
    """The real names of the text columns. Numbers and dates may stand beside a column of text."""
    candidates = [field.name for field in schema if _holds_text(field.type)]
    hint = f"choose from {list_names(candidates)} with {flag}"
    if not candidates:
        hint = f"{flag} needs a column of text, and none of {list_names(schema.names)} is one"
    fields = []
    for name in wanted_text_columns(wanted):
        found = match_column(schema.names, name, flag)
        if found is None:
            raise InputError(f"there is no column {name!r}: {hint}")
        fields.append(schema.field(found))
    for field in fields:
        if pa.types.is_nested(field.type) or not any(other.name in candidates for other in fields):
            raise InputError(f"column {field.name!r} holds {field.type}, not text: {hint}")
    return tuple(field.name for field in fields)


def resolve_id_column(schema: pa.Schema, wanted: str | None = None) -> str | None:
    """The real name of the id column, or None when rows go by their number."""
    if wanted is None:
        name = match_column(schema.names, DEFAULT_ID_COLUMN, "--id-column")
    else:
        name = find_column(schema.names, wanted, "--id-column")
    if name is not None and pa.types.is_nested(kind := schema.field(name).type):
        raise InputError(
            f"column {name!r} holds {kind}, which cannot be an id: name another with --id-column"
        )
    return name


def join_texts(batch: pa.RecordBatch | pa.Table, columns: Sequence[str]) -> pa.LargeStringArray:
    """One text per row. Several columns are joined by a newline, null as empty."""
    texts = [_as_text(batch.column(name), name) for name in columns]
    if len(texts) == 1:
        return texts[0]
    newline = pa.scalar("\n", pa.large_string())
    return pc.binary_join_element_wise(*texts, newline, null_handling="replace")


def list_names(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN])
    return shown if len(names) <= _NAMES_SHOWN else f"{shown} and {len(names) - _NAMES_SHOWN:,} more"


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Dictionaries and views are ways to store values, and few of Arrow's functions take them."""
    kind = value_type(kind)
    return pa.string() if kind == pa.string_view() else kind


def is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _holds_text(kind: pa.DataType) -> bool:
    # Hive and Impala write their strings as plain binary.
    kind = value_type(kind)
    return is_string(kind) or kind in (pa.null(), pa.binary(), pa.large_binary())


def _as_text(column: pa.Array | pa.ChunkedArray, name: str) -> pa.LargeStringArray:
    try:
        texts = column.cast(pa.large_string())
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.combine_chunks()
        # Parquet readers trust a file's claim that its strings are UTF-8.
        texts.validate(full=True)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"column {name!r} holds values that are not UTF-8 text: repair them, or name another column"
        ) from None
    return texts
