"""Whether an item is within a tolerance, and the rule by which that is decided."""

from typing import Any

import numpy as np

from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.report.budget import Results, nominal_at, results_at
from fewpoint.report.measurements import (
    BY_SEVERITY,
    FAIL,
    PASS,
    UNDECIDED,
    against_tolerance,
    measured_points,
    severity,
)
from fewpoint.report.request import Request
from fewpoint.report.statements import held
from fewpoint.words import counted, from_to, quantity, to_match

_HEADLINES = {PASS: "Conforms", UNDECIDED: "Conformity not shown", FAIL: "Does not conform"}
_RULE = (
    "Guarded acceptance with a guard band w = U, as in the non-binary statement of "
    "ILAC-G8:09/2019, whose two conditional outcomes are here called undecided. An error passes if "
    "its size plus U is within the tolerance, and fails if its size minus U is beyond it. Where it "
    "passes, the chance that the true error is beyond the nearer limit is about 2.5% at most, if "
    "the budget is complete. Decisions use unrounded figures."
)
_ON_READINGS = (
    " Each reading is judged as measured, and a point takes the decision of its worst reading. The "
    "item meets the requirement only if every point passes, and the fitted curve stays within the "
    "tolerance between them."
)
_ON_CURVE = " The record holds no measurements, so the fitted curve is judged across its range."


def _on_curve(request: Request, results: Results) -> tuple[Array, Array, Array]:
    """The error, its guard band and the tolerance."""
    error, limit, scale = against_tolerance(request, results.input, -results.correction)
    return error, results.expanded * scale, np.where(results.in_range, limit, np.nan)


def _hides_readings(request: Request) -> bool:
    """Whether a bare calibration had readings that its curve does not stand for."""
    found = request.record.calibration.diagnostics
    unexplained = found.excluded and not request.details.exclusion_reason
    return not len(request.record.data) and bool(found.wild or found.suspects or unexplained)


def decisions(request: Request, results: Results) -> list[str | None]:
    """At inputs of the curve. None is better than that of the measured points beside it."""
    if not request.judged:
        return [None] * len(results.input)
    found, points = severity(*_on_curve(request, results)), measured_points(request)
    passes, undecided, fails = 1, 2, 3  # places in BY_SEVERITY
    worst = np.full(len(found), undecided if _hides_readings(request) else 0)
    if len(points.reference):
        inputs, place = np.unique(points.reference, return_inverse=True)
        ranks = np.zeros(len(inputs))
        np.maximum.at(ranks, place, (points.decision[:, None] == BY_SEVERITY).argmax(axis=1))
        beside = np.interp(results.input, inputs, ranks)
        worst = np.select([beside == fails, beside > passes], [fails, undecided])
    return [str(word) or None for word in BY_SEVERITY[np.maximum(found, worst) * (found > 0)]]


def conformity(request: Request) -> dict[str, Any]:
    assert request.tolerance
    of_input = request.tolerance.of_input
    dense = results_at(request, request.fine_grid)
    limit = str(request.tolerance)
    if request.specification:
        limit += f", as set by {request.specification}"
    decision, statement = (_verdict if request.has_errors else _no_verdict)(request, dense, limit)
    rule = _RULE + (_ON_READINGS if len(request.record.data) else _ON_CURVE)
    return {
        "decision": decision,
        "tolerance": request.tolerance.constant,
        "unit": request.record.units[0 if of_input else 1],
        "requirement": limit,
        "specification": request.specification or None,
        "statement": statement,
        "rule": rule if request.judged else None,
    }


def _no_verdict(request: Request, dense: Results, limit: str) -> tuple[str | None, str]:
    """A signal is always close to its own curve, which says nothing of whether it is right."""
    assert request.tolerance
    reading, slope = nominal_at(request, dense.input)
    expanded = dense.expanded
    if request.tolerance.of_input:
        slope, expanded = np.ones_like(slope), dense.expanded_of_input
    allowed = request.tolerance(dense.input, reading, np.abs(slope))
    within = "is" if (expanded <= allowed).all() else "is not everywhere"
    return None, (
        "No statement of conformity is made, since no nominal curve was given to judge the "
        f"readings against. Used with its own fitted curve, the item's U {within} within {limit}."
        f"{held(request)}"
    )


def _verdict(request: Request, dense: Results, limit: str) -> tuple[str | None, str]:
    points, x_unit, unit = measured_points(request), request.record.units[0], request.error_unit
    fitted, guard, allowed = _on_curve(request, dense)
    x, error, words = dense.input, fitted, BY_SEVERITY[severity(fitted, guard, allowed)]
    beyond, scope = np.abs(fitted) > allowed, "on the fitted curve"
    if measured := len(points.reference):
        x, error, words = points.reference, points.largest_error, points.decision
        guard, allowed = points.expanded_of_error, points.tolerance
    if not (judged := words != "").any():
        raise InputError(
            "Conformity cannot be judged: the inputs are outside the range of the tolerance "
            "class, or the conditions outside those measured."
        )
    decision = next(word for word in (FAIL, UNDECIDED, PASS) if word in words)
    excess = np.abs(error) + (-guard if decision == FAIL else guard) - allowed
    worst = np.argmax(np.where(words == decision, excess, -np.inf))
    if measured:
        scope = f"at the {counted(judged.sum(), 'point')} measured"
    said = [
        f"The requirement is an error within {limit}, judged {scope} from "
        f"{from_to((x[judged].min(), x[judged].max()), x_unit, 6)}.",
        f"The worst case is at {quantity(x[worst], x_unit, 6)}, where the error is "
        f"{to_match(error[worst], guard[worst], unit)}, U is "
        f"{to_match(guard[worst], guard[worst], unit)} and the tolerance is "
        f"±{quantity(allowed[worst], unit, 4)}.",
    ]
    if not judged.all():
        said.append("Inputs outside the range of the class are not judged.")
    if decision == PASS and beyond.any():
        decision, at = UNDECIDED, quantity(dense.input[beyond][beyond.sum() // 2], x_unit, 4)
        said.append(f"Every point passes, but the fitted curve is beyond the tolerance at {at}.")
    if decision == PASS and _hides_readings(request):
        decision = UNDECIDED
        said.append("The curve passes, but does not represent every reading that was taken.")
    return decision, f"{_HEADLINES[decision]}. {' '.join(said)}{'' if measured else held(request)}"
