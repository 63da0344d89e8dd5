"""Active against evenly spaced sampling: the same model, the same counts, the worst error."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev

from fewpoint import checks
from fewpoint.bench.replay import Replay
from fewpoint.bench.runner import Measure, measure_to_end
from fewpoint.bench.simulated import Sensor
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.fit.calibrate import calibrate
from fewpoint.fit.dataset import Dataset
from fewpoint.loop.single.session import Session
from fewpoint.loop.single.timing import Move, Timing
from fewpoint.loop.steps import Recommendation

COUNTS = (13, 19, 28, 40)
BATH = Timing(read=5, input=Move(settle=1200, travel=3600))
_SWEEPS, _READINGS = (11, 21, 41, 81), 5


class Comparison(NamedTuple):
    """Errors are the largest over the range, as a geometric mean over the runs."""

    counts: Sequence[int]
    active: Array
    even: Array


class Race(NamedTuple):
    """Bench time to the same goal."""

    seconds: float
    set_points: int
    sweep_seconds: float
    sweep_set_points: int


def beside_the_sweep(session: Session, sensor: Sensor, seed: int) -> Race:
    """A finished run, and a laboratory that halves its steps until a polynomial meets the goal.

    The laboratory is told when that is so, which a real one is not.
    """
    grid, rng, x = np.linspace(*sensor.range, 401), np.random.default_rng(seed), np.zeros(0)
    means, allowed = x, session.goal.allowed_std(session.calibration, grid)
    for turn, count in enumerate(_SWEEPS):
        fresh = np.linspace(*sensor.range, count)[slice(1, None, 2) if turn else slice(None)]
        fresh = fresh[::-1] if turn % 2 else fresh  # up the range, and then down again
        read = rng.normal(sensor.curve(fresh), sensor.noise_std / _READINGS**0.5)
        x, means = np.append(x, fresh), np.append(means, read)
        fits = (Chebyshev.fit(x, means, degree) for degree in range(1, min(count - 4, 25)))
        if any((np.abs(fit(grid) - sensor.curve(grid)) <= allowed).all() for fit in fits):
            break
    theirs = session.bench.seconds(x.repeat(_READINGS)[:, None])
    return Race(session.seconds(), len(session.state.visits), theirs, len(x))


def race(sensor: Sensor, model: str | None, runs: int) -> Race:
    """In a bath, to a goal of three noise stds. Each figure is a median."""
    found = []
    for seed in range(checks.whole(runs, "runs")):
        session = Session(sensor.range, 3 * sensor.noise_std, model, timing=BATH)
        measure_to_end(session, sensor.rig(seed))
        found.append(beside_the_sweep(session, sensor, seed))
    return Race(*np.quantile(found, 0.5, axis=0, method="lower").tolist())


def compare_on_sensor(sensor: Sensor, model: str | None, rules: str, runs: int) -> Comparison:
    return _compare(sensor.rig, sensor.curve, sensor.range, COUNTS, model, rules, runs)


def compare_on_recording(data: Dataset, model: str | None, rules: str, runs: int) -> Comparison:
    """A fit to every row stands in for the truth. Each run may draw on a random half of them."""
    if not (counts := [count for count in COUNTS if count <= len(data) // 4]):
        raise InputError(f"A comparison needs {4 * COUNTS[0]} rows, but there are {len(data)}.")
    truth = calibrate(data.x, data.y)

    def rig(seed: int) -> Measure:
        withheld = np.random.default_rng(seed).permutation(len(data))[::2]
        return Replay(data.without(tuple(withheld)), truth.range)

    return _compare(rig, truth.curve.mean, truth.range, counts, model, rules, runs)


def _compare(
    rig: Callable[[int], Measure],
    truth: Callable[[Array], Array],
    span: Span,
    counts: Sequence[int],
    model: str | None,
    rules: str,
    runs: int,
) -> Comparison:
    grid = np.linspace(*span, 401)

    def error(session: Session) -> float:
        return np.abs(session.calibration.curve.mean(grid) - truth(grid)).max()

    errors = np.empty((checks.whole(runs, "runs"), 2, len(counts)))
    for seed in range(runs):
        active, measure = Session(span, "max", model, rules=rules), rig(seed)
        for i, count in enumerate(counts):
            while (taken := len(active.measurements)) < count:
                for point in active.recommend(min(count - taken, active.batch) if taken else 10):
                    active.add_measurement(**measure(point))
            even, measure_evenly = Session(span, "max", model), rig(seed)
            for rank, x in enumerate(np.linspace(*span, count), start=1):
                even.add_measurement(**measure_evenly(Recommendation(x, None, rank)))
            errors[seed, :, i] = error(active), error(even)
    return Comparison(counts, *np.exp(np.log(errors).mean(axis=0)))
