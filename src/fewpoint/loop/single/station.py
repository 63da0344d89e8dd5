"""The loop under a prior, worked out ahead, so that a device needs little more than dot products.

The order of the picks and the gain of each reading do not depend on what is read.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, chdtri, stdtrit

from fewpoint import checks
from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.calibrate import calibrate
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.informed import Informed
from fewpoint.fit.prior import Prior
from fewpoint.fit.product import Product, through_nodes
from fewpoint.loop.planning import after_measuring, noise_bound
from fewpoint.loop.single.fixed_plan import in_order
from fewpoint.loop.single.goals import Z95, Goal, parse_goal
from fewpoint.loop.steps import Outcome
from fewpoint.models.threads import one_thread
from fewpoint.models.variable import grid_with_fine_ends
from fewpoint.words import quantity

FEWEST_POINTS, MOST_POINTS, USUAL_POINTS = 6, 100, 30
TRIALS = 100
LEEWAY = 0.01  # of the range, by which an input may miss the one asked for
_PASS_CONFIDENCE, _OWN_NOISE_CONFIDENCE, _FAIL_CONFIDENCE = 0.75, 0.975, 0.99


@dataclass(frozen=True, eq=False)
class Station:
    """A scale is one width of the prior. A unit's curve is an average over the usual ones."""

    product: Product
    goal: Goal
    inputs: Array
    grid: Array  # a row for each input at which the goal is checked, with the std allowed there
    # A row for each count of readings: the band's coverage factor; the factor on the std in a
    # verdict; the squared residuals, in noise stds, below which the unit's own noise is shown to
    # allow the goal, and above which to forbid it; and the constant of the F distribution's tail.
    bounds: Array
    shares: Array  # of the usual scales, which come first
    variances: Array  # by usual scale and coefficient
    gains: Array  # by scale, reading and coefficient: the change for a surprise of one std
    surprises: Array  # by scale and reading: that std
    odds: Array  # by scale and count of readings, as far as they do not depend on the readings
    noise: Array  # by piece and power, as in the product's table
    noise_std: float

    @classmethod
    @one_thread()
    def of(
        cls,
        prior: Prior,
        goal: Any,
        points: int = USUAL_POINTS,
        step: float | None = None,
        settings: ArrayLike | None = None,
    ) -> "Station":
        if prior.conditions:
            raise InputError(
                f"This prior depends on {prior.conditions[0][0]}, and a station sets only the "
                "input. Use `fewpoint plan` and `fewpoint fleet` instead."
            )
        if checks.whole(points, "points", least=FEWEST_POINTS) > MOST_POINTS:
            raise InputError(f"A station measures at most {MOST_POINTS} points. Ask for fewer.")
        wanted, unit = (
            parse_goal(goal, prior.range, *prior.measured_in),
            calibrate([], [], prior=prior),
        )
        grid, noise = prior.input.denormalise(grid_with_fine_ends(81)), unit.errors.noise
        allowed = wanted.allowed_std(unit, grid)
        if (room := float((allowed / noise(grid)).min())) <= 1:
            raise InputError(
                "The product's noise alone, up to "
                f"{quantity(noise(grid).max(), prior.measured_in[1])}, "
                f"rules out the goal of {goal}. Choose a looser one."
            )
        product, x = Product.of(prior), in_order(prior, points, step, settings)
        informed = Informed(prior, Dataset(x[:0], x[:0]), prior.input)
        roots = product.mix.T @ np.linalg.inv(informed.ridges)
        seen, std = product.shapes_at(x, np.zeros((1, 0)))[0, :, 1:], noise(x)
        gains, surprises = map(
            np.array, zip(*(_gains(root, seen, std) for root in roots), strict=True)
        )
        odds = informed.shares[:, None] * np.cumprod(surprises[0] / surprises, axis=1)
        bounds = [
            _bounds(seen[:n] / std[:n, None], prior.noise_dof, wanted, room)
            for n in range(1, points + 1)
        ]
        levels = [
            through_nodes(lambda at: noise(at)[None, :, None], span)
            for span in pairwise(product.edges)
        ]
        return cls(
            product,
            wanted,
            x,
            np.column_stack([grid, allowed]),
            np.array(bounds),
            informed.shares[informed.usual],
            np.sum(roots[informed.usual] ** 2, axis=2),
            gains,
            surprises,
            odds,
            np.array(levels)[:, :, 0, 0],
            unit.noise_std,
        )

    @property
    def picks(self) -> Array:
        """A row for each: the input, and the least and the most that count as it."""
        input = self.product.prior.input
        leeway = 2 * LEEWAY / input.stretch(self.inputs)
        return np.column_stack([self.inputs, self.inputs - leeway, self.inputs + leeway])

    def judge(self, x: ArrayLike, y: ArrayLike) -> tuple[Outcome, Calibration]:
        """The verdict on the plan's first readings, by the fit that `calibrate` makes of them."""
        data = Dataset.checked(x, y)
        return self._judged(Informed(self.product.prior, data, self.product.prior.input), data)

    @one_thread()
    def forecast(self) -> list[int]:
        """The readings taken by each that passed, of units that are drawn from the prior."""
        prior, rng, x = self.product.prior, np.random.default_rng(0), self.inputs
        shapes = self.product.shapes_at(x, np.zeros((1, 0)))[0, :, : 1 + prior.modes.shape[1]]
        curves = shapes[:, 0] + rng.normal(size=(TRIALS, prior.modes.shape[1])) @ shapes[:, 1:].T
        going, passed = list(rng.normal(curves, self._noise(x))), []
        for count in range(FEWEST_POINTS, len(x) + 1):
            informed = Informed(prior, Dataset(x[:count], x[:count]), prior.input)
            found = [self._judged(informed, Dataset(x[:count], y[:count]))[0] for y in going]
            passed += [count] * found.count(Outcome.PRECISION_MET)
            going = [
                y for y, own in zip(going, found, strict=True) if own is Outcome.RECOMMEND_NEXT
            ]
            if not going:
                break
        return passed

    @cached_property
    def _noise(self) -> Profile:
        return calibrate([], [], prior=self.product.prior).errors.noise

    def _judged(self, informed: Informed, data: Dataset) -> tuple[Outcome, Calibration]:
        fit, (_, factor, passes, fails, _) = informed.fit(data), self.bounds[len(data) - 1]
        squares = np.sum((fit.residuals(data.x, data.y) / self._noise(data.x)) ** 2)
        if fit.odd:
            return Outcome.MODEL_LIMIT_HIT, fit
        if squares > fails:
            return Outcome.NOISE_FLOOR_HIT, fit
        if (
            squares < passes
            and (factor * fit.predict(self.grid[:, 0]).std <= self.grid[:, 1]).all()
        ):
            return Outcome.PRECISION_MET, fit
        more = len(data) < len(self.inputs)
        return Outcome.RECOMMEND_NEXT if more else Outcome.MAX_ITERATIONS_REACHED, fit


