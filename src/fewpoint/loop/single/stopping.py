"""The default stop, which is on bounds rather than estimates, and the forecast of when it comes."""

import numpy as np
from scipy.special import stdtrit

from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array
from fewpoint.loop.planning import Plan, noise_bound
from fewpoint.loop.single import picking
from fewpoint.loop.single.goals import Z95
from fewpoint.loop.single.limits import toward_the_ends
from fewpoint.loop.single.rules import Forecast, State, Verdict
from fewpoint.loop.steps import Outcome

_FEWEST_TO_FAIL = 22
_FEWEST_DOF = 3.5
_REPEATS_TO_FAIL = 3
_PASS_CONFIDENCE = 0.75
_FAIL_CONFIDENCE = 0.98
_OWN_NOISE_CONFIDENCE = 0.95
_CURVE_AT_MAX = 0.3  # of the noise
_CURVE_AT_FLOOR = 0.8
_HORIZON = 300
_FEWEST_TO_RETURN, _CHEAP = 8, 0.12  # stops, and a share of the time so far
_ALL_BUT_MET = 1.05
_ALMOST_ODD = 0.02


class DefaultRules:
    def discounted(self, fit: Calibration) -> Calibration:
        """A run tends to stop while its noise estimate is low, so that is trusted less."""
        if fit.diagnostics.uses_prior or np.isinf(fit.dof):
            return fit
        return fit.with_errors(dof=1 / (1 / fit.dof + 1.2 / fit.rows))

    def opening(self, count: int) -> Array:
        return toward_the_ends(count, 0.9) if count > 1 else np.ones(1)

    def pick(self, state: State, count: int, planned: Array) -> Array:
        failing = not state.rests_on_prior and _is_enough(state) and _floor_is_above_goal(state)
        return picking.pick(state, count, planned, failing * (_REPEATS_TO_FAIL - state.repeats))

    def judge(self, state: State) -> Verdict:
        goal, at = state.goal.target(state.calibration), state.profile
        # Until a stop is visited again, what looks like a visit's error may be shape.
        visit = at.visit_std * (not state.bench.moves_are_dear or _noise_is_known(state))
        noise, reference = (
            _worst(state, np.hypot(at.noise_std, visit)),
            _worst(state, state.reference_std),
        )
        precision = float(state.precision.max())
        return Verdict(_outcome(state), precision, goal * noise, goal * reference, goal)


def _outcome(state: State) -> Outcome:
    fit, at, default = state.calibration, state.profile, state.default
    if not _is_enough(state) or len(picking.owed(state)):
        return Outcome.RECOMMEND_NEXT
    if (
        _is_done(state, at.curve_std, state.scatter, fit.dof)
        and _is_borne_out(state)
        and _survives_checks(state)
    ):
        return Outcome.NOISE_FLOOR_HIT if state.goal.is_max else Outcome.PRECISION_MET
    if _worst(state, state.reference_std) > 1:
        return Outcome.NOISE_FLOOR_HIT
    if state.bench.moves_are_dear and not state.goal.is_max:  # repeats alone show the noise
        least = at.noise_std * _least_noise(state, max(len(state.x) - len(state.visits), 1))
        if np.sqrt(np.mean((least / state.allowed_std) ** 2)) > 1:
            return Outcome.NOISE_FLOOR_HIT
    seen = state.predict(default, state.points)
    settled = (
        np.mean(seen.curve_std**2 / (seen.noise_std**2 + seen.visit_std**2)) < _CURVE_AT_FLOOR**2
    )
    if not settled:
        return Outcome.RECOMMEND_NEXT
    if fit.misfit and not default.misfit:
        surely_missed = np.maximum(np.abs(at.mean - seen.mean) - seen.curve_std, 0)
        least = np.hypot(at.noise_std * _least_noise(state, default.dof), surely_missed)
        if _worst(state, least) > (1.05 if state.goal.is_max else 1):
            return Outcome.MODEL_LIMIT_HIT
    enough = _trials(state) >= (state.needs.rows if state.rests_on_prior else _FEWEST_TO_FAIL)
    if enough and not fit.misfit and _floor_is_above_goal(state) and _noise_is_known(state):
        return Outcome.NOISE_FLOOR_HIT
    return Outcome.RECOMMEND_NEXT


def _trials(state: State) -> int:
    return len(state.visits if state.bench.moves_are_dear else state.x)


def _is_enough(state: State) -> bool:
    return _rows_short(state) <= 0 and _visits_short(state) <= 0


def _rows_short(state: State) -> float:
    """How many more measurements any verdict needs, however good the fit looks."""
    # A unit on the edge of being odd is measured until it is clear which it is.
    on_edge = state.rests_on_prior and state.default.diagnostics.typicality < _ALMOST_ODD
    return max(
        max(state.needs.rows, on_edge * _FEWEST_TO_FAIL) - len(state.x),
        _FEWEST_DOF - state.calibration.dof,
    )


def _visits_short(state: State) -> float:
    needed, spare = state.needs, state.sound_visits - state.terms
    # Only so many inputs can be set, and what they cannot show is not the run's to find.
    visits = min(needed.visits, state.limits.choices + 2) - _trials(state)
    return max(visits, max(needed.spare, needed.spare_per_term * (state.terms - 1)) - spare)


def stops_short(state: State) -> int:
    each = len(state.bench.at(state.points[0], 0))
    short = max(_visits_short(state), _rows_short(state) / state.bench.repeats)
    return int(np.ceil(short / each))


