"""Keeps a command from paying for a library that it does not use."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@contextmanager
def importing() -> Iterator[None]:
    """What imports make is never garbage, so the collector need not go through it, now or at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def load_arrow_without_pandas() -> None:
    """Arrow imports pandas at its first array, only to see whether it was given a Series.

    That takes as long as all the rest of `sts score`. Arrow asks once, so this lets it find nothing;
    pandas stays importable, and Arrow looks again when it is asked for a DataFrame.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
