"""Learns how conditions act on the default curve: which terms there are, and a prior for each.

A term is a shape in the input times a function of one condition, or of two. Sensors mostly change
their offset, gain, stretch or exponent, so most shapes come from the curve itself. A term that the
data cannot see keeps a prior that shrinks from those of lower order.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.interpolate import make_interp_spline
from scipy.linalg import block_diag, lapack

from fewpoint.checks import Array
from fewpoint.fit.surfaces.conditions import centred
from fewpoint.models.bases import Spline
from fewpoint.models.model import ConditionTerms, Given
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME

_ORDERS, _ORDERS_OF = 6, {DIRECTION: 1, TIME: 2}
_LOOP, _LEAN = "loop", "lean"  # shapes of hysteresis, which closes where the input turns
_RATES = (-4.0, -2.5, -1.5, 1.5, 2.5, 4.0)
_CORRECTIONS = 6  # the highest degree of a plain polynomial shape
_NEW_SHAPE = 0.02  # of its bend, that the shapes before it must leave unexplained
# The chance that a term is there at all. Its size is then spread evenly in log below its parent's.
_USUAL, _PHYSICAL, _CORRECTION, _CHILD, _EXPONENTIAL = 0.6, 0.35, 0.15, 0.6, 0.02
_SPREAD = 5.0  # e-foldings
_SURPRISE = 0.003  # the density, per e-folding, of a term that is larger than its parent
_TWO_ORDERS_UP, _OTHER_SHAPE = 0.4, 0.03
_SIZES = 2.0 ** np.arange(-12, 42)
_NEGLIGIBLE = 0.5  # stds of the mean of all rows
_MOST_STEPS = 80
_RIVALS = 4.0  # log odds within which another set of terms is still heard

# From Chebyshev polynomials, which are all of one size, and exponentials to a factor's `mix`.
_POWERS = [chebyshev.cheb2poly([0] * order + [1]) for order in range(_ORDERS + 1)]
_MIX = block_diag(
    np.transpose([np.pad(row, (0, _ORDERS + 1 - len(row))) for row in _POWERS]), np.eye(len(_RATES))
)

Key = tuple[str, tuple[int, ...]]  # a shape, and for each condition a column of _MIX


class Surface(NamedTuple):
    terms: ConditionTerms
    prior_std: Array  # in noise stds
    noise: float  # the variance that they leave
    log_evidence: float
    found: list[list[Key]]  # the likeliest sets of terms, from which to start again


class Observations(NamedTuple):
    """`table` holds some terms and then the readings, before any weighting."""

    u: Array
    table: Array
    weight: Array
    rows: float  # as many independent ones as they are worth
    floor: float


class Dictionary:
    """Every term that is worth trying on this curve, and the terms that bound each one's size."""

    def __init__(
        self,
        input: Variable,
        nodes: Array,
        curve: Array,
        conditions: Sequence[Variable],
        measured: Given,
        accuracy: float,
    ) -> None:
        """`curve` is the reading at the `nodes`. A bend under `accuracy` is taken for noise."""
        self._curve = make_interp_spline(nodes, curve)
        shapes = _shapes(input, nodes, curve, self._curve(nodes, 1), accuracy)
        orders = [_ORDERS_OF.get(condition.name, _ORDERS) for condition in conditions]
        listed = list(_terms(list(shapes), orders))
        self._keys = {key: i for i, (key, *_) in enumerate(listed)}
        self._present = np.array([chance for _, chance, _ in listed])
        self._links = np.zeros((len(listed), len(listed)))
        for term, (*_, parents) in enumerate(listed):
            for key, share in parents.items():
                if key in self._keys:
                    self._links[term, self._keys[key]] = share
        functions = np.array([key[1] for key in self._keys])
        self._is_root, self._involves = ~self._links.any(axis=1), functions > 0
        self._shapes, self._order = np.array([key[0] for key in self._keys]), functions.sum(axis=1)
        spline = make_interp_spline(nodes, np.column_stack(list(shapes.values())))
        self.terms = ConditionTerms(
            input,
            Spline(tuple(spline.t[3:-3].tolist())),
            spline.c[:, [list(shapes).index(name) for name in self._shapes]],
            tuple(
                centred(condition, _RATES, _MIX[:, own], measured)
                for condition, own in zip(conditions, functions.T, strict=True)
            ),
        )

    def learn(self, seen: Observations, earlier: list[list[Key]]) -> Surface:
        """Stepwise regression from several starts, whose results are averaged."""
        problem = self._problem(seen)
        known = [[self._keys[key] for key in keys if key in self._keys] for keys in earlier]
        visited: set[frozenset[int]] = set()
        ends = (
            self._stepwise(problem, start, visited) for start in [*known, *self._starts(problem)]
        )
        found = sorted(filter(None, ends), key=lambda end: -end[0])
        found = [end for end in found if end[0] > found[0][0] - _RIVALS][:4]
        shares = np.exp([log_odds - found[0][0] for log_odds, _ in found])
        variances = [self._variances(problem, active) for _, active in found]
        prior_std = np.sqrt(shares @ variances / shares.sum())
        least = _NEGLIGIBLE / np.sqrt(seen.rows)
        kept = (prior_std > least) | ((self._shapes == "offset") & (self._order == 1))
        prior_std, keys = np.maximum(prior_std, least)[kept], list(self._keys)
        return Surface(
            self.terms.only(kept),
            prior_std,
            problem.given(found[0][1]).noise ** 2,
            problem.log_evidence(kept, prior_std),
            [[keys[i] for i in active] for _, active in found],
        )

    def log_evidence(self, seen: Observations, prior_std: Array) -> float:
        """Of other terms, on the same footing."""
        return self._problem(seen).log_evidence(np.ones(len(prior_std), dtype=bool), prior_std)

    def _problem(self, seen: Observations) -> "_Regression":
        table, used = beyond_the_input(seen.u, seen.weight, self._curve(seen.u), seen.table)
        return _Regression(np.asarray(np.linalg.qr(table, mode="r")), seen.rows - used, seen.floor)

    def _starts(self, problem: "_Regression") -> Iterator[list[int]]:
        """Term by term from nothing, one ends up with stand-ins, so most starts are generous."""
        yield []
        sets = [
            "offset line",
            "offset gain",
            "offset gain stretch",
            "gain exponent",
            "offset gain shift",
            f"{_LOOP} {_LEAN}",
        ]
        for shapes in (names.split() for names in sets):
            if np.isin(shapes, self._shapes).all():
                own = np.isin(self._shapes, shapes) & (self._involves.sum(axis=1) == 1)
                ranked = np.argsort(self._order, kind="stable")
                yield problem.independent(ranked[(own & (self._order <= 3))[ranked]].tolist())

    def _largest(self, size: Array) -> Array:
        """For each term, the size of the largest that involves one of its conditions."""
        return np.max(self._involves * np.max(self._involves * size[:, None], axis=0), axis=1)

    def _parent(self, size: Array) -> Array:
        return np.where(self._is_root, 2 * self._largest(size), np.max(self._links * size, axis=1))

    def _log_prior(self, fit: "_Given", active: list[int]) -> Array:
        """For each term: the prior odds on it, times the share of its prior that the data allow."""
        at, size = np.hypot(fit.value, fit.error), np.zeros(len(fit.value))
        size[active] = at[active]
        ratio = np.log(at) - np.log(np.maximum(self._parent(size), 2 * at * self._is_root) + 1e-300)
        density = _below(ratio) + _SURPRISE
        return np.log(self._present / (1 - self._present) * density * 1.25 * fit.error / at)

    def _stepwise(
        self, problem: "_Regression", active: list[int], visited: set[frozenset[int]]
    ) -> tuple[float, list[int]] | None:
        """Drops or adds the term that raises the odds most. None if another start came this way."""
        active, own = problem.independent(active), set[frozenset[int]]()
        for _ in range(_MOST_STEPS):
            if (key := frozenset(active)) in visited - own:
                return None
            fit = problem.given(active)
            log_prior = self._log_prior(fit, active)
            if key in own:
                break
            own.add(key)
            visited.add(key)
            odds = fit.gain + log_prior
            if active and odds[worst := active[int(odds[active].argmin())]] < 0:
                active = [term for term in active if term != worst]
                continue
            odds[active] = odds[~fit.is_seen] = -np.inf
            if odds.max() <= 0 or problem.dof - len(active) < 4:
                break
            active = [*active, int(odds.argmax())]
        return fit.log_likelihood + log_prior[active].sum(), active

    def _variances(self, problem: "_Regression", active: list[int]) -> Array:
        """Prior variances that shrink each term as much as its posterior would, on average."""
        fit = problem.given(active)
        error, z = fit.error / fit.noise, (fit.value / fit.error)[:, None]
        shrunk = 1 / (1 + (error[:, None] / _SIZES) ** 2)
        left = 1 / (1 + (_SIZES / error[:, None]) ** 2)
        likelihood = (z**2 * shrunk + np.log(left)) / 2
        size = np.zeros(len(error))
        size[active] = np.hypot(fit.value, fit.error)[active] / fit.noise
        actual, parent = (
            size.copy(),
            np.maximum(self._parent(size), np.minimum(3 * error, 3) * self._is_root),
        )
        for _ in range(3):  # a term that is not seen may have children too
            density = _below(np.log(_SIZES) - np.log(parent + 1e-300)[:, None])
            density = (density + _SURPRISE * (likelihood > 0.5)) * np.log(2) + 1e-300
            log_odds = likelihood + np.log(density * self._present[:, None])
            top = np.maximum(log_odds.max(axis=1), 0)
            odds, absent = np.exp(log_odds - top[:, None]), (1 - self._present) * np.exp(-top)
            variance = (
                error**2
                * np.sum(odds * shrunk, axis=1)
                / (np.sum(odds * left, axis=1) + absent + 1e-300)
            )
            size = np.where(actual > 0, actual, np.sqrt(variance))
            parent = np.maximum(parent, self._parent(size))
        return np.maximum(
            variance * (actual == 0),
            actual**2 * (np.abs(z[:, 0]) > 4) + variance * (np.abs(z[:, 0]) <= 4),
        )


