"""A table in the form that the error model works on, with all that is known before any fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array, Span
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.errors import clipping, repeats, rounding
from fewpoint.models.variable import Variable

_DIGITS = 10  # rounding to these makes the search take the same path in any units
_FEWEST_ROUNDED_INPUTS = 8


class Resolution(NamedTuple):
    """The steps of the reading and of the input. None leaves one for the numbers to show."""

    reading: float | None = None
    input: float | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    """Sorted by input, visit by visit. Readings are centred, and scaled to a span of about 1."""

    order: Array  # each row's number in the dataset
    u: Array
    y: Array
    visit: Array | None  # None where each row counts as one
    is_coarse: bool  # whether repeats read alike, so that they share their rounding
    rail: Array  # 1 or -1 where the reading is clipped
    kept: Array
    rounding: Array  # this and the next are variances of the reading
    stated: Array | None
    input_stated: Array | None  # these are variances of u
    input_rounding: Array | None
    input_may_be_exact: bool
    finest: float  # the variance of arithmetic itself, which `rounding` includes
    centre: float
    scale: float
    log: bool = False  # whether `y` and its variances are those of the log of the reading's size

    @classmethod
    def of(
        cls, data: Dataset, input: Variable, resolution: Resolution, log: bool = False
    ) -> "Rows":
        u = input.normalise(data.x).round(_DIGITS + 1)
        order = np.argsort(u, kind="stable")
        step, rail = np.empty(len(u)), np.empty(len(u), dtype=np.int8)
        if resolution.reading is None:
            written = None if data.y_digit is None else data.y_digit[order]
            step[order] = rounding.evident_step(u[order], data.y[order], written)
        else:
            step[:] = resolution.reading
        moving = repeats.moving_conditions(data)
        settings = np.column_stack(moving)[order] if moving else None
        rail[order] = clipping.at_rails(u[order], data.y[order], step[order], settings)
        visit, is_coarse = _visits(data, moving, u, order, rail == 0)
        if visit is not None:
            middles = np.bincount(visit, u) / np.maximum(np.bincount(visit), 1)
            order = np.lexsort((visit, middles[visit].round(_DIGITS)))
        x, unit = data.x[order], np.abs(data.y[order]) if log else 1.0
        y = np.log(unit) if log else data.y[order]
        centre = float(np.median(y))
        flat = np.ptp(y) <= 1e-15 * abs(centre)
        scale = (
            (abs(centre) or 1) if flat else 2 * np.quantile(np.abs(y - centre), 0.8) or np.ptp(y)
        )
        finest = max(4e-16 * abs(centre) / scale, 10.0**-_DIGITS)
        x_step = _input_step(data) if resolution.input is None else resolution.input
        return cls(
            order=order,
            u=u[order],
            y=np.zeros(len(y)) if flat else ((y - centre) / scale).round(_DIGITS),
            visit=None if visit is None else visit[order],
            is_coarse=is_coarse,
            rail=rail[order],
            kept=np.zeros(len(y), dtype=bool) if data.kept is None else data.kept[order],
            rounding=(step[order] / unit / scale) ** 2 / 12 + finest**2,
            stated=None if data.y_std is None else (data.y_std[order] / unit / scale) ** 2,
            input_stated=None
            if data.x_std is None
            else (data.x_std[order] * input.stretch(x)) ** 2,
            input_rounding=(x_step * input.stretch(x)) ** 2 / 12 if x_step else None,
            input_may_be_exact=resolution.input is None,
            finest=finest**2,
            centre=centre,
            scale=float(scale),
            log=log,
        )

    def __len__(self) -> int:
        return len(self.u)

    @cached_property
    def readings(self) -> Array:
        """Scaled, but from their true zero."""
        readings = self.actual(self.y)
        return np.where(np.abs(readings) > 10.0**-_DIGITS * (not self.log), readings, 0)

    @cached_property
    def in_ratios(self) -> bool:
        """Whether the readings crowd toward zero, as standards do, whose noise mostly grows."""
        sizes = np.abs(self.readings[:: len(self) // 500 + 1])
        return bool(np.median(sizes) < sizes.max() / 8)

    def actual(self, y: Array) -> Array:
        """Values like `y`, in proportion to the readings themselves."""
        return np.exp(np.clip(self.scale * y, -100, 100)) if self.log else y + self.zero

    def stretch(self, y: Array) -> Array:
        """How fast `actual` changes there."""
        return self.scale * self.actual(y) if self.log else np.ones(len(y))

    @property
    def span(self) -> float:
        """Of the readings, in their own unit."""
        return float(np.ptp(self.readings) * (np.exp(self.centre) if self.log else self.scale))

    @cached_property
    def log_jacobian(self) -> Array:
        """What makes a density of `y` one of the reading itself, so that scales can be compared."""
        return -np.log(self.scale) - (self.centre + self.scale * self.y) * self.log

    @property
    def zero(self) -> float:
        return self.centre / self.scale

    def rails(self, y: Array) -> Span:
        """`y` is the dataset's."""
        low, high = self.rail.min(), self.rail.max()
        return float(y.min()) if low < 0 else -np.inf, float(y.max()) if high > 0 else np.inf


def _visits(
    data: Dataset, moving: list[Array], u: Array, order: Array, free: Array
) -> tuple[Array | None, bool]:
    groups = np.empty(len(u), dtype=np.intp)
    groups[order] = repeats.repeat_groups(u[order])
    # Repeats on a coarse meter share their rounding, however far apart in time they are.
    inside = order[free[order]]
    if not moving and repeats.on_a_coarse_meter(groups[inside], data.y[inside]).any():
        return groups, True
    return repeats.visits(u, moving), False


def _input_step(data: Dataset) -> float:
    """The last digit of inputs that were evidently read, and not set to round values."""
    some = slice(None, None, len(data) // 1000 + 1)
    levels, first = np.unique(data.x[some], return_index=True)
    if len(levels) < _FEWEST_ROUNDED_INPUTS:
        return 0.0
    written = None if data.x_digit is None else data.x_digit[some][first]
    digit, gaps = rounding.last_digits(levels, written).min(), np.diff(levels)
    # Set points keep their spacing, or change it now and then. Rounded ones flicker by a digit.
    changes = np.abs(np.diff(gaps)) > digit / 2
    uses_digit = np.mean(rounding.last_digits(levels, None) == digit) > 0.6
    return (
        float(digit) if uses_digit and changes.mean() > 0.2 and np.median(gaps) > 2 * digit else 0
    )
