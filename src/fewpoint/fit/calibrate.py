"""Fits a calibration to measurements."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks
from fewpoint.calibration.calibration import Assessment, Calibration
from fewpoint.calibration.curve import NO_RAILS, Curve
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.fit import parametric
from fewpoint.fit.assessment import assess, cleared_by, does_no_better
from fewpoint.fit.axes.calibrate import or_several_axes
from fewpoint.fit.choice import Choice, ModelLike, choose
from fewpoint.fit.constraints import closed
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.default import Assumptions, fit_default
from fewpoint.fit.errors.rounding import last_digits
from fewpoint.fit.errors.rows import Resolution
from fewpoint.fit.errors.screening import slipped_inputs
from fewpoint.fit.informed import Informed, fit_with_prior
from fewpoint.fit.parametric import Regression
from fewpoint.fit.prior import Prior
from fewpoint.fit.surfaces.conditions import polynomial_terms, products_of_powers
from fewpoint.fit.transforms import input_for
from fewpoint.fit.wrapping import seems_to_wrap, unwrapped
from fewpoint.models.presets import PRESETS
from fewpoint.models.threads import one_thread
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME

FEWEST_ROWS = 3


@or_several_axes
def calibrate(
    x: ArrayLike,
    y: ArrayLike,
    model: ModelLike = None,
    *,
    prior: Prior | None = None,
    y_std: ArrayLike | None = None,
    x_std: ArrayLike | None = None,
    resolution: float | None = None,
    x_resolution: float | None = None,
    reference_std: float = 0.0,
    conditions: Mapping[str, ArrayLike] | None = None,
    range: Span | None = None,
    log: bool | None = None,
    units: tuple[str, str] = ("", ""),
    keep: Iterable[int] = (),
    exclude: Iterable[int] = (),
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | None = None,
    weights: str | None = None,
    monotonic: bool | None = None,
    period: float | None = None,
    x_period: float | None = None,
) -> Calibration:
    """Fit readings against inputs, given in the order in which they were taken.

    With a column for each axis in `x` and `y`, or with `magnitude=`, it is `calibrate_axes`.

    Args:
        x: The inputs, as the reference gave them.
        y: The readings.
        model: None for the default average, "poly:N", a formula (by name, typed, or as a Python
            function of x and its parameters), a preset's name, or a basis.
        prior: What earlier units of the product were like.
        y_std: The standard uncertainty of the readings: one, or one for each.
        x_std: The same for the inputs.
        resolution: The step of the readings. By default their digits show it; 0 says exact.
        x_resolution: The same for the inputs.
        reference_std: The reference's systematic uncertainty, in the input's unit.
        conditions: Further inputs by name. "direction" and "time" give hysteresis and drift.
        range: The inputs to calibrate for. It is widened to hold every sound measurement.
        log: Whether to fit on a log axis. By default, if the inputs were stepped in ratios.
        units: Those of the input and of the reading.
        keep: Rows, from 0, that are sound however far off they look.
        exclude: Rows, from 0, to leave out.
        start: Values by name from which to seek a formula's parameters. None is needed.
        bounds: The lowest and highest value of such parameters; None is no bound.
        fixed: Those whose values are known.
        weights: "1/x", "1/x^2", "1/y" or "1/y^2", for a polynomial or a formula.
        monotonic: Whether the curve never turns. By default, so it is between rows that do not.
        period: After which the readings wrap, such as 360.
        x_period: The same for the inputs.

    Returns:
        The curve with its uncertainty.

    Example:
        >>> cal = calibrate([0, 10, 20, 30, 40, 50], [0.02, 1.01, 2.03, 2.98, 4.01, 4.99])
        >>> print(f"{cal.invert(2.5).value:.1f}")
        24.9
    """
    data = Dataset.checked(x, y, y_std, x_std, conditions)
    spec = Specification.checked(
        model,
        prior=prior,
        resolution=resolution,
        x_resolution=x_resolution,
        reference_std=reference_std,
        range=range,
        log=log,
        units=units,
        conditions=data.conditions,
        monotonic=monotonic,
        period=period,
        x_period=x_period,
        weights=weights,
        start=start,
        bounds=bounds,
        fixed=fixed,
    )
    return Fit(data, spec, keep, exclude).calibration


@dataclass(frozen=True)
class Specification:
    """All that a fit is told, but for the measurements."""

    model: Choice | None
    prior: Prior | None
    resolution: Resolution
    reference_std: float
    span: Span | None
    log: bool | None
    units: tuple[str, str]
    monotonic: bool | None
    periods: tuple[float | None, float | None]  # of the reading and of the input
    # A loop sets its inputs, asks for wild readings again, and spends far more on each than a fit.
    in_session: bool = False
    reviewed: bool = True  # whether a person can exclude an outlier that least squares includes
    unasked: tuple[str, ...] = (TIME,)  # conditions that are fitted only where they are evident

    @classmethod
    def checked(
        cls,
        model: ModelLike = None,
        *,
        prior: Prior | None = None,
        resolution: float | None = None,
        x_resolution: float | None = None,
        reference_std: float = 0.0,
        range: Span | None = None,
        log: bool | None = None,
        units: tuple[str, str] = ("", ""),
        conditions: Iterable[str] = (),
        monotonic: bool | None = None,
        period: float | None = None,
        x_period: float | None = None,
        **of_model: Any,
    ) -> "Specification":
        """Takes the options of `calibrate`, but only the names of the conditions."""
        if isinstance(units, str) or len(units) != 2:
            raise InputError("units must be two names: the input's unit and the reading's.")
        chosen = choose(model, conditions, units, **of_model)
        if prior is not None:
            if not isinstance(prior, Prior):
                raise InputError(
                    "prior must come from fewpoint.Prior.learn, or from fewpoint.load."
                )
            if chosen:
                raise InputError(
                    "A prior works with the default model only. Leave one of them out."
                )
            prior.check_units(units)
        if monotonic and (chosen or prior):
            raise InputError(
                "monotonic is for the default model: any other model has its own shape."
            )
        return cls(
            chosen,
            prior,
            Resolution(*_optional(checks.std, resolution=resolution, x_resolution=x_resolution)),
            checks.std(reference_std, "reference_std"),
            (prior.range if prior else None) if range is None else checks.span(range),
            log,
            (units[0], units[1]),
            monotonic,
            _optional(checks.positive, period=period, x_period=x_period),
        )

    def input_for(self, x: Array) -> Variable:
        span = checks.spread(np.concatenate([x, self.span or []]))
        if self.prior and self.log in (None, self.prior.log):
            return replace(self.prior.input, span=span)
        return input_for(x, span, self.log)


def _optional(check: Callable[[float, str], float], **values: float | None) -> Any:
    return tuple(None if value is None else check(value, name) for name, value in values.items())


class Fit:
    """The calibration that was asked for, and the default one, which shows what that misses."""

    def __init__(
        self,
        data: Dataset,
        spec: Specification,
        keep: Iterable[int] = (),
        exclude: Iterable[int] = (),
        informed_at: Callable[[Array], Informed] | None = None,
    ) -> None:
        """`informed_at` gives the prior factorised for some inputs, where units share that work."""
        kept, self._excluded = _rows(keep, "keep", data), _rows(exclude, "exclude", data)
        if both := set(kept) & set(self._excluded):
            raise InputError(f"Row {min(both)} is both kept and excluded. Choose one.")
        if spec.prior is None:
            classical = spec.model and (spec.model.is_classical or spec.model.has_equation)
            _require_rows(
                data.without(self._excluded).x, 1 if classical else FEWEST_ROWS + bool(spec.model)
            )
        elif data.y_std is not None or data.x_std is not None:
            raise InputError(
                "A prior has its own noise level. Leave out y_std and x_std, or the prior."
            )
        data, self._periods, turn = unwrapped(data, *spec.periods)
        self._data, self._informed_at = (
            replace(data, kept=data.marked(kept)) if kept else data,
            informed_at,
        )
        self._spec = replace(spec, span=turn) if turn else spec

    @cached_property
    @one_thread()
    def default(self) -> Calibration:
        spec, rows = self._spec, (~self._data.marked(self._excluded)).nonzero()[0]
        data, slipped = self._data.without(self._excluded), []
        if not spec.in_session and (slips := slipped_inputs(data.x, data.y)):
            slips = [row for row in slips if data.kept is None or not data.kept[row]]
            data, slipped, rows = data.without(slips), rows[slips].tolist(), np.delete(rows, slips)
        input = spec.input_for(data.x)
        # A chosen model borrows the conditions' terms, which must then add to its own curve.
        free = not (any(spec.periods) or spec.prior or (spec.model and data.conditions))
        assumed = Assumptions(
            spec.resolution, spec.unasked, spec.monotonic, free and spec.log is None, free
        )
        if spec.prior:
            shared = self._informed_at(data.x) if self._informed_at else None
            found = fit_with_prior(spec.prior, data, input, assumed, spec.in_session, shared)
        else:
            found = fit_default(data, input, assumed)
        changes: dict[str, Any] = {}
        if len(rows) < len(self._data):
            changes = {
                "rows": len(self._data) - len(self._excluded),
                "wild": tuple(sorted([*rows[list(found.wild)].tolist(), *slipped])),
                "suspects": tuple(rows[list(found.suspects)].tolist()),
                "excluded": self._excluded,
            }
        if not any(spec.periods) and (jump := seems_to_wrap(data.x, data.y)):
            changes["wrap"] = jump
        found = found.with_diagnostics(**changes) if changes else found
        if any(self._periods):
            found = replace(
                found, curve=replace(closed(found.curve, self._periods), periods=self._periods)
            )
        return finished(found, spec)

    @cached_property
    def calibration(self) -> Calibration:
        if (model := self._spec.model) is None:
            return self.default
        try:
            return finished(self._chosen(model), self._spec)
        except InputError as error:
            if not (self._spec.in_session and model.formula):
                raise
            # A run goes on measuring, and later rows may yet settle the formula.
            finding = (
                f"{self.default.finding}; {model.name} is not fitted: {str(error).rstrip('.')}"
            )
            return self.default.with_diagnostics(finding=finding)

    def _chosen(self, model: Choice) -> Calibration:
        spec, data = self._spec, self._data.without(self._excluded)
        if len(data) == 1 and data.x[0] and not spec.span:  # one point, on a line through zero
            input = Variable(checks.spread(np.array([0.0, data.x[0]])))
        else:
            input = spec.input_for(data.x)
        model, rails = model.given(data.x, data.y, input.span, spec.units), NO_RAILS
        judged = len(data) > max(model.parameters, FEWEST_ROWS - 1)
        fits_all = not judged or (model.fits_every_row and spec.reviewed)
        if not fits_all:
            data, rails = self._without_outliers(model, data, input), self.default.curve.rails
            input, data = spec.input_for(data.x), data.take(~np.isin(data.y, rails))
        if model.is_classical:
            found = self._by_least_squares(model, data, input)
            # A table keeps its classical stds, and the band makes up what they lack.
            found = parametric.counting_visits(found, data) if spec.in_session else found
        else:
            _require_rows(data.x, FEWEST_ROWS + (not judged))
            found = self._by_ard(model, data)
            may_give_way = model.name in PRESETS and not spec.in_session
            if may_give_way and does_no_better(found, data, self.default):
                finding = (
                    f"the default model fits equally well, and is used: {self.default.finding}"
                )
                return replace(self.default.with_diagnostics(finding=finding), model=model.name)
        found = found._replace(curve=replace(found.curve, rails=rails))
        # The caller's arrays may change before the assessment is asked for.
        self._data, data = (each.take(np.arange(len(each))) for each in (self._data, data))
        assessment = partial(self._assess, found, data, model, judged, fits_all)
        return Calibration(model.name, replace(found.curve, periods=self._periods), assessment)

    def _without_outliers(self, model: Choice, data: Dataset, input: Variable) -> Dataset:
        """Those of the default fit, unless the model goes through them."""
        if model.is_classical and (self.default.wild or self.default.suspects):
            with suppress(InputError):  # an outlier can keep a formula from converging
                self._keep_what_fits(self._by_least_squares(model, data, input))
        return self._data.without(self.default.diagnostics.left_out)

    @one_thread()
    def _by_ard(self, model: Choice, data: Dataset) -> Regression:
        assert model.basis
        fit = partial(parametric.by_ard, model.basis, self.default)
        return parametric.beside_conditions(fit, data, self.default.curve)

    def _by_least_squares(self, model: Choice, data: Dataset, input: Variable) -> Regression:
        fit = partial(parametric.by_least_squares, model, input=input, rounding=self._rounding)
        if not data.conditions:
            return fit(data)
        if len(model.degrees) > 1:
            return fit(data, terms=products_of_powers(data, input, model.degrees))
        if not model.formula:
            return fit(
                data, terms=polynomial_terms(data, input, self.default.curve.model.conditions)
            )
        if not model.formula.conditions:
            return parametric.beside_conditions(fit, data, self.default.curve)
        if unused := set(data.conditions) - {*model.formula.conditions, TIME, DIRECTION}:
            raise InputError(
                f"The formula names some conditions, but not {min(unused)}. Put that in it too, "
                "or leave it out of the conditions."
            )
        return fit(data)

    def _keep_what_fits(self, found: Regression) -> None:
        if rows := cleared_by(found, self._data, self.default):
            kept = self._data.marked(rows) | (False if self._data.kept is None else self._data.kept)
            self._data = replace(self._data, kept=kept)
            del self.default

    def _rounding(self, curve: Curve, data: Dataset) -> Array:
        step, x_step = self._spec.resolution
        step = last_digits(data.y, data.y_digit).min() if step is None else step
        return np.hypot(step, (x_step or 0) * curve.slope(data.x, data.conditions)) / 12**0.5

    @one_thread()
    def _assess(
        self, found: Regression, data: Dataset, model: Choice, judged: bool, fits_all: bool
    ) -> Assessment:
        if judged and fits_all:
            self._keep_what_fits(found)
        errors, own = assess(found, data, self.default if judged else None)
        changes: dict[str, Any] = {"excluded": self._excluded, "weights": model.weights or ""}
        return Assessment(errors, replace(own, wild_kept=fits_all, **changes))


def finished(found: Calibration, spec: Specification) -> Calibration:
    """With what was stated and plays no part in fitting."""
    if found.model == "default" and spec.resolution.reading and found.diagnostics.uses_prior:
        found = found.with_resolution(spec.resolution.reading)
    found = replace(found, reference_std=spec.reference_std) if spec.reference_std else found
    return found.labelled(units=spec.units) if any(spec.units) else found


def _rows(given: Iterable[int], name: str, data: Dataset) -> tuple[int, ...]:
    if not isinstance(given, Iterable):
        raise InputError(f"{name} takes a list of rows, such as [{given}].")
    rows = sorted({checks.whole(row, f"A row to {name}", least=0) for row in given})
    if rows and rows[-1] >= len(data):
        raise InputError(
            f"There is no row {rows[-1]} to {name}: they run from 0 to {len(data) - 1}."
        )
    return tuple(rows)


def _require_rows(x: Array, fewest: int) -> None:
    if len(x) < fewest:
        raise InputError(
            f"This model needs at least {fewest} measurements to fit a curve and estimate the "
            f"noise, but there are {len(x)}. Measure more, or name a formula such as poly:1."
        )
    if len(x) > 1:
        checks.spread(x)
