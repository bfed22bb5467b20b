"""How one stage of training moves: optimiser, learning rate and when to stop."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

WARM_UP_SHARE = 0.08
CYCLE_EPOCHS = 4
PLATEAU_EPOCHS = 3


@dataclass(frozen=True)
class Schedule:
    optimiser: Literal["adadelta", "adagrad", "adam"]
    learning_rate: float
    batch: int
    epochs: int
    rate: Literal["constant", "linear", "cyclical", "plateau"] = "constant"
    clip: float = 1.5
    patience: int = 0

    def build_optimiser(self, parameters: list[torch.nn.Parameter]) -> torch.optim.Optimizer:
        if self.optimiser == "adadelta":
            return torch.optim.Adadelta(parameters, self.learning_rate, rho=0.95)
        if self.optimiser == "adagrad":
            return torch.optim.Adagrad(parameters, self.learning_rate)
        return torch.optim.Adam(parameters, self.learning_rate, fused=True)

    def rate_at(self, epoch: float, dev_figures: list[float]) -> float:
        """A function of the past alone, so that a resumed run needs no scheduler's state."""
        if self.rate == "linear":
            done = epoch / self.epochs
            return self.learning_rate * min(done / WARM_UP_SHARE, (1 - done) / (1 - WARM_UP_SHARE))
        if self.rate == "cyclical":
            return self.learning_rate * (1 - 0.9 * abs(2 * (epoch / CYCLE_EPOCHS % 1) - 1))
        if self.rate == "plateau":
            stale = [epochs_since_best(dev_figures[: end + 1]) for end in range(len(dev_figures))]
            return self.learning_rate / 2 ** sum(count > 0 and count % PLATEAU_EPOCHS == 0 for count in stale)
        return self.learning_rate

    def kept_epoch(self, dev_figures: list[float]) -> int:
        """The best on dev, counted from 1. Until a falling rate has run out, a peak is mostly luck."""
        return len(dev_figures) - (0 if self.rate == "linear" else epochs_since_best(dev_figures))

    def is_over(self, dev_figures: list[float]) -> bool:
        if len(dev_figures) >= self.epochs:
            return True
        return bool(dev_figures) and 0 < self.patience <= epochs_since_best(dev_figures)


def epochs_since_best(dev_figures: list[float]) -> int:
    return len(dev_figures) - 1 - int(np.argmax(np.nan_to_num(dev_figures, nan=-np.inf)))
