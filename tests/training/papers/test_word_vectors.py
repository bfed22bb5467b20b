import numpy as np
import pyarrow as pa
import pytest
from gensim.models import FastText, KeyedVectors, fasttext

from sts_encoder.errors import InputError
from sts_encoder.training.papers.vectors import combine, read_vectors, to_lexicon

WORDS = ["Dog", "café", "dog", "Oslo"]
VALUES = np.arange(12, dtype=np.float32).reshape(4, 3) + 0.5


def keyed(words=WORDS, values=VALUES):
    vectors = KeyedVectors(values.shape[1])
    vectors.add_vectors(words, values)
    return vectors


def strings(*words):
    return pa.array(words, pa.large_string())


@pytest.mark.parametrize("name", ["vectors.kv", "vectors.kv.gz"])
@pytest.mark.parametrize("options", [{"binary": True}, {}, {"write_header": False}, None])
def test_formats_are_told_by_content(tmp_path, name, options):
    path = tmp_path / name
    if options is None:
        keyed().save(str(path))
    else:
        keyed().save_word2vec_format(str(path), **options)
    vectors = read_vectors(path)
    assert vectors.index_to_key == WORDS
    assert np.array_equal(vectors.vectors, VALUES)


def test_a_pickle_is_loaded_only_under_a_name_that_says_so(tmp_path):
    keyed().save(str(tmp_path / "glove.txt"))
    with pytest.raises(InputError, match="is a pickle"):
        read_vectors(tmp_path / "glove.txt")


def test_a_fasttext_model(tmp_path):
    model = FastText([WORDS], vector_size=4, min_count=1, bucket=20, epochs=1, workers=1)
    fasttext.save_facebook_model(model, str(tmp_path / "model.bin"))
    assert np.allclose(read_vectors(tmp_path / "model.bin")["café"], model.wv["café"])


def test_a_glove_word_may_hold_spaces(tmp_path):
    (tmp_path / "glove.txt").write_text("the 1 2\n. . . 3 4\n")
    assert read_vectors(tmp_path / "glove.txt")[". . ."].tolist() == [3, 4]


@pytest.mark.parametrize(
    "content", [b"", b"just some prose", b"9 3\ndog 1 2 3\n", b"a 1 2\nb 1\n", b"\x80\x04"]
)
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "file.kv").write_bytes(content)
    with pytest.raises(InputError, match="cannot read word vectors"):
        read_vectors(tmp_path / "file.kv")


def test_the_lower_case_vector_stands_for_a_word():
    assert np.array_equal(to_lexicon(keyed()).look_up(strings("dog", "oslo")), VALUES[2:])


def test_sources_are_joined_side_by_side_at_one_length():
    sources = [to_lexicon(keyed()), to_lexicon(keyed(["dog", "cat"], np.float32([[30, 40], [3, 4]])))]
    joined = combine(sources, strings("dog", "cat", "oslo", "zebra"), strings("dog"), 2)
    assert sorted(joined.words.to_pylist()) == ["cat", "dog", "oslo"]
    dog = joined.look_up(strings("dog"))[0]
    assert [np.linalg.norm(dog[:3]), np.linalg.norm(dog[3:])] == pytest.approx([2, 2], abs=0.01)


def test_centring_takes_away_what_the_training_words_share():
    words, source = strings("a", "b"), to_lexicon(keyed(["a", "b"], np.float32([[7, 1], [7, -1]])))
    assert combine([source], words, words, 2, centre=True).vectors.tolist() == [[0, 2], [0, -2]]
