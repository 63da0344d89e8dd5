"""The figures of a certificate: corrections and their uncertainty budget."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fewpoint.calibration.curve import Calibration
from fewpoint.checks import Array
from fewpoint.conformal.results import Guarantee
from fewpoint.errors import InputError
from fewpoint.report.request import Meaning, Request
from fewpoint.words import DIRECTION, TIME

COVERAGE = 0.95


@dataclass(frozen=True, eq=False)
class Results:
    """One value per input in each field. NaN stands for what cannot be stated."""

    input: Array
    in_range: NDArray[np.bool_]
    reading: Array
    correction: Array
    budget: dict[str, Array]  # standard uncertainties, in the reading's unit
    combined_std: Array
    expanded: Array
    expanded_of_input: Array


def coverage_factor(fit: Calibration) -> float:
    """Check points may widen Student's factor but never narrow it.

    They are measured against the same reference as the curve, so they cannot see its error.
    """
    return max(student_factor(fit), fit.coverage_factor(COVERAGE)[0])


def student_factor(fit: Calibration) -> float:
    return replace(fit, check_scores=()).coverage_factor(COVERAGE)[0]


def guarantee(request: Request) -> Guarantee:
    """Check points vouch only for the band that they were scored against."""
    fit, checks = request.record.calibration, request.record.checks
    if fit.effects and fit.check_scores:
        at = fit.predict(checks.x)
        unconditioned = np.abs(checks.y - at.mean) / at.std
        scored_so = np.isclose(unconditioned[:, None], fit.check_scores).any(axis=0).all()
        if request.conditions or not scored_so:
            return Guarantee.MODEL
    return fit.coverage_factor(COVERAGE)[1]


def results_at(request: Request, x: Array) -> Results:
    fit = replace(request.record.calibration, reference_std=request.reference_std)
    with np.errstate(all="ignore"):
        at = fit.predict(x, request.conditions)
    if not (usable := np.isfinite(at.mean + at.std) & ((x > 0) | (not fit.log))).all():
        raise InputError(f"The curve has no value at {x[~usable][0]:g}. Tabulate another input.")
    spreads = {e.name: e.spread(x) for e in fit.effects if e.name not in request.conditions}
    # Rounding of the readings is part of their scatter, so only what that leaves out is added.
    scatter = at.noise_std**2 + at.lack_of_fit**2
    # An error of the reference enters a difference from it in full, however flat the curve.
    in_full = np.full(len(x), request.reference_std)
    budget = {
        "curve": at.curve_std,
        "noise": at.noise_std,
        "lack_of_fit": at.lack_of_fit,
        "reference": in_full if request.meaning.is_difference else at.reference_std,
        "resolution": np.sqrt(np.maximum(request.resolution**2 / 12 - scatter, 0)),
        "hysteresis": spreads.pop(DIRECTION, 0 * x),
        "drift": spreads.pop(TIME, 0 * x),
        "conditions": np.hypot.reduce([0 * x, *spreads.values()]),
    }
    combined = np.hypot.reduce(list(budget.values()))
    expanded = coverage_factor(fit) * combined
    in_range = np.logical_and(at.in_range, x == np.clip(x, *request.measured))
    correction = {
        Meaning.INDICATION: x - at.mean,
        Meaning.CORRECTION: at.mean,
        Meaning.ERROR: -at.mean,
    }.get(request.meaning, np.nan * x)
    of_input = np.full(len(x), np.nan)
    if in_range.any() and not request.meaning.is_difference and not is_flat(fit):
        of_input[in_range] = _of_input(request, *(v[in_range] for v in (x, at.mean, expanded)))
    return Results(x, in_range, at.mean, correction, budget, combined, expanded, of_input)


def is_flat(fit: Calibration) -> bool:
    try:
        _ = fit.turning_points
    except InputError:
        return True
    return False


def _of_input(request: Request, x: Array, reading: Array, expanded: Array) -> Array:
    """How far off an input read back from the curve may be. The slope alone hides a bend."""
    fit = request.record.calibration
    given = {name: np.full(len(x), value) for name, value in request.conditions.items()}
    with np.errstate(divide="ignore"):
        reach = expanded / np.abs(fit.slope(x, given))
    for side in (-1, 1):
        found = fit.invert(reading + side * expanded, request.conditions)
        reach = np.fmax(reach, np.abs(found.value - x))
        reach[np.isfinite(found.solutions).sum(axis=1) > 1] = np.inf
    return np.where(reach < np.ptp(fit.range), reach, np.nan)
