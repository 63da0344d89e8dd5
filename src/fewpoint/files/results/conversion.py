"""Between the stored schema and the types that the code works with."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict, astuple
from msgspec.structs import replace as replace_fields

from fewpoint import checks
from fewpoint.calibration.axes import AxesCalibration
from fewpoint.calibration.budget import Errors
from fewpoint.calibration.calibration import Assessment, Calibration
from fewpoint.calibration.curve import Curve, Detail
from fewpoint.calibration.diagnostics import Diagnostics, Effect
from fewpoint.calibration.periods import Period, Periods
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError, MissingFunctionError
from fewpoint.files.results import schema
from fewpoint.files.results.records import LeftOut, Record
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.prior import Prior, levels_of
from fewpoint.loop.steps import Iteration
from fewpoint.models import bases
from fewpoint.models.formulas.expression import from_function
from fewpoint.models.formulas.named import rebuild
from fewpoint.models.model import (
    ConditionTerms,
    Exponential,
    Factor,
    Linear,
    Nonlinear,
    WithConditions,
    with_conditions,
)
from fewpoint.models.variable import Variable

Functions = Iterable[Callable[..., Any]]


def stored_record(record: Record) -> schema.Calibration:
    fit, data = record.calibration, record.data
    curve, errors, found, input = fit.curve, fit.errors, fit.diagnostics, fit.input
    if math.isnan(errors.dof + errors.noise_std + found.residual_std):
        raise ValueError("A figure of this calibration is not a number.")
    effects = [schema.Effect(_text(e.name), *[*vars(e).values()][1:]) for e in found.effects]
    root = _finite(curve.covariance_root).astype("<f8", copy=False)
    return schema.Calibration(
        format="fewpoint-calibration",
        version=schema.VERSION,
        input=schema.Input(
            _text(input.name),
            _text(input.unit),
            input.span,
            input.log,
            input.shift,
            _pair(curve.periods.input),
        ),
        reading=schema.Reading(
            _text(fit.reading_name), _text(fit.reading_unit), _pair(curve.periods.reading)
        ),
        model=_stored_model(fit.model, curve),
        posterior=schema.Posterior(_listed(curve.weights), root.tobytes()),
        errors=schema.Errors(
            noise=_stored_profile(errors.noise),
            noise_std=errors.noise_std,
            dof=errors.dof,
            rounding=_stored_profile(errors.rounding),
            visit=_stored_profile(errors.visit),
            lack_of_fit=_stored_profile(errors.lack_of_fit),
            conditions={_text(n): _stored_profile(p) for n, p in errors.conditions.items()},
            reference_std=fit.reference_std,
            check_scores=list(fit.check_scores),
        ),
        diagnostics=replace_fields(schema.Diagnostics(**vars(found)), effects=effects),
        measurements=schema.Measurements(
            fitted=_stored_table(data),
            numbers=record.numbers.astype(int).tolist(),
            source=_text(record.source),
            left_out=[
                schema.LeftOut(r.number, _text(r.reason), r.x, r.y, r.far_check)
                for r in record.left_out
            ],
            checks=_stored_table(record.checks),
            kept=() if data.kept is None else tuple(np.flatnonzero(data.kept).tolist()),
        ),
        run=schema.Run(
            history=[schema.Iteration(**vars(step)) for step in record.history],
            goal=_text(record.goal),
            goal_is_floor=record.goal_is_floor,
            outcome=record.outcome,
            verdict=_text(record.verdict),
            measured=record.measured,
            amendments=tuple(map(_text, record.amendments)),
        ),
    )


def record_from(saved: schema.Calibration, functions: Functions) -> Record:
    """Parts that do not fit together raise a ValueError or a LookupError."""
    errors, taken, found = saved.errors, saved.measurements, saved.diagnostics
    input = Variable(
        checks.span(saved.input.range),
        saved.input.log,
        saved.input.name,
        saved.input.unit,
        saved.input.shift,
    )
    assessment = Assessment(
        Errors(
            noise=_profile(errors.noise),
            noise_std=errors.noise_std,
            dof=_or_infinite(errors.dof),
            rounding=_profile(errors.rounding),
            visit=_profile(errors.visit),
            lack_of_fit=_profile(errors.lack_of_fit),
            conditions={name: _profile(spread) for name, spread in errors.conditions.items()},
        ),
        replace(
            Diagnostics(**asdict(found)),
            effects=tuple(Effect(*astuple(effect)) for effect in found.effects),
            alpha=None if found.alpha is None else tuple(map(_or_infinite, found.alpha)),
        ),
    )
    fit = Calibration(
        saved.model.name,
        _curve(saved, input, functions),
        assessment,
        errors.reference_std,
        tuple(errors.check_scores),
        saved.reading.name,
        saved.reading.unit,
    )
    data, numbers = _table(taken.fitted), np.array(taken.numbers, dtype=int)
    if len(data):
        checks.same_length(x=data.x, numbers=numbers)
        data.marked([*found.wild, *found.suspects, *found.excluded])
    history = (
        Iteration(**{k: v if k == "first_pick" else _or_infinite(v) for k, v in asdict(s).items()})
        for s in saved.run.history
    )
    return Record(
        fit,
        data=replace(data, kept=data.marked(taken.kept)) if taken.kept else data,
        numbers=numbers,
        source=taken.source,
        left_out=tuple(LeftOut(**asdict(row)) for row in taken.left_out),
        checks=_table(taken.checks),
        history=tuple(history),
        **{name: value for name, value in asdict(saved.run).items() if name != "history"},
    )


def _pair(period: Period | None) -> tuple[float, float] | None:
    return period and (float(period.length), float(period.start))


def _stored_model(name: str, curve: Curve) -> schema.Model:
    model, main, (low, high) = curve.model, curve.model.main, curve.rails
    model, sign = (model.log, model.sign) if isinstance(model, Exponential) else (model, 0)
    return schema.Model(
        name=name,
        basis=main.basis.to_dict() if isinstance(main, Linear) else None,
        formula=_stored_formula(main) if isinstance(main, Nonlinear) else None,
        exponential=1 if sign > 0 else -1 if sign else 0,
        surface=_stored_terms(model.terms) if isinstance(model, WithConditions) else None,
        lower_rail=low if math.isfinite(low) else None,
        upper_rail=high if math.isfinite(high) else None,
        detail=schema.Detail(*map(_listed, curve.detail)) if curve.detail else None,
    )


def _curve(saved: schema.Calibration, input: Variable, functions: Functions) -> Curve:
    model, posterior = saved.model, saved.posterior
    terms = _terms(model.surface, input) if model.surface else None
    main = (
        _formula(model.formula, functions)
        if model.formula
        else Linear(basis_from(model.basis or {}, functions), input.span)
    )
    whole = with_conditions(main, terms)
    turns = (saved.reading.period, saved.input.period)
    curve = Curve(
        input,
        Exponential(whole, model.exponential) if model.exponential else whole,
        np.array(posterior.mean),
        np.frombuffer(posterior.covariance_root, "<f8").reshape(len(posterior.mean), -1),
        (
            -math.inf if model.lower_rail is None else model.lower_rail,
            _or_infinite(model.upper_rail),
        ),
        Detail(*map(np.array, astuple(model.detail))) if model.detail else None,
        Periods(
            *(turn and Period(checks.positive(turn[0], "A period"), turn[1]) for turn in turns)
        ),
    )
    ends = np.array(input.span)
    given = {c.name: np.array(c.range) for c in model.surface.conditions} if model.surface else {}
    checks.finite(curve.mean(ends, given) + curve.std(ends, given), "The curve")
    return curve


def _stored_formula(model: Nonlinear) -> schema.Formula:
    recipe, pairs = model.formula.recipe, zip(model.variables, model.typical, strict=True)
    conditions = {c.name: (*c.span, typical) for c, typical in pairs}
    return schema.Formula(
        dict(recipe) if recipe else None,
        "" if recipe else model.formula.text.partition("(")[0],
        conditions,
    )


def function_named(name: str, functions: Functions) -> Callable[..., Any]:
    for function in functions:
        if getattr(function, "__name__", type(function).__name__) == name:
            return function
    raise MissingFunctionError(
        f"This calibration uses your own function {name}. "
        f"Load it from Python, with functions=[{name}]."
    )


def _formula(saved: schema.Formula, functions: Functions) -> Nonlinear:
    if saved.recipe:
        formula = rebuild(saved.recipe)
    else:
        formula = from_function(function_named(saved.function, functions), saved.conditions)
    levels = [saved.conditions[name] for name in formula.conditions]
    variables = (Variable(v[:2], name=n) for n, v in zip(formula.conditions, levels, strict=True))
    return Nonlinear(formula, tuple(variables), tuple(v[2] for v in levels))


def _stored_terms(terms: ConditionTerms) -> schema.Surface:
    conditions = [
        schema.Condition(
            _text(f.condition.name), f.condition.span, f.rates, *map(_listed, (f.mix, f.typical))
        )
        for f in terms.factors
    ]
    return schema.Surface(terms.basis.to_dict(), _listed(terms.shapes), conditions, terms.runs_on)


def _terms(saved: schema.Surface, input: Variable) -> ConditionTerms:
    factors = (
        Factor(
            Variable(checks.span(c.range), name=c.name),
            c.rates,
            np.array(c.mix),
            np.array(c.typical),
        )
        for c in saved.conditions
    )
    return ConditionTerms(
        input, basis_from(saved.basis, ()), np.array(saved.shapes), tuple(factors), saved.runs_on
    )


def basis_from(saved: dict[str, Any], functions: Functions) -> bases.Basis:
    """Code is never saved, so a user's `functions` must be supplied again."""
    fields = dict(saved)
    kind = fields.pop("kind")
    if kind == "Joined":
        return bases.Joined(tuple(basis_from(part, functions) for part in fields["parts"]))
    if kind != "Custom":
        return msgspec.convert(fields, {c.__name__: c for c in bases.Basis.__subclasses__()}[kind])
    return bases.Custom(function_named(fields["name"], functions))


