"""The training loop: seeded, checkpointed, and the same after a kill as without one."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import pyarrow as pa
import torch

from sts_encoder.encoder.network import GatedBiGru, Output
from sts_encoder.errors import RunError
from sts_encoder.progress import Progress
from sts_encoder.text.normalise import normalise
from sts_encoder.training.checkpoint import Checkpoint
from sts_encoder.training.distil.objectives import Objective
from sts_encoder.training.distil.settings import Schedule

REPORTS = 10
WARM_UP_SHARE = 0.02


class RowAdagrad:
    """Adagrad with one accumulator per word: a step costs only its own rows, and rare words learn fast."""

    # Keeps a word's first sighting from moving it by a whole step.
    DAMPING = 2e-8

    def __init__(self, table: torch.nn.Parameter) -> None:
        self._table = table
        self.squares = table.new_full((len(table), 1), self.DAMPING)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        sparse, self._table.grad = self._table.grad, None
        if sparse is not None:
            # The network looks each row up once, so there is nothing to coalesce.
            rows, gradient = sparse._indices()[0], sparse._values()
            self.squares.index_add_(0, rows, gradient.square().mean(dim=1, keepdim=True))
            self._table.index_add_(0, rows, gradient * (-rate * self.squares[rows].rsqrt()))


def fit(
    network: GatedBiGru,
    objectives: dict[str, Objective],
    schedule: Schedule,
    checkpoint: Checkpoint,
    progress: Progress,
    report: Callable[[], str] = str,
) -> None:
    dense = [p for p in network.parameters() if p.requires_grad and p is not network.table]
    adam, adagrad = torch.optim.AdamW(dense, betas=(0.9, 0.98), fused=True), RowAdagrad(network.table)
    step = 0
    if saved := checkpoint.load():
        network.load_state_dict(saved["network"])
        adam.load_state_dict(saved["adam"])
        adagrad.squares.copy_(saved["adagrad"])
        step = saved["step"]
        progress.log(f"resuming at step {step:,} of {schedule.steps:,}")

    def state() -> dict[str, Any]:
        return {
            "network": network.state_dict(),
            "adam": adam.state_dict(),
            "adagrad": adagrad.squares,
            "step": step,
        }

    recent: list[list[float]] = []
    with progress.stage("train", schedule.steps, "steps") as advance:
        advance(step)
        while step < schedule.steps:
            losses = _losses(network, list(objectives.values()), Random(f"{schedule.seed} {step}"))
            recent.append(losses.tolist())
            if not math.isfinite(sum(recent[-1])):
                raise RunError(f"the loss diverged at step {step:,}: lower the learning rate")
            losses.sum().backward()
            torch.nn.utils.clip_grad_norm_(dense, 1.0)
            pace = min((step + 1) / (WARM_UP_SHARE * schedule.steps), 1 - step / schedule.steps)
            adam.param_groups[0]["lr"] = schedule.rate * pace
            adam.step()
            adam.zero_grad()
            adagrad.step(schedule.table_rate * pace**0.5)
            step += 1
            advance(1)
            checkpoint.save_if_due(state)
            if step % math.ceil(schedule.steps / REPORTS) == 0:
                means = zip(objectives, torch.tensor(recent).mean(dim=0), strict=True)
                progress.log(f"step {step:,}: {', '.join(f'{n} {mean:.4f}' for n, mean in means)} {report()}")
                recent.clear()


def _losses(network: GatedBiGru, objectives: Sequence[Objective], random: Random) -> torch.Tensor:
    """All objectives' texts go through the network together, which is faster than each alone."""
    tasks = [objective(random) for objective in objectives]
    output = network(network.tokeniser(normalise(pa.array([text for task in tasks for text in task.texts]))))
    shares = zip(*(part.split([len(task.texts) for task in tasks]) for part in output), strict=True)
    return torch.stack([task.loss(Output(*share)) for task, share in zip(tasks, shares, strict=True)])
