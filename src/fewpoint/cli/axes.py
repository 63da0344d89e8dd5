"""What the commands do for a sensor with several axes."""

import re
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
from fewpoint.files.tables.axes import AxesSelection, select_axes, write_vectors
from fewpoint.files.tables.table import read_table
from fewpoint.files.writing import is_run
from fewpoint.fit.axes.calibrate import calibrate_axes
from fewpoint.fit.axes.check import check_axes
from fewpoint.loop.steps import Outcome
from fewpoint.report.axes import text
from fewpoint.words import as_typed, counted, heading, quantity, to_match

_MOST_ROWS = 50
_FAILED = 3
_TABLE = ("file", "sheet", "decimal", "condition", "axes", "as_json")
_KNOWN = ("inputs", "faces", "magnitude")


def fit() -> None:
    given = options.only(*_TABLE, *_KNOWN, "x_unit", "y_unit", "output", "plot")
    chosen = _select(given, (given["x_unit"] or "", given["y_unit"] or ""), "they are asked for")
    found = calibrate_axes(
        chosen.x,
        chosen.y,
        magnitude=given["magnitude"],
        conditions=chosen.conditions,
        units=chosen.units,
        input_names=chosen.input_names,
        reading_names=chosen.reading_names,
    )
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
        readings, lines = np.array([[options.parse_number(word) for word in typed]]), np.array([1])
    else:
        chosen = _select(given, fit.units, "the calibration is", fit)
        readings, lines, at = chosen.y, chosen.lines, at | chosen.conditions
    found = fit.invert(readings, at, coverage=given["coverage"])
    if output := given["output"]:
        write_vectors(output, fit.input_names, found, lines)
    if given["as_json"]:
        return show.as_json({"names": fit.input_names, "lines": lines, **vars(found)})
    if not output:
        show.say(f"Each value is followed by its interval at {100 * given['coverage']:g}%.")
        show.table(
            ["", *(heading(name, fit.units[0]) for name in fit.input_names), ""],
            (
                [
                    str(line),
                    *(
                        f"{to_match(v, h)} ± {to_match(h, h)}" if h > 0 else "none"
                        for v, h in pairs
                    ),
                    "" if found.in_range[row] else "OUTSIDE the calibrated range",
                ]
                for row, line in enumerate(lines[:_MOST_ROWS])
                for pairs in [zip(found.value[row], (found.upper - found.value)[row], strict=True)]
            ),
        )
    if output or len(lines) > _MOST_ROWS:
        show.say(
            f"Of {counted(len(lines), 'reading')}, {np.sum(~found.in_range)} are out of range.",
            f"All are in {output}." if output else "Add -o FILE.csv to get them all.",
        )


def check(fit: AxesCalibration) -> None:
    given = options.only(*_TABLE, *_KNOWN, "calibration")
    if not given["file"]:
        raise InputError("Give a FILE of new measurements.")
    chosen = _select(given, fit.units, "the calibration is", fit)
    magnitude = given["magnitude"] or (fit.magnitude if given["faces"] else None)
    if not (magnitude or fit.magnitude) and (given["faces"] or chosen.x is None):
        faces = "give both --faces COLUMN and --magnitude STRENGTH, or " * (len(fit.offset) == 3)
        raise InputError(
            f"This calibration was fitted to known inputs, so the check needs them too: {faces}"
            "name the inputs' columns with --inputs A,B,C."
        )
    found = check_axes(fit, chosen.x, chosen.y, chosen.conditions, magnitude)
    if given["as_json"]:
        show.as_json({"lines": chosen.lines, **vars(found)})
    else:
        for row in found.outside.nonzero()[0][:_MOST_ROWS]:
            axis = (np.abs(found.error[row]) / found.limit[row]).argmax()
            error, limit = (
                quantity(v[row, axis], fit.units[0]) for v in (found.error, found.limit)
            )
            what = "length" if chosen.x is None else fit.input_names[axis]
            show.say(
                f"  line {chosen.lines[row]}: {what} has a residual of {error}; its limit is "
                f"±{limit}"
            )
        show.say(
            f"{found.outside.sum()} of {len(chosen.lines)} are outside their limits.",
            "The readings have shifted together." * found.shifted,
            "The calibration still holds."
            if found.holds
            else "The calibration failed the check. Find the cause, or calibrate again.",
        )
    if not found.holds:
        raise SystemExit(_FAILED)


def new() -> None:
    passed = ("magnitude", "dip", "max_iterations", "seed")
    given = options.only(*passed, "path", "goal", "load", "x_unit", "y_unit", "condition", "batch")
    loads = {n: options.parse_list(s) for n, s in options.parse_pairs(given["load"]).items()}
    if any(len(ends) != 2 for ends in loads.values()):
        raise InputError("Give each input its range, as in --load Fx=-200,200.")
    spans = options.parse_pairs(given["condition"]).items()
    run = AxesRun.create(
        given["path"],
        list(loads.values()) or None,
        given["goal"],
        input_names=list(loads),
        units=(given["x_unit"], given["y_unit"]),
        conditions={name: options.parse_list(span) or None for name, span in spans},
        **{name: given[name] for name in (*passed, *["batch"] * ("batch" in options.stated()))},
    )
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
            reading = _typed_reading(answer, session.reading_count[0])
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
            raise SystemExit(_FAILED) from None
    _show(run.calibration, np.array(run.session.numbers))
    show.say(step.message, _write(run.calibration, given["output"], given["plot"]))
    if step.outcome is not Outcome.PRECISION_MET:
        raise SystemExit(_FAILED)


def _typed_reading(answer: str, fewest: int) -> list[float]:
    """A comma inside a word parts two numbers only where it cannot be a decimal comma."""
    words = [w.strip(",") for w in re.findall(r"[^\s;()\[\]]+", answer) if w != ","]
    if len(words) == 1 or (len(words) < fewest and "." in answer):
        words = ",".join(words).split(",")
    return [options.parse_number(word) for word in words]


def _select(
    given: dict[str, Any], units: tuple[str, str], whose: str, fit: AxesCalibration | None = None
) -> AxesSelection:
    """A calibration's own columns are taken where the table has them, and no others are named."""
    table = read_table(given["file"], given["sheet"], given["decimal"])
    present = {name for c in table.columns for name in (c.name, heading(c.name, c.unit))}
    axes, inputs = given["axes"], given.get("inputs", ())
    conditions = {
        name if choice else table.find(name).name: choice or name
        for name, choice in options.parse_pairs(given["condition"]).items()
    }
    if fit:
        typed = options.parse_pairs(given.get("at", ()))
        conditions = {n: n for n in fit.conditions if n in present and n not in typed} | conditions
        axes = axes or fit.reading_names * (set(fit.reading_names) <= present)
        if "inputs" in given and not (fit.magnitude or given["faces"] or given["magnitude"]):
            inputs = inputs or fit.input_names * (set(fit.input_names) <= present)
    chosen = select_axes(table, axes, inputs, given.get("faces"), conditions).in_units(units, whose)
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
