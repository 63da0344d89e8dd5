"""How the scatter varies over the range, averaged over the ways in which it commonly does."""

from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array

# The common shapes: the log std's slope in u; a floor under the height above either extreme, and
# the variance's power of that; a constant part, as a share of the largest reading, beside one in
# proportion. Then the prior probability of each, in the order of `common_shapes`.
_TILTS = np.array([0, 0.35, 0.7, 1.2, 2.2, -0.35, -0.7, -1.2, -2.2])
_FLOORS, _POWERS = np.array([0.3, 0.1, 0.03, 0.1, 0.02]), np.array([2, 2, 2, 1, 1])
_CONSTANT_PARTS = np.array([0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, 1e-6])
_SHARES = np.r_[0.62, [0.035, 0.03, 0.01, 0.003] * 2, [0.012] * 5, [0.005] * 5, [0.008] * 8]
_SHARES = np.r_[_SHARES, 0.02, 0.02, 0.015, 0.015, 0.01]
_SHARES_IN_RATIOS = 0.4 * _SHARES + np.r_[np.zeros(19), 0.11, 0.26, 0.21, 0.02, np.zeros(9)]
_MOST_DOUBT = 4.0  # a shape with almost no noise somewhere must not outweigh its odds
_DOF_FOR_A_MEAN = 8
_SCORING_STEPS = 4
# Local scatter departs from the common shapes as far as its degrees of freedom outweigh these.
_LOCAL_DOF, _LOCAL_WIDTH = 40, 0.12
# A rough stretch, such as a knee in an exact table: widths in cells, and the dof of their prior.
_ROUGH = ((1.5, 0.2), (1.5, 1.5), (4, 0.2), (4, 1.5))
_FEWEST_FOR_ROUGH = 30
_ODDS_AGAINST_ROUGH = 5.0
_TAIL_DOF = 4


class Cells(NamedTuple):
    """Squared residuals, summed near some of the nodes, in the order of the input."""

    node: Array
    squares: Array
    dof: Array
    floor: Array  # the variance that is known to be there
    weight: Array  # under which the residuals came about


class Scatter(NamedTuple):
    """Variances at the nodes, beyond the floor."""

    expected: Array
    typical: Array  # to weigh the rows by
    local: Array  # a factor on these and on the floor
    residual: Array  # each cell's squares, over what the common shapes expect
    doubt: float  # the variance of the log variance between shapes, averaged over the range
    finding: str


def common_shapes(u: Array, reading: Array, in_ratios: bool) -> tuple[Array, Array]:
    """Prior probabilities, and a row of relative variances for each. Level noise comes first."""
    height = (reading - reading.min()) / (np.ptp(reading) or 1)
    size = np.abs(reading) / (np.abs(reading).max() or 1)
    steepness = np.abs(np.gradient(reading, u))  # an unsteady input shows through the slope
    steepness /= steepness.max() or 1
    variances = [
        np.exp(2 * np.outer(_TILTS, u)),
        (_FLOORS[:, None] + height) ** _POWERS[:, None],
        (_FLOORS[:, None] + 1 - height) ** _POWERS[:, None],
        _CONSTANT_PARTS[:, None] ** 2 + size**2,
        [1e-4 + size],  # counting
        (np.array([[0.4], [0.1]]) + np.abs(u)) ** 2,
        np.array([[0.4], [0.1], [0.015]]) ** 2 + steepness**2,
    ]
    return _SHARES_IN_RATIOS if in_ratios else _SHARES, np.concatenate(variances)


