"""Chooses which words of other languages get a row of the table, from wordfreq's lists."""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from os.path import commonprefix
from typing import Any

WORDS_PER_LANGUAGE = 70_000
# Commoner words keep a row of their own, since their endings matter: "ist" is not "war".
OWN_ROW_FREQUENCY = 1e-4
SHORTEST_STEM = 5
ENDINGS = 3000
# Thai, Lao, Burmese and Khmer, which wordfreq lacks.
OTHER_UNSPACED = re.compile("[\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff]{2,12}")
# A teacher's pieces have their frequency among all languages; this makes it one within their own.
LANGUAGES_OF_TEACHER = 50


@dataclass(frozen=True)
class Word:
    text: str
    language: str
    frequency: float


def listed_words(languages: Sequence[str]) -> list[Word]:
    """Every language's words made of letters, commonest first."""
    words = [word for language in languages for word in _words_of(language)]
    return sorted(words, key=lambda word: (-word.frequency, word.language, word.text))


def _words_of(language: str) -> Iterator[Word]:
    import wordfreq

    bands = wordfreq.read_cBpack(wordfreq.available_languages()[language])
    words = (
        Word(text, language, wordfreq.cB_to_freq(-index))
        for index, band in enumerate(bands)
        for text in band
        if text.isalpha() or all(unicodedata.category(each)[0] in "LM" for each in text)
    )
    return islice(words, WORDS_PER_LANGUAGE)


def teacher_words(tokenizer: Any) -> list[Word]:
    """A unigram tokeniser's pieces in the other scripts without spaces, where they are mostly words."""
    pieces = json.loads(tokenizer.to_str())["model"]["vocab"]
    if not isinstance(pieces, list):
        return []
    return [
        Word(text, "other", LANGUAGES_OF_TEACHER * math.exp(score))
        for text, score in pieces
        if OTHER_UNSPACED.fullmatch(text)
    ]


def choose_rows(
    words: Sequence[tuple[Word, str]], english: dict[str, float], count: int
) -> tuple[dict[str, Word], list[str]]:
    """The pieces that cover most text, each with its commonest word, and the endings that follow them.

    Each word comes with the tokeniser's spelling of it, and `english` holds the pieces that have a row
    already, with their frequency. The inflections of a rarer word share the row of their stem.
    """
    stem = _stemmer()
    leaders: dict[str, Word] = {}
    owners: dict[str, tuple[str, str]] = {}
    uses: dict[str, float] = defaultdict(float)
    endings: dict[str, float] = defaultdict(float)
    for word, form in words:
        # What is commoner in English is a name or a loan, and its English row serves.
        if english.get(form, 0) > word.frequency / 2:
            continue
        owner = word.language, stem(word)
        shared = len(commonprefix([word.text, owner[1]]))  # noqa: RUF071
        piece = form[:shared]
        short = shared < SHORTEST_STEM - (not form.isascii())
        taken = piece in english or form in english or owners.get(piece, owner) != owner
        if short or taken or word.frequency >= OWN_ROW_FREQUENCY or form in leaders:
            piece = form
        owners.setdefault(piece, owner)
        leaders.setdefault(piece, word)
        uses[piece] += word.frequency
        if piece != form:
            endings[f"##{form[shared:]}"] += word.frequency
    return {piece: leaders[piece] for piece in _commonest(uses, count)}, _commonest(endings, ENDINGS)


def _commonest(uses: dict[str, float], count: int) -> list[str]:
    return sorted(uses, key=lambda piece: -uses[piece])[:count]


def _stemmer() -> Callable[[Word], str]:
    import Stemmer

    stemmers: dict[str, Any] = {}

    def stem(word: Word) -> str:
        if word.language not in stemmers:
            try:
                stemmers[word.language] = Stemmer.Stemmer(word.language, 0).stemWord
            except KeyError:
                stemmers[word.language] = str
        return str(stemmers[word.language](word.text))

    return stem


def as_written(words: Sequence[str], tokenizer: Any) -> list[str]:
    """With a capital where the teacher knows a word better so: names, and German nouns."""
    versions = [list(words), [word.capitalize() for word in words]]
    lower, upper = ([len(row.ids) for row in tokenizer.encode_batch_fast(each)] for each in versions)
    return [b if n < m else a for a, b, m, n in zip(*versions, lower, upper, strict=True)]
