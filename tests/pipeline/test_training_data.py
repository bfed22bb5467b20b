"""Runs the commands of docs/training-data.md as they are written."""

import json
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual_takes_a_set_from_raw_to_clean(sts, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/training-data.md").read_text(), re.S)
    commands = "".join(blocks).replace("\\\n", "").splitlines()
    shown = "".join(sts(*shlex.split(command)[1:]).stdout for command in commands)

    def rows(name):
        return {row["id"]: row for row in map(json.loads, (tmp_path / name).read_text().splitlines())}

    pages, raw = rows("4-pages/documents.jsonl"), rows("examples/training/pages.jsonl")
    assert list(pages) == ["news-1", "news-2", "news-3", "forum-2"]
    assert pages["news-1"] == raw["news-1"]
    assert pages["news-3"]["text"] == raw["news-3"]["text"].removesuffix("\n\nSign up for our weekly letter.")
    chats = rows("examples/training/chats.jsonl")
    assert rows("5-chats/kept.jsonl") == {name: chats[name] for name in ("chat-1", "chat-4")}
    assert "reference row q1" in shown
