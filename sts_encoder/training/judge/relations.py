"""How words and phrases are related, from WordNet and the model-written lists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib import resources
from itertools import combinations

from sts_encoder.match.judge_words import Relation
from sts_encoder.training import english
from sts_encoder.training.wordnet import PARTS, WordNet

# Past a word's first senses, WordNet lists much that nobody means.
USUAL_SENSES = 2
KNOWN_SENSES = 6
LARGEST_FAMILY = 60
LIKE = ("&", "$", "^")
DERIVED = ("+", "\\", "<", "=")

Link = tuple[str, str, Relation]


def read_lines(name: str) -> list[str]:
    text = resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def listed_links() -> Iterator[Link]:
    for name, relation in (("synonyms.txt", Relation.CLOSE), ("contrasts.txt", Relation.SIBLING)):
        for line in english.read_lines(name) + read_lines(name):
            group = line.split(": ")[1].split(", ")
            opposed = relation == Relation.SIBLING and len(group) == 2
            yield from ((a, b, Relation.OPPOSITE if opposed else relation) for a, b in combinations(group, 2))


def wordnet_links(wordnet: WordNet) -> Iterator[Link]:
    """Each link says how its second word stands to its first."""

    def words(part: str, offset: int, senses: int = KNOWN_SENSES) -> list[str]:
        known = wordnet.senses[part]
        return [word for word in wordnet.synsets[part][offset].words if offset in known[word][:senses]]

    def follow(part: str, offsets: Iterable[int], *symbols: str) -> list[int]:
        links = (link for offset in offsets for link in wordnet.synsets[part][offset].links)
        return [link[2] for link in links if link[0] in symbols and link[1] == part]

    def all_of(part: str, own: list[str], offsets: list[int], senses: int, kind: Relation) -> Iterator[Link]:
        return ((a, b, kind) for offset in offsets for b in words(part, offset, senses) for a in own)

    for part in PARTS:
        for offset, synset in wordnet.synsets[part].items():
            known, usual = words(part, offset), words(part, offset, USUAL_SENSES)
            yield from ((a, b, Relation.FAR) for a, b in combinations(synset.words, 2))
            yield from ((a, b, Relation.CLOSE) for a, b in combinations(usual, 2))
            like, parents = follow(part, [offset], *LIKE), follow(part, [offset], "@")
            yield from all_of(part, known, like, KNOWN_SENSES, Relation.FAR)
            yield from all_of(part, known, parents, KNOWN_SENSES, Relation.BROADER)
            yield from all_of(part, usual, follow(part, parents, "@"), USUAL_SENSES, Relation.BROADER)
            opposites = follow(part, [offset, *like], "!")
            yield from all_of(part, known, opposites, KNOWN_SENSES, Relation.OPPOSITE)
            if len(family := follow(part, [offset], "~", "~i")) <= LARGEST_FAMILY:
                for one, other in combinations(family, 2):
                    yield from all_of(part, words(part, one, 1), [other], 1, Relation.SIBLING)
            for symbol, other_part, other, own, position in synset.links:
                if symbol in DERIVED:
                    others = wordnet.synsets[other_part][other].words
                    yield synset.words[max(own, 0)], others[max(position, 0)], Relation.DERIVED


def relation_table(links: Iterable[Link], lemmas: dict[str, int]) -> dict[tuple[int, int], int]:
    """The relations of each two lemmas, both ways round."""
    table: dict[tuple[int, int], int] = defaultdict(int)
    for a, b, relation in links:
        if a in lemmas and b in lemmas and lemmas[a] != lemmas[b]:
            back = Relation.NARROWER if relation is Relation.BROADER else relation
            table[lemmas[a], lemmas[b]] |= relation.value
            table[lemmas[b], lemmas[a]] |= back.value
    return table
