"""Fits a model that the user chose: a polynomial or a formula by least squares, a basis by ARD."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.curve import Curve
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.choice import WEIGHTS, Choice
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.errors.repeats import Visits
from fewpoint.models.bases import Basis, Polynomial
from fewpoint.models.formulas.fitting import fit_formula
from fewpoint.models.least_squares import covariance_root, least_squares
from fewpoint.models.model import (
    ConditionTerms,
    Linear,
    Nonlinear,
    WithConditions,
    with_conditions,
)
from fewpoint.models.variable import Variable

_MOST_TANGENT_STEPS = 50
_IN_PROPORTION = ("steinhart-hart", "beta")  # whose readings span decades, and so does their noise
_ODDS_ON_PROPORTION = 3.0


class Regression(NamedTuple):
    curve: Curve
    scatter: float  # of the residuals, as a multiple of `stds`; NaN for an exact fit
    dof: float
    stds: Array | None  # by which the rows were weighed
    alpha: tuple[float, ...] | None = None
    noise: Array | None = None  # the part of `stds` that a new reading has too
    growth: Callable[[Array], Array] | None = None  # relative stds, as a function of the input
    at_bound: tuple[str, ...] = ()  # parameters
    level: float = 1.0  # the multiple of `stds` that the covariance is for

    @property
    def is_classical(self) -> bool:
        return self.alpha is None

    @property
    def knows_noise(self) -> bool:
        """Least squares takes stated uncertainties as they are."""
        return self.is_classical and self.noise is not None


# From inputs, readings and their stds to a curve whose root is for those very stds.
Solve = Callable[[Array, Array, Array | None], Regression]


def by_least_squares(
    choice: Choice,
    data: Dataset,
    input: Variable,
    rounding: Callable[[Curve, Dataset], Array],
    terms: ConditionTerms | None = None,
) -> Regression:
    """Stated stds are taken as known, and uncertain inputs are treated as ISO/TS 28037 does.

    `rounding` gives each row's std from its digits, on which an exact fit has to rest.
    """
    solve = _formula(choice, data, input) if choice.formula else _linear(choice, data, input, terms)
    x, y, noise, growth = data.x, data.y, data.y_std, None
    found = solve(x, y, noise)
    if choice.weights and noise is not None:
        raise InputError("Weights and y_std both say how noisy each reading is. Give one of them.")
    if not found.dof and noise is None:
        found = solve(x, y, noise := np.maximum(rounding(found.curve, data), 1e-100))
    elif choice.weights:
        found, growth = _weighted(solve, found, data, choice.weights)
    elif noise is None and choice.formula and choice.formula.text in _IN_PROPORTION:
        relative, of_reading = _weighted(solve, found, data, "1/y^2")
        if _restricted(relative) > _restricted(found) - _ODDS_ON_PROPORTION:
            found, growth = relative, of_reading
    level = 1.0 if noise is not None else found.scatter
    if data.x_std is not None:
        found, level = _with_uncertain_inputs(solve, found, data), 1.0
        level = level if noise is not None else max(found.scatter, 1)
    curve = replace(found.curve, covariance_root=level * found.curve.covariance_root)
    return found._replace(curve=curve, noise=noise, growth=growth, level=level)


def _linear(choice: Choice, data: Dataset, input: Variable, terms: ConditionTerms | None) -> Solve:
    assert choice.basis
    basis, needed = choice.basis, choice.parameters + len(terms or ())
    if (levels := len(np.unique(data.x))) < choice.parameters or len(data) < needed:
        raise InputError(
            f"{choice.name} needs {needed} measurements at {choice.parameters} different inputs, "
            f"but there are {len(data)} at {levels}. Measure more, or lower the degree."
        )
    model = with_conditions(Linear(basis, input.span), terms)

    def solve(x: Array, y: Array, stds: Array | None) -> Regression:
        columns = basis(x, input.span)
        columns = np.hstack([columns, terms(x, data.conditions)]) if terms else columns
        weights, root, scatter, dof = least_squares(columns, y, stds)
        # A scatter of zero would lose the covariance's shape.
        return Regression(Curve(input, model, weights, root), max(scatter, 1e-100), dof, stds)

    return solve


def _formula(choice: Choice, data: Dataset, input: Variable) -> Solve:
    formula = choice.formula
    assert formula
    measured, start = {name: data.conditions[name] for name in formula.conditions}, choice.start
    conditions = (Variable((float(v.min()), float(v.max())), name=n) for n, v in measured.items())
    model = Nonlinear(formula, tuple(conditions), tuple(float(v.mean()) for v in measured.values()))

    def solve(x: Array, y: Array, stds: Array | None) -> Regression:
        nonlocal start
        found = fit_formula(formula, x, y, stds, measured, start, choice.bounds, choice.fixed)
        start = dict(zip(formula.names, found.theta.tolist(), strict=True))
        weight, free = np.ones(len(x)) if stds is None else 1 / stds, found.free
        root = np.zeros((len(free), max(count := int(free.sum()), 1)))
        root[free, :count] = covariance_root(found.jacobian[:, free] * weight[:, None])
        misfit, dof = np.linalg.norm(found.residuals * weight), len(x) - count
        scatter = max(float(misfit) / dof**0.5, 1e-100) if dof else np.nan
        return Regression(
            Curve(input, model, found.theta, root),
            scatter,
            dof,
            stds,
            at_bound=tuple(compress(formula.names, found.at_bound)),
        )

    return solve


def _weighted(
    solve: Solve, found: Regression, data: Dataset, weights: str
) -> tuple[Regression, Callable[[Array], Array]]:
    """The weights are relative, so their scale is estimated."""
    column, power = WEIGHTS[weights]
    sizes = np.abs(getattr(data, column))
    least = sizes[sizes > 0].min()  # a blank gets the weight of the lowest standard
    found = solve(data.x, data.y, np.maximum(sizes, least) ** (power / 2))
    curve = found.curve
    return found, _Growth(curve if column == "y" else None, least, power / 2)


@dataclass(frozen=True)
class _Growth:
    curve: Curve | None
    least: float
    power: float

    def __call__(self, x: Array) -> Array:
        return np.maximum(np.abs(self.curve.mean(x) if self.curve else x), self.least) ** self.power


class OverVisits(NamedTuple):
    """A fit's residuals, where the repeats of a visit share an error. Variances are by `stds`."""

    number: int
    of_a_visit: float
    within: float
    dof: float
    level: float  # as in `Regression`, but one that holds for these errors

    @classmethod
    def of(cls, found: Regression, data: Dataset) -> "OverVisits | None":
        visits = Visits.of(data, found.curve.input)
        if visits is None or (spare := len(visits.counts) - (len(data) - found.dof)) < 1:
            return None
        scaled = found.curve.residuals(data.x, data.y, data.conditions)
        scaled /= 1 if found.stds is None else found.stds
        within = visits.within(scaled)
        of_a_visit, dof = visits.split(np.sum(visits.mean(scaled) ** 2) / spare, spare, within)
        level = np.sqrt(of_a_visit * visits.counts.mean() + within)
        level = max(level, found.level if found.knows_noise else 0, 1e-100)
        return cls(len(visits.counts), of_a_visit, within, dof, level)


