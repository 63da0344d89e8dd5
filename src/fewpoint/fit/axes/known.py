"""Known inputs: an offset, a matrix, and the second-order terms that ARD keeps."""

import numpy as np
from scipy.special import stdtrit

from fewpoint.calibration.axes import all_pairs, products
from fewpoint.checks import Array
from fewpoint.fit.axes.solution import Solution, robust_scale, worst_of_few
from fewpoint.fit.errors.outliers import MANY_ROWS, reach_of_noise
from fewpoint.models.ard import fit_ard
from fewpoint.models.least_squares import LeastSquares, least_squares

_FALSE_TERMS = 0.1  # expected on an axis that has none
_FEWEST_SPARE = 4  # rows beyond the linear terms, from which further ones are sought
_ROUNDS = 8


def fit_known(factors: Array, readings: Array, floor: Array) -> Solution:
    """`factors` are 1, the inputs and the conditions, each of size about 1.

    `floor` is the least variance of each axis.
    """
    pairs, linear = all_pairs(factors.shape[1]), factors.shape[1]
    every, used = products(factors, pairs), np.ones(len(readings), bool)
    for remaining in reversed(range(_ROUNDS)):
        terms, y = every[used], readings[used]
        chosen = [_chosen(terms, y[:, a], linear, floor[a]) for a in range(len(floor))]
        off = np.zeros(len(y), bool)
        for axis, (kept, fit) in enumerate(chosen):
            residuals = y[:, axis] - terms[:, kept] @ fit.weights
            leverage = ((terms[:, kept] @ fit.unit_root) ** 2).sum(axis=1)
            if fit.dof >= MANY_ROWS:
                scores = np.abs(residuals) / np.sqrt(np.maximum(1 - leverage, 1e-6))
                scale = max(float(robust_scale(scores)), np.sqrt(12 * floor[axis]))
                # A gross error drags sound rows off too, so the farthest go first.
                off |= scores > max(reach_of_noise(readings.size) * scale, scores.max() / 3)
            elif (row := worst_of_few(residuals, leverage, fit.dof, floor[axis])) is not None:
                off[row] = True
        if not (off.any() and remaining) or np.linalg.matrix_rank(terms[~off, :linear]) < linear:
            break
        used[np.flatnonzero(used)[off]] = False
    weights, inverses = (
        np.zeros((len(pairs), len(floor))),
        np.zeros((len(floor), *[len(pairs)] * 2)),
    )
    for axis, (kept, fit) in enumerate(chosen):
        weights[kept, axis] = fit.weights
        inverses[axis][np.ix_(kept, kept)] = fit.unit_root @ fit.unit_root.T
    dofs = np.array([fit.dof for _, fit in chosen])
    scaled = (y - terms @ weights) / np.sqrt(dofs)
    scatter = scaled.T @ scaled
    np.fill_diagonal(scatter, np.maximum(np.diag(scatter), floor))
    shared = np.einsum("afh,bhg->fagb", inverses @ (terms.T @ terms), inverses)
    keep = np.flatnonzero(inverses.any(axis=(0, 1)))
    covariance = (shared * scatter[:, None, :])[keep][:, :, keep]
    return Solution([pairs[i] for i in keep], weights[keep], covariance, scatter, dofs.min(), used)


def _chosen(terms: Array, y: Array, linear: int, floor: float) -> tuple[list[int], LeastSquares]:
    """The terms of one axis. ARD proposes, and those stay that chance would not have given."""
    kept, spare = list(range(linear)), len(y) - linear
    if spare >= _FEWEST_SPARE:
        basis = np.linalg.qr(terms[:, :linear])[0]
        rest = np.column_stack([terms[:, linear:], y - y.mean()])
        rest -= basis @ (basis.T @ rest)
        seen = np.flatnonzero(np.linalg.norm(rest[:, :-1], axis=0) > 1e-6)
        if len(seen) and rest[:, -1].var() > floor:
            found = fit_ard(rest[:, seen], rest[:, -1] / rest[:, -1].std())
            sizes = np.abs(found.weights) * np.linalg.norm(rest[:, seen], axis=0)
            for at in np.argsort(-sizes)[: min(np.count_nonzero(sizes), spare // 2)]:
                if np.linalg.cond(terms[:, [*kept, linear + seen[at]]]) < 1e8:
                    kept.append(linear + seen[at])
    while True:
        fit = least_squares(terms[:, kept], y)
        stds = np.linalg.norm(fit.unit_root, axis=1) * max(fit.scatter, np.sqrt(floor))
        scores = (np.abs(fit.weights) / stds)[linear:]
        limit = -stdtrit(fit.dof, _FALSE_TERMS / 2 / (terms.shape[1] - linear))
        if scores.min(initial=np.inf) > limit:
            return kept, fit
        del kept[linear + int(scores.argmin())]
