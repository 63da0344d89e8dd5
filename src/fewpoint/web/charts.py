"""What each plot holds, as plain data for the browser to draw."""

from typing import Any

import numpy as np

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array
from fewpoint.files.results.records import Record
from fewpoint.fit.axes.check import check_axes
from fewpoint.loop.single.rules import State
from fewpoint.models.variable import Variable
from fewpoint.web.rows import CHECK, DOUBTFUL, FITTED, KEPT, LEFT_OUT, SUSPECT, WILD, Rows
from fewpoint.words import DIRECTION, TIME, heading

Chart = dict[str, Any]
_MOST_POINTS = 1500
_GRID = 120
_STYLES = {FITTED: "fitted", KEPT: "fitted", CHECK: "check", SUSPECT: "suspect", LEFT_OUT: "out"}


def charts_of(record: Record, rows: Rows, state: State | None = None) -> dict[str, Any]:
    """`state` is that of a run, which has a goal to draw."""
    fit, shown = record.calibration, _thinned(rows)
    further = [c for c in fit.curve.model.conditions if c.name in rows.conditions]
    # An input far outside the range has no place on the axis, and no residual worth the name.
    x, y, status = np.clip(rows.x[shown], *_reach(fit.input)), rows.y[shown], rows.status[shown]
    at = {c.name: np.nan_to_num(rows.conditions[c.name][shown]) for c in further}
    off = fit.residuals(x, y, at) if len(shown) else y
    grid = fit.input.grid(_GRID)
    mean = fit.predict(grid, _held(further)).mean
    y_label, note = heading(record.names[1], record.units[1]), _note(further)
    curve = [*_points(x, y, status, mean), _series("line", "curve" + note, grid, mean)]
    charts = [
        _chart("Curve", fit.input, y_label, curve),
        _residuals(fit, fit.input, further, x, off, status),
        *(_residuals(fit, c, further, at[c.name], off, status) for c in further if _is_level(c)),
    ]
    if state:
        charts += [band := _band(record, state), _progress(record, band["y"])]
    return _with_rows(charts, rows, shown)


def axes_charts(
    fit: AxesCalibration, rows: Rows | None = None, magnitude: float | None = None
) -> dict[str, Any]:
    """By row where it is known which rows were fitted, and otherwise by visit."""
    if rows is None or not len(rows.having(FITTED)):
        visits = np.arange(1, len(errors := fit.seen.errors) + 1)
        label = "point" if len(errors) == fit.evidence.visits else "sampled point"
        series = [[_series("fitted", "", visits, column)] for column in errors.T]
        return {"charts": _error_charts(fit, label, series), "rows": [], "of": 0}
    shown = _thinned(rows)
    shown = shown[np.isfinite(rows.y[shown]).all(axis=1)]
    at = {name: values[shown] for name, values in rows.conditions.items()}
    x = rows.x[shown] if rows.x.size else None
    errors = check_axes(fit, x, rows.y[shown], at, magnitude).error
    series = [_points(rows.numbers[shown], e, rows.status[shown], np.zeros(1)) for e in errors.T]
    return _with_rows(_error_charts(fit, rows.noun.lower(), series), rows, shown)


def _error_charts(fit: AxesCalibration, x_label: str, series: list[list[Chart]]) -> list[Chart]:
    names, y_label = fit.input_names if series[1:] else ["length"], heading("error", fit.units[0])
    return [
        {
            "title": f"Error of {name} after correction",
            "x": x_label,
            "y": y_label,
            "series": own,
            "counts": True,
        }
        for name, own in zip(names, series, strict=True)
    ]


def _with_rows(charts: list[Chart], rows: Rows, shown: Array) -> dict[str, Any]:
    """What is said of each point when it is pointed at."""
    told = [
        [row.number, f"{rows.noun} {row.number}: {row.status}"]
        + [f"{name}: {cell}" for name, cell in zip(rows.headings, row.cells, strict=True)]
        for row in rows.at(shown)
    ]
    return {"charts": charts, "rows": told, "of": len(rows)}


