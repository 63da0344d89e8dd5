"""A surface as a few curves in the input, each with a weight that the conditions set."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander
from numpy.typing import NDArray
from scipy.linalg import qr

from fewpoint.calibration.precision import rounded, roundoff
from fewpoint.checks import Array
from fewpoint.report.export.box import Box, widened

_MOST_DEGREE, _MOST_NODES, _MOST_TERMS, _MOST_CURVES = 24, 12_000, 400, 24
_SHARE = 0.4  # of the tolerance, which leaves the rest to the curves
_BETWEEN = 1.5  # the allowance for what lies between the points that are checked


@dataclass(frozen=True)
class Weights:
    """Each is at most 1, and a sum of products of Chebyshev polynomials in the conditions."""

    orders: NDArray[np.intp]  # a row for each product, smallest first; a column per condition
    mix: Array  # a row for each product, and a column for each weight

    def __call__(self, points: Array) -> Array:
        pairs = zip(points.T, self.orders.T, strict=True)
        return np.prod([chebvander(u, n.max())[:, n] for u, n in pairs], axis=0) @ self.mix

    def rounding(self, box: Box) -> Array:
        """A bound for each weight. It follows the exported code, step by step."""
        spans = np.array([condition.span for condition in box.conditions])
        # A condition and its ends are rounded, and five operations normalise it.
        moved = (4 + 4 * np.abs(spans).max(axis=1) / np.ptp(spans, axis=1)) * ~box.two_valued
        # A polynomial's slope is at most its order squared, and its recurrence loses as below.
        lost = self.orders**2 * moved + 1.5 * self.orders * (self.orders - 1) + (self.orders > 0)
        sizes = np.abs(self.mix)
        return roundoff(box.target.real) * (lost.sum(axis=1) @ sizes + sizes.cumsum(axis=0).sum(0))


def separated(box: Box) -> tuple[Weights, Array, Array]:
    """The weights; and at the box's samples, the curves and a bound on what their sum misses."""
    samples, rows = box.samples, box.thinned(385)
    orders, directions = _directions(box)
    points = box.points((150, 600, 1200)[min(max(int((~box.two_valued).sum()) - 1, 0), 2)])
    mix = directions / (1.05 * np.abs(Weights(orders, directions)(points)).max(axis=0))
    mix = rounded(mix, box.target.real)
    weights, readings = Weights(orders, mix)(points), box.readings(samples.at[rows], points)

    tried = []
    for count in range(1, min(mix.shape[1], len(points)) + 1):
        # The curves follow from the readings at the few points that tell the weights apart best.
        pivots = qr(weights[:, :count].T, mode="r", pivoting=True)[1][:count]
        unmix = np.linalg.pinv(weights[pivots, :count]).T
        missed = np.abs(readings[:, pivots] @ unmix @ weights[:, :count].T - readings).max(axis=1)
        tried.append(((_BETWEEN * missed / samples.tolerance[rows]).max(), pivots, unmix, missed))
        if tried[-1][0] <= _SHARE:
            break
    enough = max(_SHARE, 1.2 * min(found[0] for found in tried))
    _, pivots, unmix, missed = next(found for found in tried if found[0] <= enough)

    found = Weights(orders, mix[:, : len(pivots)])
    curves = box.readings(samples.at, points[pivots]) @ unmix
    # Every sample is checked too, at fewer points, in case a narrow feature lies between the rows.
    few = box.points(12)
    narrow = np.abs(curves @ found(few).T - box.readings(samples.at, few)).max(axis=1)
    missed = np.maximum(np.interp(samples.at, samples.at[rows], widened(missed)), narrow)
    return found, curves, _BETWEEN * missed


def _directions(box: Box) -> tuple[NDArray[np.intp], Array]:
    """The products that matter, and the mixes of them that explain most, in falling order."""
    degrees = [1 if two else _degree(box, axis) for axis, two in enumerate(box.two_valued)]
    while np.prod(np.add(degrees, 1)) > _MOST_NODES and max(degrees) > 1:
        degrees[np.argmax(degrees)] -= 1
    nodes = np.array(list(product(*(chebpts2(degree + 1) for degree in degrees))))
    values = box.in_tolerances(int(np.clip(400_000 // len(nodes), 49, 385)), nodes)
    series = values.reshape(-1, *np.add(degrees, 1))
    for axis in range(len(degrees)):
        series = _as_series(series, axis + 1)
    series = series.reshape(values.shape)
    by_size = np.argsort(np.abs(series).max(axis=0))
    slight = (np.abs(series[:, by_size]).cumsum(axis=1).max(axis=0) < _SHARE / 8).sum()
    kept = by_size[min(slight, len(by_size) - 1) :][-_MOST_TERMS:]
    orders = np.array(list(np.ndindex(*np.add(degrees, 1))))[kept]
    return orders, np.linalg.svd(series[:, kept], full_matrices=False)[2][:_MOST_CURVES].T


def _degree(box: Box, axis: int) -> int:
    """That which one condition needs, along lines through the box."""
    lines = box.lines(axis, chebpts2(_MOST_DEGREE + 1), 6)
    values = box.in_tolerances(65, lines).reshape(-1, _MOST_DEGREE + 1)
    tails = np.abs(_as_series(values, 1))[:, ::-1].cumsum(axis=1).max(axis=0)
    return max(int((tails > _SHARE / 16).sum()) - 1, 1)


def _as_series(values: Array, axis: int) -> Array:
    """From values at Chebyshev's points along one axis to his coefficients."""
    count = values.shape[axis]
    inverse = np.linalg.inv(chebvander(chebpts2(count), count - 1))
    return np.moveaxis(np.tensordot(inverse, values, (1, axis)), 0, axis)
