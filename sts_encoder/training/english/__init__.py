"""What the default recipe knows of English: model-written word lists, WordNet, and edits built on them."""

from importlib import resources


def read_text(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def read_lines(name: str) -> list[str]:
    return [line for line in read_text(name).splitlines() if line and not line.startswith("#")]


def read_aliases() -> dict[str, str]:
    entries = (line.split(": ") for line in read_lines("aliases.txt"))
    return {form: words for forms, words in entries for form in forms.split()}
