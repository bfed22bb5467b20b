"""Tunes a trained model to a user's corpus: its words, a teacher's view of it, and any labelled pairs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.folder import StoredModel
from sts_encoder.encoder.language import UNFAMILIAR_CORPUS, unfamiliar_share
from sts_encoder.encoder.network import GatedBiGru
from sts_encoder.encoder.shape import ARCHITECTURE
from sts_encoder.encoder.tokeniser import Tokeniser
from sts_encoder.errors import InputError
from sts_encoder.evaluation import Pairs
from sts_encoder.progress import Progress
from sts_encoder.text.normalise import hash_texts, normalise
from sts_encoder.training.checkpoint import Checkpoint, find_device
from sts_encoder.training.distil import objectives, student
from sts_encoder.training.distil.dev import run_network
from sts_encoder.training.distil.lessons import prepare_lessons
from sts_encoder.training.distil.loop import fit
from sts_encoder.training.distil.negations import Negations
from sts_encoder.training.distil.settings import Editing, Imitation, Schedule
from sts_encoder.training.english.edits import Edits
from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.teacher import Teacher
from sts_encoder.training.vocabulary import WordCounts, count_words, lexicon_kinds
from sts_encoder.training.wordnet import WordNet

NEW_WORDS = 30_000
COMPOUND_PART_LETTERS = 4
ALIGNMENT_TEXTS = 5000
# The highest mean cosine between unrelated texts that leaves the threshold its meaning.
COMMON_COSINE = 0.3
LABELLED_PER_STEP, LABELLED_WEIGHT = 48, 0.5
NEGATIONS_PER_STEP, NEGATIONS_WEIGHT = 24, 0.05


@dataclass(frozen=True)
class Adaptation:
    teacher: str
    steps: int
    seed: int = 0
    device: str = "auto"


def adapt(
    base: StoredModel,
    texts: Sequence[str],
    pairs: Pairs | None,
    settings: Adaptation,
    output: Path,
    progress: Progress,
) -> None:
    if base.architecture != ARCHITECTURE:
        raise InputError(
            f"only a {ARCHITECTURE} model can be adapted, and {base.folder} is a {base.architecture}"
        )
    device, network = find_device(settings.device), GatedBiGru.from_stored(base)
    teacher, corpus = Teacher(settings.teacher, str(device)), pa.array(texts, pa.large_string())
    foreign = unfamiliar_share(network.tokeniser, normalise(corpus)) >= UNFAMILIAR_CORPUS
    lessons = prepare_lessons(texts, np.ones(len(texts), int), teacher, progress)
    lessons = replace(lessons, vectors=_spread_out(lessons.vectors))
    projection = _align(network, corpus, lessons.vectors, settings.seed)
    multilingual = network.tokeniser.reader is not None
    # A multilingual model's words keep their rows and ranks, whatever else the corpus brings.
    anew = foreign and not multilingual
    network = _learn_words(network, _count_words(network, corpus), anew, teacher, projection, progress)

    aims = {"teacher": objectives.imitate(lessons, projection, network.shape, Imitation())}
    if foreign:
        progress.warn(
            "the corpus is not in the model's language: the result follows the teacher, but is not trained "
            "to keep negations and other near misses apart there, so check its threshold with `sts calibrate`"
        )
    elif multilingual and Encoder.load().language_warning(normalise(corpus)):
        if (negations := Negations(texts)).texts:
            aims["negations"] = objectives.separate(
                negations.triple, NEGATIONS_PER_STEP, NEGATIONS_WEIGHT, base.threshold
            )
    else:
        triple = english_edits(network, texts).triple
        aims["edits"] = objectives.separate(triple, Editing.triples_per_step, Editing.weight, base.threshold)
    if pairs is not None:
        aims["labels"] = objectives.follow_labels(pairs, LABELLED_PER_STEP, LABELLED_WEIGHT)

    labelled = [] if pairs is None else [_digest(pairs.a), _digest(pairs.b), pairs.labels.tolist()]
    checkpoint = Checkpoint(base.fingerprint, asdict(settings), _digest(corpus), labelled)
    schedule = Schedule(settings.steps, rate=0.001, seed=settings.seed)
    fit(network.to(device), aims, schedule, checkpoint, progress)
    about = {
        "adapted_from": base.fingerprint,
        **asdict(settings),
        "texts": len(texts),
        "pairs": len(pairs or ()),
    }
    network.save(output, base.threshold, about)
    checkpoint.remove()


def _digest(texts: pa.Array) -> int:
    return int(hash_texts(texts).sum())


def _count_words(network: GatedBiGru, corpus: pa.Array) -> WordCounts:
    vocabulary = network.tokeniser.vocabulary
    if vocabulary.readings is None:
        return count_words([corpus], {})
    uncorrected = replace(vocabulary, aliases={}, readings=replace(vocabulary.readings, correctable=0))
    return count_words([normalise(corpus)], {}, Tokeniser(uncorrected, network.shape.spelling))


def _spread_out(vectors: np.ndarray) -> np.ndarray:
    """Some teachers, such as E5, put all texts in one narrow cone. Copying that would merge everything."""
    mean = vectors.mean(axis=0, dtype=np.float32)
    common = float(mean @ mean)
    if not COMMON_COSINE < common < 1:
        return vectors
    kept = (COMMON_COSINE * (1 - common) / (common * (1 - COMMON_COSINE))) ** 0.5
    spread = vectors - (1 - kept) * mean
    return (spread / np.linalg.norm(spread, axis=1, keepdims=True)).astype(np.float16)


def _align(network: GatedBiGru, corpus: pa.Array, vectors: np.ndarray, seed: int) -> np.ndarray:
    """The teacher's main directions, turned to agree with the network so that it keeps what it knows."""
    projection = student.principal_projection(vectors, network.shape.meaning, seed)
    topics = run_network(network, corpus[:ALIGNMENT_TEXTS]).topics.numpy()
    left, _, right = np.linalg.svd((vectors[:ALIGNMENT_TEXTS] @ projection).T @ topics)
    return projection @ left @ right


