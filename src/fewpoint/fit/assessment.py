"""Judges a chosen model against the default fit, which shows what it misses."""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from fewpoint.calibration.budget import Errors
from fewpoint.calibration.calibration import Assessment, Calibration
from fewpoint.calibration.curve import NO_RAILS, Curve
from fewpoint.calibration.diagnostics import Diagnostics
from fewpoint.calibration.profile import NONE, Profile
from fewpoint.checks import Array
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.default import too_little_stated
from fewpoint.fit.errors.repeats import Visits
from fewpoint.fit.parametric import OverVisits, Regression
from fewpoint.fit.surfaces.conditions import effects_of, sample_of
from fewpoint.models.variable import Variable

_SIGNIFICANCE = 0.01
_WELL_WITHIN, _AS_CLOSE = 0.12, 5.0  # of an outlier's gap, and times the default's scatter
_MATERIAL = 1.4  # residual over noise, from which the two are quoted as different figures
_COST_PER_TERM, _COST_OF_PRUNING = 4.0, 2.0
_ENOUGH_FOR_DEFAULT = 10  # visits
_FEW = 8  # dof, under which the best of the default's many models may fit by chance
_UNCHECKED = "an exact fit, so neither its noise nor its shape could be checked"


def assess(found: Regression, data: Dataset, default: Calibration | None) -> Assessment:
    """The band is widened by what the model misses, and that is taken out of the noise.

    `default` is None where the rows are too few for it.
    """
    errors, own = _by_itself(found, data)
    if default is None:
        return Assessment(errors, own)
    misfit = _scatters_more(found, data, default)
    if (
        found.is_classical
        and not (found.knows_noise or misfit)
        and (visits := OverVisits.of(found, data))
    ):
        errors = _with_own_visits(errors, found, visits, default)
    else:
        errors = _with_what_default_saw(errors, own.residual_std, found, data, default, misfit)
    findings = [own.finding]
    if misfit:
        findings = [f"it misses part of the data, which are {default.finding}"]
        findings += [own.finding] if found.at_bound else []
    clipped = default.diagnostics.clipped
    if clipped and found.is_classical and found.curve.rails == NO_RAILS:
        rails = " and ".join(f"{r:.10g}" for r in default.curve.rails if np.isfinite(r))
        findings.append(f"the {clipped} readings of {rails} look clipped, so exclude them")
        clipped = 0
    diagnostics = replace(
        default.diagnostics,
        residual_std=own.residual_std,
        residual_dof=own.residual_dof,
        effects=own.effects,
        alpha=own.alpha,
        finding="; ".join(filter(None, findings)),
        misfit=misfit,
        clipped=clipped,
    )
    return Assessment(errors, diagnostics)


def _by_itself(found: Regression, data: Dataset) -> Assessment:
    """From its residuals, and from any uncertainties that were stated."""
    curve, dof, missed, findings = found.curve, found.dof, NONE, []
    weighed = 1.0 if found.stds is None else float(np.sqrt(np.mean(found.stds**2)))
    residual_std = found.scatter * weighed if dof else 0.0
    if found.noise is not None:
        noise = _stated(data.x, found.noise, curve.input)
        findings.append(too_little_stated(found.scatter, dof) if dof else _UNCHECKED)
        if not found.knows_noise:
            noise = noise.scaled(max(found.scatter, 1))
        elif dof and findings[0]:
            missed = noise.scaled(np.sqrt(found.scatter**2 - 1))
    elif found.growth:
        grid = np.union1d(curve.input.grid(201), data.x[sample_of(len(data), 200)])
        noise = Profile.through(grid, found.scatter * found.growth(grid))
    else:
        noise = Profile.level(residual_std)
    if found.at_bound:
        held = " and ".join(found.at_bound)
        findings.append(f"{held} stopped at a bound, so the uncertainties may be wrong")
    effects, spreads = effects_of(curve, data)
    noise_dof = np.inf if found.knows_noise else float(dof)
    finding = "; ".join(filter(None, findings))
    return Assessment(
        Errors(
            noise, noise.typical(curve.input), noise_dof, lack_of_fit=missed, conditions=spreads
        ),
        Diagnostics(
            len(data), residual_std, float(dof), finding, effects=effects, alpha=found.alpha
        ),
    )


