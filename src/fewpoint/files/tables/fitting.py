"""Fit or check the chosen columns of a table. Taking only their data loads no SciPy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.tables.grid import Indices
from fewpoint.files.tables.selection import Selection
from fewpoint.fit.dataset import Dataset

if TYPE_CHECKING:
    from fewpoint.calibration.calibration import Calibration
    from fewpoint.files.results.records import Record
    from fewpoint.fit.check import Check

_STDS = ("y_std", "x_std")


def conditions_in(chosen: Selection) -> dict[str, Array]:
    return {role: column.values for role, column in chosen.others.items() if role not in _STDS}


def data_in(chosen: Selection) -> Dataset:
    """Columns picked as y_std and x_std are uncertainties; any other role is a condition."""
    y_std, x_std = (
        chosen.columns[role].values if role in chosen.columns else None for role in _STDS
    )
    data = Dataset.checked(chosen.x.values, chosen.y.values, y_std, x_std, conditions_in(chosen))
    return replace(data, x_digit=chosen.last_digit("x"), y_digit=chosen.last_digit("y"))


def as_asked(chosen: Selection, x_unit: str | None, y_unit: str | None) -> Selection:
    """In the units that a user asks for. Its `conversions` say what was done."""
    return chosen.in_units((x_unit or "", y_unit or ""), "they are asked for")


def fit_table(
    chosen: Selection,
    source: str,
    x_unit: str | None,
    y_unit: str | None,
    keep: Sequence[int] = (),
    exclude: Sequence[int] = (),
    **options: Any,
) -> "Record":
    """Columns are converted to any units that are given. `options` are those of `calibrate`.

    `keep` and `exclude` hold line numbers.
    """
    from fewpoint.fit.calibrate import Fit, Specification

    chosen = as_asked(chosen, x_unit, y_unit)
    data, units = data_in(chosen), (x_unit or chosen.x.unit, y_unit or chosen.y.unit)
    if absent := np.setdiff1d([*keep, *exclude], chosen.lines).tolist():
        raise InputError(f"Line {absent[0]} of {source} holds no measurement to keep or exclude.")
    if both := np.intersect1d(keep, exclude).tolist():
        raise InputError(f"Line {both[0]} is both kept and excluded. Choose one.")
    data = replace(data, kept=np.isin(chosen.lines, keep)) if keep else data
    excluded = np.flatnonzero(np.isin(chosen.lines, exclude))
    if "y" in chosen.scales and options.get("resolution") is None:
        options["resolution"] = _hidden_step(chosen)
    wanted = Specification.checked(units=units, conditions=data.conditions, **options)
    fit = Fit(data, wanted, exclude=excluded)
    return record_for(fit.calibration, chosen, data, source).labelled(units=units)


def _hidden_step(chosen: Selection) -> float | None:
    """The last written digit, where a factor such as 5/9 has left the readings without one."""
    from fewpoint.fit.errors.rounding import last_digits

    written = chosen.last_digit("y")
    if np.isnan(written).all() or last_digits(chosen.y.values, None).all():
        return None
    return float(np.nanmin(written))


def record_for(
    calibration: "Calibration", chosen: Selection, data: Dataset, source: str
) -> "Record":
    from fewpoint.files.results.records import LeftOut, Record

    if units := {name: column.unit for name, column in chosen.others.items() if column.unit}:
        effects = (replace(e, unit=units.get(e.name, "")) for e in calibration.effects)
        calibration = calibration.with_diagnostics(effects=tuple(effects))
    return Record(
        calibration.labelled((chosen.x.name, chosen.y.name), chosen.units),
        data=data,
        numbers=chosen.lines.astype(float),
        source=source,
        left_out=tuple(LeftOut(line, reason) for line, reason in chosen.left_out),
    )


def check_table(
    calibration: "Calibration", chosen: Selection, held: dict[str, float] | None = None
) -> list[tuple[float | None, Indices, "Check"]]:
    """One check for each value in the column picked as `by`, or one for the whole table."""
    from fewpoint.fit.check import check

    steady = {name: np.full(len(chosen.lines), value) for name, value in (held or {}).items()}
    conditions = steady | conditions_in(chosen)
    by = conditions.pop("by", None)
    found = []
    for group in [None] if by is None else np.unique(by).tolist():
        rows = np.arange(len(chosen.lines)) if by is None else np.flatnonzero(by == group)
        given = {name: values[rows] for name, values in conditions.items()}
        found.append(
            (group, rows, check(calibration, chosen.x.values[rows], chosen.y.values[rows], given))
        )
    return found
