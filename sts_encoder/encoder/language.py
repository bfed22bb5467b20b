"""Notices a corpus that the model cannot read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.shipped import MULTILINGUAL
from sts_encoder.encoder.tokeniser import Kind, Tokeniser

SAMPLE_ROWS = 2000
SAMPLE_CHARACTERS = 300
# Kinds from here on are the lexicon's rarest words and names, where other languages' words end up too.
RARE_LEVEL = 5
UNFAMILIAR_TEXT = 0.5
UNFAMILIAR_CORPUS = 0.2


def language_warning(tokeniser: Tokeniser, texts: pa.Array | pa.ChunkedArray) -> str | None:
    share = unfamiliar_share(tokeniser, texts)
    if share < UNFAMILIAR_CORPUS:
        return None
    advice = "`sts adapt` tunes the model to another language or jargon"
    if not tokeniser.reader:
        advice = f"if they are not English, pass --model {MULTILINGUAL}; {advice}"
    return (
        f"about {share:.0%} of the texts are mostly words that the model does not know, and are matched by "
        f"spelling rather than meaning; {advice}"
    )


def unfamiliar_share(tokeniser: Tokeniser, texts: pa.Array | pa.ChunkedArray) -> float:
    """The share of texts, in an evenly spaced sample, in which most words are unknown or very rare."""
    if len(texts) == 0:
        return 0.0
    rows = np.linspace(0, len(texts) - 1, min(len(texts), SAMPLE_ROWS)).astype(np.int64)
    sample = pc.utf8_slice_codeunits(texts.take(rows), 0, SAMPLE_CHARACTERS)
    batch = tokeniser(sample.combine_chunks() if isinstance(sample, pa.ChunkedArray) else sample)
    kinds = batch.kinds[batch.tokens.indices]
    text_of_token = np.repeat(np.arange(len(rows)), np.diff(batch.tokens.offsets))
    rare = np.where(kinds >= Kind.NAME, kinds >= Kind.NAME + RARE_LEVEL, kinds >= Kind.WORD + RARE_LEVEL)
    unfamiliar = rare | (kinds == Kind.FOREIGN) | (kinds == Kind.UNKNOWN)
    words = np.bincount(text_of_token, kinds >= Kind.FOREIGN, len(rows))
    return float(np.mean(np.bincount(text_of_token, unfamiliar, len(rows)) > UNFAMILIAR_TEXT * words))
