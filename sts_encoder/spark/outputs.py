"""Carries the verdicts on nodes back to the splits, which are read again and written out in input order."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.io import join_texts, take_rows
from sts_encoder.pipeline.collapse import BLANK
from sts_encoder.pipeline.decisions import EMPTY, KEEPER, NO_ROW, REASONS, REFERENCE, UNIQUE
from sts_encoder.pipeline.job import Destination
from sts_encoder.pipeline.linkage import Links
from sts_encoder.pipeline.sentences import PLACE_COLUMNS
from sts_encoder.pipeline.settings import Settings
from sts_encoder.pipeline.tables import removed_rows
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.corpus import SplitCorpus
from sts_encoder.spark.evidence import Evidence, gather_evidence
from sts_encoder.spark.linkage import verdict_table
from sts_encoder.spark.mail import Inbox, Mail, addresses, array, beside, part_of, place_of, scatter, values
from sts_encoder.spark.nodes import Nodes
from sts_encoder.spark.parts import PartedTable
from sts_encoder.spark.work import Work


def output_table(name: str, work: Work, destination: Destination) -> PartedTable:
    """As Parquet, which the other commands read, and in `--output-format` beside it."""
    kinds = sorted({"parquet", destination.output_format})
    return PartedTable(work, {kind: f"output/{name}.{kind}" for kind in kinds}, destination.raw_csv)


@dataclass(frozen=True)
class Writer:
    """Writes `kept`, `removed` and `clusters`, and saves the evidence for the report."""

    corpus: SplitCorpus
    nodes: Nodes
    settings: Settings
    work: Work
    destination: Destination

    def run(self, cluster: Cluster) -> dict[str, Any]:
        """Returns the totals of `gather_evidence`."""
        return cluster.run(
            Step(self.nodes.width, self._send_verdicts),
            Step(len(self.corpus), self._write_split),
            Step(1, partial(gather_evidence, self.work)),
        ).notes()[0]

    def _send_verdicts(self, part: int, _: Inbox) -> Iterator[Mail]:
        """Nothing is sent about a row that is alone."""
        verdicts, members = self._verdicts(part), self.nodes.work.load("members", part)
        latest = np.full(self.nodes.counts[part], -1)
        np.maximum.at(latest, place_of(values(verdicts, "node")), np.arange(len(verdicts)))
        chosen = latest[values(members, "place")]
        rows = values(members, "row")[chosen >= 0]
        table = beside(verdicts.take(chosen[chosen >= 0]), row=rows)
        return scatter("verdicts", table, part_of(rows), len(self.corpus))

    def _verdicts(self, part: int) -> pa.Table:
        """Of several on one node, the last holds."""
        texts = self.nodes.texts(part)
        copied = np.flatnonzero((values(texts, "copies") > 1) & (not self.settings.only_against))
        verdicts = [verdict_table(texts, Links.none(len(texts)), copied)]
        if not self.settings.only_against:
            verdicts.append(self.nodes.work.load("verdicts", part))
        if self.nodes.leaked:
            leaks = self.nodes.work.load("leaks", part)
            verdicts.append(
                beside(
                    leaks.select(["node", "score"]),
                    reason=np.full(len(leaks), REFERENCE, np.int8),
                    kept_row=np.full(len(leaks), NO_ROW),
                    reference_id=leaks["id"],
                    match_text=leaks["text"],
                )
            )
        return pa.concat_tables(verdicts, promote_options="default").combine_chunks()

    def _write_split(self, split: int, inbox: Inbox) -> Iterator[Mail]:
        ids, originals = self.corpus.ids(split), values(self.nodes.work.load("originals", split), "place")
        decided = _decide(ids, addresses(split, len(ids)), originals, inbox.read("verdicts"))
        no_rows = pa.RecordBatch.from_pylist([], self.corpus.splits.schema)
        evidence, start = Evidence(), 0
        with ExitStack() as stack:
            writers = {
                name: stack.enter_context(
                    output_table(name, self.work, self.destination).part(split, rows.schema)
                )
                for name, rows in self._tables(no_rows, decided[:0]).items()
            }
            for batch in [no_rows] if not len(ids) else self.corpus.splits.batches(split):
                here = decided[start : start + len(batch)]
                start += len(batch)
                for name, rows in self._tables(batch, here).items():
                    writers[name].write(rows)
                evidence.add(here, join_texts(batch, self.corpus.text_columns))
        return evidence.send(escaped=sum(writer.escaped_cells for writer in writers.values()))

    def _tables(self, rows: pa.RecordBatch, decided: pa.RecordBatch) -> dict[str, pa.RecordBatch]:
        names = ["id", "cluster_id", "kept", "kept_id", "score", "reason"]
        names += ["via_id"] * (self.settings.linkage == "connected") + ["reference_id"] * self.nodes.leaked
        clusters = decided.select(names)
        for name in PLACE_COLUMNS if self.settings.unit == "sentence" else ():
            clusters = clusters.append_column(name, rows[name])
        is_kept = decided["kept"].to_numpy(zero_copy_only=False)
        gone, has_ids = np.flatnonzero(~is_kept), self.corpus.id_column is not None
        return {
            "kept": take_rows(rows, np.flatnonzero(is_kept)),
            "removed": removed_rows(
                take_rows(rows, gone), clusters.take(gone), decided["match_text"].take(gone), has_ids
            ),
            "clusters": clusters,
        }


def _decide(ids: pa.Array, rows: np.ndarray, originals: np.ndarray, verdicts: pa.Table) -> pa.RecordBatch:
    """A split's rows of `clusters`, and what the report needs to know besides."""
    of_original = np.full(len(ids), -1)
    of_original[place_of(values(verdicts, "row"))] = np.arange(len(verdicts))
    own = np.where(originals == BLANK, -1, of_original[originals])
    is_alone = own < 0
    found = verdicts.take(pa.array(own, mask=is_alone))
    kept_rows = pc.coalesce(found["kept_row"], pa.array(rows)).to_numpy()
    is_kept = kept_rows == rows
    reasons = np.select(
        [originals == BLANK, is_alone, is_kept],
        [EMPTY, UNIQUE, KEEPER],
        found["reason"].fill_null(0).to_numpy(),
    )
    places = np.arange(len(ids))
    # Arrow can take from any type of id, but not choose between two arrays of every one.
    kept_ids = pa.concat_arrays([ids, array(found, "kept_id")]).take(places + len(ids) * ~is_alone)
    columns = {name: array(found, name) for name in found.column_names} | {
        "id": ids,
        "cluster_id": kept_ids,
        "kept": is_kept,
        "kept_id": kept_ids,
        "score": array(found, "score").fill_null(1),
        "reason": pa.array(REASONS).take(reasons),
        "via_id": array(found, "via_id").take(pa.array(places, mask=is_kept)),
        "row": rows,
    }
    return pa.record_batch(columns)
