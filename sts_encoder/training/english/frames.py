"""Synthetic sentences for what edits of real text rarely reach: the passive, roles, ways to ask."""

from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from sts_encoder.training.english import read_text
from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.english.wording import Words, pick_common, replace

ROLE_PAIRS = (("A", "B"), ("P", "Q"), ("X", "Y"))
DETERMINERS = "the the the the a my our his her your".split()
TAILS = (
    "yesterday|today|last week|last night|on monday|on friday|this morning|in 2019|in the X|at the Y|"
    "after the X|in P|during the Y|every year|last year|for the X|before the Y|in march"
).split("|")
COMPARATIVES = (
    "better|worse|bigger|smaller|faster|slower|cheaper|safer|stronger|harder|easier|older|higher|healthier|"
    "more expensive|more popular|more important|less common|more dangerous"
).split("|")
RELATED_SHARE, PLURAL_SHARE = 0.8, 0.25

Fillers = dict[str, Words]


@dataclass(frozen=True)
class Meaning:
    patterns: list[Words]
    symmetric: bool


class Frames:
    FILES: tuple[str, ...] = ("frames.txt",)

    def __init__(self, lexis: Lexis, sentences: Iterable[Words]) -> None:
        self._lexis = lexis
        blocks = [block for name in self.FILES for block in read_text(name).split("\n\n")]
        self._families = [list(map(_meaning, block.splitlines())) for block in blocks if block[0] != "#"]
        self._activities = [a for words in sentences if (a := _activity(words, lexis))] or [["sleep"]]

    def triple(self, random: Random) -> tuple[Words, Words, Words]:
        """A sentence, another way to say it, and a sentence that says something else in the same words."""
        family = random.choices(self._families, [len(family) ** 0.75 for family in self._families])[0]
        meaning, fillers = random.choice(family), self._fillers(random)
        same = random.sample(meaning.patterns * (2 if len(meaning.patterns) == 1 else 1), 2)
        roles = [(a, b) for a, b in ROLE_PAIRS if a in same[0] and b in same[0] and not meaning.symmetric]
        others = [other for other in family if other is not meaning]
        if roles and (not others or random.random() < 0.8):
            a, b = roles[0]
            different = _fill(random.choice(same), {**fillers, a: fillers[b], b: fillers[a]})
        elif others:
            different = _fill(random.choice(random.choice(others).patterns), fillers)
        else:
            different = _fill(random.choice(same), {**fillers, "A": fillers["B"]})
        tail = _fill(random.choice(TAILS).split(), self._fillers(random)) if random.random() < 0.5 else []
        stop = ["."] * (random.random() < 0.7)
        first, second, third = (
            [*words[:-1], *tail, "?"] if words[-1] == "?" else words + tail + stop
            for words in (_fill(same[0], fillers), _fill(same[1], fillers), different)
        )
        return first, second, third

    def _fillers(self, random: Random) -> Fillers:
        verb = pick_common(self._lexis.lemmas["v"], random)
        return {
            **{slot: self._actor(random) for slot in "ABC"},
            **{slot: self._thing(random) for slot in "XY"},
            **{slot: self._name(random) for slot in "PQ"},
            **{f"V-{form}": [self._lexis.inflect(verb, "v", form)] for form in ("s", "ed", "en", "ing")},
            "V": [verb],
            "DO": random.choice(self._activities),
        }

    def _name(self, random: Random) -> Words:
        return [pick_common(self._lexis.names, random) for _ in range(1 + (random.random() < 0.2))]

    def _thing(self, random: Random) -> Words:
        parts = random.choice(["n", "n", "n", "an", "nn"])
        return [pick_common(self._lexis.lemmas[part], random) for part in parts]

    def _actor(self, random: Random) -> Words:
        return (
            self._name(random)
            if random.random() < 0.4
            else [random.choice(DETERMINERS), *self._thing(random)]
        )


class RelatedFrames(Frames):
    """Gives both roles to related things, whose exchange hardly moves a sum of word vectors."""

    FILES = ("frames.txt", "exchanges.txt", "exchanges.txt")  # the second is drawn twice as often

    def _fillers(self, random: Random) -> Fillers:
        fillers = super()._fillers(random)
        fillers |= {"Z": self._thing(random), "MORE": random.choice(COMPARATIVES).split()}
        for first, second in ROLE_PAIRS:
            if random.random() < RELATED_SHARE:
                fillers[second] = replace(fillers[first], self._lexis.related, random) or fillers[second]
        return fillers

    def _thing(self, random: Random) -> Words:
        *words, noun = super()._thing(random)
        return [*words, self._lexis.inflect(noun, "n", "s" if random.random() < PLURAL_SHARE else "")]


def _meaning(line: str) -> Meaning:
    return Meaning([pattern.split() for pattern in line.removesuffix("=").split("|")], line.endswith("="))


def _fill(pattern: Words, fillers: Fillers) -> Words:
    return [word for slot in pattern for word in fillers.get(slot, [slot])]


def _activity(words: Words, lexis: Lexis) -> Words | None:
    """The infinitive that ends a sentence, such as "reset my password"."""
    for start in range(max(1, len(words) - 9), len(words) - 2):
        phrase = words[start:-1]
        if words[start - 1] == "to" and lexis.parts.get(phrase[0]) == "v" and all(map(str.isalpha, phrase)):
            return phrase
    return None
