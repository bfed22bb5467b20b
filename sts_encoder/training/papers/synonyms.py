"""Thesaurus augmentation (Mueller and Thyagarajan 2016): training pairs again, with a word's synonym."""

import functools

import numpy as np
import pyarrow as pa

from sts_encoder.errors import InputError
from sts_encoder.training.papers.examples import Examples
from sts_encoder.training.wordnet import WordNet

# WordNet has no function words, so it reads these as nouns: a unit of area, a tin, a spell of time.
FUNCTION_WORDS = frozenset(["are", "being", "can", "has", "its", "may", "was", "while", "who", "why", "will"])


def augment(examples: Examples, wordnet: WordNet, count: int, random: np.random.Generator) -> Examples:
    """`examples` and `count` more pairs, in each of which one word of one sentence is replaced."""
    synonyms = functools.cache(functools.partial(_synonyms, wordnet))
    sentences = [text.split() for text in examples.sentences.to_pylist()]
    places = [[place for place, word in enumerate(words) if synonyms(word)] for words in sentences]
    sides = np.concatenate([examples.a, examples.b])
    usable = np.flatnonzero([bool(places[row]) for row in sides])
    if not len(usable):
        raise InputError(
            "WordNet has no synonym for any training word: remove [augmentation] from the recipe"
        )
    chosen = np.resize(random.permutation(usable), count)
    rewritten = []
    for row in sides[chosen]:
        words, place = sentences[row].copy(), random.choice(places[row])
        words[place] = str(random.choice(synonyms(words[place])))
        rewritten.append(" ".join(words))
    return Examples(
        pa.concat_arrays([examples.sentences, pa.array(rewritten, pa.large_string())]),
        np.concatenate([examples.a, len(sentences) + np.arange(count)]),
        np.concatenate([examples.b, np.concatenate([examples.b, examples.a])[chosen]]),
        np.concatenate([examples.labels, np.tile(examples.labels, 2)[chosen]]),
    )


def _synonyms(wordnet: WordNet, word: str) -> list[str]:
    """In the word's commonest sense only: a rarer one would change the meaning, and so the label."""
    part = wordnet.part_of_speech(word) if len(word) > 2 and word not in FUNCTION_WORDS else None
    return [other for other in wordnet.synonyms(word, part) if len(other) > 2] if part else []
