"""Bayesian linear regression with automatic relevance determination."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.models.ard_kernel import factor_gram, maximise_evidence
from fewpoint.models.bases import BasisLike, Custom, as_basis


class Posterior(NamedTuple):
    weights: Array
    covariance_root: Array
    alpha: Array
    noise_std: float
    log_evidence: float
    dof: float


def fit_ard(terms: Array, y: Array) -> Posterior:
    """Work from the Gram matrix where that keeps enough digits, and from QR elsewhere."""
    size = terms.shape[1] + 1
    factor, scale = np.zeros((size, size)), np.empty(size)
    with np.errstate(all="ignore"):
        products = terms.T.dot(terms), y.dot(terms), y.dot(y)
    # NaN and overload codes fail the first route, so sound input is not scanned for them.
    if factor_gram(*products, factor, scale):
        return Posterior(*maximise_evidence(factor, scale, len(y), 1.0))
    table = np.column_stack([checks.finite(terms, "X"), checks.finite(y, "y")])
    triangle = np.linalg.qr(table, mode="r")
    scale = np.hypot.reduce(triangle, axis=0, initial=0)
    scale[scale == 0] = 1
    factor[:, : len(triangle)] = (triangle / scale).T
    # Terms that nearly cancel need huge weights, which only a far weaker first prior can reach.
    weakest = np.abs(np.diag(factor)[:-1]).min(initial=1) if len(y) > size + 1 else 1.0
    starts = [1.0, max(weakest, 1e-13) ** 2][: 1 + int(weakest < 1e-3)]
    fits = [Posterior(*maximise_evidence(factor, scale, len(y), start)) for start in starts]
    return max(fits, key=lambda fit: fit.log_evidence)


class ARD:
    """Bayesian linear regression with automatic relevance determination.

    It learns a prior precision `alpha` for each term, and prunes those where that is infinite.

    Args:
        basis: Turns inputs into terms. Without one the columns of X are the terms, and no
            intercept is added.

    Example:
        >>> X = [[1, 0.3], [2, -0.1], [3, 0.2], [4, -0.4], [5, 0.1]]
        >>> print(f"{ARD().fit(X, [2.01, 3.99, 6.0, 8.01, 9.99]).weights[0]:.2f}")
        2.00
    """

    def __init__(self, basis: BasisLike | None = None) -> None:
        self.basis = basis

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = checks.numbers(X, "X"), checks.numbers(y, "y")
        if y.ndim != 1:
            y = checks.column(y, "y")
        if len(y) < 2:
            raise InputError(f"ARD needs at least 2 rows, but got {len(y)}. Measure more.")
        if self.basis is not None:
            self._span = checks.spread(checks.finite(X, "X"))
        terms = self._terms(X)
        checks.same_length(X=terms, y=y)
        found = fit_ard(terms, y)
        if len(y) <= terms.shape[1] and found.covariance_root.shape[1] > len(y) / 2:
            raise InputError(
                f"{len(y)} rows cannot separate {terms.shape[1]} terms from noise, so the "
                "uncertainty would be far too small. Add rows or drop terms."
            )
        self.weights, self.covariance_root, self.alpha = found[:3]
        self.noise_std, self.log_evidence, self.dof = found[3:]
        return self

    @property
    def covariance(self) -> Array:
        return self.covariance_root @ self.covariance_root.T

    @property
    def relevance(self) -> Array:
        """How far the data fix each weight: from 0 (pruned) to 1 (the prior plays no part)."""
        kept = np.isfinite(self.alpha)
        return kept - np.where(kept, self.alpha, 0) * np.diag(self.covariance)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The mean and, if asked, the std of a new reading."""
        if not hasattr(self, "weights"):
            raise InputError("This ARD is not fitted yet. Call fit(X, y) first.")
        terms = self._terms(checks.finite(X, "X"))
        if terms.shape[1] != len(self.weights):
            raise InputError(f"X has {terms.shape[1]} columns, but had {len(self.weights)} in fit.")
        mean = terms @ self.weights
        if not return_std:
            return mean
        return mean, np.hypot(np.linalg.norm(terms @ self.covariance_root, axis=1), self.noise_std)

    def _terms(self, X: Array) -> Array:
        if self.basis is not None:
            basis = as_basis(self.basis)
            return basis(X if isinstance(basis, Custom) else checks.column(X, "X"), self._span)
        if X.ndim == 1:
            return X[:, None]
        if X.ndim != 2 or not X.shape[1]:
            raise InputError(f"X must be a table of rows and columns, but has shape {X.shape}.")
        return X
