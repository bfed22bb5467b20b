"""The errors that a user can put right."""

import importlib.util


class InputError(ValueError):
    """Bad usage or input. The message is one line that names the cause and the fix; `sts` exits with 2."""


class RunError(RuntimeError):
    """A run that failed for a known cause other than its input; `sts` prints the line and exits with 1."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Says what to install, before any work starts, when an optional dependency is missing."""
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    if missing:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}: install the '{extra}' extra, "
            f'with pip install ".[{extra}]" in the sts-encoder checkout'
        )
