"""One calibration, from its opening points to its verdict. The caller does the measuring."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks, display
from fewpoint.calibration.calibration import CHECK_CONFIDENCE, Calibration
from fewpoint.checks import Array, Span
from fewpoint.conformal.ranks import rows_needed
from fewpoint.errors import InputError
from fewpoint.fit.calibrate import Fit, Specification
from fewpoint.fit.choice import ModelLike
from fewpoint.fit.prior import Prior
from fewpoint.loop.axes.session import for_several_axes
from fewpoint.loop.single import (
    changes,
    messages,
    opening,
    ordering,
    routing,
    stopping,
    symptoms,
    verification,
)
from fewpoint.loop.single.evidence import needs
from fewpoint.loop.single.feasibility import Feasibility, NoiseEstimate, feasibility, noise_estimate
from fewpoint.loop.single.goals import parse_goal
from fewpoint.loop.single.ledger import MOST_POINTS, Ledger, Measurement, to_data
from fewpoint.loop.single.limits import Limits
from fewpoint.loop.single.routes import Bench
from fewpoint.loop.single.rules import NEAR, Forecast, Rules, State, Verdict, p95
from fewpoint.loop.single.textbook import TextbookRules
from fewpoint.loop.single.timing import Timing
from fewpoint.loop.steps import Iteration, Outcome, Recommendation, Step, history_json
from fewpoint.models.threads import one_thread
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME, duration

_TIMES_TO_ASK = 4  # for a direction that never comes
CHECK_POINTS = rows_needed(0.95, CHECK_CONFIDENCE)
_RULES: dict[str, Rules] = {"default": stopping.DefaultRules(), "textbook": TextbookRules()}


class Session:
    """Says where to measure next and when to stop. The caller does the measuring.

    Args:
        range: The lowest and highest input.
        goal: The std of a new reading, a tolerance at 95% such as "±0.1 °C", or a tier: "low",
            "moderate", "high" or "max".
        model: As for `calibrate`, like `prior`, `units`, `resolution`, `x_resolution`,
            `reference_std`, `start`, `bounds`, `fixed` and `weights`.
        timing: What moves and readings cost. With it the run takes the fewest seconds, and not
            the fewest readings: points come in their order, and a repeat is listed again.
        batch: How many points a step recommends, where there is no timing.
        max_iterations: The most steps after the opening.
        seed: For drawing check points.
        rules: "default", "textbook", or your own picking and stopping.
        step: The input moves in these steps from the low end.
        settings: The only inputs that can be set.
        include: Inputs that must be measured.
        log: Whether the range spans decades.
        conditions: Further inputs by name, each with the range over which it can be set, or None
            if it is only observed.

    Example:
        >>> session = Session((0, 10), "±0.2")
        >>> while (step := session.next_iteration()).recommendations:
        ...     for point in step.recommendations:
        ...         session.add_measurement(point.input_value, round(2.13 * point.input_value, 1))
        >>> print(step.outcome)
        precision_met
    """

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """With a `magnitude`, or a range for each of several inputs, it is an `AxesSession`."""
        return for_several_axes(*arguments, **options) or super().__new__(cls)

    def __init__(
        self,
        range: Span,
        goal: float | str,
        model: ModelLike = None,
        *,
        prior: Prior | None = None,
        batch: int = 3,
        max_iterations: int = 50,
        seed: int = 0,
        rules: str | Rules = "default",
        units: tuple[str, str] = ("", ""),
        step: float | None = None,
        settings: ArrayLike | None = None,
        include: ArrayLike = (),
        log: bool = False,
        conditions: Mapping[str, Span | None] | None = None,
        resolution: float | None = None,
        x_resolution: float = 0.0,
        reference_std: float = 0.0,
        timing: Timing | None = None,
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        fixed: Mapping[str, float] | None = None,
        weights: str | None = None,
    ) -> None:
        # First, while the arguments are the only locals: `change` builds on them.
        self._arguments = changes.plain({n: v for n, v in locals().items() if n != "self"})
        if isinstance(rules, str) and rules not in _RULES:
            raise InputError(f"There are no rules {rules!r}. Use {' or '.join(_RULES)}.")
        self.range = checks.span(range, "The range")
        spec = Specification.checked(
            model,
            prior=prior,
            resolution=resolution,
            x_resolution=x_resolution or 0,
            reference_std=reference_std,
            range=self.range,
            log=log,
            units=units,
            conditions=conditions or (),
            start=start,
            bounds=bounds,
            fixed=fixed,
            weights=weights,
        )
        unasked = (TIME,) if DIRECTION in (conditions or ()) else (TIME, DIRECTION)
        self._spec = replace(spec, in_session=True, reviewed=False, unasked=unasked)
        self.units = spec.units
        self.goal = parse_goal(goal, self.range, *units)
        self.limits = Limits.checked(
            Variable(self.range, log), step, settings, include, conditions or {}
        )
        self.batch = checks.whole(batch, "batch", most=MOST_POINTS)
        self.max_iterations = checks.whole(max_iterations, "max_iterations", least=0)
        self.seed = checks.whole(seed, "seed", least=0)
        self.ledger = Ledger.of(self._arguments)
        self.prior, self.reference_std = prior, spec.reference_std
        self._rules = _RULES[rules] if isinstance(rules, str) else rules
        if timing is not None and not (isinstance(timing, Timing) and self.forecasts):
            raise InputError("timing must be a fewpoint.Timing, and needs the default rules.")
        self.timing, self.bench = timing, Bench(self.limits, timing or Timing())
        self._parameters = spec.model.parameters if spec.model and spec.model.is_classical else 0
        self._fewest_inputs = max(2, self._parameters)
        self._needs = needs(
            self._parameters * self.forecasts,
            prior is not None,
            self.bench.moves_are_dear,
            len(self.limits.conditions),
        )
        if self.limits.choices < self._fewest_inputs:
            raise InputError(
                f"{model} needs {self._fewest_inputs} different inputs, but only "
                f"{self.limits.choices} can be set. Lower the degree, or allow more."
            )
        self._fitted: tuple[list[Measurement], State] | None = None
        # A prior for another range should fail now, not at the bench.
        unmeasured, both_ways = (
            self._fit([]) if prior else None,
            DIRECTION in self.ledger.conditions,
        )
        self._opening = timing and routing.Opening(
            self.bench, self._needs, self._opening_size, both_ways, unmeasured
        )

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return tuple(self.ledger.measurements)

    @property
    def history(self) -> tuple[Iteration, ...]:
        return tuple(self.ledger.history)

    def add_measurement(
        self,
        x: float,
        y: float,
        *,
        y_std: float | None = None,
        x_std: float | None = None,
        conditions: Mapping[str, float] | None = None,
    ) -> None:
        """Record the reading `y` at the input `x`, with any stated stds and conditions."""
        self.ledger.add(x, y, y_std, x_std, conditions)

    def exclude(self, number: int, reason: str) -> None:
        """Leave a measurement, numbered from 1, out of the fit. It stays on the record."""
        self.ledger.exclude(number, reason)

    def keep(self, number: int) -> None:
        """Fit a measurement, numbered from 1, even if it is an outlier."""
        self.ledger.keep(number)

    def undo(self) -> int:
        """Exclude the latest measurement that still counts, and return its number."""
        return self.ledger.undo()

    def amend(
        self,
        number: int,
        *,
        x: float | None = None,
        y: float | None = None,
        y_std: float | None = None,
        x_std: float | None = None,
        conditions: Mapping[str, float] | None = None,
    ) -> None:
        """Correct a measurement. It keeps its number, and its old values as `.was`.

        Args:
            number: The measurement's, from 1.
            x: The right input. Like `y`, `y_std` and `x_std`, it stays as it is if not given.
            conditions: The right values of those that were wrong.
        """
        self.ledger.amend(number, x=x, y=y, y_std=y_std, x_std=x_std, conditions=conditions)

    def restore(self, number: int) -> None:
        """Bring back a measurement that was excluded or undone.

        Args:
            number: The measurement's, from 1.
        """
        self.ledger.restore(number)

    def change(self, *, thaw: bool = False, **settings: Any) -> changes.Change:
        """Go on with other settings and the same measurements. If it fails, nothing changes.

        Args:
            thaw: Give up a frozen curve, and fit its check points as ordinary measurements.
                A setting that would alter such a curve needs this.
            **settings: Any arguments of `Session`.

        Returns:
            The `.settings` that now differ, whether the history and the budget `.restarted`, and
            whether the curve was `.thawed`.
        """
        change = changes.between(self._arguments, settings, self.ledger.frozen_at is not None, thaw)
        changed = Session(**self._arguments | change.settings)
        if changed.goal.of_input != self.goal.of_input:  # new units can do that to the same words
            change = change._replace(restarted=True)
        changed.ledger = self.ledger.copy()
        changed.ledger.change(changed._arguments, change.restarted, change.thawed)
        if changed.has_fit:
            _ = changed.state  # a model that cannot take these measurements should fail now
        vars(self).update(vars(changed))
        return change

    def verify(self, count: int | None = None) -> None:
        """Freeze the curve, and from now on recommend `count` check points drawn at random."""
        count = CHECK_POINTS if count is None else count
        count = checks.whole(count, "The number of check points", rows_needed(0.95), MOST_POINTS)
        if not self.has_fit:
            raise InputError("There is no curve to verify yet. Measure the opening points first.")
        self.ledger.freeze(count)

    @property
    def has_fit(self) -> bool:
        """Whether the opening is over, so that there is a curve to plan on."""
        return self._opening_owed <= 0

    @property
    def calibration(self) -> Calibration:
        return self.state.calibration

    @property
    def wild(self) -> tuple[int, ...]:
        """The numbers, from 1, of measurements that look like mistakes and are not fitted."""
        return (*self._numbers(self.state.default.wild), *self.checks.wild) if self.has_fit else ()

    @property
    def suspects(self) -> tuple[int, ...]:
        """The numbers, from 1, of measurements that may be mistakes or real shape."""
        return self._numbers(self.state.default.suspects) if self.has_fit else ()

    @property
    def responds(self) -> bool:
        """False once the readings show that they do not follow the input."""
        return not (self.has_fit and symptoms.is_dead(self._unchecked))

    def _numbers(self, rows: tuple[int, ...]) -> tuple[int, ...]:
        numbers = list(self.ledger.fitted)
        return tuple(numbers[i] for i in rows)

    @one_thread()
    def next_iteration(self) -> Step:
        """Fit, profile, then: goal met? floor? budget spent? otherwise recommend."""
        if not self.has_fit:
            first = (
                self._opening.readings(self._taken)
                if self._opening
                else self._picks(self._opening_owed)
            )
            message = "These opening points give the first estimate of the noise."
            return Step(Outcome.RECOMMEND_NEXT, self._ranked(first), message)
        if len(remaining := self.checks.remaining):
            frozen = f"The curve is frozen, and {len(remaining)} random check points remain"
            frozen += (
                f", which take {duration(self.seconds(self.route()))}." if self.timing else "."
            )
            message = " ".join([*self._on_checks, frozen])
            return Step(Outcome.RECOMMEND_NEXT, self._ranked(remaining[: self.batch]), message)
        state = self.state
        # Only the default rules know of check points.
        rules = _RULES["default"] if state.calibration.check_scores else self._rules
        verdict = rules.judge(state)
        outcome = (
            Outcome.RECOMMEND_NEXT if len(self._must_include) or self._way else verdict.outcome
        )
        steps = len(state.history)
        if self._opening:  # a stop is a step, however often it is asked for, or read beyond that
            each = len(self.bench.readings(self._opening.stops[:1]))
            steps = max(len(state.stops), len(state.x) // (3 * each)) - len(self._opening.stops)
        spent = steps >= self.max_iterations or self.ledger.frozen_at is not None
        if outcome is Outcome.RECOMMEND_NEXT and spent:
            outcome = Outcome.MAX_ITERATIONS_REACHED
        if outcome is not Outcome.RECOMMEND_NEXT and not self.responds:
            outcome = Outcome.NOISE_FLOOR_HIT
        points = state.points[:0]
        if outcome is Outcome.RECOMMEND_NEXT:
            points = (
                routing.readings_to_come(state, self._must_include, 1)
                if self.timing
                else self._picks(self.batch)
            )
        self._note(state, verdict, outcome, points)
        return Step(
            outcome, self._ranked(self._in_order(points)), self._message(state, verdict, outcome)
        )

    @one_thread()
    def recommend(self, count: int) -> tuple[Recommendation, ...]:
        """Exactly `count` points, whatever the stopping rule says."""
        count = checks.whole(count, "count")
        if self._opening:
            route = (
                routing.readings_to_come(self.state, self._must_include)
                if self.has_fit
                else self._opening.readings(self._taken)
            )
            return self._ranked(np.resize(route, (count, route.shape[1])))
        return self._ranked(self._in_order(self._picks(count)))

    @one_thread()
    def route(self) -> tuple[Recommendation, ...]:
        """All that the run now expects to ask for, in order. Readings may yet change it."""
        if not self.has_fit:
            return self.next_iteration().recommendations
        if self.ledger.frozen_at is not None:
            return self._ranked(self.checks.remaining)
        if self._rules.judge(self.state).outcome is not Outcome.RECOMMEND_NEXT:
            return ()
        if self.timing:
            return self._ranked(routing.readings_to_come(self.state, self._must_include))
        return self.recommend((self.forecasts and self.forecast().likely) or self.batch)

    def seconds(self, points: Sequence[Recommendation] | None = None) -> float:
        """By the timing: those spent so far, or those that more `points` would take. Else 0."""
        if not self.timing:
            return 0.0
        taken = self._points(self.measurements)
        if points is None:
            return self.bench.seconds(taken)
        rows = [[p.input_value, *(p.conditions[n] for n in self.limits.conditions)] for p in points]
        return self.bench.seconds(np.array(rows), taken)

    def _picks(self, count: int) -> Array:
        limits, x, first = self.limits, self._x, self._must_include[:count]
        if self.has_fit:
            planned = limits.at_middle(first)
            return np.vstack([planned, self._rules.pick(self.state, count - len(first), planned)])
        places = self._rules.opening(max(self._opening_size, len(x) + count) if len(x) else count)
        inputs = opening.opening_inputs(limits, places, x, first, count, self._fewest_inputs)
        points = opening.opening_conditions(limits, places, inputs)
        if DIRECTION in self.ledger.conditions:
            return ordering.up_and_down(points)
        return points[np.lexsort(points.T)]

    def _in_order(self, picks: Array) -> Array:
        if self.timing or not (self.has_fit and len(picks)):
            return picks
        return picks[ordering.sweep(picks, self._taken, self._way)]

    @property
    def _way(self) -> int:
        """The direction that a run which names it has yet to measure in, while it still asks."""
        if DIRECTION not in self.ledger.conditions or len(self.state.history) > _TIMES_TO_ASK:
            return 0
        return ordering.missing_direction(self.ledger.fitted.values())

    def feasibility(self) -> Feasibility:
        found = self._rules.judge(self.state)
        dof = self.state.calibration.dof if self.forecasts else np.inf
        return feasibility(
            max(found.goal, 1e-300), found.noise, found.reference, dof, self.goal.show
        )

    @property
    def forecasts(self) -> bool:
        """Whether the forecast applies, which it does to the default rules alone."""
        return self._rules is _RULES["default"]

    @one_thread()
    def forecast(self) -> Forecast:
        """How many more measurements the default stop needs to confirm the goal."""
        if self.timing:
            return routing.forecast(self.state, self._must_include)
        return stopping.forecast(self.state)

    def noise_estimate(self) -> NoiseEstimate:
        state = self.state
        estimates = [*(past.noise_std for past in state.history), state.calibration.noise_std]
        return noise_estimate(estimates, state.calibration.dof)

    def history_json(self) -> str:
        return history_json(self.history)

    @property
    def state(self) -> State:
        """The fit to the measurements so far, as the rules see it."""
        state, found = self._unchecked, self.checks
        if len(found.remaining) or not found.answers:
            return state
        ledger = self.ledger
        checked = verification.verified(state.calibration, found, ledger.checks, ledger.conditions)
        return replace(state, calibration=checked, checks_disagree=found.disagree)

    @property
    def _unchecked(self) -> State:
        fitted = list(self.ledger.fitted.values())
        if self._fitted is None or self._fitted[0] != fitted:
            self._fitted = fitted, self._fit(fitted)
        state, revision = self._fitted[1], self.ledger.revision
        state.history = tuple(past for past in self.ledger.history if past.revision != revision)
        return state

    def _repr_html_(self) -> str:
        return display.html(self)

    def _fit(self, measurements: list[Measurement]) -> State:
        fit = Fit(data := to_data(measurements), self._spec)
        calibration, default = map(self._rules.discounted, (fit.calibration, fit.default))
        known = self.ledger.conditions
        return State(
            data, calibration, default, self.goal, self.limits, known, self.bench, self._parameters
        )

    def _message(self, state: State, verdict: Verdict, outcome: Outcome) -> str:
        """An outlier is described until it has been repeated, and once more at the end."""
        fitted, going_on = list(self.ledger.fitted.items()), outcome is Outcome.RECOMMEND_NEXT
        described = state.to_repeat if going_on else state.outliers
        notes = messages.notes(state.calibration, {i: fitted[i] for i in described})
        settled = [fitted[i][0] for i in state.default.wild if i not in described]
        if outcome is not Outcome.PRECISION_MET and self.ledger.frozen_at is None:
            notes += messages.only_inputs(symptoms.only_inputs(state, self.batch))
        said = messages.verdict(outcome, verdict, state) if self.responds else messages.DEAD
        return " ".join([said, *notes, *self._on_checks, *messages.still_wild(settled)])

    @property
    def _on_checks(self) -> list[str]:
        if not (taken := self.ledger.checks):
            return []
        state = self._unchecked
        return messages.on_checks(self.checks, taken, state.calibration, symptoms.inputs_of(state))

    def _note(self, state: State, verdict: Verdict, outcome: Outcome, points: Array) -> None:
        std = state.profile.std
        self.ledger.note(
            Iteration(
                number=len(state.history) + 1,
                measurements=len(state.x),
                mean_std=float(std.mean()),
                max_std=float(std.max()),
                p95_std=p95(std),
                noise_std=float(state.calibration.noise_std),
                precision=verdict.precision,
                goal=float(verdict.goal),
                goal_met=outcome is Outcome.PRECISION_MET,
                first_pick=float(points[0, 0]) if len(points) else None,
                revision=self.ledger.revision,
            )
        )

    @property
    def _x(self) -> Array:
        return np.array([m.x for m in self.ledger.fitted.values()])

    @property
    def checks(self) -> verification.Checks:
        """The check points still to measure, and what became of those that were."""
        if (ledger := self.ledger).frozen_at is None:
            return verification.Checks()
        drawn = verification.draw(self.limits, ledger.check_points, self.seed, ledger.thaws)
        curve = self._unchecked.calibration
        return verification.match(self.limits, drawn, ledger.checks, curve, ledger.conditions)

    @property
    def _must_include(self) -> Array:
        include = self.limits.include
        return include[self.limits.distance(include, self._x) > NEAR / 4]

    @property
    def _opening_size(self) -> int:
        return opening.opening_size(
            self._fewest_inputs, len(self.ledger.conditions), max(self._needs.rows, 9)
        )

    @property
    def _opening_owed(self) -> int:
        x = self._x
        if self._opening:
            return max(
                len(self._opening.left(self._taken)), self._fewest_inputs - len(np.unique(x))
            )
        if self.prior and set(self.ledger.conditions) <= {c.name for c in self.prior.variables}:
            return 0
        return max(self._opening_size - len(x), self._fewest_inputs - len(np.unique(x)))

    @property
    def _taken(self) -> Array:
        return self._points(self.ledger.fitted.values())

    def _points(self, measurements: Iterable[Measurement]) -> Array:
        rows = [[m.x, *(m.conditions[n] for n in self.limits.conditions)] for m in measurements]
        return np.reshape(rows, (-1, len(self.limits.variables)))

    def _ranked(self, points: Array) -> tuple[Recommendation, ...]:
        if not len(points):
            return ()
        stds: list[Any] = [None] * len(points)
        if self.has_fit:
            stds = self.state.predict(self.state.calibration, points).std.tolist()
        levels = [
            dict(zip(self.limits.conditions, row[1:], strict=True)) for row in points.tolist()
        ]
        if DIRECTION in self.ledger.conditions:
            owed = self._way if self.has_fit else 0
            for own, way in zip(levels, ordering.directions(points[:, 0], self._x), strict=True):
                own[DIRECTION] = float(owed or way)
        return tuple(map(Recommendation, points[:, 0].tolist(), stds, itertools.count(1), levels))
