"""Which measurements repeat one another, and what that shows. Inputs are places from -1 to 1."""

import numpy as np
from scipy.special import fdtrc

from fewpoint.checks import Array

_SAME_INPUT, WIDEST_GROUP = 0.001, 0.004
_COARSE = 0.6  # the share of repeats that read alike, once noise is under 0.4 of the meter's step
_SIGNIFICANCE = 0.001


def repeat_groups(place: Array) -> Array:
    """A number from 0 for each row, which its repeats share. A dense sweep is cut into bins."""
    order = np.argsort(place)
    ranked = place[order]
    apart = np.diff(ranked, prepend=-np.inf) > _SAME_INPUT
    bins = (ranked - ranked[apart][np.cumsum(apart) - 1]) // WIDEST_GROUP
    groups = np.empty(len(place), dtype=np.int16)  # enough, and far quicker to sort
    groups[order] = np.cumsum(apart | (np.diff(bins, prepend=0) != 0)) - 1
    return groups


def on_a_coarse_meter(groups: Array, y: Array) -> Array:
    """Which rows are among repeats that show only the meter's last digit, and not the noise.

    Such repeats share one rounding error, so together they are worth one reading.
    """
    order = np.argsort(groups, kind="stable")
    is_repeat, reading = np.diff(groups[order]) == 0, y[order]
    alike = np.diff(reading)[is_repeat] == 0
    if alike.sum() <= _COARSE * len(alike) or groups.max() < 2:
        return np.zeros(len(y), dtype=bool)
    starts = np.flatnonzero(np.append(True, ~is_repeat))
    spread = np.maximum.reduceat(reading, starts) - np.minimum.reduceat(reading, starts)
    step = np.diff(np.unique(y)).min(initial=np.inf)
    return ((spread < 1.5 * step) & (np.bincount(groups) > 1))[groups]


def informative_rows(groups: Array, y: Array) -> Array:
    """The rows to fit: all, but of a coarse meter's repeats only the latest."""
    keep = ~on_a_coarse_meter(groups, y)
    if not keep.all():
        latest = np.zeros(groups.max() + 1, dtype=int)
        np.maximum.at(latest, groups, np.arange(len(y)))
        keep[latest] = True
    return np.flatnonzero(keep)


def noise_share(groups: Array, residual: Array, dof: float) -> float:
    """The share of the residual variance that is noise: all, unless repeats agree far better."""
    counts = np.bincount(groups)
    repeats = len(groups) - np.count_nonzero(counts)
    pure = np.sum((residual - np.bincount(groups, residual)[groups] / counts[groups]) ** 2)
    total = residual @ residual
    if repeats < 2 or dof < repeats + 1 or not 1e-12 < pure / repeats / (total / dof or 1) < 0.7:
        return 1.0
    ratio = (total - pure) / (dof - repeats) / (pure / repeats)
    if fdtrc(dof - repeats, repeats, ratio) > _SIGNIFICANCE:
        return 1.0
    return float(pure / repeats / (total / dof))
