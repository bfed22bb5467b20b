import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest

from sts_encoder import Encoder
from sts_encoder.match.verifier import TextPairs
from sts_encoder.match.wording.rules import RULES
from sts_encoder.match.wording.verifier import Wording

HERE = Path(__file__).parent
OPENING = "You work at a help desk with 3 lines. Be brief, and never guess. Anna is your manager.\nUser: "
CLOSING = "\n> We have 5 shops from Leeds to York. Do not reply to this address. Thanks!"


def read(name):
    lines = (HERE / name).read_text("utf-8").splitlines()
    return [line.replace("\\n", "\n").split(" | ") for line in lines if not line.startswith("#")]


HARMLESS, APART = read("wording_harmless.txt"), read("wording_apart.txt")
# Each is harmless wherever it applies.
FURTHER_EDITS = [
    lambda text: re.sub(r"(?<=\w\w)-(?=\w\w)", " ", text),
    lambda text: text.removesuffix("."),
    lambda text: text.replace(",", ""),
    lambda text: text.replace(" the ", " teh ", 1),
    lambda text: text.replace(" the ", " ", 1),
    lambda text: text.replace(" is not ", " isn't "),
    lambda text: "Good morning. " + text,
    lambda text: "Hey, " + text,
    lambda text: text + " Thanks!",
    lambda text: text.replace(" ", "  "),
]


@pytest.fixture(scope="module")
def wording(encoder):
    return Wording(encoder, encoder.threshold)


def edits(wording, pairs):
    return wording.edits(TextPairs.of(*zip(*pairs, strict=True))).to_pylist()


def framed(pair):
    return [OPENING + text + CLOSING for text in pair]


@pytest.mark.parametrize("case", HARMLESS, ids=lambda case: case[2])
def test_a_rule_excuses_its_edit_both_ways_and_in_a_frame(wording, case):
    rule, *pair = case
    assert edits(wording, [pair, pair[::-1], framed(pair)]) == [rule.split()] * 3


def test_a_prompts_quotes_leave_a_move_within_a_sentence_harmless(wording):
    moved = [pair for rule, *pair in HARMLESS if rule == "order" and ". " not in pair[0]]
    pairs = [[f'Translate "{text}" for me.' for text in pair] for pair in moved]
    assert edits(wording, pairs) == [["order"]] * len(pairs)


def test_every_rule_has_its_cases():
    assert {case[0] for case in HARMLESS} >= set(RULES)


@pytest.mark.parametrize("pair", APART, ids=lambda pair: pair[1])
def test_any_other_edit_keeps_a_pair_apart(wording, pair):
    assert edits(wording, [pair, pair[::-1], framed(pair)]) == [None] * 3


def test_a_harmless_edit_never_hides_another(wording):
    everyday = (HERE.parents[1] / "benchmarks" / "cases" / "everyday-dev.tsv").read_text().splitlines()
    pairs, draw = [], random.Random(0)
    for a, b in APART + [line.split("\t")[1:3] for line in everyday[1:98]]:
        for _ in range(20):
            texts = [a, b]
            for edit in draw.sample(FURTHER_EDITS, draw.randrange(1, 4)):
                side = draw.randrange(2)
                texts[side] = edit(texts[side])
            _, *harmless = draw.choice(HARMLESS)
            pairs += [texts, [f"{x}\n{y}" for x, y in zip(harmless, (a, b), strict=True)]] * (len(a) > 12)
    assert not {tuple(pair) for pair, rules in zip(pairs, edits(wording, pairs), strict=True) if rules}


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        ("Ask Joan to sign it.", "Ask John to sign it.", 'Another name: "Joan" against "John".'),
        ("Hi, I can see it.", "I can't see it.", 'A negation differs: "can" against "can\'t".'),
        (
            "A nurse is needed.",
            "A senior nurse is needed.",
            'Words in one text only: "senior" against nothing.',
        ),
        ("What is 17 - 5?", "What is 17 / 5?", 'Another operator or sign: "-" against "/".'),
        ("Buy four éclairs.", "Buy 5 éclairs.", 'Another number: "four" against "5".'),
        ("Run ls -R first.", "Run ls -r first.", 'Another case, where case matters: "R" against "r".'),
        ("It is here.", "It's here.", 'A rule excuses each difference, such as "is" against "\'s".'),
    ],
)
def test_the_deciding_edit_is_named_and_placed(wording, a, b, reason):
    a, b = framed((a, b))
    evidence = wording.explain(a, b, 1)
    assert evidence.reason == reason
    shown = [
        text[slice(*span)] for text, own in [(a, evidence.spans_a), (b, evidence.spans_b)] for span in own
    ]
    assert shown == reason.split('"')[1::2]


