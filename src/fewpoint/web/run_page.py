"""The page of a run: the next point, corrections, settings and results."""

from itertools import groupby

import msgspec
from flask import abort, redirect, request, url_for

from fewpoint.bench.runner import as_set
from fewpoint.errors import InputError
from fewpoint.files.results.records import Record, record_of
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.runs.run import Run
from fewpoint.files.typed import run_arguments
from fewpoint.files.worksheets import Typed
from fewpoint.loop.steps import Recommendation
from fewpoint.web import batches, downloads, fields, forms, results
from fewpoint.web.axes_run_page import AxesRunPage
from fewpoint.web.folder import Folder
from fewpoint.web.pages import Page, count_in, handle, render
from fewpoint.web.rows import rows_as_recorded, rows_of_run
from fewpoint.web.wording import marking_one_of
from fewpoint.words import DIRECTION, quantity

_AMENDED = "amended-"


class RunPage:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._runs = folder, batches.OpenRuns(folder)

    def __call__(self, name: str) -> Page:
        with self._runs.open(name) as run:
            if isinstance(run, AxesRun):
                return AxesRunPage(self._folder, name, run)()
            return handle(
                lambda action: self._act(name, run, action),
                lambda problem: self._show(name, run, problem),
            )

    def _act(self, name: str, run: Run, action: str) -> Page | None:
        form = request.form
        match action:
            case "" | "record":
                with marking_one_of(forms.measurement_fields(run).values(), form):
                    batches.record(run, count_in("after"), forms.measurement(form, run))
            case "undo":
                self._runs.undo(name, run, number := count_in("number"))
                return redirect(url_for("run", name=name, again=number), 303)
            case "amend":
                with marking_one_of(forms.measurement_fields(run, _AMENDED).values(), form):
                    run.amend(count_in("number"), **forms.measurement(form, run, _AMENDED))
            case "amend all":
                with marking_one_of(forms.measurement_fields(run, _AMENDED).values(), form):
                    right = forms.measurement(form, run, _AMENDED)["x"]
                    for number in run.ledger.beside(count_in("number")):
                        run.amend(number, x=right)
            case "exclude":
                run.exclude(
                    count_in("number"), forms.read(form, fields.REASON) or "no reason given"
                )
            case "restore":
                run.restore(count_in("number"))
            case "keep":
                run.keep(count_in("number"))
            case "verify":
                with marking_one_of([fields.POINTS], form):
                    run.verify(forms.read(form, fields.POINTS))
            case "change":
                self._change(run)
            case "note" | "download":
                title = downloads.note_details(self._folder, name)
                if action == "note":
                    return None
                return downloads.send(self._folder, downloads.Source(run, _record(run)), title)
            case _:
                abort(400)
        return redirect(url_for("run", name=name), 303)

    def _change(self, run: Run) -> None:
        with marking_one_of((*fields.RUN, fields.THAW), request.form):
            given = forms.changed_options(request.form, _settings_shown())
            if given.get("prior"):
                given["prior"] = self._folder.file(given["prior"])
            run.change(thaw=bool(request.form.get("thaw")), **run_arguments(given))

    def _show(self, name: str, run: Run, problem: InputError | None) -> Page:
        session, taken = run.session, run.measurements
        try:
            progress, record, rows = self._runs.progress(name, run), _record(run), rows_of_run(run)
        except InputError as refusal:  # the rows and the settings are the way out, so show them
            progress, record, rows = batches.NOT_FITTED, None, rows_as_recorded(run)
            problem = problem or refusal
        action = request.form.get("do", "")
        # What was typed is offered again, unless it was meant for a point that has passed.
        same_point = request.form.get("after", type=int) == len(taken)
        number = request.values.get("number", 0, type=int)
        amending = _as_typed(run, number, _AMENDED) if action != "undo" else {}
        changing = action == "change"
        settings = _settings_shown() if changing else forms.settings_of(run)
        worksheet = self._folder.worksheet(name)
        return render(
            "run.html",
            problem,
            title=worksheet.title or name,
            details=worksheet.details,
            run=run,
            goal=session.goal,
            progress=progress,
            stops=_stops(progress.ahead, run.units[0]),
            seconds=session.seconds(progress.ahead) if progress.ahead else 0,
            latest=max((n for n, m in enumerate(taken, 1) if not m.left_out), default=None),
            entry=forms.measurement_fields(run),
            entered=request.form if same_point else _asked(run, progress),
            picked=number if amending else None,
            amendment=forms.measurement_fields(run, _AMENDED).values(),
            amended=amending | request.form.to_dict(),
            settings_shown=settings,
            settings=request.form if changing else settings,
            **results.shown(record, rows, state=session.state if record else None),
        )


def _record(run: Run) -> Record | None:
    session = run.session
    return record_of(run) if session.has_fit and session.ledger.fitted else None


def _settings_shown() -> Typed:
    try:
        return msgspec.json.decode(request.form["shown"], type=Typed)
    except msgspec.MsgspecError:
        abort(400)


def _as_typed(run: Run, number: int, prefix: str = "") -> Typed:
    if not 0 < number <= len(run.ledger.measurements):
        return {}
    m = run.ledger.measurements[number - 1]
    found = forms.as_typed(
        run.ledger.conditions, m.conditions, x=m.x, y=m.y, y_std=m.y_std, x_std=m.x_std
    )
    return {prefix + name: text for name, text in found.items()}


def _asked(run: Run, progress: batches.Progress) -> Typed:
    """After an undo the rig is where it was, so the input that was really set is offered again."""
    again = request.args.get("again", 0, type=int)
    undone = _as_typed(run, again)
    if undone and all(m.excluded for m in run.ledger.measurements[again - 1 :]):
        return undone | {"y": ""}
    if not progress.waiting:
        return {}
    point = as_set(run, progress.batch.step.recommendations, progress.done)
    return forms.as_typed(run.ledger.conditions, point.conditions, x=point.input_value)


def _stops(points: tuple[Recommendation, ...], unit: str) -> list[tuple[str, int]]:
    """Each set point, with its number of readings."""

    def text(point: Recommendation) -> str:
        further = (
            f"{name} {forms.level(name, value)}".removeprefix(f"{DIRECTION} ")
            for name, value in point.conditions.items()
        )
        return ", ".join([quantity(point.input_value, unit, 10), *further])

    return [(stop, len(list(same))) for stop, same in groupby(map(text, points))]
