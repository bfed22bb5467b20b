"""What `wording` knows of words: a model's lexicon, and the closed classes of grammar."""

import enum
from collections.abc import Iterator
from itertools import compress

import numpy as np
import pyarrow as pa

from sts_encoder.encoder.readings import Readings, Role
from sts_encoder.encoder.tokeniser import Kind, Vocabulary
from sts_encoder.match import guard_words
from sts_encoder.native import Kernel, string_buffers

_kernel = Kernel("match/wording")


class Class(enum.IntFlag):
    """wording_words.h holds the same flags."""

    NUMBER = 2  # left to the guard
    KNOWN = 64
    NAME = enum.auto()
    GRAMMAR = enum.auto()  # says nothing alone, so it is left to the score of its place
    LIGHT = enum.auto()  # may be added freely, but replaced only by a synonym
    NEGATION = enum.auto()
    COURTESY = enum.auto()
    FORMULA = enum.auto()  # a courtesy when it continues one: dear team, thanks in advance
    SALUTE = enum.auto()  # may be followed by the name of the person addressed
    TITLE = enum.auto()
    ARTICLE = enum.auto()
    JOINER = enum.auto()  # the things on its two sides may trade places
    BE = enum.auto()
    PREPOSITION = enum.auto()
    RARE = enum.auto()  # so rare that it may be a slip, which a lexicon drawn from real texts is full of


CONTRAST_SHIFT = 24
# Levels of rarity in a model's lexicon.
RARE_WORD = 6
RARE_NAME = 7

_CLASSES = {
    Class.GRAMMAR: """do does did doing done have has had having can could will would shall should may might
        must ought 's 're 've 'll 'd 'm i you we they he she it me us them him her my your our their his its
        mine yours ours myself yourself ourselves themselves himself herself itself oneself this that these
        those there here what which who whom whose how when where why whether if as than so then also too such
        any some someone somebody something anyone anybody anything each every all both however
        的 了 吗 呢 吧 啊 呀 嘛 地 得 着 是 有 个 一 は が を に の で と も か ね よ""",
    Class.GRAMMAR | Class.ARTICLE: "a an the",
    Class.GRAMMAR | Class.JOINER: "and or vs nor but , ; 和 或 与 、",
    Class.GRAMMAR | Class.BE: "be am is are was were been being",
    Class.GRAMMAR | Class.PREPOSITION: """of in on at to for from with by about into onto upon within per via
        regarding among between""",
    Class.LIGHT: """very really quite just actually exactly basically simply truly ever even still already yet
        much many most lot lots bit please good best great top main major common various different possible
        way ways thing things kind kinds sort type types people person get gets got getting go going make
        like want need know tell ask wondering wonder mean means able ok well um uh oh sorry now currently
        because due hope question quick help appreciated""",
    Class.GRAMMAR
    | Class.NEGATION: """not no never none nobody nothing nowhere neither non without cannot unable
        ain't aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mustn't needn't shan't
        shouldn't wasn't weren't won't wouldn't 不 没 沒 无 無 未 非 别 別 勿""",
    Class.COURTESY | Class.SALUTE: "hi hello hey hiya dear greetings thanks regards cheers sincerely",
    Class.COURTESY: "please kindly thank excuse apologies fyi",
    Class.FORMULA: """team support all everyone everybody guys folks friends sir madam customer
        morning afternoon evening advance kind best warm many much lot again very help time good""",
    Class.TITLE: "mr mrs ms miss dr prof herr herrn frau monsieur madame señor señora sr sra signor signora",
}
# In a group, one word in place of another says something else. "=" joins words that may say the
# same. A group has at most eight members, and wording_order.h relies on the first.
_CONTRASTS = """
    if=whether unless because so=thus=therefore although=though before=until after=since during
    who=whom when where why how
    he=him=his=himself she=her=herself they=them=their i=me=you=we=us my=our your
    to=into=onto=for=with from against
    on off
    in=inside=within out=outside
    all=every=each=both some
    must may=might=can=could
    and or
    will=shall did=was=were=had
    hi=hello=hey=hiya=dear=greetings thanks=thank=regards=cheers=sincerely
"""
# A pronoun is one word in all its cases, so that "I owe you" and "you owe me" trade places.
_SAME = "i=me he=him she=her we=us they=them who=whom you=u are=r and=& vs=versus"


