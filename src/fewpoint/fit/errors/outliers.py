"""Readings that are far from the curve, and the odds that each is a mistake and not real shape.

Rows are sorted by the normalised input `u`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array
from fewpoint.fit.errors.repeats import SAME_POINT
from fewpoint.fit.errors.residuals import Residuals
from fewpoint.fit.errors.rows import Rows
from fewpoint.fit.errors.screening import FEWEST_SOUND, SLIPS
from fewpoint.models.average.features import OUTLIER_CHANCE

MANY_ROWS = 48  # from which a median gives the noise well enough to judge outliers by
MEDIAN_SCORE = 0.6745  # the median size of normal noise, in stds
_FAR = 8.0  # stds. Anything nearer may be noise with heavy tails, and is never left out
_STILL_FAR = 0.75  # of that, for a row that is out already, so that it does not come and go
_LIKELY = 0.1  # the chance, among the search's models, from which a row's odds are worked out
_FAR_LIKELIER = 10.0  # the odds on a mistake from which a reading is wild
_FEW_TERMS = 8  # of a curve so plain that no stretch of it is rough
_DROPOUT = 1e-3
_SIZES = 7.0  # the span, in log, of the sizes that a mistake or a shape may have
# The chance of a real shape that only this row sees, per unit of u between its neighbours.
_NARROW_SHAPE, _SHAPE_AT_END = 8e-4, 0.1
_SHAPE_IN_ROUGH = 0.02  # where the neighbours do not lie on a smooth curve themselves
_TOGETHER = 10.0  # how much rarer two mistakes in a row are than one
_IMPLAUSIBLE_END = 0.003
_SAME_INPUT = 0.002
_NEIGHBOURS, _STANDS_OUT = 8, 5.0


class Outliers(NamedTuple):
    """Rows by their place in `Rows`."""

    wild: Array
    aside: Array  # the wild, and suspects that are likelier mistakes than not
    suspects: Array
    sound_at: Array  # what each suspect would have read, had it been a mistake
    spikes: Array  # rows beyond normal noise, but for slips
    doubt: Array  # for every row: the chance that the average already discounts it


def judged(found: Residuals) -> Outliers:
    errors, rows = found.errors, found.rows
    gap, std, chance = _beyond_noise(found)
    beyond_noise, doubt = np.flatnonzero(chance), np.zeros(len(rows))
    starts = np.cumsum(errors.counts) - errors.counts if found.mixture.outliers else ()
    for site, outlier in found.mixture.outliers.items():
        own = errors.index[starts[site] : starts[site] + errors.counts[site]]
        doubt[own], own = outlier.chance, own[chance[own] == 0]
        gap[own], std[own], chance[own] = outlier.gap, outlier.std, outlier.chance
    chance[errors.is_sound] = 0
    is_far = (np.abs(gap) > _FAR * std) & (chance > 0)
    if not (off := is_far | (doubt > 0.5)).any():
        none = np.zeros(0, dtype=int)
        return Outliers(none, none, none, none, beyond_noise, doubt)
    is_likely = is_far & (chance > _LIKELY)
    sound, likely = np.flatnonzero(~is_likely & (rows.rail == 0)), np.flatnonzero(is_likely)
    odds, is_slip = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
    if len(likely) and len(sound) >= FEWEST_SOUND:
        odds[likely], is_slip[likely] = _odds(found, likely, sound, gap[likely], std[likely])
        confirmed = _confirmed(likely, sound, rows, gap)
        odds[confirmed], off[confirmed] = 0, False
    # What a sound reading repeats is no shape, so unless it is far off it is only noise.
    named = np.flatnonzero(off & (odds < _FAR_LIKELIER))
    suspects = named[is_far[named] | ~_is_repeated(named, sound[~off[sound]], rows.u)]
    return Outliers(
        wild=np.flatnonzero(odds >= _FAR_LIKELIER),
        aside=np.flatnonzero(odds >= 1),
        suspects=suspects,
        sound_at=rows.y[suspects] - gap[suspects],
        spikes=beyond_noise[~is_slip[beyond_noise]],
        doubt=doubt,
    )


def _beyond_noise(found: Residuals) -> tuple[Array, Array, Array]:
    """For every row: its gap, the std to expect of that, and 1 if no normal noise could give it."""
    errors, rows, free = found.errors, found.rows, found.rows.rail == 0
    gap, variance = found.values.copy(), found.mixture.level * errors.relative
    if rows.visit is not None:
        within = found.at_rows(found.within_visits(replace(errors, used=errors.used & free))[0])
        variance += within
    out, beyond = np.flatnonzero(~errors.used & free), np.zeros(len(rows))
    variance[out] += found.fitted_variance[out]
    std = np.sqrt(variance)
    beyond[out] = np.abs(gap[out]) > _STILL_FAR * _FAR * std[out]
    if len(rows) >= MANY_ROWS or rows.visit is not None:
        inside, scale = gap, std
        if rows.visit is not None:  # a visit's own error is no outlier among its repeats
            middle, among = _medians(rows.visit, gap)
            inside, scale = gap - middle * among, np.where(among, np.sqrt(within), std)
        scale = np.maximum(scale, step := np.sqrt(rows.rounding))
        far, factor = _far_among_many(inside / scale * free, np.sqrt(2) * step / scale)
        if rows.visit is not None:  # a visit that is far off as a whole is judged by that
            own = np.abs(gap[far]) < 2 * np.abs(inside[far]) + _FAR * std[far]
            far, factor = far[own], factor[own]
        gap[far], std[far], beyond[far] = inside[far], factor * scale[far], 1
    std[out] *= _STILL_FAR
    return gap, std, beyond


def _medians(visit: Array, values: Array) -> tuple[Array, Array]:
    """For each row: its visit's median, and whether the visit has enough rows for one."""
    edges = np.flatnonzero(np.diff(visit, prepend=-1, append=-1))
    starts, counts = edges[:-1], np.diff(edges)
    ranked = values[np.lexsort((values, np.repeat(starts, counts)))]
    middle = (ranked[starts + counts // 2] + ranked[starts + (counts - 1) // 2]) / 2
    return np.repeat(middle, counts), np.repeat(counts >= 3, counts)


def _confirmed(off: Array, sound: Array, rows: Rows, gap: Array) -> Array:
    """Those that another visit to the same input agrees with, and that no reading contradicts."""
    u, first, second = rows.u, off[:-1], off[1:]
    agree = np.abs(gap[first] - gap[second]) < 0.5 * np.abs(gap[first])
    agree &= np.abs(u[first] - u[second]) < SAME_POINT
    if rows.visit is not None and not rows.is_coarse:
        agree &= rows.visit[first] != rows.visit[second]
    pairs = np.union1d(first[agree], second[agree])
    return pairs[~_is_repeated(pairs, sound, u, SAME_POINT)]


def _odds(
    found: Residuals, rows: Array, sound: Array, gap: Array, std: Array
) -> tuple[Array, Array]:
    """On a mistake against real shape, and whether each is a slip. `sound` lists the others."""
    u, y = found.rows.u, found.rows.readings
    reading, sharp, expected = y[rows], np.zeros(len(rows)), found.rows.y[rows] - gap
    gap, std = reading - found.rows.actual(expected), std * found.rows.stretch(expected)
    for factor, chance in SLIPS.items():
        miss = np.minimum(np.abs(reading / factor - (reading - gap)) / std, 30)
        sharp += chance * (1 + miss**2 / 5) ** -3 * 0.38 / (abs(factor) * std) * (miss < 30)
    after = np.searchsorted(sound, rows)
    at_end = (after == 0) | (after == len(sound))
    left, right = sound[np.maximum(after - 1, 0)], sound[np.minimum(after, len(sound) - 1)]
    sharp += _DROPOUT * ((reading == 0) & ~at_end) / std
    sharp *= 2 * _SIZES * np.abs(gap)
    nearest = np.minimum(np.abs(u[rows] - u[left]), np.abs(u[right] - u[rows]))
    shape = _NARROW_SHAPE * (u[right] - u[left]) / 2 * np.where(right - left > 2, _TOGETHER, 1)
    # A real end may run away, but seldom turns back or dwarfs the whole curve.
    span, trend = np.ptp(y[sound]), reading - gap - y[left]
    implausible = np.abs(gap) > span * np.where((reading - y[left]) * trend < 0, 0.15, 5)
    shape[at_end] = (_SHAPE_AT_END * nearest * np.where(implausible, _IMPLAUSIBLE_END, 1))[at_end]
    if found.mixture.used_by_curve > _FEW_TERMS:
        shape[~_stand_out(rows, sound, u, found.rows.y - found.shift)] = _SHAPE_IN_ROUGH
    shape[_is_repeated(rows, sound, u)] = 0
    return (OUTLIER_CHANCE + sharp) / (shape + 1e-12), sharp > _FAR_LIKELIER * OUTLIER_CHANCE


def _is_repeated(rows: Array, sound: Array, u: Array, reach: float = 0) -> Array:
    """Whether a sound reading was taken at each row's input, and so contradicts any shape there."""
    reach = reach or min(_SAME_INPUT, 0.2 / len(u))
    ends = np.searchsorted(np.sort(u[sound], kind="stable"), u[rows, None] + [-reach, reach])
    return ends[:, 1] > ends[:, 0]


def _stand_out(rows: Array, sound: Array, u: Array, y: Array) -> Array:
    """Whether each row's neighbours lie on one cubic, and the row itself does not."""
    count = min(_NEIGHBOURS, len(sound))
    first = np.clip(np.searchsorted(sound, rows) - count // 2, 0, len(sound) - count)
    near = sound[first[:, None] + np.arange(count)]
    offset = u[near] - u[rows, None]
    offset /= np.abs(offset).max(axis=1, keepdims=True) + 1e-300
    terms, heights = offset[..., None] ** np.arange(min(4, count - 2)), y[near] - y[rows, None]
    weights = np.linalg.pinv(terms) @ heights[..., None]
    misfit = np.linalg.norm(heights - (terms @ weights)[..., 0], axis=1)
    return np.abs(weights[:, 0, 0]) > _STANDS_OUT * misfit / np.sqrt(count - terms.shape[2])


def reach_of_noise(count: int) -> float:
    """The stds that normal noise hardly ever passes among so many values."""
    return float(np.sqrt(2 * np.log(50 * count)))


def _far_among_many(scores: Array, least_scale: Array) -> tuple[Array, Array]:
    """The rows whose score no normal noise would reach, and the scale that they were judged on.

    It is a median's, over all rows or over the row's neighbours, so that outliers cannot raise it.
    """
    size, limit = np.abs(scores), reach_of_noise(len(scores))
    shown = (some := size[:: len(size) // 20_000 + 1])[some > 0]
    scale = np.maximum(np.median(shown) / MEDIAN_SCORE if len(shown) else 0, least_scale)
    rows = np.flatnonzero(size > limit * scale)
    first = np.clip(rows - 10, 0, max(len(size) - 21, 0))
    around = size[np.minimum(first[:, None] + np.arange(21), len(size) - 1)]
    scale = np.maximum(scale[rows], np.median(around, axis=1) / MEDIAN_SCORE / 1.3)
    return rows[size[rows] > limit * scale], scale[size[rows] > limit * scale]
