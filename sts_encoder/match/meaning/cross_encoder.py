"""The shipped judge, or a user's cross-encoder by hub name or folder, through ONNX Runtime or torch."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sts_encoder.encoder.hub import folder_stamp, model_file
from sts_encoder.errors import InputError, require_extra
from sts_encoder.machine import TORCH_BYTES, once

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
MAX_TOKENS = 512
BATCH_TOKENS = 384
_ONNX_BYTES = 70_000_000  # of memory, without the model

# From matrices of token ids and of segment ids to logits.
Model = Callable[[np.ndarray, np.ndarray], np.ndarray]


class CrossEncoder:
    """Says whether one text follows from another or, if it `is_symmetric`, whether two are duplicates."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._folder = Path(name) if Path(name).is_dir() else None
        config, tokenizer = model_file(name, "config.json"), model_file(name, "tokenizer.json")
        if config is None or tokenizer is None:
            raise InputError(
                f"the judge {name} cannot be found, or lacks config.json or tokenizer.json: name an "
                "entailment cross-encoder on Hugging Face, such as cross-encoder/nli-deberta-v3-xsmall, "
                "or a folder that holds one"
            )
        try:
            settings = json.loads(config.read_bytes())
        except ValueError as error:
            raise InputError(f"{config} is not JSON: {error}") from None
        self._tokenizer_file = tokenizer
        self.is_symmetric = settings.get("id2label") == {"0": "duplicate"}
        self._takes_batches = bool(settings.get("fixed_scales"))
        self._entailment, self._contradiction = (
            (0, []) if self.is_symmetric else _label_columns(name, settings)
        )
        # RoBERTa keeps two positions for itself.
        self._max_tokens = min(MAX_TOKENS, settings.get("max_position_embeddings", MAX_TOKENS + 2) - 2)
        self._onnx = next(filter(None, (model_file(name, each) for each in ONNX_FILES)), None)
        if not self._onnx:
            require_extra("judge", f"the judge {name}", "torch", "transformers")
        self.fingerprint = self._fingerprint(config)

    @property
    def memory(self) -> int:
        files = (model_file(self.name, each) for each in ("model.safetensors", "pytorch_model.bin"))
        weights = self._onnx or next(filter(None, files), self._tokenizer_file)
        return (_ONNX_BYTES if self._onnx else TORCH_BYTES) + 3 * weights.stat().st_size

    def confidences(self, a: Sequence[str], b: Sequence[str]) -> np.ndarray:
        """Of a symmetric model: NaN for a pair that is too long."""
        found = np.empty(len(a), np.float32)
        # In one order, so that not even rounding depends on which text comes first.
        for rows, chances in self.read(list(map(min, a, b)), list(map(max, a, b))):
            found[rows] = chances[:, 0]
        return found

    def read(
        self, premises: Sequence[str], hypotheses: Sequence[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of rows, each with its chances of entailment and of contradiction: NaN if too long."""
        encoded = self._tokenizer.encode_batch_fast(list(zip(premises, hypotheses, strict=True)))
        lengths = np.array([len(pair) for pair in encoded], np.int64)
        # Pairs of one length share a batch: no work goes on padding, and none of it reaches a verdict.
        for length in np.unique(lengths).tolist():
            same, size = np.flatnonzero(lengths == length), max(1, BATCH_TOKENS // length)
            for rows in np.array_split(same, -(-len(same) // size)):
                if length > self._max_tokens:
                    yield rows, np.full((len(rows), 2), np.nan, np.float32)
                    continue
                ids = np.array([encoded[row].ids for row in rows], np.int64)
                segments = np.array([encoded[row].type_ids for row in rows], np.int64)
                yield rows, self._chances(self._model(ids, segments))

    def _chances(self, logits: np.ndarray) -> np.ndarray:
        # In float64, because NumPy's float32 exp differs between processors.
        logits = np.pad(logits.astype(np.float64), ((0, 0), (0, int(self.is_symmetric))))
        shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        return np.stack([shares[:, self._entailment], shares[:, self._contradiction].sum(axis=1)], axis=1)

    def _fingerprint(self, config: Path) -> str:
        """A hub download lies in a folder named for its revision; a user's folder may change in place."""
        stamp: object = (self.name, config.parent.name)
        if self._folder is not None:
            stamp = folder_stamp(self._folder)
        return hashlib.sha256(repr(stamp).encode()).hexdigest()[:16]

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self._tokenizer_file))
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _model(self) -> Model:
        return _onnx_model(self._onnx, self._takes_batches) if self._onnx else _torch_model(self.name)


@once
def shipped_judge() -> CrossEncoder:
    return CrossEncoder(str(Path(__file__).parent / "judge"))


def _label_columns(name: str, settings: dict[str, Any]) -> tuple[int, list[int]]:
    """The column of entailment, and that of contradiction if the model has one."""
    labels = {int(column): str(label).lower() for column, label in settings.get("id2label", {}).items()}
    entailment = [column for column, label in labels.items() if label.startswith("entail")]
    if len(entailment) != 1 or len(labels) < 2:
        raise InputError(
            f"the judge {name} is no entailment model: id2label in its config.json must name "
            f"'entailment' among its classes, and names {', '.join(labels.values()) or 'none'}"
        )
    return entailment[0], [column for column, label in labels.items() if label.startswith("contradict")]


def _onnx_model(path: Path, takes_batches: bool) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Pairs side by side use the cores better than one pair spread over them.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    names = [each.name for each in session.get_inputs()]

    def run(ids: np.ndarray, segments: np.ndarray) -> np.ndarray:
        # A model of 8 bits usually takes its scales from the batch, whose pairs would then sway each other.
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": segments}
        spans = [slice(None)] if takes_batches else [slice(row, row + 1) for row in range(len(ids))]
        return np.concatenate(
            [session.run(None, {name: inputs[name][span] for name in names})[0] for span in spans]
        )

    return run


def _torch_model(name: str) -> Model:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(name, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the judge {name}: {str(error).splitlines()[0]}") from None
    model.float().eval()
    has_segments = getattr(model.config, "type_vocab_size", 0) > 1
    narrow, one_at_a_time = _position_window(model), threading.Lock()

    @torch.inference_mode()
    def run(ids: np.ndarray, segments: np.ndarray) -> np.ndarray:
        extra = {"token_type_ids": torch.as_tensor(segments)} if has_segments else {}
        with one_at_a_time:
            narrow(ids.shape[1])
            logits: np.ndarray = model(torch.as_tensor(ids), **extra).logits.float().numpy()
        return logits

    return run


def _position_window(model: Any) -> Callable[[int], None]:
    """DeBERTa attends to all 512 relative positions. Only those that a batch can use halve its work."""
    if model.config.model_type != "deberta-v2" or getattr(model.config, "position_buckets", 0) <= 0:
        return lambda length: None
    encoder, middle = model.deberta.encoder, model.config.position_buckets
    table = encoder.rel_embeddings.weight.data

    def narrow(length: int) -> None:
        span = min(length, middle)
        encoder.rel_embeddings.weight.data = table[middle - span : middle + span]
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = span

    return narrow
