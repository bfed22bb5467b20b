"""Tells the folders that we wrote from anyone else's."""

import json

from sts_encoder.store.locations import Location
from sts_encoder.store.manifest import FORMAT_PREFIX

MARKER_NAMES = frozenset({"run.json", "index.json", "model.json", "manifest.json"})
# Stands in a remote folder from the start of an upload until its marker has arrived.
UNFINISHED = "_STS_UNFINISHED"
# Ends the name of a hidden folder or file in which an output is built or set aside.
STAGING_SUFFIX = ".sts-staging"

_LARGEST_MARKER = 16_000_000


def is_marker(file: Location) -> bool:
    """Whether the file is a JSON object whose `format` is one of ours."""
    try:
        with file.open() as stream:
            content = json.loads(stream.read(min(stream.size(), _LARGEST_MARKER)))
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(content, dict) and str(content.get("format")).startswith(FORMAT_PREFIX)


def is_output(folder: Location, names: set[str]) -> bool:
    """Whether a folder that holds `names` is an output of any command, finished or not."""
    return UNFINISHED in names or any(is_marker(folder / name) for name in names & MARKER_NAMES)
