"""The heavy steps of a night, which run on this machine's cores or on a cluster."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.machine import map_on_threads
from sts_encoder.neighbours import Join, Pairs, Rows, exact_nearest, self_join
from sts_encoder.progress import Advance, Progress


class Engine(Protocol):
    def encode(
        self, batches: Iterable[pa.Array], encoder: Encoder, out: np.ndarray, advance: Advance
    ) -> None:
        """Fills `out`, in order, with the vectors of these normalised texts."""

    def self_join(self, rows: Rows, threshold: float, *, exact: bool, progress: Progress) -> Join:
        """As `neighbours.self_join`."""

    def nearest(self, pieces: Iterable[tuple[Rows, Rows]], threshold: float) -> Iterable[Pairs]:
        """For each piece of queries and base rows, in order, each query's best match under its key."""


class LocalEngine:
    def encode(
        self, batches: Iterable[pa.Array], encoder: Encoder, out: np.ndarray, advance: Advance
    ) -> None:
        encoder.encode_stream(batches, out, advance)

    def self_join(self, rows: Rows, threshold: float, *, exact: bool, progress: Progress) -> Join:
        return self_join(rows, threshold, exact=exact, progress=progress)

    def nearest(self, pieces: Iterable[tuple[Rows, Rows]], threshold: float) -> Iterable[Pairs]:
        return map_on_threads(lambda piece: exact_nearest(*piece, threshold, 1), pieces)
