"""How a device finds the input behind a reading on a surface, and how far off that can be.

It works out the reading at a few stops. Where those near the given reading lie on one rise or one
fall, it halves the stretch between them. Stops crowd wherever some conditions make the curve turn.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fewpoint.calibration.precision import roundoff
from fewpoint.checks import Array
from fewpoint.report.export.box import Box, widened
from fewpoint.report.export.statement import Accuracy
from fewpoint.words import counted

_CELLS = 128
_LEVEL = 1 / 20  # a curve counts as level where the error would be this share of the range
_LAST_STEP = 1 / 32  # what halving leaves, as a share of the error


@dataclass(frozen=True)
class Brackets:
    # A row for each: its input; the error there; how near a reading must be to have come from
    # there; and the change since the last stop up to which the curve may be level or turn.
    stops: Array
    halvings: int
    accuracy: Accuracy | None  # None if no reading has a way back

    @classmethod
    def of(cls, box: Box, error: Array) -> "Brackets":
        """`error` bounds that of the exported reading, at each of the box's samples."""
        samples, unit = box.samples, roundoff(box.target.real)
        at, steps, width = samples.at, np.diff(samples.at), np.ptp(samples.at)
        # The reading is rounded too, and halving ends on one of two neighbouring numbers.
        error = widened(error + unit * np.abs(samples.values).max(axis=1) + samples.unavoidable)
        slopes = np.diff(samples.values, axis=0) / steps[:, None]
        gentlest, needed = np.abs(slopes).min(axis=1), error[1:] / (_LEVEL * width)
        noise_margin, edges = box.noise_margin + 2 * error, box.thinned(_CELLS + 1)
        if box.flat:
            ends = np.column_stack([at, error, noise_margin, 0 * at + noise_margin.max()])[[0, -1]]
            return cls(ends, 0, None)
        is_stop, level = np.isin(edges, edges[[0, -1]]), np.zeros(len(edges))
        answered = np.full(len(steps), True)
        for cell, (first, last) in enumerate(pairwise(edges)):
            own, length = slice(first, last), at[last] - at[first]
            around = slopes[max(first - 1, 0) : last + 1]
            one_way = (around > 0).all() or (around < 0).all()
            if one_way and (gentlest[own] > needed[own]).all():
                continue
            # A cell that changes by more than `level` is at least this steep all through.
            variation = np.ptp(around, axis=0).max()
            gentlest[own] = needed[own].max() + variation / 2
            change = length * (gentlest[first] + variation)
            level[cell + 1] = change + 2 * error[first : last + 1].max()
            noise_margin[[first, last]] += length * variation / 4  # how far a turn can overshoot
            is_stop[cell : cell + 2] = True
            rise = np.abs(samples.values[last] - samples.values[first]).max()
            answered[own] = rise > change / 2 and box.unique[first : last + 1].any()
        stops = np.column_stack([at[edges], error[edges], noise_margin[edges], level])[is_stop]
        if not answered.any():
            return cls(stops, 0, None)

        off = widened(np.where(answered, error[1:] / gentlest, 0)) * (1.02 + _LAST_STEP)
        finest = _LAST_STEP * (error[1:] / np.maximum(np.abs(slopes).max(axis=1), needed)).min()
        halvings = int(np.ceil(np.log2(width / finest)))
        # Where the slope jumps from one sample to the next, it may vanish between them.
        off += steps * (answered & (widened(gentlest) > 2 * gentlest))
        shares = (1.02 + _LAST_STEP) * error / np.maximum(samples.uncertainty, 1e-100)
        form = f"the same, searched by {counted(halvings, 'halving')}"
        return cls(stops, halvings, Accuracy.rounded(form, off.max(), shares.max()))
