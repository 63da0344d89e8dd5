"""A fleet's results as one page: yield, spread, the worst units, and drift."""

import csv
import io
import re
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import kendalltau, theilslopes

from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array
from fewpoint.errors import InputError, needs_extra
from fewpoint.files.results import load_record
from fewpoint.files.writing import PathLike, protect, write_file
from fewpoint.loop.single.goals import Z95, Goal, parse_goal
from fewpoint.words import heading, quantity

_MARK = b"<!doctype html><!-- A lot, by Fewpoint. -->"
_WORST, _MOST_DRAWN, _FEWEST_FOR_DRIFT, _MOST_FOR_SLOPE = 10, 6, 8, 1000
_FALSE_DRIFT = 0.01  # the chance that a steady lot is said to drift in anything


class _Unit(NamedTuple):
    name: str
    status: str
    note: str
    uncertainty: float = np.nan  # its largest: over the goal's, if there is a goal
    figures: dict[str, float] | None = None


class _Characteristic(NamedTuple):
    name: str
    places: Array  # in the order of production
    values: Array
    drift: float | None  # from the first unit to the last, where it is evident


def report_lot(folder: PathLike, path: PathLike, goal: float | str | None = None) -> None:
    """Write one HTML page about a lot. Units count as produced in the order of their names.

    Args:
        folder: The output of `fit_fleet`.
        path: The page.
        goal: As for `Session`. A unit passes if it is not odd, and its calibration states a std
            or a 95% band within this over the whole range.

    Example:
        >>> rows = [f"A{n},{x},{2 * x + (n + x) % 3 / 99}" for n in range(3) for x in range(6)]
        >>> with open("lot.csv", "w") as file:
        ...     print("unit,x,y", *rows, sep="\\n", file=file)
        >>> lot = fit_fleet("lot.csv", "lot", "poly:1", workers=1)
        >>> report_lot("lot", "lot.html", goal="±0.1")
    """
    with needs_extra("report"):
        from jinja2 import Environment

    protect(path, lambda start: start.startswith(_MARK))
    units = _units(Path(folder), goal)
    figures, fitted = _over_the_lot(units), [unit for unit in units if unit.figures]
    fitted.sort(key=lambda unit: (unit.status == "ok", -unit.uncertainty))
    passed = sum(unit.status == "ok" and (goal is None or unit.uncertainty <= 1) for unit in units)
    template = (files(__package__) / "lot.html").read_text(encoding="utf-8")
    page = (
        Environment(autoescape=True)
        .from_string(template)
        .render(
            name=Path(folder).resolve().name,
            goal=goal and str(goal).replace("+-", "±"),
            total=len(units),
            passed=passed,
            odd=sum(unit.status == "odd" for unit in units),
            failed=[unit for unit in units if unit.status == "failed"],
            worst=fitted[:_WORST],
            figures=figures,
            picture=_picture(figures[:_MOST_DRAWN]) if figures else "",
            quantity=quantity,
            most=_WORST,
            coefficients=(Path(folder) / "coefficients.csv").exists(),
        )
    )
    write_file(path, _MARK, page.encode(errors="replace"))


def _units(folder: Path, goal: float | str | None) -> list[_Unit]:
    if not (folder / "summary.csv").is_file():
        raise InputError(f"{folder} holds no finished lot. Make one with `fewpoint fleet`.")
    with open(folder / "summary.csv", encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: _in_counting_order(row["unit"]))
    coefficients, units, first = _coefficients(folder), [], None
    for row in rows:
        unit = _Unit(row["unit"], row["status"], row["note"])
        if row["calibration"]:
            fit = load_record(folder / row["calibration"]).calibration
            first = first or fit
            wanted = None if goal is None else parse_goal(goal, fit.range, *fit.units)
            own = fit.parameters if fit.is_classical else coefficients.get(unit.name, {})
            unit = unit._replace(
                uncertainty=_largest_uncertainty(fit, wanted),
                figures=_characteristics(fit, first) | own,
            )
        units.append(unit)
    return units


def _in_counting_order(name: str) -> list[Any]:
    """A9 comes before A10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]{1,99})", name))]


def _coefficients(folder: Path) -> dict[str, dict[str, float]]:
    if not (path := folder / "coefficients.csv").is_file():
        return {}
    with open(path, encoding="utf-8-sig", newline="") as file:
        return {
            row["unit"]: {name: float(v) for name, v in row.items() if re.fullmatch(r"c\d+", name)}
            for row in csv.DictReader(file)
        }


def _largest_uncertainty(fit: Calibration, goal: Goal | None) -> float:
    """With every condition known, at its middle and its ends."""
    x = fit.input.grid(41)
    conditions = fit.curve.model.conditions
    std = np.max(
        [
            fit.predict(x, {c.name: c.grid(3)[i] for c in conditions}).std
            for i in range(3 if conditions else 1)
        ],
        axis=0,
    )
    if goal is None:
        return float(std.max())
    band = fit.coverage_factor()[0] / Z95 if goal.kind == "tolerance" else 1
    return float((band * std / goal.allowed_std(fit, x)).max())


def _characteristics(fit: Calibration, first: Calibration) -> dict[str, float]:
    """What any model has, at the same inputs for every unit."""
    (low, high), (x_unit, y_unit) = fit.curve.mean(np.array(first.range)), first.units
    return {
        heading(f"reading at {quantity(first.range[0], x_unit)}", y_unit): low,
        heading("span", y_unit): high - low,
        heading("residual std", y_unit): fit.residual_std,
    }


def _over_the_lot(units: list[_Unit]) -> list[_Characteristic]:
    typical = {
        place: u.figures for place, u in enumerate(units, 1) if u.figures and u.status == "ok"
    }
    names, found = dict.fromkeys(name for own in typical.values() for name in own), []
    for name in names:
        places, values = np.transpose([(p, own[name]) for p, own in typical.items() if name in own])
        drift = None
        testable = len(values) >= _FEWEST_FOR_DRIFT and np.ptp(values)
        if testable and kendalltau(places, values).pvalue < _FALSE_DRIFT / len(names):
            some = slice(None, None, len(values) // _MOST_FOR_SLOPE + 1)
            drift = float(theilslopes(values[some], places[some]).slope * (len(units) - 1))
        found.append(_Characteristic(name, places, values, drift))
    return found


def _picture(figures: list[_Characteristic]) -> str:
    with needs_extra("report"):
        from matplotlib.figure import Figure

    drawing = Figure((9, 1.6 * len(figures) + 0.4), layout="constrained")
    rows = drawing.subplots(len(figures), 2, sharey="row", width_ratios=(4, 1), squeeze=False)
    for figure, (along, spread) in zip(figures, rows, strict=True):
        along.plot(
            figure.places, figure.values, ".", markersize=5 if len(figure.places) < 500 else 1
        )
        along.set_title(figure.name, loc="left", fontsize=10, parse_math=False)
        spread.hist(figure.values, 20, orientation="horizontal")
    rows[-1][0].set_xlabel("unit, in the order of production")
    rows[-1][1].set_xlabel("units")
    drawing.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return b64encode(picture.getvalue()).decode()
