"""Hugging Face datasets, in memory and as `save_to_disk` leaves them."""

import json
import uuid
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from sts_encoder.errors import InputError, require_extra
from sts_encoder.io.columns import list_names
from sts_encoder.store.locations import Location, first_line

_STATE, _INFO, _SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"


def dataset_table(data: Any) -> pa.Table | None:
    """A `Dataset`'s rows, with its features noted in the schema. None for any other data."""
    kinds = {kind.__name__ for kind in type(data).__mro__ if kind.__module__.startswith("datasets.")}
    if kinds & {"DatasetDict", "IterableDatasetDict"}:
        raise InputError(f"the dataset has the splits {list_names(list(map(str, data)))}: pass one of them")
    if "Dataset" not in kinds:
        return None
    # Unlike `data.data`, this heeds `select`, `filter` and `shuffle`.
    return data.with_format("arrow")[:].replace_schema_metadata(data.features.arrow_schema.metadata)


def to_dataset(table: pa.Table) -> Any:
    """Rows as a `datasets.Dataset`. Those that came from one get its features back, labels' names and all."""
    require_extra("datasets", "a Hugging Face dataset", "datasets")
    from datasets import Dataset

    # Without a fingerprint it would hash every row.
    return Dataset(table, fingerprint=uuid.uuid4().hex[:16])


def saved_files(folder: Location, names: Collection[str]) -> list[str] | None:
    """What holds a saved dataset's rows, which its cache files do not. None for any other folder."""
    if _SPLITS in names:
        splits = [str(name) for name in _listed(folder / _SPLITS, "splits") or []]
        if len(splits) > 1:
            raise InputError(
                f"{folder} has the splits {list_names(splits)}: name one, as {folder / splits[0]}"
            )
        return splits
    files = _listed(folder / _STATE, "_data_files") if _STATE in names and _INFO in names else None
    if files is None:
        return None
    wanted = [str(file.get("filename") if isinstance(file, dict) else file) for file in files]
    if missing := [name for name in wanted if name not in names]:
        raise InputError(f"{folder} lacks {list_names(missing)}: save or copy the dataset again")
    return wanted


def _listed(file: Location, key: str) -> list[Any] | None:
    try:
        with file.open() as stream:
            content = json.loads(stream.read())
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON ({first_line(error)}): save the dataset again") from None
    found = content.get(key) if isinstance(content, dict) else None
    return found if isinstance(found, list) else None
