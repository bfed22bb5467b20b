"""The link stage: from verified pairs, dense texts and matches with kept texts to each text's keeper."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sts_encoder.pipeline.dense import Dense
from sts_encoder.pipeline.links import Links, link
from sts_encoder.pipeline.verify import Matches


@dataclass(frozen=True)
class Linked:
    """`to_kept` holds the texts (a) that go in favour of one that was kept before (b), whatever `links` say.

    `pairs` are the matches among the texts, and `spare` those left out as a reference removed one end.
    """

    links: Links
    pairs: Matches
    to_kept: Matches
    spare: Matches


def link_matches(
    count: int,
    matches: Matches,
    linkage: str,
    scores: Callable[[np.ndarray, np.ndarray], np.ndarray],
    dense: Dense | None,
    with_kept: Matches,
    is_reference: bool,
) -> Linked:
    """Links whole components of `count` texts, numbered in keep order. `matches` have `a < b`.

    A match with a reference settles a text. One with a stored keeper yields to a better one among the texts.
    """
    to_kept, removed = with_kept.best(), np.zeros(count, bool)
    removed[to_kept.a] = True
    spare = Matches.none()
    if is_reference:
        is_spare = removed[matches.a] | removed[matches.b]
        matches, spare = matches.take(~is_spare), matches.take(is_spare)
        dense = dense and replace(dense, members=dense.members[~removed[dense.members]])
    if dense is not None and len(dense.members):
        matches = Matches.concat([matches, dense.deciding_pairs(matches, removed)]).undirected()
    links = link(count, matches.take(~removed[matches.a]) if len(to_kept) else matches, linkage)
    rows = links.indirect
    links.score[rows] = scores(rows, links.keeper[rows])
    stays = (links.keeper[to_kept.a] == to_kept.a) | (to_kept.score >= links.score[to_kept.a])
    return Linked(links, matches, to_kept.take(stays), spare)
