"""What the commands do for a sensor with several axes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.cli import options, show
from fewpoint.errors import InputError
from fewpoint.files.results import save
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.tables.axes import AxesSelection, select_axes, select_for, write_vectors
from fewpoint.files.tables.table import Table, read_table
from fewpoint.files.typed import axes_run_arguments, parse_vector
from fewpoint.files.writing import is_run
from fewpoint.loop.steps import Outcome
from fewpoint.report.axes import text
from fewpoint.report.axes.readings import value_table, worst_error
from fewpoint.words import as_typed, counted, heading, quantity, to_match

_MOST_ROWS = 50
_TABLE = ("file", "sheet", "decimal", "condition", "axes", "as_json")
_KNOWN = ("inputs", "faces", "magnitude")


def fit() -> None:
    given = options.only(*_TABLE, *_KNOWN, "x_unit", "y_unit", "exclude", "output", "plot")
    chosen = _select(given, (given["x_unit"] or "", given["y_unit"] or ""), "they are asked for")
    chosen = chosen.without(given["exclude"])
    found = chosen.fit(given["magnitude"])
    written = _write(found, given["output"], given["plot"])
    if given["as_json"]:
        plain = ["offset", "offset_std", "matrix", "matrix_std", "gains", "gain_std", "correction"]
        plain += ["noise_std", "dof", "input_names", "reading_names", "units"]
        return show.as_json(
            {name: getattr(found, name) for name in plain}
            | {
                "terms": {name: found.weights[row] for name, row in found.terms.items()},
                "disturbed_lines": chosen.lines[list(found.disturbed)],
                "notes": [*chosen.notes, *found.notes],
            }
        )
    _show(found, chosen.lines)
    show.say(written or "Add -o CAL.json to save this calibration.")


def predict(fit: AxesCalibration) -> None:
    given = options.only("calibration", "inputs", "at", "as_json")
    readings = fit.predict(given["inputs"], options.parse_conditions(given["at"]))
    if given["as_json"]:
        return show.as_json(
            {"names": fit.reading_names, "mean": readings, "noise_std": fit.noise_std}
        )
    show.table(
        ["", heading("expected", fit.units[1]), "noise std"],
        (
            [name, to_match(mean, std), to_match(std, std)]
            for name, mean, std in zip(fit.reading_names, readings, fit.noise_std, strict=True)
        ),
    )
    show.say("The noise is that of one reading, and leaves out the uncertainty of the fit.")


def apply(fit: AxesCalibration) -> None:
    given = options.only(*_TABLE, "calibration", "readings", "at", "coverage", "output")
    typed, at = given["readings"], dict[str, Any](options.parse_conditions(given["at"]))
    if len(typed) == 1 and not given["file"] and Path(typed[0]).is_file():
        given["file"], typed = typed[0], ()
    if bool(typed) == bool(given["file"]):
        raise InputError("Give either a reading, or a file of them.")
    if typed:
        readings, lines = (
            np.array([parse_vector(" ".join(typed), len(fit.reading_names))]),
            np.array([1]),
        )
    else:
        chosen = _select_for(fit, given)
        readings, lines, at = chosen.y, chosen.lines, at | chosen.conditions
    found = fit.invert(readings, at, coverage=given["coverage"])
    if output := given["output"]:
        write_vectors(output, fit.input_names, found, lines)
    if given["as_json"]:
        return show.as_json({"names": fit.input_names, "lines": lines, **vars(found)})
    if not output:
        show.say(f"Each value is followed by its interval at {100 * given['coverage']:g}%.")
        headings, rows = value_table(fit, found, _MOST_ROWS)
        show.table(["", *headings], ([str(n), *row] for n, row in zip(lines, rows, strict=False)))
    if output or len(lines) > _MOST_ROWS:
        show.say(
            f"Of {counted(len(lines), 'reading')}, {np.sum(~found.in_range)} are out of range.",
            f"All are in {output}." if output else "Add -o FILE.csv to get them all.",
        )


def check(fit: AxesCalibration) -> None:
    given = options.only(*_TABLE, *_KNOWN, "calibration")
    if not given["file"]:
        raise InputError("Give a FILE of new measurements.")
    chosen = _select_for(fit, given)
    found = chosen.check(fit, given["magnitude"])
    if given["as_json"]:
        show.as_json({"lines": chosen.lines, **vars(found)})
    else:
        show.say(
            show.check_verdict(found.holds),
            f"{found.outside.sum()} of {len(chosen.lines)} are outside their limits.",
            "The readings have shifted together." * found.shifted,
        )
        if found.outside.sum() > _MOST_ROWS:
            show.say(f"The first {_MOST_ROWS} are:")
        for row in found.outside.nonzero()[0][:_MOST_ROWS]:
            what, *sizes = worst_error(fit, found, row)
            error, limit = (quantity(size, fit.units[0]) for size in sizes)
            line = chosen.lines[row]
            show.say(f"  line {line}: {what} has a residual of {error}; its limit is ±{limit}")
    if not found.holds:
        raise SystemExit(show.FAILED)


def new() -> None:
    taken = ["magnitude", "dip", "load", "goal", "x_unit", "y_unit", "condition"]
    taken += ["max_iterations", "seed", *["batch"] * ("batch" in options.stated())]
    given = options.only("path", *taken)
    run = AxesRun.create(given["path"], **axes_run_arguments({n: given[n] for n in taken}))
    show.say(run.session.goal.said)


def next_step(run: AxesRun, path: str, as_json: bool) -> None:
    step = run.next_iteration()
    if as_json:
        return show.as_json(asdict(step) | {"measurements": len(run.session.used)})
    show.say(step.message)
    if not step.recommendations:
        return show.say(f"See it with `fewpoint show {as_typed(path)}`.")
    values = "X Y Z" if run.session.magnitude else "INPUTS... READINGS..."
    show.say(f"Record what the sensor reads with `fewpoint add {as_typed(path)} {values}`.")


def add(run: AxesRun, values: Sequence[float]) -> None:
    given = options.only("path", "x", "readings", "at")
    count = 0 if run.session.magnitude else len(run.session.range)
    at = options.parse_conditions(given["at"])
    number = run.add_measurement(values[:count] or None, values[count:], conditions=at)
    show.say(f"Recorded measurement {number}.", run.session.remark)


def import_table(run: AxesRun) -> None:
    given, session = options.only(*_TABLE, "path", "inputs"), run.session
    if is_run(given["file"]):
        raise InputError("A run of several axes imports a table, and not another run.")
    if bool(given["inputs"]) == bool(session.magnitude):
        raise InputError(
            "This run knows only the field's strength. Leave out --inputs."
            if session.magnitude
            else "Name the columns of the inputs with --inputs A,B,C, in the run's order."
        )
    chosen = _select(given, session.units, "the run is")
    run.add_measurements(
        {
            "x": None if chosen.x is None else chosen.x[row],
            "y": y,
            "conditions": {name: values[row] for name, values in chosen.conditions.items()},
            "imported": True,
        }
        for row, y in enumerate(chosen.y)
    )


def show_run(run: AxesRun, output: str | None, plot: str | None, as_json: bool) -> None:
    session = run.session
    written = _write(session.calibration, output, plot) if output or plot else ""
    taken = list(zip(session.measurements, run.times, strict=False))
    if as_json:
        return show.as_json({"measurements": [asdict(m) | {"time": time} for m, time in taken]})
    for number, (m, _) in enumerate(taken, start=1):
        sides = (", ".join(quantity(v, digits=15) for v in side) for side in (m.y, m.x) if side)
        at = (f"{name} {quantity(value, digits=15)}" for name, value in m.conditions.items())
        show.say(f"{number:>4}.", " at ".join([*sides, *at]), f"({m.excluded})" * bool(m.excluded))
    for time, reason in run.failures:
        show.say(f"A reading failed at {time}: {reason}")
    step = session.next_iteration()
    if written or step.outcome is Outcome.PRECISION_MET:
        _show(session.calibration, np.array(session.numbers))
    show.say(step.message, written)


def guide(run: AxesRun) -> None:
    """Ask a person for each reading, until the run stops or they do."""
    if "replay" in options.stated():
        raise InputError(
            "--replay does not apply to several axes. Add a recording with `fewpoint import`."
        )
    given, session = options.only("path", "output", "plot"), run.session
    show.say(
        f"Type each reading as {session.reading_in_words}, with spaces or commas between.",
        "Each is saved at once.",
    )
    show.say("Type u to undo the last reading, or q to stop for now.")
    while (step := run.next_iteration()).recommendations:
        point = step.recommendations[0]
        show.say(step.message)
        try:
            if (answer := click.prompt("Reading").strip().lower()) in ("q", "quit"):
                raise click.Abort
            if answer in ("u", "undo"):
                show.say(f"Measurement {run.undo()} is undone.")
                continue
            reading = parse_vector(answer, session.reading_count[0])
            observed = [name for name in session.conditions if name not in point.conditions]
            at = {name: options.parse_number(click.prompt(f"  {name}")) for name in observed}
            x = None if session.magnitude else point.input_value
            run.add_measurement(x, reading, conditions=point.conditions | at)
            if remark := run.session.remark:
                show.say(remark)
        except InputError as error:
            show.say(str(error))
        except click.Abort:
            kept = counted(len(run.session.used), "measurement")
            show.say(f"\nStopped with {kept} saved. Repeat the command to continue.")
            raise SystemExit(show.FAILED) from None
    _show(run.calibration, np.array(run.session.numbers))
    show.say(step.message, _write(run.calibration, given["output"], given["plot"]))
    if step.outcome is not Outcome.PRECISION_MET:
        raise SystemExit(show.FAILED)


def _select(given: dict[str, Any], units: tuple[str, str], whose: str) -> AxesSelection:
    table, conditions = _read(given)
    chosen = select_axes(table, given["axes"], given["inputs"], given.get("faces"), conditions)
    return _announced(chosen.in_units(units, whose), given)


def _select_for(fit: AxesCalibration, given: dict[str, Any]) -> AxesSelection:
    table, conditions = _read(given)
    held = options.parse_pairs(given.get("at", ()))
    known = {name: given[name] for name in _KNOWN if name in given}
    chosen = select_for(fit, table, given["axes"], conditions, held, **known)
    return _announced(chosen, given)


def _read(given: dict[str, Any]) -> tuple[Table, dict[str, str]]:
    """The table, and the column of each condition."""
    table = read_table(given["file"], given["sheet"], given["decimal"])
    pairs = options.parse_pairs(given["condition"]).items()
    return table, {name if c else table.find(name).name: c or name for name, c in pairs}


def _announced(chosen: AxesSelection, given: dict[str, Any]) -> AxesSelection:
    if not given.get("as_json"):
        rows = counted(len(chosen.lines), "row")
        show.say(
            f"Read {rows} of {given['file']}: {', '.join(chosen.reading_names)}.", *chosen.notes
        )
    return chosen


def _show(fit: AxesCalibration, lines: Any) -> None:
    for listing in text.listings(fit):
        click.echo(f"\n{listing.title}:")
        show.table(listing.header, listing.rows)
    click.echo()
    for remark in text.remarks(fit, lines):
        show.say(remark)


def _write(fit: AxesCalibration, output: str | None, plot: str | None) -> str:
    if output:
        save(fit, output)
    if plot:
        from fewpoint.report.axes.plots import axes_figure
        from fewpoint.report.plots import save_figure

        save_figure(axes_figure(fit), plot)
    written = " and ".join(filter(None, [output, plot]))
    return f"Wrote {written}." if written else ""
