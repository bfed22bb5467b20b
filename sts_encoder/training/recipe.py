"""Reads TOML recipes into frozen dataclasses, reporting every mistake at once."""

import dataclasses
import tomllib
import types
import typing
from pathlib import Path
from typing import Any, Literal, TypeVar

from sts_encoder.errors import InputError

Settings = TypeVar("Settings")


def read_recipe(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read the recipe {path}: {error}") from None


def parse(settings: type[Settings], table: dict[str, Any]) -> Settings:
    """Fields may be scalars, paths, literals, optionals, lists, tuples, dicts or further dataclasses."""
    problems: list[str] = []
    parsed: Settings = _convert(settings, table, "", problems)
    if problems:
        raise InputError("the recipe is wrong: " + "; ".join(problems))
    return parsed


def _convert(kind: Any, value: Any, name: str, problems: list[str]) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        # TOML has no null, so a value that is present is of the other type.
        return _convert(next(a for a in arguments if a is not type(None)), value, name, problems)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _convert_table(kind, value, f"{name}." if name else "", problems)
    if origin in (list, tuple) and isinstance(value, list):
        return origin(_convert(arguments[0], item, f"{name}[{i}]", problems) for i, item in enumerate(value))
    if origin is dict and isinstance(value, dict):
        return {key: _convert(arguments[1], item, f"{name}.{key}", problems) for key, item in value.items()}
    if (origin is Literal and value in arguments) or type(value) is kind:
        return value
    if (kind, type(value)) in ((float, int), (Path, str)):
        return kind(value)
    problems.append(f"{name} must be {_describe(kind)}, not {value!r}")
    return None


def _convert_table(kind: Any, table: dict[str, Any], prefix: str, problems: list[str]) -> Any:
    known, hints = len(problems), typing.get_type_hints(kind)
    fields = {field.name: field for field in dataclasses.fields(kind)}
    problems += [f"{prefix}{key} is unknown (try {', '.join(fields)})" for key in table if key not in fields]
    for key, field in fields.items():
        if key not in table and field.default is field.default_factory is dataclasses.MISSING:
            problems.append(f"{prefix}{key} is missing")
    values = {key: _convert(hints[key], table[key], prefix + key, problems) for key in table if key in fields}
    if len(problems) == known:
        try:
            return kind(**values)
        except InputError as error:
            problems.append(str(error))
    return None


def _describe(kind: Any) -> str:
    origin = typing.get_origin(kind)
    if origin is Literal:
        return "one of " + ", ".join(map(repr, typing.get_args(kind)))
    names = {int: "a whole number", float: "a number", str: "a string", bool: "true or false", Path: "a path"}
    return "a list" if origin in (list, tuple) else names.get(kind, "a table")
