"""What is left of two texts without the prompt, template or quotation that they share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder import Encoder
from sts_encoder.match.verifier import TextPairs
from sts_encoder.native import Kernel, string_buffers
from sts_encoder.neighbours import pair_scores
from sts_encoder.text.normalise import normalise

# Keeps the end of a line through normalising, which would make a space of it.
LINE_END = " \x01 "

_kernel = Kernel("match/meaning_frames")


def own_parts(pairs: TextPairs, encoder: Encoder) -> TextPairs:
    """The same pairs, of normalised texts and without their frames. A part may be empty."""
    texts = normalise(pc.replace_substring(pairs.texts, "\n", LINE_END))
    data, offsets = string_buffers(texts)
    sizes = np.diff(offsets)
    a, b, scores = pairs.a.astype(np.int64), pairs.b.astype(np.int64), pairs.score.astype(np.float32)
    cut, ends = np.empty(len(a), np.int64), np.empty(2 * len(a) + 1, np.int64)
    out = np.empty(sizes[a].sum() + sizes[b].sum(), np.uint8)
    count = _kernel.cut_frames(data, offsets, a, b, len(a), sizes.max(initial=0), cut, out, ends)
    cut = cut[:count]
    parts = pa.LargeStringArray.from_buffers(
        2 * count, pa.py_buffer(ends), pa.py_buffer(out)
    ).dictionary_encode()
    a[cut], b[cut] = len(texts) + parts.indices.to_numpy().astype(np.int64).reshape(-1, 2).T
    left = subset(TextPairs(pa.concat_arrays([texts, parts.dictionary]), a, b, scores), np.arange(len(a)))
    left.score[cut] = scores_of(left, cut, encoder)
    return left


def scores_of(pairs: TextPairs, which: np.ndarray, encoder: Encoder) -> np.ndarray:
    """Some pairs of normalised texts, scored anew."""
    some = subset(pairs, which)
    vectors = encoder.encode_normalised(some.texts)
    return pair_scores(vectors, some.a, vectors, some.b)


def as_written(texts: pa.Array, parts: pa.Array) -> list[str]:
    """Each part with its capitals, which a cross-encoder heeds, if it is one stretch of its text."""
    written = []
    for text, part in zip(texts.to_pylist(), parts.to_pylist(), strict=True):
        spaced = " ".join(text.split())
        start = spaced.lower().find(part) if len(spaced.lower()) == len(spaced) else -1
        written.append(part if start < 0 else spaced[start : start + len(part)])
    return written


def subset(pairs: TextPairs, which: np.ndarray) -> TextPairs:
    """Some of the pairs, with only the texts that they need."""
    used, places = np.unique(np.concatenate([pairs.a[which], pairs.b[which]]), return_inverse=True)
    a, b = np.split(places, 2)
    return TextPairs(pairs.texts.take(used), a, b, pairs.score[which])
