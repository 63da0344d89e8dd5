"""What happened and what to do next, in a sentence or two."""

import math
from collections.abc import Mapping
from itertools import groupby

import numpy as np

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.diagnostics import Effect
from fewpoint.checks import Array
from fewpoint.loop.single.feasibility import ROOM, floor_cause, within_reach
from fewpoint.loop.single.ledger import Measurement
from fewpoint.loop.single.rules import Forecast, State, Verdict
from fewpoint.loop.single.verification import Checks
from fewpoint.loop.steps import Outcome
from fewpoint.words import DIRECTION, TIME, counted, duration, quantity

Units = tuple[str, str]
_MOST_SHOWN = 10
_MOST_SETTINGS = 30
_ENOUGH_LEVELS = 4
_MOST_TO_AVERAGE = 100
_DISAGREE = (
    "lie further from the curve than its uncertainty allows, so the sensor or the setup may have "
    "changed. Find the cause"
)
DEAD = (
    "The sensor does not respond: over the whole range, its reading changes no more than its "
    "noise. Check its power, its wiring and the channel that is read."
)


def verdict(outcome: Outcome, found: Verdict, state: State) -> str:
    goal, fit, after = state.goal, state.calibration, counted(len(state.x), "measurement")
    if state.bench.moves_are_dear:
        spent = duration(state.bench.seconds(state.taken))
        after = f"{spent} at {counted(len(state.visits), 'set point')}"
    measure = "the 95% band is" if goal.kind == "tolerance" else "the standard uncertainty is"
    reached = f"{measure} {goal.show(found.precision)}"
    if goal.of_input and found.precision > np.ptp(fit.range):
        reached = "the curve is flat in places, where a reading does not determine the input"
    if supplied := " and ".join(fit.fitted_among(dict.fromkeys(state.known))):
        reached += f" with {supplied} supplied"
    standing = f"{reached}, and the goal is {goal.show(found.goal)}"
    match outcome:
        case Outcome.PRECISION_MET:
            return f"Goal met after {after}: {standing}. {_ready(state)}"
        case Outcome.NOISE_FLOOR_HIT if goal.is_max:
            return (
                f"Noise floor reached after {after}: {reached}, and noise alone accounts for "
                f"{goal.show(found.noise)}. More points would gain little. {_ready(state)}"
            )
        case Outcome.NOISE_FLOOR_HIT:
            cause = floor_cause(found.goal, found.noise, found.reference, goal.show)
            looser = goal.show(within_reach(found.noise, found.reference))
            return (
                f"Goal not met after {after}: {standing}. More points will not help, because "
                f"{cause}. {_remedy(found, fit)}, or loosen the goal to about "
                f"{looser} with {_change('--goal G')}."
            )
        case Outcome.MODEL_LIMIT_HIT:
            return (
                f"Goal not met after {after}: the {fit.model} model cannot follow the data. The "
                f"noise is only {goal.show(found.noise)}, but {standing}. Use a model with more "
                f"terms, or the default: {_change('--model default', fit)}."
            )
        case Outcome.MAX_ITERATIONS_REACHED if fit.check_scores:
            return f"Goal not confirmed by the check points: {standing}. {_after_checks(state)}"
        case Outcome.MAX_ITERATIONS_REACHED:
            return (
                f"Goal not confirmed after {after}: {standing}. Allow more iterations with "
                f"{_change('--max-iterations N')}, or use the calibration with this uncertainty."
            )
    confirm = " More points must confirm that." * (found.precision <= found.goal)
    return f"After {after}, {standing}.{confirm}"


def _ready(state: State) -> str:
    """What the figure assumes, and what it says nothing of."""
    fit = state.calibration
    said = ["The check points agree with the curve."] if fit.check_scores else []
    if state.checks_disagree:
        said = ["The check points lie further from the curve than expected, and that is included."]
    fitted = fit.fitted_among(dict.fromkeys(state.known))
    if fitted:
        without = np.max(
            state.precision * fit.budget(state.points[:, 0]).combined() / state.budget.combined()
        )
        said.append(f"Without {' and '.join(fitted)}, it is {state.goal.show(without)}.")
    unfitted = [name for name in state.known if name not in fitted and name != TIME]
    said += [untested(name, state.data.conditions.get(name, np.zeros(1))) for name in unfitted]
    if state.bench.moves_are_dear and not (state.limits.conditions or fit.check_scores):
        levels = np.unique(np.r_[state.x, fit.range])
        gap = quantity(np.diff(levels).max(), fit.units[0], 2)
        if state.limits.input.log:
            gap = f"a factor of {quantity((levels[1:] / levels[:-1]).max(), digits=2)}"
        said.append(f"Set points are up to {gap} apart, so a narrower defect cannot be detected.")
    ready = (
        "Use the calibration only under the conditions that were measured."
        if unfitted
        else "The calibration is ready to use."
    )
    return " ".join([*said, ready])


