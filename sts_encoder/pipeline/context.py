"""What every stage of a run works with."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sts_encoder.encoder import Encoder
from sts_encoder.match.proposer import Proposer, Scope
from sts_encoder.match.verdicts import Verdicts
from sts_encoder.match.verifier import Verifier
from sts_encoder.pipeline.memory import Budget
from sts_encoder.pipeline.settings import Settings
from sts_encoder.progress import Progress


def _any_budget() -> Budget:
    return Budget(None, Path(tempfile.gettempdir()))


@dataclass
class Context:
    """`settings` have their defaults filled in. It pickles without what belongs to one machine."""

    settings: Settings
    encoder: Encoder | None
    verdicts: Verdicts = field(default_factory=Verdicts)
    has_reference: bool = False
    progress: Progress = field(default_factory=Progress)
    budget: Budget = field(default_factory=_any_budget)
    verifier: Verifier = field(init=False)
    proposer: Proposer = field(init=False)

    def __post_init__(self) -> None:
        self.verifier = self.settings.mode.verifier(self.encoder)
        self.proposer = self.settings.mode.proposer(self.verifier)

    def __getstate__(self) -> dict[str, Any]:
        return {name: each for name, each in vars(self).items() if name not in ("progress", "budget")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, progress=Progress(), budget=_any_budget())

    @property
    def model(self) -> Encoder:
        if self.encoder is None:
            raise ValueError(f"--match {self.settings.mode.name} has no model")
        return self.encoder

    def admit(self, rows: int, further: int = 0) -> None:
        """As `Budget.admit`, with the models."""
        models = self.verifier.memory + (self.encoder.further_memory if self.encoder else 0)
        self.budget.admit(rows, further + models)

    @property
    def rescores(self) -> bool:
        """Whether the joins' scores only stand in for the true ones."""
        return self.proposer.needs_vectors and not self.model.metric.is_exact

    @property
    def scope(self) -> Scope:
        settings = self.settings
        return Scope(
            exact=settings.exact,
            has_reference=self.has_reference,
            groups_kept=not self.has_reference or settings.only_against,
            has_equal_texts=bool(settings.distinct),
            can_refuse=bool(
                self.verifier.can_refuse or self.verdicts.can_refuse or settings.distinct or self.rescores
            ),
            progress=self.progress,
        )
