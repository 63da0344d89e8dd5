"""Readings and inputs that wrap around, as angles do."""

from dataclasses import replace

import numpy as np

from fewpoint.calibration.periods import Period, Periods
from fewpoint.checks import Array, Span
from fewpoint.fit.dataset import Dataset

_WIDEST_GAP = 0.2  # of a turn, up to which the inputs count as going all the way round
_SAME_TURN = 0.05


def unwrapped(
    data: Dataset, reading: float | None, input: float | None
) -> tuple[Dataset, Periods, Span | None]:
    """The rows as one unbroken curve; what wraps; and the range, if it is a whole turn.

    Where the reading turns once as the input goes through the same period, the input wraps too.
    """
    x, y, span = data.x, data.y, None
    if not (reading or input):
        return data, Periods(), None
    if reading and not input and 1 - _WIDEST_GAP <= np.ptp(x) / reading <= 1 + _SAME_TURN:
        slope = np.polyfit(x, _continued(x, y, reading), 1)[0]
        input = reading if abs(abs(slope) - 1) < _SAME_TURN else None
    of_input = Period.of(x, input) if input else None
    if of_input:
        turn = np.sort(of_input.wrap(x))
        gaps = np.diff(turn, append=turn[0] + of_input.length)
        whole = gaps.max() <= _WIDEST_GAP * of_input.length
        start = of_input.start if whole else turn[(gaps.argmax() + 1) % len(turn)]
        span = (start, start + of_input.length) if whole else None
        x = np.where(
            (start <= x) & (x <= start + of_input.length), x, Period(of_input.length, start).wrap(x)
        )
    y = _continued(x, y, reading) if reading else y
    return (
        replace(data, x=x, y=y),
        Periods(Period.of(data.y, reading) if reading else None, of_input),
        span,
    )


def _continued(x: Array, y: Array, period: float) -> Array:
    """Each reading in the turn nearest the trend of its neighbours, so one wild row shifts none."""
    order = np.argsort(x, kind="stable")
    steps, moves = Period(period, -period / 2).wrap(np.diff(y[order])), np.diff(x[order])
    slope = np.median(steps[moves > 0] / moves[moves > 0]) if moves.any() else 0
    off = y[order] - slope * x[order]
    phases = np.convolve(np.exp(2j * np.pi * off / period), np.ones(min(5, len(x))), "same")
    trend = np.empty(len(x))
    trend[order] = slope * x[order] + np.unwrap(np.angle(phases)) * period / (2 * np.pi)
    turns = np.round((trend - y) / period)
    return y + period * (turns - turns[order[0]])


def seems_to_wrap(x: Array, y: Array) -> float | None:
    """The size of a jump against the trend that spans nearly all readings, if there is one."""
    if len(x) < 5 or len(x) > 100_000:
        return None
    order = np.argsort(x, kind="stable")
    steps, span = y[order[1:]] - y[order[:-1]], y.max() - y.min()
    if not (jumps := np.abs(steps) > 0.7 * span).any():
        return None
    jump, rest, moves = np.abs(steps).argmax(), steps[~jumps].sum(), np.diff(x[order])
    if abs(steps[jumps].sum()) < 0.7 * span or rest * steps[jump] > -0.5 * span**2:
        return None
    return float(abs(steps[jump] - rest / (moves[~jumps].sum() or 1) * moves[jump]))
