"""manifest.json: the one file whose replacement commits a state. It names and checks all the others."""

import json
import re
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from sts_encoder.errors import InputError
from sts_encoder.match.guard.keys import GUARD_VERSION
from sts_encoder.store.ledger import Kind
from sts_encoder.store.locks import LOCK, WAY_OUT
from sts_encoder.store.manifest import Format, check_version, fields_of
from sts_encoder.store.markers import UNFINISHED
from sts_encoder.text.normalise import NORMALISER_VERSION

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
MODEL = "model"
# On S3 the names end in a mark of the run that wrote them.
DATA_FILE = re.compile(r"[a-z]+-(\d+)-\d+(-[0-9a-f]+)?\.arrow")
MODEL_FOLDER = re.compile(rf"{MODEL}(?:-(\d+)-[0-9a-f]+)?")
FORMAT = Format(
    "state",
    MANIFEST,
    FORMAT_VERSION,
    maker="sts dedup --state",
    remedy="restore the whole state from a backup, or start a new one by running the whole corpus into an "
    "empty --state folder",
    canonical=partial(json.dumps, separators=(",", ":")),
)
damaged = FORMAT.damaged

_MODEL_FILE = re.compile(rf"{MODEL_FOLDER.pattern}/[^/]+")


@dataclass(frozen=True)
class Rules:
    """The flags of the first run, which hold for all later ones.

    `options` holds further settings by flag name.
    """

    threshold: float | None
    keep: str
    exact: bool
    guard: bool
    group_by: list[str]
    text_column: list[str]
    id_column: str
    match: str
    options: dict[str, Any]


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
    While they are `undelivered`, no output is known to hold them, and any next run lists them.
    `files` holds each file's size and XXH3 digest. Parts are listed oldest first.
    `first_version` is the format version that the state was begun in, which no later commit changes.
    `stored_version` is the one that this manifest was read in.
    """

    rules: Rules
    model_fingerprint: str
    normaliser_version: int = NORMALISER_VERSION
    guard_version: int = GUARD_VERSION
    first_version: int = FORMAT_VERSION
    stored_version: int = field(default=FORMAT_VERSION, compare=False)
    generation: int = 0
    serials: int = 0
    request: str | None = None
    undelivered: bool = False
    fit: Fit = field(default_factory=Fit)
    runs: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, dict[str, Any]] = field(default_factory=dict)

    def names(self, kind: str) -> list[str]:
        return [name for name in self.files if name.startswith(kind)]

    def to_bytes(self) -> bytes:
        return FORMAT.dump({name: each for name, each in asdict(self).items() if name != "stored_version"})

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.parse(FORMAT.load(folder), folder)

    @classmethod
    def parse(cls, stored: bytes, folder: object) -> Self:
        place = f"{folder}/{MANIFEST}"
        with FORMAT.parsed(stored, folder) as content:
            parts: dict[str, Any] = {"rules": Rules(**content["rules"]), "fit": Fit(**content["fit"])}
            parts["stored_version"] = content.get("stored_version", FORMAT_VERSION)
            manifest = cls(**fields_of(content) | parts)
            check_version(place, "normaliser", manifest.normaliser_version, NORMALISER_VERSION)
            check_version(place, "guard", manifest.guard_version, GUARD_VERSION)
            if not all(DATA_FILE.fullmatch(name) or _MODEL_FILE.fullmatch(name) for name in manifest.files):
                raise damaged(place, "it names a file that no state has")
        return manifest


def _contents(stored: bytes, place: object) -> tuple[int, list[str]]:
    manifest = Manifest.parse(stored, place)
    return manifest.generation, list(manifest.files)


def _generation_of(name: str) -> int | None:
    found = DATA_FILE.fullmatch(name) or MODEL_FOLDER.fullmatch(name)
    return int(found[1] or 0) if found else None


KIND = Kind(FORMAT, _contents, _generation_of, f"{WAY_OUT} on a store that has them")


def check_names(folder: object, names: set[str], create: bool) -> None:
    """Refuses a folder that holds these names, unless it is a state or one may be begun in it."""
    names = names - {LOCK, "lost+found"}
    if MANIFEST in names:
        return
    if UNFINISHED not in names and any(map(DATA_FILE.fullmatch, names)):
        raise damaged(f"{folder}/{MANIFEST}", "it is missing")
    if not create:
        raise InputError(f"there is no state in {folder}: name a folder that sts dedup --state wrote")
    if names and UNFINISHED not in names:
        raise InputError(f"{folder} holds other files and no state: name a new or empty folder as --state")
