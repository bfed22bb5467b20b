"""Lets a killed training carry on, and picks the device to train on."""

import hashlib
import json
import time
from collections.abc import Callable
from typing import Any

import torch

from sts_encoder.errors import InputError
from sts_encoder.machine import cache_folder

SECONDS_BETWEEN_SAVES = 60.0


class Checkpoint:
    """The latest state of one training, in the cache folder.

    `identity` is all that decides the training (recipe, data), so another one never resumes from it.
    A state holds tensors, numbers, strings, lists and dicts; loading it runs no code.
    """

    def __init__(self, *identity: object) -> None:
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True, default=repr).encode()).hexdigest()
        self.path = cache_folder() / "checkpoints" / f"{digest[:20]}.pt"
        self._saved_at = time.monotonic()

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        try:
            state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many types for a damaged file
            raise InputError(f"the checkpoint {self.path} is damaged: delete it to start afresh") from error
        return state

    def save(self, state: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        torch.save(state, partial)
        partial.replace(self.path)
        self._saved_at = time.monotonic()

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.save(state())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def find_device(name: str) -> torch.device:
    """`auto` is the machine's accelerator if it has one, and otherwise the CPU."""
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"--device {name} cannot be used here ({cause}): pass --device cpu") from None
