"""Figures. They are built without pyplot, so no window opens and no global state changes."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array, Span
from fewpoint.errors import InputError, needs_extra
from fewpoint.files.results.records import Record
from fewpoint.files.writing import PathLike, protect, write_file
from fewpoint.fit.dataset import Dataset
from fewpoint.models.variable import Variable
from fewpoint.words import DIRECTION, TIME, heading, printable, quantity

# How Matplotlib's PDF files begin, and what its PNG and SVG files say near their start.
_EARLIER_PLOT = re.compile(
    rb"\A%PDF-1.4\n%\xac\xdc \xab\xba|\A(?:\x89PNG|<\?xml).*Matplotlib", re.S
)
with needs_extra("plot"):
    from matplotlib.axes import Axes
    from matplotlib.colors import LinearSegmentedColormap
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import TightLayoutEngine
    from matplotlib.patches import Rectangle
    from matplotlib.text import Text
    from matplotlib.ticker import MaxNLocator

    from fewpoint.report import fonts

CURVE, POINTS, WARNING = "#1f6fb2", "#222222", "#c8401e"
_MOST_POINTS = 3000
_CLIPPED = -2
# By the sign of the direction, or for a reading at a rail: a name, a marker and a colour.
_KINDS = {
    0: ("", "o", POINTS),
    1: ("rising", "^", POINTS),
    -1: ("falling", "v", "#d9820b"),
    _CLIPPED: ("clipped", "s", "#999999"),
}
_LEVELS = LinearSegmentedColormap.from_list("levels", [CURVE, "#2a9d6f", "#d9820b"])
_SHADES = LinearSegmentedColormap.from_list("shades", ["#f7fbff", "#4a94cc"])


class Band(NamedTuple):
    grid: Array
    mean: Array
    half: Array
    held: tuple[str, ...] = ()  # conditions at whose stated values the band is drawn


def calibration_figure(record: Record) -> Figure:
    """The curve, the residuals inside the band and, for a run, the way to its goal.

    With conditions, there are also residuals against each, and a map of the band.
    """
    fit, panels = record.calibration, [draw_curve, draw_residuals]
    if further := [c for c in fit.curve.model.conditions if c.name not in (DIRECTION, TIME)]:
        panels = [
            partial(_curves_at_levels, condition=further[0]),
            *(partial(_residuals_against, axis=axis) for axis in (fit.input, *further)),
            partial(_map, condition=further[0]),
        ]
    panels += [draw_history] * (len(record.history) > 1)
    columns = 2 if len(panels) in (2, 4) else 3
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4.2 * columns, 3.3 * rows))
    for place, draw in enumerate(panels, start=1):
        draw(figure.add_subplot(rows, columns, place), record)
    return figure


def band_figure(record: Record, band: Band, as_correction: bool) -> Figure:
    """The curve and residuals in a band of the caller's."""
    figure = Figure(figsize=(9, 2.6))
    curve, residuals = figure.subplots(1, 2)
    _curve(curve, record, band, as_correction)
    _residuals(residuals, record, band)
    return figure


def panel(draw: Callable[[Axes, Record], None], record: Record, size: Span) -> Figure:
    """A figure of one plot. Its size is in inches."""
    figure = Figure(figsize=size)
    draw(figure.subplots(), record)
    return figure


def draw_curve(axes: Axes, record: Record) -> None:
    _curve(axes, record, _band(record), as_correction=False)


def draw_residuals(axes: Axes, record: Record) -> None:
    _residuals(axes, record, _band(record))


def _band(record: Record) -> Band:
    grid = record.calibration.input.grid(400)
    return Band(
        grid, record.calibration.curve.mean(grid), record.calibration.interval(grid).width / 2
    )


def _curve(axes: Axes, record: Record, band: Band, as_correction: bool) -> None:
    def shown(x: Array, y: Array) -> Array:
        return x - y if as_correction else y

    def height(data: Dataset) -> Array:
        if not band.held and not record.calibration.curve.periods.reading:
            return shown(data.x, data.y)
        moved = np.interp(data.x, band.grid, band.mean) + _residual(record, data, band.held)
        return shown(data.x, moved)

    mean, half = shown(band.grid, band.mean), band.half
    axes.fill_between(band.grid, mean - half, mean + half, color=CURVE, alpha=0.2, linewidth=0)
    _points(axes, record, height, named=False, axis=record.calibration.input)
    axes.plot(band.grid, mean, color=CURVE)
    name = "correction" if as_correction else record.names[1]
    name += ", unwrapped" if record.calibration.curve.periods.reading else ""
    _frame(axes, record, "Curve", axis_label(name, record.units[1], "reading"))


