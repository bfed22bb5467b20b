"""The public encoder: loads any model folder and encodes on all cores."""

import os
import shutil
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import foreign, shape
from sts_encoder.encoder.fast import FastNetwork
from sts_encoder.encoder.folder import MANIFEST, StoredModel, read_model, write_model
from sts_encoder.encoder.language import language_warning
from sts_encoder.encoder.shipped import model_folder, own_folder, shipped_folder
from sts_encoder.encoder.tokeniser import Tokeniser, Vocabulary
from sts_encoder.errors import InputError, require_extra
from sts_encoder.machine import TORCH_BYTES, map_on_threads, thread_count
from sts_encoder.native import string_buffers
from sts_encoder.neighbours import spill
from sts_encoder.neighbours.metric import Cosine, Manhattan
from sts_encoder.progress import Advance
from sts_encoder.text.fields import plain_texts
from sts_encoder.text.normalise import normalise

SHIPPED_MODEL = model_folder(None)
# A larger batch repeats fewer words' look-ups; a smaller one keeps its words in the processor's cache.
BATCH_BYTES = 384 << 10
SMALLEST_BATCH_BYTES = 16 << 10
_PREPARED_ROWS = 1 << 14
_WORD_BYTES, _DEFAULT_MODEL_BYTES = 420, 80_000_000  # of memory

Texts: TypeAlias = Iterable[str | None] | pa.Array | pa.ChunkedArray


class Network(Protocol):
    dimensions: int

    def encode(self, texts: pa.Array) -> np.ndarray: ...


