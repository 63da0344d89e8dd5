"""The columns of a sensor with several axes, chosen from a table, fitted or checked."""

import csv
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from io import StringIO

import numpy as np

from fewpoint.calibration import poses
from fewpoint.calibration.axes import AxesCalibration, Vectors
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.tables.choices import listed
from fewpoint.files.tables.columns import Column
from fewpoint.files.tables.selection import left_out_note
from fewpoint.files.tables.table import Table
from fewpoint.files.writing import PathLike, protect, write_file
from fewpoint.fit.axes.calibrate import calibrate_axes
from fewpoint.fit.axes.check import check_axes
from fewpoint.fit.check import Check
from fewpoint.units import require_conversion
from fewpoint.words import counted, heading, inert

_HEADER = b"line,in_range,"


@dataclass(frozen=True, eq=False)
class AxesSelection:
    x: Array | None  # inputs, or labels of faces
    y: Array
    conditions: dict[str, Array]
    lines: Array
    input_names: tuple[str, ...]
    reading_names: tuple[str, ...]
    units: tuple[str, str]
    notes: list[str]  # on rows that are not taken, and on conversions
    excluded: tuple[int, ...] = ()  # lines

    def in_units(self, units: tuple[str, str], whose: str) -> "AxesSelection":
        """Converted. Where a unit is "", the columns keep their own."""
        to_x, to_y = map(require_conversion, self.units, units, [whose] * 2)
        sides = {"Inputs": to_x.said, "Readings": to_y.said}
        return replace(
            self,
            x=to_x.tidy(self.x),
            y=to_y.tidy(self.y),
            units=(units[0] or self.units[0], units[1] or self.units[1]),
            notes=[*self.notes, *(f"{side}: {said}" for side, said in sides.items() if said)],
        )

    def without(self, lines: Sequence[int]) -> "AxesSelection":
        if absent := np.setdiff1d(lines, self.lines).tolist():
            raise InputError(f"Line {absent[0]} holds no measurement to exclude.")
        rows = ~np.isin(self.lines, lines)
        return replace(
            self,
            excluded=tuple(sorted(set(lines))),
            x=None if self.x is None else self.x[rows],
            y=self.y[rows],
            conditions={name: values[rows] for name, values in self.conditions.items()},
            lines=self.lines[rows],
        )

    def fit(self, magnitude: float | None) -> AxesCalibration:
        """Its notes, and so its certificate, name any lines that were excluded."""
        found = calibrate_axes(
            self.x,
            self.y,
            magnitude=magnitude,
            conditions=self.conditions,
            units=self.units,
            input_names=self.input_names,
            reading_names=self.reading_names,
        )
        if not self.excluded:
            return found
        note = f"Excluded from the fit by the user: line {', '.join(map(str, self.excluded))}."
        return replace(found, evidence=replace(found.evidence, notes=(*found.evidence.notes, note)))

    def check(self, fit: AxesCalibration, magnitude: float | None) -> Check:
        has_faces = self.x is not None and not self.input_names
        magnitude = magnitude or (fit.magnitude if has_faces else None)
        if not (magnitude or fit.magnitude or self.input_names):
            faces = "give both --faces COLUMN and --magnitude STRENGTH, or "
            raise InputError(
                "This calibration was fitted to known inputs, so the check needs them too: "
                f"{faces * (len(fit.offset) == 3)}name the inputs' columns with --inputs A,B,C."
            )
        return check_axes(fit, self.x, self.y, self.conditions, magnitude)