def _gains(root: Array, seen: Array, noise: Array) -> tuple[Array, Array]:
    gains, surprises = [], []
    for row, std in zip(seen, noise, strict=True):
        at = row @ root
        surprises.append(np.sqrt(at @ at + std**2))
        gains.append(root @ at / surprises[-1])
        root = after_measuring(root, at, std**2)
    return np.array(gains), np.array(surprises)


def _bounds(seen: Array, known: float, goal: Goal, room: float) -> list[float]:
    """`room` is how many times the product's noise the goal allows."""
    count, sizes = len(seen), np.linalg.svd(seen, compute_uv=False)
    left = np.pad(1 / (1 + sizes**2), (0, count - len(sizes)), constant_values=1)
    dof, enough = known + left.sum(), count >= FEWEST_POINTS
    band = float(stdtrit(dof, 0.975))
    factor = max(noise_bound(dof, _PASS_CONFIDENCE), band / Z95 * (goal.kind == "tolerance"))
    # The prior does not vouch for the noise: the unit's own residuals must show it.
    passes = chdtri(np.sum(left**2), _OWN_NOISE_CONFIDENCE) * room**2 if enough else 0
    fails = chdtri(left.sum(), 1 - _FAIL_CONFIDENCE) * room**2 if enough else 1e300
    return [band, factor, passes, fails, 2 / known * np.exp(-betaln(known / 2, count / 2))]
