"""How an instrument has changed from one calibration to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.units import require_conversion

_DAYS_A_YEAR = 365.25
_INPUTS = 101


@dataclass(frozen=True, eq=False)
class Drift:
    """Arrays have a column for each input, and are in the units of the latest calibration."""

    dates: tuple[date, ...]
    inputs: Array  # across the range that all the calibrations share
    change: Array  # of the reading since the first date, with a row for each date
    expanded: Array  # the 95% uncertainty of each step from one date to the next

    @property
    def steps(self) -> Array:
        return np.diff(self.change, axis=0)

    @property
    def rates(self) -> Array:
        """Of each step, per year."""
        years = np.diff([day.toordinal() for day in self.dates]) / _DAYS_A_YEAR
        return self.steps / years[:, None]

    @property
    def largest_steps(self) -> list[dict[str, Any]]:
        """Each step from one calibration to the next, where it is largest."""
        return [
            {
                "from": str(self.dates[row]),
                "to": str(self.dates[row + 1]),
                "input": float(self.inputs[at]),
                "change": float(self.steps[row, at]),
                "expanded": float(self.expanded[row, at]),
                "per_year": float(self.rates[row, at]),
            }
            for row, at in enumerate(np.abs(self.steps).argmax(axis=1))
        ]

    def std(self, x: Array, years: float) -> Array:
        """Of drift to come: rectangular, out to where the fastest rate so far would lead."""
        return np.interp(x, self.inputs, np.abs(self.rates).max(axis=0)) * years / 3**0.5


def drift(
    calibrations: Mapping[date, Calibration], nominal_slope: Callable[[Array], Array] | None = None
) -> Drift:
    """Compare the calibrations of one instrument, which was not adjusted between them.

    Args:
        calibrations: Two or more, by the date of each.
        nominal_slope: Where the readings are deviations, that of the curve they deviate from.

    Example:
        >>> old, new = (calibrate([0, 1, 2], [d, 1 + d, 2 + d], "poly:1") for d in (0, 0.2))
        >>> found = drift({date(2024, 1, 1): old, date(2026, 1, 1): new})
        >>> print(f"{found.rates.max():.2f} a year")
        0.10 a year
    """
    if len(dates := sorted(calibrations)) < 2:
        raise InputError("A history needs calibrations of at least two different dates.")
    fits = [calibrations[day] for day in dates]
    (x_unit, y_unit), whose = fits[-1].units, "the latest calibration is"
    to_latest = [
        (
            require_conversion(fit.units[0], x_unit, whose),
            require_conversion(fit.units[1], y_unit, whose, difference=bool(nominal_slope)),
        )
        for fit in fits
    ]
    ends = np.array([x(np.array(fit.range)) for fit, (x, _) in zip(fits, to_latest, strict=True)])
    if (low := ends[:, 0].max()) >= (high := ends[:, 1].min()):
        raise InputError("The calibrations share no range of inputs, so they cannot be compared.")
    inputs, means, halves = np.linspace(low, high, _INPUTS), [], []
    for fit, (x, y) in zip(fits, to_latest, strict=True):
        own = x.back(inputs)
        parts = fit.budget(own)
        means.append(y(fit.curve.mean(own)))
        fitted = stdtrit(fit.dof, 0.975) * np.hypot(parts.curve, parts.lack_of_fit)
        reference = y.scale * parts.reference
        if nominal_slope:
            reference = fit.reference_std * x.scale * nominal_slope(inputs)
        halves.append(np.hypot(y.scale * fitted, 1.96 * reference))
    change = np.array(means) - means[0]
    if turn := fits[-1].curve.periods.reading:
        change = turn.short_way(change)
    return Drift(tuple(dates), inputs, change, np.hypot(halves[1:], halves[:-1]))
