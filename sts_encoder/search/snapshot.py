"""An index as one commit left it. Its files are mapped, so a later commit does not disturb it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from sts_encoder.encoder import Encoder
from sts_encoder.errors import InputError
from sts_encoder.neighbours import Pairs
from sts_encoder.search.files import MODEL, Manifest, damaged
from sts_encoder.search.segment import KEPT, Segment, Selection


class Snapshot:
    """A row's position counts through the segments. `schema` has the widest types of them all."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.encoder = Encoder.load(folder / MODEL)
        if self.encoder.fingerprint != manifest.model_fingerprint:
            raise damaged(folder / MODEL, "it is not the model that made the index")
        self.segments = [Segment(folder, entry, self.encoder.dimensions) for entry in manifest.segments]
        self.schema = pa.unify_schemas([each.schema for each in self.segments], promote_options="permissive")
        self.kept = [KEPT + name for name in manifest.keep_columns]
        self._starts = np.cumsum([0, *(entry.rows for entry in manifest.segments)])

    @classmethod
    def open(cls, folder: Path) -> Self:
        while True:
            manifest = Manifest.read(folder)
            try:
                return cls(folder, manifest)
            except (InputError, FileNotFoundError):
                # A writer may have committed meanwhile, and erased the files of our manifest.
                if Manifest.read(folder) == manifest:
                    raise

    def check_model(self, model: object, encoder: Encoder, place: object) -> None:
        if encoder.fingerprint != self.encoder.fingerprint:
            raise InputError(
                f"{place} was made by model {self.encoder.fingerprint}, and {model} is "
                f"{encoder.fingerprint}: leave out --model, or run `sts index` again with it"
            )

    def nearest(
        self, queries: np.ndarray, k: int, min_score: float, exact: bool, among: Sequence[Selection] | None
    ) -> Pairs:
        found = []
        for number, segment in enumerate(self.segments):
            best = segment.nearest(queries, k, min_score, exact, among[number] if among else None)
            found.append(Pairs(best.a, best.b + self._starts[number], best.score))
        return found[0] if len(found) == 1 else Pairs.concat(found).best(k)

    def take(self, positions: np.ndarray, names: Sequence[str]) -> pa.Table:
        schema = pa.schema(map(self.schema.field, names))
        homes = np.searchsorted(self._starts, positions, side="right") - 1
        parts = [
            segment.rows(schema, positions[homes == number] - self._starts[number])
            for number, segment in enumerate(self.segments)
        ]
        return pa.concat_tables(parts).take(np.argsort(np.argsort(homes, kind="stable")))
