"""Weighted observations reduced to a bounded number of sites, so that a fit's cost is linear."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fewpoint.checks import Array

MOST_SITES = 192
_NODES = 3
_FEWEST_TO_MERGE = 48
_MOST_AT_ONCE = 100_000  # numbers


@dataclass(frozen=True, eq=False)
class Sites:
    """Any curve has the same likelihood here as on the observations, up to one noise level.

    A site of no weight speaks only of the conditions' terms.
    """

    u: Array
    weight: Array  # one over the relative noise std
    reading: Array  # weighted
    terms: Array  # of the conditions, weighted. Their prior is among the sites
    rows: float  # as many independent observations as the data are worth
    scatter: float  # the weighted sum of squares that the reduction left behind
    floor: float  # the least noise variance that is possible
    log_weights: float  # summed over the observations
    are_rows: bool  # whether the first sites are the observations themselves
    prior_std: Array | None = None  # of the terms, in noise stds

    def tempered(self, autocorrelation_time: float) -> "Sites":
        """Count every so many rows as one, where their errors are alike."""
        share, root = 1 / autocorrelation_time, autocorrelation_time**-0.5
        weighted = {name: root * getattr(self, name) for name in ("weight", "reading", "terms")}
        return replace(self, rows=share * self.rows, scatter=share * self.scatter, **weighted)

    def with_prior(self, prior_std: Array) -> "Sites":
        """Each term's prior is one more observation of it."""
        own, count = self.weight > 0, len(prior_std)
        table = np.column_stack([self.terms, self.reading])
        rest = np.vstack([table[~own], np.eye(count, count + 1) / prior_std[:, None]])
        rest = np.asarray(np.linalg.qr(np.vstack([rest, np.zeros(count + 1)]), mode="r"))
        table = np.vstack([table[own], rest[:-1]])
        return replace(
            self,
            u=np.append(self.u[own], self.u[:1].repeat(count)),
            weight=np.append(self.weight[own], np.zeros(count)),
            reading=table[:, -1],
            terms=table[:, :-1],
            scatter=self.scatter + rest[-1, -1] ** 2,
            log_weights=self.log_weights - np.log(prior_std).sum(),
            prior_std=prior_std,
        )

    @property
    def dof(self) -> float:
        """What the free straight line leaves."""
        return self.rows - 2

    @cached_property
    def used_by_terms(self) -> float:
        """Degrees of freedom."""
        if self.prior_std is None:
            return 0.0
        inverse = np.linalg.inv(self._free[1][2:, 2:])
        return len(inverse) - float(np.sum((inverse / self.prior_std[:, None]) ** 2))

    @cached_property
    def faintest(self) -> float:
        """A term of unit size whose prior std is below this cannot be seen."""
        return 0.05 / float(np.linalg.norm(self.weight))

    @cached_property
    def _free(self) -> tuple[Array, Array]:
        return np.linalg.qr(np.column_stack([self.weight, self.weight * self.u, self.terms]))

    @property
    def free(self) -> Array:
        """Orthonormal columns that span every straight line and the conditions' terms."""
        return self._free[0]

    @cached_property
    def to_slope(self) -> Array:
        """From weighted values to the slope of the straight line that fits them."""
        axes, triangle = self._free
        return axes @ np.linalg.solve(triangle.T, np.arange(len(triangle)) == 1)

    def off_free(self, weighted: Array) -> Array:
        return weighted - self.free @ (self.free.T @ weighted)

    def beyond_free(self, columns: Array) -> Array:
        """Weigh the columns, and remove what the free terms can explain."""
        return self.off_free(columns * self.weight[:, None])

    @cached_property
    def target(self) -> Array:
        return self.off_free(self.off_free(self.reading))

    @cached_property
    def log_scale(self) -> float:
        """What makes evidence comparable between different weights."""
        return self.log_weights - np.log(np.abs(np.diag(self._free[1]))).sum()

    def level(self, squares: Array | float) -> Array:
        """The likeliest noise variance, given a model's misfit."""
        return np.maximum((squares + self.scatter) / self.dof, self.floor)

    def log_likelihood(self, squares: Array) -> Array:
        total = squares + self.scatter
        bounded = np.maximum(total, self.floor * self.dof)
        return -self.dof / 2 * (np.log(bounded) + total / bounded)


