"""A certificate's equations: the fit's coefficients, and short polynomials for use by hand."""

from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from fewpoint.checks import Array
from fewpoint.report.budget import nominal_at, results_at
from fewpoint.report.export.samples import with_gaps_filled
from fewpoint.report.request import Request
from fewpoint.words import quantity, rounded_up, to_match, written

_HIGHEST_DEGREE = 5
_AMBIGUOUS = "None, since a reading does not always determine the input."
_SHARES_OF_U = {"a fifth": 1 / 5, "a third": 1 / 3}


def coefficients(request: Request) -> dict[str, Any] | None:
    """With their covariance, which includes the error that the reference lends to all."""
    if not (fit := request.record.calibration).is_classical:
        return None
    shift = request.reference_std * _per_unit_of_input(request) if request.reference_std else 0
    return {
        "names": list(fit.parameters),
        "values": list(fit.parameters.values()),
        "covariance": (fit.parameter_covariance + np.outer(shift, shift)).tolist(),
    }


def _per_unit_of_input(request: Request) -> Array:
    """How the coefficients move if every reference value is off by the same small amount."""
    fit, data = request.record.calibration, request.record.fitted
    names, values = list(fit.parameters), np.array(list(fit.parameters.values()))
    x, given = request.fine_grid, {}
    if fit.formula and len(data):
        x, given = data.x, fit.fitted_among(data.conditions)
    elif fit.formula:
        given = {c.name: np.linspace(*c.span, len(x)) for c in fit.curve.model.conditions}
    difference = request.meaning.is_difference
    slope = nominal_at(request, x)[1] if difference else fit.curve.slope(x, given)
    if fit.formula:
        free = np.array(list(fit.parameter_std.values())) > 0
        jacobian = np.nan_to_num(fit.formula.jacobian(x, values, given)) * free
        scale = np.linalg.norm(jacobian, axis=0) + 1e-300
        return np.linalg.lstsq(jacobian / scale, np.nan_to_num(slope))[0] / scale
    moved = dict.fromkeys(names, 0.0)
    if difference:
        best = Polynomial.fit(x, slope, len(fit.coefficients) - 1).convert()
        moved |= {f"x^{power}": value for power, value in enumerate(np.asarray(best.coef, float))}
    else:  # the derivative, term by term
        for name, value in zip(names, values, strict=True):
            power, space, rest = name.removeprefix("x^").partition(" ")
            moved[f"x^{int(power) - 1}{space}{rest}"] = int(power) * value
    return np.array([moved[name] for name in names])


def polynomials(request: Request) -> list[tuple[str, str]]:
    """Rows for a certificate: one that stands in for the curve, in each direction."""
    if request.measured[0] == request.measured[1]:
        return [("y from x", "None, since only one input was measured.")]
    dense, (x_unit, y_unit) = results_at(request, request.fine_grid), request.record.units
    x, y = dense.input, dense.reading
    rows = [("y from x", _stand_in("x", x, "y", y, dense.expanded, y_unit))]
    if request.meaning.is_difference:
        return rows
    if np.isnan(dense.expanded_of_input).any():
        return [*rows, ("x from y", _AMBIGUOUS)]
    return [*rows, ("x from y", _stand_in("y", y, "x", x, dense.expanded_of_input, x_unit))]


def _stand_in(given: str, at: Array, wanted: str, values: Array, expanded: Array, unit: str) -> str:
    """The lowest degree within the least share of U, with its coefficients as printed."""
    origin = 0.0
    if np.abs(at).min() > np.ptp(at):  # so far from zero, plain powers would cancel one another
        origin = float(to_match(at.mean(), 10 * np.ptp(at)))
    variable = f"({given} - {origin:.15g})".replace("- -", "+ ") if origin else given
    at = at - origin
    for share, degree in product(_SHARES_OF_U, range(1, _HIGHEST_DEGREE + 1)):
        allowed = np.maximum(expanded * _SHARES_OF_U[share], 1e-100)
        best, _ = Polynomial.fit(at, values, degree, w=allowed.min() / allowed, full=True)
        exact = np.asarray(best.convert().coef, dtype=float)
        # Each coefficient keeps only the digits that matter.
        steps = allowed.min() / len(exact) / np.abs(at).max() ** np.arange(len(exact))
        printed = list(map(to_match, exact.tolist(), steps.tolist()))
        error = Polynomial(np.array(printed, dtype=float))(at) - values
        error = with_gaps_filled(np.arange(len(at), dtype=float), error)
        if (error <= allowed).all():
            return (
                f"{wanted} = {written(printed, variable)}\n"
                f"Departs from the curve by at most {quantity(rounded_up(error.max()), unit)}, "
                f"and by at most {share} of U."
            )
    return (
        f"No polynomial up to degree {_HIGHEST_DEGREE} was found within {share} of U. "
        "Use the saved curve in Fewpoint, or the lookup table that it exports."
    )
