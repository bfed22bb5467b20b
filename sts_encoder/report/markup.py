"""Builds HTML so that every string is text unless it was built here.

Jinja2 would escape as well, but importing it and compiling a page take 45 ms of every run, and it would
leave control codes as they are. The page has few parts to fill in, since its script draws the rows.
"""

import html
import json
import re
from collections.abc import Iterable

# Control codes, marks that reorder text, and surrogates are shown as escapes.
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Html(str):
    """Markup that needs no further escaping."""


Content = str | None | Iterable["Content"]


def tag(selector: str, *content: Content, **attributes: object) -> Html:
    """`tag("p.note", text, data_score=1)`. An attribute that is False or None is left out."""
    name, *classes = selector.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else html.escape(_visible(str(value)))}"'
        for key, value in {"class": " ".join(classes) or None, **attributes}.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>" + ("" if name == "input" else f"{join(content)}</{name}>"))


def join(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(html.escape(_visible(content), quote=False))
    return Html("".join(map(join, content or ())))


def as_json(values: object) -> Html:
    """For a `<script type="application/json">`, which only a `<` can end."""
    return Html(json.dumps(values, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c"))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def percent(part: float, whole: float) -> str:
    """Never rounds a few to 0% or nearly all to 100%."""
    share = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.1 else ">99.9%" if 99.9 < share < 100 else f"{share:.1f}%"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)
