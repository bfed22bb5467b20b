"""Reads the word lists into the table that the rules consult."""

import functools
from collections.abc import Iterator, Sequence
from importlib import resources
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sts_encoder.encoder.rewrites import Role
from sts_encoder.encoder.tokeniser import Vocabulary
from sts_encoder.machine import once
from sts_encoder.native import Kernel, string_buffers
from sts_encoder.native.kernel import Struct
from sts_encoder.text.characters import character_table

kernel = Kernel("match/wording/wording")

# The table stays at most half full.
_ENGLISH_ENTRIES = 1 << 17


@once
def english_lexicon() -> Struct:
    """For any model but a multilingual one: what the rules know of words does not come from the model."""
    return _Builder(0).with_english().table


@once
def english_words() -> frozenset[str]:
    listed = (word for line in _lines("english/classes.txt") for word in line.split()[1:])
    return frozenset(
        [*_table("english/words.tsv", ["word", "lemma", "classes"])["word"].to_pylist(), *listed]
    )


def multilingual_lexicon(vocabulary: Vocabulary) -> Struct:
    """The English lists, those of the other languages, and the model's own words and numerals."""
    rewrites = vocabulary.rewrites
    assert rewrites is not None
    builder = _Builder(len(vocabulary.lexicon) + 2 * len(rewrites.phrases)).with_english()
    builder.add_lists("multilingual")
    builder.add(pa.array(vocabulary.lexicon), _bits("known"))
    builder.add(pa.array(vocabulary.lexicon[: rewrites.correctable]), _bits("common"))
    roles = rewrites.facts[:, 0]
    phrases = pa.array(rewrites.phrases)
    is_sure = (roles & (Role.AMBIGUOUS | Role.ARTICLE) == 0) | np.asarray(pc.match_substring(phrases, " "))
    builder.add(phrases.filter(is_sure & (roles & (Role.NUMBER | Role.SCALE) != 0)), _bits("numeral"))
    return builder.table


class _Builder:
    def __init__(self, further_entries: int) -> None:
        size = 1 << (2 * (_ENGLISH_ENTRIES + further_entries) - 1).bit_length()
        self.table = kernel.struct(
            "Lexicon", entries=np.zeros((size, 3), np.uint64).view(_ENTRY).ravel(), mask=size - 1
        )

    def with_english(self) -> "_Builder":
        words = _table("english/words.tsv", ["word", "lemma", "classes"])
        classes = words["classes"].combine_chunks().dictionary_encode()
        bits = np.array([_bits(f"known common {each}") for each in classes.dictionary.to_pylist()], np.uint64)
        ids = self.add(words["word"].combine_chunks(), bits[classes.indices])
        inflected = pc.not_equal(words["lemma"], "").combine_chunks()
        lemmas = self.add(words["lemma"].filter(inflected).combine_chunks(), _bits("known"))
        kernel.add_lemmas(self.table, ids[np.asarray(inflected)], lemmas, len(lemmas))
        self.add(_table("english/rare.txt", ["word"])["word"].combine_chunks(), _bits("known"))
        self.add_lists("english")
        return self

    def add_lists(self, folder: str) -> None:
        for line in _lines(f"{folder}/classes.txt"):
            classes, _, listed = line.partition(":")
            # In "he=him", the first is the lemma of the others.
            forms = [(word, each.split("=")[0]) for each in listed.split() for word in each.split("=")]
            ids = self._add_written([word for word, _ in forms], f"known {classes}")
            has_lemma = np.array([word != lemma for word, lemma in forms])
            lemmas = self._add_written([lemma for _, lemma in forms], "known")
            kernel.add_lemmas(self.table, ids[has_lemma], lemmas[has_lemma], has_lemma.sum())
        for name, number in kernel.enum("List").items():
            groups = (line.split(" = ") for line in _lines(f"{folder}/{name.lower()}.txt"))
            if pairs := [pair for group in groups for pair in combinations(group, 2)]:
                a, b = (self._add_written(side, "paired") for side in zip(*pairs, strict=True))
                kernel.add_pairs(self.table, a, b, len(a), number)

    def add(self, phrases: pa.Array, classes: np.ndarray | int) -> np.ndarray:
        """Returns their ids."""
        ids = np.empty(len(phrases), np.uint64)
        each = np.ascontiguousarray(np.broadcast_to(np.asarray(classes, np.uint64), len(ids)))
        kernel.add_phrases(self.table, character_table(), *string_buffers(phrases), each, len(ids), ids)
        return ids

    def _add_written(self, phrases: Sequence[str], classes: str) -> np.ndarray:
        return self.add(pa.array([each.replace("_", " ") for each in phrases], pa.string()), _bits(classes))


_ENTRY = np.dtype([(name, np.uint64) for name in ("id", "classes", "lemma")])


def _bits(classes: str) -> int:
    return sum(map(_class_bits().__getitem__, set(classes.upper().split())))


@functools.cache
def _class_bits() -> dict[str, int]:
    return kernel.enum("Class")


def _lines(name: str) -> Iterator[str]:
    """Without comments, and joined to the indented lines that continue them. A list may be missing."""
    file = resources.files(__package__).joinpath(name)
    text = file.read_text("utf-8").replace("\n  ", " ") if file.is_file() else ""
    return (line for line in text.splitlines() if line and not line.startswith("#"))


def _table(name: str, columns: list[str]) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(resources.files(__package__).joinpath(name).read_bytes()),
        pyarrow.csv.ReadOptions(column_names=columns, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
    )
