"""Known length: the ellipsoid nearest to the readings, under a prior that it is near a sphere."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from fewpoint.calibration.poses import lengths
from fewpoint.checks import Array
from fewpoint.fit.axes.solution import Solution, robust_scale, worst_of_few
from fewpoint.fit.errors.outliers import MANY_ROWS, reach_of_noise

# The matrix differs from a multiple of the identity by Student's t, of this scale and dof.
_SHAPE, _SHAPE_DOF = 0.1, 4.0
_DRIFT = 0.1  # the prior std of what a condition does over half its span, as a share of the field
_REPEAT_DOF = 4.0  # how far the scatter within visits speaks for the scatter between them
_GROSS = 4.0  # times the distance from the middle within which most readings lie
_STEPS, _ROUNDS = 60, 5


def parameter_count(axes: int, conditions: int) -> int:
    return axes * (axes + 3) // 2 + 2 * axes * conditions


def bulk(readings: Array) -> tuple[Array, float, Array]:
    """The middle of the readings, their size, and those that are not grossly far from it."""
    middle = np.sort(readings, axis=0)[len(readings) // 2]
    away = lengths(readings - middle)
    size = float(np.sort(away)[int(0.85 * len(away))] or away.max())
    return middle, size, away <= _GROSS * size


def fit_ellipsoid(
    readings: Array,
    conditions: Array,
    start: tuple[Array, float, Array],
    floor: float,
    repeated: bool,
) -> Solution:
    """The inputs have length 1, and the conditions size 1. `start` is the readings' `bulk`.

    `floor` is the least variance of a row, and `repeated` says that repeats have measured it.
    """
    middle, size, used = start
    fit = _Ellipsoid(
        np.ascontiguousarray((readings - middle) / size),
        conditions,
        used,
        floor / size**2,
        repeated,
    )
    if len(readings) >= MANY_ROWS + len(fit.theta):
        fit.settle(used, robust=True)
        for _ in range(_ROUNDS):
            scale = max(float(robust_scale(fit.distances)), np.sqrt(3 * fit.floor))
            before, used = used, np.abs(fit.distances) <= reach_of_noise(len(used)) * scale
            if fit.dof and (before == used).all():
                break
            fit.settle(used)
    else:
        fit.settle(used)
        for _ in range(_ROUNDS):
            slopes = fit.slopes[used]
            leverage = ((slopes @ fit.covariance) * slopes).sum(axis=1) / fit.variance
            if (row := worst_of_few(fit.distances[used], leverage, fit.dof, fit.floor)) is None:
                break
            used[np.flatnonzero(used)[row]] = False
            fit.settle(used)
    weights, flat = size * fit.weights(fit.theta), size * fit.basis
    weights[0] += middle
    covariance = (flat.T @ fit.covariance @ flat).reshape(weights.shape * 2)
    scatter = size**2 * fit.variance * np.eye(len(middle))
    return Solution(fit.pairs, weights, covariance, scatter, fit.dof, used)


class _Ellipsoid:
    """Gauss-Newton on the distances. The matrix is symmetric, as a length shows no rotation."""

    def __init__(
        self, readings: Array, conditions: Array, used: Array, floor: float, repeated: bool
    ) -> None:
        self.readings, self.floor, self.prior_dof = readings, floor, _REPEAT_DOF * repeated
        axes = self.axes = readings.shape[1]
        self.conditions = np.ascontiguousarray(conditions)
        layout = _layout(axes, conditions.shape[1])
        self.pairs, self.basis, self.radius, self.shape, self.drift = layout
        y = readings[used]
        terms = np.column_stack([2 * y, np.ones(len(y))])
        centre = np.linalg.solve(terms.T @ terms, np.einsum("ni,ni->n", y, y) @ terms)
        self.theta = axes * self.radius * np.sqrt(centre[axes] + centre[:axes] @ centre[:axes])
        self.theta[:axes] = centre[:axes]
        self.distances, self.slopes = self._measure(self.theta)
        self.dof = 0.0  # until a plain fit has been made

    def weights(self, theta: Array) -> Array:
        return (theta @ self.basis).reshape(-1, self.axes)

    def settle(self, used: Array, robust: bool = False) -> None:
        count, fitted, shapes = used.sum(), float(len(self.theta)), self.axes * (self.axes + 1) / 2
        counted, slack = used.astype(float), 1e-9 * np.eye(len(self.theta))
        for _ in range(_STEPS):
            distances, squares, trust = self.distances, self.distances**2, counted
            # The noise's prior is flat in its std, which costs one degree of freedom: a few
            # residuals are too often small by luck.
            dof = max(count - fitted - 1, 0 if self.prior_dof else 0.5) + self.prior_dof
            if robust:  # Cauchy's weights
                variance = max(float(robust_scale(distances)) ** 2, self.floor)
                trust = counted / (variance + squares / 6)
            else:
                variance = max((counted @ squares + self.prior_dof * self.floor) / dof, self.floor)
                trust = counted / variance
            radius = self.radius @ self.theta
            skew = self.shape @ self.theta / radius
            width = ((_SHAPE_DOF * _SHAPE**2 + skew @ skew) / (_SHAPE_DOF + shapes - 1)) ** 0.5
            prior = np.concatenate([self.shape / width, self.drift / _DRIFT])
            pull = prior @ self.theta / radius
            tilt = (prior - pull[:, None] * self.radius) / radius
            weighted = self.slopes.T * trust
            data, gradient = weighted @ self.slopes, weighted @ distances - pull @ tilt
            self.covariance = np.linalg.inv(data + tilt.T @ tilt + slack * (1 + 1e-5 * data))
            self.variance, fitted = float(variance), np.vdot(self.covariance, data)
            self.dof, step = 0.0 if robust else dof, self.covariance @ gradient
            if step @ gradient < (count / 10 if robust else 1e-3):
                return
            if not self._advance(step, trust, prior, trust @ squares + pull @ pull):
                return

    def _advance(self, step: Array, trust: Array, prior: Array, cost: float) -> bool:
        """Take as much of the step as lowers the cost, if any of it does."""
        for halvings in range(12):
            theta = self.theta + step / 2**halvings
            if found := self._measure(theta):
                pull = prior @ theta / (self.radius @ theta)
                if trust @ found[0] ** 2 + pull @ pull < cost:
                    self.theta, (self.distances, self.slopes) = theta, found
                    return True
        return False

    def _measure(self, theta: Array) -> tuple[Array, ...]:
        """Each reading's distance from the surface, and how far each parameter moves it there."""
        from fewpoint.fit.axes.projection import project

        weights = self.weights(theta)
        distances, moves = (
            np.empty(len(self.readings)),
            np.empty((len(self.readings), weights.size)),
        )
        if not project(self.readings, self.conditions, weights, distances, moves):
            return ()
        return distances, moves @ self.basis.T


@cache
def _layout(axes: int, conditions: int) -> tuple[list[tuple[int, int]], Array, Array, Array, Array]:
    """The terms, and the maps from parameters to weights, mean radius, shape and drift."""
    further = range(1 + axes, 1 + axes + conditions)
    pairs = [(0, i) for i in range(further.stop)] + [
        (1 + a, c) for c in further for a in range(axes)
    ]
    entries = list(combinations_with_replacement(range(axes), 2))
    cells = [[(0, a)] for a in range(axes)] + [[(1 + a, b), (1 + b, a)] for a, b in entries]
    cells += [[(c, a)] for c in further for a in range(axes)]
    cells += [[(row, i - 1)] for row, (i, _) in enumerate(pairs) if i]
    basis = np.zeros((len(cells), len(pairs) * axes))
    for parameter, own in enumerate(cells):
        basis[parameter, [row * axes + axis for row, axis in own]] = 1
    matrix, identity = basis[:, axes : axes + axes**2].T, np.eye(axes).ravel()
    radius = identity @ matrix / axes
    drift = np.eye(len(cells))[axes + len(entries) :]
    return pairs, basis, radius, matrix - np.outer(identity, radius), drift
