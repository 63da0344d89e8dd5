"""A calibration as rows to interpolate between, in either direction."""

import csv
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fewpoint.files.results.records import Record
from fewpoint.files.writing import csv_text
from fewpoint.report.export.box import Box
from fewpoint.report.export.grid import Grid, chord_error, chords
from fewpoint.report.export.samples import Samples
from fewpoint.report.export.statement import Accuracy, Exported, SurfaceAccuracy, statement
from fewpoint.report.export.target import Target
from fewpoint.words import counted, heading, inert, rounded_up

ERROR_COLUMNS = "reading_error,input_error"


def write(record: Record, target: Target, name: str) -> Exported:
    if target.conditions:
        return _with_conditions(record, target)
    parts = chords(target.forward, _has_one_input(target, target.forward), target.real)
    errors = [chord_error(part, target.real) for part in parts]
    rows, input_errors = [], [0.0]
    for part, error in zip(parts, errors, strict=True):
        rise, worst = abs(part.values[-1] - part.values[0]), error.max()
        if not (rise and _has_one_input(target, part).all()):
            back = "ambiguous"
        else:
            input_errors.append(rounded_up(worst * np.ptp(part.at) / rise))
            back = str(input_errors[-1])
        rows.append([target.text(part.at[0]), target.text(part.values[0]), rounded_up(worst), back])
    rows.append([target.text(parts[-1].at[-1]), target.text(parts[-1].values[-1]), "", ""])

    forward = Accuracy.of(f"straight lines between {counted(len(rows), 'row')}", parts, errors)
    plain = forward, Accuracy("the same lines", max(input_errors), None)
    content = _content(map(_label, record.names, record.units), rows)
    return Exported.of(content, plain, None, statement(record, target, plain, is_table=True))


def _with_conditions(record: Record, target: Target) -> Exported:
    """A block of rows, like a table without conditions, for each combination of their levels."""
    grid = Grid.of(Box(target, clipped=True))
    back = [None if np.isnan(error) else rounded_up(error) for error in grid.input_errors]
    pairs = zip(grid.errors, back, strict=True)
    errors = [*((rounded_up(own.max()), other or "ambiguous") for own, other in pairs), ("", "")]
    inputs = list(map(target.text, grid.inputs))
    rows = [
        [*map(float, levels), x, target.text(y), *both]
        for *levels, readings in zip(*grid.given.values(), grid.readings.T, strict=True)
        for x, y, both in zip(inputs, readings, errors, strict=True)
    ]
    form = f"straight lines along each axis between {counted(len(rows), 'row')}"
    worst = max(filter(None, back), default=None)
    ways = SurfaceAccuracy(
        Accuracy.of(form, grid.stretches, grid.errors),
        Accuracy("the same lines", worst, None) if worst else None,
        ambiguous=None in back,
    )
    labels = [_label(condition.name, condition.unit) for condition in target.conditions]
    content = _content([*labels, *map(_label, record.names, record.units)], rows)
    return Exported.of(content, None, ways, statement(record, target, None, ways, is_table=True))


def _content(labels: Iterable[object], rows: Iterable[Iterable[object]]) -> bytes:
    header = csv_text([labels], quoting=csv.QUOTE_ALL).removesuffix("\r\n") + f",{ERROR_COLUMNS}\n"
    return (header + csv_text(rows, lineterminator="\n")).encode()


def _has_one_input(target: Target, part: Samples) -> NDArray[np.bool_]:
    clear = np.full(len(part.at), True)
    for low, high in (stretch.span for stretch in target.inverse if not stretch.samples):
        clear &= (part.values + part.tolerance < low) | (high < part.values - part.tolerance)
    return clear & target.in_one_turn(part.values, target.forward.values)


def _label(name: str, unit: str) -> object:
    return inert(" ".join(heading(name, unit).split()))
