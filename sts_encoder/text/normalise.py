"""The form in which texts are compared and encoded: NFC, case-folded, single-spaced."""

import itertools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.machine import once
from sts_encoder.native import Kernel, string_buffers

NORMALISER_VERSION = 1
# Ideographs and Hangul syllables are their own normal form.
_LOOKED_UP, _UNCHANGED = (
    (range(0x80, 0x3400), range(0xFE00, 0xFFF0)),
    (range(0x3400, 0xA000), range(0xAC00, 0xD7A4)),
)
_HANGUL_ENDINGS = range(0x1161, 0x11C3)
# Python orders a run of combining marks in quadratic time. Marks are not letters, digits, spaces or ASCII.
LONG_RUN = re.compile(r"[^\w\s\x00-\x7f]{64,}")
SHORT_TEXT = 256  # too short for that to matter

_kernel = Kernel("text/normalise")


def normalise(texts: pa.Array | pa.ChunkedArray, version: int = NORMALISER_VERSION) -> pa.LargeStringArray:
    """The normal form of each text; null and blank texts become the empty string."""
    if version != NORMALISER_VERSION:
        raise InputError(f"normaliser version {version} is unknown to this release: upgrade sts-encoder")
    texts = texts.cast(pa.large_string())
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    if texts.null_count:
        texts = texts.fill_null("")
    data, offsets = string_buffers(texts)
    own = data[offsets[0] : offsets[-1]]
    new_data, new_offsets, left = (
        np.empty(len(own) + 4, np.uint8),
        np.empty_like(offsets),
        np.empty(len(texts), np.uint8),
    )
    table = folded_characters() if own.max(initial=0) >= 0x80 else None
    size = _kernel.fold(table, data, offsets, len(texts), new_data, new_offsets, left)
    folded = pa.LargeStringArray.from_buffers(
        len(texts), pa.py_buffer(new_offsets), pa.py_buffer(new_data[:size])
    )
    if not left.any():
        return folded
    is_left = pa.array(left.view(bool))
    others = pa.array(map(_fold, texts.filter(is_left).to_pylist()), pa.large_string())
    return pc.replace_with_mask(folded, is_left, others)


@once
def folded_characters() -> np.ndarray:
    """For each character whose normal form needs no look at its neighbours, that form's UTF-8 and its length.

    The others, such as combining marks, have 0. A text with one of them goes through Python.
    """
    table, characters = np.zeros(0x10000, np.uint32), list(map(chr, itertools.chain(*_LOOKED_UP)))
    codes = np.concatenate([np.arange(each.start, each.stop, dtype=np.uint32) for each in _UNCHANGED])
    table[codes] = 0x038080E0 | codes >> 12 | (codes >> 6 & 63) << 8 | (codes & 63) << 16
    parts = (
        each.split() for each in map(unicodedata.decomposition, characters) if " " in each and "<" not in each
    )
    joining = {*filter(unicodedata.combining, characters), *map(chr, _HANGUL_ENDINGS)}
    joining |= {chr(int(each[1], 16)) for each in parts}
    for character in characters:
        form = " " if character.isspace() else character.casefold()
        is_alone = joining.isdisjoint(character + form) and unicodedata.is_normalized("NFC", character + form)
        if is_alone and len(written := form.encode()) <= len(character.encode()):
            table[ord(character)] = len(written) << 24 | int.from_bytes(written, "little")
    return table


def hash_texts(texts: pa.Array, seed: int = 0) -> np.ndarray:
    """A uint64 per text, the same on every machine and in every release. Not collision-proof."""
    hashes = np.empty(len(texts), np.uint64)
    _kernel.hash_texts(*string_buffers(texts), len(texts), seed, hashes)
    return hashes


def _fold(text: str) -> str:
    # Folding can undo composition, hence NFC on both sides.
    return " ".join(_compose(_compose(text).casefold()).split())


def _compose(text: str) -> str:
    if len(text) > SHORT_TEXT:
        text = LONG_RUN.sub(_in_canonical_order, text)
    return unicodedata.normalize("NFC", text)


def _in_canonical_order(run: re.Match[str]) -> str:
    """The run's NFD, which has the same NFC and leaves Python nothing to sort."""
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = itertools.groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)
