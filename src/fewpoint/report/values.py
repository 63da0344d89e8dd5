"""Readings that were turned into values, in words."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.inversion import Inversion
from fewpoint.checks import Array
from fewpoint.words import TIME, quantity, to_match

OUTSIDE = "OUTSIDE the calibrated range"


class Value(NamedTuple):
    """With no units. A field that does not apply is empty."""

    reading: str
    value: str
    std: str = ""
    interval: str = ""
    remark: str = ""


def described(fit: Calibration, readings: Array, found: Inversion, most: int) -> Iterator[Value]:
    names = ("value", "std", "lower", "upper", "in_range", "unique")
    columns = [readings, found.solutions.reshape(len(readings), -1)]
    columns += [np.ravel(getattr(found, name)) for name in names]
    for reading, solutions, value, std, lower, upper, in_range, unique in zip(
        *(column[:most] for column in columns), strict=True
    ):
        shown = quantity(reading, digits=10)
        inputs = [quantity(x, digits=5) for x in solutions[~np.isnan(solutions)]]
        if not inputs:
            yield Value(shown, "", remark=_unreached(fit, reading))
        elif not unique and reading in fit.curve.rails:
            remark = "CLIPPED, so the input may also be beyond the range"
            yield Value(shown, " to ".join(inputs[:2]), remark=remark)
        elif not unique:
            outside = "" if in_range else f"; {OUTSIDE}"
            yield Value(
                shown, " or ".join(inputs), remark=f"AMBIGUOUS: {_why_several(fit)}{outside}"
            )
        else:
            reaches = lower <= fit.range[1] and upper >= fit.range[0]
            remark = f"{OUTSIDE}, so it is not reliable"
            if in_range or (reaches and not fit.range[0] <= value <= fit.range[1]):
                remark = "" if in_range else "just outside the range, within its uncertainty"
            elif not fit.is_classical:  # nothing is known of the curve's shape out there
                yield Value(shown, f"about {quantity(value)}", remark=remark)
                continue
            band = f"{to_match(lower, std)} to {to_match(upper, std)}"
            yield Value(shown, to_match(value, std), to_match(std, std), band, remark)


def _unreached(fit: Calibration, reading: float) -> str:
    """A curve that levels off never reaches half of the readings at that end."""
    band = fit.interval(fit.range)
    for end, lower, upper in zip(fit.range, band.lower, band.upper, strict=True):
        if lower <= reading <= upper:
            return f"within the noise of the reading at {quantity(end, fit.units[0], 10)}"
    return "no input in or near the calibrated range gives this reading"


def _why_several(fit: Calibration) -> str:
    if fit.diagnostics.wrap:
        return "the readings seem to wrap, so fit again with --period"
    turns = ", ".join(quantity(x, fit.units[0], 5) for x in fit.turning_points)
    return f"the curve turns at {turns}" if turns else "more than one input gives it"


def not_given(conditions: Iterable[str], given: Container[str]) -> dict[str, str]:
    """A sentence for each of the conditions that is missing."""
    missing = (name for name in conditions if name != TIME and name not in given)
    return {name: f"{name} is not given, so its effect counts as uncertainty." for name in missing}