def _with_what_default_saw(
    errors: Errors,
    residual_std: float,
    found: Regression,
    data: Dataset,
    default: Calibration,
    misfit: bool,
) -> Errors:
    seen, has_visits = default.errors, default.errors.visit.stds.any()
    if not found.knows_noise:
        errors = replace(errors, rounding=seen.rounding, visit=seen.visit)
        usual = np.sqrt(np.mean(seen.noise(data.x) ** 2))
        # The default knows how the noise varies, unless it follows the rows far less closely.
        varies = not found.growth and (seen.noise_varies or found.stds is not None)
        if misfit or has_visits or (varies and usual < 3 * residual_std):
            apart = residual_std > _MATERIAL * usual or data.x_std is not None
            noise_std, dof = (seen if apart else errors).noise_std, min(errors.dof, seen.dof)
            errors = replace(errors, noise=seen.noise, noise_std=noise_std, dof=dof)
    # ARD takes pruned terms to be certainly absent, and no chosen model knows of shared errors.
    shared = has_visits or default.diagnostics.autocorrelation_time > 1
    if misfit or shared or default.suspects or not found.is_classical:
        return replace(errors, lack_of_fit=_missed(found.curve, data, default, errors.lack_of_fit))
    return errors


def _with_own_visits(
    errors: Errors, found: Regression, visits: OverVisits, default: Calibration
) -> Errors:
    """From its own residuals, since a few visits can show a formula what the default cannot see."""
    grid, unit = found.curve.input.grid(65), errors.noise.scaled(1 / found.scatter)
    lacking = max((visits.level / found.level) ** 2 - 1, 0)
    doubt = default.errors.lack_of_fit if visits.number >= _ENOUGH_FOR_DEFAULT else NONE
    return replace(
        errors,
        noise=unit.scaled(visits.within**0.5),
        noise_std=errors.noise_std / found.scatter * visits.within**0.5,
        visit=unit.scaled(visits.of_a_visit**0.5),
        dof=visits.dof,
        rounding=default.errors.rounding,
        lack_of_fit=Profile.through(grid, lacking**0.5 * found.curve.std(grid, {})).plus(doubt),
    )


def cleared_by(found: Regression, data: Dataset, default: Calibration) -> list[int]:
    """The default's outliers, if a formula goes through them without leaving the other rows."""
    rows = [*default.wild, *default.suspects]
    if not rows or not found.dof:
        return []
    own = found.curve.residuals(data.x, data.y, data.conditions)[
        ~data.marked(default.diagnostics.excluded)
    ]
    gaps = np.abs(default.residuals(data.x, data.y, data.conditions))[rows]
    gaps = np.maximum(gaps, 2 * default.errors.lack_of_fit(data.x[rows]))
    limit = min(_WELL_WITHIN * gaps.min(), _AS_CLOSE * max(default.residual_std, default.noise_std))
    return rows if np.linalg.norm(own) / found.dof**0.5 < limit else []


def does_no_better(found: Regression, data: Dataset, default: Calibration) -> bool:
    """Than the default fit, by Mallows' Cp, at a cost that allows for terms chosen among many."""
    stds = 1.0 if found.stds is None else found.stds
    own, theirs = (
        np.sum((curve.residuals(data.x, data.y, default.fitted_among(data.conditions)) / stds) ** 2)
        for curve in (found.curve, default.curve)
    )
    spare = default.diagnostics.residual_dof
    level = max(min(own / found.dof, theirs / spare), 1e-300)
    return bool((own - theirs) / level > _COST_PER_TERM * (found.dof - spare) - _COST_OF_PRUNING)


