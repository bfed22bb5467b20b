from random import Random

import numpy as np
import pytest

from sts_encoder.encoder.folder import read_model
from sts_encoder.encoder.shape import unpack
from sts_encoder.encoder.tokeniser import Vocabulary
from sts_encoder.training.distil.settings import Editing
from sts_encoder.training.english import ordering, wording
from sts_encoder.training.english.edits import Edits
from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.wordnet import WordNet


@pytest.fixture(scope="module")
def wordnet():
    if not Editing.wordnet.is_dir():
        pytest.skip("WordNet is not installed (Debian: wordnet-base)")
    return WordNet(Editing.wordnet)


@pytest.fixture(scope="module")
def lexis(wordnet, encoder):
    return Lexis(wordnet, unpack(read_model(encoder.folder))[1], {})


def test_wordnet_is_read(wordnet):
    assert "automobile" in wordnet.synonyms("car", "n")
    assert wordnet.antonyms("hot", "a") == ["cold"]
    assert (wordnet.lemma("geese", "n"), wordnet.part_of_speech("arrived")) == ("goose", "v")


@pytest.mark.parametrize("forms", ["write writes wrote written writing", "try tries tried tried trying"])
def test_verbs_are_inflected(lexis, forms):
    lemma, *expected = forms.split()
    assert [lexis.inflect(lemma, "v", form) for form in ("s", "ed", "en", "ing")] == expected


@pytest.mark.parametrize(
    ("edit", "sentence", "expected"),
    [
        (wording.synonym, "she bought it", "she purchased it"),
        (wording.negation, "it is not late", "it is late"),
        (wording.contrast, "it was unlocked", "it was locked"),
        (ordering.swap_direction, "fly from oslo to lima", "fly from lima to oslo"),
        (ordering.swap_roles, "oslo was not in peru", "peru was not in oslo"),
        (ordering.swap_roles, "oslo and peru", None),
        (ordering.swap_equals, "oslo and peru", "peru and oslo"),
        (ordering.back_phrase, "in may , we met .", "we met in may ."),
    ],
)
def test_edits(lexis, edit, sentence, expected):
    assert edit(sentence.split(), lexis, Random(0)) == (expected and expected.split())


def test_related_things_take_two_roles_both_ways_round(wordnet, encoder):
    vectors = dict.fromkeys(["doctor", "physician", "nurse"], np.ones(4))
    lexis = Lexis(wordnet, unpack(read_model(encoder.folder))[1], vectors)
    assert lexis.related["doctor",] == [("nurse",)]
    assert ordering.related_roles("a doctor of a doctor".split(), lexis, Random(0)) == (
        "a doctor of a nurse".split(),
        "a nurse of a doctor".split(),
    )
    assert ordering.related_roles("a doctor and a doctor".split(), lexis, Random(0)) is None


@pytest.mark.parametrize("draw", [Edits.triple, Edits.exchange])
def test_triples_are_seeded_and_a_near_miss_always_differs(lexis, draw):
    edits = Edits(lexis, ["I want to reset my password.", "Anna paid Tom 40 dollars on Monday.", "?", "Go ."])
    triples = [draw(edits, Random(seed)) for seed in range(500)]
    assert triples == [draw(edits, Random(seed)) for seed in range(500)]
    assert all(near_miss not in (sentence, rewrite) for sentence, rewrite, near_miss in triples)
    assert len(set(triples)) > 300


@pytest.mark.parametrize("draw", [Edits.triple, Edits.exchange])
def test_a_vocabulary_without_names_or_content_words_still_gives_triples(draw):
    vocabulary = Vocabulary(["it"], ["it"], np.zeros(1, np.uint8), {})
    edits = Edits(Lexis(WordNet(None), vocabulary, {}), ["it is what it is"])
    assert len({draw(edits, Random(seed)) for seed in range(300)}) > 50
