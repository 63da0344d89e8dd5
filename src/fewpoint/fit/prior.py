"""What the earlier units of a product have in common."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebpts2

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.periods import Period
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.models.variable import Variable, grid_with_fine_ends
from fewpoint.units import require_same_units
from fewpoint.words import DIRECTION, TIME

FEWEST_UNITS = 3
_MOST_MODES = 20
_LEVELS = (0, 9, 6, 4, 3)  # of each condition, by how many there are
_MOST_NOISE_DOF = 60
_MOST_LEFT_OUT = 40


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """What the earlier units of a product have in common, as `Prior.learn` or `load` gives it.

    Example:
        >>> x = [0, 2, 4, 6, 8, 10]
        >>> prior = Prior.learn(calibrate(x, [gain * v for v in x]) for gain in (0.98, 1.01, 1.02))
        >>> print(f"{calibrate([10], [9.9], prior=prior).predict(5).mean:.2f}")
        4.95
    """

    # Each array has a row per input. `mean` and `modes` have those for each level of conditions.
    inputs: Array
    mean: Array
    modes: Array  # each column is one std of a way in which units differ
    unseen: Array  # the std of what a new unit does that no mode describes
    noise: Array
    noise_dof: float  # how closely a new unit's noise follows `noise`
    units: int
    terms: float  # how many parameters a unit's curve took without a prior
    log: bool = False
    measured_in: tuple[str, str] = ("", "")  # the units of the input and the reading, if known
    shift: float = 0.0  # of a log axis that has a blank
    conditions: tuple[tuple[str, float, float], ...] = ()  # each one's name and range

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The conditions."""
        return tuple(Variable((low, high), name=name) for name, low, high in self.conditions)

    @property
    def input(self) -> Variable:
        return Variable(self.range, self.log, shift=self.shift)

    @property
    def range(self) -> Span:
        return float(self.inputs[0]), float(self.inputs[-1])

    @classmethod
    def learn(cls, calibrations: Iterable[Calibration], names: Sequence[str] = ()) -> "Prior":
        """Learn from three or more earlier units, which must be of one product and one range.

        Args:
            calibrations: One for each unit. Any units of measure that they state must agree.
            names: What to call each in a message; by default its number.

        Example:
            >>> x = [0, 2, 4, 6, 8, 10]
            >>> Prior.learn(calibrate(x, [gain * v for v in x]) for gain in (0.98, 1.01, 1.02))
            <Prior: 3 units on 0 to 10>
        """
        units, stated = list(calibrations), ("", "")
        names = names or [f"Calibration {number + 1}" for number in range(len(units))]
        prior = cls.describing(units, names)
        for name, unit in zip(names, units, strict=True):
            require_same_units(unit.units, stated, f"{name} is")
            stated = stated[0] or unit.units[0], stated[1] or unit.units[1]
        curves = np.array([unit.curve.mean(prior.inputs) for unit in units])
        curves = in_one_turn(curves, curves[0], units[0].curve.periods.reading)
        _refuse_strangers(curves, prior.noise, names)
        return replace(prior, measured_in=stated)

    @classmethod
    def describing(cls, units: list[Calibration], names: Sequence[str] = ()) -> "Prior":
        """Whatever these units are like, faulty ones included."""
        input = _shared_input(units, names or ["One unit"] * len(units))
        inputs = input.denormalise(_nodes([unit for unit in units if unit.input.log == input.log]))
        conditions = _shared_conditions(units)
        settings = np.array([*product(*levels_of(conditions))])
        given = {c.name: settings[:, i].repeat(len(inputs)) for i, c in enumerate(conditions)}
        curves = np.array(
            [unit.curve.mean(np.tile(inputs, len(settings)), given) for unit in units]
        )
        curves = in_one_turn(curves, curves[0], units[0].curve.periods.reading)
        noises = np.array([unit.errors.scatter(inputs) for unit in units])
        noise = np.maximum(
            np.sqrt(np.mean(noises**2, axis=0)), 1e-13 * np.abs(curves).max() or 1e-100
        )
        mean, count = curves.mean(axis=0), len(units)
        deviations = (curves - mean) / (at_levels := np.tile(noise, len(settings)))
        surprises = _left_out_errors(deviations)
        # The mean of a few units is itself uncertain, and their weakest modes come out too small.
        spread = np.vstack(
            [
                deviations * np.sqrt((1 + 1 / count) / (count - 1)),
                surprises / np.sqrt(len(surprises)),
            ]
        )
        _, sizes, shapes = np.linalg.svd(spread, full_matrices=False)
        kept = min(max(np.sum(sizes > 0.03 * np.sqrt(len(mean))), 1), _MOST_MODES)
        modes = shapes[:kept].T * sizes[:kept]
        dropped = np.sum(spread**2, axis=0) - np.sum(modes**2, axis=1)
        missed = np.mean(surprises**2, axis=0) + np.maximum(dropped, 0)
        missed = missed.reshape(len(settings), -1).mean(axis=0)
        return cls(
            inputs=inputs,
            mean=mean,
            modes=modes * at_levels[:, None],
            unseen=noise * np.sqrt(missed / 2 + missed.mean() / 2 + 0.2**2),
            noise=noise,
            noise_dof=_noise_dof(units, noises / noise),
            units=count,
            terms=float(np.mean([unit.rows - unit.diagnostics.residual_dof for unit in units])),
            log=input.log,
            shift=input.shift,
            conditions=tuple((c.name, *c.span) for c in conditions),
        )

    def check_units(self, units: tuple[str, str]) -> None:
        require_same_units(self.measured_in, units, "the prior is")

    def __repr__(self) -> str:
        return f"<Prior: {self.units} units on {self.range[0]:g} to {self.range[1]:g}>"


