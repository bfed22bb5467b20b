"""When two texts are copies, and when a text is none at all."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.native import Kernel, string_buffers
from sts_encoder.text.characters import character_table
from sts_encoder.text.fields import plain_texts, without_structure
from sts_encoder.text.normalise import normalise

AS_WRITTEN = 0  # in place of a normaliser's version, under --match identical

# What exports write where there is no text. A few words in brackets are such a note in any language.
_MISSING = "abstract|answer|body|comments?|content|data|description|notes?|response|subject|summary|text"
_STAND_IN = (
    r"[\[<(]\pL[\pL /.'-]*[\]>)]"
    r"|-+|[–—]|#?n/a|#\pL+(/0)?[!?]|n\.?a|nan|nil|null|none|undefined|unknown|missing|empty"
    r"|blank|tb[acd]|deleted|removed|redacted|untitled|not (available|applicable|provided|specified|given)"
    rf"|no ({_MISSING})( (is |was )?(available|provided|given|found))?"
    rf"|({_MISSING}) (is )?(not available|unavailable|missing)"
    r"|this (message|comment|post) (was|has been) (deleted|removed)"
)
_BLANK = rf"(?i)^\s*(({_STAND_IN})\.?(\s+|$))+$"
_LONGEST_STAND_IN = 56

_kernel = Kernel("text/exact")


def normal_form(texts: pa.Array, normaliser: int) -> pa.LargeStringArray:
    """What is hashed, and what copies share at least. Blank texts and stand-ins are empty in it."""
    if normaliser != AS_WRITTEN:
        forms = normalise(texts, normaliser)
    else:
        forms = plain_texts(texts.cast(pa.large_string()).fill_null(""))
    # Asking the pattern takes five times as long as normalising, so few texts are asked.
    asked = pc.and_not(pc.less_equal(pc.binary_length(forms), _LONGEST_STAND_IN), pc.ends_with(forms, "?"))
    is_blank = pc.replace_with_mask(asked, asked, pc.match_substring_regex(forms.filter(asked), _BLANK))
    if normaliser == AS_WRITTEN:
        is_blank = pc.or_(is_blank, pc.utf8_is_space(forms))
    return pc.if_else(is_blank, pa.scalar("", forms.type), forms) if is_blank.true_count else forms


def exact_form(texts: pa.Array, normaliser: int) -> pa.LargeBinaryArray:
    """Equal for copies alone: the normal form, and the structure and telling capitals that it loses."""
    forms = normal_form(texts, normaliser).cast(pa.large_binary())
    lost = np.empty((2, len(texts)), np.uint64)
    _kernel.lost_in_folding(character_table(), *string_buffers(texts.fill_null("")), len(texts), *lost)
    digests = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(16), len(texts), [None, pa.py_buffer(lost.T.copy())]
    )
    whole = pc.binary_join_element_wise(forms, digests.cast(forms.type), pa.scalar(b"", forms.type))
    return pc.if_else(pc.equal(pc.binary_length(forms), 0), forms, whole)


def are_copies(a: pa.Array, b: pa.Array, normaliser: int) -> np.ndarray:
    """For each `a[i]` and `b[i]`."""
    same = np.array(pc.equal(a, b).fill_null(False))
    if len(others := np.flatnonzero(~same)):
        a, b = a.take(others).fill_null(""), b.take(others).fill_null("")
        same[others] = pc.equal(
            *(exact_form(without_structure(*each), normaliser) for each in ((a, b), (b, a)))
        )
    return same