def stored_axes(fit: AxesCalibration) -> dict[str, Any]:
    """Its own fields."""
    own = {name: getattr(fit, name) for name in fit.__dataclass_fields__}
    return {"format": schema.AXES, "version": schema.VERSION, **own}


def axes_from(saved: dict[str, Any]) -> AxesCalibration:
    return msgspec.convert(
        saved, AxesCalibration, dec_hook=lambda _, values: checks.finite(values, "an array")
    )


def stored_prior(prior: Prior) -> schema.Prior:
    fields = {k: _listed(v) if isinstance(v, np.ndarray) else v for k, v in vars(prior).items()}
    return schema.Prior(format="fewpoint-prior", version=schema.VERSION, **fields)


def prior_from(saved: dict[str, Any]) -> Prior:
    """Version 1 had the same fields, and inside a run it went without a format and version."""
    checked = msgspec.convert({"format": schema.PRIOR, "version": 1} | saved, schema.Prior)
    fields: dict[str, Any] = {
        k: np.array(v) if isinstance(v, list) else v for k, v in asdict(checked).items()
    }
    checks.same_length(**{name: fields[name] for name in ("inputs", "unseen", "noise")})
    if (np.diff(checked.inputs) <= 0).any():
        raise InputError("Its inputs do not rise.")
    del fields["format"], fields["version"]
    prior = Prior(**fields)
    levels = math.prod(map(len, levels_of(prior.variables)))
    checks.same_length(inputs=np.tile(prior.inputs, levels), mean=prior.mean, modes=prior.modes)
    return prior


def _stored_table(data: Dataset) -> schema.Table:
    y_std, x_std = (None if stds is None else stds.tolist() for stds in (data.y_std, data.x_std))
    conditions = {_text(name): values.tolist() for name, values in data.conditions.items()}
    return schema.Table(data.x.tolist(), data.y.tolist(), y_std, x_std, conditions)


def _table(saved: schema.Table) -> Dataset:
    return Dataset.checked(**asdict(saved))


def _stored_profile(profile: Profile) -> schema.Profile:
    return schema.Profile(_listed(profile.inputs), _listed(profile.stds))


def _profile(saved: schema.Profile) -> Profile:
    checks.same_length(inputs=saved.inputs, stds=saved.stds)
    return Profile(np.array(saved.inputs), np.array(saved.stds))


def _listed(values: Array) -> Any:
    return _finite(values).tolist()


def _finite(values: Array) -> Array:
    """NaN would be written as null, and the file would never open."""
    if not math.isfinite(values.sum()):
        raise ValueError("A figure of this calibration is not a number.")
    return values


def _or_infinite(value: Any) -> Any:
    return math.inf if value is None else value


def _text(text: str) -> str:
    """A file's name may hold bytes that are not text."""
    return text.encode(errors="replace").decode()
