"""Further inputs, hysteresis and drift: which can be fitted, and what their terms come to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import fdtrc

from fewpoint.calibration.curve import NO_RAILS, Curve
from fewpoint.calibration.diagnostics import Effect
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.dataset import Dataset
from fewpoint.models.bases import Polynomial
from fewpoint.models.model import ConditionTerms, Factor, Given
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME

_SIGNIFICANCE = 0.01
_DRIFT_SIGNIFICANCE = 0.001  # stricter: drift is looked for at every step, unasked
_LEAST_APART = 0.02  # the share of a term's variation that the others must leave unexplained
_CLEAR = 3.2  # stds, by which the largest effect of a condition that matters is not zero
_SAMPLE = 2000


def separable(data: Dataset, input: Variable) -> list[Variable]:
    """The conditions that vary, and apart from the input and from each other."""
    if not (data.conditions and len(data)):
        return []
    if not np.isin(data.conditions.get(DIRECTION, 0), (-1, 0, 1)).all():
        raise InputError("direction must be 1 where the input was rising and -1 where falling.")
    some = sample_of(len(data), _SAMPLE)
    degree = min(3, len(np.unique(data.x[some])) - 1, len(data) // 3)
    known, found = chebvander(input.normalise(data.x[some]), degree), []
    for name in sorted(data.conditions, key=lambda name: name == TIME):
        values = data.conditions[name]
        span = (-1.0, 1.0) if name == DIRECTION else (float(values.min()), float(values.max()))
        if np.ptp(values) and len(data) >= known.shape[1] + 3:
            level = (condition := Variable(span, name=name)).normalise(values[some])
            if _stand_apart(columns := np.column_stack([known, level - level.mean()]), -1):
                found.append(condition)
                known = columns
    return found


def sample_of(count: int, most: int) -> Array:
    """Rows in their order, and at random, so that no rhythm of the table is picked up."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def _stand_apart(columns: Array, first: int) -> bool:
    own = np.abs(np.diag(np.linalg.qr(columns, mode="r")))
    return bool((own > _LEAST_APART * np.linalg.norm(columns, axis=0))[first:].all())


