"""Readings, as values with their uncertainty."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint import checks
from fewpoint.calibration.axes import AxesCalibration, Vectors
from fewpoint.calibration.inversion import Inversion
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.results.records import Record
from fewpoint.files.tables.axes import write_vectors
from fewpoint.files.tables.values import write_values
from fewpoint.files.typed import parse_reading, parse_vector
from fewpoint.report.axes.readings import value_table
from fewpoint.report.values import described, not_given
from fewpoint.web import fields, forms
from fewpoint.web.fields import Field
from fewpoint.web.wording import for_page, marking_one_of
from fewpoint.words import DIRECTION, TIME, heading

Fitted = Record | AxesCalibration
_MOST_SHOWN = 200


@dataclass(frozen=True, eq=False)
class Values:
    fitted: Fitted
    readings: Array
    found: Inversion | Vectors
    lines: Array | None  # of the table that held the readings
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def write(self, path: Path) -> None:
        if isinstance(self.found, Inversion):
            write_values(path, self.readings, self.found, self.lines)
        elif isinstance(self.fitted, AxesCalibration):
            lines = np.arange(len(self.readings)) + 1 if self.lines is None else self.lines
            write_vectors(path, self.fitted.input_names, self.found, lines)


def conditions_of(fitted: Fitted) -> list[str]:
    if isinstance(fitted, Record):
        return [effect.name for effect in fitted.calibration.effects if effect.name != TIME]
    return list(fitted.conditions)


def condition_fields(fitted: Fitted, prefix: str = "") -> dict[str, Field]:
    return {
        name: Field(
            f"{prefix}{name}-value",
            f"Value of {name}",
            hint="rising or falling" * (name == DIRECTION),
            called=f"(^|depends on ){re.escape(name)}",
        )
        for name in conditions_of(fitted)
    }


def conditions_in(form: forms.Form, offered: dict[str, Field]) -> dict[str, Any]:
    at = {name: forms.read(form, field, forms.condition) for name, field in offered.items()}
    return {name: value for name, value in at.items() if value is not None}


def missing_conditions(fitted: Fitted, given: Iterable[str]) -> list[str]:
    return list(not_given(conditions_of(fitted), set(given)).values())


def options_for(has_axes: bool) -> tuple[Field, ...]:
    return fields.USE_FOLD[:1] if has_axes else fields.USE_FOLD


def typed_values(fitted: Fitted, form: forms.Form) -> Values | None:
    if not form.get(fields.READINGS.name, "").strip():
        return None
    conditions, more = condition_fields(fitted), options_for(isinstance(fitted, AxesCalibration))
    readings = np.array(forms.read(form, fields.READINGS, lambda text: _readings(fitted, text)))
    with marking_one_of((*more, *conditions.values(), fields.READINGS), form):
        at = conditions_in(form, conditions)
        return values_of(fitted, readings, at, forms.read_all(form, more))


def values_of(
    fitted: Fitted,
    readings: Array,
    at: dict[str, Any],
    options: dict[str, Any],
    lines: Array | None = None,
) -> Values:
    """`options` are those of `invert`, and None where they are not given."""
    options = {"coverage": 0.95} | {n: value for n, value in options.items() if value is not None}
    percent, notes = f"{100 * options['coverage']:g}%", missing_conditions(fitted, at)
    found: Inversion | Vectors
    if isinstance(fitted, AxesCalibration):
        found = fitted.invert(readings, at, **options)
        headings, rows = value_table(fitted, found, _MOST_SHOWN)
        notes.append(f"Each value is followed by its {percent} interval.")
    else:
        found = fitted.calibration.invert(readings, at, **options)
        if options.get("mean"):
            readings, lines = np.atleast_1d(fitted.calibration.mean_of(readings)), None
        x_heading, y_heading = map(heading, fitted.names, fitted.units)
        headings = [y_heading, x_heading, "u (k = 1)", f"{percent} interval", ""]
        told = described(fitted.calibration, readings, found, _MOST_SHOWN)
        rows = [[*row[:-1], for_page(row.remark)] for row in told]
    if lines is not None:
        headings = ["Line", *headings]
        rows = [[str(line), *row] for line, row in zip(lines, rows, strict=False)]
    if outside := np.count_nonzero(~np.asarray(found.in_range)):
        notes.insert(0, f"Outside the calibrated range: {outside} of {len(readings)}.")
    if len(readings) > _MOST_SHOWN:
        notes.append(f"These are the first {_MOST_SHOWN}. The download has them all.")
    return Values(fitted, readings, found, lines, headings, rows, notes)


def _reading(line: str, unit: str, usual: list[float]) -> float:
    if re.search(r"\d,?[;\s]+[-+]?\d", line):
        raise InputError(
            f"{line.strip()!r} holds several numbers. Put one reading on each line, with no space "
            "between its digits."
        )
    return checks.number(parse_reading(line.strip(" \t;").removesuffix(","), unit, usual), "This")


def _readings(fitted: Fitted, text: str) -> list[Any]:
    if isinstance(fitted, Record):
        usual = fitted.calibration.predict(fitted.calibration.input.grid(9)).mean.tolist()
        return [
            _reading(line, fitted.units[1], usual) for line in text.splitlines() if line.strip()
        ]
    names = fitted.reading_names
    lines = [parse_vector(line, len(names)) for line in text.splitlines() if line.strip()]
    if any(len(line) != len(names) for line in lines):
        raise InputError(f"Give {', '.join(names)} on each line, with spaces between them.")
    return lines
