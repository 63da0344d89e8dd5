"""What both fits of several axes return, and how both judge a visit to be disturbed."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from fewpoint.checks import Array
from fewpoint.fit.errors.outliers import MEDIAN_SCORE

_FALSE_ALARMS = 0.002  # per fit
_FAR = 6.0  # stds


class Solution(NamedTuple):
    pairs: list[tuple[int, int]]
    weights: Array
    covariance: Array
    scatter: Array  # the covariance of a visit about the fit
    dof: float
    used: Array


def robust_scale(residuals: Array) -> Array:
    middle = len(residuals) // 2
    return np.partition(np.abs(residuals), middle, axis=0)[middle] / MEDIAN_SCORE


def worst_of_few(residuals: Array, leverage: Array, dof: float, floor: float) -> int | None:
    """The row that a fit to the others misses by more than chance allows, if there is one.

    `floor` is the least variance that a row can have.
    """
    if dof < 2.5:
        return None
    own = residuals**2 / np.maximum(1 - leverage, 1e-6)
    worst = int(own.argmax())
    others = max((residuals @ residuals - own[worst]) / (dof - 1), floor)
    limit = max(_FAR, -stdtrit(dof - 1, _FALSE_ALARMS / 2 / len(own)))
    return worst if own[worst] > limit**2 * others else None
