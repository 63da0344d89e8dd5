"""Rows of any kind: arrays, lists, DataFrames, sparse matrices."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.errors import InputError, needs_extra

with needs_extra("learn"):
    from sklearn.utils import _safe_indexing, indexable

Rows = Any
Positions = NDArray[np.intp]

_BLOCK_ROWS = 1024


def count(X: Rows) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def is_flat(X: Rows) -> bool:
    """Whether each row is one item, such as a number or a document, and there are no columns."""
    return len(X.shape) == 1 if hasattr(X, "shape") else np.isscalar(X[0])


def checked(X: Rows, name: str = "X") -> Rows:
    """X itself wherever `take` can index it, as it can every array, list and DataFrame."""
    try:
        if type(X) in (str, dict):  # a length, but no rows
            raise TypeError
        (X,) = indexable(X)
        size = count(X)
    except TypeError:
        raise InputError(
            f"{name} must hold one row per measurement, but is a {type(X).__name__}. "
            "Give an array, a list of rows or a DataFrame."
        ) from None
    if not size:
        raise InputError(f"{name} has no rows. Give at least one.")
    return X


def take(X: Rows, positions: Positions | slice) -> Rows:
    """These rows, in a container of the same kind."""
    return _safe_indexing(X, positions)


def paired(X: Rows, y: Any, prefix: str = "") -> tuple[Rows, Array]:
    """Rows that `take` can index, and one finite target for each."""
    X = checked(X, f"{prefix}X")
    if is_flat(X) and getattr(y, "ndim", 1) == 2 and y.shape[1] > 1:
        raise InputError(
            f"{prefix}X is a single column and {prefix}y has {y.shape[1]} columns, so they look "
            "swapped. Give the inputs first and the target second."
        )
    targets = checks.column(y, f"{prefix}y")
    if count(X) != len(targets):
        raise InputError(
            f"{prefix}y has {len(targets)} values for {count(X)} rows. Give one for each row."
        )
    return X, targets


def folds(rows: int, parts: int, seed: int) -> Iterator[tuple[Positions, Positions]]:
    """The kept and the held-out positions of each random fold. Kept rows stay in their order."""
    order = np.random.default_rng(seed).permutation(rows)
    for held_out in np.array_split(order, min(parts, rows)):
        yield np.delete(np.arange(rows), held_out), held_out


def sample(rows: int, most: int, seed: int) -> Positions:
    return np.random.default_rng(seed).choice(rows, min(rows, most), replace=False)


def in_blocks(compute: Callable[..., Array], *arrays: Any) -> Array:
    """Apply a row-wise computation whose scratch space would be too large for all rows at once."""
    starts = range(0, count(arrays[0]), _BLOCK_ROWS)
    return np.concatenate(
        [compute(*(array[start : start + _BLOCK_ROWS] for array in arrays)) for start in starts]
    )
