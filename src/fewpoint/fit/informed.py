"""A unit's curve given a product prior. All that does not depend on its readings is done once."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import chdtrc, fdtrc

from fewpoint.calibration.budget import Errors
from fewpoint.calibration.calibration import Assessment, Calibration
from fewpoint.calibration.curve import Curve
from fewpoint.calibration.diagnostics import Diagnostics
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.default import Assumptions, fit_default
from fewpoint.fit.errors.repeats import Visits
from fewpoint.fit.prior import Prior, levels_of
from fewpoint.fit.surfaces.conditions import (
    centred,
    effects_of,
    is_evident,
    polynomial_terms,
    separable,
)
from fewpoint.models.bases import Polynomial, Radial, Spline
from fewpoint.models.model import ConditionTerms, Factor, Linear, Model, with_conditions
from fewpoint.models.variable import Variable, scattered
from fewpoint.words import DIRECTION

# A new unit may stray further than the earlier ones did, along their modes or otherwise.
_MODE_SCALES = np.array([1.0, 1.8, 3.5])
_UNSEEN_SCALES, _UNSEEN_SHARES = np.array([1.0, 3.0]), np.array([0.93, 0.07])
# An odd unit departs from the product by a bump in one part of the range, or else all over it.
# Sizes are multiples of what no mode describes, and places and the width are in u.
_BUMPS_AT, _BUMP_WIDTH, _BUMP, _ALL_OVER = np.linspace(-1, 1, 9), 0.17, 35.0, 10.0
_SMOOTH, _LOCAL = 6, 27  # how many unseen shapes of each kind follow the modes
ODD_BELOW = 0.01
_FEWEST_IF_ODD = 4
_LEAST_VISIT = 0.2  # of the variance, until the means of the visits show less
_UNSEEN_DECAY = 0.85  # with each order in the conditions
_FAINT = 0.02  # noise stds, below which a shape in a condition is left out
_MARGIN = 1.1
_WIDEST_TO_COMPETE = 0.28  # a wider gap could hide a feature that the prior knows of
_WIDEST_IN_A_SWEEP = 0.125
_FLAT = 1e4  # noise stds: the prior of a condition's terms, of which earlier units say nothing


def fit_with_prior(
    prior: Prior,
    data: Dataset,
    input: Variable,
    assumed: Assumptions,
    thorough: bool = False,
    informed: "Informed | None" = None,
) -> Calibration:
    """Decides between the prior and the unit's own data.

    `thorough` tries the unit's own fit even where the prior looks sharp, which is slow.
    """
    if informed and (data.conditions or informed.has_visits(data, input)):
        informed = None
    informed = informed or with_evident_terms(prior, data, input, assumed.unasked)
    fit = informed.fit(data)
    # A prior is loose where units differ in ways that a few modes cannot describe.
    loose = thorough or fit.rows - fit.diagnostics.residual_dof > prior.terms + 2
    if not (loose or fit.odd) or len(np.unique(data.x)) < _FEWEST_IF_ODD:
        return fit
    gap = np.diff([-1, *np.sort(input.normalise(data.x)), 1]).max()
    if gap > _WIDEST_TO_COMPETE and not fit.odd:
        return fit
    if gap <= _WIDEST_IN_A_SWEEP and not thorough:
        assumed = assumed._replace(noise_of_a_sweep=Profile(prior.inputs, prior.noise))
    own = fit_default(data, input, assumed)
    if own.wild:
        sound = data.without(own.wild)
        fit = Informed(prior, sound, input, informed.terms).fit(sound)
        fit = fit.with_diagnostics(rows=len(data), wild=own.wild)
    if fit.odd:
        return own.with_diagnostics(odd=True, finding=f"{fit.finding}; {own.finding}")
    grid, given = input.grid(101), scattered(prior.variables, 101)
    if given.keys() - {DIRECTION} - own.fitted_among(given).keys():
        return fit
    vague, own_vague = ((c.curve.std(grid, given) / c.noise_std) ** 4 for c in (fit, own))
    # A loose prior blurs a feature that moves between units, more than its variance admits.
    if _MARGIN**4 * vague.mean() < own_vague.mean():
        return fit
    return own.with_diagnostics(typicality=fit.diagnostics.typicality)


def with_evident_terms(
    prior: Prior, data: Dataset, input: Variable, unasked: tuple[str, ...] = ()
) -> "Informed":
    """With terms for the conditions that the prior does not know."""
    known = [condition.name for condition in prior.variables]
    possible = [condition for condition in separable(data, input) if condition.name not in known]
    fitted = [condition for condition in possible if condition.name not in unasked]
    informed = Informed(prior, data, input, polynomial_terms(data, input, fitted))
    for condition in (condition for condition in possible if condition.name in unasked):
        trial = Informed(prior, data, input, polynomial_terms(data, input, [*fitted, condition]))
        before, after = (each.misfit(data.y)[2][each.usual].min() for each in (informed, trial))
        spare, added = trial.count - trial.free + prior.noise_dof, trial.free - informed.free
        level = (after + prior.noise_dof) / spare
        if is_evident(condition.name, added, max(before - after, 0), level, spare):
            informed, fitted = trial, [*fitted, condition]
    return informed


class Informed:
    """Fits any number of units that were measured at the same inputs and conditions."""

    def __init__(
        self, prior: Prior, at: Dataset, input: Variable, terms: ConditionTerms | None = None
    ) -> None:
        self.prior, self.input, self.terms, x = prior, input, terms, at.x
        _require_conditions(prior, at)
        basis, own, mean, shapes = _on_range(prior, input)
        self._model = with_conditions(Linear(basis, input.span), _joined(own, terms, input))
        self._noise = Profile.through(prior.inputs[::2], prior.noise[::2])
        self._std, self._noise_std = self._noise(x), self._noise.typical(input)
        self.free = len(terms or ())
        self._mean = np.append(mean, np.zeros(self.free))
        self._terms = linalg.block_diag(shapes, _FLAT * self._noise_std * np.eye(self.free))
        self._expected = self._model.value(x, at.conditions, self._mean)
        self._at_rows = self._model.value(x, at.conditions, self._terms)
        self._seen = self._at_rows / self._std[:, None]
        # The earlier units' scatter may be noise or the error of a visit. Repeats tell which.
        self._visits, self._within, self._of_mean = Visits.of(at, input), 0.0, np.ones(1)
        if visits := self._visits:
            self._within = visits.within((at.y - self._expected) / self._std)
            self._of_mean = np.sqrt(
                max(1 - self._within, _LEAST_VISIT) + self._within / visits.counts
            )
            self._seen = self._observed(self._seen)
        self.count = len(self._seen)

        is_mode = np.arange(self._terms.shape[1]) < prior.modes.shape[1]
        scales = np.array([np.where(is_mode, m, u) for m in _MODE_SCALES for u in _UNSEEN_SCALES])
        wider = 1 - chdtrc(prior.units - 1, (prior.units - 1) / np.array([1.35, 2.5]) ** 2)
        shares = np.maximum(-np.diff([1, *wider, 0]), [0, 0.02, 0.003])
        shares = np.outer(shares / shares.sum(), _UNSEEN_SHARES).ravel()
        # The shares of the usual scales add up to one, and so do those of the departures.
        odd = _departures(len(is_mode), prior.modes.shape[1])
        self.shares = np.append(shares, np.full(len(odd), 1 / len(odd)))
        self.usual = np.arange(len(self.shares)) < len(shares)
        self.ridges = ridges = np.vstack([np.eye(len(is_mode)) / scales[:, None, :], odd])
        seen = np.asarray(np.linalg.qr(self._seen, mode="r")) if len(x) else self._seen
        triangles = np.linalg.qr(
            np.hstack([np.broadcast_to(seen, (len(ridges), *seen.shape)), ridges]), mode="r"
        )
        self._roots = roots = np.array([linalg.lapack.dtrtri(each)[0] for each in triangles])
        self._covariances = roots[self.usual] @ roots[self.usual].transpose(0, 2, 1)
        diagonals = np.abs(np.diagonal(triangles, axis1=1, axis2=2))
        self._occam = np.log(diagonals / np.diagonal(ridges, axis1=1, axis2=2)).sum(axis=1)
        self._used = np.sum(
            1 - np.diagonal(self._covariances, axis1=1, axis2=2) / scales**2, axis=1
        )

    def has_visits(self, data: Dataset, input: Variable) -> bool:
        return bool(self._visits if input == self.input else Visits.of(data, input))

    def _observed(self, values: Array) -> Array:
        return (self._visits.mean(values).T / self._of_mean).T if self._visits else values

    def misfit(self, y: Array) -> tuple[Array, Array, Array]:
        """At each scale of the prior: the weights, the residuals, and the squares of both."""
        gap = self._observed((y - self._expected) / self._std)
        means = (self._roots @ ((gap @ self._seen) @ self._roots)[..., None])[..., 0]
        residuals = gap - means @ self._seen.T
        squares = np.sum(residuals**2, axis=1) + np.sum(
            (self.ridges @ means[..., None]) ** 2, axis=(1, 2)
        )
        return means, residuals, squares

    def _typicality(self, squares: Array, log_odds: Array) -> float:
        """The lesser of two p-values: for scatter of any kind, and for a smooth departure.

        The first alone spreads a bump over all rows. The second is one over a Bayes factor.
        """
        rows, usual, total = self.count - self.free, self.usual, np.logaddexp.reduce
        scatter = self.shares[usual] @ fdtrc(rows, self.prior.noise_dof, squares[usual] / rows)
        departure = np.exp(min(total(log_odds[usual]) - total(log_odds[~usual]), 0))
        return float(min(scatter, departure))

    def fit(self, data: Dataset) -> Calibration:
        rows, known = self.count - self.free, self.prior.noise_dof
        means, _, squares = self.misfit(data.y)
        log_odds = (
            np.log(self.shares) - self._occam - (rows + known) / 2 * np.log1p(squares / known)
        )
        typicality = self._typicality(squares, log_odds) if rows else 1.0
        means, squares, log_odds = means[self.usual], squares[self.usual], log_odds[self.usual]
        odds = np.exp(log_odds - log_odds.max())
        shares = odds / odds.sum()
        levels = (known + squares) / (known + rows)
        mean = shares @ means
        covariance = (shares * levels @ self._covariances.reshape(len(shares), -1)).reshape(
            len(mean), -1
        )
        covariance += (means - mean).T * shares @ (means - mean)
        level, spare = np.sqrt(shares @ levels), max(self.count - shares @ self._used, 0)
        odd = typicality < ODD_BELOW
        root, noise_std = self._terms @ np.linalg.cholesky(covariance), level * self._noise_std
        curve = Curve(self.input, self._model, self._mean + self._terms @ mean, root)
        effects, spreads = effects_of(curve, data)
        errors = Errors(self._noise.scaled(level), noise_std, known + spare, conditions=spreads)
        if visits := self._visits:
            between, within = float(level**2 * np.mean(self._of_mean**2)), self._within
            visit, dof = visits.split(between, known + spare, within)
            noise, spare = self._noise.scaled(within**0.5), spare + visits.repeats
            errors = replace(errors, noise=noise, noise_std=within**0.5 * self._noise_std, dof=dof)
            errors = replace(errors, visit=self._noise.scaled(visit**0.5))
        scatter = np.linalg.norm(data.y - self._expected - self._at_rows @ mean)
        diagnostics = Diagnostics(
            rows=len(data),
            residual_std=scatter / np.sqrt(spare) if spare >= 1 else noise_std,
            residual_dof=spare,
            finding=f"{'unlike' if odd else 'like'} the {self.prior.units} earlier units",
            effects=effects,
            uses_prior=True,
            typicality=typicality,
            odd=bool(odd),
        )
        return Calibration("default", curve, Assessment(errors, diagnostics))


@lru_cache(8)
def _departures(count: int, modes: int) -> Array:
    """For each way of being odd, the inverse of a root of the weights' covariance."""
    local, places = slice(modes + _SMOOTH, modes + _SMOOTH + _LOCAL), np.linspace(-1, 1, _LOCAL)
    bumps = _BUMP * np.exp(-0.5 * ((places - _BUMPS_AT[:, None]) / _BUMP_WIDTH) ** 2)
    covariances = np.eye(_LOCAL) + bumps[:, :, None] * bumps[:, None, :]
    ridges = np.tile(np.eye(count), (len(bumps) + 1, 1, 1))
    ridges[:-1, local, local] = np.linalg.inv(np.linalg.cholesky(covariances))
    ridges[-1, modes : local.stop] /= _ALL_OVER
    return ridges


