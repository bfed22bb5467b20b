"""Seeded random histories, against one run and against a brute-force model of a state."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from sts_encoder import Encoder, dedup, state
from sts_encoder.progress import Progress
from tests.state.nights import MODEL, changes_of, clusters_of, forget, night, sentence, table
from tests.texts import word

THRESHOLD = 0.5


def random_text(random):
    """From a few families, so that there are copies, near copies and chains of them."""
    if random.random() < 0.04:
        return random.choice([None, "", " "])
    text = sentence(random.integers(5), *random.choice(8, random.integers(5), replace=False))
    return random.choice([text, text, text, text.upper(), f"{text} 7"])


@pytest.mark.parametrize("seed", range(6))
def test_nights_equal_one_run_over_their_concatenation(folder, seed):
    random = np.random.default_rng(seed)
    ids = random.permutation(300).tolist()
    rows = table({each: random_text(random) for each in ids}, shop=random.integers(2, size=300))
    flags = {"exact": True, "guard": seed % 2 == 0, "group_by": "shop" if seed % 3 == 0 else None}
    whole = dedup(rows, model=MODEL, **flags)
    assert min(whole.summary["reasons"][name] for name in ("keeper", "exact", "near", "empty")) > 0

    cuts = [0, *np.sort(random.integers(300, size=4)), 300]
    nights = [night(folder, rows[start:stop], **flags) for start, stop in itertools.pairwise(cuts)]
    for name in ("kept", "removed"):
        assert pa.concat_tables(getattr(each, name) for each in nights) == getattr(whole, name)
    again = night(folder, rows)
    assert again.summary["state"]["encoded"] == 0
    assert again.clusters.drop_columns("first_run") == whole.clusters


def test_dense_groups_equal_one_run_too(folder):
    template = " ".join(map(word, range(30)))
    rows = table({number: f"{template} {word(100 + number)}" for number in range(4000)})
    flags = {"exact": True, "guard": False, "threshold": 0.86}
    whole = dedup(rows, model=MODEL, **flags)
    assert whole.summary["pairs_thinned"] and whole.kept.num_rows > 2
    nights = [night(folder, part, **flags) for part in (rows[:3], rows[3:])]
    assert pa.concat_tables(each.removed for each in nights) == whole.removed


class Oracle:
    """The rules of docs/nightly.md, row by row. `texts` is in the order in which the ids first came."""

    def __init__(self):
        self.encoder, self.texts, self.cluster = Encoder.load(MODEL), {}, {}

    def revise(self, arrivals, forgotten):
        arrivals = {key: " ".join((text or "").lower().split()) for key, text in arrivals.items()}
        before = self.cluster
        gone = {key for key in arrivals if self.texts.get(key) != arrivals[key]} | forgotten
        self.texts = {key: text for key, text in (self.texts | arrivals).items() if key not in forgotten}
        self.cluster = {key: keeper for key, keeper in before.items() if not {key, keeper} & gone}
        for key in self.texts:
            if key not in self.cluster:
                self.cluster[key] = self._keeper_for(key)
        return {
            (key, old, self.cluster.get(key)) for key, old in before.items() if self.cluster.get(key) != old
        }

    def _keeper_for(self, key):
        text = self.texts[key]
        keepers = [each for each, keeper in self.cluster.items() if each == keeper and self.texts[each]]
        if not text or not keepers:
            return key
        for other, keeper in self.cluster.items():
            if self.texts[other] == text:
                return keeper
        scores = self.encoder.score([text] * len(keepers), [self.texts[each] for each in keepers])
        return keepers[scores.argmax()] if scores.max() >= THRESHOLD else key


@pytest.mark.parametrize("seed", range(4))
def test_any_history_of_edits_and_erasures_follows_the_rules(folder, seed, monkeypatch):
    monkeypatch.setattr("sts_encoder.state.log.PART_BYTES", 2000 if seed % 2 else 1 << 20)
    random, oracle = np.random.default_rng(seed), Oracle()
    for step in range(14):
        some = random.choice(150, 40, replace=False).tolist()
        if step % 5 == 3:
            expected = oracle.revise({}, set(some[:15]) & set(oracle.texts))
            result = forget(folder, *some[:15])
        else:
            is_snapshot = step % 5 == 2
            rows = {
                key: text
                for key, text in oracle.texts.items()
                if random.random() < (0.9 if is_snapshot else 0.2)
            }
            rows |= {key: random_text(random) for key in some}
            # A run takes its blank rows last.
            rows = dict(sorted(rows.items(), key=lambda row: not (row[1] or "").strip()))
            expected = oracle.revise(rows, set(oracle.texts) - set(rows) if is_snapshot else set())
            result = night(folder, rows, guard=False, exact=True, snapshot=is_snapshot)
            assert clusters_of(result) == {key: oracle.cluster[key] for key in rows}
        assert {change[:3] for change in changes_of(result)} == expected
        if step == 9:
            state.compact(folder, Progress())
    assert clusters_of(night(folder, oracle.texts)) == oracle.cluster
