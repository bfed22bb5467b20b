import html
import random
import re

import pytest

from sts_encoder.report.differences import SHOWN_CHARACTERS, mark_differences


def marked(a, b):
    return [re.findall("<mark>(.*?)</mark>", side) for side in mark_differences(a, b)]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("I can pay today", "i can't pay  today!", [["can"], ["can't", "!"]]),
        ("Café open", "cafe\u0301 OPEN", [[], []]),
        ("我的卡在哪里", "我的钱在哪里", [["卡"], ["钱"]]),
        ("a <b>", "a <i>", [["b"], ["i"]]),
    ],
)
def test_only_the_words_that_differ_are_marked(a, b, expected):
    assert marked(a, b) == expected


def test_long_texts_are_shown_where_they_differ():
    opening, ending = (" ".join(f"{letter}{i}" for i in range(5000)) for letter in "ab")
    a, b = f"{opening} Oslo {ending}", f"{opening} Rio de Janeiro {ending}"
    assert marked(a, b) == [["Oslo"], ["Rio de Janeiro"]]
    assert all(len(side) < SHOWN_CHARACTERS + 30 for side in mark_differences(a, b))


@pytest.mark.parametrize("seed", range(20))
def test_marking_never_changes_a_text(seed):
    rng = random.Random(seed)
    texts = ["".join(rng.choices(["a", "b", " ", "<", "&amp;", "猫", "'", "\n"], k=30)) for _ in range(2)]
    assert [html.unescape(re.sub("</?mark>", "", side)) for side in mark_differences(*texts)] == texts