def estimate_scatter(nodes: Array, shapes: tuple[Array, Array], cells: Cells) -> Scatter:
    """Each shape gets its likeliest level above the floor, and counts by its likelihood."""
    (shares, relative), (at, squares, dof, floor, _) = shapes, cells
    shape = relative[:, at]
    level = (squares / shape).sum(axis=1) / dof.sum()
    for _ in range(_SCORING_STEPS if (floor > 1e-3 * level[:, None] * shape).any() else 0):
        weight = shape / (floor + level[:, None] * shape) ** 2
        level = np.maximum(weight @ (squares - dof * floor) / ((weight * shape) @ dof), 0)
    variance = floor + level[:, None] * shape
    log_odds = np.log(shares) - (np.log(variance) @ dof + (1 / variance) @ squares) / 2
    odds = np.exp(log_odds - log_odds.max())
    odds /= odds.sum()
    beyond, known = level[:, None] * relative, np.interp(nodes, nodes[at], floor)
    logs = np.log(known + beyond)
    typical = np.exp(odds @ logs)
    # On few degrees of freedom the mean between shapes has no bound, while a band's width has.
    power = min(max(dof.sum(), 1) / _DOF_FOR_A_MEAN, 1)
    residual, nearby = squares / (odds @ variance), _nearby(nodes, nodes[at])
    local = (nearby @ residual + _LOCAL_DOF) / (nearby @ dof + _LOCAL_DOF)
    return Scatter(
        expected=(odds @ beyond**power) ** (1 / power),
        typical=np.maximum(typical - known, 0),
        local=local,
        residual=residual,
        doubt=float(np.mean(odds @ np.minimum((logs - np.log(typical)) ** 2, _MOST_DOUBT))),
        finding=describe(odds[0], nodes, typical * local) if len(shares) > 1 else "",
    )


def _nearby(u: Array, others: Array) -> Array:
    return np.exp(-0.5 * np.minimum(((u[:, None] - others) / _LOCAL_WIDTH) ** 2, 99))


def rough_stretches(nodes: Array, cells: Cells, squares: Array) -> Array | None:
    """A finer factor than `Scatter.local`, if it foresees each cell far better from the others.

    It widens the band only. Were rows weighed by it, the curve would let go of the stretch.
    """
    at, dof = cells.node, cells.dof
    if len(at) < _FEWEST_FOR_ROUGH:
        return None

    def foresight(kernel: Array, prior_dof: float, usual: float) -> float:
        others = (kernel @ squares - squares + prior_dof * usual) / (kernel @ dof - dof + prior_dof)
        others = np.maximum(others, 1e-12)
        tails = (_TAIL_DOF + dof) @ np.log1p(squares / (_TAIL_DOF * others))
        return -(dof @ np.log(others) + tails) / 2

    apart = np.abs(np.subtract.outer(*[np.arange(len(at))] * 2))
    usual = max(float(np.median(squares / dof / np.maximum(1 - 2 / (9 * dof), 0.7) ** 3)), 1e-9)
    nearby = _nearby(nodes[at], nodes[at])
    to_beat = max(foresight(nearby, _LOCAL_DOF, 1), foresight(nearby, 1e9, usual))
    kernels = [(np.exp(-(np.minimum(apart / width, 7) ** 2)), prior) for width, prior in _ROUGH]
    scores = [foresight(kernel, prior, usual) for kernel, prior in kernels]
    if max(scores) < to_beat + _ODDS_AGAINST_ROUGH:
        return None
    kernel, prior = kernels[int(np.argmax(scores))]
    rough = (kernel @ squares + prior * usual) / (seen := kernel @ dof + prior)
    # A variance from so few rows is uncertain, which a band must allow for.
    return np.interp(nodes, nodes[at], rough * (1 + 2 / seen))


def describe(chance_of_level: float, nodes: Array, variance: Array) -> str:
    low, middle, high = np.sqrt(np.interp([-0.9, 0, 0.9], nodes, variance))
    if chance_of_level > 0.05:
        return "noise is constant" if chance_of_level > 0.5 and np.ptp(np.log(variance)) < 1 else ""
    if low < middle < high or low > middle > high:
        return f"noise {'grows' if high > low else 'falls'} with the input"
    return "noise varies over the range"
