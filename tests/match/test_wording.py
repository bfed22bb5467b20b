import pickle
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from sts_encoder import Encoder
from sts_encoder.match.verifier import TextPairs
from sts_encoder.match.wording import Wording

CASES = Path(__file__).parents[2] / "benchmarks" / "cases"
OPENING = "You work at a help desk with 3 lines. Be brief, and never guess. Anna is your manager.\nUser: "
CLOSING = "\n> We have 5 shops from Leeds to York. Do not reply to this address. Thanks!"

DISTINCT = [
    ("Ask Joan to sign it.", "Ask John to sign it.", "Joan", "John"),
    ("Dear Will, it is ready.", "Dear Hope, it is ready.", "Will", "Hope"),
    ("Dear customer, it is ready.", "Dear Anna Lee, it is ready.", "", "Anna"),
    ("We left it with Anna Baker.", "We left it with Anna Cook.", "Baker", "Cook"),
    ("Write to sam@example.org today.", "Write to sem@example.org today.", "sam", "sem"),
    ("The fair is held in York.", "The fair is held in New York.", "", "New"),
    ("How many pears are left?", "How many plums are left?", "pears", "plums"),
    ("Where can I get a piano?", "Where can I sell a piano?", "get", "sell"),
    ("I want a refund for it.", "I have a refund for it.", "want", "have"),
    ("Turn the water on at night.", "Turn the water off at night.", "on", "off"),
    ("The upload failed again.", "The download failed again.", "upload", "download"),
    ("It is safe to swim here.", "It is unsafe to swim here.", "", "unsafe"),
    ("I can see the file.", "I can't see the file.", "", "can't"),
    ("I did not pay, but I did order.", "I did pay, but I did not order.", "not", "not"),
    ("I owe you a drink.", "You owe me a drink.", "I owe you", "You owe me"),
    ("The dog chased the cat.", "The dog was chased by the cat.", "", "by"),
    ("A red car by a tent.", "A car by a red tent.", "red car by", "car by a red"),
    ("If it rains, we stay in.", "If we stay in, it rains.", "it rains, we stay in", "we stay in, it rains"),
    ("Hello!", "Thank you!", "Hello", "Thank"),
    ("Call getUserName first.", "Call setUserName first.", "getUserName", "setUserName"),
    ("What is 17 - 5?", "What is 17 / 5?", "-", "/"),
    ("Find a - b first.", "Find b - a first.", "a - b", "b - a"),
    ("Is n < limit true?", "Is n <= limit true?", "", "="),
    ("What is (3 + 4) * 5?", "What is 3 + (4 * 5)?", "(", "("),
    ("I have 3 cats. It rains. You have 5 dogs.", "I have 5 cats. It rains. You have 3 dogs.", "3", "5"),
    ("Cancel my plan.", "Cancel my plan. Delete my data too.", "", "Delete my data"),
    ("我想修改我的收货地址。", "我想删除我的收货地址。", "修改", "删除"),
]
SAME = [
    ("I have not received the charger.", "I haven't recieved the charger."),
    ("We moved to Massachusetts in May.", "We moved to Massachusets in May."),
    ("Why has my top-up not gone through?", "Why has my top up not gone through?"),
    ("The colour chart is in the post.", "The color chart is in the post."),
    ("Is the trail open again?", "Good morning! Is the trail open again? Thanks, Maria"),
    ("The minutes are in the shared folder.", "Hi Sam, the minutes are in the shared folder."),
    ("We need four more chairs.", "We need 4 more chairs."),
    ("Mice have chewed the cable.", "The cable has been chewed by mice."),
    ("She was born in Cork in 1961.", "She was born in 1961 in Cork."),
    ("I need flour and sugar for the cake.", "I need sugar and flour for the cake."),
    ("The sink is blocked. The tap is dripping too.", "The tap is dripping too. The sink is blocked."),
    ("I need to buy a new charger.", "I need to purchase a new charger."),
    ("I am unable to verify my identity.", "I am not able to verify my identity."),
]


@pytest.fixture(scope="module")
def wording():
    encoder = Encoder.load()
    return Wording(encoder, encoder.threshold)


def strengths(wording, pairs, scores=None):
    a, b = zip(*(pair[:2] for pair in pairs), strict=True)
    rows = np.arange(len(a))
    scores = wording.encoder.score(a, b) if scores is None else np.full(len(a), scores, np.float32)
    return wording.verify(TextPairs(pa.array(a + b, pa.large_string()), rows, rows + len(a), scores))


def framed(pair):
    return [OPENING + text + CLOSING for text in pair[:2]]


def everyday():
    return [line.split("\t")[1:3] for line in (CASES / "everyday-dev.tsv").read_text().splitlines()[1:]]


@pytest.mark.parametrize("pair", DISTINCT, ids=lambda pair: pair[1])
def test_a_difference_refuses_the_pair_and_is_named(wording, pair):
    texts = framed(pair)
    assert strengths(wording, [texts], scores=1)[0] < wording.limit
    evidence = wording.explain(*texts, 1)
    for text, spans, words in zip(texts, (evidence.spans_a, evidence.spans_b), pair[2:], strict=True):
        assert " ".join(text[start:end] for start, end in spans) == words
        assert words in evidence.reason
        assert all(len(OPENING) <= start and end <= len(text) - len(CLOSING) for start, end in spans)


