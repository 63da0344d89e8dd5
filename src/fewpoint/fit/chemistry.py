"""What an analytical chemist reports of a calibration against standards."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import stdtrit

from fewpoint import checks
from fewpoint.calibration.budget import Budget
from fewpoint.calibration.calibration import Calibration, Conditions
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.dataset import Dataset


class Limits(NamedTuple):
    """In the input's unit. One that the range does not reach is NaN."""

    decision: float
    detection: float
    quantification: float


class Standards(NamedTuple):
    found: Array  # the input that each signal gives
    recovery: Array  # that over the nominal one; NaN for a blank
    r_squared: float


class Addition(NamedTuple):
    value: float
    std: float
    lower: float
    upper: float


def detection_limits(
    calibration: Calibration,
    alpha: float = 0.05,
    beta: float | None = None,
    *,
    k: float = 3.0,
    readings: int = 1,
) -> Limits:
    """The limits of decision, detection and quantification, by DIN 32645 (ISO 11843).

    Args:
        calibration: Of the signal against the concentration.
        alpha: The chance that a blank is taken for a find.
        beta: The chance that a sample at the detection limit is missed. By default, `alpha`.
        k: At the quantification limit, the interval at 1 - alpha is ± 1/k of the value.
        readings: How many are averaged for one sample.

    Example:
        >>> cal = calibrate([0, 1, 2, 3, 4], [0.02, 0.99, 2.03, 2.97, 4.01], "poly:1")
        >>> print(f"{detection_limits(cal).decision:.2f}")
        0.08
    """
    alpha, beta = (
        checks.probability(alpha, "alpha"),
        checks.probability(alpha if beta is None else beta, "beta"),
    )
    k, readings = checks.positive(k, "k"), checks.whole(readings, "readings")
    highest = calibration.range[1]
    if not calibration.diagnostics.residual_dof:
        raise InputError("An exact fit shows no noise, and so no limits. Measure more standards.")
    if calibration.range[0] < 0:
        raise InputError("Limits of detection are for amounts, but these inputs go below zero.")

    def budget(x: float) -> Budget:
        return calibration.budget(np.array([x]))

    def std(of: Budget) -> float:
        return float(of.combined(without=("reference",), averaged=readings)[0])

    def student(chance: float) -> float:
        return float(stdtrit(calibration.dof, 1 - chance))

    def signal(x: float) -> float:
        return float(np.ptp(calibration.curve.mean(np.array([0.0, x]))))

    def lowest(excess: Callable[[float], float]) -> float:
        grid = np.geomspace(1e-9 * highest, highest, 60)
        first = next((i for i, x in enumerate(grid) if excess(x) > 0), None)
        if not first:
            return np.nan if first is None else float(grid[0])
        return float(brentq(excess, grid[first - 1], grid[first], xtol=1e-14 * grid[first]))

    # The signal decides, since a curve may be level at the blank, as a logistic is.
    blank = budget(0.0)
    critical = student(alpha) * std(blank)

    def missed(x: float) -> float:
        """DIN takes the curve's uncertainty at the blank. The noise is the sample's own."""
        return student(beta) * std(replace(blank, noise=budget(x).noise))

    def interval(x: float) -> float:
        return (
            student(alpha / 2) * std(budget(x)) / calibration.inverse.sensitivity(np.array([x]))[0]
        )

    return Limits(
        lowest(lambda x: signal(x) - critical),
        lowest(lambda x: signal(x) - critical - missed(x)),
        lowest(lambda x: x - k * interval(x)),
    )


def standard_addition(calibration: Calibration, coverage: float = 0.95) -> Addition:
    """What the sample held before anything was added, from where the curve reaches zero.

    Args:
        calibration: Of the signal against the amount added, by `poly:N` or a formula.
        coverage: Of the interval.

    Example:
        >>> cal = calibrate([0, 5, 10, 15], [0.32, 0.41, 0.52, 0.60], "poly:1")
        >>> print(f"{standard_addition(cal).value:.1f}")
        16.8
    """
    if not calibration.is_classical:
        raise InputError(
            "Standard addition extrapolates, which needs a model that says how. Fit with poly:1."
        )
    found = calibration.invert(0.0, reading_std=0.0, coverage=coverage)
    if not found.unique or found.value > 0:
        raise InputError(
            "The curve does not reach zero signal below zero added. Subtract the blank's signal, "
            "and check that the input is the amount added."
        )
    return Addition(*map(float, (-found.value, found.std, -found.upper, -found.lower)))


def back_calculated(
    calibration: Calibration, x: ArrayLike, y: ArrayLike, conditions: Conditions = None
) -> Standards:
    """Each standard's signal read back through the curve, and the unweighted R².

    Args:
        calibration: Of the signal against the concentration.
        x: The standards' concentrations.
        y: Their signals.
        conditions: Further inputs by name, one value per standard.

    Example:
        >>> x, y = [1, 2, 3, 4], [0.99, 2.03, 2.97, 4.01]
        >>> back_calculated(calibrate(x, y, "poly:1"), x, y).found.round(1).tolist()
        [1.0, 2.0, 3.0, 4.0]
    """
    data = Dataset.checked(x, y, conditions=calibration.fitted_among(conditions or {}))
    found = calibration.invert(data.y, data.conditions).value
    residuals = calibration.residuals(data.x, data.y, data.conditions)
    explained = 1 - residuals @ residuals / (len(data) * data.y.var() or np.nan)
    return Standards(found, found / np.where(data.x, data.x, np.nan), float(explained))
