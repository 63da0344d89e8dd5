"""Fits a calibration to measurements."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks
from fewpoint.calibration.curve import Calibration
from fewpoint.calibration.effects import Effect
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.fit.conditions import choose_effects, fit_with_conditions, shows_drift
from fewpoint.fit.data import Data
from fewpoint.fit.default import fit_default
from fewpoint.fit.informed import Informed
from fewpoint.fit.pinned import ModelLike, Pinned, fit_pinned, parse_model, with_lack_of_fit
from fewpoint.fit.prior import Prior
from fewpoint.fit.uncertain import fit_with_uncertainties
from fewpoint.fit.with_prior import fit_with_prior
from fewpoint.models.axis import Axis
from fewpoint.models.threads import one_thread
from fewpoint.words import DIRECTION, TIME

FEWEST_ROWS = 3


def calibrate(
    x: ArrayLike,
    y: ArrayLike,
    model: ModelLike = None,
    *,
    prior: Prior | None = None,
    y_std: ArrayLike | None = None,
    x_std: ArrayLike | None = None,
    reference_std: float = 0.0,
    conditions: Mapping[str, ArrayLike] | None = None,
    range: Span | None = None,
    log: bool | None = None,
) -> Calibration:
    """Fit readings `y` against inputs `x`, given in the order in which they were taken.

    `model` is None for the default average, "poly:N", a preset's name, or a basis. `y_std` and
    `x_std` are standard uncertainties that differ from one measurement to the next, and
    `reference_std` is the reference's systematic one. `conditions` holds further inputs by name;
    "direction" and "time" give hysteresis and drift. `range` is widened to hold every input.
    `log` defaults to a log axis for inputs stepped in ratios over decades.
    """
    data, pinned = Data.checked(x, y, y_std, x_std, conditions), parse_model(model, prior)
    span = (prior.range if prior else None) if range is None else checks.span(range)
    reference = checks.std(reference_std, "reference_std")
    return fit_both(data, pinned, prior, span, log, reference)[0]


@one_thread()
def fit_both(
    data: Data,
    pinned: Pinned | None,
    prior: Prior | None,
    span: Span | None,
    log: bool | None,
    reference_std: float,
    in_session: bool = False,
) -> tuple[Calibration, Calibration]:
    """The calibration asked for, and the default one: the same, unless a model is pinned.

    `in_session` says that a loop gathered the rows. It records direction unasked, it asks for wild
    readings again, and its measurements cost far more than any fit.
    """
    if prior is None:
        _require_rows(data.x, pinned.fewest_rows if pinned else FEWEST_ROWS)
    elif data.y_std is not None or data.x_std is not None:
        raise InputError(
            "A prior brings its own noise level. Leave out y_std and x_std, or the prior."
        )
    span = checks.spread(np.concatenate([data.x, span or []]))
    if log is None:
        log = prior.log if prior else _spans_decades(data.x, span)
    axis = Axis(span, log)

    def default(rows: Data) -> Calibration:
        if prior:
            return fit_with_prior(Informed(prior, rows.x, axis), rows.y, thorough=in_session)
        return fit_with_uncertainties(lambda x, y, std: fit_default(x, y, axis, std), rows, False)

    witness, effects = _with_evident_effects(default, data, axis, in_session)
    witness = replace(witness, reference_std=reference_std)
    if pinned is None:
        return witness, witness
    classical = pinned.degree is not None

    def chosen(rows: Data) -> Calibration:
        return fit_with_uncertainties(partial(fit_pinned, pinned, witness), rows, classical)

    wild_kept = classical and not in_session
    data = data if wild_kept else data.without(witness.wild)
    fitted = with_lack_of_fit(fit_with_conditions(chosen, data, axis, effects), witness, data.x)
    fitted = replace(fitted, rows=witness.rows, wild=witness.wild, wild_kept=wild_kept)
    return replace(fitted, reference_std=reference_std), witness


def _with_evident_effects(
    fit: Callable[[Data], Calibration], data: Data, axis: Axis, direction_unasked: bool
) -> tuple[Calibration, list[Effect]]:
    """Drift is fitted only once it is evident, and so is hysteresis if nobody asked about it."""
    possible = choose_effects(data, axis) if data.conditions and len(data) else []
    effects = [effect for effect in possible if effect.name != TIME]
    found = fit_with_conditions(fit, data, axis, effects)
    if len(effects) < len(possible) and shows_drift(found, data, possible[-1]):
        effects, found = possible, fit_with_conditions(fit, data, axis, possible)
    if direction_unasked and any(e.name == DIRECTION and not e.matters for e in found.effects):
        effects = [effect for effect in effects if effect.name != DIRECTION]
        found = fit_with_conditions(fit, data, axis, effects)
    return found, effects


def _require_rows(x: Array, fewest: int) -> None:
    if len(x) < fewest:
        raise InputError(
            f"This model needs at least {fewest} measurements to fit a curve and tell its noise, "
            f"but there are {len(x)}. Measure more points."
        )
    checks.spread(x)


def _spans_decades(x: Array, span: Span) -> bool:
    """Whether the inputs were evidently stepped in ratios rather than evenly."""
    if not 0 < 100 * span[0] <= span[1]:
        return False
    levels = np.unique(x)
    even = np.linspace(-1, 1, len(levels))
    plain, log = (np.abs(Axis(span, log).place(levels) - even).mean() for log in (False, True))
    return bool(log < plain / 2)
