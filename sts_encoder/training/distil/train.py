"""Runs a `kind = "distil"` recipe from the data folder to a model folder."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from sts_encoder.encoder.network import GatedBiGru
from sts_encoder.encoder.tokeniser import Vocabulary
from sts_encoder.errors import InputError
from sts_encoder.evaluation import read_pairs
from sts_encoder.io import open_source
from sts_encoder.progress import Progress
from sts_encoder.training.checkpoint import Checkpoint, find_device
from sts_encoder.training.distil import objectives, student
from sts_encoder.training.distil.dev import DevSets
from sts_encoder.training.distil.lessons import choose_texts, prepare_lessons
from sts_encoder.training.distil.loop import fit
from sts_encoder.training.distil.objectives import Lessons, Objective
from sts_encoder.training.distil.settings import PairSource, Recipe, Schedule
from sts_encoder.training.english import read_aliases
from sts_encoder.training.english.edits import Edits
from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.english.records import record_triple
from sts_encoder.training.recipe import parse
from sts_encoder.training.teacher import Teacher
from sts_encoder.training.vocabulary import choose_lexicon, count_words, lexicon_kinds
from sts_encoder.training.wordnet import WordNet

Stage = tuple[dict[str, Objective], Schedule]


@dataclass(frozen=True)
class Materials:
    """All that is made from the texts and the teacher before the first step."""

    lessons: Lessons
    vocabulary: Vocabulary
    piece_vectors: np.ndarray
    wordnet: WordNet | None


def train(
    table: dict[str, Any], *, data: Path, output: Path, device: str, progress: Progress
) -> dict[str, float]:
    """Writes the model to `output` and returns its figures on the recipe's dev sets."""
    recipe, where = parse(Recipe, table), find_device(device)
    paths = [*(text.path for text in recipe.texts), *(pairs.path for pairs in recipe.pairs), *recipe.dev]
    if missing := [path for path in paths if not (data / path).exists()]:
        raise InputError(f"--data {data} lacks {', '.join(missing)}, which the recipe names")
    materials = gather(recipe, data, Teacher(recipe.teacher, str(where)), progress)
    files = [(path, (data / path).stat().st_size, (data / path).stat().st_mtime_ns) for path in paths]
    dev = DevSets([data / path for path in recipe.dev])
    network, stages = assemble(recipe, data, materials)
    checkpoints = [Checkpoint(asdict(recipe), files, number) for number in range(len(stages))]
    for (aims, schedule), checkpoint in zip(stages, checkpoints, strict=True):
        fit(network.to(where), aims, schedule, checkpoint, progress, lambda: dev.describe(network))
    figures = dev.measure(network)
    network.save(output, recipe.threshold, {"recipe": table, "dev": figures})
    for checkpoint in checkpoints:
        checkpoint.remove()
    return figures


def gather(recipe: Recipe, data: Path, teacher: Teacher, progress: Progress) -> Materials:
    wordnet = WordNet(recipe.edits.wordnet) if recipe.edits else None
    pieces, piece_vectors = student.teacher_pieces(teacher, progress)
    columns = [read_texts(data / source.path) for source in recipe.texts]
    with progress.stage("vocabulary"):
        aliases = read_aliases()
        counts = count_words(columns, aliases)
        if wordnet:
            lemmas = [word for senses in wordnet.senses.values() for word in senses if word.isalpha()]
            lexicon = choose_lexicon(counts, lambda word: wordnet.part_of_speech(word) is not None, lemmas)
        else:
            lexicon = choose_lexicon(counts, set(pieces).__contains__, [])
    # The teacher composes a word's pieces better than their sum does, so common words get their own row.
    known = set(pieces)
    if extra := [word for word in lexicon if word not in known][: recipe.extra_words]:
        piece_vectors = np.concatenate([piece_vectors, teacher.vectors(extra, progress)])
    vocabulary = Vocabulary(pieces + extra, lexicon, lexicon_kinds(lexicon, counts), aliases)

    repeats: dict[str, int] = {}
    for source, column in zip(recipe.texts, columns, strict=True):
        repeats |= dict.fromkeys(
            choose_texts(column.to_pylist(), source.rows, source.max_characters), source.repeat
        )
    lessons = prepare_lessons(list(repeats), np.array(list(repeats.values())), teacher, progress)
    return Materials(lessons, vocabulary, piece_vectors, wordnet)


def assemble(recipe: Recipe, data: Path, materials: Materials) -> tuple[GatedBiGru, list[Stage]]:
    """The untrained network, and what each stage asks of it."""
    lessons, vocabulary, seed = materials.lessons, materials.vocabulary, recipe.schedule.seed
    torch.manual_seed(seed)
    projection = student.principal_projection(lessons.vectors, recipe.network.meaning, seed)
    rows = student.word_rows(materials.piece_vectors @ projection)
    network = student.new_student(recipe.network, vocabulary, rows)
    if not recipe.recurrent:
        student.silence_gru(network)

    aims = {"teacher": objectives.imitate(lessons, projection, recipe.network, recipe.imitation)}
    if recipe.edits and materials.wordnet:
        lexis = Lexis(materials.wordnet, vocabulary, dict(zip(vocabulary.pieces, rows, strict=True)))
        edits = Edits(lexis, [lessons.texts[row] for row in lessons.anchors])
        aims["edits"] = objectives.separate(
            edits.triple, recipe.edits.triples_per_step, recipe.edits.weight, recipe.boundary
        )
        aims["records"] = objectives.prefer(
            partial(record_triple, lessons.texts, lexis.names),
            recipe.edits.records_per_step,
            recipe.edits.record_weight,
        )
    for source in recipe.pairs:
        aims[Path(source.path).stem] = _pair_objective(source, data / source.path, recipe.boundary)
    stages = [(aims, recipe.schedule)]
    if recipe.edits and (polish := recipe.polish):
        separate = partial(objectives.separate, boundary=recipe.boundary)
        changes = {
            "edits": separate(edits.triple, recipe.edits.triples_per_step, polish.edits_weight),
            "exchanges": separate(edits.exchange, polish.triples_per_step, polish.weight),
        }
        stages.append((aims | changes, polish.schedule))
    return network, stages


def read_texts(path: Path) -> pa.Array:
    """The `text` column, or both sides of a table of pairs."""
    source = open_source(path)
    names = ["a", "b"] if {"a", "b"} <= set(source.schema.names) else [source.find("text", "the recipe")]
    chunks = [
        chunk.cast(pa.large_string()) for column in source.read(names).columns for chunk in column.chunks
    ]
    return pa.chunked_array(chunks, pa.large_string()).combine_chunks().drop_null()


def _pair_objective(source: PairSource, path: Path, boundary: float) -> Objective:
    if source.use == "duplicates":
        return objectives.follow_labels(read_pairs(path), source.per_step, source.weight, boundary)
    table = open_source(path)
    columns = table.read([table.find(name, "the recipe") for name in ("a", "b", "label")]).columns
    hypotheses: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for premise, hypothesis, label in zip(*(column.to_pylist() for column in columns), strict=True):
        hypotheses[premise][label].append(hypothesis)
    triples = [
        (premise, *pair)
        for premise, found in hypotheses.items()
        for pair in product(found["entailment"], found["contradiction"])
    ]
    if not triples:
        raise InputError(f"{path} has no text `a` with both an entailment and a contradiction in `label`")
    return objectives.prefer(lambda random: random.choice(triples), source.per_step, source.weight)
