"""The settings that decide which rows are removed."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass

LINKAGES = ("keeper", "connected")
UNITS = ("row", "sentence")


@dataclass(frozen=True)
class Settings:
    """A `threshold` of None stands for the model's own."""

    threshold: float | None = None
    keep: str = "first"
    linkage: str = "keeper"
    unit: str = "row"
    exact: bool = False
    guard: bool = True
    group_by: tuple[str, ...] = ()
    only_against: bool = False

    @property
    def keep_rule(self) -> str:
        """`first`, `longest`, `min` or `max`."""
        return self.keep.partition(":")[0]

    @property
    def keep_column(self) -> str | None:
        return self.keep.partition(":")[2] or None

    def threshold_or(self, default: float) -> float:
        return default if self.threshold is None else float(self.threshold)

    def problems(self) -> Iterator[str]:
        if self.threshold is not None and not (is_number(self.threshold) and 0 < self.threshold <= 1):
            yield f"--threshold is {self.threshold!r}: give a number above 0 and at most 1"
        by_column = isinstance(self.keep, str) and self.keep_rule in ("min", "max") and self.keep_column
        if not by_column and self.keep not in ("first", "longest"):
            yield f"--keep is {self.keep!r}: use first, longest, min:COLUMN or max:COLUMN"
        yield from choice_problems("--linkage", self.linkage, LINKAGES)
        yield from choice_problems("--unit", self.unit, UNITS)


def choice_problems(flag: str, value: object, choices: tuple[str, ...]) -> Iterator[str]:
    if value not in choices:
        yield f"{flag} is {value!r}: use {' or '.join(choices)}"


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
