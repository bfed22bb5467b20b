"""Edits that move words. Each returns the edited words, or None where it does not apply."""

from itertools import combinations
from random import Random

from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.english.wording import AUXILIARIES, Words, replace

PREPOSITIONS = set("in on at after before during since until by for from to with near".split())
CONJUNCTIONS = set("if when because although while after before unless once since until".split())
TIMES = set("today tomorrow yesterday tonight now later recently soon again currently finally".split())
JOINERS = set("and or , / nor".split())
DETERMINERS = set("the a an my your his her our their its this".split())
STOPS = set(".?!")
NEAR_WORDS = 4


def front_phrase(words: Words, lexis: Lexis, random: Random) -> Words | None:
    """Brings a closing phrase or clause to the front: "we met in May" to "in May, we met"."""
    body, stop = _without_stop(words)
    starts = [i for i in range(2, len(body) - 1) if body[i] in CONJUNCTIONS]
    starts += [
        i for i in range(max(2, len(body) - 5), len(body) - 1) if body[i] in PREPOSITIONS - {"to", "by"}
    ]
    starts += [i for i in range(2, len(body)) if body[i] in TIMES and i == len(body) - 1]
    starts += [i for i in range(2, len(body)) if body[i] in ("last", "next", "every") and i == len(body) - 2]
    if not starts:
        return None
    start = random.choice(starts)
    rest = body[: start - (body[start - 1] == ",")]
    return body[start:] + [","] * (random.random() < 0.7) + rest + stop


def back_phrase(words: Words, lexis: Lexis, random: Random) -> Words | None:
    """Moves an opening phrase to the end, or behind the verb's auxiliary."""
    body, stop = _without_stop(words)
    if "," not in body[1:10] or not (
        body[0] in PREPOSITIONS | CONJUNCTIONS | TIMES or body[0].endswith("ly")
    ):
        return None
    comma = body.index(",")
    rest = body[comma + 1 :]
    place = random.choice([len(rest), *(i for i, word in enumerate(rest) if word in PREPOSITIONS - {"to"})])
    return rest[:place] + body[:comma] + rest[place:] + stop


def swap_phrases(words: Words, lexis: Lexis, random: Random) -> Words | None:
    """Exchanges the last two prepositional phrases, each with its preposition."""
    body, stop = _without_stop(words)
    starts = [i for i in range(2, len(body) - 1) if body[i] in PREPOSITIONS]
    if len(starts) < 2 or len(body) - starts[-2] > 10 or starts[-1] - starts[-2] < 2:
        return None
    first, second = starts[-2:]
    return body[:first] + body[second:] + body[first:second] + stop


def swap_sentences(words: Words, lexis: Lexis, random: Random) -> Words | None:
    cuts = [i + 1 for i in range(2, len(words) - 3) if words[i] in STOPS]
    if not cuts:
        return None
    cut = random.choice(cuts)
    return words[cut:] + words[:cut]


def swap_equals(words: Words, lexis: Lexis, random: Random) -> Words | None:
    """Exchanges two items of a list, or two neighbouring names or adjectives."""
    spans = _spans(words, lexis)
    pairs = [
        (a, b) for a, b in combinations(spans, 2) if a[2] == b[2] and _listed_together(words, a, b, spans)
    ]
    for start, stop, kind in spans:
        if stop - start == 2 and kind in ("name", "a"):
            pairs.append(((start, start + 1, kind), (start + 1, stop, kind)))
    return _swapped(words, *random.choice(pairs)) if pairs else None


def move_adverb(words: Words, lexis: Lexis, random: Random) -> Words | None:
    places = [
        i
        for i in range(1, len(words) - 2)
        if words[i] in TIMES | {"also"} or lexis.parts.get(words[i]) == "r"
    ]
    if not places:
        return None
    place = random.choice(places)
    body, stop = _without_stop(words[:place] + words[place + 1 :])
    target = random.choice([0, len(body), place + (-1 if words[place - 1] in AUXILIARIES else 1)])
    return [*body[:target], words[place], *body[target:], *stop]


def swap_roles(words: Words, lexis: Lexis, random: Random) -> Words | None:
    """Exchanges two names, numbers or content words that play different parts."""
    spans = _spans(words, lexis)
    pairs = [
        (a, b)
        for a, b in combinations(spans, 2)
        if a[2] == b[2] != "r"
        and words[a[0] : a[1]] != words[b[0] : b[1]]
        and not _listed_together(words, a, b, spans)
    ]
    if not pairs:
        return None
    return _swapped(
        words, *random.choices(pairs, [{"name": 4, "number": 3}.get(a[2], 1) for a, _ in pairs])[0]
    )


def related_roles(words: Words, lexis: Lexis, random: Random) -> tuple[Words, Words] | None:
    """Gives two parts of a sentence to related things, one way round and the other."""
    spans = [span for span in _spans(words, lexis) if span[2] in ("n", "name")]
    pairs = [
        (first, second)
        for first, second in combinations(spans, 2)
        if 0 < second[0] - first[1] <= NEAR_WORDS and not JOINERS & set(words[first[1] : second[0]])
    ]
    if not pairs:
        return None
    (a, b, _), (c, d, _) = random.choice(pairs)
    thing = random.choice([words[a:b], words[c:d]])
    other = replace(thing, lexis.related, random)
    if other is None:
        return None
    return words[:a] + thing + words[b:c] + other + words[d:], words[:a] + other + words[b:c] + thing + words[
        d:
    ]


def swap_direction(words: Words, lexis: Lexis, random: Random) -> Words | None:
    if "from" not in words or "to" not in words[words.index("from") + 2 : words.index("from") + 6]:
        return None
    spans = _spans(words, lexis)
    origin = words.index("from")
    goal = words.index("to", origin + 2)
    before = [span for span in spans if origin < span[0] and span[1] == goal]
    after = [span for span in spans if goal < span[0] <= goal + 2]
    return _swapped(words, before[0], after[0]) if before and after else None


Span = tuple[int, int, str]


def _spans(words: Words, lexis: Lexis) -> list[Span]:
    """Runs of names, of numbers, or of content words of one part of speech."""
    spans: list[Span] = []
    for i, word in enumerate(words):
        kind = "name" if lexis.is_name(word) else "number" if word[0].isdigit() else lexis.parts.get(word)
        if kind and spans and spans[-1][1:] == (i, kind):
            spans[-1] = (spans[-1][0], i + 1, kind)
        elif kind:
            spans.append((i, i + 1, kind))
    return spans


def _listed_together(words: Words, first: Span, second: Span, spans: list[Span]) -> bool:
    inner = {i for start, stop, kind in spans if kind == first[2] for i in range(start, stop)}
    between = {words[i] for i in range(first[1], second[0]) if i not in inner}
    return bool(between & JOINERS) and between <= JOINERS | DETERMINERS


def _swapped(words: Words, first: Span, second: Span) -> Words:
    (a, b, _), (c, d, _) = first, second
    return words[:a] + words[c:d] + words[b:c] + words[a:b] + words[d:]


def _without_stop(words: Words) -> tuple[Words, Words]:
    return (words[:-1], words[-1:]) if words[-1] in STOPS else (words, [])
