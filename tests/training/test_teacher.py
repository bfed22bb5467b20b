"""A teacher is run as its sentence-transformers config says, or refused."""

import json

import numpy as np
import pytest
import safetensors.numpy

from sts_encoder import InputError
from sts_encoder.progress import Progress
from sts_encoder.training import teacher as module
from sts_encoder.training.teacher import Teacher

WORDS = ["[UNK]", "[CLS]", "[SEP]", "query", "red", "cars"]
STATES = np.random.default_rng(0).normal(size=(len(WORDS), 4)).astype(np.float32)
RED_CARS = STATES[[1, 4, 5, 2]]


@pytest.fixture
def vector(tmp_path, monkeypatch):
    from tokenizers import BertWordPieceTokenizer

    monkeypatch.setenv("STS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(module, "_torch_model", lambda *_: STATES.__getitem__)
    folder = tmp_path / "teacher"
    folder.mkdir()
    BertWordPieceTokenizer({word: i for i, word in enumerate(WORDS)}).save(str(folder / "tokenizer.json"))

    def of_red_cars(*modules, prompt=None):
        listed = [{"type": "sentence_transformers.models.Transformer", "path": ""}]
        for kind, config, *weights in modules:
            path = folder / f"{len(listed)}_{kind}"
            listed.append({"type": f"sentence_transformers.models.{kind}", "path": path.name})
            path.mkdir()
            (path / "config.json").write_text(json.dumps(config))
            for tensors in weights:
                safetensors.numpy.save_file(tensors, path / "model.safetensors")
        (folder / "modules.json").write_text(json.dumps(listed))
        prompts = {"prompts": {"query": "query "}, "default_prompt_name": prompt}
        (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
        return Teacher(str(folder)).vectors(["red cars"], Progress(quiet=True))[0]

    return of_red_cars


def assert_points_along(found, expected):
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, RED_CARS.mean(axis=0)),
        ({"pooling_mode_lasttoken": True}, RED_CARS[-1]),
        ({"pooling_mode": "weightedmean"}, np.arange(1, 5) @ RED_CARS),
        (
            {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": True},
            np.r_[RED_CARS[0], RED_CARS.max(0)],
        ),
    ],
)
def test_pooling_is_honoured(vector, config, expected):
    assert_points_along(vector(("Pooling", config)), expected)


def test_the_default_prompt_and_a_dense_layer_are_honoured(vector):
    weight, bias = STATES[:3], STATES[3, :3]
    config = {"activation_function": "torch.nn.modules.activation.Tanh"}
    dense = "Dense", config, {"linear.weight": weight, "linear.bias": bias}
    found = vector(("Pooling", {"pooling_mode": "mean"}), dense, ("Normalize", {}), prompt="query")
    assert_points_along(found, np.tanh(weight @ STATES[[1, 3, 4, 5, 2]].mean(axis=0) + bias))


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([("Pooling", {"pooling_mode": "mean"}), ("LayerNorm", {})], "module 2 is a LayerNorm"),
        ([("Pooling", {"pooling_mode": "median"})], "pooling is median"),
        ([("Pooling", {"pooling_mode": "mean", "include_prompt": False})], "leaves its prompt out"),
        ([("Pooling", {"pooling_mode": "mean"}), ("Dense", {})], "no safetensors weights"),
        ([("Pooling", [])], "config cannot be read"),
    ],
)
def test_what_cannot_be_honoured_is_refused(vector, modules, message):
    with pytest.raises(InputError, match=message):
        vector(*modules, prompt="query")