def _thinned(rows: Rows) -> Array:
    """A random sample of many, with those in doubt or left out first."""
    order = np.random.default_rng(0).permutation(len(rows))
    marked = rows.having(*DOUBTFUL, LEFT_OUT)[: _MOST_POINTS // 3]
    return np.union1d(marked, order[:_MOST_POINTS])


def _reach(axis: Variable) -> tuple[float, float]:
    low, high = axis.span
    margin = 0.1 * (high - low)
    return (low / 2 if low > 0 else low) if axis.log else low - margin, high + margin


def _is_level(condition: Variable) -> bool:
    return condition.name not in (DIRECTION, TIME)


def _held(conditions: list[Variable]) -> dict[str, Any]:
    return {c.name: 1.0 if c.name == DIRECTION else np.mean(c.span) for c in conditions}


def _note(held: list[Variable]) -> str:
    return "".join(", rising" if c.name == DIRECTION else f", mid {c.name}" for c in held)


def _residuals(
    fit: Calibration, axis: Variable, further: list[Variable], at: Array, off: Array, status: Array
) -> Chart:
    grid, held = axis.grid(_GRID), [v for v in (fit.input, *further) if v is not axis]
    if axis is fit.input:
        half = fit.interval(grid, conditions=_held(further)).width / 2
    else:
        middle = np.full(_GRID, fit.input.grid(3)[1])
        half = fit.interval(middle, conditions=_held(further) | {axis.name: grid}).width / 2
    # The band flares at a suspect, and all of it would flatten the rows.
    sound = np.abs(off[~np.isin(status, (WILD, LEFT_OUT))]).max(initial=0)
    edge = max(sound, min(half.max(), 3 * np.median(half)))
    series = [
        *_points(at, off, status, np.array([-edge, edge])),
        _series("edge", "", grid, -half),
        _series("band", "95% band" + _note(held), grid, half),
    ]
    title = "Residuals" + f" against {axis.name}" * (axis is not fit.input)
    chart = _chart(title, axis, heading("measured − curve", fit.units[1]), series)
    return chart | ({"low": -1.3 * edge, "high": 1.3 * edge} if 0 < edge < np.inf else {})


def _points(x: Array, y: Array, status: Array, frame: Array) -> list[Chart]:
    """Rows that are not fitted stay near the frame, or they would flatten all else."""
    out = np.isin(status, (WILD, LEFT_OUT))
    frame = np.append(frame, y[~out])
    margin = 0.08 * np.ptp(frame)
    placed = np.where(out, np.clip(y, frame.min() - margin, frame.max() + margin), y)
    found = []
    for name in dict.fromkeys(status.tolist()):
        own = np.flatnonzero(status == name)
        label = name + " (at the edge)" * bool((placed != y)[own].any())
        found.append(_series(_STYLES.get(name, "wild"), label, x[own], placed[own], own))
    return found


def _band(record: Record, state: State) -> Chart:
    """In the goal's own terms, and at the worst of any conditions."""
    goal, target = state.goal, state.goal.target(state.calibration)
    reached = state.precision.reshape(-1, len(state.grid)).max(axis=0)
    series = [
        _series("line", "reached", state.grid, reached),
        _series("goal", f"goal, {record.goal}", state.grid[[0, -1]], np.full(2, target)),
    ]
    measure = heading(
        "95% band, ±" if goal.kind == "tolerance" else "standard uncertainty", goal.unit
    )
    # Where the curve is flat, a band in the input's unit has no bound.
    high = float(1.2 * np.clip(reached.max(), target, max(20 * target, 5 * np.median(reached))))
    chart = _chart("Band against goal", record.calibration.input, measure, series)
    return chart | {"low": 0, "high": high if 0 < high < np.inf else None}


def _progress(record: Record, measure: str) -> Chart:
    steps = [(step.measurements, step.precision, step.goal) for step in record.history]
    counts, reached, goal = np.reshape(steps, (-1, 3)).T
    from_the_start = np.r_[0, counts], np.r_[goal[:1], goal]  # so that one step has a line too
    series = [
        _series("steps", "reached", counts, reached),
        _series("goal", "goal", *from_the_start),
    ]
    return {
        "title": "Progress",
        "x": "measurements",
        "y": measure,
        "series": series,
        "low": 0,
        "counts": True,
    }


def _chart(title: str, axis: Variable, y_label: str, series: list[Chart]) -> Chart:
    log = bool(axis.log and not axis.shift)
    x_label = heading(axis.name, axis.unit)
    return {"title": title, "x": x_label, "y": y_label, "log": log, "series": series}


def _series(style: str, label: str, x: Array, y: Array, rows: Array | None = None) -> Chart:
    """`rows` are places in the list of rows that all the plots share."""
    finite = np.isfinite(x) & np.isfinite(y)
    found = {"style": style, "label": label, "x": x[finite].tolist(), "y": y[finite].tolist()}
    return found if rows is None else found | {"rows": rows[finite].tolist()}
