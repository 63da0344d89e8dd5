"""Measurements reduced to a bounded number of sites, so that the cost is linear in the rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewpoint.checks import Array

MOST_SITES = 192
_NODES = 3


@dataclass(frozen=True)
class Sites:
    place: Array
    reading: Array
    weight: Array  # one over the relative noise std
    rows: float  # as many independent rows as the data are worth
    scatter: float  # the weighted sum of squares that the reduction left behind
    are_rows: bool

    def tempered(self, redundancy: float) -> "Sites":
        """Count every so many rows as one, where their errors are alike."""
        weight, rows = self.weight / np.sqrt(redundancy), self.rows / redundancy
        return replace(self, weight=weight, rows=rows, scatter=self.scatter / redundancy)

    @property
    def dof(self) -> float:
        """What the free straight line leaves."""
        return self.rows - 2

    @cached_property
    def faintest(self) -> float:
        """A term of unit size whose prior std is below this cannot be seen."""
        return 0.05 / float(np.linalg.norm(self.weight))

    @cached_property
    def line(self) -> Array:
        return straight_lines(self.place, self.weight)

    def off_line(self, weighted: Array) -> Array:
        return weighted - self.line @ (self.line.T @ weighted)

    def beyond_line(self, columns: Array) -> Array:
        """Weigh the columns, and remove what the free straight line can explain."""
        return self.off_line(columns * self.weight[:, None])

    @cached_property
    def target(self) -> Array:
        return self.off_line(self.reading * self.weight)


def straight_lines(place: Array, weight: Array) -> Array:
    """Two orthonormal columns that span every straight line, weighted."""
    return np.linalg.qr(np.column_stack([weight, weight * place]))[0]


def to_sites(place: Array, reading: Array, std: Array, rounding: float) -> Sites:
    """`place` is sorted. `rounding` is the least noise that the readings' digits can show."""
    rows, floor = len(place), len(place) * rounding**2
    if rows <= MOST_SITES:
        return Sites(place, reading, 1 / std, rows, floor, are_rows=True)
    # Bins even in place and in count serve any spacing. Small ones pin down the ends.
    half, near_ends = MOST_SITES // _NODES // 2 - 2, [place[0] + 1e-9, -0.99, 0.99, place[-1]]
    edges = np.concatenate(
        [np.linspace(-1, 1, half + 1)[:-1], place[:: rows // half + 1], near_ends]
    )
    starts = np.setdiff1d(np.append(np.searchsorted(place, edges), 0), rows)
    places, readings, weights, scatter = _gauss_rules(place, reading, 1 / std, starts)
    return Sites(places, readings, weights, rows, floor + scatter, are_rows=False)


def _gauss_rules(
    place: Array, reading: Array, weight: Array, starts: Array
) -> tuple[Array, Array, Array, float]:
    """For each bin, three weighted sites that give any parabola the same misfit as its rows do."""
    counts = np.diff(starts, append=len(place))

    def summed(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    def spread(per_bin: Array) -> Array:
        return np.repeat(per_bin, counts)

    levels = summed(np.diff(place, prepend=-np.inf) > 0)
    lowest, width = place[starts], place[starts + counts - 1] - place[starts]
    local = (place - spread(lowest)) / spread(np.where(width > 0, width, 1))
    # Stieltjes's recurrence gives each bin's orthonormal polynomials, and their Jacobi matrix.
    jacobi, along = np.zeros((len(starts), _NODES, _NODES)), np.zeros((len(starts), _NODES))
    total = np.sqrt(summed(weight**2))
    rest, earlier, term = reading * weight, list[Array](), weight / spread(total)
    for k in range(_NODES):
        along[:, k] = summed(rest * term)
        rest -= spread(along[:, k]) * term
        # A bin with too few different places gets sites of no weight, out of the others' way.
        jacobi[:, k, k] = np.where(k < levels, summed(local * term**2), 2)
        if k + 1 < _NODES:
            earlier, term = [*earlier, term], local * term
            for known in reversed(earlier):
                term -= spread(summed(term * known)) * known
            length = np.sqrt(summed(term**2)) * (k + 1 < levels)
            jacobi[:, k + 1, k], term = length, term / spread(np.where(length > 0, length, np.inf))
    nodes, axes = np.linalg.eigh(jacobi)
    weights, real = total[:, None] * axes[:, 0], np.arange(_NODES) < levels[:, None]
    readings = np.einsum("bk,bkn->bn", along, axes)[real] / weights[real]
    places = lowest[:, None] + width[:, None] * nodes
    return places[real], readings, np.abs(weights[real]), rest @ rest
