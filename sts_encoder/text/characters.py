"""What words.h needs to know of each character, so that all of Unicode takes one path through it."""

import unicodedata

import numpy as np

from sts_encoder.machine import once
from sts_encoder.native import Kernel

_kernel = Kernel("text/exact")
_CHARACTER = np.dtype([("letters", np.uint32, 3), ("accent", np.uint32), ("kind", np.uint32)])
# Ideographs, Hangul and private use need no look-up.
_LOOKED_UP = (range(0x3400), range(0xA4D0, 0xAC00), range(0xFB00, 0x10000))
# Chinese, Japanese, Thai, Lao, Burmese and Khmer.
_UNSPACED = (
    (0x3041, 0xA4CF),
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),
    (0xE01, 0xEFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
)
# Ligatures and wide forms only look different. Superscripts, which also decompose, mean something else.
_LOOKS = (range(0xFB00, 0xFB07), range(0xFF01, 0xFF5F))
_PLAIN_MARKS = {
    "'": "‘’‚‛´",
    '"': "“”„‟«»「」『』",
    "-": "‐‑‒–—―−",
    ".": "。।۔",
    ",": "、،",
    ";": "؛",
    "?": "؟",
    "*": "×",
    "/": "÷",
}
_PLAIN = {mark: plain for plain, marks in _PLAIN_MARKS.items() for mark in marks}


@once
def character_table() -> np.ndarray:
    """A `Character` for each code point below 0x10000."""
    kinds = _kernel.enum("CharacterKind")
    table = np.zeros(0x10000, _CHARACTER)
    table["letters"][:, 0], table["kind"] = np.arange(len(table)), kinds["SMALL"]
    table["kind"][0xE000:0xF900] = kinds["MARK"]
    spellings = table[["letters", "accent"]]
    for codes in _LOOKED_UP:
        characters = list(map(chr, codes))
        table["kind"][codes] = [kinds[_kind(character)] for character in characters]
        for character in characters:
            if (
                character in _PLAIN
                or unicodedata.decomposition(character)
                or character.casefold() != character
            ):
                spellings[ord(character)] = _spelling(character)
    accents, digits = (np.flatnonzero(table["kind"] == kinds[name]) for name in ("ACCENT", "DIGIT"))
    table["accent"][accents] = [_spelling(chr(code))[1] for code in accents]
    table["letters"][digits, 0] = [ord("0") + unicodedata.digit(chr(code)) for code in digits]
    for first, last in _UNSPACED:
        kind = table["kind"][first : last + 1]
        kind[kind == kinds["SMALL"]] = kinds["UNSPACED"]
    return table


def _kind(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace():
        if "\x1c" <= character <= "\x1f":
            return "SEPARATOR"
        return "LINE_END" if character.splitlines() != [character] else "SPACE"
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return "INVISIBLE"
    if category[0] == "L":
        return "CAPITAL" if category in ("Lu", "Lt") else "SMALL"
    return "ACCENT" if category[0] == "M" else "DIGIT" if category == "Nd" else "MARK"


def _spelling(character: str) -> tuple[list[int], int]:
    """Its small letters, and its accents as a sum, which is the same whether they are composed or not."""
    form = "NFKD" if any(ord(character) in each for each in _LOOKS) else "NFD"
    parts = unicodedata.normalize(form, _PLAIN.get(character, character).casefold())  # type: ignore[arg-type]
    accents = [ord(part) for part in parts if unicodedata.category(part)[0] == "M"]
    letters = [ord(part) for part in parts if ord(part) not in accents]
    return [*letters, 0, 0, 0][:3], sum(code**3 // 7 | 1 for code in accents) % 2**32
