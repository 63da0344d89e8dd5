"""Interpolation between neighbouring rows, as the average's rival on tables that are all but exact.

The catalogue cannot follow a maker's table to its last digit through a knee or a splice, and a
series that meets every row can ring between them. Each is trusted where it foresees rows better.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator
from scipy.ndimage import convolve1d

from fewpoint.checks import Array

FEWEST_ROWS, MOST_ROWS = 20, 2000
_SMOOTH = 3.0  # how much the misses grow at twice the spacing: 1 for noise, 1.4 for slow error
_NEARBY = np.array([0.02, 0.1, 0.5, 1, 0.5, 0.1, 0.02]) / 2
_AS_GOOD, _FAR_BETTER = 3.0, 8.0  # the average's std over the misses: where its share falls
_STEPS_BETWEEN_ROWS = 4


class Interpolation(NamedTuple):
    nodes: Array  # at the rows and between them
    curve: Callable[[Array], Array]
    share: Callable[[Array], Array]  # that it has in the result, from 0 to 1
    std: Callable[[Array], Array]


def rival(u: Array, y: Array, least: Array, std: Callable[[Array], Array]) -> Interpolation | None:
    """None where the average is nowhere clearly worse.

    `u` rises, `least` is each reading's known std, and `std` is the average's for a new reading.
    """
    if not FEWEST_ROWS <= len(u) <= MOST_ROWS or np.diff(u).min() < 1e-6:
        return None
    missed, middles = _misses(u, y), (u[1:] + u[:-1]) / 2
    nearby = np.sqrt(convolve1d(missed**2, _NEARBY, mode="nearest"))
    nearby = np.maximum(nearby, 1.4 * least)
    advantage = np.log(std(middles) / np.maximum(nearby[1:], nearby[:-1]) / _AS_GOOD)
    if advantage.max() <= 0:
        return None
    coarser = np.empty(len(u))
    coarser[::2], coarser[1::2] = _misses(u[::2], y[::2]), _misses(u[1::2], y[1::2])
    is_smooth = (coarser > _SMOOTH * missed) | (missed < 3 * least)
    if is_smooth.mean() < 0.7:
        return None
    # The share changes slowly, so that the two curves are not stitched together row by row.
    share = np.clip(advantage / np.log(_FAR_BETTER / _AS_GOOD), 0, 1)
    share = np.clip(convolve1d(share, np.ones(7), mode="nearest"), 0, 1)
    cubic, monotone = CubicSpline(u, y), PchipInterpolator(u, y)
    steps = np.arange(0, len(u) - 0.99, 1 / _STEPS_BETWEEN_ROWS)
    # Beside a kink a cubic overshoots, so it is kept within the rows wherever they are monotone.
    rises = np.pad(np.sign(np.diff(y)), 1, mode="edge")
    steady = (rises[:-2] == rises[1:-1]) & (rises[1:-1] == rises[2:])
    nodes = np.interp(steps, np.arange(len(u)), u)
    gap = np.minimum(steps.astype(int), len(u) - 2)
    backward = np.bincount(gap[:-1], np.diff(cubic(nodes)) * rises[1:-1][gap[:-1]] < 0) > 0
    values = np.where((steady & backward)[gap], monotone(nodes), cubic(nodes))
    return Interpolation(
        nodes,
        CubicSpline(nodes, values),
        lambda at: np.interp(at, middles, share) * (u[0] <= at) * (at <= u[-1]),
        lambda at: np.interp(at, u, nearby),
    )


def _misses(u: Array, y: Array) -> Array:
    """How far each row lies from the cubic through the four nearest others.

    An end takes its neighbour's, since nothing is extrapolated.
    """
    rows = np.arange(len(u)).clip(1, len(u) - 2)
    near = np.clip(rows - 2, 0, len(u) - 5)[:, None] + np.arange(5)
    apart = u[near][:, :, None] - u[near][:, None, :] + np.eye(5)
    weights = 1 / apart.prod(axis=2)
    own = weights[near == rows[:, None]]
    return np.abs(np.sum(weights * (y[near] - y[rows, None]), axis=1) / own)
