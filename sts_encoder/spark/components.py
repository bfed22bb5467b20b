"""Labels the connected components of the matches, so that each can be linked in one task.

While the links are too many for one task, a round merges each node with its neighbours, under priorities
drawn afresh. That at least halves a chain, so rounds grow with the logarithm of its length.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sts_encoder.neighbours import Pairs
from sts_encoder.pipeline.linkage import link
from sts_encoder.spark.cluster import Cluster, Step
from sts_encoder.spark.mail import (
    Inbox,
    Mail,
    beside,
    note,
    place_of,
    scatter,
    scramble,
    send_home,
    spread,
    values,
)
from sts_encoder.spark.nodes import Nodes


def label_components(nodes: Nodes, links: int, limit: int, cluster: Cluster) -> int:
    """Returns the number of rounds, by which `labels_after` finds them. A task takes `limit` links."""
    width = nodes.width
    for number in itertools.count():
        is_last = links <= limit
        solvers = 1 if is_last else width
        notes = cluster.run(
            Step(width, partial(_send_links, nodes, number, solvers)),
            Step(solvers, partial(_choose_parents, width, number)),
            Step(width, partial(_contract, nodes, number)),
        ).notes()
        cluster.run(
            Step(width, partial(_send_labels, nodes, number)),
            Step(width, partial(_follow_parents, nodes, number)),
            Step(width, partial(_save_labels, nodes, number)),
        )
        links = sum(each["links"] for each in notes)
        if not links:
            break
    return number + 1


def labels_after(rounds: int, nodes: Nodes, part: int) -> np.ndarray:
    """A label for each of the part's `matched` nodes."""
    if rounds:
        return values(nodes.work.load(f"labels-{rounds}", part), "label")
    return values(nodes.work.load("matched", part), "node")


def _first_links(nodes: Nodes, part: int) -> pa.Table:
    """Pairs of dense nodes are not listed, so all those of one key are tied to a hub, which is negative."""
    matched = nodes.work.load("matched", part)
    dense = values(matched.filter(matched["dense"]), "node")
    hubs = ~(values(nodes.keys(part), "key")[place_of(dense)] >> np.uint64(1)).astype(np.int64)
    return pa.concat_tables([nodes.work.load("pairs", part).select(["a", "b"]), beside(a=dense, b=hubs)])


def _send_links(nodes: Nodes, number: int, solvers: int, part: int, _: Inbox) -> Iterator[Mail]:
    links = nodes.work.load(f"links-{number}", part) if number else _first_links(nodes, part)
    a, b = values(links, "a"), values(links, "b")
    ends = np.concatenate([a, b])
    return scatter("links", beside(a=ends, b=np.concatenate([b, a])), spread(ends, solvers), solvers)


def _choose_parents(width: int, number: int, task: int, inbox: Inbox) -> Iterator[Mail]:
    """Has all the links of the nodes `a`. A node's parent is the first of the component seen from here."""
    links = inbox.read("links")
    ends = np.concatenate([values(links, "a"), values(links, "b")])
    _, firsts, numbers = np.unique(scramble(ends, number), return_index=True, return_inverse=True)
    names, (a, b) = ends[firsts], np.split(numbers, 2)
    parents = names[link(len(names), Pairs(a, b, np.ones(len(a), np.float32)), "connected").keeper]
    own, seen = np.unique(a), np.unique(b)
    for topic, chosen in [("parents", own), ("neighbours", seen)]:
        table = beside(node=names[chosen], parent=parents[chosen])
        yield from scatter(topic, table, spread(names[chosen], width), width)


def _contract(nodes: Nodes, number: int, task: int, inbox: Inbox) -> Iterator[Mail]:
    """Links each node's parent to the parents of its neighbours."""
    parents, neighbours = inbox.read("parents"), inbox.read("neighbours")
    a, b = _parents_of(values(neighbours, "node"), parents), values(neighbours, "parent")
    links = beside(a=np.minimum(a, b), b=np.maximum(a, b)).filter(a != b)
    links = links.group_by(["a", "b"], use_threads=False).aggregate([])
    nodes.work.save(f"parents-{number}", task, parents)
    nodes.work.save(f"links-{number + 1}", task, links)
    yield note(links=len(links))


def _send_labels(nodes: Nodes, number: int, part: int, _: Inbox) -> Iterator[Mail]:
    labels = labels_after(number, nodes, part)
    table = beside(node=nodes.work.load("matched", part)["node"], label=labels)
    return scatter("labels", table, spread(labels, nodes.width), nodes.width)


def _follow_parents(nodes: Nodes, number: int, task: int, inbox: Inbox) -> Iterator[Mail]:
    table = inbox.read("labels")
    labels = _parents_of(values(table, "label"), nodes.work.load(f"parents-{number}", task))
    return send_home("labels", beside(table, label=labels), "node", nodes.width)


def _save_labels(nodes: Nodes, number: int, part: int, inbox: Inbox) -> Sequence[Mail]:
    nodes.work.save(f"labels-{number + 1}", part, inbox.read("labels").sort_by("node"))
    return ()


def _parents_of(names: np.ndarray, parents: pa.Table) -> np.ndarray:
    """A node without links is its own parent."""
    found = parents["parent"].take(pc.index_in(names, parents["node"]))
    result: np.ndarray = pc.coalesce(found, pa.array(names)).to_numpy()
    return result
