import numpy as np
import pyarrow as pa
import pytest
import torch

from sts_encoder import Encoder, dedup
from sts_encoder.encoder.siamese import save_network
from sts_encoder.encoder.siamese.network import Architecture, SiameseNetwork
from sts_encoder.encoder.siamese.words import Lexicon, split_words
from sts_encoder.errors import InputError
from sts_encoder.evaluation import Pairs, Scorer

WORDS = ["a", "big", "dog", "in", "small", "house", "is", "not"]
TEXTS = ["a dog", "a big dog in a small house", "house", "a small dog in a big house", "dog is not big"]
VARIANTS = [
    Architecture(units=6),
    Architecture("lstm", 6, bidirectional=True),
    Architecture(units=6, pooling="attention"),
    Architecture(units=6, pooling="capsule"),
    Architecture(units=6, pooling="linear-capsule"),
    Architecture(units=6, pooling="shares"),
    Architecture(units=6, bidirectional=True, pooling="features"),
]


def strings(texts):
    return pa.array(texts, pa.large_string())


def save(folder, architecture):
    torch.manual_seed(0)
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 16)).astype(np.float16)
    save_network(folder, SiameseNetwork(architecture, 16), Lexicon(strings(WORDS), vectors), 0.9, {})
    return folder


def run(network):
    """The network's vectors for TEXTS, and the word vectors of each text."""
    sentences = split_words(strings(TEXTS))
    vectors = torch.randn(len(sentences.words), 4)
    inputs = [vectors[tokens] for tokens in np.split(sentences.tokens, sentences.offsets[1:-1])]
    return network(vectors, sentences, np.arange(len(TEXTS))), inputs


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("what's that? i can’t see, they won't say.", "what is that i can not see they will not say"),
        ("the man's dog isn't here", "the man ' s dog is not here"),
        ("c++ and c#, -5", "c + + and c # , - 5"),
        ("?!", "? !"),
    ],
)
def test_contractions_are_expanded_and_symbols_kept(text, words):
    split = split_words(strings([text]))
    assert split.words.take(split.tokens).to_pylist() == words.split()


def test_the_gru_follows_ichidas_equations():
    network = SiameseNetwork(Architecture(units=3), 4)
    cell = network.cell
    cell.bias.data.normal_()
    for vector, inputs in zip(*run(network), strict=True):
        state = torch.zeros(3)
        to_reset, to_update, to_candidate = cell.recurrent[0].chunk(3, dim=1)
        for word in inputs:
            reset, update, candidate = (word @ cell.input[0] + cell.bias[0, 0]).chunk(3)
            reset, update = (reset + state @ to_reset).sigmoid(), (update + state @ to_update).sigmoid()
            state = update * state + (1 - update) * (candidate + (reset * state) @ to_candidate).tanh()
        torch.testing.assert_close(vector, state)


@pytest.mark.parametrize("pooling", ["last", "features"])
def test_the_bidirectional_lstm_equals_torchs(pooling):
    network = SiameseNetwork(Architecture("lstm", 3, True, pooling), 4)
    reference, cell = torch.nn.LSTM(4, 3, bidirectional=True), network.cell
    order = torch.arange(12).view(4, 3)[[0, 1, 3, 2]].ravel()
    for side, weights in enumerate(reference.all_weights):
        ours = [cell.input[side].T, cell.recurrent[side].T, cell.bias[side, 0], torch.zeros(12)]
        for theirs, values in zip(weights, ours, strict=True):
            theirs.data = values[order].detach()
    for vector, inputs in zip(*run(network), strict=True):
        states, (last, _) = reference(inputs)
        expected = last.ravel() if pooling == "last" else network.pool(states[None], None)[0]
        torch.testing.assert_close(vector, expected)


@pytest.mark.parametrize("architecture", VARIANTS)
def test_a_vector_does_not_depend_on_its_batch(tmp_path, architecture):
    encoder = Encoder.load(save(tmp_path, architecture))
    texts = [*TEXTS, None, " ", "zebra " * 40]
    together = encoder.encode(texts)
    assert together.shape == (len(texts), encoder.dimensions)
    assert np.array_equal(together, np.vstack([encoder.encode([text]) for text in texts]))
    assert together.any(axis=1).tolist() == [True] * 5 + [False, False, True]


def test_word_order_unknown_words_and_the_end_of_a_long_text_count(tmp_path):
    encoder = Encoder.load(save(tmp_path, VARIANTS[0]))
    long = "a dog " * 2100
    a, b = [TEXTS[1], "สวัสดีครับ", "🙂", long + "big"], [TEXTS[3], "ขอบคุณครับ", "🙁", long + "small"]
    assert encoder.score(a, b).max() < 0.99


def test_dedup_takes_such_a_model(tmp_path):
    result = dedup(
        ["A dog isn't big", "a small house", "a dog is not big."],
        model=save(tmp_path, VARIANTS[0]),
        threshold=0.999,
    )
    assert result.clusters["reason"].to_pylist() == ["keeper", "unique", "near"]


def test_a_euclidean_model_can_only_be_evaluated(tmp_path):
    folder = save(tmp_path / "l2", Architecture(units=6, distance="euclidean"))
    with pytest.raises(InputError, match="only `sts evaluate`"):
        Encoder.load(folder)
    a, b = Encoder.load(save(tmp_path / "l1", Architecture(units=6))).encode(TEXTS[:2])
    pairs = Pairs("", strings(TEXTS[:1]), strings(TEXTS[1:2]), np.ones(1))
    assert Scorer.load(folder).score(pairs) == pytest.approx([np.exp(-np.linalg.norm(a - b))])
