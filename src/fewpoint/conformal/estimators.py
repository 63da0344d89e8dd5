"""scikit-learn's conventions, with its complaints raised as `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.conformal import rows
from fewpoint.conformal.rows import Rows
from fewpoint.errors import InputError, needs_extra
from fewpoint.words import counted

with needs_extra("learn"):
    from sklearn import exceptions
    from sklearn.utils.validation import check_array, column_or_1d, validate_data

# scikit-learn's own checks look for the first three words.
RESHAPE = (
    "Reshape your data to a table: [row] for one row, and X.reshape(-1, 1) or table[['name']] for "
    "one input."
)


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """`fit` has not been called."""


def learn_columns(estimator: Any, X: Rows, y: Any) -> tuple[Rows, Array]:
    """The checked arguments of `fit`. The estimator keeps the columns' count, names and types."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if isinstance(y, np.ndarray) and y.dtype.kind == "c":
        raise InputError("Complex data not supported: y must hold real numbers.")
    X, targets = rows.paired(X, y)
    if getattr(y, "ndim", 1) == 2:
        column_or_1d(targets[:, None], warn=True)  # only for its warning
    vars(estimator).pop("n_features_in_", None)  # flat rows would leave an earlier fit's in place
    with _as_input_error():
        validate_data(estimator, X, skip_check_array=True)
    estimator._column_types = dict(X.dtypes) if hasattr(X, "iloc") and X.ndim == 2 else None
    return X, targets


def ready_to_predict(estimator: Any, X: Rows) -> Rows:
    if not estimator.__sklearn_is_fitted__():
        name = type(estimator).__name__
        raise NotFittedError(f"This {name} is not fitted yet. Call fit(X, y) first.")
    return same_columns(estimator, rows.checked(X), "X")


def same_columns(estimator: Any, X: Rows, name: str) -> Rows:
    """X, once it is known to have the columns that were fitted."""
    columns = getattr(estimator, "n_features_in_", 0)
    if columns and rows.is_flat(X):
        if not _is_one_row(X, estimator._column_types, columns):
            raise InputError(
                f"{name} is a flat list of {counted(rows.count(X), 'value')}, but the model was "
                f"fitted on {counted(columns, 'column')}. {RESHAPE}"
            )
        X = _as_table(X, estimator._column_types)
    with _as_input_error(" Give the columns that were fitted."):
        return validate_data(estimator, X, reset=False, skip_check_array=True)


def dense_numbers(X: Rows) -> Array:
    """For an estimator that needs a dense table of finite numbers."""
    if rows.is_flat(X):
        raise InputError(f"X is a flat list, with no columns. {RESHAPE}")
    with _as_input_error():
        return checks.finite(check_array(X, input_name="X"), "X")


@contextmanager
def _as_input_error(advice: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{str(error).strip()}{advice}") from None


def _is_one_row(X: Rows, types: dict[Any, Any] | None, columns: int) -> bool:
    """As `table.iloc[i]` gives it: a Series with a value for each column."""
    return hasattr(X, "iloc") and len(X) == columns and (not types or set(X.index) == set(types))


def _as_table(row: Any, types: dict[Any, Any] | None) -> Rows:
    if not types:
        return row.to_numpy()[None]
    # A Series has one type for all its values, so a category has become plain text.
    categories = {name: kind for name, kind in types.items() if kind.name == "category"}
    return row.to_frame().T[list(types)].infer_objects().astype(categories)
