"""From a corpus's rows to its distinct texts and their vectors."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sts_encoder.encoder import Encoder
from sts_encoder.encoder.embeddings import (
    EMBEDDING_FIELDS,
    check_embedding_columns,
    check_embedding_origin,
)
from sts_encoder.encoder.own_vectors import FLAG, stored_vectors
from sts_encoder.errors import InputError
from sts_encoder.io import Source, no_rows
from sts_encoder.io.columns import is_string, value_type
from sts_encoder.io.parts import table_part
from sts_encoder.io.paths import columns_of, values_of
from sts_encoder.pipeline.collapse import GroupKeys
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.keys import combine_keys, copy_keys, distinct_columns, distinct_matrix, group_keys
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.order import comparable, compared_as_text, keep_values
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.text_set import TextSet
from sts_encoder.pipeline.texts import TextArray
from sts_encoder.pipeline.vectors import given_vectors, with_vectors
from sts_encoder.spark.io.corpus import Fields, Rows
from sts_encoder.spark.runtime.cluster import Plan
from sts_encoder.spark.runtime.columns import (
    Batch,
    Columns,
    array,
    beside,
    from_bytes,
    packed,
    to_bytes,
    unpacked,
    unsigned,
    values,
)
from sts_encoder.spark.runtime.shipping import Shipped
from sts_encoder.spark.runtime.stream import SparkStream
from sts_encoder.spark.runtime.table import Table
from sts_encoder.spark.runtime.work import Work
from sts_encoder.text.exact import exact_form, normal_form
from sts_encoder.text.fields import plain_texts
from sts_encoder.text.normalise import hash_texts

UNITS = "rank row id text hash grp keys digest value vector document start end"
TEXTS = "node id text copies hash grp keys guard key vector"

_COPIES = "rank node copies"
_DIGEST = np.dtype([("high", np.uint64), ("low", np.uint64), ("rank", np.int64)])
_EMBEDDING = [each.name for each in EMBEDDING_FIELDS]
# A column of text is compared as one type in all batches. A value of that type, added to each, sees to it.
_EXAMPLE_VALUES = {"int64": "0", "double": "0.5", "large_string": "text"}


@dataclass(frozen=True)
class Distinct:
    """`units` has a row for each unit. `copies` has one for each that is blank or shares its text.

    Texts are told apart by their group and a 128-bit `digest` of their exact form and their `keys` under
    `--distinct`, which is null if blank.
    """

    units: Table
    copies: Table
    fields: Fields

    def labelled(self, names: str) -> Plan:
        """These columns of the units that are not blank, with their `rank`, `node` and `copies`."""

        def filled(batch: Batch) -> Batch:
            own = {"node": pc.coalesce(batch["node"], batch["rank"]), "copies": batch["copies"].fill_null(1)}
            return pa.table(beside(batch, **own)).filter(pc.greater(own["copies"], 0))

        return self.units.joined(names, [self.copies.scan(_COPIES)], _COPIES, "rank", keep_all=True).each(
            filled
        )

    def texts(self) -> Plan:
        labelled = self.labelled("id text hash grp keys vector")
        return labelled.each(lambda batch: batch.filter(pc.equal(batch["node"], batch["rank"])))


def read_units(
    rows: Rows,
    fields: Fields,
    settings: Settings,
    vectors: tuple[str, Encoder] | None,
    is_reference: bool,
    work: Work,
    keys_of: GroupKeys = group_keys,
) -> Table:
    """`vectors` are the rows' own: their column, and the model that stands for them."""
    units = work.save("read", _units(rows, fields, settings, vectors, is_reference, work, keys_of), UNITS)
    if settings.unit == "row":
        fields.refuse_repeats(units, work)
    if settings.keep_rule != "first":
        value = F.asc_nulls_last("value") if settings.keep_rule == "min" else F.desc_nulls_last("value")
        ranked = units.select(UNITS).orderBy(value, "id").withColumn("rank", F.monotonically_increasing_id())
        units = work.save("order", ranked, UNITS)
    return units