def _below(log_ratio: Array) -> Array:
    """The density of a log size, given how far it is above its parent's."""
    return (log_ratio > -_SPREAD) / _SPREAD / (1 + np.exp(np.clip(5 * log_ratio, -60, 600)))


def _terms(shapes: list[str], orders: list[int]) -> Iterator[tuple[Key, float, dict[Key, float]]]:
    """Each with its chance, and its parents with the share of their size that it may have."""

    def key(shape: str, *functions: tuple[int, int]) -> Key:
        return shape, tuple(dict(functions).get(c, 0) for c in range(len(orders)))

    shapes = [shape for shape in shapes if shape not in (_LOOP, _LEAN)]
    own = [shape for shape in shapes if not shape.isdigit()]
    for c, highest in enumerate(orders):
        if highest == _ORDERS_OF[DIRECTION]:
            yield key(_LOOP, (c, 1)), _USUAL, {}
            yield key(_LEAN, (c, 1)), _PHYSICAL, {key(_LOOP, (c, 1)): 1.0}
        for shape in shapes:
            if shape in own:
                chance = _USUAL if shape in ("offset", "line", "gain") else _PHYSICAL
                yield key(shape, (c, 1)), chance, {}
            else:
                lower = {str(int(shape) - 1): 1.0, str(int(shape) - 2): 0.5}
                above = dict.fromkeys(own, 0.3 ** (int(shape) - 1)) | lower
                yield key(shape, (c, 1)), _CORRECTION, {key(k, (c, 1)): v for k, v in above.items()}
        for q in range(2, highest + 1):
            for shape in shapes if q <= 2 else own if q <= 3 else shapes[:3]:
                parents = {key(other, (c, q - 1)): _OTHER_SHAPE for other in own}
                parents |= {key(shape, (c, q - 1)): 1.0, key(shape, (c, q - 2)): _TWO_ORDERS_UP}
                yield key(shape, (c, q)), _CHILD if shape in own else _CORRECTION, parents
        for rate in range(len(_RATES) if highest == _ORDERS else 0):
            for shape in ("offset", "gain" if "gain" in own else "line"):
                yield key(shape, (c, _ORDERS + 1 + rate)), _EXPONENTIAL, {}
    for a, b in combinations(range(len(orders)), 2):
        for p, q in ((1, 1), (2, 1), (1, 2)):
            for shape in own[:3] if p <= orders[a] and q <= orders[b] else ():
                lower_keys = key(shape, (a, p - 1), (b, q)), key(shape, (a, p), (b, q - 1))
                yield key(shape, (a, p), (b, q)), _PHYSICAL, dict.fromkeys(lower_keys, 0.5)


