"""How well the noise is known, and what it means for the goal."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fewpoint import checks
from fewpoint.loop.planning import noise_bound
from fewpoint.words import quantity, rounded_up

ROOM = 1.5  # a goal so many times the noise is soon met
_TIGHT, _FAIRLY_KNOWN = 1.1, 20  # times the noise, and its degrees of freedom
Prospect = Literal["achievable", "marginal", "unachievable", "undecided"]


class NoiseEstimate(NamedTuple):
    std: float
    lower: float  # of a 95% interval
    upper: float
    settled: bool


class Feasibility(NamedTuple):
    verdict: Prospect
    ratio: float  # the goal over what no number of points can remove
    message: str


def noise_estimate(estimates: Sequence[float], dof: float) -> NoiseEstimate:
    """From the estimate at each iteration. It has settled once the last three agree to 10%."""
    std, recent = estimates[-1], estimates[-3:]
    settled = len(recent) == 3 and max(recent) - min(recent) <= 0.1 * std
    return NoiseEstimate(std, std * noise_bound(dof, 0.025), std * noise_bound(dof, 0.975), settled)


def feasibility(
    goal: float,
    noise: float,
    reference: float = 0.0,
    dof: float = np.inf,
    show: Callable[[float], str] = quantity,
) -> Feasibility:
    """A noise estimate on few degrees of freedom leaves the verdict undecided."""
    goal, floor = checks.positive(goal, "goal"), float(np.hypot(noise, reference))
    ratio = goal / floor if floor else np.inf
    low, high = (np.hypot(noise * noise_bound(dof, chance), reference) for chance in (0.05, 0.9))
    verdict: Prospect = "marginal"
    if reference > goal or ratio < 0.9:
        verdict = "unachievable" if low > goal else "undecided"
    elif ratio > ROOM:
        verdict = "achievable" if high < goal else "undecided"
    cause = floor_cause(goal, noise, reference, show)
    said = f"The goal of {show(goal)} looks {verdict}: {cause}."
    if verdict == "undecided":
        said = f"It is too early to judge the goal of {show(goal)}: so far {cause}."
    if ratio < _TIGHT and dof >= _FAIRLY_KNOWN:
        said += f" A goal of {show(within_reach(noise, reference))} would be met much sooner."
    return Feasibility(verdict, ratio, said)


def within_reach(noise: float, reference: float) -> float:
    return rounded_up(float(np.hypot(ROOM * noise, reference)))


def floor_cause(goal: float, noise: float, reference: float, show: Callable[[float], str]) -> str:
    if reference > goal:
        return f"the reference's own uncertainty alone accounts for {show(reference)}"
    if reference:
        return f"noise accounts for {show(noise)} and the reference for {show(reference)}"
    return f"noise alone accounts for {show(noise)}"
