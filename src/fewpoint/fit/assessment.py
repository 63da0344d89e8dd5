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
from fewpoint.fit.parametric import Regression, counting_visits, over_visits
from fewpoint.fit.surfaces.conditions import effects_of, sample_of
from fewpoint.models.variable import Variable

_SIGNIFICANCE = 0.01
_WELL_WITHIN = 0.12
_MATERIAL = 1.4  # residual over noise, from which the two are quoted as different figures
_COST_PER_TERM, _COST_OF_PRUNING = 4.0, 2.0
_ENOUGH_FOR_DEFAULT = 10  # visits
_FEW = 8  # dof, under which the best of the default's many models may fit by chance
_UNCHECKED = "an exact fit, so neither its noise nor its shape could be checked"


def assess(found: Regression, data: Dataset, default: Calibration | None) -> Assessment:
    """The band is widened by what the model misses, and that is taken out of the noise.

    `default` is None where the rows are too few for it.
    """
    curve, is_classical = found.curve, found.alpha is None
    known, dof, missed, remark = is_classical and found.noise is not None, found.dof, NONE, ""
    weighed = 1.0 if found.stds is None else float(np.sqrt(np.mean(found.stds**2)))
    noise = Profile.level(residual_std := found.scatter * weighed if dof else 0.0)
    if found.noise is not None:
        noise = _stated(data.x, found.noise, curve.input).scaled(
            1 if known else max(found.scatter, 1)
        )
        if (
            (remark := too_little_stated(found.scatter, dof) if dof else _UNCHECKED)
            and known
            and dof
        ):
            missed = noise.scaled(np.sqrt(found.scatter**2 - 1))
    elif found.growth:
        grid = np.union1d(curve.input.grid(201), data.x[sample_of(len(data), 200)])
        noise = Profile.through(grid, found.scatter * found.growth(grid))
    if found.at_bound:
        held = (
            f"{' and '.join(found.at_bound)} stopped at a bound, so the uncertainties may be wrong"
        )
        remark = "; ".join(filter(None, [remark, held]))
    effects, spreads = effects_of(curve, data)
    errors = Errors(
        noise,
        noise.typical(curve.input),
        np.inf if known else float(dof),
        NONE,
        NONE,
        missed,
        spreads,
    )
    own = Diagnostics(
        len(data), residual_std, float(dof), remark, effects=effects, alpha=found.alpha
    )
    railed = curve.rails != NO_RAILS
    if default is None:
        return Assessment(errors, own)
    misfit, seen = _scatters_more(found, data, default), default.errors
    if is_classical and not (known or misfit) and (by_visit := over_visits(found, data)):
        errors = _with_visits(errors, found, data, *by_visit)
        doubt = seen.lack_of_fit if len(by_visit[0].counts) >= _ENOUGH_FOR_DEFAULT else NONE
        errors = replace(errors, rounding=seen.rounding, lack_of_fit=errors.lack_of_fit.plus(doubt))
        return Assessment(errors, _beside(own, default, remark, misfit, railed))
    shared = bool(seen.visit.stds.any()) or default.diagnostics.autocorrelation_time > 1
    if not known:
        errors = replace(errors, rounding=seen.rounding, visit=seen.visit)
    usual = np.sqrt(np.mean(seen.noise(data.x) ** 2))
    # The default knows how the noise varies, unless it follows the rows far less closely.
    varies = not found.growth and (seen.noise_varies or found.stds is not None)
    if not known and (misfit or seen.visit.stds.any() or (varies and usual < 3 * residual_std)):
        apart = residual_std > _MATERIAL * usual
        noise_std = seen.noise_std if apart or data.x_std is not None else errors.noise_std
        errors = replace(
            errors, noise=seen.noise, noise_std=noise_std, dof=min(errors.dof, seen.dof)
        )
    # ARD takes pruned terms to be certainly absent, and no chosen model knows of shared errors.
    if misfit or shared or default.suspects or not is_classical:
        errors = replace(errors, lack_of_fit=_missed(curve, data, default, missed))
    finding = f"it misses part of the data, which are {default.finding}"
    finding = "; ".join(
        filter(None, [finding * misfit, remark * bool(found.at_bound or not misfit)])
    )
    return Assessment(errors, _beside(own, default, finding, misfit, railed))


def _beside(
    own: Diagnostics, default: Calibration, finding: str, misfit: bool, railed: bool
) -> Diagnostics:
    kept = {
        name: getattr(own, name) for name in ("residual_std", "residual_dof", "effects", "alpha")
    }
    if own.alpha is None and default.diagnostics.clipped and not railed:
        clipped = f"{default.diagnostics.clipped} readings look clipped, but are still fitted"
        finding, kept["clipped"] = "; ".join(filter(None, [finding, clipped])), 0
    return replace(default.diagnostics, finding=finding, misfit=misfit, **kept)


def _with_visits(
    errors: Errors,
    found: Regression,
    data: Dataset,
    visits: Visits,
    between: float,
    spare: float,
    within: float,
) -> Errors:
    """From its own residuals, since a few visits can show a formula what the default cannot see."""
    visit, dof = visits.split(between, spare, within)
    grid, unit = found.curve.input.grid(65), errors.noise.scaled(1 / found.scatter)
    lacking = max((counting_visits(found, data).level / found.level) ** 2 - 1, 0)
    return replace(
        errors,
        noise=unit.scaled(within**0.5),
        noise_std=errors.noise_std / found.scatter * within**0.5,
        visit=unit.scaled(visit**0.5),
        dof=dof,
        lack_of_fit=Profile.through(grid, lacking**0.5 * found.curve.std(grid, {})),
    )


def cleared_by(found: Regression, data: Dataset, default: Calibration) -> list[int]:
    """The default's outliers, if a formula that was fitted to all rows goes through them."""
    rows = [*default.wild, *default.suspects]
    if not rows or not found.dof:
        return []
    own = found.curve.residuals(data.x, data.y, data.conditions)[
        ~data.marked(default.diagnostics.excluded)
    ]
    gaps = np.abs(default.residuals(data.x, data.y, data.conditions))[rows]
    gaps = np.maximum(gaps, 2 * default.errors.lack_of_fit(data.x[rows]))
    return rows if np.linalg.norm(own) / found.dof**0.5 < _WELL_WITHIN * gaps.min() else []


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
    given, seen, errors = default.fitted_among(data.conditions), default.diagnostics, default.errors
    readings = default.curve.mean(default.input.grid(9))
    least = max(1e-9 * np.ptp(readings), 1e-14 * np.abs(readings).max(), 1e-100)
    # Only repeats can show that what the default misses is no noise.
    is_pure = len(np.unique(data.x)) < len(data)
    missed = errors.lack_of_fit(data.x) * (default.misfit and not is_pure)
    std = np.maximum(
        np.sqrt(errors.noise(data.x) ** 2 + errors.visit(data.x) ** 2 + missed**2), least
    )
    own, theirs = (
        (data.y - c.mean(data.x, given if c is default.curve else data.conditions)) / std
        for c in (found.curve, default.curve)
    )
    dof, their_dof = found.dof, seen.residual_dof
    if (visits := Visits.of(data, default.input)) and dof - visits.repeats >= 1:
        floor = visits.within(own) * np.mean(1 / visits.counts)
        own, theirs = np.sum(visits.mean(own) ** 2), np.sum(visits.mean(theirs) ** 2)
        dof, their_dof = dof - visits.repeats, max(their_dof - visits.repeats, 0.5)
        level, extra_dof = max(theirs / their_dof, floor, 1e-300), max(dof - their_dof, 1)
        return bool(
            fdtrc(extra_dof, their_dof, max(own - theirs, 0) / level / extra_dof) < _SIGNIFICANCE
        )
    own, theirs = np.sum(own**2), theirs**2
    # A wild row spoils a model that fits every row, but is no part of the default's scatter.
    theirs = np.sort(theirs)[: len(theirs) - (len(data) == seen.rows) * len(seen.wild)].sum()
    level = 1.0 if default.misfit else theirs / seen.residual_dof
    level = max(level, np.mean((np.maximum(errors.rounding(data.x), least) / std) ** 2))
    extra_dof = found.dof if default.misfit else max(found.dof - seen.residual_dof, 1)
    extra = own / level - (0 if default.misfit else seen.residual_dof)
    if own / found.dof <= level:
        return False
    ratio = max(extra, 0) / extra_dof / seen.autocorrelation_time
    return bool(
        fdtrc(extra_dof, default.dof, ratio) < _SIGNIFICANCE * min(their_dof / _FEW, 1) ** 2
    )
