"""Gives each node its guard key and its vector, from the model or from `--embeddings`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.encoder.embeddings import (
    check_embedding_columns,
    check_embedding_origin,
    embedding_schema,
    read_embeddings,
)
from sts_encoder.encoder.language import SAMPLE_CHARACTERS, SAMPLE_ROWS
from sts_encoder.io import Source
from sts_encoder.io.parts import table_part
from sts_encoder.match.guard import guard_keys
from sts_encoder.neighbours import Rows
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.corpus import tasks_of_ids
from sts_encoder.spark.inputs import Splits
from sts_encoder.spark.mail import (
    Inbox,
    Mail,
    array,
    beside,
    packed,
    scatter,
    send_home,
    unpacked,
    values,
)
from sts_encoder.spark.nodes import Nodes
from sts_encoder.spark.shipping import ShippedModel
from sts_encoder.text.normalise import normalise


def encode_nodes(nodes: Nodes, model: ShippedModel, guard: bool, cluster: Cluster) -> pa.Array:
    """Returns a sample of the normal forms, by which to judge their language."""
    return _sample(cluster.run(Step(nodes.width, partial(_save_vectors, nodes, model, guard))))


def load_nodes(
    nodes: Nodes, embeddings: Splits, name: str, model: ShippedModel, guard: bool, cluster: Cluster
) -> pa.Array:
    """Like `encode_nodes`, but nodes and saved embeddings meet by id."""
    check_embedding_columns(embeddings.schema, name)
    width = max(nodes.width, len(embeddings))
    done = cluster.run(
        Step(nodes.width + len(embeddings), partial(_send_by_id, nodes, embeddings, name, model, width)),
        Step(width, partial(_look_up, nodes, name, model)),
        Step(nodes.width, partial(_save_vectors, nodes, model, guard)),
    )
    return _sample(done)


def _sample(inbox: Inbox) -> pa.Array:
    return array(inbox.read("sample").sort_by("hash")[:SAMPLE_ROWS], "text")


def _save_vectors(nodes: Nodes, model: ShippedModel, guard: bool, part: int, inbox: Inbox) -> Iterator[Mail]:
    table, encoder = nodes.texts(part), model.load()
    normalised = normalise(array(table, "text"))
    if "vectors" in inbox:
        vectors = unpacked(inbox.read("vectors").sort_by("node"))
    else:
        vectors = encoder.encode_normalised(normalised)
    guards = guard_keys(normalised) if guard else np.zeros(len(table), np.uint64)
    nodes.save(part, Rows(vectors, guards, values(table, "hash")), values(table, "group"))
    sampled = np.argsort(values(table, "hash"))[: nodes.quota(SAMPLE_ROWS)]
    openings = pc.utf8_slice_codeunits(normalised.take(sampled), 0, SAMPLE_CHARACTERS)
    yield Mail(0, "sample", beside(hash=table["hash"].take(sampled), text=openings))


def _send_by_id(
    nodes: Nodes, embeddings: Splits, name: str, model: ShippedModel, width: int, task: int, _: Inbox
) -> Iterator[Mail]:
    if task < nodes.width:
        topic, table = "wanted", nodes.texts(task).select(["node", "id", "text"])
    else:
        topic, table = "saved", embeddings.read(task - nodes.width, embedding_schema(pa.null()).names)
        check_embedding_origin(table, model.load(), name)
    return scatter(topic, table, tasks_of_ids(array(table, "id"), width), width)


def _look_up(nodes: Nodes, name: str, model: ShippedModel, _: int, inbox: Inbox) -> Iterator[Mail]:
    wanted, saved = inbox.read("wanted"), Source(name, [table_part(name, inbox.read("saved"))])
    vectors = read_embeddings(saved, model.load(), array(wanted, "id"), normalise(array(wanted, "text")))
    return send_home("vectors", beside(node=wanted["node"], vector=packed(vectors)), "node", nodes.width)
