"""`--config FILE`: a command's flags as TOML."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import click

from sts_encoder.errors import InputError


def read_config(path: str, context: click.Context) -> dict[str, Any]:
    """The file's values by the command's keywords. Every bad key and value is reported together."""
    options = {
        flag.lstrip("-"): option
        for option in context.command.params
        if isinstance(option, click.Option) and option.expose_value
        for flag in (*option.opts, *option.secondary_opts)
    }
    values, problems = {}, []
    for key, value in _read_toml(path).items():
        flag = key.replace("_", "-")
        if flag not in options:
            close = difflib.get_close_matches(flag, options, n=1)
            problems.append(f"unknown key {key!r}" + (f" (did you mean {close[0]!r}?)" if close else ""))
            continue
        try:
            values[str(options[flag].name)] = _checked(options[flag], flag, value, context)
        except click.BadParameter as error:
            problems.append(f"{key}: {error.message.rstrip('.')}")
    if problems:
        raise InputError(f"{path}: {'; '.join(problems)}; see {context.command_path} --help")
    return values


def _read_toml(path: str) -> dict[str, Any]:
    try:
        content = Path(path).read_bytes()
        is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        return tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}): check --config") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML ({error}): repair it") from None


def _checked(option: click.Option, flag: str, value: object, context: click.Context) -> object:
    if option.is_flag:
        if not isinstance(value, bool):
            raise click.BadParameter(f"{value!r} is not true or false")
        # `no-guard = true` stands for the flag --no-guard, whichever value that flag sets.
        is_negative = f"--{flag}" in option.secondary_opts or option.flag_value is False
        return value != is_negative
    items = value if option.multiple and isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            raise click.BadParameter(f"{item!r} is not a text or a number")
        option.type.convert(str(item), option, context)
    return [str(item) for item in items] if option.multiple else str(value)