def counting_visits(found: Regression, data: Dataset) -> Regression:
    """With the covariance that holds where the repeats of a visit share an error."""
    if not (visits := OverVisits.of(found, data)):
        return found
    root = found.curve.covariance_root * (visits.level / found.level)
    return found._replace(curve=replace(found.curve, covariance_root=root), level=visits.level)


def _restricted(found: Regression) -> float:
    """The log likelihood of the residuals alone, which is fair between different weights."""
    root = found.curve.covariance_root
    volume = np.linalg.slogdet(root[root.any(axis=1)]).logabsdet
    weights = 0 if found.stds is None else np.log(found.stds).sum()
    return float(volume - weights - found.dof * np.log(found.scatter))


def _with_uncertain_inputs(solve: Solve, found: Regression, data: Dataset) -> Regression:
    """Refits where each input most likely was, along the tangent there."""
    x, y, y_std, given = data.x, data.y, found.stds, data.conditions
    assert data.x_std is not None
    if data.y_std is None and found.dof:
        y_std = found.scatter * (np.ones(len(x)) if y_std is None else y_std)
        share = np.mean((data.x_std * found.curve.slope(x, given) / y_std) ** 2)
        y_std = np.maximum(y_std * np.sqrt(max(1 - share, 0.01)), 1e-16 * np.abs(y).max())
    true_x = x
    for _ in range(_MOST_TANGENT_STEPS):
        slope, before = found.curve.slope(true_x, given), true_x
        stds = np.hypot(y_std, slope * data.x_std)  # type: ignore[arg-type]
        miss = y - found.curve.mean(true_x, given) - slope * (x - true_x)
        true_x = x + data.x_std**2 * slope * miss / stds**2
        found = solve(true_x, y - slope * (x - true_x), stds)
        if np.abs(true_x - before).max() <= 1e-9 * np.ptp(x):
            break
    return found