def _residual(record: Record, data: Dataset, held: tuple[str, ...]) -> Array:
    """From the curve at each row's own value of the conditions that are held."""
    own = {name: values for name, values in data.conditions.items() if name in held}
    return record.calibration.residuals(data.x, data.y, own)


def _residuals(axes: Axes, record: Record, band: Band) -> None:
    residual = partial(_residual, record, held=band.held)
    _around_zero(axes, band.grid, band.half, "95% band")
    usual = np.median(band.half) if record.calibration.suspects else np.inf
    _residual_points(axes, record, residual, record.calibration.input, (usual, band.half.max()))


def _around_zero(axes: Axes, grid: Array, half: Array, label: str, alpha: float = 0.2) -> None:
    axes.fill_between(grid, -half, half, color=CURVE, alpha=alpha, linewidth=0, label=label)


def _residual_points(
    axes: Axes, record: Record, residual: Callable[[Dataset], Array], axis: Variable, halves: Span
) -> None:
    """`halves` are the band's usual half-width among the rows, and its widest."""
    fit, data, checks = record.calibration, record.data, record.checks
    axes.axhline(0, color=CURVE, linewidth=0.8)
    _points(axes, record, residual, named=True, axis=axis)
    if len(checks) and (axis is fit.input or axis.name in checks.conditions):
        axes.plot(_along(record, checks, axis), residual(checks), "+", color=CURVE, label="check")
    if len(data) and (suspects := list(fit.suspects[:_MOST_POINTS])):
        at, heights = _along(record, data, axis)[suspects], residual(data)[suspects]
        axes.plot(at, heights, "o", color=WARNING, fillstyle="none", ms=8, label="possible outlier")
    drawn = np.abs(np.concatenate([line.get_ydata() for line in axes.lines])).max()
    reach, title = max(halves[1], drawn), "Residuals"
    if len(data) and reach > 2 * (usual := max(3 * halves[0], drawn)):
        # The band flares at a suspect and between levels, and all of it would flatten the rows.
        reach, title = usual, "Residuals (band cut off)"
        axes.set_ylim(-1.5 * reach, 2.2 * reach)
        for band in axes.collections:
            corner, across = (0, -1.2 * reach), axes.get_yaxis_transform()
            band.set_clip_path(Rectangle(corner, 1, 2.4 * reach, transform=across))
    if len(data) and (wild := list(fit.wild[:_MOST_POINTS])):
        _outliers(
            axes, record, _along(record, data, axis)[wild], residual(data)[wild], axis, 1.3 * reach
        )
    _legend(axes)
    _frame(axes, record, title, axis_label("measured − curve", record.units[1], "residual"), axis)


def _outliers(
    axes: Axes, record: Record, at: Array, residual: Array, axis: Variable, edge: float
) -> None:
    """Unless the curve was fitted to them, they go at the edge, or they would flatten all else."""
    if record.calibration.diagnostics.wild_kept:
        axes.plot(at, residual, "x", color=WARNING, label="outlier, but fitted")
        return
    shown = np.clip(at, *axis.span)
    for rows, marker, label in [
        (at == shown, "x", "outlier, not to scale"),
        (at < shown, "<", "outlier, below the range"),
        (at > shown, ">", "outlier, above the range"),
    ]:
        if rows.any():
            axes.plot(
                shown[rows], np.copysign(edge, residual[rows]), marker, color=WARNING, label=label
            )


def _along(record: Record, data: Dataset, axis: Variable) -> Array:
    return data.x if axis is record.calibration.input else data.conditions[axis.name]


def _thinning(rows: int) -> tuple[int, float]:
    """One row in how many is drawn, and the size of its marker."""
    return rows // _MOST_POINTS + 1, 3.5 if rows < 200 else 1.2


