import json
import os
import re

import click
import pytest

from sts_encoder.cli.commands.score import command
from sts_encoder.errors import InputError


def score(*arguments):
    command.main(list(map(str, arguments)), standalone_mode=False)


def test_two_texts_print_one_number(encoder, capsys):
    score("Close my account", "What is the weather like?")
    expected = encoder.score(["Close my account"], ["What is the weather like?"])[0]
    assert float(capsys.readouterr().out) == pytest.approx(expected, abs=1e-6)


def test_two_texts_load_no_heavy_library(sts):
    imports = sts("score", "a", "b", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "numpy" in imports
    assert not re.findall(r"\| +(?:pandas\.|torch|faiss|sts_encoder\.corpus)", imports)


def test_pairs_keep_their_order_and_columns(encoder, tmp_path):
    (tmp_path / "pairs.csv").write_text("Pairs\nA;B;note\nhi;HI;007\na cat;the tax office;NA\n")
    score("--input", tmp_path / "pairs.csv", "--output", tmp_path / "out.jsonl")
    unrelated = pytest.approx(encoder.score(["a cat"], ["the tax office"])[0])
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == [
        {"A": "hi", "B": "HI", "note": "007", "similarity": 1.0},
        {"A": "a cat", "B": "the tax office", "note": "NA", "similarity": unrelated},
    ]


def test_other_columns_are_named_by_flag(tmp_path):
    (tmp_path / "pairs.csv").write_text("q1,q2\n=x,=x\n")
    arguments = ["--input", tmp_path / "pairs.csv", "--output", tmp_path / "out.csv"]
    with pytest.raises(InputError, match="'q1', 'q2' with --a-column"):
        score(*arguments)
    score(*arguments, "--a-column", "q1", "--b-column", "q2")
    assert (tmp_path / "out.csv").read_text() == "q1,q2,similarity\n'=x,'=x,1\n"


@pytest.mark.parametrize(
    "arguments", [[], ["one"], ["a", "b", "c"], ["--input", "x"], ["a", "b", "--input", "x"]]
)
def test_any_other_usage_is_refused(arguments):
    with pytest.raises(click.UsageError, match="either two texts"):
        score(*arguments)
