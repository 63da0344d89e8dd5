"""A quantity that is set or read. Models see it as `u`, normalised to run from -1 to 1."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fewpoint.checks import Array, Span
from fewpoint.errors import InputError


def normalised(x: Array, span: Span) -> Array:
    return ((x - span[0]) - (span[1] - x)) / (span[1] - span[0])


@dataclass(frozen=True)
class Variable:
    span: Span
    log: bool = False
    name: str = "input"
    unit: str = ""
    shift: float = 0.0  # added before the log is taken, so that a blank has a place

    def __post_init__(self) -> None:
        if self.log and self.span[0] + self.shift <= 0:
            raise InputError(
                f"A log axis needs inputs above zero, but they start at {self.span[0]:g}."
            )

    def normalise(self, x: Array) -> Array:
        if self.log:
            return normalised(np.log((x + self.shift) / self._least), (0, self.log_ratio))
        return normalised(x, self.span)

    def denormalise(self, u: Array) -> Array:
        """Never outside the range, and exact at its ends."""
        (low, high), share = self.span, (u + 1) / 2
        x = low + (
            self._least * np.expm1(self.log_ratio * share) if self.log else (high - low) * share
        )
        return np.where(u >= 1, high, np.clip(x, low, high))

    def grid(self, count: int) -> Array:
        return self.denormalise(np.linspace(-1, 1, count))

    def stretch(self, x: Array) -> Array:
        """du/dx."""
        low, high = self.span
        if self.log:
            return 2 / ((x + self.shift) * self.log_ratio)
        return np.full_like(x, 2 / (high - low))

    @property
    def log_ratio(self) -> float:
        return float(np.log((self.span[1] + self.shift) / self._least))

    @property
    def _least(self) -> float:
        return self.span[0] + self.shift


def scattered(conditions: Iterable[Variable], count: int) -> dict[str, Array]:
    """Even steps of each, in an order of its own, so that together they fill their box."""
    if not (conditions := list(conditions)):
        return {}
    rng = np.random.default_rng(0)
    return {c.name: rng.permutation(c.grid(count)) for c in conditions}


def grid_with_fine_ends(count: int) -> Array:
    """Even steps in u, and a few that close in on each end, where curves are often steepest."""
    near = 2 / (count - 1) * 0.5 ** np.arange(1, 6)
    return np.sort(np.concatenate([np.linspace(-1, 1, count), near - 1, 1 - near]))
