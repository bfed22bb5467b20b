"""Reads a corpus once, batch by batch, and encodes each of its distinct texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder import Encoder, own_vectors
from sts_encoder.encoder.embeddings import embeddings_fingerprint, read_embeddings, warn_of_cuts
from sts_encoder.errors import InputError
from sts_encoder.io import Corpus, Source
from sts_encoder.machine import map_on_threads
from sts_encoder.pipeline.memory import Budget
from sts_encoder.progress import Progress
from sts_encoder.search.columns import KeptColumns
from sts_encoder.search.content import Content
from sts_encoder.search.spool import Spool
from sts_encoder.store.locations import PathLike
from sts_encoder.text.normalise import hash_texts, normalise

_LANGUAGE_SAMPLE = 2000


def choose_encoder(
    source: Source, model: Encoder | PathLike | None, embeddings: PathLike | None, vector_column: str | None
) -> Encoder:
    """The model that is named, or else the shipped one that made the embeddings, or else the default."""
    if vector_column is not None:
        if model is not None or embeddings is not None:
            raise InputError("--vector-column takes the place of --model and --embeddings: give only one")
        return Encoder.for_vectors(own_vectors.vector_length(source, vector_column))
    if model is None and embeddings is not None and (fingerprint := embeddings_fingerprint(embeddings)):
        return Encoder.find(fingerprint)
    return model if isinstance(model, Encoder) else Encoder.load(model)


@dataclass(frozen=True)
class Intake:
    encoder: Encoder
    embeddings: PathLike | None
    vector_column: str | None
    budget: Budget
    progress: Progress

    @classmethod
    def for_index(
        cls,
        model: Encoder,
        embeddings: PathLike | None,
        column: str | None,
        budget: Budget,
        progress: Progress,
    ) -> Self:
        """Rows that are to be found get the model's prompt for documents, if it has one."""
        encoder = model.for_search("document")
        if embeddings is not None and encoder is not model:
            progress.warn("the embeddings lack the model's prompt for documents: the texts are encoded again")
        return cls(encoder, embeddings if encoder is model else None, column, budget, progress)

    def read(
        self, corpus: Corpus, kept: Sequence[str] = (), *, may_lack: bool = False, ids: pa.Array | None = None
    ) -> tuple[Content, np.ndarray]:
        """The rows that have text to compare, and their numbers. They are stored under `ids`, if given.

        Cleaners change what is compared, and not the text that is stored.
        """
        columns, ids = KeptColumns(corpus.source, kept), corpus.ids if ids is None else ids
        stored, compared = Spool(self.budget.scratch), Spool(self.budget.scratch)
        uncleaned = replace(corpus.text, clean=(), masks=())

        def batches() -> Iterator[tuple[int, pa.RecordBatch]]:
            start = 0
            for batch in corpus.source.batches(
                list(dict.fromkeys([*corpus.stored_text_columns, *columns.names]))
            ):
                yield start, batch
                start += len(batch)

        def prepare(item: tuple[int, pa.RecordBatch]) -> tuple[pa.Table, pa.Array, np.ndarray]:
            start, batch = item
            named = corpus.ids.slice(start, len(batch))
            written = uncleaned.of(batch, named)
            texts = written if uncleaned == corpus.text else corpus.text.of(batch, named)
            normalised = normalise(texts)
            rows = np.flatnonzero(pc.binary_length(normalised).to_numpy())
            texts = self.encoder.prepare(texts) if self.encoder.is_foreign else normalised
            table = pa.table({"id": ids.slice(start, len(batch)), "text": written} | columns.of(batch))
            if len(rows) < len(table):
                table, texts = table.take(rows), texts.take(rows)
            return table, texts, start + rows

        numbers, hashes = [np.zeros(0, int)], [np.zeros((0, 2), np.uint64)]
        with self.progress.stage("read", corpus.num_rows) as advance:
            for table, texts, rows in map_on_threads(prepare, batches()):
                stored.add(table)
                compared.add(pa.table({"text": texts}))
                numbers.append(rows)
                hashes.append(np.stack([hash_texts(texts, seed) for seed in (0, 1)], axis=1))
                advance(len(rows))
        schema = pa.schema([("id", ids.type), ("text", pa.large_string()), *columns.fields(may_lack)])
        for warning in corpus.source.warnings:
            self.progress.warn(warning)
        rows, (codes, firsts) = np.concatenate(numbers), _first_copies(np.concatenate(hashes))
        del numbers, hashes
        self.budget.tidy()
        if self.vector_column is not None:
            codes = firsts = np.arange(len(rows))
        vectors = self._vectors(corpus, rows[firsts], _at(compared, firsts))
        content = Content(schema, lambda: (each.cast(schema) for each in stored), stored.size, codes, vectors)
        self.budget.tidy()
        return content if self.vector_column is None else Content.merge([content], self.budget), rows

    def _vectors(self, corpus: Corpus, rows: np.ndarray, texts: Iterator[pa.Array]) -> np.ndarray:
        encoder, vectors = self.encoder, self.budget.vectors(len(rows), self.encoder.metric.width)
        if self.vector_column is not None:
            return own_vectors.read_vectors(corpus, self.vector_column, rows, encoder, vectors)
        sample, cuts = [], []

        def watched() -> Iterator[pa.Array]:
            for some in texts:
                sample.append(some.take(np.arange(0, len(some), len(rows) // _LANGUAGE_SAMPLE + 1)))
                cuts.append(int(encoder.too_long(some).sum()))
                yield some

        with self.progress.stage("encode", len(rows)) as advance:
            if self.embeddings is None:
                encoder.encode_stream(watched(), vectors, advance)
            else:
                read_embeddings(self.embeddings, encoder, corpus.ids.take(rows), watched(), vectors, advance)
        if warning := encoder.language_warning(pa.chunked_array(sample, pa.large_string())):
            self.progress.warn(warning)
        warn_of_cuts(sum(cuts), self.progress)
        return vectors


def _first_copies(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distinct text, numbered as they come, and the first row of each. A hash has 128 bits."""
    whole = pa.FixedSizeBinaryArray.from_buffers(pa.binary(16), len(hashes), [None, pa.py_buffer(hashes)])
    codes = whole.dictionary_encode().indices.to_numpy()
    return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def _at(spool: Spool, rows: np.ndarray) -> Iterator[pa.Array]:
    start = 0
    for table in spool:
        low, high = np.searchsorted(rows, [start, start + len(table)])
        yield table["text"].combine_chunks().take(rows[low:high] - start)
        start += len(table)
