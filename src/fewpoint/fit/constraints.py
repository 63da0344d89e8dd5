"""What is known of a curve beside its rows: that it only rises or falls, or closes on itself."""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from fewpoint.calibration.curve import Curve
from fewpoint.calibration.periods import Periods
from fewpoint.checks import Array
from fewpoint.errors import InputError

_CONTRADICTED = 4.0  # stds by which the curve would have to move
_LEAST_SLOPE = 0.15  # of that between the neighbouring rows, so that the curve can be read back
_FREEDOM = 0.1  # of each weight's std, by which it may move apart from the others
_MOST_LEVELS_TO_ASSUME = 16


def monotonic(curve: Curve, x: Array, y: Array, stated: bool) -> Curve:
    """The likeliest spline among those that never turn. Its uncertainty is left as it was.

    Unless that is `stated`, it applies between rows that only rise or fall, if the fit allows it.
    """
    levels, which = np.unique(x, return_inverse=True)
    heights = curve.model.working(np.bincount(which, y) / np.bincount(which))
    sign, many = np.sign(heights[-1] - heights[0]), len(levels) > _MOST_LEVELS_TO_ASSUME
    if not stated and (many or len(levels) < 3 or (sign * np.diff(heights) <= 0).any()):
        return curve
    # A spline's weights are its values near these places, and it rises wherever they do.
    ends = np.r_[-1, -1, curve.model.knots, 1, 1]
    places, own = np.convolve(ends, np.ones(3) / 3, "valid"), slice(len(ends) - 2)
    u = curve.input.normalise(levels)
    bound = stated | ((places[:-1] >= u[0]) & (places[1:] <= u[-1]))
    rises = sign * np.diff(curve.weights[own])[bound]
    if (rises > 0).all():
        return curve
    trend = np.interp(places, u, heights)
    least = _LEAST_SLOPE * np.maximum(sign * np.diff(trend), 0) * (not many)
    least = (least + 1e-3 * np.ptp(trend) * np.diff(places))[bound]
    root = curve.covariance_root
    root = np.hstack([root, _FREEDOM * np.diag(np.linalg.norm(root, axis=1))])
    moves = _least_moves(sign * np.diff(root[own], axis=0)[bound], least - rises)
    if np.linalg.norm(moves) < _CONTRADICTED * (1 + stated):
        return replace(curve, weights=curve.weights + root @ moves)
    if stated:
        turn = curve.input.denormalise(places[:-1][rises.argmin()])
        raise InputError(
            f"The curve is stated to be monotonic, but the readings clearly change direction near "
            f"{turn:.4g}. Check the rows there, or leave monotonic out."
        )
    return curve


def _least_moves(effects: Array, needed: Array) -> Array:
    """The shortest z with effects @ z >= needed, by Lawson and Hanson's reduction."""
    table = np.vstack([effects.T, needed]) / np.linalg.norm(effects, axis=1)
    wanted = np.eye(len(table))[-1]
    left = table @ nnls(table, wanted, maxiter=30 * len(needed))[0] - wanted
    return left[:-1] / max(-left[-1], 1e-100)


def closed(curve: Curve, periods: Periods) -> Curve:
    """Over a whole turn of the input, the ends meet in value and slope, if the fit allows it."""
    low, high = curve.input.span
    if not (periods.input and np.isclose(high - low, periods.input.length)):
        return curve
    step = (high - low) / 100
    x = np.array([low, low + step, high - step, high])
    across = np.array([[-1.0, 0, 0, 1], [1, -1, -1, 1]])
    gaps, root = across @ curve.mean(x), across @ curve.root_at(x)
    if periods.reading:
        gaps[0] = periods.reading.short_way(gaps[0])
    # Chords either side of the join differ by what the curve bends there.
    inside = curve.mean(np.linspace(low, high, 101))
    slack = np.diag([1e-3 * np.linalg.norm(root[0]), np.abs(np.diff(inside, 2)).max()])
    axes, sizes = np.linalg.qr(np.hstack([root, slack]).T, mode="complete")
    moves = np.linalg.lstsq(sizes[:2].T, -gaps)[0]
    if np.linalg.norm(moves) > _CONTRADICTED:
        return curve
    turned = curve.covariance_root @ axes[:-2]
    return replace(
        curve, weights=curve.weights + turned[:, :2] @ moves, covariance_root=turned[:, 2:]
    )
