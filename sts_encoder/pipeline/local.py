"""The local engine: the joins and the verifier over arrays, on this machine's cores."""

from dataclasses import replace

import numpy as np

from sts_encoder.match import crowds
from sts_encoder.match.proposer import Found, Scope, Search
from sts_encoder.match.verifier import Matches
from sts_encoder.neighbours import Pairs, Rows, cross_join, exact_nearest, self_join
from sts_encoder.neighbours.join import Truth
from sts_encoder.pipeline.context import Context
from sts_encoder.pipeline.engine import Matched
from sts_encoder.pipeline.linkage import Documents, Linked, link_texts
from sts_encoder.pipeline.text_set import Listed, TextSet
from sts_encoder.pipeline.verify import Checker


class LocalEngine:
    """See `Engine`. A subclass says which texts are read, and what is written."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @property
    def scope(self) -> Scope:
        return self.context.scope

    def join(
        self,
        queries: TextSet,
        base: TextSet,
        depth: int | None = None,
        *,
        exact: bool = False,
        unguarded_from: float | None = None,
    ) -> Found:
        context, among = self.context, queries.shares_numbers(base)
        threshold = context.model.metric.bound(unguarded_from or context.settings.floor)
        check = Checker(context, queries, base)

        def passes(pairs: Pairs) -> np.ndarray:
            return check.verifier.passes(check.read(pairs).strength)

        if depth is None:
            most = crowds.most_pairs(context.verifier, queries.size / max(queries.count, 1))
            join = self_join(
                queries.for_join(),
                threshold,
                exact=exact,
                most_pairs=most,
                passes=passes if self.scope.can_refuse else None,
                progress=context.progress,
            )
            search = Search(join.plan.recall, join.plan.recall_pairs)
            return Found(
                Listed(join.pairs, queries, base),
                search,
                queries.subset(join.dense) if len(join.dense) else None,
            )
        asking, held = queries.numbers, base.numbers

        def numbered(pairs: Pairs) -> Pairs:
            return Pairs(asking[pairs.a], held[pairs.b], pairs.score)

        def truth(sample: np.ndarray, pairs: Pairs) -> Pairs:
            named = numbered(replace(pairs, a=sample[pairs.a]))
            is_match = passes(named) & ((named.a != named.b) | (not among))
            return crowds.needed_pairs(pairs.take(is_match), depth, among)

        guarded = unguarded_from is None
        rows = queries.for_join(grouped=among or self.scope.groups_kept, guarded=guarded)
        if guarded:
            pairs, search = self.nearest(rows, base, threshold, depth + among, None if exact else truth)
        else:
            with context.progress.stage("sample"):
                pairs, search = (
                    exact_nearest(rows, base.for_join(guarded=False), threshold, depth + among),
                    Search(),
                )
        pairs = numbered(pairs)
        pairs = pairs.take(pairs.a != pairs.b) if among else pairs
        return Found(Listed(pairs.take(pairs.ranks() < depth), queries, base), search)

    def nearest(
        self, queries: Rows, base: TextSet, threshold: float, k: int, truth: Truth | None
    ) -> tuple[Pairs, Search]:
        """Exactly, if there is no `truth` to measure the recall by."""
        progress = self.context.progress
        if truth is None:
            with progress.stage("join"):
                return exact_nearest(queries, base.for_join(), threshold, k), Search()
        # Each sampled text of a crowd has to be verified with all its nearest.
        sampled = None if base.members is None else crowds.sample_size(len(queries))
        join = cross_join(
            queries, base.for_join(), threshold, k=k, truth=truth, sampled=sampled, progress=progress
        )
        return join.pairs, Search(join.plan.recall, join.plan.recall_pairs)

    def verify(self, candidates: Listed) -> Listed:
        check = Checker(self.context, candidates.texts, candidates.base)
        with self.context.progress.stage("verify", len(candidates.pairs), "pairs") as advance:
            return replace(candidates, pairs=check.matches(candidates.pairs, advance))

    def link_all(self, matched: Matched, documents: Documents | None = None) -> Linked:
        texts, among, kept, with_kept = matched.texts, matched.among, matched.kept, matched.with_kept
        assert isinstance(texts, TextSet) and (kept is None or isinstance(kept, TextSet))
        inside, outside = (
            each.matches if isinstance(each, Listed) else Matches.none()
            for each in (among and among.pairs, with_kept)
        )
        crowded = (
            among.crowded.numbers if among and isinstance(among.crowded, TextSet) else np.zeros(0, np.int64)
        )
        self.context.budget.tidy()
        return link_texts(self.context, texts, inside, crowded, kept, outside, documents)
