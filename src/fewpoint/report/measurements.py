"""What was measured, point by point. No fit smooths these figures or takes a reading from them."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fewpoint.checks import Array
from fewpoint.files.results.records import LeftOut
from fewpoint.fit.errors.repeats import repeat_groups
from fewpoint.report.budget import Uncertainty, errors_of, nominal_at, uncertainty_at
from fewpoint.report.request import Request
from fewpoint.words import DIRECTION, TIME

PASS, UNDECIDED, FAIL = "pass", "undecided", "fail"
BY_SEVERITY = np.array(["", PASS, UNDECIDED, FAIL])  # "" is not judged
_FEWEST_REPEATS = 2
_CONTRADICTION = 5  # times the range of the repeats, or the reading's step


@dataclass(frozen=True, eq=False)
class Readings:
    """Those that count, one value for each."""

    x: Array
    y: Array
    conditions: dict[str, Array]  # NaN where not known
    outlier: Array
    unexplained: Array  # excluded from the fit without a reason
    set_aside: list[LeftOut]


@dataclass(frozen=True, eq=False)
class Points(Uncertainty):
    """The readings at each set point, direction and conditions. NaN is what was not measured.

    `error` and all after it are in the request's `error_unit`, and the rest in their own.
    """

    reference: Array
    conditions: dict[str, Array]
    count: Array
    reading: Array
    error: Array
    largest_error: Array
    expanded_of_error: Array
    tolerance: Array
    repeatability: Array  # the range of the repeats
    hysteresis: Array  # falling less rising
    decision: Array


def severity(error: Array, guard: Array, limit: Array) -> Array:
    """Guarded acceptance and rejection, as an index to BY_SEVERITY."""
    size = np.abs(error)
    return np.select([np.isnan(limit), size + guard <= limit, size - guard > limit], [0, 1, 3], 2)


def against_tolerance(request: Request, x: Array, error: Array) -> tuple[Array, Array, Array]:
    """The error and the tolerance in `error_unit`, and what one unit of reading is in that."""
    reading, slope = nominal_at(request, x)
    slope, limit = np.where(slope == 0, 1e-100, slope), np.nan * x
    if request.judged and request.tolerance:
        limit = request.tolerance(x, reading, np.abs(slope))
    if not request.errors_of_input:
        return error, limit, np.ones(len(x))
    # The chord to where the nominal curve gives this reading, since a tangent would hide a bend.
    chord = nominal_at(request, x + error / slope / 2)[1]
    chord = np.where(chord * slope > 0, chord, slope)
    return error / chord, limit / np.abs(slope), 1 / np.abs(slope)


def _groups(x: Array, conditions: list[Array], request: Request) -> Array:
    """A number from 0 for each reading, which rises with the input and is shared by repeats."""
    variable = request.record.calibration.input
    with np.errstate(all="ignore"):
        groups = repeat_groups(np.nan_to_num(variable.normalise(x), nan=-9)).astype(np.int64)
    for values in conditions:
        known = values[np.isfinite(values)]
        level = np.nan_to_num((known.max() - values) / (np.ptp(known) or 1), nan=2)
        inner = repeat_groups(level).astype(np.int64)
        groups = np.unique(groups * (inner.max() + 1) + inner, return_inverse=True)[1]
    return groups


@lru_cache(maxsize=2)
def readings(request: Request) -> Readings:
    """Only a person's reason, or repeats that contradict it, set a reading aside."""
    record, found = request.record, request.record.calibration.diagnostics
    data, checks, reason = record.data, record.checks, request.details.exclusion_reason
    check_outliers = [point for point in record.left_out if point.far_check]
    aside = [point for point in record.left_out if not point.far_check]
    if not len(data):
        aside += [LeftOut(row + 1, reason or "no reason given") for row in found.excluded]
        return Readings(data.x, data.y, {}, data.marked(()), data.marked(()), aside)
    x = np.concatenate([data.x, checks.x, np.array([p.x for p in check_outliers], float)])
    y = np.concatenate([data.y, checks.y, np.array([p.y for p in check_outliers], float)])
    numbers = np.concatenate([record.numbers, 0 * checks.x, [p.number for p in check_outliers]])
    conditions = {
        name: np.concatenate(
            [values, checks.conditions.get(name, np.nan * checks.x), [np.nan] * len(check_outliers)]
        )
        for name, values in data.conditions.items()
        if name != TIME
    }
    rows = np.arange(len(x))
    outlier = np.isin(rows, found.wild) | (rows >= len(x) - len(check_outliers))
    excluded = np.isin(rows, found.excluded)
    reasons = dict.fromkeys(found.excluded, reason) if reason else {}
    groups = _groups(x, list(conditions.values()), request)
    fit = record.calibration
    for row in np.flatnonzero(outlier & ~excluded):
        repeats = np.flatnonzero((groups == groups[row]) & ~outlier & ~excluded)
        if len(repeats) >= _FEWEST_REPEATS:
            own, *others = fit.residuals(x[[row, *repeats]], y[[row, *repeats]])
            step = request.resolution or fit.errors.rounding(x[[row]])[0] * 12**0.5
            if np.abs(own - np.array(others)).min() > _CONTRADICTION * max(np.ptp(others), step):
                reasons[int(row)] = f"contradicted by {len(repeats)} repeats at that input"
    aside += [LeftOut(int(numbers[i]), why, float(x[i]), float(y[i])) for i, why in reasons.items()]
    outlier |= np.isin(rows, found.suspects)
    kept = ~np.isin(rows, list(reasons))
    return Readings(
        x[kept],
        y[kept],
        {name: values[kept] for name, values in conditions.items()},
        outlier[kept],
        excluded[kept],
        sorted(aside, key=lambda point: point.number),
    )


