import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sts_encoder.encoder.tokeniser import Kind, Tokeniser, Vocabulary
from sts_encoder.text.normalise import normalise

LEXICON = ["the", "receive", "address", "form", "from", "cafe", "mark"]
VOCABULARY = Vocabulary(
    pieces=["play", "##ing", "p", "##l"],
    lexicon=LEXICON,
    lexicon_kinds=np.full(len(LEXICON), Kind.WORD, np.uint8),
    aliases={"don't": "do not", "three": "3", "twenty": "20", "hundred": "100", "thousand": "1000"},
)
tokeniser = Tokeniser(VOCABULARY, 64)


def words_of(text):
    tokens = tokeniser.split(normalise(pa.array([text])))
    return tokens.words.take(tokens.indices).to_pylist()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don’t pay three!", "do not pay 3 !"),
        ("twenty-three, three thousand three hundred twenty, three twenty", "23 , 3320 , 3 20"),
        ("twenty - three, 20 three", "20 - 3 , 20 3"),
        ("Mark's café", "mark 's cafe"),
        ("KX-TG1034S, well-known", "kxtg1034s , well - known"),
        ("1,000 or 79.99 at 10:30, 10-20.", "1000 or 79.99 at 10:30 , 10 - 20 ."),
        ("你好😀😡 สวัสดี", "你 好 😀 😡 สวัสดี"),
        ("recieve adress teh receeive addrwss", "receive address the receive address"),
        ("form from", "form from"),
        ("dark marx", "dark marx"),
    ],
)
def test_words(text, words):
    assert words_of(text) == words.split()


def test_kinds():
    batch = tokeniser(pa.array([". 😀 42 1994 3.5 mp3 sdp101s привет zorblat the"]))
    assert batch.kinds[batch.tokens.indices].tolist() == list(range(Kind.WORD + 1))


def test_pieces_take_the_longest_match_and_hash_the_rest():
    batch = tokeniser(pa.array(["playing plж"]))
    assert batch.pieces[:4].tolist() == [0, 1, 2, 3]
    assert len(VOCABULARY.pieces) <= batch.pieces[4] < VOCABULARY.row_count


def test_a_word_said_four_times_counts_twice():
    assert tokeniser.split(pa.array(["no no yes no no", "no"])).weights.tolist() == [0.5, 0.5, 1, 0.5, 0.5, 1]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.text() | st.text("ab1-,.:'’s é😀"), max_size=6))
def test_any_text_gives_valid_words_within_bounds_whatever_its_batch(texts):
    batch = tokeniser(normalise(pa.array(texts, pa.string())))
    batch.tokens.words.validate(full=True)
    together = batch.tokens.words.take(batch.tokens.indices).to_pylist()
    assert together == [word for text in texts for word in words_of(text)]
    assert (np.diff(batch.tokens.offsets) > 0).tolist() == [bool(text.split()) for text in texts]
    assert (np.diff(batch.piece_offsets) > 0).all()
    assert batch.pieces.max(initial=0) < VOCABULARY.row_count
    np.testing.assert_allclose(np.linalg.norm(batch.spellings, axis=1), 1, rtol=1e-5)
