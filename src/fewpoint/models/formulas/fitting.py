"""Weighted least squares for a formula, with or without a start."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.checks import Array, column, finite, number, numbers, same_length, stds
from fewpoint.errors import InputError
from fewpoint.models.formulas.expression import Conditions, Formula
from fewpoint.models.formulas.problem import Problem
from fewpoint.models.formulas.search import search
from fewpoint.words import counted

_QUICK_EVALUATIONS = 30  # a descent that needs more is in a valley that projection crosses sooner
_EVALUATIONS = 400
_STATIONARY = 1e-6  # the share of the residuals that a further step may still explain
_ROUNDING = 1e-14  # of the readings, and of the terms that add up to them
# Singular values of the scaled Jacobian that are only the error of its derivatives.
_SINGULAR_IF_EXACT, _SINGULAR_IF_DIFFERENCED = 1e-12, 1e-9
_INVOLVED = 1e-3  # a parameter's least share in a direction that the data cannot see
_KINK_STEP, _KINK_JUMP = 1e-6, 1e-2


class FormulaFit(NamedTuple):
    theta: Array  # in the order of the formula's names, with the fixed ones
    jacobian: Array  # unweighted, with a column for every parameter
    residuals: Array  # reading minus formula, unweighted
    free: Array  # for each parameter, whether it was fitted
    at_bound: Array  # for each parameter, whether it ended on a bound


def fit_formula(
    formula: Formula,
    x: ArrayLike,
    y: ArrayLike,
    std: ArrayLike | None = None,
    conditions: Conditions = None,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | None = None,
) -> FormulaFit:
    """The least-squares parameters. A start that leads nowhere gives way to a search.

    `std` only weights the rows. `start`, `bounds` and `fixed` go by name, and may be partial.
    """
    x, y = column(x, "x"), column(y, "y")
    same_length(x=x, y=y)
    inputs = formula.inputs(x, conditions)
    for name, values in zip(formula.conditions, inputs[1:], strict=True):
        finite(values, name)
    if std is not None and not (std := stds(std, "std", y.shape)).all():
        raise InputError("A reading's std is zero. Give each a std above zero, or give none.")
    fixed = _values(formula, fixed, "fixed")
    known = _values(formula, start, "start") | fixed
    low, high = _bounds(formula, bounds, known)
    free = np.array([name not in fixed for name in formula.names])
    if len(y) < (needed := max(len(free) - len(fixed), 1)):
        raise InputError(
            f"{formula.title or formula.text} needs {counted(needed, 'measurement')} to fit "
            f"{', '.join(formula.names)}, but has {len(y)}. Measure more, or fix a parameter."
        )
    weight = np.ones(len(y)) if std is None else 1 / np.asarray(std)
    problem = Problem(formula, inputs, y, weight, np.flatnonzero(free), low, high)
    with np.errstate(all="ignore"):
        if formula.direct_start:
            known = {**formula.direct_start(x, y, known), **known}
        first = np.array([known.get(name, np.nan) for name in formula.names])
        theta, slopes = _solve(problem, np.minimum(np.maximum(first, low), high))
        residuals = y - formula.evaluate(*inputs, *theta)
    return FormulaFit(theta, slopes.T, residuals, free, free & ((theta == low) | (theta == high)))


def _by_name(formula: Formula, given: Mapping[str, Any] | None, what: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"{what} goes by name. Give it as {{{formula.names[0]!r}: ...}}.")
    for name in given or ():
        if name not in formula.names:
            raise InputError(
                f"{what} names {name}, which is no parameter of {formula.text}. "
                f"Choose from {', '.join(formula.names)}."
            )
    return given or {}


def _values(formula: Formula, given: Mapping[str, float] | None, what: str) -> dict[str, float]:
    return {k: number(v, f"{what} {k}") for k, v in _by_name(formula, given, what).items()}


def _bounds(
    formula: Formula, bounds: Mapping[str, Any] | None, known: dict[str, float]
) -> tuple[Array, Array]:
    limits = np.full((len(formula.names), 2), [-np.inf, np.inf])
    for name, given in _by_name(formula, bounds, "bounds").items():
        pair, ends = limits[formula.names.index(name)], numbers(given, f"The bounds of {name}")
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise InputError(f"The bounds of {name} must be a lower and a higher value, or None.")
        np.copyto(pair, ends, where=~np.isnan(ends))  # None has become NaN
        if name in known and not pair[0] <= known[name] <= pair[1]:
            raise InputError(f"{name} is {known[name]:g}, outside its bounds. Change either.")
    return limits[:, 0], limits[:, 1]


def _starts(problem: Problem, start: Array) -> Iterator[tuple[Array, int]]:
    """Ever more costly starts, each with the evaluations that it deserves."""
    yield start, _QUICK_EVALUATIONS
    missing = np.isnan(start[problem.nonlinear])
    if not missing.any():
        yield (
            problem.in_order_of(start, problem.descend_projected(start, _EVALUATIONS)),
            _EVALUATIONS,
        )
        yield start, _EVALUATIONS
    elif not missing.all():
        yield search(problem, start), _EVALUATIONS
    if problem.nonlinear:
        blank = start.copy()
        blank[problem.free] = np.nan
        yield problem.in_order_of(start, search(problem, blank)), _EVALUATIONS


def _solve(problem: Problem, start: Array) -> tuple[Array, Array]:
    formula = problem.formula
    failures: list[tuple[float, Array, Array, list[str]]] = []
    if not len(problem.free) and problem.is_defined(start):
        return start, formula.derivatives(problem.inputs, start)
    for trial, evaluations in _starts(problem, start):
        if np.isnan(trial).any() or not problem.is_defined(trial):
            continue
        theta, slopes = problem.descend(trial, evaluations)
        residuals = problem.residuals(theta)
        stationary, unseen = _examine(problem, theta, slopes, residuals)
        if stationary and not unseen:
            return theta, slopes
        failures.append((float(residuals @ residuals), theta, slopes, unseen))
    if not failures:
        raise InputError(
            f"{formula.text} has no value at some of these inputs, for any parameters tried. Look "
            "for a division by zero, or a log or root of a negative number, or give a start."
        )
    _, theta, slopes, unseen = min(failures, key=lambda failure: failure[0])
    if unseen:
        raise InputError(_cannot_tell(formula, unseen))
    if _is_at_kink(problem, theta, slopes):
        return theta, slopes
    raise InputError(
        f"The fit of {formula.text} did not converge. Check that the formula suits these "
        "measurements; then give a start or bounds, or fix a parameter."
    )


def _examine(
    problem: Problem, theta: Array, slopes: Array, residuals: Array
) -> tuple[bool, list[str]]:
    """Whether no step would lower the squares, and the parameters that the data leave open."""
    moving, slopes = problem.free, slopes[problem.free] * problem.weight
    # A parameter that presses against a bound has converged there.
    ahead = np.where(slopes @ residuals > 0, problem.low[moving], problem.high[moving])
    if (held := theta[moving] == ahead).any():
        moving, slopes = moving[~held], slopes[~held]
    sizes = np.sqrt(np.vecdot(slopes, slopes))
    if not np.isfinite(sizes.sum()):
        return False, []
    values = np.abs(theta[moving])
    rounding = _ROUNDING * (np.linalg.norm(problem.y * problem.weight) + sizes @ values)
    # A rate has no effect if its term's amplitude is only rounding, and scaling would hide that.
    idle = sizes * np.maximum(values, 1) <= rounding
    for index in problem.linear if idle.any() else ():
        idle[(moving == index) & (sizes > 0)] = False
    scaled = slopes.T / np.where(idle, np.inf, sizes)
    left, singular, right = np.linalg.svd(scaled, full_matrices=False)
    exact = problem.formula.exact_derivatives
    seen = singular > (_SINGULAR_IF_EXACT if exact else _SINGULAR_IF_DIFFERENCED)
    if not seen.all():
        involved = moving[np.abs(right[~seen]).max(axis=0) > _INVOLVED]
        return False, [problem.formula.names[index] for index in involved]
    # Rounding in the readings hides any smaller gain in the sum of squares.
    left_over = np.linalg.norm(residuals)
    limit = _STATIONARY * left_over + np.sqrt(rounding * (left_over + rounding))
    return bool(np.linalg.norm(residuals @ left) <= limit), []


def _is_at_kink(problem: Problem, theta: Array, slopes: Array) -> bool:
    """With abs, min or max, the least squares can lie on a corner, where no slope is zero."""
    step = _KINK_STEP * theta * np.linspace(1, 2, len(theta))
    if not (problem.is_defined(theta + step) and problem.is_defined(theta - step)):
        return False
    above, below = (problem.formula.derivatives(problem.inputs, theta + s) for s in (step, -step))
    jumps = np.abs(above - below) > _KINK_JUMP * np.abs(slopes).max(axis=1, keepdims=True)
    # A smooth formula has the mean of the two slopes between them.
    return bool((jumps & (np.abs(above + below - 2 * slopes) > np.abs(above - below) / 2)).any())


def _cannot_tell(formula: Formula, names: list[str]) -> str:
    if formula.title:
        return (
            f"These measurements do not determine {', '.join(names)} in {formula.title}. Check "
            "them for a mistyped value. Otherwise fix a parameter, or measure at other inputs."
        )
    if len(names) == 1:
        problem = f"{names[0]} has no effect on {formula.text} at these inputs. Fix it"
    else:
        listed = f"{', '.join(names[:-1])} and {names[-1]}"
        problem = f"The data cannot tell {listed} apart in {formula.text}. Fix one"
    euler = " Here e is a parameter: for a power of e, write exp(...)." * ("e" in names)
    named = " Every name is a parameter, except x and the conditions. Letter case matters."
    return f"{problem}, take it out of the formula, or measure at other inputs.{euler or named}"