def collapse(units: Table, fields: Fields, work: Work) -> Distinct:
    digests = SparkStream(units.scan("rank grp digest").each(_digests), work, len(units.parts))
    copies = digests.regroup("high", _DIGEST, units.rows).plan.each(_copies)
    return Distinct(units, work.save("collapse", copies, _COPIES), fields)


def digests_of(texts: pa.Array, keys: np.ndarray | None, normaliser: int) -> pa.Array:
    """Null for a blank text."""
    zeros, forms = np.zeros(len(texts), np.uint64), exact_form(texts, normaliser).to_pylist()
    salts = repeat(b"") if keys is None else packed(copy_keys(zeros, keys)).to_pylist()
    digests = [
        hashlib.blake2b(each + salt, digest_size=16).digest() if each else None
        for each, salt in zip(forms, salts, strict=False)
    ]
    return pa.array(digests, pa.binary())


def _digests(units: Batch) -> np.ndarray:
    """A blank unit's `low` is 0."""
    records, has_text = np.zeros(len(units), _DIGEST), np.asarray(units["digest"].is_valid())
    records["high"] = records["rank"] = values(units, "rank")
    halves = unpacked(units.filter(has_text), "digest", np.uint64).reshape(-1, 2)
    records["high"][has_text] = combine_keys(unsigned(units, "grp")[has_text], halves[:, 0])
    records["low"][has_text] = halves[:, 1] | np.uint64(1)
    return records


def _copies(part: list[np.ndarray]) -> Columns:
    """A blank unit has no `node`, and 0 `copies`."""
    (records,) = part
    highs = np.sort(records["high"])
    records = records[np.isin(records["high"], highs[1:][highs[1:] == highs[:-1]]) | (records["low"] == 0)]
    records = records[np.lexsort((records["rank"], records["low"], records["high"]))]
    is_first = np.ones(len(records), bool)
    is_first[1:] = (np.diff(records["high"]) != 0) | (np.diff(records["low"]) != 0)
    texts, is_blank = is_first.cumsum() - 1, records["low"] == 0
    copies, nodes = np.bincount(texts)[texts] * ~is_blank, records["rank"][is_first][texts]
    table = pa.table(
        {"rank": records["rank"].copy(), "node": pa.array(nodes, mask=is_blank), "copies": copies}
    )
    return table.filter(copies != 1)


def encode(
    distinct: Distinct, shipped: Shipped[Context], embeddings: Rows | None, stored: int, work: Work
) -> Table:
    """Adds each text's `vector`, its `guard` key, and the `key` that two texts must share to match.

    The nodes below `stored` are a state's, and need not be in the `embeddings`.
    """
    texts, id_type, name = (
        distinct.texts(),
        distinct.fields.id_type,
        embeddings.source.name if embeddings else None,
    )
    if embeddings is not None:
        texts = Plan(
            texts.to_frame(TEXTS).join(_saved_vectors(embeddings, id_type, shipped, work), "id", "left")
        )

    def run(batch: Batch) -> Columns:
        batch = batch if name is None else batch.sort_by("node")
        context, groups = shipped.get(), unsigned(batch, "grp")
        context.budget = Budget(None, context.budget.scratch)  # or it would count all batches' vectors
        some = TextSet(
            TextArray(array(batch, "text")), np.arange(len(batch)), unsigned(batch, "hash"), groups
        )
        if not context.model.reads_texts:
            some = replace(some, vectors=unpacked(batch))
        elif name is not None:
            ids, old = from_bytes(batch, "id", id_type), int((values(batch, "node") < stored).sum())
            saved = pa.table(beside(batch.select(_EMBEDDING), id=ids)).filter(batch["text_hash"].is_valid())
            source = Source(name, [table_part(name, saved)])
            some = replace(some, vectors=given_vectors(source, replace(some, ids=ids), old, context))
        some = with_vectors(some, context)
        rows = some.for_join()
        return beside(batch, guard=some.keys, key=rows.keys, vector=packed(rows.vectors))

    return work.save("encode", texts.each(run), TEXTS)


