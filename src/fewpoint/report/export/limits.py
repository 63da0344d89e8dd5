"""What a device does at the limits of the unbroken curve: turns, rails, and just beyond an end."""

from collections.abc import Callable

import numpy as np

from fewpoint.calibration.periods import Period
from fewpoint.report.export.box import Box
from fewpoint.report.export.target import MARGIN, REACH, Target

_NO_TURN = Period(0, 0)


def limits(target: Target, surface: bool, literal: Callable[[float], str]) -> dict[str, object]:
    """The fields of limits.h and limits.wat, for the plain functions or those with conditions."""
    fit, most = target.fit, float(np.finfo(target.real).max)
    (first, last), ends = fit.range, np.array(fit.range)
    of_reading, of_input = (period or _NO_TURN for period in target.periods)
    margins = MARGIN * fit.errors.scatter(ends) * (not target.exact)
    heights = target.forward.values
    if surface and of_reading.length:
        box = Box(target)
        heights = box.readings(fit.input.grid(65), box.points(100))
    spread = np.ptp(heights) * 1.01 + 2 * margins.max()
    turns = int(np.ceil(spread / of_reading.length)) if of_reading.length else 1
    # The plain functions follow the clipped curve, so only a surface needs its rails.
    low, high = fit.curve.rails if surface else (-most, most)
    noise_margin = 2 * fit.errors.noise.stds.max()
    numbers = {
        "first": first,
        "last": last,
        "first_margin": margins[0],
        "last_margin": margins[1],
        "reach": REACH * (last - first),
        "input_start": of_input.start,
        "input_period": of_input.length,
        "nearest_input": (first + last - of_input.length) / 2,
        # Two inputs this far apart are the two ends of a whole turn, and so the same.
        "seam": 0.999 * of_input.length or most,
        "reading_start": of_reading.start,
        "reading_period": of_reading.length,
        "first_turn": (heights.min() + heights.max() - turns * of_reading.length) / 2,
        "low_rail": low,
        "high_rail": high,
        "low_clear": low + noise_margin,
        "high_clear": high - noise_margin,
        "lowest_reading": low - noise_margin,
        "highest_reading": high + noise_margin,
    }
    fields = {name: literal(float(np.clip(n, -most, most))) for name, n in numbers.items()}
    return {**fields, "turns": turns, "kind": "surface" if surface else "curve"}