def untested(name: str, values: Array) -> str:
    if name == DIRECTION:
        return "Hysteresis is untested: the input was reached from one side only."
    if not np.ptp(values):
        return f"{name} is untested: it stayed at {quantity(values[0], digits=6)}."
    return f"{name} is untested: it changed together with the input, or in too few rows."


def _after_checks(state: State) -> str:
    fit = state.calibration
    if state.checks_disagree:
        return f"They {_DISAGREE}, and start a new run."
    return (
        "They agree with the curve, but a verified band is usually wider. Use this band, or set "
        f"a smaller goal with {_change('--goal G', fit)} and verify again."
    )


def _change(options: str, refitted: Calibration | None = None) -> str:
    thaw = " --thaw" if refitted and refitted.check_scores else ""
    return f"`fewpoint change RUN {options}{thaw}`"


def only_inputs(inputs: Array) -> list[str]:
    if not len(inputs):
        return []
    return [
        "The new measurements repeat earlier inputs, and are not at the recommended points. If "
        f"only those inputs can be set, name them: {_change(_settings(inputs))}."
    ]


def _settings(inputs: Array) -> str:
    listed = ",".join(quantity(x, digits=15) for x in inputs)
    return f"--settings={listed if len(inputs) <= _MOST_SETTINGS else 'A,B,...'}"


def on_checks(
    found: Checks, taken: Mapping[int, Measurement], fit: Calibration, inputs: Array
) -> list[str]:
    """`inputs` are those at which the curve was measured."""
    said = [
        f"{_wild(f'Measurement {n}', taken[n], fit, 'Its check point is asked for again')} If it "
        f"was mistyped, use `fewpoint amend RUN {n} --y READING` instead."
        for n in found.unrepeated[:_MOST_SHOWN]
    ]
    if found.disagree and len(found.remaining):
        said.append(f"The check points so far {_DISAGREE} before you go on.")
    if found.confirmed:
        said.append(
            f"Far from the curve a second time, and so counted: measurement "
            f"{_listed(found.confirmed)}."
        )
    if found.strays:
        said.append(
            "Not at a check point that was asked for, and so not counted: measurement "
            f"{_listed(found.strays)}."
        )
    if found.strays and len(found.remaining):
        said.append(
            "If only some inputs can be set, name them and verify again: "
            f"{_change(_settings(inputs) + ' --thaw')}."
        )
    return said + still_wild([n for n in found.wild if n not in found.unrepeated])


def _remedy(found: Verdict, fit: Calibration) -> str:
    if found.reference > found.noise or found.reference > found.goal:
        return "Use a better reference"
    for effect in fit.effects:
        if (
            effect.name in (DIRECTION, TIME)
            and fit.errors.conditions[effect.name].stds.max() > fit.noise_std
        ):
            return "Let the setup warm up" if effect.name == TIME else "Approach from one side"
    if fit.visit_std > fit.noise_std:
        return "Let each set point settle for longer, use a more stable reference"
    enough = math.ceil((ROOM * found.noise / found.goal) ** 2) if found.goal else math.inf
    if enough > _MOST_TO_AVERAGE:
        return "Reduce the noise"
    return f"Record the mean of {enough} readings as each measurement, reduce the noise"


