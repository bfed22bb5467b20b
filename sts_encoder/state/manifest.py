"""manifest.json: the one file whose replacement commits a state. It names and checks all the others."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from sts_encoder.errors import InputError
from sts_encoder.match.guard import GUARD_VERSION
from sts_encoder.text.normalise import NORMALISER_VERSION

FORMAT = "sts-encoder/state"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"
MODEL = "model"
DATA_FILE = re.compile(r"(rows|keepers|cells|changes|fingerprints)-\d+-\d+\.arrow")

_MODEL_FILE = re.compile(rf"{MODEL}/[^/]+")


@dataclass(frozen=True)
class Rules:
    """The flags of the first run, which hold for all later ones. The defaults are what version 1 implies.

    `options` holds further settings by flag name. `group_keys` is the version of the --group-by hashes.
    """

    threshold: float
    keep: str
    exact: bool
    guard: bool
    group_by: list[str]
    text_column: list[str]
    id_column: str
    match: str = "wording"
    options: dict[str, Any] = field(default_factory=dict)
    group_keys: int = 1


@dataclass(frozen=True)
class Fit:
    """How the cells fitted the keepers when they were trained, and how they have served since.

    `found` counts sampled true pairs by the number of probes that first found them, "0" standing for none.
    """

    keepers: int = 0
    crowding: float = 0.0
    found: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    """`generation` counts commits and `serials` the rows ever added. `runs[n - 1]` describes run n.

    `request` identifies the input whose cluster changes are stored, so that a repeat can list them again.
    `files` holds each file's size and XXH3 digest. Parts are listed oldest first.
    `first_version` is the format version that the state was begun in, which no later commit changes.
    """

    rules: Rules
    model_fingerprint: str
    normaliser_version: int = NORMALISER_VERSION
    guard_version: int = GUARD_VERSION
    first_version: int = FORMAT_VERSION
    generation: int = 0
    serials: int = 0
    request: str | None = None
    fit: Fit = field(default_factory=Fit)
    runs: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, dict[str, Any]] = field(default_factory=dict)

    def names(self, kind: str) -> list[str]:
        return [name for name in self.files if name.startswith(kind)]

    def to_json(self) -> str:
        content = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        return json.dumps(content | {"checksum": _digest(content)}, indent=1) + "\n"

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        try:
            content = json.loads(path.read_bytes())
            if content["format"] != FORMAT:
                raise InputError(f"{folder} is not a state, but another kind of folder: name another")
            _check_version(path, "format", content["format_version"], FORMAT_VERSION)
            if content.pop("checksum") != _digest(content):
                raise damaged(path, "its checksum differs, so it was altered")
            content.setdefault("first_version", content["format_version"])
            del content["format"], content["format_version"]
            manifest = cls(**content | {"rules": Rules(**content["rules"]), "fit": Fit(**content["fit"])})
            _check_version(path, "normaliser", manifest.normaliser_version, NORMALISER_VERSION)
            _check_version(path, "guard", manifest.guard_version, GUARD_VERSION)
            if not all(DATA_FILE.fullmatch(name) or _MODEL_FILE.fullmatch(name) for name in manifest.files):
                raise damaged(path, "it names a file that no state has")
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError):
            raise damaged(path, "it cannot be read as a state's manifest") from None
        return manifest


def damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged: {cause}; restore the whole state from a backup, or start a new one by running "
        "the whole corpus into an empty --state folder"
    )


def _check_version(path: Path, what: str, stored: int, newest: int) -> None:
    if stored > newest:
        raise InputError(
            f"{path} has {what} version {stored}, and this release knows none newer than {newest}: "
            "upgrade sts-encoder"
        )


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
