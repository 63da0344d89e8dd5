"""The rows of a lookup table, and what interpolating between them adds.

Interpolation along every axis errs by no more than the sum of the errors along each.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from fewpoint.calibration.precision import Real, rounded, roundoff
from fewpoint.checks import Array
from fewpoint.report.export.box import Box, widened
from fewpoint.report.export.samples import ROUNDINGS, Samples, with_gaps_filled

MOST_ROWS = 100_000
_BETWEEN = 1.1  # the allowance for what lies between the lines that are checked


@dataclass(frozen=True)
class Grid:
    """A stretch runs from one input to the next. Its errors hold under any conditions."""

    inputs: Array
    given: dict[str, Array]  # every combination of the conditions' levels
    readings: Array  # a row for each input, and a column for each combination
    stretches: list[Samples]
    errors: list[Array]  # at the samples of each stretch
    input_errors: Array  # of each stretch; NaN where it cannot be read backward

    @classmethod
    def of(cls, box: Box) -> "Grid":
        real, samples, clear = box.target.real, box.samples, _has_one_input(box)
        lines = [_along(box, axis) for axis, two in enumerate(box.two_valued) if not two]
        error_of = partial(chord_error, real=real)

        def cut(line: Samples, share: float) -> list[Samples]:
            size = np.abs(line.values).max(axis=1)
            floor = ROUNDINGS * (line.unavoidable + roundoff(real) * size)
            wanted = replace(line, tolerance=np.maximum(share * line.tolerance, floor))
            return chords(wanted, clear if line is samples else np.full(len(size), True), real)

        share = 1 / (1 + len(lines))
        while True:
            stretches, *steps = axes = [cut(line, share) for line in (samples, *lines)]
            counts = [len(parts) + 1 for parts in axes]
            excess = np.prod(counts, dtype=float) * 2 ** box.two_valued.sum() / MOST_ROWS
            if excess <= 1 or share > 1e12:
                break
            share *= 1.1 * excess ** (1.5 / len(axes))  # chords err by their length squared

        levels = iter(map(_ends, steps))
        axes_levels = [[-1.0, 1.0] if two else next(levels) for two in box.two_valued]
        points = np.array(list(product(*axes_levels)))
        inputs = _ends(stretches)
        readings = box.readings(inputs, points)
        across = sum(max(error_of(part).max() for part in parts) for parts in steps)
        errors = [
            _BETWEEN * (error_of(part) + across * np.interp(part.at, samples.at, samples.tolerance))
            for part in stretches
        ]
        slopes = np.diff(rounded(readings, real), axis=0) / np.diff(inputs)[:, None]
        gentlest = np.maximum(slopes.min(axis=1), -slopes.max(axis=1))
        ends = np.searchsorted(samples.at, inputs)
        usable = (gentlest > 0) & (np.diff(np.cumsum(~clear)[ends]) == 0) & clear[ends[:-1]]
        worst = np.array([error.max() for error in errors])
        # A reading near the end of a stretch may be read back into the next.
        run = widened(np.divide(1, gentlest, out=0 * gentlest, where=usable))
        back = np.where(usable, widened(worst * usable) * run, np.nan)
        return cls(inputs, box.given(points), readings, stretches, errors, back)


def _ends(parts: list[Samples]) -> Array:
    return np.array([parts[0].at[0], *(part.at[-1] for part in parts)])


def _along(box: Box, axis: int) -> Samples:
    """Readings along one condition, in tolerances, with a column for each line through the box."""
    u = np.linspace(-1, 1, 2049 if (~box.two_valued).sum() == 1 else 385)
    points, span = box.lines(axis, u, 16), box.conditions[axis].span
    values = box.in_tolerances(max(300_000 // len(points), 25), points).reshape(-1, len(u)).T
    # Levels are written in full, but a device rounds them, and the condition too.
    step = np.spacing(box.target.real(np.abs(span).max())) * (len(u) - 1) / np.ptp(span)
    moved = np.abs(np.diff(values, axis=0)).max() * step
    return Samples(u, values, 1 + 0 * u, 1 + 0 * u, moved + 0 * u)


def _has_one_input(box: Box) -> NDArray[np.bool_]:
    """At each sample, whether under all conditions its reading is clear of any ambiguous one."""
    values, margin = box.samples.values, (box.noise_margin + box.samples.tolerance)[:, None]
    clear = box.unique & box.target.in_one_turn(values, values)
    for way in (slice(None), slice(None, None, -1)):
        marks = np.where(box.unique[way], -1, np.arange(len(values))[:, None])
        last = np.maximum.accumulate(marks)
        gap = np.abs(values[way] - np.take_along_axis(values[way], last, axis=0))
        clear[way] &= (last < 0) | (gap > margin[way])
    return np.asarray(clear.all(axis=1))


def chords(samples: Samples, clear: NDArray[np.bool_], real: Real) -> list[Samples]:
    """The fewest straight lines that stay within tolerance, rounding included.

    They also end where samples stop being `clear`, so that all others can be read backward.
    """
    clear, error = clear[::2], partial(chord_error, real=real)
    changes = np.flatnonzero(np.diff(clear))
    ends = np.unique([0, *(changes + clear[changes + 1]), len(clear) - 1])
    return [part for a, b in pairwise(ends) for part in samples.between(a, b).cut(error)]


def chord_error(part: Samples, real: Real) -> Array:
    """In the worst column. The ends are rounded once to the type and once more to decimals."""
    values = np.atleast_2d(part.values.T)
    ends = values[:, [0, -1]]
    chord = ends[:, :1] + np.diff(ends) / np.ptp(part.at) * (part.at - part.at[0])
    rounding = part.unavoidable.max() + 2 * roundoff(real) * np.abs(ends).max()
    return with_gaps_filled(part.at, chord - values).max(axis=0) + rounding
