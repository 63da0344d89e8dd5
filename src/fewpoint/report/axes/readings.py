"""New readings of a sensor with several axes in words: their values, or their errors."""

import numpy as np

from fewpoint.calibration.axes import AxesCalibration, Vectors
from fewpoint.fit.check import Check
from fewpoint.report.values import OUTSIDE
from fewpoint.words import heading, to_match


def value_table(
    fit: AxesCalibration, found: Vectors, most: int
) -> tuple[list[str], list[list[str]]]:
    """The headings, and a row for each of the first `most` readings."""
    rows = [
        [
            f"{to_match(value, half)} ± {to_match(half, half)}" if half > 0 else "none"
            for value, half in zip(values, upper - values, strict=True)
        ]
        + ["" if in_range else OUTSIDE]
        for values, upper, in_range in zip(
            found.value[:most], found.upper, found.in_range, strict=False
        )
    ]
    return [*(heading(name, fit.units[0]) for name in fit.input_names), ""], rows


def worst_error(fit: AxesCalibration, found: Check, row: int) -> tuple[str, float, float]:
    """What is farthest off in that row for its limit, with its error and that limit."""
    axis = (np.abs(found.error[row]) / found.limit[row]).argmax()
    name = fit.input_names[axis] if found.error.shape[1] > 1 else "length"
    return name, found.error[row, axis], found.limit[row, axis]
