"""What a picking and stopping strategy is given, and what it must answer."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from fewpoint.calibration.budget import Budget
from fewpoint.calibration.calibration import Calibration, Prediction
from fewpoint.checks import Array
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.errors.repeats import repeat_groups
from fewpoint.loop.planning import noise_bound
from fewpoint.loop.single.evidence import Needs, needs
from fewpoint.loop.single.goals import Z95, Goal
from fewpoint.loop.single.limits import Limits
from fewpoint.loop.single.routes import Bench
from fewpoint.loop.steps import Iteration, Outcome

GRID_POINTS, _UNDER_CONDITIONS = 100, 33
_DOUBTFUL = 0.1  # a unit less typical than this is measured as if there were no prior
NEAR = 0.02  # in halves of the range: a measurement this close serves for the input asked


@dataclass
class State:
    """A point is a row: an input, and then each condition that can be set."""

    data: Dataset
    calibration: Calibration
    default: Calibration  # the default fit, which is the calibration unless a model was chosen
    goal: Goal
    limits: Limits
    known: tuple[str, ...]  # the conditions that a user of the curve will supply
    bench: Bench
    parameters: int  # of a formula or a polynomial that was chosen, or else 0
    history: tuple[Iteration, ...] = ()  # before this step
    checks_disagree: bool = False
    # The rest of a timed route, by what else it depends on. A step and its forecast share it.
    routes: dict[object, tuple[Array, bool]] = field(default_factory=dict, init=False)

    @property
    def x(self) -> Array:
        return self.data.x

    @property
    def rests_on_prior(self) -> bool:
        return self.default.diagnostics.uses_prior and not self.default.odd

    @property
    def rests_on_formula(self) -> bool:
        return self.calibration.is_classical and not self.calibration.misfit

    @property
    def terms(self) -> float:
        """The degrees of freedom that the fit takes."""
        found = self.calibration.diagnostics
        return len(self.x) - len(found.left_out) - found.residual_dof

    @property
    def sound_visits(self) -> int:
        """Those with a reading that is fitted. Where moves are cheap, each reading is one."""
        sound = np.delete(self._visit_of, self.calibration.diagnostics.left_out)
        return len(np.unique(sound) if self.bench.moves_are_dear else sound)

    @cached_property
    def _visit_of(self) -> Array:
        return np.searchsorted(self.bench.visits(self.taken), np.arange(len(self.x)), "right")

    @property
    def needs(self) -> Needs:
        usual = self.rests_on_prior and self.default.diagnostics.typicality > _DOUBTFUL
        return needs(
            self.parameters * self.rests_on_formula,
            usual,
            self.bench.moves_are_dear,
            len(self.limits.conditions),
        )

    @cached_property
    def taken(self) -> Array:
        """The points that were measured, in their order."""
        seen = self.data.conditions
        return np.column_stack(
            [self.x, *(seen.get(name, self.x) for name in self.limits.conditions)]
        )

    @cached_property
    def visits(self) -> Array:
        return self.taken[self.bench.visits(self.taken)]

    @cached_property
    def stops(self) -> Array:
        return self.taken[self.bench.stops(self.taken)]

    @cached_property
    def grid(self) -> Array:
        return self.limits.input.grid(_UNDER_CONDITIONS if self.limits.conditions else GRID_POINTS)

    @cached_property
    def points(self) -> Array:
        return self.limits.at_levels(self.grid)

    @cached_property
    def profile(self) -> Prediction:
        return self.predict(self.calibration, self.points)

    @cached_property
    def budget(self) -> Budget:
        return self.calibration.budget(
            self.points[:, 0], self._conditions(self.calibration, self.points)
        )

    @cached_property
    def allowed_std(self) -> Array:
        return self.goal.allowed_std(self.calibration, self.points[:, 0])

    @cached_property
    def scatter(self) -> Array:
        """The part of a new reading's std that is estimated from residuals. No plan shrinks it."""
        return self.budget.combined(without=("curve", "reference"))

    @property
    def reference_std(self) -> Array:
        """A tier is a multiple of the noise, and asks nothing of the reference."""
        return self.budget.reference * (self.goal.kind != "tier")

    @cached_property
    def precision(self) -> Array:
        """What has been reached at each of the points, in the goal's own terms."""
        std = self.budget.combined(without=("reference",) if self.goal.kind == "tier" else ())
        return std * self._widening / self.allowed_std * self.goal.target(self.calibration)

    @property
    def _widening(self) -> float:
        """From the model's std to the figure that the goal is on. Check points have a say."""
        fit = self.calibration
        if self.goal.kind == "tolerance":
            return fit.coverage_factor()[0] / Z95
        if not (scores := np.array(fit.check_scores)).size:
            return 1.0
        return max(np.sqrt(np.mean(scores**2)) * noise_bound(len(scores), 0.05), 1.0)

    @cached_property
    def groups(self) -> Array:
        return repeat_groups(self.limits.input.normalise(self.x))

    @property
    def repeats(self) -> int:
        """Those that show all the scatter. Where moves are dear, that takes a second visit."""
        if not self.bench.moves_are_dear:
            return len(self.x) - len(np.unique(self.groups))
        apart = self.limits.apart(self.visits, self.visits)
        return int(np.tril(apart < NEAR / 2, -1).any(axis=1).sum())

    @property
    def outliers(self) -> list[int]:
        return sorted([*self.default.wild, *self.default.suspects])

    @cached_property
    def to_repeat(self) -> list[int]:
        """The outliers that no later reading, and no two earlier ones, have repeated.

        Outliers that were read without a move do not repeat each other: the input may be wrong.
        """
        is_off = self.data.marked(self.outliers) & self.bench.moves_are_dear

        def is_repeated(row: int) -> bool:
            apart = self.limits.apart(self.taken[[row]], self.taken)[0]
            apart[is_off & (self._visit_of == self._visit_of[row])] = np.inf
            return bool((apart[row + 1 :] <= NEAR).any() or np.sum(apart[:row] <= NEAR / 4) >= 2)

        return [row for row in self.outliers if not is_repeated(row)]

    def predict(self, fit: Calibration, points: Array) -> Prediction:
        return fit.predict(points[:, 0], self._conditions(fit, points))

    def root_at(self, fit: Calibration, points: Array) -> Array:
        return fit.curve.root_at(points[:, 0], self._conditions(fit, points))

    def _conditions(self, fit: Calibration, points: Array) -> dict[str, Array]:
        """One that is only observed is taken at its typical value."""
        seen = self.data.conditions
        typical = {n: np.full(len(points), seen[n].mean()) for n in self.known if n in seen}
        chosen = dict(zip(self.limits.conditions, points.T[1:], strict=True))
        return fit.fitted_among(typical | chosen)


class Verdict(NamedTuple):
    """The figures are in the goal's own terms."""

    outcome: Outcome
    precision: float
    noise: float
    reference: float
    goal: float


class Forecast(NamedTuple):
    """How many more measurements the goal needs. None: more than can be foreseen."""

    likely: int | None
    fewest: int | None
    most: int | None
    set_points: int | None = None  # this and the next are for a run with a timing
    seconds: float | None = None
    overdue: bool = False  # whether earlier steps were already expected to be the last


class Rules(Protocol):
    def discounted(self, fit: Calibration) -> Calibration:
        """The fit, allowing for the bias that this way of stopping brings."""

    def opening(self, count: int) -> Array:
        """Where to start, as places from -1 to 1."""

    def pick(self, state: State, count: int, planned: Array) -> Array:
        """Exactly `count` points, best first, to go with those already `planned`."""

    def judge(self, state: State) -> Verdict: ...


def p95(values: Array) -> float:
    return float(np.sort(values)[round(0.95 * (len(values) - 1))])
