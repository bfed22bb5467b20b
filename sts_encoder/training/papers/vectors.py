"""Pretrained word vectors through gensim: read from files, or learned from a corpus by skip-gram."""

import hashlib
import itertools
import os
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from gensim import utils
from gensim.models import KeyedVectors, Word2Vec, fasttext
from gensim.models.callbacks import CallbackAny2Vec

from sts_encoder.encoder.siamese.words import Lexicon, split_words
from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder
from sts_encoder.progress import Advance, Progress
from sts_encoder.text.normalise import hash_texts, normalise

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
PICKLE_MAGIC = b"\x80"
GENSIM_SUFFIXES = {".kv", ".model", ".wordvectors"}


def read_vectors(path: Path) -> KeyedVectors:
    """word2vec binary or text, GloVe, fastText or gensim's own format, compressed or not."""
    if not path.is_file():
        raise InputError(f"there is no file {path}: give --vectors a file of word vectors")
    try:
        with utils.open(str(path), "rb") as file:
            start = file.read(1 << 16)
        if start.startswith(FASTTEXT_MAGIC):
            return fasttext.load_facebook_vectors(str(path))
        if start.startswith(PICKLE_MAGIC):
            return _read_gensim(path)
        first, _, rest = start.partition(b"\n")
        if len(first.split()) == 2 and first.split()[0].isdigit():
            binary = not _is_text_row(rest.partition(b"\n")[0], int(first.split()[1]))
            return KeyedVectors.load_word2vec_format(str(path), binary=binary, unicode_errors="replace")
        return _read_glove(path, len(first.split()) - 1)
    except InputError:
        raise
    except (ValueError, EOFError, OSError, AttributeError, UnpicklingError) as error:
        raise InputError(
            f"cannot read word vectors from {path} ({str(error)[:80]}): give a whole word2vec, GloVe, "
            "fastText or KeyedVectors file"
        ) from None


def train_skip_gram(
    sentences: pa.Array, size: int, epochs: int, seed: int, progress: Progress
) -> KeyedVectors:
    """Uses one thread, since more would make the vectors differ from run to run, and caches them."""
    digest = hashlib.sha256(hash_texts(sentences).tobytes()).hexdigest()[:16]
    cached = cache_folder() / "word-vectors" / f"skip-gram-{digest}-{size}-{epochs}-{seed}.bin"
    if not cached.exists():
        split = split_words(sentences)
        tokens = np.array(split.words.to_pylist(), object)[split.tokens]
        corpus = [tokens[start:end].tolist() for start, end in itertools.pairwise(split.offsets)]
        model = Word2Vec(vector_size=size, sg=1, min_count=2, sample=1e-4, seed=seed, workers=1)
        model.build_vocab(corpus)
        if not len(model.wv):
            raise InputError("no word occurs twice in the skip-gram corpus: give a larger one, or --vectors")
        with progress.stage("skip-gram", epochs, "epochs") as advance:
            model.train(corpus, total_examples=len(corpus), epochs=epochs, callbacks=[_EpochCounter(advance)])
        cached.parent.mkdir(parents=True, exist_ok=True)
        partial = cached.with_suffix(f".{os.getpid()}.partial")
        model.wv.save_word2vec_format(str(partial), binary=True)
        partial.replace(cached)
    return KeyedVectors.load_word2vec_format(str(cached), binary=True)


def to_lexicon(vectors: KeyedVectors) -> Lexicon:
    """Folds case as texts are folded; of `Apple` and `apple`, the lower-case vector stands for both."""
    keys = pa.array(map(str, vectors.index_to_key), pa.large_string())
    folded = normalise(keys)
    encoded = folded.dictionary_encode()
    recased = pc.not_equal(keys, folded).to_numpy(zero_copy_only=False)
    preferred = np.argsort(recased, kind="stable")
    _, first = np.unique(encoded.indices.to_numpy()[preferred], return_index=True)
    return Lexicon(encoded.dictionary, vectors.vectors[preferred[first]])


def combine(
    sources: list[Lexicon], wanted: pa.Array, training_words: pa.Array, length: float, centre: bool = False
) -> Lexicon:
    """The sources side by side, for the `wanted` words that any of them knows.

    Each source is scaled so that the vectors of `training_words` are `length` long on average. With
    `centre`, their mean is first taken away.
    """
    words = pc.unique(pa.concat_arrays([wanted.filter(pc.is_in(wanted, source.words)) for source in sources]))
    parts = []
    for source in sources:
        known = source.look_up(training_words.filter(pc.is_in(training_words, source.words)))
        if not len(known):
            raise InputError(
                "the word vectors hold no word of the training pairs: give vectors in their language"
            )
        mean = known.mean(axis=0) * centre
        parts.append((source.look_up(words) - mean) * (length / np.linalg.norm(known - mean, axis=1).mean()))
    return Lexicon(words, np.hstack(parts).astype(np.float16))


class _EpochCounter(CallbackAny2Vec):
    def __init__(self, advance: Advance) -> None:
        self._advance = advance

    def on_epoch_end(self, model: Word2Vec) -> None:
        self._advance(1)


def _read_gensim(path: Path) -> KeyedVectors:
    if GENSIM_SUFFIXES.isdisjoint(path.suffixes):
        raise InputError(
            f"{path} is a pickle, which runs code as it loads: if you trust it, end its name in .kv"
        )
    loaded = utils.SaveLoad.load(str(path))
    return loaded if isinstance(loaded, KeyedVectors) else loaded.wv


def _read_glove(path: Path, size: int) -> KeyedVectors:
    # gensim's own reader stops at the words with spaces in them that the largest GloVe file holds.
    with utils.open(str(path), "r", encoding="utf-8-sig", errors="replace", newline="\n") as file:
        rows = (line.rstrip().rsplit(" ", size) for line in file if line.strip())
        found = {word: np.array(values, np.float32) for word, *values in rows}
    if size < 1:
        raise ValueError("its first line is not a word and numbers")
    vectors = KeyedVectors(size)
    vectors.add_vectors(list(found), np.stack(list(found.values())))
    return vectors


def _is_text_row(row: bytes, size: int) -> bool:
    try:
        return len([float(value) for value in row.split()[1:]]) == size
    except ValueError:
        return False