@pytest.mark.parametrize("pair", SAME, ids=lambda pair: pair[1])
def test_a_light_rewrite_passes_bare_and_in_a_frame(wording, pair):
    assert (strengths(wording, [pair, framed(pair)]) >= wording.limit).all()


def test_a_frame_lets_no_near_miss_through(wording):
    pairs = everyday()[:97]
    bare, inside = strengths(wording, pairs), strengths(wording, list(map(framed, pairs)))
    assert np.array_equal(bare >= wording.limit, inside >= wording.limit)


def test_a_strength_depends_on_the_normal_forms_alone(wording):
    pairs = [*everyday(), *map(framed, everyday())]
    lenient = Wording(wording.encoder, 0.01)
    expected = strengths(lenient, pairs)
    assert np.array_equal(strengths(lenient, [(b, a) for a, b in pairs]), expected)
    assert np.array_equal(
        strengths(lenient, [(a.upper(), b.replace(" ", " \n")) for a, b in pairs]), expected
    )
    assert [strengths(lenient, [pair])[0] for pair in pairs[::7]] == expected[::7].tolist()
    strict, passing = strengths(wording, pairs), expected >= wording.limit
    assert np.array_equal(strict[passing], expected[passing])
    assert (strict[~passing] < wording.limit).all()


def test_a_low_threshold_admits_a_paraphrase_but_no_other_name(wording):
    pairs = [("Someone stole my card", "My card has been taken"), ("Call Anna now", "Call Maria now")]
    paraphrase, other_name = strengths(Wording(wording.encoder, 0.4), pairs)
    assert 0.4 <= paraphrase < wording.limit
    assert other_name == 0


@pytest.mark.parametrize("stop", [".", ""])
def test_one_word_decides_in_a_very_long_text(wording, stop):
    page = f"the committee met again and agreed that the minutes were fair{stop} " * 3000
    text, slip = page + page + page, page.replace("committee", "comittee", 1) + page + page[:-1] + "!"
    changed = page.replace("committee", "comittee", 1) + page.replace("fair", "wrong", 1) + page
    same, other = strengths(wording, [(text, slip), (text, changed)], scores=1)
    assert other < wording.limit <= same
    assert [changed[start:end] for start, end in wording.explain(text, changed, 1).spans_b] == ["wrong"]


def test_a_pair_with_more_places_than_there_is_room_for(wording):
    text = " ".join(f"Item {number} was received. Good." for number in range(3000))
    assert strengths(wording, [(text, text.replace("received", "recieved"))], scores=0.9) == np.float32(0.9)


def test_a_model_without_a_lexicon(wording, monkeypatch):
    monkeypatch.setattr(Encoder, "vocabulary", None)
    plain = Wording(wording.encoder, wording.limit)
    same, other = strengths(plain, [framed(SAME[-2]), framed(DISTINCT[6])])
    assert other < plain.limit <= same


def test_equal_texts_and_no_pairs(wording):
    assert wording.explain("Same  text", "same text", 1) is None
    assert strengths(wording, [("", ""), ("Same  text", "same text")], scores=1).tolist() == [1, 1]
    none = np.zeros(0, np.int64)
    assert len(wording.verify(TextPairs(pa.array([], pa.large_string()), none, none, none))) == 0


def test_it_pickles_without_its_tables(wording):
    expected = strengths(wording, SAME)
    assert len(pickle.dumps(wording)) < 2000
    assert np.array_equal(strengths(pickle.loads(pickle.dumps(wording)), SAME), expected)


def test_any_jumble_gets_a_symmetric_strength_and_an_explanation(wording):
    draw = random.Random(0)
    pieces = (
        "dear|good|anna|mr|not|by|is|the|to|cat|cats|x|3|(|)|+|-|=|.|,|:|?|'|'s|<|>|</|字|。|é|ß|😀|@|_| | | "
    )
    pieces = [*pieces.split("|"), "x" * 50, "\0", "\u0301", "unsafe", "safe", "morning", "gm", "or"]
    pairs = []
    for size in [*range(40)] * 30 + [300, 700, 2000] * 10:
        a = [piece + " " * draw.randrange(2) for piece in draw.choices(pieces, k=size)]
        b = list(a)
        for _ in range(draw.randrange(4) * (1 + size // 20)):
            at, other = draw.randrange(len(b) + 1), draw.randrange(len(a) + 1)
            b[at : at + draw.randrange(3)] = a[other : other + draw.randrange(3)]
        pairs.append(("".join(a), "".join(b)))
    lenient = Wording(wording.encoder, 0.01)
    values = strengths(lenient, pairs)
    assert np.array_equal(strengths(lenient, [(b, a) for a, b in pairs]), values)
    for (a, b), value in list(zip(pairs, values, strict=True))[::4]:
        if evidence := lenient.explain(a, b, 1):
            assert all(0 <= start < end <= len(a) for start, end in evidence.spans_a)
        else:
            assert value > 0
