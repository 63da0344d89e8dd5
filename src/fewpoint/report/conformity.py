"""Whether an item is within a tolerance, and the rule by which that is decided."""

from typing import Any

import numpy as np

from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.report.budget import Results, results_at
from fewpoint.report.request import Meaning, Request
from fewpoint.report.statements import held, span
from fewpoint.words import quantity, to_match

PASS, UNDECIDED, FAIL = "pass", "undecided", "fail"


def _error_and_guard(request: Request, results: Results) -> tuple[Array, Array]:
    """A signal has no error of its own: once converted by the curve, its best estimate is 0."""
    guard = results.expanded_of_input if request.tolerance_of_input else results.expanded
    return np.abs(np.nan_to_num(results.correction)), np.where(np.isnan(guard), np.inf, guard)


def decisions(request: Request, results: Results) -> list[str | None]:
    """Guarded acceptance and rejection, with the expanded uncertainty as the guard band."""
    error, guard = _error_and_guard(request, results)
    limit = request.tolerance
    found = np.select([error + guard <= limit, error - guard > limit], [PASS, FAIL], UNDECIDED)
    judged = results.in_range & (limit > 0)
    return [str(word) if counts else None for word, counts in zip(found, judged, strict=True)]


def conformity(request: Request) -> dict[str, Any]:
    """Over the whole measured range, since a few tabulated inputs could step over the worst."""
    tabulated = np.clip(request.inputs, *request.measured)
    dense = results_at(request, np.union1d(request.fine_grid, tabulated))
    x_unit, y_unit = request.record.units
    unit = x_unit if request.tolerance_of_input else y_unit
    limit, found = f"±{quantity(request.tolerance, unit, 10)}", decisions(request, dense)
    if request.tolerance_origin:
        limit = f"±{quantity(request.tolerance, unit, 4)} ({request.tolerance_origin})"
    if not dense.in_range.any():
        raise InputError("Conformity cannot be judged at conditions outside those measured.")
    decision = next(word for word in (FAIL, UNDECIDED, PASS) if word in found)
    error, guard = _error_and_guard(request, dense)
    worst = np.argmax(error - guard if decision == FAIL else error + guard)
    where = f"The worst case is at {quantity(dense.input[worst], x_unit, 6)}, where"
    band = f"U is {to_match(guard[worst], guard[worst], unit)}"
    if request.meaning is Meaning.SIGNAL:
        subject = "95% of inputs found with this curve are within {} of the true ones"
        if not request.tolerance_of_input:
            subject = "95% of readings are within {} of this curve"
        rule = (
            "The error left once the curve is applied is estimated as zero, so an input passes "
            "if U is within the tolerance, and is otherwise undecided. This judges the item "
            "together with this curve, and says nothing of its nominal response."
        )
    else:
        subject = "the item's uncorrected indication is within {} of the reference value"
        correction = to_match(dense.correction[worst], guard[worst], unit)
        band = f"the correction is {correction} and {band}"
        rule = (
            "An input passes if the size of the correction plus U is within the tolerance, fails "
            "if that size less U is beyond it, and is otherwise undecided."
        )
    if np.isinf(guard[worst]):
        band = "a reading does not determine the input"
    headline = {PASS: "Conforms", UNDECIDED: "Conformity not shown", FAIL: "Does not conform"}
    return {
        "decision": decision,
        "tolerance": request.tolerance,
        "unit": unit,
        "statement": f"{headline[decision]}. The requirement is that {subject.format(limit)}, "
        f"from {span(request.measured, x_unit)}. {where} {band}.{held(request)}",
        "rule": "Decision rule: guarded acceptance with a guard band w = U, as in the non-binary "
        f"statement of ILAC-G8:09/2019, whose two conditional outcomes are here undecided. {rule} "
        "Where an input passes, the chance that a reading there is out of tolerance is about 5% "
        "at most, if the budget is complete. The item conforms only if it passes on a fine grid "
        "across the measured range, as well as in the table. Decisions use unrounded figures.",
    }