def _shapes(
    input: Variable, u: Array, curve: Array, slope: Array, accuracy: float
) -> dict[str, Array]:
    """By name, or by degree for a plain polynomial. Each is of about unit size."""
    x, even = input.denormalise(u), np.abs(np.gradient(u)) ** 0.5

    def beyond(shape: Array, others: Iterable[Array]) -> float:
        terms = np.column_stack(list(others))
        return np.abs(shape - terms @ np.linalg.lstsq(terms * even[:, None], shape * even)[0]).max()

    shapes = {"offset": np.ones_like(u), "line": u}
    if beyond(curve, (line := list(shapes.values()))) > 3 * accuracy:
        per_input = slope * input.stretch(x)
        own = {"gain": curve, "stretch": x * per_input, "shift": per_input}
        if 0 < 2 * x[0] < x[-1]:
            own = {"gain": curve, "exponent": curve * np.log(x / np.sqrt(x[0] * x[-1]))} | own
        own["second stretch"] = x * np.gradient(x * per_input, x)
        for name, shape in own.items():
            if beyond(shape, shapes.values()) > _NEW_SHAPE * beyond(shape, line):
                shapes[name] = shape / np.abs(shape).max()
    shapes |= {str(n): chebyshev.chebval(u, [0] * n + [1]) for n in range(2, _CORRECTIONS + 1)}
    return shapes | {_LOOP: 1 - u**2, _LEAN: u * (1 - u**2)}