def _units(
    rows: Rows,
    fields: Fields,
    settings: Settings,
    vectors: tuple[str, Encoder] | None,
    is_reference: bool,
    work: Work,
    keys_of: GroupKeys,
) -> Plan:
    distinct = distinct_columns(rows.source, settings.distinct, is_reference)
    vector = vectors and rows.source.find(vectors[0], FLAG)
    group_by = [rows.source.find(name, "--group-by") for name in settings.group_by]
    keep = settings.keep_column and rows.source.find(settings.keep_column, "--keep")
    example = _example_value(rows, keep, work) if keep else []
    places = ["document_id", "start", "end"] * (settings.unit == "sentence")

    def read(numbered: tuple[Batch, np.ndarray]) -> Columns:
        batch, numbers = numbered
        ids, texts = (
            fields.checked_ids(batch, numbers),
            fields.text.of(batch, fields.ids(batch, numbers), marked=True),
        )
        normal = normal_form(texts, settings.normaliser)
        digests = digests_of(texts, keys := distinct_matrix(batch, distinct), settings.normaliser)
        columns = {"row": numbers, "rank": numbers, "id": ids, "text": texts, "hash": hash_texts(normal)}
        columns |= {"grp": keys_of(batch, group_by), "digest": digests}
        if keys is not None:
            columns["keys"] = packed(keys)
        if vectors and vector:
            has_text = np.flatnonzero(digests.is_valid())
            matrix = np.zeros((len(batch), vectors[1].metric.width), np.float16)
            own = values_of(batch, vector).take(has_text), fields.ids(batch, numbers).take(has_text)
            matrix[has_text] = stored_vectors(*own, vectors[1], vector)
            columns["vector"] = packed(matrix)
        if keep:
            given = comparable(values_of(batch, keep)) if example else values_of(batch, keep)
            given = pa.concat_arrays([given, pa.array(example, given.type)]) if example else given
            columns["value"] = to_bytes(keep_values(given, keep, lambda _: None)[: len(batch)])
        elif settings.keep_rule == "longest":
            columns["value"] = to_bytes(pc.utf8_length(plain_texts(texts)))
        if places:
            columns |= {
                "document": to_bytes(batch["document_id"]),
                "start": batch["start"],
                "end": batch["end"],
            }
        return columns

    return rows.scan(
        columns_of(
            rows.source.schema,
            [*fields.columns, *group_by, *filter(None, [keep, vector, *distinct]), *places],
        )
    ).each(read)


def _example_value(rows: Rows, column: str, work: Work) -> list[str]:
    if not is_string(value_type(values_of(no_rows(rows.source.schema), column).type)):
        return []

    def types_in(batches: Iterator[Any]) -> set[str]:
        found: set[str] = set()
        for batch, _ in batches:
            values = keep_values(values_of(batch, column), column, found.add)
            found |= {str(values.type)} if values.null_count < len(values) else set()
        return found

    found = set(
        work.remember(
            "order",
            lambda _: sorted(
                set().union(*rows.scan(columns_of(rows.source.schema, [column])).gather(types_in))
            ),
        )
    )
    if "large_string" in found and len(found) > 1:
        work.progress.warn(compared_as_text(column))
    return [next((_EXAMPLE_VALUES[kind] for kind in reversed(_EXAMPLE_VALUES) if kind in found), "0")]


def _saved_vectors(
    embeddings: Rows, id_type: pa.DataType, shipped: Shipped[Context], work: Work
) -> DataFrame:
    name, names = embeddings.source.name, " ".join(["id", *_EMBEDDING])
    check_embedding_columns(embeddings.source.schema, name)

    def read(numbered: tuple[Batch, np.ndarray]) -> Columns:
        batch, _ = numbered
        check_embedding_origin(batch, shipped.get().model, name)
        with suppress(pa.ArrowException):
            return beside(
                batch, id=to_bytes(comparable(batch["id"]).cast(comparable(pa.nulls(0, id_type)).type))
            )
        raise InputError(f"{name} has ids of another kind than the input: run sts embed again")

    saved = work.save("load embeddings", embeddings.scan(names.split()).each(read), names)
    return saved.select(names).dropDuplicates(["id"])