def beside_conditions(
    fit: Callable[[Dataset], Regression], data: Dataset, default: Curve
) -> Regression:
    """For a model that has no terms for them: the conditions act as the default fit found."""
    if not isinstance(default.model, WithConditions):
        return fit(data)
    terms = default.model.terms
    weights, root = (part[-len(terms) :] for part in (default.weights, default.covariance_root))
    found = fit(replace(data, y=data.y - terms(data.x, data.conditions) @ weights))
    curve = replace(
        found.curve,
        model=WithConditions(found.curve.model, terms),
        weights=np.append(found.curve.weights, weights),
        covariance_root=linalg.block_diag(found.curve.covariance_root, root),
    )
    return found._replace(curve=curve)


def by_ard(basis: Basis, default: Calibration, data: Dataset) -> Regression:
    """The offset has no prior and is never pruned, so it is rotated out before ARD runs."""
    from fewpoint.models.ard import fit_ard  # numba is slow to load

    input, y = default.input, data.y
    if (basis(input.grid(7), input.span)[:, 0] != 1).any():
        basis = Polynomial(0) + basis
    stds, table = (
        _stds_for_ard(data, default),
        np.column_stack([basis(data.x, input.span)[:, 1:], y]),
    )
    weight = 1 / stds
    total = np.linalg.norm(weight)
    offset = table[0] + (weight / total) ** 2 @ (table - table[0])
    centred = (table - offset) * weight[:, None]
    contrasts = centred[1:] - np.outer(weight[1:], centred[0]) / (total + weight[0])
    # A term that is level at these inputs, but for rounding, must not be scaled up to matter.
    sizes = np.abs(basis(input.grid(97), input.span)[:, 1:]).max(axis=0)
    contrasts[:, :-1] *= np.ptp(table[:, :-1], axis=0) > 1e-10 * sizes
    found = fit_ard(contrasts[:, :-1], contrasts[:, -1])
    # With few rows ARD can spend its terms on the noise, and then finds too little of it.
    seen = min(default.residual_std / np.sqrt(np.mean(stds**2)), np.ptp(y * weight))
    scatter = found.noise_std if found.dof > 30 else max(found.noise_std, seen)
    level = scatter if data.y_std is None else max(scatter, 1)
    root = found.covariance_root * level / found.noise_std
    root = np.vstack(
        [np.append(-offset[:-1] @ root, level / total), np.pad(root, ((0, 0), (0, 1)))]
    )
    weights = np.append(offset[-1] - offset[:-1] @ found.weights, found.weights)
    curve = Curve(input, Linear(basis, input.span), weights, root, default.curve.rails)
    alpha = (0.0, *found.alpha.tolist())
    return Regression(curve, scatter, max(found.dof, 1.0), stds, alpha, data.y_std)


def _stds_for_ard(data: Dataset, default: Calibration) -> Array:
    stds = data.y_std
    if stds is None:
        level = np.full(len(data), default.noise_std)
        stds = default.errors.noise(data.x) if default.errors.noise_varies else level
    if data.x_std is None:
        return stds
    return np.hypot(stds, data.x_std * default.curve.slope(data.x))
