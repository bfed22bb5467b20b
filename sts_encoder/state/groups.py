"""Keeps a `--group-by` value in its group when its type drifts between runs, as from 7 to 7.0.

A group's key is the hash of its values as text, and no type is stored. So a value that the state does not
know is tried in the other types that hold it exactly.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.pipeline.keys import combine_keys, group_keys, value_hashes
from sts_encoder.pipeline.order import comparable

_UNITS = ("s", "ms", "us", "ns")
_TIMES = [pa.date32(), *(pa.timestamp(unit, zone) for unit in _UNITS for zone in (None, "UTC"))]
_NUMBERS = [
    pa.int64(),
    pa.uint64(),
    pa.float64(),
    *(pa.decimal128(38, scale) for scale in (0, 1, 2, 3, 4, 6, 8, 9, 10, 18)),
]
_CLOCKS = [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]
_MOST_SPELLINGS = 4096  # of all columns together; past that, one column drifts at a time


def stored_group_keys(rows: pa.Table, columns: Sequence[str], stored: np.ndarray) -> np.ndarray:
    """As `group_keys`, but with the key of an equal value, if there is one in `stored`, which is sorted."""
    own, first, places = np.unique(group_keys(rows, columns), return_index=True, return_inverse=True)
    unknown = np.flatnonzero(~_is_among(own, stored))
    spellings = [list(_spellings(comparable(rows[name]).take(first[unknown]))) for name in columns]
    keys = _combined([column[-1] for column in spellings])
    for choice in _choices(spellings) if len(stored) and len(unknown) else ():
        other = _combined(choice)
        keys = np.where(_is_among(other, stored), other, keys)
    own[unknown] = keys
    return own[places]


def _is_among(keys: np.ndarray, stored: np.ndarray) -> np.ndarray:
    return np.asarray(np.searchsorted(stored, keys, "left") < np.searchsorted(stored, keys, "right"))


def _choices(spellings: list[list[np.ndarray]]) -> Iterator[list[np.ndarray]]:
    if math.prod(map(len, spellings)) <= _MOST_SPELLINGS:
        yield from map(list, itertools.product(*spellings))
        return
    for drifting, column in enumerate(spellings):
        yield from (
            [
                *(each[0] for each in spellings[:drifting]),
                other,
                *(each[0] for each in spellings[drifting + 1 :]),
            ]
            for other in column
        )


def _combined(hashes: list[np.ndarray]) -> np.ndarray:
    keys = np.zeros(len(hashes[0]), np.uint64)
    for each in hashes:
        keys = combine_keys(keys, each)
    return keys


def _spellings(values: pa.Array) -> Iterator[np.ndarray]:
    """The values' hashes in each type, or their own where that type cannot hold them.

    The first is their own. The last is the one to store, which any later type can be turned into.
    """
    own, kind = value_hashes(values, ""), values.type
    yield own
    if pa.types.is_floating(kind):
        # pandas has NaN where other tools have null.
        values = pc.if_else(pc.is_nan(values.cast(pa.float64())), None, values)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        others, lasting = _TIMES, pa.timestamp(kind.unit, "UTC") if getattr(kind, "tz", None) else kind
    elif pa.types.is_time(kind):
        others, lasting = _CLOCKS, kind
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        others, lasting = _NUMBERS, kind
    else:
        return
    for other in [*others, lasting]:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cast = values.cast(other, safe=False)
            is_exact = pc.equal(cast.cast(kind, safe=False), values).fill_null(True)
            if pa.types.is_unsigned_integer(other) or pa.types.is_unsigned_integer(kind):
                is_exact = pc.and_(is_exact, pc.equal(pc.sign(cast), pc.sign(values)).fill_null(True))
            yield np.where(is_exact, value_hashes(cast, ""), own)
    if pa.types.is_decimal(kind):
        # Without trailing zeros it reads like the integer or the float.
        yield value_hashes(
            pc.replace_substring_regex(values.cast(pa.string()), r"\.0*$|(\.\d*[1-9])0+$", r"\1"), ""
        )
