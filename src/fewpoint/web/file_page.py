"""The page of a dropped table, or of a calibration that is saved already."""

import time
from pathlib import Path

from flask import abort, redirect, request, url_for

from fewpoint.errors import InputError
from fewpoint.files.results import load_fitted
from fewpoint.files.results.records import Record
from fewpoint.files.worksheets import Choices, Worksheet
from fewpoint.report.axes.text import remarks
from fewpoint.web import downloads, fields, results, tables
from fewpoint.web.folder import FITTED, Folder
from fewpoint.web.new_measurements import Outcome, outcome_of
from fewpoint.web.pages import Page, count_in, handle, render, sent
from fewpoint.web.rows import rows_of_record
from fewpoint.web.tables import TableFit, is_saved

_LEADING = (fields.TASK, fields.SEVERAL, fields.CALIBRATION)
_STORED = {
    field.name
    for field in fields.unfolded((*_LEADING, *fields.TABLE, *fields.AXES), fields.TABLE_FOLDS)
}


class FilePage:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def __call__(self, name: str) -> Page:
        path = self._folder.file(name)
        if not (path.is_file() and (is_saved(path) or self._folder.worksheet(name).status)):
            abort(404, f"There is no work named {name} in the folder.")
        return handle(
            lambda action: self._act(path, action), lambda problem: self._show(path, problem)
        )

    def _act(self, path: Path, action: str) -> Page | None:
        """Every request brings the whole form, so that nothing is made from an older one."""
        title = downloads.note_details(self._folder, path.name)
        with self._folder.editing(path.name) as worksheet:
            worksheet.changed = time.time()
            if not is_saved(path):
                _choose(worksheet, action)
        if action != "download":
            return None if action == "note" else redirect(url_for("file", name=path.name), 303)
        if (found := self._work_out(path, worksheet)).problem:
            return None
        if isinstance(found, Outcome):
            source = downloads.Source(None, None, converted=found.converted)
        else:
            source = downloads.Source(found.fitted, found.fitted, found.rows)
        sheet = tables.chosen_sheet(path, worksheet)[0] if tables.sheets_of(path)[1:] else ""
        return downloads.send(self._folder, source, title, sheet)

    def _work_out(self, path: Path, worksheet: Worksheet) -> TableFit | Outcome:
        if is_saved(path):
            if isinstance(saved := load_fitted(path), Record):
                rows, notes = rows_of_record(saved), list(saved.notes)
                return TableFit(fitted=saved, rows=rows, verdict=saved.verdict, notes=notes)
            return TableFit(fitted=saved, notes=remarks(saved))
        sheet, choices = tables.chosen_sheet(path, worksheet)
        found: TableFit | Outcome
        if choices.typed.get(fields.TASK.name):
            found = outcome_of(self._folder, path.name, sheet, choices.typed)
            listed = found.status, found.count
        elif (found := tables.fit_sheet(self._folder, path.name, sheet, choices)).fitted:
            listed = FITTED, tables.rows_in(found.fitted)
        else:
            listed = "Needs a choice", None
        with self._folder.editing(path.name) as noted:
            noted.status, noted.count = listed
        return found

    def _show(self, path: Path, problem: InputError | None) -> Page:
        worksheet = self._folder.worksheet(path.name)
        found, (sheet, choices) = (
            self._work_out(path, worksheet),
            tables.chosen_sheet(path, worksheet),
        )
        shown = {
            "title": worksheet.title or path.name,
            "details": worksheet.details,
            "sheets": tables.sheets_of(path),
            "found": found,
            "chosen": choices.typed | {"sheet": sheet},
        }
        if isinstance(found, Outcome):
            return render("new_measurements.html", problem or found.problem, **shown)
        has_axes = "several" in choices.typed
        return render(
            "file.html",
            problem or found.problem,
            **shown | {"chosen": found.settled | choices.typed | {"sheet": sheet}},
            is_table=not is_saved(path),
            choices=choices,
            offered=tables.offered(choices.typed),
            picked=request.args.get("number", type=int),
            **results.shown(found.fitted, found.rows, has_axes=has_axes, magnitude=found.magnitude),
        )


def _choose(worksheet: Worksheet, action: str) -> None:
    """The form holds the choices for the sheet that it showed, and may ask for another.

    Choices that it does not show, being those of another task, stay as they are.
    """
    form = sent()
    choices = worksheet.choices.setdefault(shown := form.get("of_sheet", ""), Choices())
    typed = {n: text for n, text in form.items() if n in _STORED or n.startswith(fields.NEW)}
    choices.typed = {name: text for name, text in (choices.typed | typed).items() if text}
    worksheet.sheet = form.get("sheet", shown)
    if action == "restore all":
        choices.keep, choices.exclude = [], []
    elif action in ("keep", "exclude", "restore"):
        line = count_in("number")
        choices.keep = [n for n in choices.keep if n != line] + [line] * (action == "keep")
        choices.exclude = [n for n in choices.exclude if n != line] + [line] * (action == "exclude")
