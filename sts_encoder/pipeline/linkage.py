"""The link stage: from verified pairs, dense texts and matches with kept texts to each text's keeper."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sts_encoder.match.verdicts import BOUND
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
    """Links whole components of `count` texts, numbered in keep order. `matches` have `a < b`, sorted.

    A match with a reference settles a text. One with a stored keeper yields to a better one among the texts.
    """
    is_bound = with_kept.strength == BOUND
    to_kept = with_kept.take(is_bound | ~np.isin(with_kept.a, with_kept.a[is_bound])).best()
    removed = np.zeros(count, bool)
    removed[to_kept.a] = True
    spare = Matches.none()
    if is_reference:
        is_spare = removed[matches.a] | removed[matches.b]
        matches, spare = matches.take(~is_spare), matches.take(is_spare)
        dense = dense and replace(dense, members=dense.members[~removed[dense.members]])
    # Under keeper linkage, a text that a verdict binds to an earlier one follows it, as a copy does.
    bound = matches.take((matches.strength == BOUND) & ~removed[matches.a] & (linkage == "keeper"))
    followers, first = np.unique(bound.b, return_index=True)
    leaders, removed[followers] = bound.a[first], True
    if dense is not None and len(dense.members):
        matches = Matches.concat([matches, dense.deciding_pairs(matches, removed)]).undirected()
    links = link(count, matches.take(~removed[matches.a]) if removed.any() else matches, linkage)
    links = replace(links, via=links.via.copy())
    links.keeper[followers], links.via[followers], links.score[followers] = (
        links.keeper[leaders],
        leaders,
        bound.score[first],
    )
    rows = links.indirect
    links.score[rows] = scores(rows, links.keeper[rows])
    is_better = (links.keeper[to_kept.a] != to_kept.a) & (links.score[to_kept.a] > to_kept.score)
    stays = ~(is_better | np.isin(to_kept.a, followers)) | (to_kept.strength == BOUND)
    return Linked(links, matches, to_kept.take(stays), spare)