class Lexicon:
    """A hash table from each word to its class and to the word it is read as."""

    def __init__(self, vocabulary: Vocabulary | None) -> None:
        listed = vocabulary.lexicon if vocabulary else []
        special = _special_words(vocabulary.aliases if vocabulary else {})
        if vocabulary and vocabulary.readings:
            special = _number_words(vocabulary.readings) | special
        self.table = np.zeros((1 << (2 * (len(listed) + len(special))).bit_length(), 3), np.int64)
        self.knows_names = bool(listed)
        if vocabulary:
            words = pa.array(listed, pa.large_string())
            kinds = np.asarray(vocabulary.lexicon_kinds)
            is_name = kinds >= Kind.NAME
            is_rare = np.where(is_name, kinds >= Kind.NAME + RARE_NAME, kinds >= Kind.WORD + RARE_WORD)
            self._add(
                words, words, is_name * Class.NAME.value | is_rare * Class.RARE.value | Class.KNOWN.value
            )
        readings, classes = zip(*special.values(), strict=True)
        self._add(pa.array(list(special)), pa.array(readings), np.array(classes))

    def _add(self, words: pa.Array, readings: pa.Array, classes: np.ndarray) -> None:
        buffers = (*string_buffers(words), *string_buffers(readings))
        _kernel.add_words(self.table, len(self.table), *buffers, classes.astype(np.uint32), len(words))


def _special_words(aliases: dict[str, str]) -> dict[str, tuple[str, int]]:
    """The reading and the class of each word that the lexicon alone does not describe."""
    classes: dict[str, int] = {}
    for flags, words in [*_CLASSES.items(), *_contrasts()]:
        for word in words.split():
            # The first group that a word is in holds it.
            kept = flags if classes.get(word, 0) >> CONTRAST_SHIFT == 0 else 0
            classes[word] = classes.get(word, Class.KNOWN) | int(kept)
    readings = {word: word for word in classes}
    for word, token, kind, _ in guard_words.lexicon().tolist():
        if word in classes:
            continue
        if kind & (guard_words.Kind.SMALL | guard_words.Kind.SCALE):
            readings[word], classes[word] = word, Class.KNOWN | Class.NUMBER
        elif token:
            readings[word] = token
    for word, reading in aliases.items():
        if " " not in reading:
            readings[word] = readings.get(reading, reading)
            if reading.isdigit():
                classes[word] = Class.KNOWN | Class.NUMBER
        else:
            readings[word] = word
            parts = [classes.get(part, 0) for part in reading.split()]
            negation = Class.NEGATION if any(part & Class.NEGATION for part in parts) else 0
            classes[word] = Class.KNOWN | Class.GRAMMAR | negation
    for same in (words.split("=") for words in _SAME.split()):
        readings |= dict.fromkeys(same, same[0])
    return {
        word: (reading, int(classes.get(word) or classes.get(reading, Class.KNOWN)))
        for word, reading in readings.items()
    }


def _number_words(readings: Readings) -> dict[str, tuple[str, int]]:
    """Those of a multilingual model's other languages that are nothing else."""
    roles = readings.facts[:, 0]
    sure = (roles & (Role.NUMBER | Role.SCALE) != 0) & (roles & (Role.AMBIGUOUS | Role.ARTICLE) == 0)
    words = (word for word in compress(readings.phrases, sure) if " " not in word)
    return {word: (word, Class.KNOWN | Class.NUMBER) for word in words}


def _contrasts() -> Iterator[tuple[int, str]]:
    for group, line in enumerate(_CONTRASTS.strip().splitlines(), 1):
        for member, words in enumerate(line.split()):
            yield (group << 3 | member) << CONTRAST_SHIFT, words.replace("=", " ")