def _points(
    axes: Axes, record: Record, height: Callable[[Dataset], Array], named: bool, axis: Variable
) -> None:
    """The measurements that the curve was fitted to, thinned if they are many."""
    if not len(data := record.fitted):
        return
    every, size = _thinning(len(data))
    approach, heights = np.sign(data.conditions.get(DIRECTION, 0 * data.x)), height(data)
    rails = record.calibration.curve.rails
    kinds = np.where((data.y <= rails[0]) | (data.y >= rails[1]), _CLIPPED, approach)
    for kind in np.unique(kinds)[::-1]:
        (name, marker, colour), rows = _KINDS[kind], _some(np.flatnonzero(kinds == kind), every)
        x, y = _along(record, data, axis)[rows], heights[rows]
        if every > 1:
            name = f"{name}, 1 row in {every}".removeprefix(", ")
        axes.plot(x, y, marker, color=colour, markersize=size, label=name * named)


def _some(rows: Array, every: int) -> Array:
    """Not at even steps, which on a grid could pick the same few levels every time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[::every])


def _curves_at_levels(axes: Axes, record: Record, condition: Variable) -> None:
    fit, data, levels = record.calibration, record.fitted, condition.grid(3)
    if len(data):
        own = data.conditions[condition.name]
        levels = np.unique(own[np.abs(own - levels[:, None]).argmin(axis=1)])
        every, size = _thinning(len(data))
        rows = _some(np.arange(len(data)), every)
        colours = _LEVELS((condition.normalise(own[rows]) + 1) / 2)
        axes.scatter(data.x[rows], data.y[rows], size**2, colours)
    grid, (others, note) = fit.input.grid(400), _others_held(record, condition)
    for level, u in zip(levels, condition.normalise(levels), strict=True):
        mean = fit.predict(grid, {**others, condition.name: level}).mean
        axes.plot(grid, mean, color=_LEVELS((u + 1) / 2), lw=1, label=quantity(level, digits=4))
    title = axis_label(condition.name, condition.unit, "condition")
    axes.legend(title=title, frameon=False, fontsize="small", title_fontsize="small")
    _frame(axes, record, f"Curves{note}", axis_label(record.names[1], record.units[1], "reading"))


def _residuals_against(axes: Axes, record: Record, axis: Variable) -> None:
    """With every condition supplied. The band's width depends on what is not on this axis."""
    fit, grid = record.calibration, axis.grid(80)
    variables = (fit.input, *fit.curve.model.conditions)
    count = max(int(250 ** (1 / (len(variables) - 1))) // 2 * 2 - 1, 3)
    levels = [grid if v is axis else v.grid(2 if v.name == DIRECTION else count) for v in variables]
    x, *others = np.meshgrid(*levels, indexing="ij")
    names = tuple(condition.name for condition in variables[1:])
    half = fit.interval(x, conditions=dict(zip(names, others, strict=True))).width / 2
    usual = np.median(half.reshape(len(half), -1).min(axis=1))  # at the best conditions
    half = np.moveaxis(half, [v is axis for v in variables].index(True), 0).reshape(len(grid), -1)
    _around_zero(axes, grid, half.min(axis=1), "95% band", alpha=0.3)
    _around_zero(axes, grid, half.max(axis=1), "at its widest", alpha=0.12)
    residual = partial(_residual, record, held=names)
    _residual_points(axes, record, residual, axis, (usual, half.max()))
    axes.set_title(f"{axes.get_title()}\nwith conditions supplied")


def _map(axes: Axes, record: Record, condition: Variable) -> None:
    fit, (others, note) = record.calibration, _others_held(record, condition)
    x, level = np.meshgrid(fit.input.grid(80), condition.grid(60))
    half = fit.interval(x, conditions={**others, condition.name: level}).width / 2
    # A band that is nearly even would otherwise be drawn as steep hills.
    steps = MaxNLocator(8).tick_values(min(half.min(), 0.8 * half.max()), half.max())
    shades = axes.contourf(x, level, half, steps, cmap=_SHADES)
    axes.figure.colorbar(shades, ax=axes, label=axis_label("95% band, ±", record.units[1], "band"))
    _points(axes, record, lambda data: data.conditions[condition.name], False, fit.input)
    for line in axes.lines:
        if len(record.data) > 1000:  # or they would hide the map
            line.set(markersize=1, markeredgewidth=0)
        line.set_clip_on(False)  # many lie on the frame
    label = axis_label(condition.name, condition.unit, "condition")
    _frame(axes, record, f"Uncertainty, conditions supplied{note}", label)


def _others_held(record: Record, shown: Variable) -> tuple[dict[str, float], str]:
    """A value for each condition that a plot has no axis for, and a line that says so."""
    others = [c for c in record.calibration.curve.model.conditions if c.name != shown.name]
    held = {c.name: 1.0 if c.name == DIRECTION else float(np.mean(c.span)) for c in others}
    words = ["rising"] if DIRECTION in held else []
    if held.keys() - {DIRECTION}:
        words.append("others at mid-range")
    return held, f"\n({', '.join(words)})" if words else ""


def _legend(axes: Axes) -> None:
    labels = axes.get_legend_handles_labels()[1]
    columns = 3 if len("".join(labels[:3])) <= 30 else 2  # or it is wider than the plot
    axes.margins(y=0.2 + 0.1 * -(-len(labels) // columns))
    spacing = {"columnspacing": 0.8, "handlelength": 1.2, "handletextpad": 0.4, "borderpad": 0}
    axes.legend(loc="upper center", ncols=columns, frameon=False, fontsize="small", **spacing)


def draw_history(axes: Axes, record: Record) -> None:
    counts = [step.measurements for step in record.history]
    axes.plot(
        counts, [step.precision for step in record.history], "o-", color=CURVE, label="reached"
    )
    goal = axis_label(f"goal, {record.goal}", "", "goal")
    axes.plot(counts, [step.goal for step in record.history], "--", color=WARNING, label=goal)
    axes.update_datalim([(counts[0], 0)], updatex=False)  # so that the margin above is in scale
    axes.set(title="Progress", xlabel="measurements", ylabel="precision", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)
    axes.legend(frameon=False)


def comparison_figure(counts: Sequence[int], active: Array, even: Array, unit: str) -> Figure:
    figure = Figure(figsize=(5.5, 3.6))
    axes = figure.subplots()
    axes.plot(counts, even, "s--", color=POINTS, label="evenly spaced")
    axes.plot(counts, active, "o-", color=CURVE, label="active")
    error = axis_label("worst error", unit, "error")
    axes.set(xlabel="measurements", ylabel=error, xticks=counts, ylim=(0, None))
    axes.legend(frameon=False)
    return figure


def to_bytes(figure: Figure, kind: str) -> bytes:
    for text in figure.findobj(Text):
        if (font := fonts.font_for(text.get_text())) != fonts.OWN:
            text.get_fontproperties().set_file(font)
    # A figure with a layout engine of its own is drawn twice.
    TightLayoutEngine().execute(figure)
    image = BytesIO()
    figure.savefig(image, format=kind, dpi=110)
    return image.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    if (kind := Path(path).suffix.lower()[1:]) not in ("png", "svg", "pdf"):
        raise InputError(f"A plot cannot be written as {path}. End the name in .png, .svg or .pdf.")
    protect(path, _EARLIER_PLOT.search, 1024)
    write_file(path, to_bytes(figure, kind))


def _frame(
    axes: Axes, record: Record, title: str, y_label: str, axis: Variable | None = None
) -> None:
    axis = axis or record.calibration.input
    role = "input" if axis is record.calibration.input else "condition"
    axes.set(title=title, xlabel=axis_label(axis.name, axis.unit, role), ylabel=y_label)
    if axis.shift:
        axes.set_xscale("symlog", linthresh=2 * axis.shift, linscale=0.4)
    elif axis.log:
        axes.set_xscale("log")


def axis_label(name: str, unit: str, role: str) -> str:
    """The role stands in for a name that no installed font can write."""
    text = next(filter(fonts.font_for, [heading(name, unit), heading(role, unit)]), role)
    # A dollar sign would start matplotlib's mathematics, and a control code would break SVG.
    return fill(printable(text), 28, max_lines=2, placeholder="…").replace("$", r"\$")
