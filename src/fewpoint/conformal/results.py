"""An interval, with the promise that it carries."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.errors import InputError


class Guarantee(StrEnum):
    MODEL = "model"
    CONFORMAL = "conformal"
    CROSS_CONFORMAL = "cross-conformal"


@dataclass(frozen=True)
class Interval:
    lower: Array
    upper: Array
    coverage: float
    guarantee: Guarantee

    @property
    def width(self) -> Array:
        return self.upper - self.lower

    @property
    def centre(self) -> Array:
        return (self.lower + self.upper) / 2

    def covers(self, y: ArrayLike) -> NDArray[np.bool_]:
        """Whether each value lies within its bounds."""
        y = checks.numbers(y, "y")
        if y.size != (count := np.size(self.lower)):
            raise InputError(f"y has {y.size} values for {count} intervals. Give one for each.")
        y = y.reshape(np.shape(self.lower))
        return (self.lower <= y) & (y <= self.upper)
