"""A finished run's folder, opened again."""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

from sts_encoder.errors import InputError
from sts_encoder.io import Location, ReadOptions, Source, open_source
from sts_encoder.io.locations import PathLike
from sts_encoder.pipeline.job import RUN_FILE
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import RUN_FORMAT, RUN_FORMAT_VERSION

_ROW_COUNTS = {"kept": "kept", "removed": "removed", "clusters": "rows", "pairs": "pairs"}


@dataclass(frozen=True)
class SavedRun:
    """`summary` is the content of run.json."""

    location: Location
    summary: dict[str, Any]

    @classmethod
    def open(cls, path: PathLike) -> Self:
        location = Location.of(path)
        if not location.is_folder() or not (location / RUN_FILE).exists():
            raise InputError(
                f"{location} holds no {RUN_FILE}: name the output folder of a finished sts dedup"
            )
        try:
            with (location / RUN_FILE).open() as file:
                run = cls(location, json.loads(file.read()))
            run._check()
        except InputError:
            raise
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{location / RUN_FILE} is damaged: run sts dedup again") from None
        return run

    @property
    def settings(self) -> Settings:
        stored = {each.name: self.summary["settings"][each.name] for each in fields(Settings)}
        stored["group_by"] = tuple(stored["group_by"])
        return Settings(**stored)

    @property
    def text_columns(self) -> list[str]:
        """As they are named in `kept` and `removed`."""
        return ["text"] if self.settings.unit == "sentence" else self.summary["settings"]["text_column"]

    @property
    def id_column(self) -> str | None:
        return "id" if self.settings.unit == "sentence" else self.summary["settings"]["id_column"]

    def table(self, name: str) -> Source:
        place = self.location / f"{name}.parquet"
        source = open_source(place, ReadOptions(format="parquet"))
        if source.num_rows != self.summary[_ROW_COUNTS[name]]:
            raise InputError(f"{place} has not as many rows as {RUN_FILE} says: run sts dedup again")
        return source

    def _check(self) -> None:
        if self.summary["format"] != RUN_FORMAT:
            raise ValueError("another kind of file")
        if self.summary["format_version"] != RUN_FORMAT_VERSION:
            raise InputError(
                f"{self.location} has format version {self.summary['format_version']}, and this release "
                f"reads {RUN_FORMAT_VERSION}: upgrade sts-encoder"
            )
        wanted = {"threshold", "model_fingerprint", "pairs_thinned", "input", *_ROW_COUNTS.values()}
        if any(self.settings.problems()) or not self.text_columns or not wanted <= self.summary.keys():
            raise ValueError("incomplete")
