"""Where one can measure, and where one must."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME

MOST_CONDITIONS = 4
_LEVELS = 5  # of a condition, in a design
_PRIMES = (2, 3, 5, 7, 11)


@dataclass(frozen=True, eq=False)
class Limits:
    input: Variable
    step: float | None
    settings: Array | None
    include: Array
    conditions: dict[str, Span]  # further inputs that can be set

    @classmethod
    def checked(
        cls,
        input: Variable,
        step: float | None,
        settings: ArrayLike | None,
        include: ArrayLike,
        conditions: Mapping[str, Span | None],
    ) -> "Limits":
        if step is not None and settings is not None:
            raise InputError("Give a step or a list of settings, not both.")
        limits = cls(
            input,
            None if step is None else checks.positive(step, "step"),
            None if settings is None else _inside(settings, "settings", input),
            _inside(include, "include", input),
            {
                n: checks.span(s, f"The range of {n}")
                for n, s in conditions.items()
                if s is not None
            },
        )
        if (limits.settings is not None and len(limits.settings) < 2) or limits.choices < 2:
            raise InputError(
                "The step or the settings must allow at least two inputs in the range."
            )
        if len(limits.conditions) > MOST_CONDITIONS or {DIRECTION, TIME} & set(limits.conditions):
            raise InputError(
                f"Up to {MOST_CONDITIONS} conditions can be set, and {DIRECTION} and {TIME} are "
                "only observed. Give the others without a range."
            )
        return limits

    @cached_property
    def choices(self) -> int:
        """How many different inputs can be set, counted up to a few hundred."""
        return len(np.unique(self.snap(self.input.grid(401))))

    def snap(self, x: Array, reach: float = 0.0) -> Array:
        """The nearest inputs that can be set. Without limits, ones that are short to type.

        With a `reach`, in halves of the range, they are round numbers at most that far apart.
        """
        low, high = self.input.span
        if self.settings is not None:
            return self.settings[np.searchsorted((self.settings[1:] + self.settings[:-1]) / 2, x)]
        if self.step is not None:
            steps = np.clip(
                np.round((x - low) / self.step), 0, np.floor((high - low) / self.step + 1e-9)
            )
            return np.clip(_tidy(low + steps * self.step, 1e-6 * self.step), low, high)
        if reach:
            return _round(self.input, x, reach)
        from_end = 1 - np.abs(self.input.normalise(x))
        fineness = np.clip(from_end / 10, 1e-5, 0.002) / self.input.stretch(x)
        return np.where((x == low) | (x == high), x, np.clip(_tidy(x, fineness), low, high))

    @cached_property
    def variables(self) -> list[Variable]:
        """A point is a row with one value for each: the input, and each condition that is set."""
        return [self.input, *(Variable(span, name=n) for n, span in self.conditions.items())]

    def normalise(self, points: Array) -> Array:
        return np.stack([v.normalise(points[..., i]) for i, v in enumerate(self.variables)], -1)

    def apart(self, points: Array, others: Array) -> Array:
        """From each point to each other one, in halves of the range where they differ most."""
        return np.abs(self.normalise(points)[:, None] - self.normalise(others)).max(axis=2)

    def settable(self, points: Array) -> Array:
        inside = np.clip(points, *np.transpose([v.span for v in self.variables]))
        return np.column_stack([self.snap(inside[:, 0]), inside[:, 1:]])

    def at_middle(self, x: Array) -> Array:
        middles = (_round(v, v.grid(3)[1:2], 0.1).repeat(len(x)) for v in self.variables[1:])
        return np.column_stack([x, *middles])

    def at_levels(self, x: Array, fine: bool = False) -> Array:
        """Each input under settings of the conditions that reach into all parts of their box."""
        others = self.variables[1:]
        if len(others) <= 2:
            count = 17 if fine and len(others) == 1 else 11 - 3 * len(others) + (len(others) == 1)
            places = np.array([*product(np.linspace(-1, 1, count), repeat=len(others))])
        else:
            corners = [*product((-1.0, 1.0), repeat=len(others))]
            places = np.vstack([corners, _scattered(24, len(others))])
        levels = [_round(v, v.denormalise(u), 0.08) for v, u in zip(others, places.T, strict=True)]
        return np.column_stack([np.tile(x, len(places)), *(v.repeat(len(x)) for v in levels)])

    def spread_out(self, count: int, moving: Array, crowding: float = 0.6) -> Array:
        """Points on round numbers that span the `moving` inputs. The others stand still."""
        points, axes = self.at_middle(self.input.grid(2)[:1].repeat(count)), np.flatnonzero(moving)
        places = np.column_stack(
            [toward_the_ends(count, crowding), _scattered(count, len(axes) - 1)]
        )
        for axis, u in zip(axes, places.T, strict=True):
            variable, reach = (
                self.variables[axis],
                (1.0 if crowding > 0.1 else 2.2) / max(count, 4) if axis == axes[0] else 0.1,
            )
            if axis and len(axes) > 1:
                u = np.round(u * (_LEVELS // 2)) / (_LEVELS // 2)
            values = variable.denormalise(u)
            points[:, axis] = _round(variable, values, reach) if axis else self.snap(values, reach)
        return points

    def distance(self, x: Array, others: Array) -> Array:
        """From each input to the nearest of the others, in halves of the range."""
        known = np.concatenate([[-np.inf], np.sort(self.input.normalise(others)), [np.inf]])
        u = self.input.normalise(x)
        after = np.searchsorted(known, u)
        return np.minimum(known[after] - u, u - known[after - 1])


def toward_the_ends(count: int, crowding: float) -> Array:
    """Places from -1 to 1 that are a little closer there, where a fitted curve is least sure."""
    return np.sin(crowding * np.linspace(-1, 1, count)) / np.sin(crowding)


def _scattered(count: int, axes: int) -> Array:
    """Each of a few even levels about equally often, in patterns that do not follow one another."""
    steps = np.outer(np.arange(count), np.sqrt(_PRIMES[:axes])) % 1
    return np.linspace(-1, 1, _LEVELS)[steps.argsort(axis=0).argsort(axis=0) * _LEVELS // count]


def _round(variable: Variable, values: Array, reach: float) -> Array:
    """To steps of 1, 2 or 5 times a power of ten, or to an end that is nearer."""
    widest = reach / variable.stretch(values)
    power = 10.0 ** np.floor(np.log10(widest))
    step = power * np.select([widest >= 5 * power, widest >= 2 * power], [5, 2], 1)
    (low, high), found = variable.span, _tidy(np.round(values / step) * step, power / 10)
    found = np.where(values - low <= np.abs(found - values), low, found)
    return np.clip(np.where(high - values <= np.abs(found - values), high, found), low, high)


def _tidy(x: Array, fineness: Array | float) -> Array:
    """Round to the coarsest decimal digit that is no coarser than `fineness`."""
    digits = -np.floor(np.log10(fineness))
    up, down = 10.0 ** np.maximum(digits, 0), 10.0 ** np.maximum(-digits, 0)
    return np.round(x * up / down) * down / up + 0


def _inside(values: ArrayLike, name: str, input: Variable) -> Array:
    inputs = np.unique(checks.column(values, name))
    low, high = input.span
    if len(outside := inputs[(inputs < low) | (inputs > high)]):
        raise InputError(
            f"{name} holds {outside[0]:g}, which is outside the range, {low:g} to {high:g}. "
            "Remove it or widen the range."
        )
    return inputs