def test_the_strength_is_the_score_or_nothing(wording):
    pairs = TextPairs.of(["I need 4 chairs", "I need chairs"], ["I need four chairs", "I need stools"], 0.8)
    assert wording.verify(pairs).tolist() == [np.float32(0.8), 0]
    assert len(wording.verify(TextPairs.of([], []))) == 0
    assert wording.explain("Same  text", "Same text", 1) is None


@pytest.mark.parametrize("stop", [".", ""])
def test_one_word_decides_in_a_very_long_text(wording, stop):
    page = f"the committee met again and agreed that the minutes were fair{stop} " * 3000
    text, slips = page * 3, (page * 3).replace("committee", "comittee")
    changed = page.replace("committee", "comittee", 1) + page.replace("fair", "wrong", 1) + page
    assert edits(wording, [(text, slips), (text, changed)]) == [["typo"], None]
    assert [changed[start:end] for start, end in wording.explain(text, changed, 1).spans_b] == ["wrong"]


def test_the_multilingual_model_has_lists_of_its_own(wording):
    same = [
        ("Wo ist mein Paket?", "Hallo, wo ist mein Paket? Danke"),
        ("Ich brauche zwölf Stühle.", "Ich brauche 12 Stühle."),
        ("Tenho vinte e dois anos.", "Tenho 22 anos."),
        ("Ich habe die Rechnung nicht bekommen.", "Ich habe die Rechnung nicht bekommmen."),
        ("请问，我的包裹在哪里？", "我的包裹在哪里"),
    ]
    other = [("Das ist schon gut.", "Das ist schön gut."), ("Tenho vinte e dois anos.", "Tenho 23 anos.")]
    multilingual = Wording(Encoder.load("multilingual"), 0.7)
    assert all(edits(multilingual, same))
    assert not any(edits(multilingual, other) + edits(wording, same + other))


def test_it_pickles_without_its_tables(wording):
    assert len(pickled := pickle.dumps(wording)) < 2000
    assert edits(pickle.loads(pickled), [HARMLESS[0][1:]]) == [HARMLESS[0][:1]]


def test_any_jumble_gets_the_same_verdict_both_ways_and_an_explanation(wording):
    draw = random.Random(0)
    pieces = (
        "dear|thanks|Anna|not|by|is|the|a|of|and|to|cat|cats|sent|x|3|two|$|(|)|[|+|-|=|.|,|:|?|'|\"|'s|<|>"
    )
    pieces = [
        *pieces.split("|"),
        *"字。éßﬃ😀@_\0\u0301\u00ad\n\x1c\x1e\x1f",
        "x" * 50,
        "from",
        "today",
        "off",
    ]
    pairs = []
    for size in [*range(40)] * 30 + [300, 700, 2000] * 10:
        a = [piece + " " * draw.randrange(2) for piece in draw.choices(pieces, k=size)]
        b = list(a)
        for _ in range(draw.randrange(4) * (1 + size // 20)):
            at, other = draw.randrange(len(b) + 1), draw.randrange(len(a) + 1)
            b[at : at + draw.randrange(3)] = a[other : other + draw.randrange(3)]
        pairs.append(("".join(a), "".join(b)))
    found = edits(wording, pairs)
    assert edits(wording, [pair[::-1] for pair in pairs]) == found
    explained = wording.explain_all(TextPairs.of(*zip(*pairs, strict=True)))
    for (a, _), rules, evidence in zip(pairs, found, explained, strict=True):
        is_excused = evidence is None or evidence.reason.startswith(
            ("A rule excuses", "Their numbers, codes")
        )
        assert (rules is not None) == is_excused
        assert evidence is None or all(0 <= start < end <= len(a) for start, end in evidence.spans_a)