def in_one_turn(curves: Array, like: Array, turn: Period | None) -> Array:
    """Readings that wrap, each row moved by whole turns to lie nearest to `like`."""
    if turn is None:
        return curves
    off = np.mean(curves - like, axis=-1, keepdims=True)
    return curves - turn.length * np.round(off / turn.length)


def levels_of(conditions: Sequence[Variable]) -> list[Array]:
    """Chebyshev's, so that a polynomial through them follows a smooth effect closely."""
    usual = _LEVELS[min(sum(c.name != DIRECTION for c in conditions), len(_LEVELS) - 1)]
    counts = (2 if c.name == DIRECTION else usual for c in conditions)
    return [c.denormalise(chebpts2(n)) for c, n in zip(conditions, counts, strict=True)]


def _shared_conditions(units: list[Calibration]) -> list[Variable]:
    """Those that every unit was fitted with, over the range that is typical of them."""
    spans = [{c.name: c.span for c in unit.curve.model.conditions} for unit in units]
    names = [name for name in spans[0] if name != TIME and all(name in own for own in spans)]
    ends = (np.median([own[name] for own in spans], axis=0).tolist() for name in names)
    return [Variable((low, high), name=name) for name, (low, high) in zip(names, ends, strict=True)]


def _shared_input(units: list[Calibration], names: Sequence[str]) -> Variable:
    if not all(isinstance(unit, Calibration) for unit in units):
        raise InputError("A prior is learned from calibrations, as `calibrate` returns them.")
    if len(units) < FEWEST_UNITS:
        raise InputError(
            f"A prior needs at least {FEWEST_UNITS} earlier units to see how they differ, but "
            f"there are {len(units)}. Calibrate more units without one first."
        )
    ranges = np.array([unit.range for unit in units])
    low, high = np.median(ranges, axis=0).tolist()
    for name, unit in zip(names, units, strict=True):
        if max(unit.range[0] - low, high - unit.range[1]) > 0.05 * (high - low):
            raise InputError(
                f"{name} covers {unit.range[0]:g} to {unit.range[1]:g}, but the "
                f"others {low:g} to {high:g}. Leave it out."
            )
    # References land beside their set points, so take ends such as 0.0014 for the 0 that was meant.
    ends, digits = np.array([low, high]), 1 - int(np.floor(np.log10(high - low)))
    near = np.abs(ends.round(digits) - ends) < 0.002 * (high - low)
    near &= np.ptp(ranges, axis=0) > 0  # an end that all share is the set point itself
    if not (log := all(unit.input.log for unit in units)):
        low, high = (np.where(near, ends.round(digits), ends) + 0).tolist()
    return Variable((low, high), log, shift=max(unit.input.shift for unit in units) * log)


def _refuse_strangers(curves: Array, noise: Array, names: Sequence[str]) -> None:
    """One curve in another unit would make the prior so wide that no unit could ever be odd."""
    distance = np.abs(curves - np.median(curves, axis=0)).mean(axis=1)
    usual = max(np.median(distance), np.sort(distance)[1], np.median(noise) / len(curves))
    if distance.max() > 100 * usual:
        raise InputError(
            f"{names[distance.argmax()]} is {distance.max() / usual:.0f} times as far "
            "from the others as is usual. Check its units, or leave it out."
        )


def _nodes(units: list[Calibration]) -> Array:
    """Even steps in u, and the knots that many units needed."""
    votes = Counter(knot for unit in units for knot in unit.curve.knots.tolist())
    common = [knot for knot, count in votes.items() if count >= len(units) / 4]
    return np.unique(np.round(np.concatenate([grid_with_fine_ends(65), common]), 9))


def _left_out_errors(deviations: Array) -> Array:
    """For each unit, what the other units could not have described."""
    errors = []
    for i in range(min(len(deviations), _MOST_LEFT_OUT)):
        others = np.delete(deviations[: 5 * _MOST_LEFT_OUT], i, axis=0)
        own, centred = deviations[i] - others.mean(axis=0), others - others.mean(axis=0)
        shapes = np.linalg.svd(centred, full_matrices=False)[2][: min(len(others) - 1, _MOST_MODES)]
        errors.append(own - own @ shapes.T @ shapes)
    return np.array(errors)


def _noise_dof(units: list[Calibration], relative: Array) -> float:
    """From how far the units' noise levels differ, beyond what estimating them accounts for."""
    levels = np.log(np.mean(relative**2, axis=1) + 1e-12)
    sampling, count = (
        np.mean([2 / max(unit.diagnostics.residual_dof, 1) for unit in units]),
        len(units),
    )
    between = max(levels.var(ddof=1) - sampling, sampling * np.sqrt(2 / count))
    return float(
        np.clip(2 / (between + levels.var(ddof=1) / count + sampling / count), 2, _MOST_NOISE_DOF)
    )
