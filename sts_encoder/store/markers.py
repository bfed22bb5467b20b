"""Tells the folders that we wrote from anyone else's."""

import json
import re
from collections.abc import Callable
from typing import Any

from sts_encoder.store.locations import Location
from sts_encoder.store.manifest import FORMAT_PREFIX

MARKER_NAMES = frozenset({"run.json", "index.json", "model.json", "manifest.json"})
# Stands in a remote folder from the start of an upload until its marker has arrived.
UNFINISHED = "_STS_UNFINISHED"
# Ends the name of a hidden folder or file in which an output is built or set aside.
STAGING_SUFFIX = ".sts-staging"

_LARGEST_MARKER = 16_000_000
_RUN_TABLES = "kept|removed|clusters|groups|pairs|spare_pairs|documents|verdicts|boilerplate|changes"
# What each kind of output holds at its top, beside its marker and the files that this lists.
_WRITTEN = {
    "run.json": rf"({_RUN_TABLES})\.(parquet|FORMAT)|report\.html|(reference-)?rejects\.csv",
    "index.json": r"model|rejects\.csv|"
    r"(layout|vectors|signs|copies|rows|columns|terms|postings)[-\w]*\.(safetensors|f16|bits|i64|arrows|bin|u32)",
    "_table.json": r"\.?part-.*|_rejects\.csv|\.?_SUCCESS(\.crc)?",
}


def is_marker(file: Location) -> bool:
    """Whether the file is a JSON object whose `format` is one of ours."""
    return str(_content(file).get("format")).startswith(FORMAT_PREFIX)


def written_by_us(output: Location, marker: str) -> Callable[[str], bool]:
    """Tells the names in an output folder that a command wrote from those that someone put there since."""
    content = _content(output / marker)
    settings, files = (
        each if isinstance(each := content.get(key), dict) else {} for key in ("settings", "files")
    )
    # A run that was killed has no marker to say its format.
    format = re.escape(str(settings.get("output_format") or "parquet")) if content else "csv|jsonl"
    pattern = re.compile(_WRITTEN.get(marker, "").replace("FORMAT", format))
    # Hadoop's local disk keeps a checksum beside each file.
    return lambda name: (
        name == marker or name in files or bool(pattern.fullmatch(re.sub(r"^\.(.*)\.crc$", r"\1", name)))
    )


def _content(file: Location) -> dict[str, Any]:
    try:
        with file.open() as stream:
            content = json.loads(stream.read(min(stream.size(), _LARGEST_MARKER)))
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


def is_output(folder: Location, names: set[str]) -> bool:
    """Whether a folder that holds `names` is an output of any command, finished or not."""
    return UNFINISHED in names or any(is_marker(folder / name) for name in names & MARKER_NAMES)
