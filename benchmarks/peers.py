"""The tools that we are measured against, each used as its own documentation advises.

`python -m benchmarks.peers NAME INPUT OUTPUT` deduplicates a Parquet file with one of them.
A peer imports only its own packages, because its start-up is part of its time.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sts_encoder.machine import cache_folder

ENCODERS = ("minilm", "wordllama", "semhash")
LABELS = {
    "sts": "sts-encoder",
    "minilm": "MiniLM int8 + FAISS",
    "wordllama": "WordLlama",
    "semhash": "semhash",
    "rensa": "rensa MinHash",
}
MINILM = "Xenova/all-MiniLM-L6-v2"
SEMHASH_DEFAULT = "minishlab/potion-base-8M"
SEMHASH_TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
COSINE = 0.9  # semhash's and WordLlama's default
JACCARD = 0.8
SHINGLE = 5
PERMUTATIONS = 128


@dataclass(frozen=True)
class Peer:
    embed: Callable[[list[str]], np.ndarray]

    def encode(self, texts: list[str]) -> np.ndarray:
        """float32 unit vectors."""
        vectors = self.embed(texts).astype(np.float32)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def load(name: str) -> Peer:
    """One of `ENCODERS`."""
    if name == "minilm":
        return Peer(_minilm())
    return Peer({"wordllama": lambda: _wordllama().embed, "semhash": lambda: _static_model().encode}[name]())


def scorer(name: str) -> Callable[[list[str], list[str]], np.ndarray]:
    """Scores pairs of texts as the peer does: by cosine, or by MinHash's estimate of Jaccard similarity."""
    if name == "rensa":
        return lambda a, b: np.array([_minhash(x).jaccard(_minhash(y)) for x, y in zip(a, b, strict=True)])
    peer = load(name)
    return lambda a, b: (peer.encode(a) * peer.encode(b)).sum(axis=1)


def semhash_model() -> tuple[Path, str]:
    """semhash's default model, or one distilled from MiniLM if that cannot be downloaded; and which it is."""
    folder = cache_folder() / "benchmarks" / "semhash-model"
    origin = folder / "origin.txt"
    if not origin.exists():
        from model2vec import StaticModel
        from model2vec.distill import distill

        try:
            model, name = StaticModel.from_pretrained(SEMHASH_DEFAULT), SEMHASH_DEFAULT
        except OSError:
            model, name = (
                distill(SEMHASH_TEACHER, pca_dims=256),
                f"model2vec distilled from {SEMHASH_TEACHER}",
            )
        model.save_pretrained(folder)
        origin.write_text(name)
    return folder, origin.read_text()


def _static_model() -> Any:
    from model2vec import StaticModel

    return StaticModel.from_pretrained(semhash_model()[0])


def _wordllama() -> Any:
    import wordllama

    # The wheel holds the tokenizer, in a folder where the loader looks only if told to.
    return wordllama.WordLlama.load(cache_dir=Path(wordllama.__file__).parent)


def _minilm() -> Callable[[list[str]], np.ndarray]:
    """Batched by length, without padding and on all cores: the fastest way we know to run it."""
    from sts_encoder.training.teacher import Teacher

    teacher = Teacher(MINILM)
    tokenise = teacher.tokenizer.encode_batch_fast
    return lambda texts: teacher.encode_ids([row.ids for row in tokenise(texts)], lambda done: None)


def _minhash(text: str) -> Any:
    from rensa import RMinHash

    sketch, text = RMinHash(num_perm=PERMUTATIONS, seed=42), text.lower()
    sketch.update([text[i : i + SHINGLE] for i in range(max(len(text) - SHINGLE + 1, 1))])
    return sketch


def _keep_by_semhash(texts: list[str]) -> list[str]:
    from semhash import SemHash

    return list(SemHash.from_records(texts, model=_static_model()).self_deduplicate(COSINE).selected)


def _keep_by_wordllama(texts: list[str]) -> list[str]:
    return list(_wordllama().deduplicate(texts, COSINE))


def _keep_by_rensa(texts: list[str]) -> list[str]:
    from rensa import RMinHashLSH

    index = RMinHashLSH(threshold=JACCARD, num_perm=PERMUTATIONS, num_bands=16)
    kept: dict[int, Any] = {}
    for row, sketch in enumerate(map(_minhash, texts)):
        if not any(sketch.jaccard(kept[other]) >= JACCARD for other in index.query(sketch)):
            index.insert(row, sketch)
            kept[row] = sketch
    return [texts[row] for row in kept]


def _keep_by_minilm(texts: list[str]) -> list[str]:
    import faiss

    vectors = load("minilm").encode(texts)
    index: Any = faiss.index_factory(
        vectors.shape[1], f"IVF{int(len(texts) ** 0.5)},Flat", faiss.METRIC_INNER_PRODUCT
    )
    index.cp.niter, index.nprobe = 10, 8
    index.train(vectors)
    index.add(vectors)
    starts, _, matches = index.range_search(vectors, COSINE)
    kept = np.zeros(len(texts), bool)
    for row in range(len(texts)):
        kept[row] = not kept[matches[starts[row] : starts[row + 1]]].any()
    return [texts[row] for row in np.flatnonzero(kept)]


DEDUPLICATORS = {
    "semhash": _keep_by_semhash,
    "wordllama": _keep_by_wordllama,
    "rensa": _keep_by_rensa,
    "minilm": _keep_by_minilm,
}


def main(name: str, source: str, target: str) -> None:
    # Every peer is spared the exact copies, as we are.
    texts = list(dict.fromkeys(pq.ParquetFile(source).read(["text"])["text"].drop_null().to_pylist()))
    kept = DEDUPLICATORS[name](texts)
    pq.write_table(pa.table({"text": kept}), target)
    print(len(kept))


if __name__ == "__main__":
    main(*sys.argv[1:])