def expansion(prior: Prior) -> tuple[Model, Array, Array]:
    """A unit's model, its mean weights, and a column for each mode and each unseen shape."""
    basis, terms, mean, shapes = _on_range(prior, prior.input)
    return with_conditions(Linear(basis, prior.range), terms), mean, shapes


def _require_conditions(prior: Prior, data: Dataset) -> None:
    for condition in prior.variables if len(data) else ():
        name, (low, high) = condition.name, condition.span
        if name not in data.conditions and name != DIRECTION:
            raise InputError(
                f"The prior depends on {name}. Give it as a condition, even if it was constant."
            )
        values = data.conditions.get(name, np.zeros(1))
        if np.abs(condition.normalise(values)).max() > 1.2:
            raise InputError(
                f"The prior covers {name} from {low:g} to {high:g}, but this unit {values.min():g} "
                f"to {values.max():g}. Check the units, or leave the prior out."
            )


class _OnRange(NamedTuple):
    basis: Spline
    terms: ConditionTerms | None
    mean: Array  # of the weights of both
    shapes: Array  # a column for each mode, and then for what no mode describes


@lru_cache(8)
def _on_range(prior: Prior, input: Variable) -> _OnRange:
    (low, high), own = prior.range, prior.input
    if max(low - input.span[0], input.span[1] - high) > 0.1 * (high - low):
        raise InputError(
            f"The prior covers {low:g} to {high:g}, but this unit {input.span[0]:g} to "
            f"{input.span[1]:g}. Check the units, or leave the prior out."
        )
    u = own.normalise(prior.inputs)
    nodes = np.concatenate([np.linspace(-1, 1, 9), np.clip(input.normalise(prior.inputs), -1, 1)])
    nodes = np.unique(np.round(nodes, 8))

    def spline(columns: Array) -> BSpline:
        there = own.normalise(input.denormalise(nodes))
        return make_interp_spline(nodes, make_interp_spline(u, columns)(there))

    scales = [
        Polynomial(_SMOOTH - 1)(u, (-1, 1)) * 0.6 ** np.arange(_SMOOTH),
        Radial(_LOCAL, 0.7)(u, (-1, 1)),
    ]
    smooth, local = (
        s / np.linalg.norm(s, axis=1, keepdims=True) * prior.unseen[:, None] for s in scales
    )
    factors, orders, (first, *others) = _by_order(prior)
    main = spline(np.column_stack([first, 0.7 * smooth, local]))
    knots = tuple(main.t[3:-3].tolist())
    basis = Spline(knots, input.log, input.shift)
    if not factors:
        return _OnRange(basis, None, main.c[:, 0], main.c[:, 1:])
    shapes, known, unknown, of = [], [], [], []
    for order, table in zip(orders[1:], others, strict=True):
        unseen = smooth[:, :3] * _UNSEEN_DECAY ** (order.sum() - 1)
        scaled = np.hstack([table, unseen]) / prior.noise[:, None]
        axes, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
        axes = axes[:, : max(np.sum(sizes > _FAINT * len(u) ** 0.5), 1)]
        shapes.append(axes * prior.noise[:, None])
        known.append(axes.T @ scaled[:, : table.shape[1]])
        unknown.append(axes.T @ scaled[:, table.shape[1] :])
        of += [order] * axes.shape[1]
    each = zip(factors, np.transpose(of), strict=True)
    picked = (replace(f, mix=f.mix[:, order], typical=f.typical[order]) for f, order in each)
    terms = ConditionTerms(input, Spline(knots), spline(np.hstack(shapes)).c, tuple(picked))
    modes = np.vstack([main.c[:, : first.shape[1]], *known])
    rest = linalg.block_diag(main.c[:, first.shape[1] :], *unknown)
    return _OnRange(basis, terms, modes[:, 0], np.hstack([modes[:, 1:], rest]))