def to_sites(u: Array, reading: Array, terms: Array, std: Array, floor: float) -> Sites:
    """`u` is sorted, and `terms` has a row for each."""
    rows, weight = len(u), 1 / std
    table, log_weights = np.vstack([terms.T, reading]) * weight, np.log(weight).sum()
    starts = np.flatnonzero(np.diff(u, prepend=-np.inf) > 0) if terms.size else np.arange(rows)
    # A grid has few different inputs, and the fewer the sites, the quicker the search.
    if rows <= MOST_SITES and (rows < _FEWEST_TO_MERGE or len(starts) > rows / 2):
        return Sites(u, weight, table[-1], table[:-1].T, rows, 0, floor, log_weights, True)
    if len(starts) > MOST_SITES // _NODES:
        # Bins even in u and in count serve any spacing. Small ones pin down the ends.
        half, near_ends = MOST_SITES // _NODES // 2 - 2, [u[0] + 1e-9, -0.99, 0.99, u[-1]]
        edges = np.r_[np.linspace(-1, 1, half + 1)[:-1], u[:: rows // half + 1], near_ends]
        starts = np.setdiff1d(np.append(np.searchsorted(u, edges), 0), rows)
    at, weights, reduced = _gauss_rules(u, weight, table, starts)
    rest = np.asarray(np.linalg.qr(table.T, mode="r"))
    rest = np.pad(rest, ((0, len(table) - len(rest)), (0, 0)))
    further, reduced = terms.shape[1], np.vstack([reduced, rest[:-1]])
    return Sites(
        np.append(at, at[:1].repeat(further)),
        np.append(weights, np.zeros(further)),
        reduced[:, -1],
        reduced[:, :-1],
        rows,
        rest[-1, -1] ** 2,
        floor,
        log_weights,
        are_rows=False,
    )


def _gauss_rules(
    u: Array, weight: Array, table: Array, starts: Array
) -> tuple[Array, Array, Array]:
    """For each bin, three weighted sites that give any parabola the same misfit as its rows do.

    Each row of `table` is reduced to the sites, and is left holding what no parabola explains.
    """
    counts = np.diff(starts, append=len(u))

    def summed(values: Array) -> Array:
        return np.add.reduceat(values, starts, axis=-1)

    def spread(per_bin: Array) -> Array:
        return np.repeat(per_bin, counts, axis=-1)

    levels = summed(np.diff(u, prepend=-np.inf) > 0)
    lowest, width = u[starts], u[starts + counts - 1] - u[starts]
    local = (u - spread(lowest)) / spread(np.where(width > 0, width, 1))
    # Stieltjes's recurrence gives each bin's orthonormal polynomials, and their Jacobi matrix.
    jacobi = np.zeros((len(starts), _NODES, _NODES))
    along, total = np.zeros((len(table), len(starts), _NODES)), np.sqrt(summed(weight**2))
    earlier, term = list[Array](), weight / spread(total)
    for k in range(_NODES):
        for first in range(0, len(table), at_once := _MOST_AT_ONCE // len(u) + 1):
            rest, own = table[first : first + at_once], along[first : first + at_once]
            own[..., k] = summed(rest * term)
            rest -= spread(own[..., k]) * term
        # A bin with too few different inputs gets sites of no weight, out of the others' way.
        jacobi[:, k, k] = np.where(k < levels, summed(local * term**2), 2)
        if k + 1 < _NODES:
            earlier, term = [*earlier, term], local * term
            for known in reversed(earlier):
                term -= spread(summed(term * known)) * known
            length = np.sqrt(summed(term**2)) * (k + 1 < levels)
            jacobi[:, k + 1, k], term = length, term / spread(np.where(length > 0, length, np.inf))
    nodes, axes = np.linalg.eigh(jacobi)
    axes *= np.sign(axes[:, :1])
    real = np.arange(_NODES) < levels[:, None]
    at, weights = lowest[:, None] + width[:, None] * nodes, total[:, None] * axes[:, 0]
    return at[real], weights[real], np.einsum("cbk,bkn->bnc", along, axes)[real]
