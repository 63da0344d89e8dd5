"""A dropped table, read and fitted as far as the choices made so far allow."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from fewpoint.errors import InputError
from fewpoint.files.results import load_fitted
from fewpoint.files.results.records import Record
from fewpoint.files.tables.axes import select_axes
from fewpoint.files.tables.columns import Column
from fewpoint.files.tables.fitting import as_asked, fit_table
from fewpoint.files.tables.selection import Selection, left_out_note
from fewpoint.files.tables.sheet_grid import WORKBOOK_SIGNATURES, Workbook
from fewpoint.files.tables.table import Table, read_table
from fewpoint.files.typed import fit_arguments
from fewpoint.files.worksheets import Choices, Typed, Worksheet
from fewpoint.files.writing import is_run, starts_with
from fewpoint.report.axes.text import remarks
from fewpoint.web import fields, forms
from fewpoint.web.fields import Field, Folds
from fewpoint.web.folder import Folder, format_of
from fewpoint.web.rows import Rows, rows_of_axes, rows_of_record
from fewpoint.web.values import Fitted
from fewpoint.web.wording import marking_one_of

_ROLES = ("direction", "time", "y_std", "x_std")
_MOST_LINES = 20


@dataclass
class TableFit:
    columns: list[Column] = field(default_factory=list)
    settled: Typed = field(default_factory=dict)  # columns that the table chose by itself
    fitted: Fitted | None = None
    rows: Rows | None = None
    magnitude: float | None = None  # of the field, for several axes
    verdict: str = ""
    notes: list[str] = field(default_factory=list)
    problem: InputError | None = None


def is_saved(path: Path) -> bool:
    """Whether it holds a result, and not a table."""
    return bool(format_of(path)) or is_run(path)


def rows_in(fitted: Fitted) -> int:
    return (fitted.calibration if isinstance(fitted, Record) else fitted.evidence).rows


def sheets_of(path: Path) -> list[str]:
    return _sheets(path, path.stat().st_mtime_ns)


@lru_cache(8)
def _sheets(path: Path, _: int) -> list[str]:
    is_book = starts_with(path, 8).startswith(WORKBOOK_SIGNATURES)
    return Workbook(path.read_bytes(), path.name).names if is_book else []


@lru_cache(8)
def _likeliest_sheet(path: Path, _: int) -> str:
    """Finding it reads every sheet, and a request asks several times."""
    sheets = sheets_of(path)
    with_tables = Workbook(path.read_bytes(), path.name).with_tables() if sheets[1:] else []
    return next(iter(with_tables + sheets), "")


def chosen_sheet(path: Path, worksheet: Worksheet) -> tuple[str, Choices]:
    if (sheet := worksheet.sheet) not in sheets_of(path):
        sheet = _likeliest_sheet(path, path.stat().st_mtime_ns)
    return sheet, worksheet.choices.get(sheet, Choices())


def read_sheet(path: Path, sheet: str, typed: Typed) -> Table:
    place = sheets_of(path).index(sheet) + 1 if sheet else None
    return read_table(path, place, typed.get("decimal") or None)


def calibration_in(folder: Folder, name: str) -> Fitted:
    """That of a saved file or a run, or of a table as its own page fits it."""
    if not (path := folder.file(name)).is_file() or is_saved(path) or path.suffix == ".run":
        return load_fitted(path)
    found = fit_sheet(folder, name, *chosen_sheet(path, folder.worksheet(name)))
    if found.fitted is None:
        raise InputError(f"{name} is not fitted yet. Open it from the first page.")
    return found.fitted


def offered(typed: Typed) -> tuple[tuple[Field, ...], Folds]:
    """The fields in view, and those that are folded away."""
    if typed.get("several"):
        return fields.AXES, fields.AXES_FOLDS
    return fields.TABLE, fields.TABLE_FOLDS


def fit_sheet(folder: Folder, name: str, sheet: str, choices: Choices) -> TableFit:
    """Whatever was learned before a problem is kept, so that the page can offer the choices."""
    used = [folder.file(n) for n in (name, choices.typed.get("prior")) if n]
    changed = tuple(path.stat().st_mtime_ns if path.exists() else 0 for path in used)
    return _fit_sheet(folder, name, sheet, msgspec.json.encode(choices), changed)


@lru_cache(4)
def _fit_sheet(folder: Folder, name: str, sheet: str, encoded: bytes, _: object) -> TableFit:
    found, choices = TableFit(), msgspec.json.decode(encoded, type=Choices)
    form = fields.unfolded(*offered(choices.typed))
    try:
        with marking_one_of((*form, fields.SHEET), choices.typed):
            table = read_sheet(folder.file(name), sheet, choices.typed)
            found.columns, given = table.all_columns, forms.read_all(choices.typed, form)
            if choices.typed.get("several"):
                _fit_axes(found, table, given, choices.exclude)
            else:
                given["prior"] = given["prior"] and folder.file(given["prior"])
                _fit(found, table, name, given | {"keep": choices.keep, "exclude": choices.exclude})
    except InputError as error:
        found.problem = error
    return found


def one_or_all(columns: list[int] | None) -> list[int] | int | None:
    """Ticked columns of readings, as `Table.pick` takes them."""
    return columns[0] if columns and not columns[1:] else columns or None


def left_out_notes(chosen: Selection) -> list[str]:
    notes = [left_out_note(*row) for row in chosen.left_out[:_MOST_LINES]]
    total = [f"In all, {len(chosen.left_out)} lines are left out."]
    return notes + total * (len(chosen.left_out) > _MOST_LINES)


def _fit(found: TableFit, table: Table, name: str, given: dict[str, Any]) -> None:
    del given["decimal"]
    roles = {role: given.pop(role) for role in _ROLES}
    roles |= {table.find(number).name: number for number in given.pop("condition") or ()}
    chosen = table.pick(
        **{role: column for role, column in roles.items() if column}
        | {"x": given.pop("x"), "y": one_or_all(given.pop("y"))}
    )
    numbers = " ".join(map(str, (chosen.y.number, *chosen.y.also)))
    found.settled = {"x": str(chosen.x.number), "y": numbers}
    given |= {n: {"yes": True, "no": False}.get(given[n]) for n in ("monotonic", "log")}
    chosen = as_asked(chosen, given["x_unit"], given["y_unit"])
    settings, said = fit_arguments(given, chosen)
    found.fitted = record = fit_table(chosen, name, **settings)
    found.rows = rows_of_record(record)
    found.notes = [*record.notes, *chosen.conversions, *said, *left_out_notes(chosen)]
    if record.calibration.misfit and settings["model"]:
        closer = "a higher degree" if given["nominal"] else "the default"
        found.verdict = (
            f"The model does not follow the data, so the band is wider. Set --model to {closer}."
        )


def _fit_axes(found: TableFit, table: Table, given: dict[str, Any], exclude: list[int]) -> None:
    conditions = {table.find(number).name: number for number in given["condition"] or ()}
    chosen = select_axes(
        table, given["axes"] or (), given["inputs"] or (), given["faces"], conditions
    ).in_units((given["x_unit"] or "", given["y_unit"] or ""), "they are asked for")
    counting, found.magnitude = chosen.without(exclude), given["magnitude"]
    found.fitted = counting.fit(found.magnitude)
    found.rows = rows_of_axes("Line", chosen, dict.fromkeys(exclude, ""), found.fitted)
    found.notes = [*remarks(found.fitted, counting.lines), *chosen.notes]
