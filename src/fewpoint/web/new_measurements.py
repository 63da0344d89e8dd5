"""A dropped table with a calibration that exists: a check of it, or the readings as values."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.results.records import Record
from fewpoint.files.tables.axes import select_for
from fewpoint.files.tables.columns import Column
from fewpoint.files.tables.fitting import check_table, conditions_in
from fewpoint.files.tables.matching import pick_for
from fewpoint.files.tables.table import Table
from fewpoint.files.worksheets import Typed
from fewpoint.fit.check import Check
from fewpoint.report.axes.readings import worst_error
from fewpoint.web import fields, forms, tables, values
from fewpoint.web.fields import Field
from fewpoint.web.folder import Folder
from fewpoint.web.wording import marking, marking_one_of
from fewpoint.words import TIME, counted, heading, quantity, to_match

Errors = Callable[[Check, int], tuple[Any, ...]]
_MOST_SHOWN = 200
_ROLES = {"x": "Input", "y": "Reading", "by": "Groups"}


@dataclass
class Verdict:
    headings: list[str]
    holds: bool = True
    findings: list[str] = field(default_factory=list)  # one for each group
    rows: list[list[str]] = field(default_factory=list)  # those outside their limits first

    def add(self, group: str, found: Check, lines: Array, errors: Errors) -> None:
        """`errors` gives a row's error and limit, after the name of any axis."""
        self.holds &= found.holds
        shifted = " Together, the readings have shifted to one side." * found.shifted
        group += ("passed. " if found.holds else "FAILED. ") * bool(group)
        self.findings.append(
            f"{group}Measurements outside their limits: {found.outside.sum()} of {len(lines)}."
            + shifted
        )
        for row in np.argsort(~found.outside, kind="stable")[:_MOST_SHOWN]:
            *axis, error, limit = errors(found, row)
            remarks = ["OUTSIDE its limit"] * bool(found.outside[row])
            remarks += ["beyond the calibrated range"] * (not found.in_range[row])
            sizes = to_match(error, limit), f"±{to_match(limit, limit)}"
            self.rows.append([str(lines[row]), *axis, *sizes, ", ".join(remarks)])
        self.rows = sorted(self.rows, key=lambda row: "OUTSIDE" not in row[-1])[:_MOST_SHOWN]


@dataclass
class Outcome:
    columns: list[Column] = field(default_factory=list)
    offered: tuple[Field, ...] = ()
    count: int | None = None
    verdict: Verdict | None = None
    converted: values.Values | None = None
    notes: list[str] = field(default_factory=list)
    problem: InputError | None = None

    @property
    def status(self) -> str:
        if self.verdict:
            return "Check passed" if self.verdict.holds else "Check failed"
        return "Converted" if self.converted else "Needs a choice"


def outcome_of(folder: Folder, name: str, sheet: str, typed: Typed) -> Outcome:
    """Whatever was learned before a problem is kept, so that the page can offer the choices."""
    found = Outcome()
    if not typed.get(fields.CALIBRATION.name):
        return found
    try:
        with marking(fields.CALIBRATION):
            fitted = tables.calibration_in(folder, typed[fields.CALIBRATION.name])
        is_check = typed[fields.TASK.name] == fields.CHECK
        own = fields.NEW_TABLE[
            fields.CHECK if is_check else fields.APPLY, isinstance(fitted, AxesCalibration)
        ]
        columns, levels = _condition_columns(fitted), values.condition_fields(fitted, fields.NEW)
        if is_check and isinstance(fitted, AxesCalibration):
            levels = {}
        paired = [kind[n] for n in columns for kind in (columns, levels) if n in kind]
        found.offered = (*own, *paired, fields.DECIMAL)
        with marking_one_of((*found.offered, fields.SHEET), typed):
            table = tables.read_sheet(folder.file(name), sheet, typed)
            found.columns, given = table.all_columns, forms.read_all(typed, own)
            further = {n: c for n, column in columns.items() if (c := forms.read(typed, column))}
            held = values.conditions_in(typed, levels)
            if isinstance(fitted, Record):
                _of_one_axis(found, fitted, table, given, further, held)
            else:
                _of_axes(found, fitted, table, given, further, held)
    except InputError as error:
        found.problem = error
    return found


def _condition_columns(fitted: values.Fitted) -> dict[str, Field]:
    names = values.conditions_of(fitted)
    if isinstance(fitted, Record):
        names += [effect.name for effect in fitted.calibration.effects if effect.name == TIME]
    column = Field("", "", "column", "automatic")
    return {
        name: replace(
            column,
            name=f"{fields.NEW}{name}-column",
            label=f"Column of {name}",
            hint="none" if name == TIME else column.hint,
        )
        for name in names
    }


def _of_one_axis(
    found: Outcome,
    record: Record,
    table: Table,
    given: dict[str, Any],
    further: dict[str, Any],
    held: dict[str, Any],
) -> None:
    roles = further | {"y": tables.one_or_all(given.pop("y"))}
    if is_check := "x" in given:
        roles = {"x": given["x"], **roles} | ({"by": given["by"]} if given["by"] else {})
    chosen = pick_for(record, table, roles, held)
    used = [f"{_ROLES.get(role, role)}: {column}." for role, column in chosen.columns.items()]
    found.count = len(chosen.lines)
    found.notes = [" ".join(used), *chosen.conversions, *tables.left_out_notes(chosen)]
    if not is_check:
        at = held | conditions_in(chosen)
        found.converted = values.values_of(record, chosen.y.values, at, given, chosen.lines)
        return
    verdict = Verdict(["Line", heading("residual", record.units[1]), "limit", ""])
    for group, rows, check in check_table(record.calibration, chosen, held):
        name = (
            "" if group is None else f"{chosen.columns['by'].name} {quantity(group, digits=10)}: "
        )
        verdict.add(name, check, chosen.lines[rows], lambda c, i: (c.error[i], c.limit[i]))
    found.verdict = verdict
    found.notes += values.missing_conditions(record, [*held, *chosen.columns])


def _of_axes(
    found: Outcome,
    fit: AxesCalibration,
    table: Table,
    given: dict[str, Any],
    further: dict[str, Any],
    held: dict[str, Any],
) -> None:
    axes, is_check = given.pop("axes") or (), "inputs" in given
    known: dict[str, Any] = given | {"inputs": given["inputs"] or ()} if is_check else {}
    chosen = select_for(fit, table, axes, further, held, **known)
    found.count = len(chosen.lines)
    used = f"Read {counted(found.count, 'row')}: {', '.join(chosen.reading_names)}."
    found.notes = [used, *chosen.notes]
    if not is_check:
        at = held | chosen.conditions
        found.converted = values.values_of(fit, chosen.y, at, given, chosen.lines)
        return
    check = chosen.check(fit, given["magnitude"])
    found.verdict = Verdict(["Line", "of", heading("residual", fit.units[0]), "limit", ""])
    found.verdict.add("", check, chosen.lines, lambda c, row: worst_error(fit, c, row))
