"""A finished run's folder, opened again."""

from dataclasses import dataclass, fields
from typing import Any, Self

from sts_encoder.errors import InputError
from sts_encoder.io import Location, ReadOptions, Source, open_source
from sts_encoder.pipeline.job import RUN_FILE
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.summary import RUN_FORMAT_VERSION
from sts_encoder.store.locations import PathLike
from sts_encoder.store.manifest import Format

_FORMAT = Format("run", RUN_FILE, RUN_FORMAT_VERSION, "a finished sts dedup", "run sts dedup again")
_FIRST_SETTINGS = {"threshold", "keep", "linkage", "unit", "exact", "guard", "group_by", "only_against"}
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
            raise _FORMAT.absent(location)
        with (location / RUN_FILE).open() as file, _FORMAT.parsed(file.read(), location) as summary:
            run = cls(location, summary)
            run._check()
        return run

    @property
    def settings(self) -> Settings:
        """Those that an earlier release did not have are at their defaults."""
        known = {each.name for each in fields(Settings)}
        stored = {
            name: self.summary["settings"][name] for name in known.intersection(self.summary["settings"])
        }
        return Settings(
            **{name: tuple(each) if isinstance(each, list) else each for name, each in stored.items()}
        )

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
        wanted = {"threshold", "model_fingerprint", "pairs_thinned", "input", *_ROW_COUNTS.values()}
        if not set(self.summary["settings"]) >= _FIRST_SETTINGS:
            raise ValueError("incomplete")
        if any(self.settings.problems()) or not self.text_columns or not wanted <= self.summary.keys():
            raise ValueError("incomplete")
