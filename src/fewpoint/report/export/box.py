"""What an export with conditions has to follow: the readings over every input and condition."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from fewpoint.calibration.curve import NO_RAILS
from fewpoint.calibration.precision import SHARE, rounded, roundoff
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.models.variable import Variable, grid_with_fine_ends
from fewpoint.report.export.samples import ROUNDINGS, Samples
from fewpoint.report.export.target import Target
from fewpoint.words import DIRECTION

_AIM = 0.8 * SHARE  # the rest is for what the way back adds
_CHUNK, _SURVEY = 1 << 14, 300_000


@dataclass(frozen=True)
class Box:
    """A point is a row of conditions, each normalised to run from -1 to 1."""

    target: Target
    clipped: bool = False  # code clamps to the rails itself, which spares it their corners

    def __post_init__(self) -> None:
        for condition in self.conditions:
            if not np.ptp(rounded(condition.span, self.target.real)):
                raise InputError(
                    f"A {self.target.type_name} cannot tell the values of {condition.name} apart. "
                    "Use double."
                )

    @property
    def conditions(self) -> tuple[Variable, ...]:
        return self.target.conditions

    @cached_property
    def two_valued(self) -> NDArray[np.bool_]:
        return np.array([condition.name == DIRECTION for condition in self.conditions])

    def points(self, inside: int) -> Array:
        """The corners, and about so many more that crowd to the faces, as errors do."""
        count = len(self.conditions)
        strides = np.exp(np.arange(1, count + 1) / 2) % 1  # irrational, so no axis repeats
        spread = np.clip(-1.03 * np.cos(np.pi * (np.outer(range(inside), strides) % 1)), -1, 1)
        spread = np.where(self.two_valued, np.copysign(1, spread), spread)
        return np.unique(np.vstack([list(product((-1.0, 1.0), repeat=count)), spread]), axis=0)

    def lines(self, axis: int, levels: Array, count: int) -> Array:
        """Points at these levels of one condition, line by line, along about so many lines."""
        starts = np.unique(self.points(count) * (np.arange(len(self.conditions)) != axis), axis=0)
        points = np.repeat(starts, len(levels), axis=0)
        points[:, axis] = np.tile(levels, len(starts))
        return points

    def in_tolerances(self, count: int, points: Array) -> Array:
        """The readings at about so many of the samples' inputs, each over its tolerance."""
        rows = self.thinned(count)
        return self.readings(self.samples.at[rows], points) / self.samples.tolerance[rows, None]

    def given(self, points: Array) -> dict[str, Array]:
        # A device has no logarithm, so every condition is on a linear scale.
        pairs = zip(self.conditions, points.T, strict=True)
        return {c.name: replace(c, log=False).denormalise(u) for c, u in pairs}

    def readings(self, x: Array, points: Array) -> Array:
        """A row for each input, and a column for each point."""
        fit, given = self.target.fit, self.given(points)
        curve = fit.curve if self.clipped else replace(fit.curve, rails=NO_RAILS)
        x, found = np.clip(x, *fit.range), np.empty(len(x) * len(points))
        for start in range(0, len(found), _CHUNK):
            row, column = np.divmod(np.arange(start, min(start + _CHUNK, len(found))), len(points))
            at = {name: values[column] for name, values in given.items()}
            found[start : start + _CHUNK] = curve.mean(x[row], at)
        if not np.isfinite(found).all():
            raise InputError("The model has no value at some conditions within their ranges.")
        return found.reshape(len(x), -1)

    @cached_property
    def samples(self) -> Samples:
        """Along the input, with a column of values for each of some points all over the box."""
        target, corners = self.target, self.points(0)
        shares = np.sqrt(np.arange(1.0, len(corners) + 1))  # unequal, so that no bends cancel

        def blend(x: Array) -> tuple[Array, Array]:
            return self.readings(x, corners) @ shares / shares.sum(), np.interp(x, *self._stds[:2])

        along = Samples.of(
            blend, self._stds[0], target.fit.range, target.real, target.least, target.wrap_rounding
        )
        points = self.points(max(_SURVEY // len(along.at), 24))
        values = self.readings(along.at, points)
        each = [
            Samples.with_tolerance(
                along.at, column, along.uncertainty, target.real, 0, target.wrap_rounding
            ).unavoidable
            for column in values.T
        ]
        unavoidable = np.max(each, axis=0)
        floor = ROUNDINGS * (unavoidable + roundoff(target.real) * np.abs(values).max(axis=1))
        floor = np.maximum(floor, target.least * np.ptp(values))
        tolerance = np.maximum(_AIM * along.uncertainty, floor)
        return Samples(along.at, values, along.uncertainty, tolerance, unavoidable)

    def thinned(self, count: int) -> NDArray[np.intp]:
        """Some of the samples, by number. Each can be an edge."""
        places = (grid_with_fine_ends(count) + 1) / 2
        return 2 * np.unique(np.round(places * (len(self.samples.at) // 2)).astype(np.intp))

    @cached_property
    def noise_margin(self) -> Array:
        """At each sample, how near a reading must be to have come from there."""
        return 2 * np.interp(self.samples.at, self._stds[0], self._stds[2])

    @property
    def flat(self) -> bool:
        """Whether under all conditions the input moves the reading by less than half the noise."""
        return bool(np.ptp(self.samples.values, axis=0).max() <= self.noise_margin.min() / 4)

    @cached_property
    def unique(self) -> NDArray[np.bool_]:
        """For each of the samples' values, whether no other input gives it."""

        def rises_through(values: Array) -> NDArray[np.bool_]:
            passed = np.full(values.shape, True)
            passed[1:] &= values[1:] > np.maximum.accumulate(values)[:-1]
            passed[:-1] &= values[:-1] < np.minimum.accumulate(values[::-1])[::-1][1:]
            return passed

        values = self.samples.values
        return (rises_through(values) | rises_through(-values)) & (not self.flat)

    @cached_property
    def _stds(self) -> tuple[Array, Array, Array]:
        """Inputs, and at each the least uncertainty and the most noise under any conditions."""
        fit, corners = self.target.fit, self.points(0)
        x = fit.input.denormalise(grid_with_fine_ends(1025))
        budgets = [fit.budget(x, self.given(corner[None])) for corner in corners]
        # The curve's own std dips wherever a row was measured, so it is not counted on.
        least = np.min([b.combined(without=("conditions", "curve")) for b in budgets], axis=0)
        return x, least, np.max([b.noise for b in budgets], axis=0)


def widened(values: Array) -> Array:
    """The largest of each value and its two neighbours."""
    padded = np.pad(values, 1, mode="edge")
    return np.max([padded[:-2], values, padded[2:]], axis=0)
