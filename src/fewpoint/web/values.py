"""Readings, as values with their uncertainty."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fewpoint.calibration.axes import AxesCalibration, Vectors
from fewpoint.calibration.inversion import Inversion
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.results.records import Record
from fewpoint.files.tables.axes import write_vectors
from fewpoint.files.tables.values import write_values
from fewpoint.files.typed import parse_vector
from fewpoint.report.axes.readings import OUTSIDE, value_table
from fewpoint.web import fields, forms
from fewpoint.web.fields import Field
from fewpoint.web.wording import marking_one_of
from fewpoint.words import DIRECTION, TIME, heading, quantity, to_match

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
    missing = [name for name in conditions_of(fitted) if name not in given]
    return [f"{name} is not given, so its effect counts as uncertainty." for name in missing]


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
        rows = _rows(fitted, readings, found)
    if lines is not None:
        headings = ["Line", *headings]
        rows = [[str(line), *row] for line, row in zip(lines, rows, strict=False)]
    if outside := np.count_nonzero(~np.asarray(found.in_range)):
        notes.insert(0, f"Outside the calibrated range: {outside} of {len(readings)}.")
    if len(readings) > _MOST_SHOWN:
        notes.append(f"These are the first {_MOST_SHOWN}. The download has them all.")
    return Values(fitted, readings, found, lines, headings, rows, notes)


def _readings(fitted: Fitted, text: str) -> list[Any]:
    if isinstance(fitted, Record):
        usual = fitted.calibration.predict(fitted.calibration.input.grid(9)).mean.tolist()
        return [forms.number(word, usual) for word in re.split(r",?[;\s]+", text) if word]
    names = fitted.reading_names
    lines = [parse_vector(line, len(names)) for line in text.splitlines() if line.strip()]
    if any(len(line) != len(names) for line in lines):
        raise InputError(f"Give {', '.join(names)} on each line, with spaces between them.")
    return lines


def _rows(record: Record, readings: Array, found: Inversion) -> list[list[str]]:
    columns = [np.ravel(getattr(found, n)) for n in ("value", "std", "lower", "upper", "in_range")]
    solutions, rows = found.solutions.reshape(len(readings), -1), []
    for i, reading in enumerate(readings[:_MOST_SHOWN]):
        value, std, lower, upper, in_range = (column[i] for column in columns)
        inputs = [quantity(x, digits=5) for x in solutions[i] if x == x]
        if not inputs:
            cells = ["none", "", "", "No input in or near the range gives this reading"]
        elif np.ravel(found.unique)[i]:
            band = f"{to_match(lower, std)} to {to_match(upper, std)}"
            cells = [to_match(value, std), to_match(std, std), band, "" if in_range else OUTSIDE]
        elif reading in record.calibration.curve.rails:
            cells = [" to ".join(inputs[:2]), "", "", "CLIPPED: it may also be beyond the range"]
        else:
            cells = [" or ".join(inputs), "", "", "AMBIGUOUS: several inputs give this reading"]
        rows.append([quantity(reading, digits=10), *cells])
    return rows
