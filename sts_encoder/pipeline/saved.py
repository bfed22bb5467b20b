"""A finished run's folder, opened again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self, cast

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.io import Location, ReadOptions, Source, TextColumns, open_source
from sts_encoder.match.guard import Guard
from sts_encoder.match.overlap import Overlap
from sts_encoder.match.verdicts import Verdicts
from sts_encoder.match.verifier import Verifier
from sts_encoder.pipeline.assemble import BOILERPLATE
from sts_encoder.pipeline.job import RUN_FILE
from sts_encoder.pipeline.sentences import sentence_text
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import RUN_FORMAT_VERSION
from sts_encoder.pipeline.tables import free_name
from sts_encoder.pipeline.verdicts_file import VERDICTS
from sts_encoder.pipeline.verifiers import build_verifier
from sts_encoder.store.locations import PathLike
from sts_encoder.store.manifest import Format

_FORMAT = Format("run", RUN_FILE, RUN_FORMAT_VERSION, "a finished sts dedup", "run sts dedup again")
_FIRST_SETTINGS = {"threshold", "keep", "linkage", "unit", "exact", "guard", "group_by", "only_against"}
_ROW_COUNTS = {"kept": "kept", "removed": "removed", "clusters": "rows", "pairs": "pairs"}


class _Deferred:
    def __init__(self, load: Callable[[], object]) -> None:
        self._load = cache(load)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)


@dataclass(frozen=True)
class SavedRun:
    """`summary` is the content of run.json."""

    location: Location
    summary: dict[str, Any]

    @classmethod
    def open(cls, path: PathLike) -> Self:
        location = Location.of(path)
        if not location.is_folder() or not (location / RUN_FILE).exists():
            raise _FORMAT.absent(location)
        with (location / RUN_FILE).open() as file, _FORMAT.parsed(file.read(), location) as summary:
            run = cls(location, summary)
            run._check()
        return run

    @property
    def settings(self) -> Settings:
        return Settings.from_stored(self.summary["settings"])

    @property
    def text(self) -> TextColumns:
        """Of the rows in `kept` and `removed`."""
        text = TextColumns.from_stored(self.summary["settings"])
        return sentence_text(text) if self.settings.unit == "sentence" else text

    @property
    def id_column(self) -> str | None:
        return "id" if self.settings.unit == "sentence" else self.summary["settings"]["id_column"]

    def our_column(self, name: str) -> str:
        """What a column that the run added is called in `removed`."""
        return free_name(name, self.table("kept").schema.names)

    def model(self, path: PathLike | None = None) -> Encoder | None:
        """The run's model, if it had one. It is loaded when first used, from `path` if it has moved."""
        if self.summary["model_fingerprint"] is None:
            return None
        return cast(Encoder, _Deferred(partial(self._load_model, path)))

    def _load_model(self, path: PathLike | None) -> Encoder:
        fingerprint = self.summary["model_fingerprint"]
        places = [path or self.summary["settings"].get("model")]
        if state := self.summary["settings"].get("state"):
            places.append(f"{state}/model")
        for place in places:
            with suppress(InputError):
                if (encoder := Encoder.find(fingerprint, place)).fingerprint == fingerprint:
                    return encoder
        raise InputError(f"this needs the model that made {self.location}: name it with --model")

    def verifier(self, settings: Settings, encoder: Encoder | None) -> Verifier:
        """A run from before `--match` goes on being judged as it was: by its score and the guard."""
        if encoder is not None and settings.guard and "match" not in self.summary["settings"]:
            return Guard(encoder)
        verifier = build_verifier(settings, encoder)
        if isinstance(verifier, Overlap):
            verifier.restore(self.table(BOILERPLATE).read())
            # A state's keepers stand in for a reference, but rows were found in them, not they in rows.
            if self.summary["settings"].get("state") or self.summary.get("reference_is_state"):
                verifier.against = verifier
        return verifier

    @property
    def verdicts(self) -> Verdicts:
        return Verdicts.restore(self.table(VERDICTS).read()) if self.has_table(VERDICTS) else Verdicts()

    def has_table(self, name: str) -> bool:
        return (self.location / f"{name}.parquet").exists()

    def table(self, name: str) -> Source:
        place = self.location / f"{name}.parquet"
        source = open_source(place, ReadOptions(format="parquet"))
        if name in _ROW_COUNTS and source.num_rows != self.summary[_ROW_COUNTS[name]]:
            raise InputError(f"{place} has not as many rows as {RUN_FILE} says: run sts dedup again")
        return source

    def _check(self) -> None:
        wanted = {"threshold", "model_fingerprint", "pairs_thinned", "input", *_ROW_COUNTS.values()}
        if not set(self.summary["settings"]) >= _FIRST_SETTINGS:
            raise ValueError("incomplete")
        if any(self.settings.problems()) or not self.text.columns or not wanted <= self.summary.keys():
            raise ValueError("incomplete")
