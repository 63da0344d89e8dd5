"""Names the next pose or load of a sensor with several axes, and says when to stop."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks
from fewpoint.calibration import poses
from fewpoint.calibration.axes import AxesCalibration, all_pairs, products, table
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.fit.axes.calibrate import MOST_AXES, axis_names, calibrate_axes, refuse_others
from fewpoint.fit.axes.ellipsoid import parameter_count
from fewpoint.loop.axes.goal import Goal
from fewpoint.loop.planning import noise_bound
from fewpoint.loop.steps import Outcome, Recommendation, Step
from fewpoint.words import counted, quantity

_SPARE = 6  # measurements beyond the parameters, before the noise is known well enough to stop
_MOST_CANDIDATES = 2000
_MOST_IN_BATCH = 100
_FLOOR_CONFIDENCE = 0.99
# A reading has not moved if it is within either share: of the readings' spread, or of its length.
_UNMOVED_OF_SPREAD, _UNMOVED_OF_LENGTH = 0.05, 0.02


@dataclass(frozen=True)
class Measurement:
    x: tuple[float, ...] | None
    y: tuple[float, ...]
    conditions: dict[str, float] = field(default_factory=dict)
    excluded: str = ""  # why
    imported: bool = False


class AxesSession:
    """A `Session` for several axes, which `Session` gives for a magnitude or several ranges.

    Args:
        range: The lowest and highest value of each input, or None with a `magnitude`.
        goal: For a corrected reading, on its worst axis: a std, a tolerance at 95% such as
            "±0.02 input" or "±0.1 % FS", or an angle at 95% such as "0.5° tilt" or "1° heading".
        magnitude: The strength of the field in which a triad is turned.
        dip: The field's inclination in degrees, for a goal in heading.
        batch: How many poses or loads a step recommends.
        max_iterations: The most steps after the opening. Imported measurements are no steps.
        seed: For drawing candidate loads, where the inputs are too many to try every mix.
        units: Those of the inputs and of the readings.
        input_names: One for each input.
        conditions: Further inputs by name, each with the range over which it can be set, or None
            if it is only observed.
    """

    def __init__(
        self,
        range: ArrayLike | None,
        goal: float | str,
        *,
        magnitude: float | None = None,
        dip: float | None = None,
        batch: int = 1,
        max_iterations: int = 50,
        seed: int = 0,
        units: tuple[str, str] = ("", ""),
        input_names: Sequence[str] = (),
        conditions: Mapping[str, Span | None] | None = None,
    ) -> None:
        if (range is None) == (magnitude is None):
            raise InputError("Give either a range for each input, or the field's magnitude.")
        self.magnitude = None if magnitude is None else checks.positive(magnitude, "magnitude")
        if self.magnitude:
            self.range = np.tile([-self.magnitude, self.magnitude], (3, 1))
        else:
            self.range = np.array([checks.span(ends) for ends in np.atleast_2d(range)])  # type: ignore[arg-type]
        count = checks.whole(len(self.range), "The number of ranges", 2, MOST_AXES)
        self.input_names = tuple(input_names) or axis_names(count)
        if len(self.input_names) != count:
            raise InputError(f"There are {count} inputs, but {len(self.input_names)} names.")
        self.units, self.conditions = (units[0], units[1]), tuple(conditions or ())
        self.goal = Goal.parse(goal, self.range, units[0], self.magnitude, dip)
        self.batch = checks.whole(batch, "batch", most=_MOST_IN_BATCH)
        self.max_iterations = checks.whole(max_iterations, "max_iterations", least=0)
        self.measurements: tuple[Measurement, ...] = ()
        self._set = {n: checks.span(s, n) for n, s in (conditions or {}).items() if s is not None}
        self._spans = np.vstack([self.range, *self._set.values()])
        self._candidates = self._mixes(checks.whole(seed, "seed", least=0))
        if self.magnitude:
            self._opening = parameter_count(3, len(self.conditions)) + _SPARE
        else:
            self._opening = len(all_pairs(1 + count + len(self.conditions))) + _SPARE // 2

    def add_measurement(
        self,
        x: ArrayLike | None,
        y: ArrayLike,
        *,
        conditions: Mapping[str, float] | None = None,
        imported: bool = False,
    ) -> None:
        """Record the reading `y` at the inputs `x`, which are None where a triad is turned.

        One that is `imported` was taken beforehand, and spends none of the budget.
        """
        self.measurements += (replace(self.checked(x, y, conditions), imported=bool(imported)),)

    @property
    def reading_count(self) -> tuple[int, int]:
        """The fewest and the most numbers that the next reading can have."""
        if used := self.used:
            return len(used[0].y), len(used[0].y)
        return len(self.range), len(self.range) if self.magnitude else MOST_AXES

    @property
    def reading_in_words(self) -> str:
        fewest, most = self.reading_count
        return f"{fewest}{f' to {most}' * (most > fewest)} numbers, one for each axis"

    @property
    def remark(self) -> str:
        """A warning if the last reading all but repeats the one before, in another pose."""
        used = self.used
        if not self.magnitude or len(used) < 2 or used[-1].imported or used[-2].imported:
            return ""
        readings, numbers = np.array([m.y for m in used]), self.numbers[-2:]
        away = poses.lengths(readings - readings[-1])
        length = poses.lengths(readings[-1])
        if away[-2] > max(_UNMOVED_OF_SPREAD * away.max(), _UNMOVED_OF_LENGTH * length):
            return ""
        earlier, asked = copy(self), set()
        for number in numbers:
            earlier.measurements = self.measurements[: number - 1]
            asked |= {tuple(p.input_value) for p in earlier.next_iteration().recommendations[:1]}
        if len(asked) < 2:
            return ""
        return (
            f"Measurement {numbers[1]} is almost the same as measurement {numbers[0]}, although "
            "another pose was asked for. If the sensor was not turned, undo it."
        )

    def checked(
        self, x: ArrayLike | None, y: ArrayLike, conditions: Mapping[str, float] | None = None
    ) -> Measurement:
        count, given = len(self.range), dict(conditions or {})
        if (x is None) != bool(self.magnitude):
            raise InputError(
                "Only the field's strength is known here, so give None as the input."
                if self.magnitude
                else f"Give the {count} inputs that were applied."
            )
        if set(given) != set(self.conditions):
            wanted = ", ".join(self.conditions) or "none"
            raise InputError(f"Give a value for just the conditions of this run: {wanted}.")
        reading = checks.finite(y, "The reading").ravel()
        fewest, most = self.reading_count
        if not fewest <= len(reading) <= most:
            raise InputError(
                f"A reading needs {self.reading_in_words}, but this has {len(reading)}."
            )
        inputs = None if x is None else tuple(table(np.ravel(x), "x", count)[0].tolist())
        further = {name: checks.number(given[name], name) for name in self.conditions}
        return Measurement(inputs, tuple(reading.tolist()), further)

    def exclude(self, number: int, reason: str) -> None:
        """Leave a measurement, numbered from 1, out of the fit. It stays on the record."""
        self._mark(number, reason.strip() or "excluded")

    def restore(self, number: int) -> None:
        """Bring back a measurement, numbered from 1, that was excluded or undone."""
        self._mark(number, "")

    def undo(self) -> int:
        """Exclude the latest measurement that still counts, and return its number."""
        if not self.used:
            raise InputError("There is no measurement to undo.")
        self.exclude(number := self.numbers[-1], "undone")
        return number

    @property
    def used(self) -> list[Measurement]:
        return [m for m in self.measurements if not m.excluded]

    @property
    def calibration(self) -> AxesCalibration:
        """The fit as it stands. Its notes say so if the goal is not met."""
        fit = self._fit()
        if self.next_iteration().outcome is Outcome.PRECISION_MET:
            return fit
        unmet = f"The run has NOT met its goal of {self.goal.show(self.goal.value)}."
        return replace(fit, evidence=replace(fit.evidence, notes=(*fit.evidence.notes, unmet)))

    def _fit(self) -> AxesCalibration:
        if len(used := self.used) < 2:
            raise InputError("There is no calibration yet. Measure the opening points first.")
        return calibrate_axes(
            None if self.magnitude else np.array([m.x for m in used]),
            [m.y for m in used],
            magnitude=self.magnitude,
            conditions=self._observed,
            units=self.units,
            input_names=self.input_names,
        )

    def next_iteration(self) -> Step:
        """Where to measure next, in numbers and in words, or why to stop."""
        used, count = self.used, len(self.range)
        spent = len(used) >= max(self._opening, self._imported) + self.max_iterations * self.batch
        if (owed := self._opening - len(used)) > 0:
            said = f"The first fit needs {counted(owed, 'more measurement')}."
            return self._ask(None, min(owed, self.batch), said)
        try:
            fit = self._fit()
        except InputError as error:
            if spent:
                return Step(
                    Outcome.MAX_ITERATIONS_REACHED,
                    (),
                    f"The limit of measurements is reached. {error}",
                )
            return self._ask(None, self.batch, str(error))
        inputs = self._candidates[:, :count]
        at = {name: np.resize(span, len(inputs)) for name, span in fit.conditions.items()}
        at |= dict(zip(self._set, self._candidates[:, count:].T, strict=True))
        covariance = fit.invert(fit.predict(inputs, at), at).covariance
        reached = np.inf
        if np.isfinite(covariance).all():
            reached = self.goal.reached(inputs, covariance, fit.factor())
        goal = self.goal.show(self.goal.value)
        state = (
            f"After {counted(len(used), 'measurement')}, the uncertainty of a corrected reading is "
        )
        state += f"{self.goal.show(reached)} at worst."
        if off := [str(self.numbers[row]) for row in fit.disturbed]:
            state += f" Left out as an outlier: measurement {', '.join(off)}."
        if reached <= self.goal.value and len(used) - len(off) >= self._opening:
            return Step(Outcome.PRECISION_MET, (), f"The goal of {goal} is met. {state}")
        noise = np.broadcast_to(fit.correction @ fit.noise @ fit.correction.T, covariance.shape)
        floor = self.goal.reached(inputs, noise, 1.96)
        if floor * noise_bound(fit.dof, 1 - _FLOOR_CONFIDENCE) > self.goal.value:
            why = f"Scatter alone gives {self.goal.show(floor)}, so {goal} cannot be reached."
            return Step(Outcome.NOISE_FLOOR_HIT, (), f"{why} {state} Average more readings.")
        if spent:
            why = f"The limit of measurements is reached, and the goal of {goal} is NOT met."
            return Step(Outcome.MAX_ITERATIONS_REACHED, (), f"{why} {state}")
        return self._ask(fit, self.batch, f"{state} The goal is {goal}.")

    def in_words(self, point: Recommendation) -> str:
        """What a person must do to measure at a recommended point."""
        if self.magnitude:
            what = poses.in_words(point.input_value)
        else:
            loads = zip(self.input_names, point.input_value, strict=True)
            what = "apply " + ", ".join(f"{n} = {quantity(v, self.units[0], 6)}" for n, v in loads)
        what += "".join(f", at {n} {quantity(v, digits=6)}" for n, v in point.conditions.items())
        return f"{what[0].upper()}{what[1:]}."

    @property
    def numbers(self) -> list[int]:
        """Those of the measurements that are `used`, from 1."""
        return [n for n, m in enumerate(self.measurements, start=1) if not m.excluded]

    @property
    def _imported(self) -> int:
        return sum(m.imported for m in self.used)

    @property
    def _observed(self) -> dict[str, Array]:
        return {n: np.array([m.conditions[n] for m in self.used]) for n in self.conditions}

    def _mark(self, number: int, reason: str) -> None:
        found = list(self.measurements)
        at = checks.whole(number, "The measurement's number") - 1
        if at >= len(found):
            raise InputError(f"There is no measurement {number}: the run holds {len(found)}.")
        found[at] = replace(found[at], excluded=reason)
        self.measurements = tuple(found)

    def _mixes(self, seed: int) -> Array:
        """Every setting that may be asked for: ends and middles, or faces, edges and corners."""
        levels = [(high, low, (low + high) / 2) for low, high in self._spans]
        if self.magnitude:
            held = product(product(*levels[3:]), self.magnitude * poses.poses(3))
            return np.array([[*pose, *further] for further, pose in held])
        if 3 ** len(levels) <= _MOST_CANDIDATES:
            return np.array(list(product(*levels)))
        rng = np.random.default_rng(seed)
        return np.column_stack([rng.choice(own, _MOST_CANDIDATES) for own in levels])

    def _ask(self, fit: AxesCalibration | None, wanted: int, message: str) -> Step:
        """Each pick is where a second-order response is least known, given those before it."""
        used, count, observed = self.used, len(self.range), self._observed
        candidates, skipped = self._terms(self._candidates), 0
        information = 1e-3 * np.eye(candidates.shape[1])
        if self.magnitude and not fit:
            # Until a fit shows the poses, they are taken to be as asked. After a whole log that
            # gives no fit, they start from the first.
            skipped = len(used) - (self._imported if self._imported >= self._opening else 0)
        elif used:
            inputs = np.array([m.x for m in used])
            if fit and self.magnitude:
                inputs = np.nan_to_num(fit.invert([m.y for m in used], observed).value)
            done = np.column_stack([inputs, *(observed[name] for name in self._set)])
            terms = self._terms(np.delete(done, fit.disturbed if fit else [], axis=0))
            information += terms.T @ terms
        picks = []
        for _ in range(skipped + wanted):
            doubt = (np.linalg.solve(information, candidates.T).T * candidates).sum(axis=1)
            picks.append(best := int(np.argmax(doubt >= doubt.max() * (1 - 1e-6))))
            information += np.outer(candidates[best], candidates[best])
        points = tuple(
            Recommendation(
                row[:count], None, rank, dict(zip(self._set, row[count:].tolist(), strict=True))
            )
            for rank, row in enumerate(self._candidates[picks[skipped:]], start=1)
        )
        return Step(
            Outcome.RECOMMEND_NEXT, points, " ".join([message, *map(self.in_words, points)])
        )

    def _terms(self, settings: Array) -> Array:
        scaled = (settings - self._spans.mean(axis=1)) / np.ptp(self._spans, axis=1) * 2
        factors = np.column_stack([np.ones(len(scaled)), scaled])
        return products(factors, all_pairs(factors.shape[1]))


def for_several_axes(
    range: Any = (), goal: Any = None, *model: Any, **options: Any
) -> AxesSession | None:
    """The session that these arguments of `Session` ask for, if they are of several axes."""
    ranges = isinstance(range, list | tuple | np.ndarray) and np.asarray(range, object).ndim == 2
    if "magnitude" not in options and not ranges:
        return None
    refuse_others(AxesSession, [*["model"] * len(model), *options])
    return AxesSession(range, goal, **options)
