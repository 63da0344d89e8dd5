"""The first page: the list of work, a new run, and dropped files."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from unicodedata import combining, normalize

from flask import abort, redirect, request, url_for

from fewpoint.errors import InputError
from fewpoint.files.results import load_fitted, schema
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.runs.run import Run, open_run
from fewpoint.files.typed import axes_run_arguments, run_arguments
from fewpoint.files.writing import is_run
from fewpoint.web import fields, forms, tables, uploads
from fewpoint.web.folder import Folder, format_of
from fewpoint.web.pages import Page, handle, render
from fewpoint.web.wording import marking, marking_one_of


class Work(NamedTuple):
    changed: datetime
    name: str
    title: str
    page: str
    status: str
    rows: int | None
    archived: bool
    details: str = ""  # of its certificate


class HomePage:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def __call__(self) -> Page:
        return handle(self._act, self._show)

    def _show(self, problem: InputError | None) -> Page:
        words, archived = _plain(request.args.get("find", "")).split(), "archive" in request.args
        everything = sorted(filter(None, map(self._work, self._folder.files())), reverse=True)
        listed = [
            work
            for work in everything
            # A search looks in the archive too.
            if (work.archived == archived or (words and not archived))
            and all(
                w in _plain(f"{work.title} {work.name} {work.status} {work.details}") for w in words
            )
        ]
        return render(
            "home.html",
            problem,
            listed=listed,
            archived=sum(work.archived for work in everything),
        )

    def _act(self, action: str) -> Page:
        if "table" in request.files:
            return self._take()
        if chosen := request.files.get("chosen"):
            name, kind = chosen.filename or "", request.form["kind"]
            return {"name": uploads.take_as(kind, self._folder, name, chosen.read())}
        if action in ("", "start"):
            return self._start()
        if not self._folder.file(name := request.form["work"]).is_file():
            abort(404, f"There is no {name} in the folder.")
        with self._folder.editing(name) as worksheet:
            if action == "rename":
                worksheet.title = forms.read(request.form, fields.TITLE)[:200]
            else:
                worksheet.archived = action == "archive"
        return redirect(url_for("home"), 303)

    def _start(self) -> Page:
        name = forms.read(request.form, fields.NAME).removesuffix(".run") + ".run"
        with marking(fields.NAME):
            path = self._folder.file(name)
        if "axes" in request.args:
            with marking_one_of((fields.NAME, *fields.AXES_RUN), request.form):
                AxesRun.create(path, **axes_run_arguments(forms.axes_run_options(request.form)))
        else:
            given = forms.run_options(request.form)
            with marking_one_of((fields.NAME, *fields.RUN), request.form):
                prior = given["prior"] and self._folder.file(given["prior"])
                Run.create(path, **run_arguments(given | {"prior": prior}))
        self._folder.forget(name)
        return redirect(url_for("run", name=name), 303)

    def _take(self) -> Page:
        kept, refused = [], []
        for file in request.files.getlist("table"):
            try:
                kept.append(uploads.take(self._folder, file.filename or "", file.read()))
            except InputError as problem:
                refused.append(str(problem))
        if refused:
            others = f"Saved in the folder: {', '.join(kept)}." * bool(kept)
            way_on = "Drop a table (CSV, text or a workbook), a saved calibration or a prior."
            raise InputError(" ".join([*refused, others or way_on]))
        if len(kept) == 1 and format_of(self._folder.file(kept[0])) != schema.PRIOR:
            return redirect(url_for("file", name=kept[0]), 303)
        return redirect(url_for("home", kept=kept), 303)

    def _work(self, path: Path) -> Work | None:
        name, changed, page = path.name, path.stat().st_mtime, "file"
        try:
            worksheet = self._folder.worksheet(name)
            if is_run(path):
                run = open_run(path)
                rows: int | None = sum(not m.excluded for m in run.measurements)
                # A run of several axes stores no verdict, so its page notes the latest.
                noted = worksheet.status if worksheet.count == rows else ""
                page, status = "run", _status(run) if isinstance(run, Run) else noted or "Measuring"
            elif format_of(path) in (schema.CALIBRATION, schema.AXES):
                status, rows = "Saved calibration", tables.rows_in(load_fitted(path))
            elif worksheet.status:
                status, rows = worksheet.status, worksheet.count
            else:
                return None
        except InputError:
            if not (path.suffix == ".run" or self._folder.has_worksheet(name)):
                return None
            when = datetime.fromtimestamp(changed)
            return Work(when, name, name, page, "Cannot be opened", None, False)
        when = datetime.fromtimestamp(max(changed, worksheet.changed))
        title, details = worksheet.title or name, " ".join(worksheet.details.values())
        return Work(when, name, title, page, status, rows, worksheet.archived, details)


def _plain(text: str) -> str:
    """Without accents or capitals."""
    return "".join(c for c in normalize("NFKD", text.casefold()) if not combining(c))


def _status(run: Run) -> str:
    """As the run was last assessed, so that listing it fits nothing."""
    ledger = run.ledger
    if len(ledger.checks) < ledger.check_points:
        return "Check points"
    last = ledger.history[-1] if ledger.history else None
    if not last or run.unfinished or last.revision != ledger.revision:
        return "Measuring"
    return "Goal met" if last.goal_met else "Ended" if last.first_pick is None else "Measuring"
