"""Check points drawn at random after the curve is frozen, which earn the conformal guarantee."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import fdtrc

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.fit.errors.outliers import MEDIAN_SCORE
from fewpoint.loop.single.ledger import Measurement, to_data
from fewpoint.loop.single.limits import Limits

_NEAR_ENOUGH = 0.1  # in halves of the range
_SIGNIFICANCE = 0.01
_WILD = 8  # in stds: the curve's own, or those of the check points if they scatter more


@dataclass
class Checks:
    """What became of the measurements taken since the curve was frozen, each by its number."""

    remaining: Array = field(default_factory=lambda: np.zeros(0))  # drawn points still open
    answers: dict[int, float] = field(default_factory=dict)  # those that count, with their scores
    strays: list[int] = field(default_factory=list)  # not at a drawn point, so not at random
    wild: list[int] = field(default_factory=list)  # whose point is asked for again
    unrepeated: list[int] = field(default_factory=list)  # the wild ones that still wait for that
    confirmed: list[int] = field(default_factory=list)  # repeats that are far off as well
    disagree: bool = False  # whether the answers evidently scatter more than the curve allows


def draw(limits: Limits, count: int, seed: int, thaws: int) -> Array:
    """Left in their random order: sorting them would tie any drift to the input.

    A curve that was thawed has been fitted to the earlier draw, so it needs a new one.
    """
    rng = np.random.default_rng([seed, count, thaws] if thaws else [seed, count])
    x = limits.snap(limits.input.denormalise(rng.uniform(-1, 1, count)))
    return np.column_stack([x, *(rng.uniform(*span, count) for span in limits.conditions.values())])


def match(
    limits: Limits,
    drawn: Array,
    taken: Mapping[int, Measurement],
    calibration: Calibration,
    known: tuple[str, ...],
) -> Checks:
    """A wild answer leaves its point open, once: the repeat counts whatever it reads.

    `known` names the conditions that a user of the curve will supply.
    """
    if not taken:
        return Checks(drawn)
    scores = _scores(calibration, list(taken.values()), known)
    limit = _WILD * max(1.0, np.quantile(scores, 0.5, method="lower") / MEDIAN_SCORE)
    found, is_open = Checks(), np.ones(len(drawn), dtype=bool)
    places = limits.input.normalise(drawn[:, 0])
    waiting: dict[int, int] = {}  # from a drawn point to its wild answer
    amended: set[int] = set()  # points that may have been repeated before their answer was mended
    inputs = limits.input.normalise(np.array([m.x for m in taken.values()]))
    for (number, m), place, score in zip(taken.items(), inputs, scores.tolist(), strict=True):
        distance = np.where(is_open, np.abs(places - place), np.inf)
        point, far = int(distance.argmin()), score > limit and not m.kept
        needless = [p for p in amended if abs(places[p] - place) < distance[point] / 4]
        if needless or distance[point] > _NEAR_ENOUGH:
            found.strays.append(number)
            amended.difference_update(needless)
        elif far and point not in waiting:
            waiting[point] = number
        else:
            found.answers[number], is_open[point] = score, False
            amended.update([point] if m.was else [])
            found.confirmed += [number] if far else []
    found.remaining, found.wild = drawn[is_open], list(waiting.values())
    found.unrepeated = [number for point, number in waiting.items() if is_open[point]]
    if counted := list(found.answers.values()):
        chance = fdtrc(len(counted), min(calibration.dof, 1e6), np.mean(np.square(counted)))
        # It is asked again after each point, so an early alarm needs more evidence.
        found.disagree = bool(chance < _SIGNIFICANCE / (len(drawn) if is_open.any() else 1))
    return found


def verified(
    calibration: Calibration,
    found: Checks,
    taken: Mapping[int, Measurement],
    known: tuple[str, ...],
) -> Calibration:
    """With its scores. What the check points show beyond its uncertainty becomes lack of fit."""
    scores = np.array(list(found.answers.values()))
    if found.disagree:
        x = calibration.input.grid(201)
        given = {
            c.name: np.full(len(x), np.mean(c.span)) for c in calibration.curve.model.conditions
        }
        given = {name: values for name, values in given.items() if name in known}
        std = calibration.budget(x, given).combined(without=("reference",))
        missed = Profile.through(x, std * np.sqrt(np.mean(scores**2) - 1))
        calibration = calibration.with_errors(
            lack_of_fit=calibration.errors.lack_of_fit.plus(missed)
        )
        scores = _scores(calibration, [taken[number] for number in found.answers], known)
    return replace(calibration, check_scores=tuple(scores.tolist()))


def _scores(calibration: Calibration, taken: list[Measurement], known: tuple[str, ...]) -> Array:
    checks = to_data(taken)
    given = calibration.fitted_among({name: checks.conditions[name] for name in known})
    # The reference's error is the same in the curve and in the checks, so they cannot show it.
    std = calibration.budget(checks.x, given).combined(without=("reference",))
    return np.abs(checks.y - calibration.curve.mean(checks.x, given)) / np.maximum(std, 1e-150)
