"""Gross mistakes, which are looked for before any fit because they would wreck it."""

import numpy as np
from scipy.ndimage import median_filter

from fewpoint.checks import Array

FEWEST_SOUND = 4
# What a slip multiplies a number by, and the chance of it.
SLIPS = {10: 1e-3, 0.1: 1e-3, 100: 2e-4, 0.01: 2e-4, 1000: 2e-4, 0.001: 2e-4, -1: 5e-4}
_MOST_SCREENED = 5000  # among more rows, no one of them can wreck a fit
_SCREEN = 6.0  # usual steps from one row to the next


def screened(y: Array) -> Array:
    """Rows to try the first fit without: those far from the running median, for their steps.

    They are sorted by input.
    """
    if not FEWEST_SOUND < len(y) <= _MOST_SCREENED:
        return np.zeros(len(y), dtype=bool)
    half = min((len(y) - 1) // 3, 3)
    smooth = y.copy()
    for reach in range(1, half + 1):
        smooth[reach:-reach] = median_filter(y, 2 * reach + 1)[reach:-reach]
    for end, inward in ((0, 1), (-1, -1)):  # Tukey's rule for the ends
        first, second = smooth[end + inward], smooth[end + 2 * inward]
        smooth[end] = sorted((y[end], first, 3 * first - 2 * second))[1]
    off, steps = np.abs(y - smooth), np.abs(np.diff(smooth))
    usual = max(np.median(np.abs(np.diff(y))), np.ptp(smooth) / len(y))
    beside = np.minimum(np.r_[steps[1], steps], np.r_[steps, steps[-2]])
    far = off > _SCREEN * np.maximum(usual, beside / 2)
    return far & (len(y) - np.count_nonzero(far) >= FEWEST_SOUND)


def slipped_inputs(x: Array, y: Array) -> list[int]:
    """Rows far beyond all others, whose reading belongs to a tenth or less of their input.

    They are found before any fit, since they would stretch its range. Rows are in any order.
    """
    if len(x) <= FEWEST_SOUND:
        return []
    # Only the few rows at each end need be in order.
    ends = [*range(5), *range(len(x) - 5, len(x))]
    order, found = np.argpartition(x, ends), []
    outermost = x[order[ends]].tolist()
    for side in (1, -1):
        *inward, other_end = outermost[::-side]
        for count in range(1, min(3, len(x) - FEWEST_SOUND) + 1):
            nearest, last, before = inward[count - 1 : count + 2]
            if (gap := abs(nearest - last)) <= max(
                0.3 * abs(last - other_end), 3 * abs(last - before)
            ):
                continue
            in_ratios = last * before > 0 and nearest / last < 1.5 * last / before
            if not (in_ratios and gap > abs(last)):
                rest, far = np.split(order[::side], [-count])
                slips = [int(row) for row in far if _has_slipped(x[row], y[row], x[rest], y[rest])]
                found += slips if len(slips) == count else []
    return sorted(set(found))


def _has_slipped(at: float, reading: float, x: Array, y: Array) -> bool:
    if (levels := len(np.unique(x))) < 3:
        return False
    step = np.ptp(x) / (levels - 1)
    end, inner = np.unique(x)[[-1, -2] if at > x.max() else [0, 1]]
    level, rise = y[x == end].mean(), y[x == end].mean() - y[x == inner].mean()
    run_on = level + rise * (at - end) / (end - inner)
    for meant in (at / factor for factor in SLIPS if abs(factor) >= 1):
        near = np.argsort(np.abs(x - meant), kind="stable")
        near = near[np.abs(x[near] - meant) <= 3.2 * step]
        if not x.min() - 1.1 * step <= meant <= x.max() + 1.1 * step or len(np.unique(x[near])) < 3:
            continue
        terms = np.vander((x[near] - meant) / step, 2 + (len(np.unique(x[near])) > 4))
        weights = np.linalg.lstsq(terms, y[near])[0]
        misfit = np.linalg.norm(y[near] - terms @ weights) / np.sqrt(len(near) - len(weights))
        allowed = max(5 * misfit, 0.3 * abs(weights[-2]))
        # Had the input been real, the reading would have moved on by far more than that.
        if abs(reading - weights[-1]) <= allowed < 0.1 * abs(reading - run_on):
            return True
    return False
