"""The form in which texts are compared and encoded: NFC, case-folded, single-spaced."""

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
    composed = unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).casefold())
    return " ".join(composed.split())