def polynomial_terms(
    data: Dataset, input: Variable, conditions: Sequence[Variable]
) -> ConditionTerms | None:
    """For a fit with no prior on them: as many as the rows can bear and tell apart."""
    rows, chosen = len(data), dict[Variable, tuple[int, ...]]()
    some = data.take(sample_of(rows, _SAMPLE)) if conditions else data
    wanted = [(1,), (2, 0), (3, 1)][(rows >= 30) + (rows >= 100)]
    for condition in conditions:
        special = {DIRECTION: (2 + (rows >= 100),), TIME: (int(rows >= 30),)}
        first = special.get(condition.name, wanted)
        known = chebvander(input.normalise(some.x), min(3, len(np.unique(some.x)) - 1, rows // 3))
        for degrees in (first, first[:1], (min(first[0], 1),), (0,)):
            terms = powers_of(input, chosen | {condition: degrees}, data.conditions)
            columns = np.hstack([known, terms(some.x, some.conditions)])
            if degrees == (0,) or (
                rows >= columns.shape[1] + 2 and _stand_apart(columns, known.shape[1])
            ):
                chosen[condition] = degrees
                break
    return powers_of(input, chosen, data.conditions) if chosen else None


def powers_of(
    input: Variable, degrees: Mapping[Variable, Sequence[int]], measured: Given
) -> ConditionTerms:
    """`degrees` holds, for each power of a condition from the first, that of the input."""
    terms = [
        (c, p, k) for c, own in degrees.items() for p, d in enumerate(own, 1) for k in range(d + 1)
    ]
    factors = []
    for condition, own in degrees.items():
        powers = [p if c == condition else 0 for c, p, _ in terms]
        factors.append(centred(condition, (), np.eye(len(own) + 1)[:, powers], measured))
    shapes = np.eye((highest := max(k for *_, k in terms)) + 1)[:, [k for *_, k in terms]]
    return ConditionTerms(input, Polynomial(highest), shapes, tuple(factors))


def products_of_powers(data: Dataset, input: Variable, degrees: Sequence[int]) -> ConditionTerms:
    """Every product up to the degrees of the input and the conditions. A missing degree is 1."""
    highest = [*degrees, *[1] * (1 + len(data.conditions) - len(degrees))]
    powers = np.array([p for p in np.ndindex(*np.add(highest, 1)) if any(p[1:])], dtype=int)
    factors = []
    for (name, values), degree, own in zip(
        data.conditions.items(), highest[1:], powers.T[1:], strict=True
    ):
        if (levels := len(np.unique(values))) <= max(degree, 1):
            raise InputError(
                f"A degree of {degree} in {name} needs {max(degree, 1) + 1} different values of "
                f"it, but there are {levels}. Lower that degree, or measure at more."
            )
        condition = Variable((float(values.min()), float(values.max())), name=name)
        factors.append(centred(condition, (), np.eye(degree + 1)[:, own], data.conditions))
    shapes = np.eye(highest[0] + 1)[:, powers[:, 0]]
    return ConditionTerms(input, Polynomial(highest[0]), shapes, tuple(factors))


def centred(condition: Variable, rates: tuple[float, ...], mix: Array, measured: Given) -> Factor:
    """Every factor that varies is made zero on average; for a direction, between the two."""
    values = measured[condition.name]
    usual = (
        np.array([-1.0, 1.0])
        if condition.name == DIRECTION
        else values[sample_of(len(values), _SAMPLE)]
    )
    varies, mix = np.array(mix[1:].any(axis=0)), mix.copy()
    mix[0] -= Factor(condition, rates, mix, varies)(usual).mean(axis=0) * varies
    return Factor(condition, rates, mix, 1.0 * ~varies)


def is_evident(name: str, terms: int, explained: float, level: float, spare: float) -> bool:
    """An F test of the squares that a condition which nobody asked about would explain."""
    significance = _DRIFT_SIGNIFICANCE if name == TIME else _SIGNIFICANCE
    return bool(
        terms and spare > 2 and fdtrc(terms, spare, explained / terms / level) < significance
    )


def _coefficients(curve: Curve, condition: Variable) -> tuple[float, float]:
    """Of zero and of span. The zero is the reading at the input nearest to 0."""
    curve = replace(curve, rails=NO_RAILS)
    x = np.array([*curve.input.span, np.clip(0, *curve.input.span)])
    low, high = (curve.mean(x, {condition.name: np.full(3, end)}) for end in condition.span)
    span, moved = np.diff(curve.mean(x[:2])).item(), (high - low) / np.ptp(condition.span)
    return (float(moved[2] / span), float((moved[1] - moved[0]) / span)) if span else (0.0, 0.0)


def effects_of(curve: Curve, data: Dataset) -> tuple[tuple[Effect, ...], dict[str, Profile]]:
    """What each condition does, and the std that it adds wherever it is not given."""
    if not (conditions := curve.model.conditions):
        return (), {}
    grid, effects, spreads, some = curve.input.grid(25), [], {}, sample_of(len(data), 100)
    slope = np.abs(curve.slope(grid))

    def on_grid(levels: Given) -> tuple[Array, Array]:
        """The mean and its root, with one row for each of the levels."""
        count = max(map(len, levels.values()), default=1)
        x, given = np.tile(grid, count), {n: v.repeat(len(grid)) for n, v in levels.items()}
        root = curve.root_at(x, given).reshape(count, len(grid), -1)
        return curve.mean(x, given).reshape(count, -1), root

    measured, rng = {}, np.random.default_rng(0)
    for c in conditions:
        measured[c.name] = data.conditions.get(c.name, np.zeros(len(data)))[some]
        # Under a prior, a unit may be measured over less of a condition than is calibrated.
        if c.name == DIRECTION:
            measured[c.name] = np.resize([-1.0, 1.0], max(len(some), 2))
        elif len(some) < 2 or np.ptp(measured[c.name]) < 0.8 * np.ptp(c.span):
            measured[c.name] = rng.permutation(c.grid(max(len(some), 2)))
    mean, root = on_grid(measured)
    for condition in conditions:
        name, each = condition.name, np.arange(len(grid))
        alone, moves = on_grid({name: condition.grid(21)})
        change = np.ptp(alone, axis=0)
        step = moves[alone.argmax(axis=0), each] - moves[alone.argmin(axis=0), each]
        matters = bool((change > _CLEAR * np.linalg.norm(step, axis=1)).any())
        in_input = np.mean(change / np.maximum(slope, 0.1 * slope.mean() + 1e-100))
        levels = len(
            np.unique(np.round(10 * condition.normalise(data.conditions.get(name, grid[:0]))))
        )
        sizes = float(change.mean()), float(change.max()), float(in_input)
        effects.append(
            Effect(name, condition.span, *sizes, matters, levels, *_coefficients(curve, condition))
        )
        without, its_root = on_grid({n: v for n, v in measured.items() if n != name})
        squares = (mean - without) ** 2 + np.sum((root - its_root) ** 2, axis=2)
        spreads[name] = Profile.through(grid, np.sqrt(squares.mean(axis=0)))
    return tuple(effects), spreads
