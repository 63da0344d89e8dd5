"""Active learning and optimisation with any surrogate. The caller does the measuring."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.conformal.results import Guarantee, Interval
from fewpoint.errors import InputError
from fewpoint.loop.searches.acquisition import (
    OPTIMISERS,
    WIDEST,
    opening,
    pick_batch,
    unknown_share,
)
from fewpoint.loop.searches.regions import RegionalProcess
from fewpoint.loop.searches.spaces import Box, Pool
from fewpoint.loop.searches.surrogates import ProcessForecast, Surrogate, as_surrogate
from fewpoint.loop.steps import Outcome, Recommendation, Step

COVERAGE = 0.9
_OPENING_POINTS = 10  # nine are the fewest that give a finite interval
_LEADS = 3  # the best points, around which an optimiser looks closely
_STDS_WIDE = 2 * NormalDist().inv_cdf((1 + COVERAGE) / 2)
_SIGNS = {"minimise": -1, "maximise": 1, "learn": 0}


@dataclass(frozen=True, kw_only=True)
class Pick(Recommendation):
    row: int | None = None  # in the pool, from 0
    bounds: tuple[float, float] | None = None  # the surrogate's 90% interval there


class Trial(NamedTuple):
    x: Any
    y: float
    row: int | None
    covered: bool | None  # by the interval that the point was recommended with, if any


class Search:
    """Says where to measure next, to "learn" a function or to "minimise" or "maximise" it.

    Args:
        aim: "learn", "minimise" or "maximise".
        range: A (low, high) for each input.
        pool: Instead of `range`, a row for each candidate. Each is picked at most once.
        surrogate: The model that chooses the points: "process" (a Gaussian process), "ard"
            (automatic relevance determination), "fly", a regressor, or a `Conformal`.
        acquisition: To optimise, "improvement" (the default) or "bound".
        batch: How many points each step recommends.
        budget: How many measurements there are in all, with the 10 random ones at the start.
        seed: The same seed and measurements give the same points.

    Example:
        >>> search = Search("minimise", range=(0, 10), budget=14)
        >>> while (step := search.next_iteration()).outcome == "recommend_next":
        ...     for pick in step.recommendations:
        ...         search.add_measurement(pick, (pick.input_value - 3) ** 2)
        >>> print(f"{search.best.x:.1f}")
        3.0
    """

    def __init__(
        self,
        aim: str,
        *,
        range: ArrayLike | None = None,
        pool: ArrayLike | None = None,
        surrogate: Any = "process",
        acquisition: str | None = None,
        batch: int = 1,
        budget: int = 50,
        seed: int = 0,
    ) -> None:
        if not isinstance(aim, str) or (aim := aim.replace("mize", "mise")) not in _SIGNS:
            raise InputError(f"aim must be one of {', '.join(_SIGNS)}, but is {aim!r}.")
        if acquisition is not None and (aim == "learn" or acquisition not in OPTIMISERS):
            raise InputError(
                f"acquisition={acquisition!r} does not suit the aim {aim!r}. To optimise, use "
                f"{' or '.join(OPTIMISERS)}; to learn, leave it out."
            )
        self._space: Box | Pool
        if range is not None and pool is None:
            self._space = Box(range)
        elif pool is not None and range is None:
            self._space = Pool(pool)
        else:
            raise InputError("Give either range, a (low, high) for each input, or pool; not both.")
        self.batch, self.budget = checks.whole(batch, "batch"), checks.whole(budget, "budget")
        self.seed = checks.whole(seed, "seed", least=0)
        self.measurements: tuple[Trial, ...] = ()
        self._sign = _SIGNS[aim]
        self._acquisition = OPTIMISERS[acquisition or "improvement"] if self._sign else WIDEST
        self._unfitted: Surrogate
        if self._sign and surrogate == "process":
            self._unfitted = RegionalProcess(self._space, self.seed)
        else:
            self._unfitted = as_surrogate(surrogate, self.seed)
        self._fitted: tuple[int, Surrogate] | None = None
        self._promised: dict[Any, tuple[float, float]] = {}

    def add_measurement(self, x: ArrayLike | Pick, y: float) -> None:
        """`x` is a point, or a recommendation itself, which tells equal rows of a pool apart."""
        points = self._space.table(x.input_value if isinstance(x, Pick) else x, "The input")
        if len(points) != 1:
            raise InputError(f"The input holds {len(points)} points. Add one at a time.")
        y, shown = checks.number(y, "The reading"), self._space.shown(points[0])
        row, bounds = self._space.row_of(points[0], self._taken), self._promised.pop(shown, None)
        if isinstance(x, Pick):
            row, bounds = x.row, x.bounds
        covered = None if bounds is None else bounds[0] <= y <= bounds[1]
        self.measurements += (Trial(shown, y, row, covered),)

    def remove(self, number: int = -1) -> Trial:
        """Take back a measurement, such as a mistyped one, and return it.

        Args:
            number: Its place in `measurements`, from 0. By default the latest.

        Example:
            >>> search = Search("maximise", range=(0, 10))
            >>> search.add_measurement(4, 882)
            >>> search.remove().y, search.measurements
            (882.0, ())
        """
        kept = list(self.measurements)
        if not -len(kept) <= number < len(kept):
            raise InputError(f"There is no measurement {number}; there are {len(kept)}.")
        removed = kept.pop(number)
        self.measurements, self._fitted = tuple(kept), None
        return removed

    def next_iteration(self) -> Step:
        """The opening design, then a batch at a time until the budget or the pool is spent."""
        done, left = len(self.measurements), self._space.left(self._taken)
        count = min(max(self.batch, _OPENING_POINTS - done), self.budget - done, left)
        if count <= 0:
            spent = (
                "All measurements of the budget are taken."
                if left
                else "Every row of the pool is measured."
            )
            return Step(Outcome.MAX_ITERATIONS_REACHED, (), spent + self._coverage_note)
        message = f"{done} of {self.budget} measured.{self._coverage_note}"
        return Step(Outcome.RECOMMEND_NEXT, self.recommend(int(count)), message)

    def recommend(self, count: int) -> tuple[Pick, ...]:
        """Exactly `count` points, whatever the budget says."""
        if checks.whole(count, "count") > (left := self._space.left(self._taken)):
            raise InputError(
                f"{count} rows were asked for, but the pool has {left} that are not measured yet. "
                "Ask for fewer, or add rows to the pool."
            )
        rng = np.random.default_rng([self.seed, len(self.measurements)])
        (X, y), space, acquisition = self._data, self._space, self._acquisition
        if len(y) < _OPENING_POINTS:
            points, rows = space.candidates(count, X[:0], self._taken, rng)
            choices = acquisition.opening_choices
            chosen = opening(space.place(points), space.place(X), count, choices, rng)
            return tuple(
                Pick(space.shown(points[at]), None, rank, row=rows[at])
                for rank, at in enumerate(chosen, start=1)
            )
        leads = _LEADS if self._sign else 0
        near, forecast = X[np.argsort(-self._sign * y)[:leads]], self._forecast()
        points, rows = space.candidates(count, near, self._taken, rng)
        if leads and isinstance(space, Box):
            near = points[np.argsort(-acquisition.worth(*forecast(points)))[:leads]]
            points, rows = space.refined(points, near, rng)
            new = KDTree(X).query(points)[0] > 0  # a corner can be drawn again
            points, rows = points[new], rows[: new.sum()]
        chosen = pick_batch(acquisition, *forecast(points), space.place(points), count)
        band = self.interval(points[chosen])
        picks: list[Pick] = []
        for at, lower, upper in zip(chosen, band.lower.tolist(), band.upper.tolist(), strict=True):
            point, std = space.shown(points[at]), (upper - lower) / _STDS_WIDE
            self._promised[point] = lower, upper
            picks.append(Pick(point, std, len(picks) + 1, row=rows[at], bounds=(lower, upper)))
        return tuple(picks)

    @property
    def best(self) -> Trial:
        """The best reading so far. With noise, it flatters the function's value there."""
        if not self._sign or not self.measurements:
            raise InputError(
                "Only a search to minimise or maximise has a best point, after a measurement."
            )
        return max(self.measurements, key=lambda trial: self._sign * trial.y)

    @property
    def picked_coverage(self) -> float | None:
        """The share of the surrogate's picks that fell in their own 90% intervals."""
        judged = [trial.covered for trial in self.measurements if trial.covered is not None]
        return sum(judged) / len(judged) if judged else None

    def predict(self, X: ArrayLike) -> Array:
        """The reading that the surrogate expects at each point."""
        return self._surrogate.predict(self._space.table(X, "X"))

    def interval(self, X: ArrayLike, coverage: float = COVERAGE) -> Interval:
        """Bounds for a new reading at each point. Their coverage is an estimate, not a proof."""
        band = self._surrogate.interval(self._space.table(X, "X"), coverage)
        return replace(band, guarantee=Guarantee.MODEL)

    def _forecast(self) -> Callable[[Array], tuple[Array, Array]]:
        """From points to the expected gain over the best measurement, and its std."""
        (X, y), surrogate, place = self._data, self._surrogate, self._space.place
        if isinstance(surrogate, RegionalProcess):
            return ProcessForecast(surrogate.process, X, y, self._sign)

        def from_interval(points: Array) -> tuple[Array, Array]:
            band = surrogate.interval(points, COVERAGE)
            std = checks.finite(band.width, "The surrogate's interval width") / _STDS_WIDE
            # A surrogate that fits perfectly has no width, and the picks should still spread.
            std = np.maximum(std, 1e-12 * (np.ptp(y) or 1))
            std *= unknown_share(place(points), place(X), self._acquisition.radius)
            # A recentred interval knows better than the model inside it.
            mean = np.clip(surrogate.predict(points), band.lower, band.upper)
            return self._sign * mean - np.max(self._sign * y), std

        return from_interval

    @property
    def _taken(self) -> list[int | None]:
        return [trial.row for trial in self.measurements]

    @property
    def _data(self) -> tuple[Array, Array]:
        X = np.reshape([trial.x for trial in self.measurements], (-1, len(self._space.low)))
        return X, np.array([trial.y for trial in self.measurements])

    @property
    def _surrogate(self) -> Surrogate:
        if (done := len(self.measurements)) < _OPENING_POINTS:
            raise InputError(
                f"A surrogate needs {_OPENING_POINTS} measurements, and there are {done}. "
                "Measure the opening points first."
            )
        if self._fitted is None or self._fitted[0] != done:
            surrogate = deepcopy(self._unfitted, {id(self._space): self._space})  # may be large
            surrogate.fit(*self._data)
            self._fitted = done, surrogate
        return self._fitted[1]

    @property
    def _coverage_note(self) -> str:
        if (share := self.picked_coverage) is None:
            return ""
        return f" The {COVERAGE:.0%} intervals held {share:.0%} of the picked points."
