"""A calibration and a session in words and figures."""

import numpy as np

from fewpoint.conformal.results import Interval
from fewpoint.files.results.records import Record
from fewpoint.fit.choice import EQUATIONS
from fewpoint.loop.single import messages
from fewpoint.loop.single.feasibility import Feasibility
from fewpoint.loop.single.session import Session
from fewpoint.models.formulas.named import FORMULAS
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME, from_to, quantity, written


def summary(record: Record) -> list[tuple[str, str]]:
    return figures(record) + equation(record)


def figures(record: Record) -> list[tuple[str, str]]:
    fit, (x_unit, y_unit) = record.calibration, record.units
    band = fit.interval(fit.input.grid(201))
    rows = [
        ("Model", f"{fit.model}: {fit.finding}" if fit.finding else fit.model),
        ("Range", from_to(fit.range, x_unit)),
        ("Measurements", str(fit.rows)),
        ("Noise std", quantity(fit.noise_std, y_unit, 4)),
    ]
    if fit.visit_std > 0.3 * fit.noise_std:
        rows.append(("Visit std", quantity(fit.visit_std, y_unit)))
    if fit.misfit:
        if fit.lack_of_fit_std:
            rows.append(("Lack of fit", quantity(fit.lack_of_fit_std, y_unit)))
        rows.append(("Residual std", quantity(fit.residual_std, y_unit, 4)))
    for name, turn in zip(("Readings wrap", "Inputs wrap"), fit.curve.periods, strict=True):
        if turn:
            rows.append((name, f"from {from_to((turn.start + turn.length, turn.start))}"))
    if fit.reference_std:
        rows.append(("Reference std", quantity(fit.reference_std, x_unit)))
    if not (conditions := [c for c in fit.curve.model.conditions if c.name != TIME]):
        rows.append(("95% band", f"{_widths(band, y_unit)} (guarantee: {band.guarantee})"))
    else:
        rows += _compensation(record, conditions)
    if fit.diagnostics.alpha:
        kept = sum(alpha < float("inf") for alpha in fit.diagnostics.alpha)
        rows.append(("Terms kept", f"{kept} of {len(fit.diagnostics.alpha)}"))
    return rows


def _widths(band: Interval, unit: str) -> str:
    usual, most = (quantity(half / 2, unit) for half in (band.width.mean(), band.width.max()))
    return f"±{usual} on average, ±{most} at most"


def _compensation(record: Record, conditions: list[Variable]) -> list[tuple[str, str]]:
    fit, data, unit = record.calibration, record.fitted, record.units[1]
    names, x = " and ".join(c.name for c in conditions), fit.input.grid(600)
    rng = np.random.default_rng(0)
    given = {
        c.name: rng.choice(c.grid(2 if c.name == DIRECTION else 21), len(x)) for c in conditions
    }
    band, without = fit.interval(x, conditions=given), fit.interval(x)
    rows = [
        ("95% band", f"{_widths(band, unit)}, with {names} supplied (guarantee: {band.guarantee})"),
        ("", f"{_widths(without, unit)}, without {names}"),
    ]
    for effect in fit.effects:
        if effect.matters and effect.span_coefficient and effect.name not in (DIRECTION, TIME):
            zero = quantity(100 * effect.zero_coefficient)
            span = quantity(100 * effect.span_coefficient)
            change = f"the zero changes by {zero}% of the span, and the span by {span}%"
            rows.append((f"Per {effect.unit or 'unit'} of {effect.name}", change))
    if len(data) and all(effect.levels != 1 for effect in fit.effects):
        before, after = (
            quantity(np.abs(fit.residuals(data.x, data.y, c)).max(), unit)
            for c in (None, data.conditions)
        )
        rows.append(("Largest error", f"{before} before compensation, {after} after"))
    return rows


def equation(record: Record, stds: dict[str, float] | None = None) -> list[tuple[str, str]]:
    """The model's own, if it has one. `stds` replace those of the fit's parameters."""
    if not (fit := record.calibration).is_classical:
        needs = "not shown: it needs an input in °C, °F or K, and a reading in Ω or kΩ"
        return [(FORMULAS[EQUATIONS[fit.model]].title, needs)] if fit.model in EQUATIONS else []
    # Terms cancel one another, so they need far more digits than their stds suggest.
    values = {name: f"{value:.12g}" for name, value in fit.parameters.items()}
    stds = stds or fit.parameter_std
    rows = [(n, f"{v} ± {stds[n]:.4g}" if stds[n] else f"{v}, fixed") for n, v in values.items()]
    if formula := fit.formula:
        rows = [(formula.title or "Formula", formula.equation), *rows]
    elif len(values) == len(fit.coefficients):
        rows = [("Formula", f"y = {written(list(values.values()), 'x')}"), *rows]
    else:
        rows = [("Formula", "y is the sum of these terms, each times its coefficient"), *rows]
    return [*rows, ("Weights", fit.diagnostics.weights)] if fit.diagnostics.weights else rows


class Outlook:
    """Whether the goal can be reached, said again only when that changes, and how soon."""

    def __init__(self) -> None:
        self._said = self._forecast = ""

    def __call__(self, session: Session) -> str:
        if not session.has_fit or session.ledger.frozen_at is not None or not session.measurements:
            return ""
        forecast = messages.forecast(session.forecast(), session.batch) if session.forecasts else ""
        repeated, self._forecast = forecast == self._forecast, forecast
        news = "" if session.goal.kind == "tier" else self._news(session.feasibility())
        return news if repeated else f"{news} {forecast}".strip()

    def _news(self, prospect: Feasibility) -> str:
        if prospect.verdict == self._said or (self._said and prospect.verdict == "undecided"):
            return ""
        self._said = prospect.verdict
        if prospect.verdict != "unachievable":
            return prospect.message
        return (
            f"{prospect.message} Continue to measure: with more points, the estimate of the noise "
            "may become smaller."
        )