def select_axes(
    table: Table,
    axes: Sequence[str],
    inputs: Sequence[str] = (),
    faces: str | None = None,
    conditions: Mapping[str, str] | None = None,
) -> AxesSelection:
    """Without `axes`, the readings are the columns left over: three, or one for each input."""
    if inputs and faces:
        raise InputError("Give either --inputs or --faces, and not both.")
    known = [table.find(choice) for choice in inputs]
    further = {name: table.find(choice) for name, choice in (conditions or {}).items()}
    free = [column for column in table.columns if column not in [*known, *further.values()]]
    if not axes and len(free) != (len(known) or 3):
        raise InputError(f"Name the readings with --axes A,B,C. The columns are: {listed(free)}.")
    readings = [table.find(choice) for choice in axes] or free
    columns = [*readings, *known, *further.values()]
    if twice := [column for column in columns if columns.count(column) > 1]:
        raise InputError(f"{twice[0]} is chosen twice. Give each column one role.")
    chosen = table.pick(**{f"axis {n}": column.number for n, column in enumerate(columns)})
    values, lines = np.column_stack([c.values for c in chosen.columns.values()]), chosen.lines
    notes = [left_out_note(*row) for row in chosen.left_out[:20]]
    if len(chosen.left_out) > len(notes):
        notes.append(f"So are {len(chosen.left_out) - len(notes)} more.")
    x = values[:, len(readings) : len(readings) + len(known)] if known else None
    if faces:
        column = table.find(faces)
        labels = np.array([table.cell(line, column) for line in lines.tolist()])
        others = [str(label) for label in np.unique(labels) if poses.face(label) is None]
        if not (taken := ~np.isin(labels, others)).any():
            raise InputError(f"{column} names no face. Write +x, -x, +y, -y, +z or -z.")
        if others:
            shown = ", ".join(map(repr, others[:5]))
            notes.append(
                f"Left out, as no face is named: {counted(int((~taken).sum()), 'row')} ({shown})."
            )
        x, values, lines = labels[taken], values[taken], lines[taken]
    return AxesSelection(
        x,
        values[:, : len(readings)],
        dict(zip(further, values[:, len(readings) + len(known) :].T, strict=True)),
        lines,
        _names(known),
        _names(readings),
        (_shared_unit(known), _shared_unit(readings)),
        notes,
    )


def select_for(
    fit: AxesCalibration,
    table: Table,
    axes: Sequence[str],
    conditions: Mapping[str, str],
    held: Collection[str],
    inputs: Sequence[str] | None = None,
    faces: str | None = None,
    magnitude: float | None = None,
) -> AxesSelection:
    """In a calibration's units, and with its own columns where no others are chosen.

    `inputs` is None if none are wanted. `held` are the conditions that are given as one value.
    """
    present = {name for c in table.columns for name in (c.name, heading(c.name, c.unit))}
    usual = {name: name for name in fit.conditions if name in present and name not in held}
    axes = axes or fit.reading_names * (set(fit.reading_names) <= present)
    if inputs is not None and not (fit.magnitude or faces or magnitude):
        inputs = inputs or fit.input_names * (set(fit.input_names) <= present)
    chosen = select_axes(table, axes, inputs or (), faces, {**usual, **conditions})
    return chosen.in_units(fit.units, "the calibration is")


def _shared_unit(columns: Sequence[Column]) -> str:
    return units.pop() if len(units := {column.unit for column in columns}) == 1 else ""


def _names(columns: Sequence[Column]) -> tuple[str, ...]:
    """Where the units differ, as forces and torques do, each name carries its own."""
    return tuple(c.name if _shared_unit(columns) else heading(c.name, c.unit) for c in columns)


def write_vectors(path: PathLike, names: Sequence[str], found: Vectors, lines: Array) -> None:
    protect(path, lambda start: start.startswith(_HEADER))
    text = StringIO()
    text.write(_HEADER.decode())
    titles = [*names, *(f"{name} std" for name in names)]
    csv.writer(text, lineterminator="\n").writerow(map(inert, titles))
    rows = np.column_stack([lines, found.in_range, found.value, found.std])
    np.savetxt(text, rows, ["%d"] * 2 + ["%.10g"] * len(names) + ["%.4g"] * len(names), ",")
    write_file(path, text.getvalue().encode())