def _missed(curve: Curve, data: Dataset, default: Calibration, least: Profile) -> Profile:
    """The distance from the default curve and its doubt, over the conditions as measured."""
    seen = default.errors.lack_of_fit
    grid = np.union1d(curve.input.grid(201), np.clip(seen.inputs, *default.range))
    names = {c.name for c in curve.model.conditions} & set(default.fitted_among(data.conditions))
    rows = sample_of(len(data), 24 if names else 1)
    x, given = (
        np.tile(grid, len(rows)),
        {n: data.conditions[n][rows].repeat(len(grid)) for n in names},
    )
    unclaimed = (curve.mean(x, given) - default.curve.mean(x, given)) ** 2
    unclaimed += default.curve.std(x, given) ** 2 - curve.std(x, given) ** 2
    unclaimed = np.maximum(unclaimed, 0).reshape(len(rows), -1).mean(axis=0)
    return Profile.through(grid, np.maximum(np.sqrt(unclaimed + seen(grid) ** 2), least(grid)))


def _stated(x: Array, stds: Array, input: Variable) -> Profile:
    bins = np.unique(np.round(input.normalise(x) * 64), return_inverse=True)[1]
    x, variance = (np.bincount(bins, values) / np.bincount(bins) for values in (x, stds**2))
    # Between a few rows, stds that differ by decades are better joined in ratios.
    grid = np.union1d(x, input.grid(65))
    return Profile.through(grid, np.exp(np.interp(grid, x, np.log(variance)) / 2))


def _scatters_more(found: Regression, data: Dataset, default: Calibration) -> bool:
    """An F test of its residuals against the default fit's noise, each row by its own."""
    errors, readings = default.errors, default.curve.mean(default.input.grid(9))
    least = max(1e-9 * np.ptp(readings), 1e-14 * np.abs(readings).max(), 1e-100)
    # Only repeats can show that what the default misses is no noise.
    has_repeats = len(np.unique(data.x)) < len(data)
    missed = errors.lack_of_fit(data.x) * (default.misfit and not has_repeats)
    std = np.sqrt(errors.noise(data.x) ** 2 + errors.visit(data.x) ** 2 + missed**2).clip(least)
    own = (data.y - found.curve.mean(data.x, data.conditions)) / std
    theirs = (data.y - default.curve.mean(data.x, default.fitted_among(data.conditions))) / std
    if (visits := Visits.of(data, default.input)) and found.dof - visits.repeats >= 1:
        return _means_scatter_more(visits, own, found.dof, theirs, default.diagnostics.residual_dof)
    floor = np.mean((np.maximum(errors.rounding(data.x), least) / std) ** 2)
    return bool(found.dof) and _rows_scatter_more(own, found.dof, theirs, default, floor)


def _means_scatter_more(
    visits: Visits, own: Array, dof: float, theirs: Array, their_dof: float
) -> bool:
    squares, their_squares = (np.sum(visits.mean(each) ** 2) for each in (own, theirs))
    dof, their_dof = dof - visits.repeats, max(their_dof - visits.repeats, 0.5)
    floor = visits.within(own) * np.mean(1 / visits.counts)
    level, extra_dof = max(their_squares / their_dof, floor, 1e-300), max(dof - their_dof, 1)
    ratio = max(squares - their_squares, 0) / level / extra_dof
    return bool(fdtrc(extra_dof, their_dof, ratio) < _SIGNIFICANCE)


def _rows_scatter_more(
    own: Array, dof: float, theirs: Array, default: Calibration, floor: float
) -> bool:
    seen, squares = default.diagnostics, np.sum(own**2)
    if default.misfit:  # then its own residuals are no measure of the noise
        level, expected, extra_dof = max(1.0, floor), 0.0, dof
    else:
        # An outlier spoils a model that fits every row, but is no part of the default's scatter.
        sound = len(theirs) - (len(seen.wild) if len(theirs) == seen.rows else 0)
        level = max(np.sort(theirs**2)[:sound].sum() / seen.residual_dof, floor)
        expected, extra_dof = seen.residual_dof, max(dof - seen.residual_dof, 1)
    ratio = max(squares / level - expected, 0) / extra_dof / seen.autocorrelation_time
    significance = _SIGNIFICANCE * min(seen.residual_dof / _FEW, 1) ** 2
    return bool(squares / dof > level and fdtrc(extra_dof, default.dof, ratio) < significance)
