"""What the page shows of a calibration."""

from typing import Any

from flask import request

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.errors import InputError
from fewpoint.loop.single.rules import State
from fewpoint.report.axes.text import listings
from fewpoint.report.text import summary
from fewpoint.web import charts, values
from fewpoint.web.rows import Rows


def shown(
    fitted: values.Fitted | None,
    rows: Rows | None,
    *,
    state: State | None = None,
    has_axes: bool = False,
    magnitude: float | None = None,
) -> dict[str, Any]:
    """For the templates. Readings in the request are turned into values."""
    has_axes = has_axes or isinstance(fitted, AxesCalibration)
    found: dict[str, Any] = {
        "fitted": fitted,
        "rows": rows,
        "has_axes": has_axes,
        "use_options": values.options_for(has_axes),
    }
    if fitted is None:
        return found
    if isinstance(fitted, AxesCalibration):
        plots = charts.axes_charts(fitted, rows, magnitude)
        found |= {"listings": listings(fitted), "plots": plots}
    elif rows is not None:
        found |= {"summary": summary(fitted), "plots": charts.charts_of(fitted, rows, state)}
    found["use_at"] = list(values.condition_fields(fitted).values())
    try:
        found["values"] = values.typed_values(fitted, request.form)
    except InputError as problem:
        found["use_problem"] = problem
    return found
