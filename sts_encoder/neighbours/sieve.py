"""Short 8-bit codes, which tell the rows that may match from those that cannot. They lose no pair."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from sts_encoder.native import Kernel
from sts_encoder.neighbours.buckets import Buckets, places_among
from sts_encoder.neighbours.pairs import radius_of
from sts_encoder.neighbours.rows import as_halves

_CHUNK = 32  # as in native/l1.h
_LEAST_WIDTH = 64
_MARGIN = 3.0  # radii between two random rows' codes; at 2.2, three times as many rows pass
_DEVIATIONS = 3
_FITTED_ROWS = 1024
# A byte added to these bits gives a float16 that rises by `_STEP` with it, so the joins can read codes.
_ZERO, _STEP = 0x1400, 2.0**-20
_kernel = Kernel("neighbours/sieve")


@dataclass(frozen=True)
class Sieve:
    """A code is folded, rounded down and clipped, as in native/l1.h. Matches' codes score the `threshold`."""

    centre: np.ndarray
    scale: float
    threshold: float

    @classmethod
    def fit(cls, sample: np.ndarray, threshold: float) -> Self:
        """For the pairs that score `threshold`. A poor sample only lets more rows pass."""
        sample, radius = sample[:_FITTED_ROWS].astype(np.float64), radius_of(threshold)
        typical, dimensions = np.abs(sample - np.roll(sample, 1, 0)).sum(axis=1).mean(), sample.shape[1]
        # Adding up k dimensions keeps about 1 / sqrt(k) of a distance.
        share = min(_MARGIN * radius / (typical or math.inf), 1) ** 2
        width = math.ceil(min(max(share * dimensions, _LEAST_WIDTH), dimensions) / _CHUNK) * _CHUNK
        folded = (
            np.pad(sample, [(0, 0), (0, -dimensions % width)]).reshape(len(sample), -1, width).sum(axis=1)
        )
        spread = math.sqrt(folded.var(axis=0).sum() / min(width, dimensions))
        # No finer than float16 is, so that the rounding of sums stays far below a step.
        step = max(_DEVIATIONS * spread / 128, np.abs(sample).max() / 1024, 1e-8)
        steps = min(radius / step * 1.001 + width * 1.01 + 2, 256 * width)
        return cls(folded.mean(axis=0).astype(np.float32), 1 / step, math.exp(-steps * _STEP))

    @property
    def width(self) -> int:
        return len(self.centre)

    def codes(self, vectors: np.ndarray) -> np.ndarray:
        codes = np.empty((len(vectors), self.width), np.uint8)
        _kernel.code_rows(as_halves(vectors), *vectors.shape, self.centre, self.width, self.scale, codes)
        return codes

    def sift(
        self, buckets: Buckets, queries: np.ndarray, visitors: np.ndarray, labels: np.ndarray, limit: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The queries and the buckets' rows that may have a match, from codes that are `as_vectors`."""
        counts = np.zeros(len(queries), np.int32)
        pairs = buckets.within(queries, visitors, labels, self.threshold, limit, counts)
        # Past the limit a query has no pairs to show, so any row that it visits may be one of its matches.
        is_visited = np.zeros(len(buckets.labels) + 1, bool)
        is_visited[places_among(labels[counts[visitors] > limit], buckets.labels)] = True
        visited = buckets.rows[is_visited[:-1].repeat(np.diff(buckets.starts))]
        return np.flatnonzero(counts), np.concatenate([pairs.b, visited])


def as_vectors(codes: np.ndarray) -> np.ndarray:
    """What the joins read, of a sieve's codes or of vectors."""
    return np.add(codes, _ZERO, dtype=np.uint16).view(np.float16) if codes.dtype == np.uint8 else codes