def beyond_the_input(u: Array, weight: Array, curve: Array, table: Array) -> tuple[Array, int]:
    """The weighted columns, less all that a curve like this could explain, and how much that is."""
    degree = min(len(np.unique(u.round(3))) - 1, max(len(u) // 5, 1), 20)
    terms = (
        np.column_stack([chebyshev.chebvander(u, degree), curve - curve.mean()]) * weight[:, None]
    )
    axes, lengths, _ = np.linalg.svd(terms, full_matrices=False)
    axes, weighted = axes[:, lengths > 1e-11 * lengths[0]], table * weight[:, None]
    return weighted - axes @ (axes.T @ weighted), axes.shape[1]


class _Given(NamedTuple):
    """Each term, given the active ones. Any other is judged as the next to be added."""

    value: Array
    error: Array
    gain: Array  # in log likelihood
    is_seen: Array
    noise: float
    log_likelihood: float


class _Regression:
    """Of the last column of a table on a few of the others."""

    def __init__(self, table: Array, dof: float, floor: float) -> None:
        self._table, self.dof, self._floor = table, max(dof, 1), floor
        self._least = 1e-13 * np.einsum("ij,ij->j", table, table) + 1e-200

    def independent(self, terms: list[int]) -> list[int]:
        """Those that the ones before them do not explain, as far as the rows can bear."""
        terms = terms[: max(min(int(self.dof * 0.6), len(self._table) - 1), 0)]
        while terms:
            own = np.diag(lapack.dgeqrf(self._table[:, terms])[0]) ** 2
            if not (lost := own < 1e4 * self._least[terms]).any():
                break
            terms = terms[: lost.argmax()] + terms[lost.argmax() + 1 :]
        return terms

    def given(self, active: list[int]) -> _Given:
        rest, count = self._table, len(active)
        if active:
            packed, tau = lapack.dgeqrf(rest[:, active])[:2]
            turned = lapack.dormqr("L", "T", packed, tau, rest, 64 * rest.shape[1])[0]
            rest = turned[count:]
        lengths = np.einsum("ij,ij->j", rest, rest)
        squares, is_seen = lengths[-1], (lengths > self._least)[:-1]
        precision = np.where(is_seen, lengths[:-1], 1e-40)
        value = rest[:, -1] @ rest[:, :-1] * is_seen / precision
        explained = value**2 * precision
        with_it = np.maximum(squares - explained, 0)
        if active:
            inverse = lapack.dtrtri(np.triu(packed[:count]))[0]
            value[active] = inverse @ turned[:count, -1]
            precision[active] = 1 / np.einsum("ij,ij->i", inverse, inverse)
            with_it[active], explained = squares, value**2 * precision
        # A term's own spread is part of the misfit, or an exact fit would be worth any price.
        spare = max(self.dof - count, 1)
        gain = self._log_likelihood(with_it, spare) - self._log_likelihood(
            with_it + explained, spare
        )
        error = np.sqrt(np.maximum(with_it / spare, self._floor) / precision)
        noise = float(np.sqrt(max(squares / spare, self._floor)))
        total = float(self._log_likelihood(squares * self.dof / spare, self.dof))
        return _Given(value, error, gain, is_seen, noise, total + count / 2)

    def _log_likelihood(self, squares: Array, dof: float) -> Array:
        level = np.maximum(squares / dof, self._floor)
        return -dof / 2 * np.log(level) - squares / level / 2

    def log_evidence(self, kept: Array, prior_std: Array) -> float:
        count = len(prior_std)
        table = self._table[:, np.append(kept, True)] * np.append(prior_std, 1)
        own = np.abs(np.diag(np.linalg.qr(np.vstack([table, np.eye(count, count + 1)]), mode="r")))
        return float(self._log_likelihood(own[-1] ** 2, self.dof) - np.log(own[:-1]).sum())
