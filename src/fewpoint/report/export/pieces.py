"""The smallest set of polynomial pieces that stays within tolerance, rounding included."""

import sys
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from fewpoint.calibration.precision import Real, rounded, roundoff
from fewpoint.checks import Array, Span
from fewpoint.models.variable import normalised
from fewpoint.report.export.samples import Samples, with_gaps_filled
from fewpoint.report.export.statement import Accuracy
from fewpoint.report.export.target import Stretch, Target
from fewpoint.words import counted

_DEGREES = (5, 3, 7, 4, 2, 1, 6, 8, 9, 10, 12)  # likely ones first, so that the rest give up soon
_NODES = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2


@dataclass(frozen=True)
class Pieces:
    """Each is a polynomial in a variable that runs from -1 to 1 between its edges."""

    edges: Array
    coefficients: Array  # a row for each piece, highest power first; then any columns of values
    ambiguous: list[Span]
    accuracy: Accuracy
    errors: list[Array]  # at the samples of each piece, added up over any columns

    @property
    def error_at_samples(self) -> Array:
        """For pieces of one stretch, in which neighbours share a sample."""
        found = np.zeros(sum(len(error) - 1 for error in self.errors) + 1)
        start = 0
        for error in self.errors:
            own = found[start : start + len(error)]
            np.maximum(own, error, out=own)
            start += len(error) - 1
        return found


def both_directions(target: Target) -> tuple[Pieces, Pieces]:
    """At typical conditions, if there are any."""
    forward = [Stretch(target.fit.range, target.forward)]
    return smallest(forward, target.real), smallest(target.inverse, target.real)


def smallest(stretches: list[Stretch], real: Real) -> Pieces:
    degree, parts = _fewest_numbers([s.samples for s in stretches if s.samples], real)
    ambiguous = [s.span for s in stretches if not s.samples]
    rows = [(part.at[0], _fit(part, degree, real)) for part in parts]
    rows += [(rounded(low, real), np.zeros(degree + 1)) for low, _ in ambiguous]
    starts, coefficients = zip(*sorted(rows, key=lambda row: (row[0], row[1].any())), strict=True)
    form = f"{counted(len(parts), 'polynomial')} of degree {degree}"
    errors = [_error(part, degree, real) for part in parts]
    return Pieces(
        np.append(starts, rounded(stretches[-1].span[1], real)),
        np.array(coefficients),
        ambiguous,
        Accuracy.of(form, parts, errors),
        errors,
    )


def _fewest_numbers(stretches: list[Samples], real: Real) -> tuple[int, list[Samples]]:
    """The degree and the pieces that take least memory."""
    columns, steps = max((s.values[0].size for s in stretches), default=1), _steps(stretches)
    best: tuple[int, int, list[Samples]] = sys.maxsize, 0, []
    for degree in _DEGREES:
        error, each = partial(_error, degree=degree, real=real), (degree + 1) * columns + 1
        pieces = (piece for stretch in stretches for piece in stretch.cut(error))
        parts = list(islice(pieces, best[0] // each))  # with more, it could not be the smallest
        if _steps(parts) == steps and (each * len(parts), degree) < best[:2]:
            best = each * len(parts), degree, parts
    return best[1:]


def _steps(parts: list[Samples]) -> int:
    return sum(len(part.at) - 1 for part in parts)


def _fit(part: Samples, degree: int, real: Real) -> Array:
    """Least squares on Chebyshev nodes, which comes close to the least worst error."""
    t, count = normalised(part.at, (part.at[0], part.at[-1])), len(part.at)
    by_place, by_count = np.searchsorted(t, 2 * _NODES - 1), (_NODES * (count - 1)).astype(int)
    nodes = np.union1d(by_place, by_count)
    weight, offset = part.tolerance.min() / part.tolerance[nodes], part.values[count // 2]
    # With too few samples for its degree, a polynomial could swing unseen between them.
    powers = np.vander(t[nodes], min(degree, 1 + count // 4) + 1)
    wanted = ((part.values[nodes] - offset).T * weight).T
    found = np.linalg.lstsq(powers * weight[:, None], wanted)[0]
    found[-1] += offset
    return rounded(
        np.concatenate([np.zeros((degree + 1 - len(found), *offset.shape)), found]), real
    )


def _error(part: Samples, degree: int, real: Real) -> Array:
    """A bound at each sample. Its rounding part follows the exported code, step by step."""
    coefficients = _fit(part, degree, real).reshape(degree + 1, -1)
    t = normalised(part.at, (part.at[0], part.at[-1]))
    total, slope, lost, reach = coefficients[0, :, None], 0 * t, 0 * t, np.abs(t)
    for coefficient in coefficients[1:, :, None]:
        slope = slope * t + total
        product = total * t
        total = product + coefficient
        lost = lost * reach + np.abs(product) + np.abs(total)
    lost += np.abs(slope) * (1 + 3 * reach)  # from the five operations that give t
    each = with_gaps_filled(t, total - part.values.T) + roundoff(real) * lost
    return each.sum(axis=0) + part.unavoidable
