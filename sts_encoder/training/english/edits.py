"""Minimal edits as training signal: a sentence, a rewrite that must merge and a near miss that must not."""

import re
import string
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from sts_encoder.training.english import ordering, read_aliases, wording
from sts_encoder.training.english.frames import Frames, RelatedFrames
from sts_encoder.training.english.lexis import Lexis, Phrase, Replacements, find_phrases
from sts_encoder.training.english.voice import Clause, find_clause
from sts_encoder.training.english.wording import Words

Edit = Callable[[Words, Lexis, Random], Words | None]
Triple = tuple[Words | None, ...]
Makers = dict[Callable[[Random], Triple], float]
# A phrase's replacements, its length, and sentences that hold it, each with the place where it starts.
Examples = list[tuple[list[Phrase], int, list[tuple[Words, int]]]]

# An edit's weight is its chance to be tried; one that seldom applies needs more.
REWORDINGS: dict[Edit, float] = {
    wording.synonym: 4,
    wording.rare_synonym: 1,
    wording.typo: 1,
    wording.greeting: 1.5,
    wording.small_word: 2,
    wording.vague_word: 3,
    wording.other_asker: 5,
}
REORDERINGS: dict[Edit, float] = {
    ordering.front_phrase: 3,
    ordering.back_phrase: 6,
    ordering.swap_phrases: 3,
    ordering.swap_sentences: 2,
    ordering.swap_equals: 5,
    ordering.move_adverb: 1.5,
}
REWRITES = REWORDINGS | REORDERINGS
NEAR_MISSES: dict[Edit, float] = {
    wording.negation: 2,
    wording.contrast: 4,
    wording.antonym: 2,
    wording.sibling: 1,
    wording.other_word: 1,
    wording.other_name: 3,
    wording.other_question: 6,
    wording.other_number: 2,
    wording.qualifier: 3.5,
    ordering.swap_roles: 1.5,
    ordering.swap_direction: 10,
}
LONG_NEAR_MISSES: dict[Edit, float] = {ordering.swap_roles: 3, wording.other_name: 2, wording.negation: 0.5}
# Beyond this many words, one other word leaves too much the same to ask for a wide gap.
SHORT_SENTENCE = 20
INDEXED_SENTENCES = 600_000
EXAMPLES_PER_WORD = 40
ATTEMPTS = 12
# Latin twice, Cyrillic, Greek, Arabic, Devanagari, Thai, Hangul.
ALPHABET_STARTS = (0x61, 0x61, 0x430, 0x3B1, 0x621, 0x915, 0xE01, 0xAC00)
WORD = re.compile(r"\w+(?:['.,:-]\w+)*|\S")


