"""The form in which texts are compared and encoded: NFC, case-folded, single-spaced."""

import itertools
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.errors import InputError
from sts_encoder.native import Kernel, string_buffers

NORMALISER_VERSION = 1
# ASCII, and common characters that neither folding nor composing changes: lower-case Latin and Cyrillic,
# dashes, quotes, currency signs, kana, ideographs, Hangul and emoji.
SETTLED = "\x01-\x7f¡-´¶-¿à-ÿа-џ‐-‧€、-。ぁ-ゖァ-ヿ一-鿿가-힣🌀-🫿"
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
    # Arrow has no case folding, so the rows that may need more than ASCII's go through Python.
    needy = pc.invert(pc.string_is_ascii(texts))
    if needy.true_count:
        needy = pc.replace_with_mask(
            needy, needy, pc.match_substring_regex(texts.filter(needy), f"[^{SETTLED}]")
        )
    if needy.true_count:
        folded = [_fold(text) for text in texts.filter(needy).to_pylist()]
        texts = pc.replace_with_mask(texts, needy, pa.array(folded, pa.large_string()))
    data, offsets = string_buffers(texts)
    new_data = np.empty(offsets[-1] - offsets[0], np.uint8)
    new_offsets = np.empty(len(offsets), np.int64)
    size = _kernel.fold_ascii(data, offsets, len(texts), new_data, new_offsets)
    return pa.LargeStringArray.from_buffers(
        len(texts), pa.py_buffer(new_offsets), pa.py_buffer(new_data[:size])
    )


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
