"""What a similarity teacher and an entailment teacher say of pairs. Both keep their answers in the cache."""

from collections.abc import Sequence

import numpy as np

from sts_encoder.match.cross_encoder import CrossEncoder
from sts_encoder.match.cross_encoder_cache import Questions, row_hashes
from sts_encoder.progress import Progress
from sts_encoder.training.teacher import Teacher

# A contradiction one way settles a pair.
SETTLED = 0.9


def cosines(teacher: Teacher, a: Sequence[str], b: Sequence[str], progress: Progress) -> np.ndarray:
    vectors = teacher.vectors([*a, *b], progress).astype(np.float32)
    products: np.ndarray = np.einsum("ij,ij->i", vectors[: len(a)], vectors[len(a) :])
    return products


def entailments(model: CrossEncoder, a: Sequence[str], b: Sequence[str], progress: Progress) -> np.ndarray:
    """Entailment and contradiction from the longer text to the shorter, and then back."""
    longer, shorter = zip(
        *(sorted(pair, key=lambda text: (-len(text), text)) for pair in zip(a, b, strict=True)), strict=True
    )
    rows = np.stack([row_hashes(longer), row_hashes(shorter)], axis=1)
    questions = Questions(model, longer, shorter, rows)
    with progress.stage("entailment", len(questions.open), "pairs") as advance:
        there = questions.answer(advance)
    back, unsettled = there.copy(), np.flatnonzero(there[:, 1] < SETTLED)
    questions = Questions(
        model, [shorter[i] for i in unsettled], [longer[i] for i in unsettled], rows[unsettled]
    )
    with progress.stage("entailment back", len(questions.open), "pairs") as advance:
        back[unsettled] = questions.answer(advance)
    return np.hstack([there, back])
