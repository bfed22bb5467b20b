"""Top-k search in two passes: over one bit a dimension, and then exactly over the few rows that may be near.

A bit says on which side of the centre a row lies. Where a query lies on the other side, the two are at least
as far apart as the query is from the centre, and the sum of those gaps is the estimate of their distance.
"""

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from sts_encoder.machine import map_on_threads, thread_count
from sts_encoder.native import Kernel
from sts_encoder.neighbours import Buckets, Nearest, Pairs, spill

EXACT_TEXTS = 50_000  # up to here, an exact search takes well under a millisecond
TUNING_QUERIES = 1000
TUNING_K = 10
TARGET_RECALL = 0.995
READ_SHARE = 2 / 3  # of the dimensions: where a query lies near the centre, a row's side says little
LEAST_MARGIN = 16  # in the kernel's units, of which an unrelated row is 255 away
# A query with more candidates is quicker in an exact search.
CANDIDATE_SHARE, LEAST_ROOM, MOST_ROOM = 32, 1 << 12, 1 << 16

_BLOCK = 256  # as in signs.c
_FAR = 255
_QUERIES_AT_ONCE = 256  # whose tables stay in the cache
_BITS = np.arange(16) >> np.arange(4)[:, None] & 1
_kernel = Kernel("search/signs")

BeforeReading = Callable[[np.ndarray | None], None]
"""Is told which vectors are about to be read; None for all."""


def exact_search(
    best: Nearest,
    queries: np.ndarray,
    asking: np.ndarray,
    vectors: np.ndarray,
    rows: np.ndarray | None = None,
) -> None:
    Buckets.whole(vectors, rows).improve(best, queries, asking, np.zeros_like(asking))


@dataclass(frozen=True)
class Signs:
    """The `bits` of all `vectors`, in blocks of rows that are stored byte by byte."""

    vectors: np.ndarray
    centre: np.ndarray
    bits: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray, sample: np.ndarray) -> Self:
        centre = np.median(spill.take(vectors, sample).astype(np.float32), axis=0)
        bits = np.zeros((-(-len(vectors) // _BLOCK), -(-len(centre) // 8), _BLOCK), np.uint8)

        def fill(first: int) -> None:
            some = vectors[first * _BLOCK : (first + 16) * _BLOCK]
            packed = np.packbits(some.astype(np.float32) > centre, axis=1, bitorder="little")
            spill.release(some)
            for block, start in enumerate(range(0, len(some), _BLOCK), first):
                bits[block, :, : len(some) - start] = packed[start : start + _BLOCK].T

        for _ in map_on_threads(fill, range(0, len(bits), 16)):
            pass
        return cls(vectors, centre, bits)

    def nearest(
        self, queries: np.ndarray, k: int, min_score: float, margin: int, before_reading: BeforeReading
    ) -> Pairs:
        """Each query's (`a`) best rows (`b`), of those with an estimate within `margin` of the k-th least."""
        best = Nearest(len(queries), k, min_score)

        def search(asking: np.ndarray) -> np.ndarray:
            found, sizes, _ = self._candidates(queries[asking], k, margin)
            rows = (
                np.concatenate([each[: max(size, 0)] for each, size in zip(found, sizes, strict=True)]) >> 8
            )
            before_reading(rows := rows.view(np.int64))
            buckets = Buckets.numbered(self.vectors, rows, np.append(0, sizes.clip(0).cumsum()))
            buckets.improve(best, queries, asking, np.arange(len(asking)))
            return asking[sizes < 0]

        if len(unsure := np.concatenate(list(map_on_threads(search, _groups(len(queries)))))):
            before_reading(None)
            exact_search(best, queries, unsure, self.vectors)
        return best.pairs()

    def tune(self, sample: np.ndarray) -> tuple[int, float]:
        """The margin at which sampled rows find enough of their ten nearest, and the share they find."""
        queries, best = spill.take(self.vectors, sample), Nearest(len(sample), TUNING_K + 1, 0)
        exact_search(best, queries, np.arange(len(sample)), self.vectors)
        truth = best.pairs()
        truth = truth.take(truth.b != sample[truth.a])
        groups = map_on_threads(
            lambda asking: self._candidates(queries[asking], TUNING_K + 1, 0)[2], _groups(len(sample))
        )
        packed = self.bits[truth.b // _BLOCK, :, truth.b % _BLOCK]
        nibbles = np.stack([packed & 15, packed >> 4], axis=2).reshape(len(truth), -1)
        tables, parts = self._tables(queries)
        entries = tables[
            truth.a[:, None], np.arange(parts.shape[1]), np.take_along_axis(nibbles, parts[truth.a], 1)
        ]
        needed = entries.sum(axis=1, dtype=np.int64).clip(max=_FAR) - np.concatenate(list(groups))[truth.a]
        margin = max(int(np.quantile(needed, TARGET_RECALL, method="higher")), LEAST_MARGIN)
        return margin, float((needed <= margin).mean())

    def _candidates(
        self, queries: np.ndarray, k: int, margin: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count, rows = len(queries), len(self.vectors)
        room = min(max(rows // CANDIDATE_SHARE, LEAST_ROOM), MOST_ROOM)
        # Little of the room is used. NumPy would ask for huge pages, and the system would clear them whole.
        pages = mmap.mmap(-1, 8 * room * max(count, 1), access=mmap.ACCESS_COPY)
        found, sizes, kths = np.ndarray((count, room), np.uint64, pages), *np.empty((2, count), np.int64)
        width, (tables, parts) = -(-len(self.centre) // 8), self._tables(queries)
        _kernel.candidates(
            self.bits, rows, width, tables, parts, parts.shape[1], count, k, margin, room, found, sizes, kths
        )
        return found, sizes, kths

    def _tables(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each query, what each pattern of four bits adds, and which fours: those of its widest gaps."""
        gaps = np.pad(queries - self.centre.astype(np.float64), [(0, 0), (0, -len(self.centre) % 8)])
        gaps = gaps.reshape(len(queries), -1, 4)
        widest = np.argsort(-np.square(gaps).sum(axis=2), kind="stable")
        parts = np.sort(widest[:, : math.ceil(READ_SHARE * gaps.shape[1])])
        gaps = np.take_along_axis(gaps, parts[:, :, None], axis=1)
        gaps *= 2 * _FAR / np.abs(gaps).sum(axis=(1, 2), keepdims=True).clip(1e-30)
        tables = gaps.clip(0) @ (1 - _BITS) - gaps.clip(max=0) @ _BITS
        return tables.round().clip(max=_FAR).astype(np.uint8), parts.astype(np.int32)


def _groups(count: int) -> list[np.ndarray]:
    groups = thread_count() * -(-count // (thread_count() * _QUERIES_AT_ONCE))
    return np.array_split(np.arange(count), max(min(groups, count), 1))