def _by_order(prior: Prior) -> tuple[list[Factor], Array, Array]:
    """The mean and the modes, split among products of Chebyshev polynomials in the conditions."""
    levels, factors = levels_of(prior.variables), []
    table = np.column_stack([prior.mean, prior.modes]).reshape(
        *map(len, levels), len(prior.inputs), -1
    )
    for axis, (condition, own) in enumerate(zip(prior.variables, levels, strict=True)):
        mix = Polynomial(len(own) - 1).to_powers((-1, 1))
        factors.append(centred(condition, (), mix, {condition.name: condition.grid(41)}))
        table = np.moveaxis(
            np.tensordot(np.linalg.inv(factors[-1](own)), table, (1, axis)), 0, axis
        )
    orders = np.array([*np.ndindex(*map(len, levels))])
    return factors, orders, table.reshape(-1, *table.shape[-2:])


def _joined(
    own: ConditionTerms | None, more: ConditionTerms | None, input: Variable
) -> ConditionTerms | None:
    """The prior's terms, and then those of conditions that it does not know."""
    if not (own and more):
        return own or more
    u = np.linspace(-1, 1, 4 * len(own.shapes))
    shapes = np.linalg.lstsq(own.basis(u, (-1, 1)), more.basis.combine(u, (-1, 1), more.shapes))[0]

    def widened(factor: Factor, before: int, after: int) -> Factor:
        ones = np.eye(len(factor.mix))[:, :1]
        mix = np.hstack([ones.repeat(before, 1), factor.mix, ones.repeat(after, 1)])
        return replace(
            factor, mix=mix, typical=np.r_[np.ones(before), factor.typical, np.ones(after)]
        )

    factors = [widened(f, 0, len(more)) for f in own.factors] + [
        widened(f, len(own), 0) for f in more.factors
    ]
    return ConditionTerms(input, own.basis, np.hstack([own.shapes, shapes]), tuple(factors))
