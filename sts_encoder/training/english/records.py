"""Synthetic records, such as listings and citations, where an identifier counts for more than the wording."""

import string
from collections.abc import Sequence
from random import Random

from sts_encoder.training.english.wording import pick_common


def record_triple(sentences: Sequence[str], names: list[str], random: Random) -> tuple[str, str, str]:
    """A record, the same thing as another source describes it, and a different thing described alike."""
    title, details, other_details = (random.choice(sentences).rstrip(".?!").split() for _ in range(3))
    if random.random() < 0.3:
        people = [" ".join(random.choices(names, k=2)) for _ in range(random.randint(2, 4))]
        year, other_year = map(str, random.sample(range(1950, 2030), 2))
        versions = [
            [*title, " , ".join(people), *details[:3], year],
            [*title, " , ".join(random.sample(people, len(people))), *other_details[:3], year],
            [*title, " , ".join(people), *details[:3], other_year],
        ]
    else:
        maker, code = pick_common(names, random), _code(random)
        shorter = [word for word in title if random.random() < 0.7]
        versions = [
            [maker, *title, code, *details],
            [maker, code, *shorter, *other_details[: random.randrange(12)]],
            [maker, *title, _code(random), *details[: random.randrange(12)]],
        ]
    record, same, different = map(" ".join, versions)
    return record, same, different


def _code(random: Random) -> str:
    runs = [(string.ascii_lowercase, 1, 4), (string.digits, 3, 5), (string.ascii_lowercase, 1, 2)]
    return "".join(
        c for letters, low, high in runs for c in random.choices(letters, k=random.randint(low, high))
    )
