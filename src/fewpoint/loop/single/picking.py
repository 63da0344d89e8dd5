"""The default picks: first what is owed, then what lowers the variance most."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from fewpoint.checks import Array
from fewpoint.fit.errors.repeats import SAME_POINT, on_a_coarse_meter
from fewpoint.loop.planning import Plan
from fewpoint.loop.single.evidence import needs
from fewpoint.loop.single.limits import Limits
from fewpoint.loop.single.rules import NEAR, State
from fewpoint.models.bases import Radial
from fewpoint.models.variable import grid_with_fine_ends

_SURPRISE, _IN_A_CONDITION = Radial(count=29, width=0.9), Radial(count=9, width=0.9)
_BETWEEN_VISITS, _FEW = Radial(count=17, width=0.8), 5.0
_SURPRISE_SIZE, _SURPRISE_SIZE_WITH_PRIOR = 0.5, 0.1  # in noise stds
_PLAIN = 4.5  # terms
_REPEAT_WORTH = 0.9  # of the best gain, at which a repeat is taken instead
_ROWS_PER_REPEAT = 8
_ROUND, _ROUND_WORTH = 0.06, 1.02  # a reach for round numbers, and the gain that they are worth
_MOST_SLACK = 1.15
# Where models disagree one reading settles it, which a plan on variances alone cannot foresee.
_APART = 0.3  # shared out between the picks of a batch


def owed(state: State) -> Array:
    """Points that must be measured before any verdict: outliers again, ends, wide gaps."""
    limits, x, dear = state.limits, state.x, state.bench.moves_are_dear
    reachable, widest = limits.snap(state.grid, _ROUND * dear), state.needs.gap
    ends = reachable[[0, -1]][limits.distance(reachable[[0, -1]], x) > NEAR]
    # A prior knows better where the first few points should go, unless it proves to be loose.
    at = state.profile
    if state.rests_on_prior and (len(x) < 6 or (at.curve_std < 1.3 * at.noise_std).all()):
        ends, widest = np.zeros(0), max(widest, 0.18) if len(x) >= 3 else np.inf
    elif state.rests_on_prior and not dear:
        widest = needs(0, False, False, 0).gap
    elif dear and state.needs.spare_per_term and state.terms > _PLAIN and not limits.conditions:
        # A dead zone or a rail can pass for the bend of such a curve.
        inner = limits.snap(limits.input.denormalise(np.array([-0.88, 0.88])), _ROUND)
        ends = np.append(ends, inner[limits.distance(inner, x) > 1.5 * _ROUND])
    unseen = _fill(limits, reachable, np.append(x, ends), widest)
    again = limits.settable(state.taken[state.to_repeat])
    wanted = np.vstack([again, limits.at_middle(np.r_[ends, unseen]), *_unseen_levels(state)])
    # What was asked for first three times, and never given, evidently cannot be had.
    asked = np.array([past.first_pick for past in state.history if past.first_pick is not None])
    apart = np.abs(limits.input.normalise(wanted[:, :1]) - limits.input.normalise(asked))
    return wanted[np.sum(apart <= NEAR, axis=1) < 3 * state.bench.repeats]


def _unseen_levels(state: State) -> Iterator[Array]:
    """For each condition with too few levels, or with an end not reached: the farthest level."""
    points = state.limits.at_levels(state.limits.snap(state.grid[len(state.grid) // 2 :][:1]))
    offered, seen = state.limits.normalise(points), state.limits.normalise(state.taken)
    for axis in range(1, points.shape[1]):
        gaps = np.abs(offered[:, axis, None] - seen[:, axis]).min(axis=1, initial=2)
        levels = len(np.unique(np.round(seen[:, axis] * 5)))
        if levels < state.needs.levels or (gaps[np.abs(offered[:, axis]) == 1] > 0.1).any():
            yield points[[gaps.argmax()]]


def _fill(limits: Limits, reachable: Array, known: Array, widest: float) -> list[float]:
    """The fewest inputs that leave none farther than `widest` from a measurement."""
    u, added = limits.input.normalise(reachable), list[float]()
    while (far := limits.distance(reachable, np.append(known, added)) > widest).any():
        first = far.argmax()
        stretch = np.cumprod(far[first:] & (u[first:] <= u[first] + 2 * widest)).sum()
        middle = (u[first] + u[first + stretch - 1]) / 2
        added.append(reachable[np.abs(u - middle).argmin()])
    return sorted(added, key=lambda x: -limits.distance(np.array([x]), known)[0])


def pick(state: State, count: int, planned: Array, repeats_wanted: int) -> Array:
    limits, inputs = state.limits, targets(state)
    due = np.vstack([planned, owed(state)[:count]])
    measured = _repeatable(state)
    rounded = limits.snap(inputs, _ROUND)
    candidates = np.vstack(
        [due, measured, limits.at_levels(np.union1d(limits.snap(inputs), rounded))]
    )
    is_repeat = np.zeros(len(candidates), dtype=bool)
    is_repeat[len(due) : len(due) + len(measured)] = True
    # Where a coarse meter has read the same twice, it would only do so again.
    stuck = state.x[on_a_coarse_meter(state.groups, state.data.y)]
    is_stuck = limits.distance(candidates[:, 0], stuck) <= SAME_POINT
    worth = np.where(is_stuck, 1e-4, np.where(np.isin(candidates[:, 0], rounded), _ROUND_WORTH, 1))
    plan = plan_for(state, candidates)
    chosen: list[int] = []
    for turn in range(len(planned) + count):
        best = turn
        if turn >= len(due):
            gains, repeats = plan.gains() * worth, is_repeat[chosen].sum()
            if chosen:
                apart = limits.apart(candidates, candidates[chosen]).min(axis=1)
                gains[apart < _APART / count] *= 0.01
            best, repeat = int(gains.argmax()), int((gains * is_repeat).argmax())
            few = state.repeats + repeats < (len(state.x) + turn) / _ROWS_PER_REPEAT
            cheap = gains[repeat] > (_REPEAT_WORTH if few else 0.98) * gains[best]
            if is_repeat[repeat] and (cheap or repeats < repeats_wanted):
                best = repeat
        chosen.append(best)
        plan.measure(best)
    return candidates[chosen[len(planned) :]]


def plan_for(state: State, candidates: Array, repeats: int = 1) -> Plan:
    """On the default fit, unless a formula is borne out: a wrong one cannot see its own faults."""
    judged = state.limits.at_levels(targets(state))
    fit = state.calibration if state.rests_on_formula else state.default
    x = (points := np.vstack([judged, candidates]))[:, 0]
    scatter = fit.errors.scatter(x)
    root = np.hstack([state.root_at(fit, points), _surprise(state, points) * scatter[:, None]])
    allowed = state.goal.allowed_std(fit, judged[:, 0])
    if state.goal.of_input:  # steep parts have slack to spare, but their noise must still be seen
        noise = scatter[: len(judged)]
        allowed = np.minimum(allowed, _MOST_SLACK * noise * np.min(allowed / noise))
    at_targets, at_candidates = np.split(root, [len(judged)])
    return Plan(
        at_targets / allowed[:, None],
        at_candidates,
        fit.errors.scatter(candidates[:, 0], repeats) ** 2 + 1e-300,
    )


def even_targets(state: State) -> Array:
    return state.limits.input.denormalise(
        grid_with_fine_ends(21 if state.limits.conditions else 161)
    )


def targets(state: State) -> Array:
    """Even steps, and the fit's own knots, which crowd where the curve turns sharply."""
    fit, input = state.default, state.limits.input
    knots = fit.curve.knots[:: len(fit.curve.knots) // 600 + 1]
    crowded = input.denormalise(knots[1:][np.diff(knots) < 0.006][::3])
    return np.concatenate([even_targets(state), np.clip(crowded, *input.span)])


def _repeatable(state: State) -> Array:
    return state.limits.settable(state.taken[:: len(state.x) // 200 + 1])


def _surprise(state: State, points: Array) -> Array:
    """A covariance root for local bumps that no measurement so far could have shown."""
    few = state.bench.moves_are_dear

    def bumps(at: Array) -> Array:
        u, *levels = state.limits.normalise(at).T
        others = (_IN_A_CONDITION(v, (-1, 1)) for v in levels)
        if not few:
            return np.hstack([_SURPRISE(u, (-1, 1)), *others])
        # Dead zones and rails lie near the ends, so the bumps are narrower there.
        u = np.arcsin(0.95 * np.clip(u, -1, 1)) / np.arcsin(0.95)
        return np.hstack([_BETWEEN_VISITS(u, (-1, 1)), 0.4 * _SURPRISE(u, (-1, 1)), *others])

    size = _SURPRISE_SIZE_WITH_PRIOR if state.rests_on_prior else _SURPRISE_SIZE
    # Between few visits much more may hide, but each settles its own place well.
    size, seen = (size * _FEW, _FEW * bumps(state.visits)) if few else (size, bumps(state.taken))
    factor = linalg.cholesky(np.eye(seen.shape[1]) + seen.T @ seen, lower=True)
    return size * linalg.solve_triangular(factor, bumps(points).T, lower=True).T
