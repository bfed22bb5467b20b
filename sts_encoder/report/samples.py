"""The parts of the report that quote the corpus."""

import math
from collections.abc import Sequence

from sts_encoder.report.content import MAX_GROUPS, MAX_MEMBERS, MAX_PAIRS, Group, Pair, Row
from sts_encoder.report.differences import SHOWN_CHARACTERS, mark_differences
from sts_encoder.report.markup import Content, Html, counted, join, shorten, tag

_ID_CHARACTERS = 40
_OPEN_GROUPS = 2


def pair_list(name: str, pairs: Sequence[Pair], when_empty: str) -> Html:
    items = map(_pair, pairs[:MAX_PAIRS])
    return _paged(name, tag("ol.pairs", items), when_empty, is_empty=not pairs)


def group_list(groups: Sequence[Group]) -> Html:
    items = (_group(group, rank < _OPEN_GROUPS) for rank, group in enumerate(groups[:MAX_GROUPS]))
    return _paged("groups", tag("ol.groups", items), "No row has a duplicate.", is_empty=not groups)


def _paged(name: str, items: Html, when_empty: str, *, is_empty: bool) -> Html:
    more = tag("button", "Show more", type="button", hidden=True)
    return tag("div", items, tag("p.none", when_empty, hidden=not is_empty), more, id=name)


def _pair(pair: Pair) -> Html:
    first, second = mark_differences(pair.a.text or "", pair.b.text or "")
    lines = [_line(first, pair.a.id), _line(second, pair.b.id)]
    return tag("li", _score(pair.score), tag("div", lines), data_score=repr(float(pair.score)))


def _group(group: Group, is_open: bool) -> Html:
    members = group.members[:MAX_MEMBERS]
    rows = [
        tag(
            "li",
            tag("span.score", "exact") if member.reason == "exact" else _score(member.score),
            _line(mark_differences(group.keeper.text or "", member.text or "")[1], member.id),
        )
        for member in members
    ]
    hidden = group.size - 1 - len(members)
    rest = tag("p.none", f"and {counted(hidden, 'more row')}") if hidden > 0 else None
    summary = tag("summary", tag("span.size", counted(group.size, "row")), _keeper(group.keeper))
    return tag("li", tag("details", summary, tag("ol.members", rows), rest, open=is_open))


def _keeper(row: Row) -> Html:
    return _line(shorten(row.text or "", SHOWN_CHARACTERS), row.id, "kept")


def _line(text: Content, id: object, verdict: str = "") -> Html:
    label = join([tag("span.verdict", verdict + " ") if verdict else None, shorten(str(id), _ID_CHARACTERS)])
    return tag("span.line", tag("span.text", text, dir="auto"), tag("span.id", label))


def _score(score: float) -> Html:
    # Rounding up would show a pair just below the threshold as meeting it.
    return tag("span.score", f"{math.floor(score * 1000) / 1000:.3f}")
