"""The heavy steps of the local engine. They run on its cores or, for a state on Spark, on the cluster."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.encoder import batch_bytes
from sts_encoder.machine import map_on_threads
from sts_encoder.match.verifier import TextPairs
from sts_encoder.neighbours import Join, Pairs, Rows, exact_nearest, self_join
from sts_encoder.neighbours.join import Passes
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import spans_of
from sts_encoder.progress import Progress

Arrays = dict[str, np.ndarray]


class Workers:
    """This machine's cores. Results come in the order of the work."""

    def encode(
        self, texts: TextSet, work: Callable[[pa.Array], Arrays], store: Callable[[int, Arrays], None]
    ) -> Iterable[int]:
        """Stores what `work` makes of each batch, by its place among the members, and yields its length."""
        numbers, sizes = texts.numbers, texts.sizes(texts.numbers)

        def run(span: slice) -> int:
            store(span.start, work(texts.texts(numbers[span])))
            return span.stop - span.start

        return map_on_threads(run, spans_of(sizes, batch_bytes(int(sizes.sum()))))

    def self_join(
        self,
        rows: Rows,
        threshold: float,
        exact: bool,
        most_pairs: int,
        passes: Passes | None,
        progress: Progress,
    ) -> Join:
        return self_join(
            rows, threshold, exact=exact, most_pairs=most_pairs, passes=passes, progress=progress
        )

    def nearest(self, pieces: Iterable[tuple[Rows, Rows]], threshold: float, k: int) -> Iterable[Pairs]:
        """For each piece of queries and base rows, each query's `k` best matches under its key."""
        return map_on_threads(lambda piece: exact_nearest(*piece, threshold, k), pieces)

    def ask(
        self,
        batches: Iterable[Pairs],
        with_texts: Callable[[Pairs], TextPairs],
        method: Callable[[TextPairs], np.ndarray],
    ) -> Iterable[np.ndarray]:
        """What a verifier's `method` says of each batch."""
        return map_on_threads(lambda pairs: method(with_texts(pairs)), batches)
