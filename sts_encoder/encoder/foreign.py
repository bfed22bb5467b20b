"""Vectors that are compared by cosine: a sentence-transformers model's, or the rows' own."""

import copy
import hashlib
import threading
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.folder import StoredModel, describe_model
from sts_encoder.encoder.shipped import shipped_models
from sts_encoder.errors import InputError, require_extra

TRANSFORMER, OWN_VECTORS = "sentence-transformers", "own-vectors"
THRESHOLD = 0.8  # only proposes: the texts decide

_BATCH_TEXTS = 64
_ONE_AT_A_TIME = threading.Lock()  # a model uses every core itself


class Transformer:
    """Pooling, normalisation and prompts are the library's. It pickles whole, so executors need no hub."""

    _method = "encode"

    def __init__(self, name: str) -> None:
        require_extra("models", f"the model {name}", "sentence_transformers")
        import sentence_transformers
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self._model: Any = sentence_transformers.SentenceTransformer(name)
        except Exception as error:  # The hub, the tokenizers and torch each raise their own kinds.
            raise InputError(
                f"{name} is no shipped model ({', '.join(shipped_models())}), holds no model.json, and "
                "cannot be "
                f"loaded by sentence-transformers ({str(error).strip().partition(chr(10))[0][:200]})"
            ) from None
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self.dimensions: int = self._model.encode(["a"]).shape[1]

    def described(self) -> StoredModel:
        """What an index or a state keeps of it. Its name may change, and so is not in the fingerprint."""
        config = {"dimensions": self.dimensions, "digest": self.digest}
        return describe_model(Path(self.name), TRANSFORMER, THRESHOLD, config, {"name": self.name})

    @property
    def size(self) -> int:
        return sum(weight.nbytes for weight in self._model.parameters())

    @cached_property
    def digest(self) -> str:
        model = self._model
        modules = [each.get_config_dict() for each in list(model)[1:] if hasattr(each, "get_config_dict")]
        pooling = [sorted(map(str, each.values())) for each in modules]
        digest = hashlib.sha256(repr([self._prompt, model.max_seq_length, len(model), pooling]).encode())
        for weight in model.parameters():
            digest.update(weight.detach().float().cpu().contiguous().numpy().data)
        return digest.hexdigest()

    def encode(self, texts: pa.Array) -> np.ndarray:
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        if len(rows := np.flatnonzero(pc.utf8_length(pc.utf8_trim_whitespace(texts)).fill_null(0))):
            with _ONE_AT_A_TIME:
                vectors[rows] = getattr(self._model, self._method)(
                    texts.take(rows).to_pylist(), batch_size=_BATCH_TEXTS, show_progress_bar=False
                )
        return vectors

    def for_search(self, side: str) -> Self:
        """A model may have a prompt or a route of its own for each side. Otherwise it stays as it is."""
        names = ("query",) if side == "query" else ("document", "passage", "corpus")
        has_routes = any(type(module).__name__ == "Router" for module in self._model)
        if not has_routes and not any(map(self._model.prompts.get, names)):
            return self
        prompted = copy.copy(self)
        prompted._method = f"encode_{side}"
        return prompted

    def too_long(self, texts: pa.Array) -> np.ndarray:
        most, found = self._model.max_seq_length or np.inf, np.zeros(len(texts), bool)
        # No text has more tokens than bytes.
        if len(rows := np.flatnonzero(pc.binary_length(texts).to_numpy() + len(self._prompt) + 4 > most)):
            with _ONE_AT_A_TIME:
                whole = [self._prompt + text for text in texts.take(rows).to_pylist()]
                found[rows] = [
                    len(ids) > most for ids in self._model.tokenizer(whole, verbose=False)["input_ids"]
                ]
        return found

    @property
    def _prompt(self) -> str:
        return str(self._model.prompts.get(self._model.default_prompt_name) or "")


class OwnVectors:
    """Stands in for the model that made a `--vector-column`."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions

    def described(self) -> StoredModel:
        return describe_model(Path(), OWN_VECTORS, THRESHOLD, {"dimensions": self.dimensions}, {})

    def encode(self, texts: pa.Array) -> np.ndarray:
        if len(texts):
            raise InputError(
                "these vectors are the rows' own, and no model is known for a text: give --vector-column"
            )
        return np.zeros((0, self.dimensions), np.float32)


def reopen(stored: StoredModel) -> Transformer | OwnVectors:
    if stored.architecture == OWN_VECTORS:
        return OwnVectors(stored.config["dimensions"])
    model = Transformer(stored.about["name"])
    if model.digest != stored.config["digest"]:
        raise InputError(
            f"{model.name} is no longer the model that {stored.folder} was made with: restore that one"
        )
    return model