@torch.no_grad()
def _learn_words(
    network: GatedBiGru,
    counts: WordCounts,
    foreign: bool,
    teacher: Teacher,
    projection: np.ndarray,
    progress: Progress,
) -> GatedBiGru:
    """Gives the corpus's own words a place in the lexicon and a row from the teacher.

    In another language that goes for all of its words: German "die" is not the English one.
    """
    old = network.tokeniser.vocabulary
    row_of = {piece: row for row, piece in enumerate(old.pieces)}
    # Once could be a typo, which should go on being corrected.
    ranked = [word for word in counts.ranked() if foreign or counts.uses[word] >= 3]
    taught = [word for word in ranked if foreign or word not in row_of][:NEW_WORDS]
    if not taught:
        return network
    vectors = dict(
        zip(taught, student.word_rows(teacher.vectors(taught, progress) @ projection), strict=True)
    )
    if foreign:
        vectors |= {f"##{word}": vectors[word] for word in taught if len(word) >= COMPOUND_PART_LETTERS}
    pieces = old.pieces + [piece for piece in vectors if piece not in row_of]

    old_kinds = dict(zip(old.lexicon, old.lexicon_kinds.tolist(), strict=True))
    new_kinds = dict(zip(ranked, lexicon_kinds(ranked, counts).tolist(), strict=True))
    first, second = (new_kinds, old_kinds) if foreign else (old_kinds, new_kinds)
    kinds = first | {word: kind for word, kind in second.items() if word not in first}
    aliases = {form: words for form, words in old.aliases.items() if not (foreign and form in new_kinds)}
    vocabulary = replace(
        old,
        pieces=pieces,
        lexicon=list(kinds),
        lexicon_kinds=np.array(list(kinds.values()), np.uint8),
        aliases=aliases,
    )

    known, buckets = network.table.split([len(old.pieces), old.row_count - len(old.pieces)])
    table = torch.cat([known, known.new_zeros(len(pieces) - len(known), known.shape[1]), buckets])
    rows = [row for row, piece in enumerate(pieces) if piece in vectors]
    table[rows] = 0
    table[rows, : network.shape.meaning] = torch.tensor(np.array([vectors[pieces[row]] for row in rows]))
    grown = GatedBiGru(network.shape, vocabulary)
    grown.load_state_dict(network.state_dict() | {"table": table})
    return grown


def english_edits(network: GatedBiGru, texts: Sequence[str]) -> Edits:
    """The teacher merges near misses, so without edits of its own the model would learn to as well."""
    vocabulary, rows = network.tokeniser.vocabulary, network.table.detach().numpy()
    vectors = dict(zip(vocabulary.pieces, student.word_rows(rows), strict=False))
    return Edits(Lexis(WordNet(None), vocabulary, vectors), texts)
