"""More examples from those at hand: edited by rule, or strung together into longer texts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random

from sts_encoder.training.english import ordering, wording
from sts_encoder.training.english.edits import NEAR_MISSES, REWRITES, WORD, Edit, Edits
from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.judge.examples import Labelled

Pairs = Sequence[tuple[str, str]]

ATTEMPTS = 12
OPENERS = {
    *"in on at with for from by during after near since which who while and as because according".split()
}
ARTICLES = {"a", "an", "the", "his", "her", "their", "my"}
NEGATIONS = {"not", "no", "never", "hardly", "barely", "only", "nearly"}
SYNONYMS: dict[Edit, float] = {wording.synonym: 3, wording.rare_synonym: 1}
# Two words that trade places at random give nonsense more often than a near miss.
CHANGES = {edit: weight for edit, weight in NEAR_MISSES.items() if edit is not ordering.swap_roles}


def edited_sentences(edits: Edits, lexis: Lexis, count: int, random: Random) -> Iterator[Labelled]:
    """A rewrite and a near miss of each sentence. Both may take further synonyms."""
    for _ in range(count):
        sentence, rewrite, near_miss = (edits.exchange if random.random() < 0.08 else edits.triple)(random)
        for _ in range(random.choice((0, 0, 1, 2))):
            sentence = _edit(SYNONYMS, sentence, lexis, random) or sentence
        yield sentence, rewrite, 1
        yield sentence, near_miss, 0


def edited_paraphrases(same: Pairs, lexis: Lexis, count: int, random: Random) -> Iterator[Labelled]:
    """One change spoils a free paraphrase as it does a copy."""
    for pair in random.choices(same, k=count):
        a, b = random.sample(pair, 2)
        for edits, label in ((REWRITES, 1), (CHANGES, 0)):
            if edited := _edit(edits, b, lexis, random):
                yield a, edited, label


def omissions(sentences: Sequence[str], random: Random) -> Iterator[tuple[str, str, bool]]:
    """Pairs of a sentence and two shorter forms of it, and whether the first entails the second."""
    for sentence in sentences:
        one, other = _shortened(sentence, random), _shortened(sentence, random)
        if one:
            yield sentence, one, True
        if one and other and other != one:
            yield sentence, other, True
            shorter, longer = sorted((one, other), key=len)
            yield longer, shorter, {*shorter.rstrip(".").split()} <= {*longer.rstrip(".").split()}


def _shortened(sentence: str, random: Random) -> str | None:
    """The sentence without a phrase or a few words, as two reports of one thing differ."""
    words = sentence.rstrip(".").split()
    starts = [i for i in range(1, len(words)) if words[i] in OPENERS or words[i - 1].endswith(",")]
    spans = [*pairwise([*starts, len(words)]), *((start, len(words)) for start in starts)]
    spans += [
        (i + 1, i + 2)
        for i, word in enumerate(words[:-2])
        if word.lower() in ARTICLES and words[i + 2] not in OPENERS
    ]
    spans += [
        (i, i + 1)
        for i, word in enumerate(words[:-1])
        if word.endswith("ly") or (i and (word + " " + words[i + 1]).istitle())
    ]
    spans = [
        (start, end)
        for start, end in spans
        if 2 * (end - start) < len(words) and not NEGATIONS & {*words[start:end]}
    ]
    if not spans:
        return None
    start, end = random.choice(spans)
    return " ".join(words[:start] + words[end:]).rstrip(" ,") + "."


def reworded(text: str, lexis: Lexis, random: Random) -> str:
    for _ in range(random.choice((0, 1, 2, 3))):
        text = _edit(random.choice((SYNONYMS, REWRITES)), text, lexis, random) or text
    return text


def passages(same: Pairs, different: Pairs, count: int, random: Random) -> Iterator[Labelled]:
    """Several sentences are duplicates if each of them is."""
    for _ in range(count):
        pairs = random.choices(same, k=random.randint(2, 5))
        label = random.random() < 0.6
        for place in random.sample(range(len(pairs)), 0 if label else random.randint(1, len(pairs))):
            pairs[place] = random.choice(different)
        a, b = (
            " ".join(text if text[-1] in ".?!" else text + "." for text in side)
            for side in zip(*pairs, strict=True)
        )
        yield a, b, label


def _edit(edits: dict[Edit, float], text: str, lexis: Lexis, random: Random) -> str | None:
    words = WORD.findall(
        text.lower().replace("can't", "can not").replace("won't", "will not").replace("n't", " not")
    )
    if len(words) < 3:
        return None
    for edit in random.choices(list(edits), list(edits.values()), k=ATTEMPTS):
        if (edited := edit(words, lexis, random)) and edited != words:
            return " ".join(edited)
    return None
