"""The one form in which every fit ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from fewpoint import checks, display
from fewpoint.calibration.budget import Budget, Errors
from fewpoint.calibration.curve import Curve
from fewpoint.calibration.diagnostics import Diagnostics, Effect
from fewpoint.calibration.inversion import Inverse, Inversion
from fewpoint.calibration.parameters import Parameters, parameters_of
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array, Span
from fewpoint.conformal.ranks import conformal_quantile, rows_needed
from fewpoint.conformal.results import Guarantee, Interval
from fewpoint.errors import InputError
from fewpoint.models.formulas.expression import Formula
from fewpoint.models.model import Nonlinear
from fewpoint.models.variable import Variable

CHECK_CONFIDENCE = 0.95

Conditions = Mapping[str, ArrayLike] | None


@dataclass(frozen=True)
class Prediction:
    """Each field has the shape of the inputs. `std` is that of a new reading: all the parts."""

    mean: Array
    std: Array
    curve_std: Array
    noise_std: Array  # rounding included
    visit_std: Array
    lack_of_fit: Array
    conditions_std: Array  # from further inputs whose values were not given
    reference_std: Array
    in_range: Array


class Assessment(NamedTuple):
    errors: Errors
    diagnostics: Diagnostics


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """A fitted curve with its uncertainty, as `calibrate`, a session or `load` gives it.

    Example:
        >>> cal = calibrate([0, 10, 20, 30, 40], [0.02, 1.01, 2.03, 2.98, 4.01], "poly:1")
        >>> print(f"{cal.predict(25).mean:.2f}, {cal.invert(2.5).value:.1f}")
        2.51, 24.9
    """

    model: str
    curve: Curve
    # A function, where judging the fit costs far more than its coefficients and may not be wanted.
    assessment: Assessment | Callable[[], Assessment]
    reference_std: float = 0.0  # systematic, in the input's unit
    check_scores: tuple[float, ...] = ()  # |error| / std at random check points
    reading_name: str = "reading"
    reading_unit: str = ""

    @cached_property
    def _assessed(self) -> Assessment:
        return self.assessment() if callable(self.assessment) else self.assessment

    @property
    def errors(self) -> Errors:
        return self._assessed.errors

    @property
    def diagnostics(self) -> Diagnostics:
        return self._assessed.diagnostics

    def with_errors(self, **changes: Any) -> "Calibration":
        return replace(
            self, assessment=Assessment(replace(self.errors, **changes), self.diagnostics)
        )

    def with_diagnostics(self, **changes: Any) -> "Calibration":
        return replace(
            self, assessment=Assessment(self.errors, replace(self.diagnostics, **changes))
        )

    def with_resolution(self, step: float) -> "Calibration":
        """For readings that are rounded to this step, whatever their digits suggested."""
        return self.with_errors(rounding=Profile.level(step / 12**0.5))

    def labelled(
        self, names: tuple[str, str] | None = None, units: tuple[str, str] | None = None
    ) -> "Calibration":
        """The same calibration, with other names or units for its input and its reading."""
        (x_name, y_name), (x_unit, y_unit) = names or self.names, units or self.units
        curve = replace(self.curve, input=replace(self.input, name=x_name, unit=x_unit))
        return replace(self, curve=curve, reading_name=y_name, reading_unit=y_unit)

    @property
    def input(self) -> Variable:
        return self.curve.input

    @property
    def names(self) -> tuple[str, str]:
        """Of the input and the reading."""
        return self.input.name, self.reading_name

    @property
    def units(self) -> tuple[str, str]:
        """Of the input and the reading; empty where not known."""
        return self.input.unit, self.reading_unit

    @property
    def range(self) -> Span:
        """The lowest and highest input that is calibrated."""
        return self.input.span

    @property
    def noise_std(self) -> float:
        """What repeating a reading shows, and its rounding, as an rms over the range."""
        return self.errors.noise_std

    @cached_property
    def visit_std(self) -> float:
        """The error that the readings of one visit share, as an rms over the range."""
        return self.errors.visit.typical(self.input)

    @cached_property
    def lack_of_fit_std(self) -> float:
        """What the model misses, as an rms over the range."""
        return self.errors.lack_of_fit.typical(self.input)

    @property
    def dof(self) -> float:
        """The degrees of freedom of a new reading's std."""
        return self.errors.dof

    @property
    def residual_std(self) -> float:
        """What the fitted rows scatter by."""
        return self.diagnostics.residual_std

    @property
    def rows(self) -> int:
        """How many measurements were given."""
        return self.diagnostics.rows

    @property
    def finding(self) -> str:
        """The curve and its errors in a few words."""
        return self.diagnostics.finding

    @property
    def misfit(self) -> bool:
        """Whether the data show that the model misses something."""
        return self.diagnostics.misfit

    @property
    def wild(self) -> tuple[int, ...]:
        """The rows, from 0, that are far likelier mistakes than real shape."""
        return self.diagnostics.wild

    @property
    def suspects(self) -> tuple[int, ...]:
        """The rows, from 0, that may be mistakes or real shape. The band holds both."""
        return self.diagnostics.suspects

    @property
    def effects(self) -> tuple[Effect, ...]:
        """What each condition does to the reading."""
        return self.diagnostics.effects

    @property
    def odd(self) -> bool:
        """Whether the unit contradicts its product's prior."""
        return self.diagnostics.odd

    @property
    def is_polynomial(self) -> bool:
        return self.model.startswith("poly:")

    @property
    def formula(self) -> Formula | None:
        main = self.curve.model.main
        return main.formula if isinstance(main, Nonlinear) else None

    @property
    def is_classical(self) -> bool:
        """Whether it is a polynomial or a formula, fitted by least squares."""
        return self.is_polynomial or self.formula is not None

    @cached_property
    def _parameters(self) -> Parameters:
        if found := parameters_of(self.curve):
            return found
        raise InputError(
            f"The {self.model} model has no plain coefficients. Fit 'poly:N' or a formula."
        )

    @property
    def parameters(self) -> dict[str, float]:
        """A formula's by name, or a polynomial's by its terms, such as "x^2" and "x^1 T^1"."""
        return dict(zip(self._parameters.names, self._parameters.values.tolist(), strict=True))

    @property
    def parameter_std(self) -> dict[str, float]:
        """By name. A fixed parameter has 0."""
        stds = np.hypot.reduce(np.abs(self._parameters.root), axis=1)
        return dict(zip(self._parameters.names, stds.tolist(), strict=True))

    @property
    def parameter_covariance(self) -> Array:
        """In the order of `parameters`."""
        return self._parameters.root @ self._parameters.root.T

    @property
    def coefficients(self) -> Array:
        """Of plain powers of x, lowest first, at typical conditions. Only `poly:N` has them."""
        return self._in_powers.values

    @property
    def coefficient_covariance(self) -> Array:
        """In the order of `coefficients`."""
        return self._in_powers.root @ self._in_powers.root.T

    @property
    def coefficient_std(self) -> Array:
        """In the order of `coefficients`."""
        return np.hypot.reduce(np.abs(self._in_powers.root), axis=1)

    @property
    def _in_powers(self) -> Parameters:
        if self.formula or not (found := parameters_of(self.curve, with_conditions=False)):
            raise InputError(f"The {self.model} model has no plain coefficients. Fit 'poly:N'.")
        return found

    def residuals(self, x: ArrayLike, y: ArrayLike, conditions: Conditions = None) -> Array:
        """Each reading minus the curve. Conditions that were not fitted are ignored.

        Args:
            x: The inputs.
            y: Their readings.
            conditions: Further inputs by name, each as one value or one per input.
        """
        inputs = checks.finite(x, "x")
        given = self._checked(self.fitted_among(conditions or {}), inputs.shape)
        return self.curve.residuals(inputs.ravel(), checks.each(y, "y", inputs.shape), given)

    def fitted_among(self, conditions: Mapping[str, Any]) -> dict[str, Any]:
        """Those of the conditions that have an effect here. One that never varied has none."""
        names = (condition.name for condition in self.curve.model.conditions)
        return {name: conditions[name] for name in names if name in conditions}

    def _checked(self, conditions: Conditions, shape: tuple[int, ...]) -> dict[str, Array]:
        names = [condition.name for condition in self.curve.model.conditions]
        if unknown := [name for name in conditions or {} if name not in names]:
            raise InputError(
                f"This calibration was not fitted with {unknown[0]!r}. "
                f"Its conditions are: {', '.join(names) or 'none'}."
            )
        return {name: checks.each(v, name, shape) for name, v in (conditions or {}).items()}

    def budget(self, x: ArrayLike, conditions: Conditions = None) -> Budget:
        """The uncertainty of a new reading at each input, source by source, as flat arrays.

        Args:
            x: One input or many.
            conditions: Further inputs by name. One that is left out is a source of its own.
        """
        inputs = checks.finite(x, "x")
        given = self._checked(conditions, inputs.shape)
        flat = self.curve.within_turn(inputs.ravel())
        return Budget.of(self.curve, self.errors, self.reference_std, flat, given)

    def predict(self, x: ArrayLike, conditions: Conditions = None) -> Prediction:
        """The reading to expect at each input, with its std and the parts of that.

        Args:
            x: One input or many, in any shape.
            conditions: Further inputs by name, each as one value or one per input.
        """
        inputs = checks.finite(x, "x")
        flat, given = (
            self.curve.within_turn(inputs.ravel()),
            self._checked(conditions, inputs.shape),
        )
        mean, turn = self.curve.mean(flat, given), self.curve.periods.reading
        parts = Budget.of(self.curve, self.errors, self.reference_std, flat, given)
        fields = (
            turn.wrap(mean) if turn else mean,
            parts.combined(),
            parts.curve,
            np.hypot(parts.noise, parts.resolution),
            parts.visit,
            parts.lack_of_fit,
            parts.all_conditions,
            parts.reference,
            self.curve.covers(flat, given),
        )
        return Prediction(*(values.reshape(inputs.shape)[()] for values in fields))

    def coverage_factor(self, coverage: float = 0.95) -> tuple[float, Guarantee]:
        """How many stds make a band that holds `coverage`, and the promise that it carries."""
        coverage, checked = checks.probability(coverage), len(self.check_scores)
        student = float(stdtrit(self.dof, 0.5 + coverage / 2))
        if checked < rows_needed(coverage):
            return student, Guarantee.MODEL
        sure = checked >= rows_needed(coverage, CHECK_CONFIDENCE)
        found = conformal_quantile(self.check_scores, coverage, CHECK_CONFIDENCE if sure else None)
        # Check points say nothing of the reference, whose share of the band must not shrink.
        return max(found, student) if self.reference_std else found, Guarantee.CONFORMAL

    def interval(
        self, x: ArrayLike, coverage: float = 0.95, conditions: Conditions = None
    ) -> Interval:
        """The band that holds a share of new readings: `.lower`, `.upper` and `.guarantee`.

        Args:
            x: One input or many, in any shape.
            coverage: The share, such as 0.95.
            conditions: Further inputs by name, each as one value or one per input.
        """
        at, (factor, guarantee) = self.predict(x, conditions), self.coverage_factor(coverage)
        half = factor * at.std
        return Interval(at.mean - half, at.mean + half, coverage, guarantee)

    def invert(
        self,
        reading: ArrayLike,
        conditions: Conditions = None,
        *,
        mean: bool = False,
        reading_std: ArrayLike | None = None,
        coverage: float = 0.95,
        tare: float | None = None,
    ) -> Inversion:
        """The input behind each reading, with its std and interval.

        Args:
            reading: One reading or many, in any shape.
            conditions: Further inputs by name, each as one value or one per reading.
            mean: Whether the readings repeat one input, so that there is one result.
            reading_std: That of one reading, where it is not the calibration's own noise.
            coverage: The share of true inputs that the interval is to hold.
            tare: A reading, such as an empty container's, whose input is taken off each result.
        """
        readings, averaged = checks.finite(reading, "reading"), 1
        given = self._checked(conditions, readings.shape)
        stds = (
            None if reading_std is None else checks.stds(reading_std, "reading_std", readings.shape)
        )
        if mean:
            if not (averaged := readings.size):
                raise InputError("There are no readings to average.")
            readings = self.mean_of(readings)
            given = {name: values.mean(keepdims=True) for name, values in given.items()}
            stds = None if stds is None else np.sqrt(np.mean(stds**2, keepdims=True))
        factor = self.coverage_factor(coverage)[0]
        found = self.inverse(readings, given, stds, averaged, factor)
        if tare is None:
            return found
        tares = np.full_like(readings, checks.number(tare, "tare"))
        return self.inverse.net(found, self.inverse(tares, given, stds, 1, factor), given, factor)

    def mean_of(self, readings: Array) -> Array:
        """Of repeats, the short way round if they wrap."""
        if not (turn := self.curve.periods.reading):
            return np.asarray(readings.mean())
        return np.asarray(
            turn.wrap(np.asarray(turn.nearest(readings, (readings.flat[0],) * 2).mean()))
        )

    @property
    def turning_points(self) -> tuple[float, ...]:
        """The inputs at which the curve turns, or meets a rail."""
        return self.inverse.branches.turning_points

    @cached_property
    def inverse(self) -> Inverse:
        # The standards print a polynomial's std with its residual scatter as the noise.
        plain = self.is_polynomial and not self.diagnostics.weights
        classical = self.residual_std if plain else None
        return Inverse(self.curve, self.errors, self.reference_std, classical)

    def __repr__(self) -> str:
        return (
            f"<Calibration: {self.model} on {self.range[0]:g} to {self.range[1]:g}, "
            f"{self.rows} measurements, noise std {self.noise_std:.3g}>"
        )

    def _repr_html_(self) -> str:
        return display.html(self)
