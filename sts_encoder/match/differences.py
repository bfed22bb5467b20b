"""The words in which two texts differ, as characters of the texts themselves. No model is needed."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from sts_encoder.match.verifier import Span
from sts_encoder.native import Kernel
from sts_encoder.text.normalise import normalise

_kernel = Kernel("match/differences")


def differing_spans(a: str, b: str) -> tuple[list[Span], list[Span]]:
    """The words of `a` that `b` lacks at that place, and those of `b` that `a` lacks.

    A span is a start and an end in characters. Case, spacing, accents and the style of quotation marks are no
    difference. In scripts without spaces, each character is a word. The time is linear in the length.

    >>> differing_spans("Send it to  Anna today", "send it to Ben today")
    ([(12, 16)], [(11, 14)])
    """
    return all_differing_spans([a], [b])[0]


def all_differing_spans(a: Sequence[str], b: Sequence[str]) -> list[tuple[list[Span], list[Span]]]:
    """`differing_spans` of each `a[i]` and `b[i]`, which is far quicker than a call for each."""
    normal = normalise(pa.array([*a, *b], pa.large_string())).cast(pa.large_binary()).to_pylist()
    found = []
    for first, second, x, y in zip(a, b, normal[: len(a)], normal[len(a) :], strict=True):
        changes = changed_bytes(x, y)
        found.append(
            (
                original_spans(first, x, changes[:, 0].tolist()),
                original_spans(second, y, changes[:, 1].tolist()),
            )
        )
    return found


def changed_bytes(a: bytes, b: bytes) -> np.ndarray:
    """For each change between two normal forms, its start and end in either."""
    x, y = np.frombuffer(a, np.uint8), np.frombuffer(b, np.uint8)
    changes = np.empty((min(len(x), len(y)) + 1, 2, 2), np.int64)
    return changes[: _kernel.changed_words(x, len(x), y, len(y), changes)]


def original_spans(text: str, normal: bytes, spans: Iterable[Span]) -> list[Span]:
    """Turns spans of bytes in a text's normal form into its own characters. Empty spans are left out."""
    spans = [(start, end) for start, end in spans if start < end]
    if not spans or (text.isascii() and text.lower().encode() == normal):
        return _merged(spans)
    # Normalising keeps the runs between spaces, though it may change their lengths.
    runs, normal_runs = [run.span() for run in re.finditer(r"\S+", text)], normal.split(b" ")
    starts = [0, *accumulate(len(run) + 1 for run in normal_runs)]
    characters = np.cumsum(np.frombuffer(b"\x80" + normal, np.uint8) & 0xC0 != 0x80)

    def place(offset: int, is_end: bool) -> int:
        run = bisect_right(starts, offset - is_end) - 1
        (first, last), before = runs[run], characters[starts[run]]
        if characters[starts[run + 1] - 1] - before != last - first:
            return last if is_end else first
        return first + int(characters[offset] - before)

    return _merged((place(start, False), place(end, True)) for start, end in spans)


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in spans:
        merged.append((merged.pop()[0] if merged and start <= merged[-1][1] else start, end))
    return merged
