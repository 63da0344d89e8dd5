"""The types in which firmware works, and how much error it may add."""

from typing import Any

import numpy as np

from fewpoint.checks import Array

Real = type[np.floating[Any]]
PRECISIONS: dict[str, Real] = {"float": np.float32, "double": np.float64}  # narrowest first
SHARE = 0.1  # of the uncertainty, that an export may add


def rounded(values: Any, real: Real) -> Array:
    return np.asarray(values, dtype=real).astype(float)


def roundoff(real: Real) -> float:
    """The most by which one operation errs, as a share of its result."""
    return float(np.finfo(real).eps) / 2
