"""A transformer's sentence vectors, cached so that no text is encoded twice."""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder, map_on_threads
from sts_encoder.progress import Progress
from sts_encoder.training.teacher_modules import Modules, read_modules

# An export that runs twice as fast on a CPU. A model without one runs through torch.
ONNX_FILE = "onnx/model_quantized.onnx"
MAX_TOKENS = 256
SHARD_TEXTS = 20_000
CPU_BATCH_TOKENS = 384
GPU_BATCH_TOKENS = 32_768


class Teacher:
    """A sentence-embedding model, by hub name or folder, run as its sentence-transformers config says."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name, self._device = name, device
        self._folder = Path(name) if Path(name).is_dir() else None

    def vectors(self, texts: Sequence[str], progress: Progress) -> np.ndarray:
        """A float16 unit vector for each text."""
        wanted = pa.array(texts, pa.large_string())
        missing = pc.unique(wanted)
        for shard in self._shards():
            missing = missing.filter(
                pc.invert(pc.is_in(missing, pq.read_table(shard, columns=["text"])["text"]))
            )
        if len(missing):
            with progress.stage("teacher", len(missing), "texts") as advance:
                for start in range(0, len(missing), SHARD_TEXTS):
                    self._write_shard(missing[start : start + SHARD_TEXTS].to_pylist(), advance)
        tables = [pq.read_table(shard, filters=pc.field("text").isin(wanted)) for shard in self._shards()]
        cached = pa.concat_tables(tables)
        found = cached["vector"].take(pc.index_in(wanted, cached["text"].cast(pa.large_string())))
        return pc.list_flatten(found).to_numpy().reshape(len(texts), -1)

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        path = self._file("tokenizer.json")
        if path is None:
            raise InputError(
                f"the teacher {self.name} cannot be found or has no tokenizer.json: "
                "name a sentence-embedding model on Hugging Face, or a folder that holds one"
            )
        tokenizer = Tokenizer.from_file(str(path))
        tokenizer.no_padding()
        tokenizer.enable_truncation(min(self._modules.max_tokens or MAX_TOKENS, MAX_TOKENS))
        return tokenizer

    def encode_ids(self, ids: Sequence[Sequence[int]], advance: Callable[[int], object]) -> np.ndarray:
        """Texts of one length share a batch, so that no work goes on padding."""
        lengths = np.array([len(row) for row in ids])
        budget = CPU_BATCH_TOKENS if self._device == "cpu" else GPU_BATCH_TOKENS
        batches = []
        for length in np.unique(lengths):
            rows, size = np.flatnonzero(lengths == length), max(1, budget // length)
            batches += [rows[start : start + size] for start in range(0, len(rows), size)]
        run, pooled = self._model, []
        for states in map_on_threads(lambda rows: run(np.array([ids[row] for row in rows])), batches):
            pooled.append(self._modules.finish(states).astype(np.float16))
            advance(len(states))
        return np.concatenate(pooled)[np.argsort(np.concatenate(batches))]

    def _write_shard(self, texts: list[str], advance: Callable[[int], object]) -> None:
        rows = self.tokenizer.encode_batch_fast([self._modules.prepare(text) for text in texts])
        vectors = self.encode_ids([row.ids for row in rows], advance)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        self._cache.mkdir(parents=True, exist_ok=True)
        partial = self._cache / f"{uuid.uuid4().hex}.partial"
        pq.write_table(pa.table({"text": texts, "vector": column}), partial, use_dictionary=False)
        partial.replace(partial.with_suffix(".parquet"))

    def _shards(self) -> list[Path]:
        return sorted(self._cache.glob("*.parquet"))

    @cached_property
    def _cache(self) -> Path:
        # The first release ignored prompts and further modules, so what it cached of such a teacher is wrong.
        return (
            cache_folder() / "teachers" / (self._cache_name() + ("" if self._modules.is_plain else "--whole"))
        )

    def _cache_name(self) -> str:
        if self._folder is None:
            return self.name.replace("/", "--")
        # A folder's model may be trained further under the same name.
        files = sorted(path for path in self._folder.resolve().rglob("*") if path.is_file())
        stamp = repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
        return "folder-" + hashlib.sha256(stamp.encode()).hexdigest()[:16]

    def _file(self, name: str) -> Path | None:
        if self._folder is not None:
            return self._folder / name if (self._folder / name).is_file() else None
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.name, name))
        except (OSError, ValueError):
            return None

    @cached_property
    def _modules(self) -> Modules:
        return read_modules(self.name, self._file)

    @cached_property
    def _model(self) -> Callable[[np.ndarray], np.ndarray]:
        """From a matrix of token ids to the last layer's states."""
        onnx = self._file(ONNX_FILE)
        return _onnx_model(onnx) if onnx else _torch_model(self.name, self._device)


def _onnx_model(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Small batches side by side use the cores better than one batch spread over them.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(ids: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states: np.ndarray = session.run(None, {i.name: inputs[i.name] for i in session.get_inputs()})[0]
        return states

    return run


def _torch_model(name: str, device: str) -> Callable[[np.ndarray], np.ndarray]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model = transformers.AutoModel.from_pretrained(name, use_safetensors=True).to(device).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the teacher {name}: {str(error).splitlines()[0]}") from None

    @torch.inference_mode()
    def run(ids: np.ndarray) -> np.ndarray:
        states: np.ndarray = (
            model(torch.as_tensor(ids, device=device)).last_hidden_state.float().cpu().numpy()
        )
        return states

    return run
