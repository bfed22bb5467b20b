"""What the default recipe knows of English: model-written word lists, WordNet, and edits built on them."""

from importlib import resources


def read_lines(name: str) -> list[str]:
    text = resources.files(__name__).joinpath(name).read_text(encoding="utf-8")
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def read_aliases() -> dict[str, str]:
    entries = (line.split(": ") for line in read_lines("aliases.txt"))
    return {form: words for forms, words in entries for form in forms.split()}
