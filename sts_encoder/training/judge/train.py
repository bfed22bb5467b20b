"""Runs a `kind = "judge"` recipe."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from sts_encoder.encoder.encoder import Encoder
from sts_encoder.encoder.folder import read_model, write_model
from sts_encoder.errors import InputError
from sts_encoder.evaluation import average_precision, read_pairs
from sts_encoder.match.judge import ARCHITECTURE, Judge
from sts_encoder.match.judge_words import MAX_WORDS, SIGNS, Glossary
from sts_encoder.match.meaning import DEFAULT_CONFIDENCE
from sts_encoder.progress import Progress
from sts_encoder.text.normalise import normalise
from sts_encoder.training.checkpoint import Checkpoint, find_device
from sts_encoder.training.english.lexis import Lexis
from sts_encoder.training.judge.glossary import build_glossary
from sts_encoder.training.judge.loop import Described, fit
from sts_encoder.training.judge.network import JudgeNetwork
from sts_encoder.training.judge.settings import Recipe
from sts_encoder.training.judge.sources import Sources, sample_texts
from sts_encoder.training.recipe import parse
from sts_encoder.training.teacher import Teacher
from sts_encoder.training.wordnet import WordNet


def train(
    table: dict[str, Any], *, data: Path, output: Path, device: str, progress: Progress
) -> dict[str, float]:
    """Writes the judge to `output` and returns its average precision on the recipe's dev sets."""
    recipe, where = parse(Recipe, table), find_device(device)
    if missing := [path for path in recipe.paths if not (data / path).exists()]:
        raise InputError(f"--data {data} lacks {', '.join(missing)}, which the recipe names")
    encoder, wordnet = Encoder.load(recipe.encoder), WordNet(recipe.wordnet)
    teacher = Teacher(recipe.teachers.words, str(where))
    glossary = build_glossary(
        read_model(encoder.folder),
        wordnet,
        sample_texts(data, recipe.edited.corpora),
        lambda entries: teacher.vectors(entries, progress),
        recipe.words,
        recipe.sense,
    )
    sources = Sources(recipe, data, encoder, _lexis(wordnet, glossary), progress)
    examples, shares = zip(*sources, strict=True)
    with progress.stage("align"):
        described = Described(glossary, examples)

    torch.manual_seed(recipe.schedule.seed)
    network = JudgeNetwork(recipe.network, glossary).to(where)
    files = [(path, (data / path).stat().st_size, (data / path).stat().st_mtime_ns) for path in recipe.paths]
    checkpoint = Checkpoint(asdict(recipe), files)
    fit(network, described, shares, recipe.schedule, checkpoint, progress)
    save(output, network, glossary, encoder, recipe.score_slope, {"recipe": table})
    checkpoint.remove()
    judge = Judge.load(output)
    return {Path(path).stem: _measure(judge, encoder, data / path) for path in recipe.dev}


def save(
    folder: Path,
    network: JudgeNetwork,
    glossary: Glossary,
    encoder: Encoder,
    slope: float,
    about: dict[str, Any],
) -> None:
    config = {"encoder": encoder.fingerprint, "words": glossary.word_count, "topic": glossary.topic}
    write_model(
        folder,
        architecture=ARCHITECTURE,
        threshold=DEFAULT_CONFIDENCE,
        config=config | {"score_slope": slope},
        tensors=glossary.tensors | network.tensors(),
        word_lists={
            "lexicon": glossary.vocabulary.lexicon,
            "aliases": [f"{form} {words}" for form, words in glossary.vocabulary.aliases.items()],
        },
        about=about,
    )


def _lexis(wordnet: WordNet, glossary: Glossary) -> Lexis:
    first = 1 + len(SIGNS)
    vectors = glossary.tensors["vectors"][first:, : glossary.topic] * glossary.scales[first:, :1]
    words = glossary.vocabulary.lexicon[: glossary.word_count]
    return Lexis(wordnet, glossary.vocabulary, dict(zip(words, vectors, strict=False)))


def _measure(judge: Judge, encoder: Encoder, path: Path) -> float:
    pairs = read_pairs(path)
    reading = judge.glossary.read(normalise(pa.concat_arrays([pairs.a, pairs.b])))
    rows = np.flatnonzero(((reading.lengths > 0) & (reading.lengths <= MAX_WORDS)).reshape(2, -1).all(axis=0))
    logits = judge.logits(reading, rows, len(pairs) + rows, encoder.score(pairs.a, pairs.b)[rows])
    return round(average_precision(logits, pairs.duplicates()[rows]), 4)