def is_out_of_reach(state: State) -> bool:
    """Whether the scatter, as it now looks, leaves no room for the goal."""
    return not _is_done(state, 0 * state.scatter, state.scatter, state.calibration.dof + _HORIZON)


def revisits(state: State) -> Array:
    """Going back to a stop shows drift, and where a goal seems out of reach, a visit's error."""
    bench, first = state.bench, state.limits.settable(state.stops[:1])
    if state.repeats <= 0 and bench.slow.all() and len(state.stops) >= _FEWEST_TO_RETURN:
        cost = bench.seconds(bench.readings(first), state.taken)
        if bench.legs(first[0], state.taken[-1]) and cost < _CHEAP * bench.seconds(state.taken):
            return first
    wanted = _REPEATS_TO_FAIL - state.repeats
    if wanted <= 0 or _trials(state) < _FEWEST_TO_FAIL - wanted or not _floor_is_above_goal(state):
        return state.stops[:0]
    return state.limits.settable(state.stops[-1 - wanted : -1])


def _is_done(state: State, curve_std: Array, scatter: Array, dof: float) -> bool:
    if state.goal.is_max:
        return not state.calibration.misfit and _worst(state, curve_std) <= _CURVE_AT_MAX
    band = float(stdtrit(dof, 0.975)) / Z95 if state.goal.kind == "tolerance" else 1.0
    bound = noise_bound(dof, _PASS_CONFIDENCE)
    estimated = np.hypot(curve_std, scatter) * max(bound, band)
    return _worst(state, np.hypot(estimated, state.reference_std * band)) <= 1


def _is_borne_out(state: State) -> bool:
    """Earlier units do not vouch for this one's noise: its own residuals must meet the goal."""
    if not state.rests_on_prior or state.goal.kind == "tier":
        return True
    own, dof = state.default, state.default.diagnostics.residual_dof
    scatter = (
        _worst(state, state.scatter) * own.residual_std / np.hypot(own.noise_std, own.visit_std)
    )
    return dof >= 1 and scatter * noise_bound(dof, _OWN_NOISE_CONFIDENCE) <= 1


def _survives_checks(state: State) -> bool:
    fit, slack = state.calibration, np.hypot(1, _CURVE_AT_MAX * state.goal.is_max)
    return not fit.check_scores or state.precision.max() <= slack * state.goal.target(fit)


def _worst(state: State, std: Array) -> float:
    """The largest share, anywhere in the range, of what the goal allows."""
    return float(np.max(std / state.allowed_std))


def _least_noise(state: State, dof: float) -> float:
    return 1.0 if state.goal.kind == "tier" else noise_bound(dof, 1 - _FAIL_CONFIDENCE)


def _floor_is_above_goal(state: State) -> bool:
    """Whether a lower bound on what more points cannot remove is already too much."""
    if state.goal.is_max:
        return False
    dof = state.default.dof
    scatter = state.budget.combined(without=("curve", "lack_of_fit", "reference"))
    # The noise's shape is less sure than its level, so its peak gets the wider bound.
    typical, peak = (
        np.hypot(scatter * _least_noise(state, sure), state.reference_std) / state.allowed_std
        for sure in (dof, dof / 2)
    )
    return bool(max(np.sqrt(np.mean(typical**2)), peak.max()) > 1)


def _noise_is_known(state: State) -> bool:
    """Only repeats tell noise from fine structure. Some sources cannot repeat, though."""
    many = _trials(state) >= 2 * _FEWEST_TO_FAIL
    return state.rests_on_prior or state.repeats >= _REPEATS_TO_FAIL or many


def plan_for_proof(state: State, candidates: Array, repeats: int = 1) -> Plan:
    fit = state.calibration
    return Plan(
        state.root_at(fit, state.points) / state.allowed_std[:, None],
        state.root_at(fit, candidates),
        fit.errors.scatter(candidates[:, 0], repeats) ** 2 + 1e-300,
    )


def would_be_done(state: State, plan: Plan, more: int, noise: float = 1.0) -> bool:
    """After `more` visits, if the noise proves to be so many times what it now seems."""
    curve_std = np.sqrt(plan.variance) * state.allowed_std
    return _is_done(state, noise * curve_std, noise * state.scatter, state.calibration.dof + more)


def forecast(state: State) -> Forecast:
    """Plan ahead on the posterior as far as the stop, with the noise typical, low and high."""
    limits, dof = state.limits, state.calibration.dof
    plan = plan_for_proof(state, limits.at_levels(np.unique(limits.snap(state.grid))))
    tier = state.goal.kind == "tier"
    scales = [1.0] * 3 if tier else [noise_bound(dof, chance) for chance in (0.4, 0.05, 0.85)]
    needed: list[int | None] = [None] * 3
    least = max(stops_short(state), len(picking.owed(state)))
    for more in range(_HORIZON):
        for i, scale in enumerate(scales):
            if needed[i] is None and more >= least and would_be_done(state, plan, more, scale):
                needed[i] = more
        if None not in needed:
            break
        plan.measure(int(plan.gains().argmax()))
    return Forecast(needed[0], needed[1], needed[2], overdue=is_overdue(state))


def is_overdue(state: State) -> bool:
    """Whether the last two steps each had the goal all but met, and so foresaw the end."""
    last = state.history[-2:]
    close = [
        h.precision <= _ALL_BUT_MET * h.goal and h.measurements >= state.needs.rows for h in last
    ]
    return len(last) == 2 and all(close)