class Encoder:
    """A trained model. Two texts score `exp(-L1)` of their vectors, which is 1 for the same text.

    Under a sentence-transformers model they score the cosine.

    It may be shared between threads, and pickles: a shipped model as its fingerprint, any other whole.

    Attributes:
        dimensions: The length of a vector.
        threshold: The score from which two texts are duplicates, unless a run sets another.
        fingerprint: The same for two models only if they give the same vectors.
        folder: Where the model was read from.

    Example:
        >>> encoder = Encoder.load()
        >>> encoder.encode(["Where is my parcel?", None]).shape
        (2, 320)
        >>> scores = encoder.score(["I can't log in"] * 2, ["I cannot log in", "I can log in"])
        >>> (scores >= encoder.threshold).tolist()
        [True, False]
    """

    def __init__(self, stored: StoredModel, network: Network | None = None) -> None:
        self._network = network or _load_network(stored)
        self._stored = stored
        self.folder: Path = stored.folder
        self.dimensions: int = self._network.dimensions
        self.threshold: float = float(stored.threshold)
        self.fingerprint: str = stored.fingerprint
        self.is_foreign = stored.architecture in (foreign.TRANSFORMER, foreign.OWN_VECTORS)
        self.reads_texts = stored.architecture != foreign.OWN_VECTORS
        self.metric = (Cosine if self.is_foreign else Manhattan)(self.dimensions)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> Self:
        """Reads a model.

        Args:
            path: A shipped model's name, `english-2` (the default), `english-1` or `multilingual`; a folder
                that `sts train` or `sts adapt` wrote; or a sentence-transformers model's folder or hub name.
                A shipped name, then a folder, wins.
        """
        if folder := own_folder(path):
            return cls(read_model(folder))
        model = foreign.Transformer(os.fspath(path or ""))
        return cls(model.described(), model)

    @classmethod
    def for_vectors(cls, dimensions: int) -> Self:
        """Stands in for the unknown model of the rows' own vectors.

        Args:
            dimensions: Their length.
        """
        return cls(foreign.OwnVectors(dimensions).described())

    @classmethod
    def find(cls, fingerprint: str, path: str | os.PathLike[str] | None = None) -> Self:
        """The model that made something stored.

        Args:
            fingerprint: As the run, embeddings, index or state records it.
            path: What to load if no shipped model has it. The caller checks that one's fingerprint.
        """
        return cls.load(shipped_folder(fingerprint) or path)

    @property
    def tokeniser(self) -> Tokeniser | None:
        """What splits texts into the model's words; None for a paper's model."""
        return self._network.tokeniser if isinstance(self._network, FastNetwork) else None

    @property
    def vocabulary(self) -> Vocabulary | None:
        """The model's lexicon, with each word's kind and rarity; None for a paper's model."""
        return self._network.tokeniser.vocabulary if isinstance(self._network, FastNetwork) else None

    @property
    def further_memory(self) -> int:
        """About how many more bytes of memory it takes than the default model."""
        if isinstance(self._network, foreign.Transformer):
            return TORCH_BYTES + 2 * self._network.size
        size = sum(each.nbytes for each in self._stored.tensors.values())
        if not isinstance(self._network, FastNetwork):
            return TORCH_BYTES + 2 * size if self.reads_texts else 0
        words = sum(map(len, self._stored.word_lists.values()))
        return max(size + _WORD_BYTES * words - _DEFAULT_MODEL_BYTES, 0)

    def __getstate__(self) -> dict[str, Any]:
        shipped = shipped_folder(self.fingerprint) is not None
        state = {"model": self.fingerprint if shipped else self._stored, "threshold": self.threshold}
        return state | {"network": self._network if self.is_foreign else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        stored = state["model"]
        if isinstance(stored, str):
            if (folder := shipped_folder(stored)) is None:
                raise InputError(f"this release does not ship the model {stored}: upgrade sts-encoder")
            stored = read_model(folder)
        Encoder.__init__(self, stored, state.get("network"))
        self.threshold = state["threshold"]

    def __repr__(self) -> str:
        return f"Encoder({self.fingerprint}, {self.dimensions} dimensions, threshold {self.threshold})"

    def encode(self, texts: Texts) -> np.ndarray:
        """A float32 row per text, zeros for a null or blank one. Our own models' values fit float16 exactly.

        Args:
            texts: Strings or None: a list, any iterable, a pandas or Polars column, or an Arrow array.
        """
        strings = as_strings(texts)
        if self.is_foreign:
            return self._network.encode(pa.chunked_array(self.prepare(strings)).combine_chunks())
        # Each piece is prepared while the one before it is encoded.
        starts, vectors = (
            range(0, len(strings), _PREPARED_ROWS),
            np.empty((len(strings), self.dimensions), np.float32),
        )
        self.encode_stream(
            (self.prepare(strings.slice(start, _PREPARED_ROWS)) for start in starts), vectors, None
        )
        return vectors

    def prepare(self, texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        """The texts as the network reads them. A transformer has a normaliser of its own."""
        if not self.is_foreign:
            return normalise(texts)
        return plain_texts(pa.chunked_array(texts).cast(pa.large_string()).combine_chunks().fill_null(""))

    def for_search(self, side: str) -> Self:
        """The model as it reads a "query" or a "document"; itself, unless it has a prompt for that side."""
        network = self._network.for_search(side) if isinstance(self._network, foreign.Transformer) else None
        return self if network in (None, self._network) else type(self)(self._stored, network)

    def too_long(self, texts: pa.Array) -> np.ndarray:
        """Whether the model reads only the opening of each text."""
        if isinstance(self._network, foreign.Transformer):
            return self._network.too_long(self.prepare(texts))
        return np.zeros(len(texts), bool)

    def encode_prepared(
        self, texts: pa.Array | pa.ChunkedArray, out: np.ndarray | None = None, advance: Advance | None = None
    ) -> np.ndarray:
        """The output of `prepare` as vectors in the form that is stored: in `out`, or a new float16 array."""
        vectors = np.empty((len(texts), self.metric.width), np.float16) if out is None else out
        self.encode_stream(texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts], vectors, advance)
        return vectors

    def encode_stream(self, chunks: Iterable[pa.Array], out: np.ndarray, advance: Advance | None) -> None:
        """Fills `out` from chunks of prepared texts. No core waits at the end of a chunk."""

        def encode_batch(batch: tuple[int, pa.Array]) -> int:
            start, strings = batch
            spill.put(out, start, self.metric.stored(self._network.encode(strings)))
            return len(strings)

        for done in map_on_threads(encode_batch, _batches(chunks)):
            if advance:
                advance(done)

    def score(self, texts_a: Texts, texts_b: Texts) -> np.ndarray:
        """A float32 similarity, at most 1, for each pair. The guard plays no part in it.

        Args:
            texts_a: The first text of each pair, in any form that `encode` takes.
            texts_b: The second texts, as many.
        """
        a, b = (self.encode_prepared(self.prepare(as_strings(each))) for each in (texts_a, texts_b))
        if len(a) != len(b):
            raise InputError(f"score takes two lists of one length, not {len(a)} and {len(b)} texts")
        return self.metric.scores(a, np.arange(len(a)), b, np.arange(len(b)))

    def language_warning(self, texts: pa.Array | pa.ChunkedArray) -> str | None:
        """A warning if many of these normalised texts lie outside the model's language."""
        if not isinstance(self._network, FastNetwork):
            return None
        return language_warning(self._network.tokeniser, texts)

    def guard_form(self, normalised: pa.Array) -> pa.Array:
        """Normalised texts as the guard should read them under this model; an English one leaves them be."""
        reader = self._network.tokeniser.reader if isinstance(self._network, FastNetwork) else None
        return reader.for_guard(normalised) if reader else normalised

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Copies the model's files, so that an index or a state outlives the model's first home."""
        stored = self._stored
        if self.is_foreign or not (self.folder / MANIFEST).exists():
            # Only described, or unpickled on another machine.
            parts = ("architecture", "threshold", "config", "tensors", "word_lists", "about")
            write_model(Path(folder), **{part: getattr(stored, part) for part in parts})
            return
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name in stored.files:
            shutil.copyfile(self.folder / name, Path(folder, name))


def _load_network(stored: StoredModel) -> Network:
    if stored.architecture == shape.ARCHITECTURE:
        return FastNetwork(stored)
    if stored.architecture in (foreign.TRANSFORMER, foreign.OWN_VECTORS):
        return foreign.reopen(stored)
    if stored.architecture == "siamese-rnn":
        require_extra("train", f"the model in {stored.folder}", "torch")
        from sts_encoder.encoder.siamese import load_network

        return load_network(stored)
    raise InputError(
        f"{stored.folder} has the unknown architecture {stored.architecture!r}: upgrade sts-encoder"
    )


def as_strings(texts: Texts) -> pa.Array | pa.ChunkedArray:
    if isinstance(texts, str | bytes):
        raise InputError("expected a list of texts and got a single one: put it in a list")
    if not isinstance(texts, pa.Array | pa.ChunkedArray):
        try:
            texts = pa.array(texts if hasattr(texts, "__len__") else list(texts), from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, UnicodeError) as error:
            raise InputError(f"texts must be valid strings or None: {error}") from None
    kind = texts.type.value_type if pa.types.is_dictionary(texts.type) else texts.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()) and texts.null_count < len(
        texts
    ):
        raise InputError(f"texts must be strings or None, not {kind}")
    return texts


def batch_bytes(total: int) -> int:
    """For so many bytes of text; small enough that every core gets some."""
    return min(max(total // thread_count() + 1, SMALLEST_BATCH_BYTES), BATCH_BYTES)


def _batches(chunks: Iterable[pa.Array]) -> Iterator[tuple[int, pa.Array]]:
    """Slices of about equal work, each with its first row."""
    first_row = 0
    for chunk in chunks:
        offsets = string_buffers(chunk)[1]
        # Each row counts for some bytes too, or a run of blank rows would make one huge batch.
        work = offsets - offsets[0] + 8 * np.arange(len(offsets))
        starts = np.searchsorted(work, np.arange(0, work[-1], batch_bytes(work[-1])))
        cuts = np.unique([*starts, len(chunk)]).tolist()
        for start, stop in pairwise(cuts):
            yield first_row + start, chunk[start:stop]
        first_row += len(chunk)