def notes(
    fit: Calibration, outliers: Mapping[int, tuple[int, Measurement]], label: str = "Measurement"
) -> list[str]:
    """What a user must know about a fit, beyond its figures.

    `outliers` holds, by row, the number that goes with `label` and the measurement.
    """
    found, units = [], fit.units
    if fit.odd:
        few = fit.diagnostics.uses_prior
        fate = "its curve is doubtful: measure more points" if few else "the prior is not used"
        found.append(f"This unit is unlike the earlier ones, so {fate}.")
    for rows, words in ((fit.wild, _wild), (fit.suspects, _suspect)):
        named = [outliers[row] for row in rows if row in outliers]
        # Neighbours at one input are one mistake.
        by_input = groupby(enumerate(named), lambda pair: (pair[1][0] - pair[0], pair[1][1].x))
        groups = [[each for _, each in group] for _, group in by_input]
        for (number, m), *more in groups[:_MOST_SHOWN]:
            found.append(words(f"{label} {number}", m, fit))
            if more:
                found.append(
                    f"The same holds for {label.lower()}s {number} to {more[-1][0]}, so check "
                    "that their input is right."
                )
        if rest := [number for group in groups[_MOST_SHOWN:] for number, _ in group]:
            found.append(f"This also applies to {len(rest)} more: {_listed(rest)}.")
    if clipped := fit.diagnostics.clipped:
        rails = " and ".join(quantity(r, units[1], 10) for r in fit.curve.rails if math.isfinite(r))
        found.append(
            f"{clipped} readings are clipped at {rails}. The fit uses them only as limits, and "
            "such a reading gives no single input."
        )
    if jump := fit.diagnostics.wrap:
        period = quantity(jump, digits=2 if abs(jump - 360) < 5 else 4)
        found.append(
            f"The readings jump by about {period}, as an angle does when it wraps. If they do, fit "
            f"again with that period (--period {period}, or period={period} in Python)."
        )
    found += [
        _effect(effect, units, fit.diagnostics.uses_prior or fit.is_classical)
        for effect in fit.effects
    ]
    if (time := fit.diagnostics.autocorrelation_time) > 2:
        found.append(
            f"Errors vary slowly from row to row, so the {fit.rows} rows count as about "
            f"{quantity(fit.rows / time, digits=2)} independent ones."
        )
    if fit.check_scores:
        band = fit.interval(fit.input.grid(100))
        half = quantity(float(band.width.mean() / 2), units[1])
        found.append(
            f"{len(fit.check_scores)} random check points verify the 95% band, which is ±{half} "
            f"on average. It no longer depends on the model (guarantee: {band.guarantee})."
        )
    return found


def still_wild(numbers: list[int]) -> list[str]:
    return [f"Left out as an outlier: measurement {_listed(numbers)}."] if numbers else []


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:_MOST_SHOWN])) + ", …" * (len(numbers) > _MOST_SHOWN)


def _wild(name: str, wild: Measurement, fit: Calibration, fate: str = "") -> str:
    kept = fit.diagnostics.wild_kept
    fate = fate or (
        "It is still fitted, and distorts the curve" if kept else "It is left out of the fit"
    )
    if not fit.range[0] <= wild.x <= fit.range[1]:
        return f"{name} is an outlier: {_pair(wild, fit)}, so the input may be mistyped. {fate}."
    if kept:
        return f"{name} is an outlier: {_pair(wild, fit)}. {fate}."
    expected = quantity(float(fit.curve.mean(np.array([wild.x]))[0]), fit.units[1], 5)
    return f"{name} is an outlier: {_pair(wild, fit)}, where the curve has {expected}. {fate}."


def _suspect(name: str, suspect: Measurement, fit: Calibration) -> str:
    return (
        f"{name} is a possible outlier: {_pair(suspect, fit)} may be a mistake or a real feature "
        "of the curve. The band covers both cases."
    )


def _pair(measurement: Measurement, fit: Calibration) -> str:
    x_unit, y_unit = fit.units
    return f"{quantity(measurement.y, y_unit, 10)} at {quantity(measurement.x, x_unit, 10)}"


def _effect(effect: Effect, units: Units, shape_is_known: bool) -> str:
    in_input = quantity(effect.change_in_input, units[0], 2)
    usual, most = (quantity(v, units[1], 2) for v in (effect.change, effect.largest_change))
    size = f"{usual} on average ({in_input} of input) and {most} at most"
    if effect.name == DIRECTION:
        doubt = "" if effect.matters else ", but this may be only noise"
        return f"Hysteresis: rising and falling readings differ by {size}{doubt}."
    if effect.name == TIME:
        return f"Drift: from the first measurement to the last, readings moved by {size}."
    between = f"between {quantity(effect.span[0])} and {quantity(effect.span[1], effect.unit)}"
    few = f" It was measured at only {effect.levels} levels, so the band is wide between them."
    few *= 1 < effect.levels < _ENOUGH_LEVELS and not shape_is_known
    if effect.matters:
        return f"{effect.name} matters: {between} it moves the reading by {size}.{few}"
    return f"{effect.name} has no clear effect {between}."


def forecast(found: Forecast, batch: int) -> str:
    if found.overdue:
        return "This is taking longer than forecast: the goal is close to the noise level."
    if found.set_points and found.seconds:
        stops = counted(found.set_points, "more set point")
        return f"Expect about {stops}, or {duration(found.seconds)}."
    likely, fewest, most = (
        None if n is None else batch * max(math.ceil(n / batch), 1) for n in found[:3]
    )
    if likely is None:
        return ""
    spread = f" ({fewest} to {most})" if most else ", and possibly many more"
    spread = "" if fewest == most else spread
    return f"Expect about {counted(likely, 'more measurement')}{spread}."
