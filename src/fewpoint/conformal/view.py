"""Standardised numbers for the difficulty signals, from rows of any kind."""

from collections import Counter
from numbers import Real

import numpy as np
from scipy import sparse

from fewpoint.checks import Array
from fewpoint.conformal.rows import Positions, Rows

_SPARSE_COLUMNS = 100
_TEXT_LEVELS = 12
_number_or_nan = np.frompyfunc(lambda cell: cell if isinstance(cell, Real) else np.nan, 1, 1)


class NumericView:
    """A gap becomes the column's mean, and text becomes indicators of its commonest values."""

    def __init__(self, X: Rows) -> None:
        self._busiest: Positions | slice = slice(None)
        if sparse.issparse(X):
            self._busiest = np.argsort(-np.ravel((X != 0).sum(0)))[:_SPARSE_COLUMNS]
        cells = self._cells(X)
        self._levels = [] if cells.dtype != object else _common_text(cells)
        known = np.ma.masked_invalid(self._numbers(cells))
        self._mean = known.mean(0).filled(0)
        self._std = np.where(known.ptp(0).filled(0) > 0, known.std(0).filled(0), np.inf)

    def __call__(self, X: Rows) -> Array:
        numbers = self._numbers(self._cells(X))
        offsets = np.where(np.isfinite(numbers), numbers - self._mean, 0)
        return np.clip(offsets / self._std, -1e6, 1e6)

    def _cells(self, X: Rows) -> Array:
        if sparse.issparse(X):
            return X.tocsr()[:, self._busiest].toarray()
        cells = np.asarray(X, dtype=None if hasattr(X, "shape") else object)
        cells = cells if cells.dtype.kind in "biufmM" else cells.astype(object)
        return cells.reshape(len(cells), -1)

    def _numbers(self, cells: Array) -> Array:
        indicators = [
            [isinstance(cell, str) and cell == text for cell in cells[:, at]]
            for at, text in self._levels
        ]
        numbers = _number_or_nan(cells) if cells.dtype == object else cells
        return np.column_stack([numbers.astype(float), *indicators])


def _common_text(cells: Array) -> list[tuple[int, str]]:
    """Each column's commonest texts, with its position."""
    counts = [Counter(cell for cell in column if isinstance(cell, str)) for column in cells.T]
    return [
        (at, text)
        for at, count in enumerate(counts)
        for text, times in count.most_common(_TEXT_LEVELS)
        if times > 1
    ]
