"""Which measurements repeat one another, and what that shows. `u` is the normalised input."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from fewpoint.checks import Array
from fewpoint.fit.dataset import Dataset
from fewpoint.models.variable import Variable, normalised
from fewpoint.words import TIME

SAME_POINT = 0.004  # a reference wanders this much without being moved
_SAME_INPUT = 0.001  # and this much from one reading to the next
_SAME_CONDITION = 0.1  # wider, since one that is only observed wanders during a visit
_COARSE = 0.6  # the share of repeats that read alike, once noise is under 0.4 of the meter's step
_FEWEST_VISITS, _FEWEST_REPEATS, _LEAST_SHARE_OF_REPEATS = 4, 3, 0.25
_SIGNIFICANCE = 0.001
_LUCK = 1.0


def repeat_groups(u: Array) -> Array:
    """A number from 0 for each row, which its repeats share. A dense sweep is cut into bins."""
    order = np.argsort(u, kind="stable")
    ranked = u[order]
    apart = np.diff(ranked, prepend=-np.inf) > _SAME_INPUT
    bins = (ranked - ranked[apart][np.cumsum(apart) - 1]) // SAME_POINT
    groups = np.empty(len(u), dtype=np.int16)  # enough, and far quicker to sort
    groups[order] = np.cumsum(apart | (np.diff(bins, prepend=0) != 0)) - 1
    return groups


def on_a_coarse_meter(groups: Array, y: Array) -> Array:
    """Which rows are among repeats that show only the meter's last digit, and not the noise."""
    order = np.argsort(groups, kind="stable")
    is_repeat, reading = np.diff(groups[order]) == 0, y[order]
    alike = np.diff(reading)[is_repeat] == 0
    if alike.sum() <= _COARSE * len(alike) or np.count_nonzero(~is_repeat) < 2:
        return np.zeros(len(y), dtype=bool)
    starts = np.flatnonzero(np.append(True, ~is_repeat))
    spread = np.maximum.reduceat(reading, starts) - np.minimum.reduceat(reading, starts)
    step, counts = np.diff(np.unique(y)).min(initial=np.inf), np.diff(starts, append=len(y))
    stuck = np.empty(len(y), dtype=bool)
    stuck[order] = np.repeat((spread < 1.5 * step) & (counts > 1), counts)
    return stuck


def moving_conditions(data: Dataset) -> list[Array]:
    levels = (v for name, v in data.conditions.items() if name != TIME and np.ptp(v))
    return [normalised(v, (v.min(), v.max())) for v in levels]


def visits(u: Array, conditions: list[Array], fewest: int = _FEWEST_VISITS) -> Array | None:
    """A number for each row, shared by those taken without moving. None if few were."""
    moved = np.abs(np.diff(u, prepend=np.inf)) > _SAME_INPUT
    starts = np.flatnonzero(moved)
    creeping = np.maximum.reduceat(u, starts) - np.minimum.reduceat(u, starts) > SAME_POINT
    if creeping.any():  # a fine sweep, in which only the very same input is a repeat
        moved[1:] |= creeping[np.cumsum(moved) - 1][1:] & (u[1:] != u[:-1])
    for level in conditions:
        moved[1:] |= np.abs(np.diff(level)) > _SAME_CONDITION
    repeats = len(u) - (count := np.count_nonzero(moved))
    if count < fewest or repeats < max(_FEWEST_REPEATS, _LEAST_SHARE_OF_REPEATS * len(u)):
        return None
    return np.cumsum(moved) - 1


class Visits(NamedTuple):
    """For a model that is fitted apart from the default's error model."""

    number: Array  # of each row's
    counts: Array

    @classmethod
    def of(cls, data: Dataset, input: Variable) -> "Visits | None":
        found = visits(input.normalise(data.x), moving_conditions(data), 1) if len(data) else None
        return None if found is None else cls(found, np.bincount(found))

    def mean(self, values: Array) -> Array:
        return (np.add.reduceat(values, np.cumsum(self.counts) - self.counts).T / self.counts).T

    def within(self, residuals: Array) -> float:
        """The variance of repeats."""
        return float(np.sum((residuals - self.mean(residuals)[self.number]) ** 2) / self.repeats)

    @property
    def repeats(self) -> int:
        return len(self.number) - len(self.counts)

    def split(self, between: float, dof: float, within: float) -> tuple[float, float]:
        """From the variance of their means: that of a visit, and the dof of that and the noise."""
        averaged = within * np.mean(1 / self.counts)
        # A few means often agree by luck, and a run that stops on them must not profit by it.
        between = max(between, averaged) * (1 + _LUCK / max(dof, 1))
        share = between / (between + within - averaged + 1e-300)
        return between - averaged, 1 / (share**2 / max(dof, 0.5) + (1 - share) ** 2 / self.repeats)


def repeatable_share(groups: Array, residual: Array, dof: float) -> float:
    """The share of the residual variance that returns with the input, and so is lack of fit."""
    counts = np.bincount(groups)
    repeats = len(groups) - np.count_nonzero(counts)
    if repeats < 2 or dof < repeats + 1:
        return 0.0
    pure = np.sum((residual - np.bincount(groups, residual)[groups] / counts[groups]) ** 2)
    total = residual @ residual
    if not 1e-12 < pure / repeats / (total / dof or 1) < 0.7:
        return 0.0
    ratio = (total - pure) / (dof - repeats) / (pure / repeats)
    if fdtrc(dof - repeats, repeats, ratio) > _SIGNIFICANCE:
        return 0.0
    return float(1 - pure / repeats / (total / dof))
