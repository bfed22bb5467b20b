import re
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sts_encoder.errors import InputError
from sts_encoder.text.normalise import SETTLED, hash_texts, normalise


def oracle(text):
    return " ".join(unicodedata.normalize("NFC", unicodedata.normalize("NFC", text or "").casefold()).split())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text() | st.text(st.characters(max_codepoint=127))), st.integers(0, 3))
def test_normal_form_equals_the_plain_definition(texts, skipped):
    assert normalise(pa.array(texts, pa.string())[skipped:]).to_pylist() == [
        oracle(t) for t in texts[skipped:]
    ]


def test_case_composition_and_spacing_vanish_but_superscripts_stay():
    texts = pa.chunked_array([["  STRASSE\t\n Café "], ["straße cafe\u0301", "10⁵"]])
    assert normalise(texts).to_pylist() == ["strasse café", "strasse café", "10⁵"]


def test_the_characters_that_skip_python_need_nothing_from_it():
    settled = re.findall(f"[{SETTLED}]", "".join(map(chr, range(128, 0x20000))))
    assert len(settled) > 30_000
    texts = ["".join(before + c for c in settled) for before in ("", "a", "é", "か", "가")]
    assert [oracle(text) for text in texts] == texts


def test_hashes_never_change():
    assert hash_texts(pa.array(["hi there", ""])).tolist() == [3256982310912004283, 8841707400507832957]


def test_an_unknown_version_is_refused():
    with pytest.raises(InputError, match="normaliser version 99"):
        normalise(pa.array(["a"]), version=99)
