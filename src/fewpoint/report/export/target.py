"""What an export has to follow: a calibration in both directions, in one type of number."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.periods import NO_PERIODS, Periods
from fewpoint.calibration.precision import SHARE, Real, rounded, roundoff
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.models.variable import Variable, grid_with_fine_ends
from fewpoint.report.export.samples import Samples, bend
from fewpoint.words import TIME

MARGIN = 4  # noise stds past an end, within which a reading still gets a value
REACH = 0.05  # of the range: the furthest past an end that such a value may lie
_PLACES = grid_with_fine_ends(4097)
# Shares of the readings' spread: the uncertainty below which data count as exact, and the error
# that is then the most and the least worth asking for.
_EXACT, _COARSEST, _FINEST = 1e-9, 1e-3, 1e-11
_EXACT_POLYNOMIAL = 1e-12  # least squares can see far smaller noise than the other fits


@dataclass(frozen=True)
class Stretch:
    span: Span
    samples: Samples | None  # None where there is no one answer


@dataclass(frozen=True)
class Target:
    fit: Calibration  # with its curve unbroken
    real: Real
    periods: Periods = NO_PERIODS

    @classmethod
    def of(cls, fit: Calibration, real: Real) -> "Target":
        unbroken = replace(fit, curve=replace(fit.curve, periods=NO_PERIODS))
        return cls(unbroken, real, fit.curve.periods)

    @cached_property
    def wrap_rounding(self) -> tuple[float, float]:
        """The most that moving an input, and a reading, to another turn loses by rounding."""
        sizes = (
            np.abs(self.fit.range).max(),
            np.abs(self.fit.curve.mean(self.fit.input.grid(65))).max(),
        )
        input, reading = (
            3 * roundoff(self.real) * (size + period.length) if period else 0.0
            for size, period in zip(sizes, self.periods[::-1], strict=True)
        )
        return input, reading

    def in_one_turn(self, readings: Array, curves: Array) -> NDArray[np.bool_]:
        """Whether no other turn of each reading lies on its curve, which is a column."""
        turn, input = self.periods
        spread = np.ptp(curves, axis=0)
        closes = input and np.ptp(self.fit.range) >= input.length
        if not turn or (closes and (spread < 1.001 * turn.length).all()):
            return np.full(readings.shape, True)
        low, high = curves.min(axis=0), curves.max(axis=0)
        return np.asarray((readings + turn.length > high) & (readings - turn.length < low))

    @property
    def type_name(self) -> str:
        return "float" if self.real is np.float32 else "double"

    @property
    def conditions(self) -> tuple[Variable, ...]:
        """Those that a device is given. Time is not: drift is known only while it was measured."""
        return tuple(c for c in self.fit.curve.model.conditions if c.name != TIME)

    def text(self, number: float) -> str:
        """The fewest digits that read back as the same number of this type."""
        return str(self.real(number))

    @cached_property
    def exact(self) -> bool:
        """Whether the measurements were computed, so that there is no uncertainty to go by."""
        _, y, std = self._curve
        share = _EXACT_POLYNOMIAL if self.fit.is_polynomial else _EXACT
        return bool(np.median(std) <= max(share * np.ptp(y), 1e-14 * np.abs(y).max()))

    @property
    def holds_calibration(self) -> bool:
        """Whether rounding to this type leaves room for an error within the share."""
        if self._ends_coincide:
            return False
        samples, spread = self.forward, np.ptp(self._curve[1])
        allowed = _COARSEST * (spread or np.inf) if self.exact else SHARE * samples.uncertainty
        return bool((samples.tolerance <= allowed).all())

    @cached_property
    def forward(self) -> Samples:
        if self._ends_coincide:
            raise InputError(f"A {self.type_name} cannot tell these inputs apart. Use double.")
        return Samples.of(
            self._reading_at,
            self._curve[0],
            self.fit.range,
            self.real,
            self.least,
            self.wrap_rounding,
        )

    @cached_property
    def inverse(self) -> list[Stretch]:
        """The readings from lowest to highest, in stretches with one input behind each or not."""
        fit, (_, y, _) = self.fit, self._curve
        try:
            corners = np.array([*fit.range, *fit.turning_points])
        except InputError:  # the curve is flat
            return [Stretch((y.min(), y.max()), None)]
        levels, noise_margin = fit.curve.mean(corners), 2 * fit.errors.noise(corners)
        low, high = self._reach(levels)
        cuts = np.unique(
            np.clip([low, high, *levels, *levels - noise_margin, *levels + noise_margin], low, high)
        )
        between = fit.invert((cuts[:-1] + cuts[1:]) / 2)
        unique = between.unique & between.in_range
        # Rounding must neither put an end's own reading out of range, nor pass an ambiguous one.
        slack, margin = np.abs(levels).max() * np.array([1e-15, 1e-12])
        low, high = cuts[0], cuts[-1] = low - slack, high + slack
        spans = []
        for one, cells in groupby(range(len(unique)), lambda cell: unique[cell]):
            ends = cuts[np.array(list(cells))[[0, -1]] + [0, 1]]
            ends += margin * np.array([ends[0] > low, -1.0 * (ends[1] < high)])
            if one and np.diff(rounded(ends, self.real)) > 0:
                spans.append((ends[0], ends[1]))
        all_spans = pairwise(np.unique([low, *np.ravel(spans), high]).tolist())
        return [Stretch(s, self._back(s) if s in spans else None) for s in all_spans]

    def _reach(self, levels: Array) -> Span:
        """The lowest and highest reading. A turn is never found exactly, so it gets some room."""
        samples = self.forward
        turns = np.flatnonzero(np.diff(np.sign(np.diff(samples.values)))) + 1
        peaks, room = samples.values[turns], bend(samples.at, samples.values)[turns]
        reached = np.concatenate(
            [levels, peaks - room, peaks + room] if len(levels) > 2 else [levels]
        )
        return reached.min(), reached.max()

    def _back(self, readings: Span) -> Samples:
        solve = partial(self._input_from, float(self.fit.invert(np.mean(readings)).value))
        return Samples.of(
            solve, self._curve[1], readings, self.real, self.least, self.wrap_rounding[::-1]
        )

    @property
    def _ends_coincide(self) -> bool:
        return not np.ptp(rounded(self.fit.range, self.real))

    @property
    def least(self) -> float:
        """An error, as a share of the values' spread, that is always tolerated."""
        return max(8 * roundoff(self.real), _FINEST) * self.exact

    @cached_property
    def _curve(self) -> tuple[Array, Array, Array]:
        x = self.fit.input.denormalise(_PLACES)
        return x, *self._reading_at(x)

    def _reading_at(self, x: Array) -> tuple[Array, Array]:
        # Unknown conditions are left out of the uncertainty, since a user may hold them steady.
        return self.fit.curve.mean(x), self.fit.budget(x).combined(without=("conditions",))

    def _input_from(self, near: float, y: Array) -> tuple[Array, Array]:
        """An error bound needs every digit, so the branch that holds `near` is solved exactly."""
        x = np.clip(self.fit.inverse.branches.exactly(y, near), *self.fit.range)
        std, most = self._reading_at(x)[1], np.ptp(self.fit.range) / 10
        # Where the curve levels off, std over slope is unbounded, and would excuse any error.
        return x, std / np.maximum(self.fit.inverse.sensitivity(x), std / most)