class Edits:
    def __init__(self, lexis: Lexis, sentences: Sequence[str]) -> None:
        self._lexis, self._sentences = lexis, sentences
        self._contractions = {form: words.split() for form, words in read_aliases().items() if "'" in form}
        # A shuffled sample, so that no one source supplies all the examples of a word.
        sample = Random(0).sample(sentences, min(len(sentences), INDEXED_SENTENCES))
        short = [
            words for words in map(self._words, dict.fromkeys(sample)) if 3 <= len(words) <= SHORT_SENTENCE
        ]
        self._clauses = [clause for words in short if (clause := find_clause(words, lexis))]
        synonyms = _examples(short, lexis.synonyms, longest=4)
        rare_synonyms = _examples(short, lexis.rare_synonyms)
        self._contrasts = _examples(short, lexis.antonyms | lexis.contrasts, longest=2)
        self._makers: Makers = {
            self._from_sentence: 13,
            partial(self._from_frame, Frames(lexis, short)): 4,
            self._from_clause: 2 * bool(self._clauses),
            partial(self._with_synonym, synonyms): 2.5 * bool(synonyms),
            partial(self._with_synonym, rare_synonyms): 1.5 * bool(rare_synonyms),
            self._with_contrast: 1.2 * bool(self._contrasts),
            self._in_another_script: 0.4,
        }
        self._exchange_makers: Makers = {
            partial(self._from_frame, RelatedFrames(lexis, short)): 1,
            self._with_related_roles: 0.7,
        }

    def triple(self, random: Random) -> tuple[str, str, str]:
        return _draw(self._makers, random)

    def exchange(self, random: Random) -> tuple[str, str, str]:
        """A triple whose near miss mostly has two related things in each other's place."""
        return _draw(self._exchange_makers, random)

    def _from_sentence(self, random: Random) -> Triple:
        words = self._words(random.choice(self._sentences))
        short = len(words) <= SHORT_SENTENCE
        rewrite = self._apply(REWRITES if short else REORDERINGS, words, random)
        if rewrite and random.random() < 0.3:
            rewrite = self._apply(REWRITES, rewrite, random)
        near_miss = self._apply(NEAR_MISSES if short else LONG_NEAR_MISSES, words, random)
        return words, rewrite, near_miss

    def _from_frame(self, frames: Frames, random: Random) -> Triple:
        words, rewrite, near_miss = frames.triple(random)
        return words, self._apply(REWRITES, rewrite, random) if rewrite == words else rewrite, near_miss

    def _with_related_roles(self, random: Random) -> Triple:
        words = self._words(random.choice(self._sentences))
        pair = ordering.related_roles(words, self._lexis, random) if len(words) <= SHORT_SENTENCE else None
        return (pair[0], self._apply(REWRITES, pair[0], random), pair[1]) if pair else ()

    def _from_clause(self, random: Random) -> Triple:
        clause = random.choice(self._clauses)
        return (
            clause.active(),
            clause.passive(),
            random.choice([Clause.active, Clause.passive])(clause.reversed()),
        )

    def _with_synonym(self, examples: Examples, random: Random) -> Triple:
        words, rewrite = _replace_in_example(examples, random)
        if random.random() < 0.5:
            rewrite = wording.synonym(rewrite, self._lexis, random) or rewrite
        return words, rewrite, self._apply(NEAR_MISSES, words, random)

    def _with_contrast(self, random: Random) -> Triple:
        words, near_miss = _replace_in_example(self._contrasts, random)
        return words, self._apply(REWRITES, words, random), near_miss

    def _in_another_script(self, random: Random) -> Triple:
        """Letter-for-letter gibberish, so that words the model cannot read still count as different."""
        words = self._words(random.choice(self._sentences))[:SHORT_SENTENCE]
        first = random.choice(ALPHABET_STARTS)
        letters = dict(
            zip(map(ord, string.ascii_lowercase), random.sample(range(first, first + 26), 26), strict=True)
        )
        near_miss = random.choice([wording.other_word, wording.negation])(words, self._lexis, random)
        triple = (words, [*words, "!"], near_miss or [])
        return tuple([word.translate(letters) for word in version] for version in triple)

    def _apply(self, edits: dict[Edit, float], words: Words, random: Random) -> Words | None:
        if len(words) < 3:
            return None
        for edit in random.choices(list(edits), list(edits.values()), k=ATTEMPTS):
            edited = edit(words, self._lexis, random)
            if edited and edited != words:
                return edited
        return None

    def _words(self, text: str) -> Words:
        forms = WORD.findall(text.lower().replace("’", "'"))
        return [word for form in forms for word in self._contractions.get(form, (form,))]


def _draw(makers: Makers, random: Random) -> tuple[str, str, str]:
    while True:
        triple = random.choices(list(makers), list(makers.values()))[0](random)
        if triple and all(triple) and triple[2] not in triple[:2]:
            sentence, rewrite, near_miss = (" ".join(words or ()) for words in triple)
            return sentence, rewrite, near_miss


def _examples(sentences: list[Words], table: Replacements, longest: int = 1) -> Examples:
    """Lets every listed phrase be drawn equally often, however rare it is in the texts."""
    found: dict[Phrase, list[tuple[Words, int]]] = defaultdict(list)
    for words in sentences:
        for start, phrase in find_phrases(words, table, longest):
            if len(found[phrase]) < EXAMPLES_PER_WORD:
                found[phrase].append((words, start))
    return [(table[phrase], len(phrase), places) for phrase, places in found.items() if len(places) >= 3]


def _replace_in_example(examples: Examples, random: Random) -> tuple[Words, Words]:
    replacements, size, places = random.choice(examples)
    words, start = random.choice(places)
    return words, [*words[:start], *random.choice(replacements), *words[start + size :]]
