"""Builds the judge's glossary: two vectors for each common word and phrase, and their relations."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.folder import StoredModel
from sts_encoder.encoder.shape import unpack
from sts_encoder.encoder.tokeniser import Tokeniser
from sts_encoder.match.judge_words import PHRASE_WORDS, SIGNS, Glossary, phrase_key
from sts_encoder.text.normalise import normalise
from sts_encoder.training.judge.relations import Link, listed_links, relation_table, wordnet_links
from sts_encoder.training.wordnet import PARTS, WordNet

PARTICLES = ("off", "on", "up", "down", "out", "back", "away", "in", "over")
LEAST_PHRASE_USES = 3
# Words such as "was" and "as" are no plurals, whatever WordNet's rules make of them.
FUNCTION_WORDS = 60
LIGHTEST = 0.05


def build_glossary(
    encoder: StoredModel,
    wordnet: WordNet,
    texts: Sequence[str],
    sense_vectors: Callable[[Sequence[str]], np.ndarray],
    word_count: int,
    sense_size: int,
) -> Glossary:
    """Topic vectors are the encoder's, sense vectors a paraphrase teacher's. `texts` choose the phrases."""
    shape, vocabulary = unpack(encoder)
    tokeniser = Tokeniser(vocabulary, shape.spelling)
    words = [*SIGNS, *vocabulary.lexicon[:word_count]]
    stems = {word: _lemma(wordnet, word, rank) for rank, word in enumerate(words, -len(SIGNS))}
    listed = list(listed_links())
    phrases = _choose_phrases(tokeniser, stems, wordnet, listed, texts)
    entries = [*words, *phrases.values()]

    names = ["", *stems.values(), *phrases.values()]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    lemmas = numbers | {word: numbers[stem] for word, stem in stems.items() if word not in numbers}
    # WordNet's rare uses of inflected forms, such as the noun "saw", would mislead; the lists mean theirs.
    table = relation_table(wordnet_links(wordnet), numbers)
    for pair, bits in relation_table(listed, lemmas).items():
        table[pair] |= bits
    links = np.array([(a, b << 8 | bits) for (a, b), bits in sorted(table.items())], np.int32)

    keys = {}
    for row, (parts, phrase) in enumerate(phrases.items(), 1 + len(words)):
        keys[phrase_key(numbers[part] for part in parts)] = row
        if len(parts) == 2 and parts[1] in PARTICLES and phrase in wordnet.senses["v"]:
            keys[phrase_key([numbers[parts[0]], -1, numbers[parts[1]]])] = row

    topics = _topic_vectors(encoder, tokeniser, entries)[:, : shape.meaning]
    weights = np.linalg.norm(topics, axis=1)
    weights = (weights / np.median(weights)).clip(LIGHTEST, 2)
    senses = _principal(sense_vectors(entries), sense_size)
    halves = [np.pad(_to_bytes(half), ((1, 0), (0, 0))) for half in (topics, senses)]
    lengths = np.stack([np.linalg.norm(half.astype(np.float32), axis=1) for half in halves], axis=1)
    tensors = {
        "vectors": np.hstack(halves),
        "scales": 1 / lengths.clip(1),
        "weights": np.concatenate([[1], weights]).astype(np.float32),
        "lemmas": np.array([numbers[name] for name in names], np.int32),
        "relation_offsets": np.searchsorted(links[:, 0], np.arange(len(numbers) + 1)).astype(np.int32),
        "relations": np.ascontiguousarray(links[:, 1]),
        "phrase_keys": np.array(sorted(keys), np.int64),
        "phrase_rows": np.array([keys[key] for key in sorted(keys)], np.int32),
        "lexicon_kinds": vocabulary.lexicon_kinds,
    }
    return Glossary(tensors, tokeniser, word_count, shape.meaning)


def _lemma(wordnet: WordNet, word: str, rank: int) -> str:
    part = wordnet.part_of_speech(word)
    if part is None:
        return word
    irregular = wordnet.irregular[part].get(word)
    return irregular or (word if rank < FUNCTION_WORDS else wordnet.lemma(word, part) or word)


def _choose_phrases(
    tokeniser: Tokeniser, stems: dict[str, str], wordnet: WordNet, listed: list[Link], texts: Sequence[str]
) -> dict[tuple[str, ...], str]:
    """Each phrase by its lemmas: the listed ones, and those of WordNet that the texts use."""

    def stemmed(strings: Sequence[str]) -> list[tuple[str, ...]]:
        tokens = tokeniser.split(normalise(pa.array(strings, pa.large_string())))
        lemmas = np.array([stems.get(word, "") for word in tokens.words.to_pylist()], object)
        return [tuple(text) for text in np.split(lemmas[tokens.indices], tokens.offsets[1:-1])]

    def keyed(phrases: list[str]) -> dict[tuple[str, ...], str]:
        found = zip(stemmed(phrases), phrases, strict=True)
        return {parts: phrase for parts, phrase in found if 1 < len(parts) <= PHRASE_WORDS and all(parts)}

    known = keyed([word for part in PARTS for word in wordnet.senses[part] if " " in word] or [""])
    uses = Counter(
        parts
        for text in stemmed(texts)
        for size in range(2, PHRASE_WORDS + 1)
        for parts in zip(*(text[i:] for i in range(size)), strict=False)
        if parts in known
    )
    common = {parts: phrase for parts, phrase in known.items() if uses[parts] >= LEAST_PHRASE_USES}
    return common | keyed([phrase for link in listed for phrase in link[:2] if " " in phrase])


def _topic_vectors(encoder: StoredModel, tokeniser: Tokeniser, entries: list[str]) -> np.ndarray:
    batch = tokeniser(pa.array(entries, pa.large_string()))
    rows = encoder.tensors["table"][batch.pieces] * encoder.tensors["row_scales"][batch.pieces, None]
    gains = encoder.tensors["kind_gains"][batch.kinds, :1] / np.sqrt(np.diff(batch.piece_offsets))[:, None]
    words = np.add.reduceat(rows, batch.piece_offsets[:-1]) * gains
    vectors = np.zeros((len(entries), words.shape[1]), np.float32)
    np.add.at(
        vectors,
        np.repeat(np.arange(len(entries)), np.diff(batch.tokens.offsets)),
        words[batch.tokens.indices],
    )
    return vectors


def _principal(vectors: np.ndarray, size: int) -> np.ndarray:
    """Partly whitened, since a few directions make all single words look alike to a sentence model."""
    centred = vectors.astype(np.float32) - vectors.mean(axis=0, dtype=np.float32)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    projected: np.ndarray = centred @ axes[:, -size:] * variances[-size:] ** -0.25
    return projected


def _to_bytes(vectors: np.ndarray) -> np.ndarray:
    peaks = np.abs(vectors).max(axis=1, keepdims=True).clip(1e-9)
    rounded: np.ndarray = np.rint(vectors * (127 / peaks)).astype(np.int8)
    return rounded
