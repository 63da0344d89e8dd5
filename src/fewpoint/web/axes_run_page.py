"""The page of a run with several axes: the next pose or load, corrections and results."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from flask import abort, redirect, request, url_for

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.errors import InputError
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.worksheets import Typed
from fewpoint.loop.axes.session import AxesSession, Measurement
from fewpoint.loop.steps import Outcome, Step
from fewpoint.report.axes.text import remarks
from fewpoint.web import downloads, fields, forms, results
from fewpoint.web.folder import Folder
from fewpoint.web.pages import Page, count_in, handle, render
from fewpoint.web.rows import Rows, rows_of_axes, selection_of
from fewpoint.web.wording import marking_one_of

_STATUS = {Outcome.RECOMMEND_NEXT: "Measuring", Outcome.PRECISION_MET: "Goal met"}


class AxesRunPage:
    def __init__(self, folder: Folder, name: str, run: AxesRun) -> None:
        self._folder, self._name, self._run = folder, name, run

    def __call__(self) -> Page:
        return handle(self._act, self._show)

    def _act(self, action: str) -> Page | None:
        form, run = request.form, self._run
        match action:
            case "" | "record":
                with marking_one_of(forms.axes_measurement_fields(run).values(), form):
                    self._record(count_in("after"), forms.axes_measurement(form, run))
            case "undo":
                run.exclude(number := count_in("number"), "undone")
                return redirect(url_for("run", name=self._name, again=number), 303)
            case "exclude":
                reason = forms.read(form, fields.REASON) or "no reason given"
                run.exclude(count_in("number"), reason)
            case "restore":
                run.restore(count_in("number"))
            case "note" | "download":
                title = downloads.note_details(self._folder, self._name)
                if action == "note":
                    return None
                fit, rows = _fit_and_rows(run.session)
                return downloads.send(self._folder, downloads.Source(fit, fit, rows), title)
            case _:
                abort(400)
        return redirect(url_for("run", name=self._name), 303)

    def _record(self, after: int, row: dict[str, Any]) -> None:
        """As the measurement that follows number `after`. A repeat of the call does nothing."""

        def if_next() -> Iterator[dict[str, Any]]:  # it is read while the run's file is locked
            if len(self._run.times) == after:
                yield row

        self._run.add_measurements(if_next())
        if self._run.measurements[after : after + 1] != (Measurement(**row),):
            raise InputError("The run has changed meanwhile, so this was not recorded.")

    def _show(self, problem: InputError | None) -> Page:
        session = self._run.session
        step, (fit, rows) = session.next_iteration(), _fit_and_rows(session)
        with self._folder.editing(self._name) as worksheet:
            worksheet.status = _STATUS.get(step.outcome, "Ended")
            worksheet.count = len(session.used)
        asked = [session.in_words(point) for point in step.recommendations]
        # What was typed is offered again, unless it was meant for a point that has passed.
        same_point = request.form.get("after", type=int) == len(rows)
        number = request.values.get("number", 0, type=int)
        is_picked = 0 < number <= len(rows) and request.form.get("do") != "undo"
        return render(
            "axes_run.html",
            problem,
            title=worksheet.title or self._name,
            details=worksheet.details,
            session=session,
            step=step,
            asked=asked,
            verdict=step.message.removesuffix(" ".join(asked)),
            latest=max(session.numbers, default=None),
            entry=forms.axes_measurement_fields(self._run),
            entered=request.form if same_point else _asked(session, step),
            picked=number if is_picked else None,
            notes=remarks(fit, np.array(session.numbers)) if fit else [],
            **results.shown(fit, rows, has_axes=True),
        )


def _fit_and_rows(session: AxesSession) -> tuple[AxesCalibration | None, Rows]:
    fit = None
    with suppress(InputError):  # the step says what is still needed
        fit = session.calibration
    excluded = {n: m.excluded for n, m in enumerate(session.measurements, start=1) if m.excluded}
    return fit, rows_of_axes("Measurement", selection_of(session), excluded, fit)


def _asked(session: AxesSession, step: Step) -> Typed:
    """After an undo the rig is where it was, so the actual inputs are offered again."""
    again = request.args.get("again", 0, type=int)
    if (
        again > 0
        and (since := session.measurements[again - 1 :])
        and all(m.excluded for m in since)
    ):
        return forms.as_typed(session.conditions, since[0].conditions, x=list(since[0].x or ()))
    if not step.recommendations:
        return {}
    point = step.recommendations[0]
    return forms.as_typed(session.conditions, point.conditions, x=point.input_value.tolist())
