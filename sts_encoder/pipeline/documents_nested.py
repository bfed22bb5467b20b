"""Reaches the strings of a nested column or a chat where they lie, so that they can be split and cut."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sts_encoder.io import nested
from sts_encoder.io.columns import is_json, is_list, value_type

_ANY = pa.field("", pa.null())


@dataclass(frozen=True)
class Rewriter:
    """Calls `edit` on the strings that make a value's text, in order. Tool calls are left alone."""

    roles: Collection[str]
    edit: Callable[[str], str]

    def value(self, value: Any, field: pa.Field, steps: Sequence[str] = (), is_part: bool = False) -> Any:
        """A copy of a value from `to_pylist`, edited at the end of the steps."""
        kind = value_type(field.type)
        if isinstance(value, bytes):
            return self.value(value.decode(), field, steps, is_part).encode()
        if isinstance(value, str):
            return self._string(value, field, steps, is_part)
        if pa.types.is_map(kind) and value is not None:
            return list(self._record(dict(value), lambda _: kind.item_field, steps, is_part).items())
        if isinstance(value, dict):
            return self._record(
                value, kind.field if pa.types.is_struct(kind) else lambda _: _ANY, steps, is_part
            )
        if isinstance(value, list):
            inner = kind.value_field if is_list(kind) else _ANY
            chosen = int(steps[0]) if steps and steps[0].isdecimal() else None
            rest = steps if chosen is None else steps[1:]
            return [
                self.value(item, inner, rest, is_part) if chosen in (None, at) else item
                for at, item in enumerate(value)
            ]
        return value

    def _string(self, text: str, field: pa.Field, steps: Sequence[str], is_part: bool) -> str:
        if steps or isinstance(field.type, pa.JsonType) or (is_json(field) and text.startswith(("[", "{"))):
            try:
                parsed = json.loads(text)
            except (ValueError, RecursionError):
                return text if steps else self.edit(text)
            edited = self.value(parsed, _ANY, steps, is_part)
            return text if edited == parsed else json.dumps(edited, ensure_ascii=False)
        return self.edit(text)

    def _record(
        self, record: dict[Any, Any], field_of: Callable[[Any], pa.Field], steps: Sequence[str], is_part: bool
    ) -> dict[Any, Any]:
        if steps:
            key, *rest = nested.split_path(list(map(str, record)), ".".join(steps)) or [""]
            keys: Sequence[str] = [key]
        else:
            role = next(nested.roles_in(record), None)
            is_said = role is not None and (not self.roles or role in self.roles)
            keys, rest = ("text", "content") if is_part else ("content", "value", "parts") * is_said, []
        for key in keys:
            if record.get(key) is not None:
                return record | {key: self.value(record[key], field_of(key), rest, is_part=not steps)}
        return record
