"""A calibration with its conditions, in the form that a header and a component hold."""

from dataclasses import dataclass, replace

import numpy as np

from fewpoint.calibration.precision import SHARE, rounded, roundoff
from fewpoint.checks import Array
from fewpoint.report.export.box import Box
from fewpoint.report.export.brackets import Brackets
from fewpoint.report.export.pieces import Pieces, smallest
from fewpoint.report.export.samples import ROUNDINGS
from fewpoint.report.export.statement import Accuracy, SurfaceAccuracy
from fewpoint.report.export.target import Stretch, Target
from fewpoint.report.export.weights import Weights, separated
from fewpoint.words import counted


@dataclass(frozen=True)
class Surface:
    """The reading is the sum of each curve times its weight, from the last to the first."""

    limits: Array  # a row for each condition: its ends, and 1 if it has no values between them
    weights: Weights
    curves: Pieces
    brackets: Brackets
    ways: SurfaceAccuracy

    @classmethod
    def of(cls, target: Target) -> "Surface | None":
        """None for a calibration with no conditions to take."""
        if not target.conditions:
            return None
        box, unit = Box(target), roundoff(target.real)
        samples, (weights, values, missed) = box.samples, separated(box)
        sizes, count = np.abs(values), values.shape[1]
        # A curve is rounded in its product, and in each sum from then on.
        lost = sizes @ (weights.rounding(box) + unit * (2 + np.arange(count)))
        floor = ROUNDINGS * (samples.unavoidable + unit * sizes.sum(axis=1))
        left = np.max([samples.tolerance - missed - lost, samples.tolerance / 4, floor], axis=0)
        # Where the weights cannot follow the surface, finer curves would gain nothing.
        wanted = replace(samples, values=values, tolerance=np.maximum(left, missed / 4))
        curves = smallest([Stretch(target.fit.range, wanted)], target.real)
        error = missed + lost + curves.error_at_samples
        brackets = Brackets.of(box, error)
        form = f"a weighted sum of {counted(count, 'curve')}, each {curves.accuracy.form}"
        ways = SurfaceAccuracy(
            Accuracy.of(form, [samples], [error]),
            brackets.accuracy,
            ambiguous=len(brackets.stops) > 2,
            rounding_matters=bool((lost + floor > SHARE / 2 * samples.uncertainty).any()),
        )
        spans = rounded([condition.span for condition in box.conditions], target.real)
        return cls(np.column_stack([spans, box.two_valued]), weights, curves, brackets, ways)

    @property
    def coefficients(self) -> Array:
        """Curve by curve, each as a row for each piece."""
        return np.moveaxis(self.curves.coefficients, 2, 0)
