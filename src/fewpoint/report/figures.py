"""A certificate's figures."""

import numpy as np

from fewpoint.fit.history import Drift
from fewpoint.report import plots
from fewpoint.report.budget import results_at
from fewpoint.report.measurements import FAIL, against_tolerance, measured_points
from fewpoint.report.plots import CURVE, POINTS, WARNING, Figure, axis_label  # type: ignore[attr-defined]
from fewpoint.report.request import Meaning, Request
from fewpoint.words import DIRECTION


def figures(request: Request) -> dict[str, bytes]:
    """As SVG, by the names that the sections give them."""
    record = request.record
    at = results_at(request, record.calibration.input.grid(400))
    band = plots.Band(at.input, at.reading, at.expanded, tuple(request.conditions))
    drawn = {"curve": plots.band_figure(record, band, request.meaning is Meaning.INDICATION)}
    if request.has_errors and len(record.data):
        drawn["errors"] = _errors(request)
    if request.drift:
        drawn["drift"] = drift_figure(request.drift, record.names, record.units)
    if len(record.history) > 1:
        drawn["history"] = plots.panel(plots.draw_history, record, (9, 2.1))
    return {name: plots.to_bytes(figure, "svg") for name, figure in drawn.items()}


def _errors(request: Request) -> Figure:
    figure = Figure(figsize=(9, 2.3))
    axes = figure.subplots()
    shown = [("", request, CURVE)]
    if request.as_found:
        shown = [("as found", request.as_found, "#8a8a8a"), ("as left", request, CURVE)]
    for when, each, colour in shown:
        points = measured_points(each)
        way = np.nan_to_num(points.conditions.get(DIRECTION, 0 * points.reference))
        for sign, marker, name in ((0, "o", ""), (1, "^", "rising"), (-1, "v", "falling")):
            if (rows := np.sign(way) == sign).any():
                axes.errorbar(
                    points.reference[rows], points.error[rows], points.expanded_of_error[rows],
                    fmt=marker, color=colour, markersize=4, capsize=2, linewidth=0.8,
                    label=", ".join(filter(None, [when, name])) or "measured",
                )  # fmt: skip
        if (failed := points.decision == FAIL).any():
            x, worst = points.reference[failed], points.largest_error[failed]
            axes.plot(x, worst, "x", color=WARNING, label=f"fails {when}", zorder=3)
    if request.judged:
        limit = against_tolerance(request, x := request.fine_grid, 0 * x)[1]
        axes.plot(x, limit, "--", color=WARNING, label="tolerance")
        axes.plot(x, -limit, "--", color=WARNING)
    axes.axhline(0, color=POINTS, linewidth=0.5)
    axes.set(
        xlabel=axis_label(request.record.names[0], request.record.units[0], "input"),
        ylabel=axis_label("error", request.error_unit, "error"),
    )
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    return figure


def drift_figure(drift: Drift, names: tuple[str, str], units: tuple[str, str]) -> Figure:
    """The change since the first calibration, at the ends and the middle of the range."""
    figure = Figure(figsize=(9, 2.2))
    axes = figure.subplots()
    days = np.array(drift.dates, "datetime64[D]")
    for place, style in zip((0, len(drift.inputs) // 2, -1), ("o-", "s--", "^:"), strict=True):
        axes.plot(days, drift.change[:, place], style, label=f"{drift.inputs[place]:.6g}")
    axes.set(ylabel=axis_label("change", units[1], "change"))
    title = axis_label(names[0], units[0], "input")
    axes.legend(title=title, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure
