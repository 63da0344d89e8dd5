"""What the earlier units of a product have in common."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fewpoint.calibration.curve import Calibration
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.models.axis import Axis, places_with_fine_ends
from fewpoint.models.bases import Spline
from fewpoint.units import require_same_units

FEWEST_UNITS = 3
_MOST_MODES = 20
_MOST_NOISE_DOF = 60
_MOST_LEFT_OUT = 40


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """Each array has one row per input."""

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

    @property
    def range(self) -> Span:
        return float(self.inputs[0]), float(self.inputs[-1])

    @classmethod
    def learn(cls, calibrations: Iterable[Calibration]) -> "Prior":
        prior = cls.describing(units := list(calibrations))
        _refuse_strangers(np.array([unit.mean(prior.inputs) for unit in units]), prior.noise)
        return prior

    @classmethod
    def describing(cls, units: list[Calibration]) -> "Prior":
        """Whatever these units are like, faulty ones included."""
        axis = _shared_axis(units)
        inputs = axis.input(_places(units))
        curves = np.array([unit.mean(inputs) for unit in units])
        noises = np.array(
            [np.hypot(unit.noise(inputs), unit.lack_of_fit(inputs)) for unit in units]
        )
        noise = np.maximum(
            np.sqrt(np.mean(noises**2, axis=0)), 1e-13 * np.abs(curves).max() or 1e-100
        )
        mean, count = curves.mean(axis=0), len(units)
        deviations = (curves - mean) / noise
        surprises = _left_out_errors(deviations)
        # The mean of a few units is itself uncertain, and their weakest modes come out too small.
        spread = np.vstack(
            [
                deviations * np.sqrt((1 + 1 / count) / (count - 1)),
                surprises / np.sqrt(len(surprises)),
            ]
        )
        _, sizes, shapes = np.linalg.svd(spread, full_matrices=False)
        kept = min(max(np.sum(sizes > 0.03 * np.sqrt(len(inputs))), 1), _MOST_MODES)
        modes = shapes[:kept].T * sizes[:kept]
        dropped = np.sum(spread**2, axis=0) - np.sum(modes**2, axis=1)
        missed = np.mean(surprises**2, axis=0) + np.maximum(dropped, 0)
        return cls(
            inputs=inputs,
            mean=mean,
            modes=modes * noise[:, None],
            unseen=noise * np.sqrt(missed / 2 + missed.mean() / 2 + 0.2**2),
            noise=noise,
            noise_dof=_noise_dof(units, noises / noise),
            units=count,
            terms=float(np.mean([unit.rows - unit.residual_dof for unit in units])),
            log=axis.log,
        )

    def check_units(self, units: tuple[str, str]) -> None:
        require_same_units(self.measured_in, units, "the prior is")

    def __repr__(self) -> str:
        return f"<Prior: {self.units} units on {self.range[0]:g} to {self.range[1]:g}>"


def _shared_axis(units: list[Calibration]) -> Axis:
    if not all(isinstance(unit, Calibration) for unit in units):
        raise InputError("A prior is learned from calibrations, as `calibrate` returns them.")
    if len(units) < FEWEST_UNITS:
        raise InputError(
            f"A prior needs at least {FEWEST_UNITS} earlier units to see how they differ, but "
            f"there are {len(units)}. Calibrate more units without one first."
        )
    low, high = np.median([unit.range for unit in units], axis=0).tolist()
    for number, unit in enumerate(units, start=1):
        if max(unit.range[0] - low, high - unit.range[1]) > 0.05 * (high - low):
            raise InputError(
                f"Calibration {number} covers {unit.range[0]:g} to {unit.range[1]:g}, but the "
                f"others {low:g} to {high:g}. Leave it out."
            )
    # References land beside their set points, so take ends such as 0.0014 for the 0 that was meant.
    ends, digits = np.array([low, high]), 1 - int(np.floor(np.log10(high - low)))
    near = np.abs(ends.round(digits) - ends) < 0.002 * (high - low)
    if not (log := all(unit.log for unit in units)):
        low, high = (np.where(near, ends.round(digits), ends) + 0).tolist()
    return Axis((low, high), log)


def _refuse_strangers(curves: Array, noise: Array) -> None:
    """One curve in another unit would make the prior so wide that no unit could ever be odd."""
    distance = np.abs(curves - np.median(curves, axis=0)).mean(axis=1)
    usual = max(np.median(distance), np.sort(distance)[1], np.median(noise) / len(curves))
    if distance.max() > 100 * usual:
        raise InputError(
            f"Calibration {distance.argmax() + 1} is {distance.max() / usual:.0f} times as far "
            "from the others as is usual. Check its units, or leave it out."
        )


def _places(units: list[Calibration]) -> Array:
    """Even places, and the knots that many units needed."""
    splines = [unit.basis.knots for unit in units if isinstance(unit.basis, Spline)]
    votes = Counter(knot for knots in splines if isinstance(knots, tuple) for knot in knots)
    common = [knot for knot, count in votes.items() if count >= len(units) / 4]
    return np.unique(np.round(np.concatenate([places_with_fine_ends(65), common]), 9))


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
    sampling, count = np.mean([2 / max(unit.residual_dof, 1) for unit in units]), len(units)
    between = max(levels.var(ddof=1) - sampling, sampling * np.sqrt(2 / count))
    return float(
        np.clip(2 / (between + levels.var(ddof=1) / count + sampling / count), 2, _MOST_NOISE_DOF)
    )
