"""The rows that the page quotes, as the values from which its script draws them."""

import hashlib
import json
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from sts_encoder.match.differences import all_differing_spans
from sts_encoder.match.verifier import Evidence, Span
from sts_encoder.report.content import MAX_CHARACTERS, Group, Pair
from sts_encoder.report.markup import Content, shorten, tag

_EXCERPT = 2000
_PLAIN_EXCERPT = 300
_CONTEXT = 100

Values = dict[str, Any]


def pair_values(pairs: Sequence[Pair]) -> list[Values]:
    marks = all_differing_spans([pair.a.text for pair in pairs], [pair.b.text for pair in pairs])
    values = []
    for pair, (marks_a, marks_b) in zip(pairs, marks, strict=True):
        evidence = pair.evidence or Evidence("")
        values.append(
            {
                "key": _key(pair),
                "score": pair.score,
                "strength": pair.strength,
                "reason": evidence.reason,
                "inReference": pair.in_reference,
                "a": _quote([pair.a.id], pair.a.text, marks_a, evidence.spans_a),
                "b": _quote([pair.b.id], pair.b.text, marks_b, evidence.spans_b),
            }
        )
    return values


def group_values(groups: Sequence[Group]) -> list[Values]:
    near = [(group, member) for group in groups for member in group.members if member.reason != "exact"]
    marks = iter(
        all_differing_spans([group.keeper.text for group, _ in near], [each.text for _, each in near])
    )
    values = []
    for group in groups:
        members = []
        for member in group.members:
            own = [] if member.reason == "exact" else next(marks)[1]
            quote = _quote([member.id, *member.copies], member.text, own)
            members.append(quote if member.reason == "exact" else quote | {"score": round(member.score, 6)})
        values.append(
            {"size": group.size, "keeper": _quote([group.keeper.id], group.keeper.text), "members": members}
        )
    return values


def plain_pairs(pairs: Sequence[Values], count: int) -> Content:
    """For a viewer that runs no scripts, such as a CI server's."""

    def line(quote: Values) -> Content:
        start = _excerpt_start(quote.get("decides") or quote.get("marks") or [])
        text = "… " * bool(start) + shorten(quote["text"][start:], _PLAIN_EXCERPT)
        return tag("span.line", tag("span.text", text, dir="auto"), tag("span.id", quote["ids"][0]))

    return (
        tag("li", tag("span.score", f"{pair['score']:.3f}"), tag("div", line(pair["a"]), line(pair["b"])))
        for pair in islice(pairs, count)
    )


def _quote(ids: list[str], text: str, marks: Sequence[Span] = (), decides: Sequence[Span] = ()) -> Values:
    """`marks` are the words that differ, and `decides` those that gave the verdict."""
    quote: Values = {"ids": ids, "text": text}
    if len(text) > MAX_CHARACTERS:
        start = _excerpt_start(decides or marks)
        end = min(start + _EXCERPT, len(text))
        quote |= {"text": text[start:end], "from": start, "of": len(text)}
        marks, decides = (
            [(max(a, start) - start, min(b, end) - start) for a, b in spans if a < end and b > start]
            for spans in (marks, decides)
        )
    return quote | {name: spans for name, spans in [("marks", marks), ("decides", decides)] if spans}


def _excerpt_start(spans: Sequence[Span]) -> int:
    return max(min(chain.from_iterable(spans), default=0) - _CONTEXT, 0)


def _key(pair: Pair) -> str:
    """What the browser stores a label under, so that it holds for the two texts in any run's page."""
    texts = json.dumps(sorted([pair.a.text, pair.b.text]))
    return hashlib.blake2b(texts.encode(), digest_size=8).hexdigest()
