"""Two texts with the words that differ marked."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from difflib import SequenceMatcher

from sts_encoder.report.markup import Html, join, tag

SHOWN_CHARACTERS = 420

_CONTEXT = 80
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Combining marks and joiners stay with the character before them.
_ATTACHED = "\u0300-\u036f\u0900-\u0dff\u064b-\u065f\u200c\u200d\ufe0f\U0001f3fb-\U0001f3ff"
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]|[{_ATTACHED}]|(?<=\w)['’](?=\w))+|\S(?:\u200d\S|[{_ATTACHED}])*")


def mark_differences(a: str, b: str) -> tuple[Html, Html]:
    """Long texts are shown from a little before their first difference."""
    start = _first_shown(a, b)
    shown = [text[start : start + SHOWN_CHARACTERS] for text in (a, b)]
    is_cut = [len(text) > start + SHOWN_CHARACTERS for text in (a, b)]
    words = [list(_WORD.finditer(text)) for text in shown]
    keys = [[unicodedata.normalize("NFC", word[0]).casefold() for word in side] for side in words]
    changes = SequenceMatcher(None, keys[0], keys[1]).get_opcodes()
    if any(is_cut) and len(changes) > 1 and changes[-1][0] != "equal":
        # The two excerpts end at different words, which is no difference between the texts.
        changes.pop()
    spans = [((a0, a1), (b0, b1)) for kind, a0, a1, b0, b1 in changes if kind != "equal"]
    first, second = (
        join(["… " * bool(start), _marked(shown[i], words[i], (span[i] for span in spans)), " …" * is_cut[i]])
        for i in (0, 1)
    )
    return first, second


def _first_shown(a: str, b: str) -> int:
    if max(len(a), len(b)) <= SHOWN_CHARACTERS or a == b:
        return 0
    shared = bisect_left(range(min(len(a), len(b))), True, key=lambda last: not a.startswith(b[: last + 1]))
    if shared < SHOWN_CHARACTERS - 2 * _CONTEXT:
        return 0
    return a.find(" ", shared - _CONTEXT, shared) + 1 or shared - _CONTEXT


def _marked(text: str, words: list[re.Match[str]], spans: Iterable[tuple[int, int]]) -> Html:
    pieces, done = [], 0
    for first, end in spans:
        if first < end:
            start, stop = words[first].start(), words[end - 1].end()
            pieces += [text[done:start], tag("mark", text[start:stop])]
            done = stop
    return join([pieces, text[done:]])
