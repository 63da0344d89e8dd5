"""Readings at a rail, which bound the true value and say nothing of the noise."""

import numpy as np
from scipy.special import log_ndtr

from fewpoint.checks import Array
from fewpoint.fit.errors.repeats import SAME_POINT

_FEWEST_FREE_INPUTS, _FEWEST_ALIKE = 3, 3
_FINE = 2.5  # steps between readings, which no coarse meter would give
_OUT_OF_REACH = 2.5  # noise stds beyond a rail, from which a clipped reading adds nothing


def at_rails(u: Array, y: Array, step: Array, settings: Array | None = None) -> Array:
    """For rows sorted by `u`: 1 at an upper rail, -1 at a lower one, and otherwise 0.

    `settings` has a row of the conditions for each, if any were changed.
    """
    side = np.zeros(len(y), dtype=np.int8)
    for sign, extreme in ((1, y == y.max()), (-1, y == y.min())):
        if not 1 < np.count_nonzero(extreme) < len(y):
            continue
        if _is_rail(u, sign * y, extreme, step) or (
            settings is not None and _ignores_conditions(u, sign * y, extreme, step, settings)
        ):
            side[extreme] = sign
    return (
        side if not side.any() or len(np.unique(u[side == 0])) >= _FEWEST_FREE_INPUTS else 0 * side
    )


def _is_rail(u: Array, y: Array, highest: Array, step: Array) -> bool:
    edges = np.flatnonzero(np.diff(highest, prepend=False, append=False)).reshape(-1, 2)
    first, stop = edges[np.diff(edges).argmax()]
    at_end = first == 0 or stop == len(y)
    # Two equal readings could straddle a peak, and repeats at one input could be a tare.
    if stop - first < (2 if at_end else 3) or u[stop - 1] - u[first] < SAME_POINT:
        return False
    levels, counts = np.unique(y, return_counts=True)
    gaps = np.diff(levels)
    if not at_end and gaps[-1] > 3 * gaps[:-1].max(
        initial=0
    ):  # dropouts, which nothing leads up to
        return False
    # A coarse meter also reads the same where a curve levels off, but it gets there step by step.
    usual = counts[-11:-1].max()
    sudden = gaps[-1] > _FINE * step[highest][0] and counts[-1] >= 2 * usual
    return bool(sudden or counts[-1] > 4 * usual + 2)


def _ignores_conditions(u: Array, y: Array, highest: Array, step: Array, settings: Array) -> bool:
    """Whether settings that move every other reading by many steps leave the highest alike."""
    # At one input, a zero that the sensor compensates reads alike too.
    if np.ptp(u[highest]) < SAME_POINT and y.max() <= -y.min():
        return False
    distinct = np.unique(np.column_stack([y, (u / SAME_POINT).round(), settings.round(1)]), axis=0)
    levels, counts = np.unique(distinct[:, 0], return_counts=True)
    is_fine = np.diff(levels[-6:]).min() > _FINE * step[highest][0]
    return bool(is_fine and counts[-1] >= max(_FEWEST_ALIKE, 2 * counts[-11:-1].max()))


def imputed(side: Array, rail: Array, curve: Array, std: Array) -> tuple[Array, Array]:
    """Which clipped readings still bear on the curve, and what they would be expected to be."""
    beyond = side * (curve - rail) / std
    near = np.clip(beyond, -20, 20)
    mills = np.exp(-0.5 * near**2 - log_ndtr(near)) / np.sqrt(2 * np.pi)
    expected = rail + side * std * (near + mills)
    return beyond < _OUT_OF_REACH, expected
