"""Plans measurements ahead: what one does to the covariance does not depend on its reading."""

import numpy as np
from scipy.special import chdtri

from fewpoint.checks import Array


def noise_bound(dof: float, chance_below: float) -> float:
    """The true noise lies below this multiple of its estimate with the given chance."""
    return float(np.sqrt(dof / chdtri(dof, chance_below))) if np.isfinite(dof) else 1.0


def after_measuring(root: Array, at: Array, noise_variance: float) -> Array:
    """The rank-one update, on a covariance root. `at` is the root's row for the measured input."""
    total = at @ at + noise_variance
    return root - np.outer(root @ at, at) / (total + np.sqrt(total * noise_variance))


def variance_drop(at_targets: Array, at: Array, noise_variance: float) -> Array:
    """How far one measurement lowers the curve's variance at each target."""
    return (at_targets @ at) ** 2 / (at @ at + noise_variance)


class Plan:
    """The curve's covariance at targets and at candidate inputs, as planned measurements shrink it.

    Both are given as rows of one root. Scale each target's row by how much its variance matters.
    """

    def __init__(self, at_targets: Array, at_candidates: Array, noise_variance: Array) -> None:
        self._root = np.vstack([at_targets, at_candidates])
        self._targets, self._noise_variance = len(at_targets), noise_variance

    @property
    def variance(self) -> Array:
        """At the targets."""
        return np.sum(self._root[: self._targets] ** 2, axis=1)

    def gains(self, together: int = 1) -> Array:
        """The drop in variance over all targets, weighted to where it is worst.

        It is given for each group of so many candidates, measured `together`.
        """
        targets, candidates = np.split(self._root, [self._targets])
        variance = self.variance
        need = (targets.T * (variance / (variance.max() or 1)) ** 2) @ targets
        if together == 1:
            total = np.sum(candidates**2, axis=1) + self._noise_variance
            return np.sum(candidates @ need * candidates, axis=1) / total
        groups = (candidates / np.sqrt(self._noise_variance)[:, None]).reshape(
            -1, together, len(need)
        )
        across = groups.transpose(0, 2, 1)
        drops = np.linalg.solve(groups @ across + np.eye(together), groups @ need @ across)
        return np.trace(drops, axis1=1, axis2=2)

    def measure(self, candidate: int) -> None:
        at = self._root[self._targets + candidate]
        self._root = after_measuring(self._root, at, self._noise_variance[candidate])