@lru_cache(maxsize=2)
def measured_points(request: Request) -> Points:
    taken, fit = readings(request), request.record.calibration
    if not len(taken.x):
        none = dict.fromkeys(Points.__dataclass_fields__, np.zeros(0))
        return Points(**none | {"budget": {}, "conditions": {}})  # type: ignore[arg-type]
    groups = _groups(taken.x, list(taken.conditions.values()), request)
    order, count = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = np.cumsum(count) - count

    def each(combine: np.ufunc, values: Array) -> Array:
        return combine.reduceat(values[order], starts)

    def mean(values: Array) -> Array:
        first = values[order][starts]  # so that equal values keep their every digit
        return first + each(np.add, values - first[groups]) / count

    x, conditions = mean(taken.x), {name: mean(v) for name, v in taken.conditions.items()}
    given = {
        name: np.nan_to_num(values, nan=np.nanmean(values))
        for name, values in fit.fitted_among(conditions).items()
    }
    # An outlier may lie at an input where the fit says nothing.
    found = uncertainty_at(request, np.clip(x, *fit.range), given, of_curve=False)
    error, limit, scale = against_tolerance(request, taken.x, errors_of(request, taken.x, taken.y))
    guard = found.expanded[groups] * scale
    varying = error if request.has_errors else fit.residuals(taken.x, taken.y)
    highest, lowest = each(np.maximum, varying), each(np.minimum, varying)
    return Points(
        **vars(found),
        reference=x,
        conditions=conditions,
        count=count,
        reading=mean(taken.y),
        error=mean(error),
        largest_error=np.where(highest > -lowest, highest, lowest) + 0 * mean(error),
        expanded_of_error=mean(guard),
        tolerance=each(np.fmin, limit),
        repeatability=np.where(count > 1, highest - lowest, np.nan),
        hysteresis=_hysteresis(request, x, conditions, mean(varying)),
        decision=BY_SEVERITY[each(np.maximum, severity(error, guard, limit))],
    )


def _hysteresis(request: Request, x: Array, conditions: dict[str, Array], error: Array) -> Array:
    """On the falling point of each pair."""
    if (way := conditions.get(DIRECTION)) is None:
        return np.nan * x
    pairs = _groups(x, [v for name, v in conditions.items() if name != DIRECTION], request)
    rising = np.full(pairs.max() + 1, np.nan)
    rising[pairs[way > 0]] = error[way > 0]
    return np.where(way < 0, error - rising[pairs], np.nan)
