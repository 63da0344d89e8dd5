"""Plans the rest of a timed run: the stops that prove the goal in the fewest seconds."""

import numpy as np

from fewpoint.checks import Array
from fewpoint.loop.single import picking, stopping
from fewpoint.loop.single.evidence import Needs
from fewpoint.loop.single.routes import Bench
from fewpoint.loop.single.rules import Forecast, State

_ROUNDNESS = 0.06  # in halves of the range: stops lie on round numbers about this far apart
_LONGEST_OPENING = 12


class Opening:
    """The sweep that comes before there is a fit to plan on."""

    def __init__(
        self, bench: Bench, needed: Needs, rows: int, both_ways: bool, unmeasured: State | None
    ) -> None:
        """`rows` is the size of an opening without repeats. `unmeasured` is a prior's state."""
        count = needed.visits if bench.slow[0] else needed.levels
        count = max(count, rows) if bench.slow.sum() > 1 or not bench.moves_are_dear else count
        # Of an unknown curve the ends need a close look, which costs least on the way.
        crowding = 1.5 if needed.spare_per_term and bench.slow[0] else 0.6
        stops = (
            _sweep_for_prior(unmeasured, bench, count)
            if unmeasured
            else _sweep(bench, count, crowding)
        )
        self._bench = bench
        self.stops = np.vstack([stops, stops[-2::-1]]) if both_ways and bench.slow[0] else stops

    def left(self, taken: Array) -> Array:
        """Any stop that was made stands for the nearest of those that were asked for."""
        left, normalise = self.stops, self._bench.limits.normalise
        for place in normalise(taken[self._bench.stops(taken)])[: len(left)]:
            apart = np.abs(normalise(left) - place)[:, self._bench.slow].sum(axis=1)
            left = np.delete(left, apart.argmin(), axis=0)
        return left

    def readings(self, taken: Array) -> Array:
        return self._bench.after(taken, left if len(left := self.left(taken)) else self.stops)


def _sweep(bench: Bench, count: int, crowding: float = 0.6) -> Array:
    """One sweep of the slow inputs, through any inputs that must be measured."""
    limits = bench.limits
    stops = limits.spread_out(count, bench.slow, crowding)
    if bench.slow[0] and len(limits.include):
        apart = limits.distance(stops[:, 0], limits.include) > 0.7 / count
        ends = np.isin(stops[:, 0], [stops[:, 0].min(), stops[:, 0].max()])
        own = stops[(apart | ends) & ~np.isin(stops[:, 0], limits.include)]
        stops = np.vstack([own, limits.at_middle(limits.include)])
    return bench.in_order(np.unique(stops, axis=0))


def _sweep_for_prior(state: State, bench: Bench, fewest: int) -> Array:
    """The shortest even sweep that would do for a typical unit."""
    for count in range(fewest, _LONGEST_OPENING):
        stops = _sweep(bench, count)
        ahead = _Ahead(state, bench, stops)
        for stop in range(len(stops)):
            ahead.measure(stop)
        if ahead.is_done or stopping.is_out_of_reach(state):
            break
    return stops


def readings_to_come(state: State, include: Array, stops: int | None = None) -> Array:
    """As far as so many stops. `include` holds inputs that must yet be measured."""
    return state.bench.after(state.taken, _rest_of_route(state, include)[0][:stops])


def forecast(state: State, include: Array) -> Forecast:
    bench, (route, suffices) = state.bench, _rest_of_route(state, include)
    if not suffices:
        return Forecast(None, None, None)
    readings = bench.after(state.taken, route)
    count, seconds = len(bench.visits(readings)), bench.seconds(readings, state.taken)
    return Forecast(len(readings), None, None, count, seconds, stopping.is_overdue(state))


def _rest_of_route(state: State, include: Array) -> tuple[Array, bool]:
    """The stops in order, and whether the goal should then be met."""
    if (key := (state.history, include.tobytes())) not in state.routes:
        state.routes[key] = _planned(state, include)
    return state.routes[key]


def _planned(state: State, include: Array) -> tuple[Array, bool]:
    bench = state.bench
    required = np.vstack(
        [state.limits.at_middle(include), stopping.revisits(state), picking.owed(state)]
    )
    required[:, ~bench.slow] = state.limits.at_middle(state.grid[:1])[0, ~bench.slow]
    required = required[np.sort(np.unique(required, axis=0, return_index=True)[1])]
    stops = np.vstack([required, _candidates(state, bench)])
    ahead, least = _Ahead(state, bench, stops), max(stopping.stops_short(state), len(required), 1)
    here = state.taken[-1:].copy() if len(state.x) else stops[:1].copy()
    here[:, ~bench.slow] = stops[0, ~bench.slow]
    # While what scatters may still be shape, no end can be foreseen, so plan only a little ahead.
    most = max(least, len(state.stops) // (3 if stopping.is_out_of_reach(state) else 1))
    most = least if state.to_repeat else most  # the repeat may settle it all
    route = [here[0]]
    while len(route) <= least or not (ahead.is_done or len(route) > most):
        seconds, places = bench.detours(route, stops)
        best = len(route) - 1
        if best >= len(required):
            best = int(np.argmax(ahead.gains() / seconds))
        route.insert(places[best], stops[best])
        ahead.measure(best)
    return np.array(route[1:]), ahead.is_done


def _candidates(state: State, bench: Bench) -> Array:
    limits = state.limits
    x = picking.targets(state) if bench.slow[0] else state.grid[:1]
    sharp = x[len(picking.even_targets(state)) :]
    near_ends = limits.snap(limits.input.denormalise(np.array([-0.97, 0.97])))
    x = np.unique(np.r_[limits.snap(x, _ROUNDNESS), limits.snap(sharp, _ROUNDNESS / 3), near_ends])
    points = limits.at_levels(x, fine=bench.slow[1:].sum() == 1)
    points[:, ~bench.slow] = limits.at_middle(state.grid[:1])[0, ~bench.slow]
    return np.unique(points, axis=0)


class _Ahead:
    """The curve's uncertainty as it will be once some of the stops are measured."""

    def __init__(self, state: State, bench: Bench, stops: Array) -> None:
        points = np.vstack([bench.at(stop, 0) for stop in stops])
        self._state, self._each, self._visits = state, len(points) // len(stops), 0
        self._choice = picking.plan_for(state, points, bench.repeats)
        self._proof = stopping.plan_for_proof(state, points, bench.repeats)

    def gains(self) -> Array:
        return self._choice.gains(self._each)

    def measure(self, stop: int) -> None:
        self._visits += self._each
        for plan in (self._choice, self._proof):
            for row in range(stop * self._each, (stop + 1) * self._each):
                plan.measure(row)

    @property
    def is_done(self) -> bool:
        return stopping.would_be_done(self._state, self._proof, self._visits)
