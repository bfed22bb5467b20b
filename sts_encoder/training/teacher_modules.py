"""What a sentence-transformers config asks for around its transformer: a prompt, pooling, further layers."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sts_encoder.errors import InputError

Layer = Callable[[np.ndarray], np.ndarray]
Files = Callable[[str], Path | None]

# By their names in new and in old configs, in the order in which old ones join them. No batch is padded.
POOLINGS: dict[tuple[str, str], Layer] = {
    ("cls", "cls_token"): lambda states: states[:, 0],
    ("max", "max_tokens"): lambda states: states.max(axis=1),
    ("mean", "mean_tokens"): lambda states: states.mean(axis=1),
    ("mean_sqrt_len_tokens",) * 2: lambda states: states.sum(axis=1) / states.shape[1] ** 0.5,
    ("weightedmean", "weightedmean_tokens"): lambda states: np.average(
        states, axis=1, weights=np.arange(1, states.shape[1] + 1)
    ),
    ("lasttoken",) * 2: lambda states: states[:, -1],
}
ACTIVATIONS: dict[str, Layer] = {"Identity": np.asarray, "Tanh": np.tanh, "ReLU": lambda x: np.maximum(x, 0)}


@dataclass
class Modules:
    prompt: str = ""
    lower_case: bool = False
    max_tokens: int | None = None
    poolings: list[str] = field(default_factory=lambda: ["mean"])
    layers: list[Layer] = field(default_factory=list)

    def prepare(self, text: str) -> str:
        return (self.prompt + text).lower() if self.lower_case else self.prompt + text

    def finish(self, states: np.ndarray) -> np.ndarray:
        """From the tokens' states to a unit vector for each text."""
        by_name = {names[0]: pool for names, pool in POOLINGS.items()}
        vectors = np.hstack([by_name[name](states) for name in self.poolings])
        for layer in self.layers:
            vectors = layer(vectors)
        return _normalise(vectors)

    @property
    def is_plain(self) -> bool:
        shapes_vectors = any(layer is not _normalise for layer in self.layers)
        return self.poolings in (["mean"], ["cls"]) and not (self.prompt or self.lower_case or shapes_vectors)


def read_modules(name: str, files: Files) -> Modules:
    """Refuses what it cannot honour. A bare transformer gets mean pooling."""
    try:
        return _read(files)
    except (ValueError, KeyError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        cause = str(error) if isinstance(error, _Unsupported) else f"its config cannot be read ({error!r})"
        raise InputError(f"the teacher {name} cannot be used, as {cause}: name another") from None


class _Unsupported(ValueError):
    pass


def _read(files: Files) -> Modules:
    def config(name: str) -> Any:
        return json.loads(path.read_bytes()) if (path := files(name)) else {}

    whole, transformer = config("config_sentence_transformers.json"), config("sentence_bert_config.json")
    default = whole.get("default_prompt_name")
    modules = Modules(
        whole["prompts"][default] if default else "",
        bool(transformer.get("do_lower_case")),
        transformer.get("max_seq_length"),
    )
    listed = [(each["type"].rpartition(".")[2], each["path"]) for each in config("modules.json")]
    if not listed and files("1_Pooling/config.json"):
        listed = [("Transformer", ""), ("Pooling", "1_Pooling")]
    for place, (kind, folder) in enumerate(listed):
        if (place, kind, folder) == (0, "Transformer", ""):
            continue
        if (place, kind) == (1, "Pooling"):
            modules.poolings = _poolings(config(f"{folder}/config.json"), modules.prompt)
        elif place > 1 and kind == "Dense":
            modules.layers.append(
                _dense(config(f"{folder}/config.json"), files(f"{folder}/model.safetensors"))
            )
        elif place > 1 and kind == "Normalize":
            modules.layers.append(_normalise)
        else:
            raise _Unsupported(f"its module {place} is a {kind}" + (f" in {folder}/" if folder else ""))
    return modules


def _poolings(config: dict[str, Any], prompt: str) -> list[str]:
    if prompt and not config.get("include_prompt", True):
        raise _Unsupported("it leaves its prompt out of the pooling")
    named = config.get("pooling_mode") or [new for new, old in POOLINGS if config.get(f"pooling_mode_{old}")]
    names = [named] if isinstance(named, str) else named
    if not names or not set(names) <= {new for new, _ in POOLINGS}:
        raise _Unsupported(f"its pooling is {' and '.join(names) or 'not stated'}")
    return names


def _dense(config: dict[str, Any], weights: Path | None) -> Layer:
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if weights is None or activation not in ACTIVATIONS:
        raise _Unsupported(
            f"its Dense module has {f'a {activation}' if weights else 'no safetensors weights'}"
        )
    tensors = safetensors.numpy.load_file(weights)
    weight, bias = tensors["linear.weight"], tensors.get("linear.bias", 0)
    return lambda vectors: ACTIVATIONS[activation](vectors @ weight.T + bias)


def _normalise(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
