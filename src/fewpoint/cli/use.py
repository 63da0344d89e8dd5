"""Commands that use a finished calibration."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import drift, options, show
from fewpoint.errors import InputError
from fewpoint.words import TIME, counted, heading, quantity, to_match

if TYPE_CHECKING:
    from fewpoint.calibration.inversion import Inversion
    from fewpoint.files.results.records import Record
    from fewpoint.files.tables.grid import Indices
    from fewpoint.fit.check import Check

NOT_HELD = 3
_MOST_ROWS = 50
_coverage = click.option("--coverage", type=options.NUMBER, default=0.95, show_default=True)


@click.command(context_settings=options.NEGATIVE_NUMBERS)
@click.argument("calibration", metavar="CAL.json")
@click.argument("inputs", nargs=-1, required=True, type=options.NUMBER, metavar="X...")
@options.at
@_coverage
@options.as_json
def predict(
    calibration: str, inputs: tuple[float, ...], at: tuple[str, ...], coverage: float, as_json: bool
) -> None:
    """Say what the sensor reads at given inputs.

    For several axes, give one value for each input.
    """
    from fewpoint.files.results import load_fitted
    from fewpoint.files.results.records import Record

    if not isinstance(record := load_fitted(calibration), Record):
        from fewpoint.cli import axes

        return axes.predict(record)
    conditions = options.parse_conditions(at)
    found = record.calibration.predict(inputs, conditions)
    band = record.calibration.interval(inputs, coverage, conditions)
    results = _rows({"x": inputs, **vars(found), "lower": band.lower, "upper": band.upper})
    if as_json:
        return show.as_json({"results": results, "coverage": coverage, "guarantee": band.guarantee})
    _say_missing(record, conditions)
    x_name, y_name = map(heading, record.names, record.units)
    show.table(
        [x_name, y_name, "curve std", "reading std", f"{100 * coverage:g}% of readings", ""],
        (
            [
                quantity(r["x"], digits=10),
                to_match(r["mean"], r["curve_std"]),
                *(to_match(r[name], r[name]) for name in ("curve_std", "std")),
                f"{to_match(r['lower'], r['std'])} to {to_match(r['upper'], r['std'])}",
                "" if r["in_range"] else "outside the calibrated range",
            ]
            for r in results
        ),
    )


@click.command(context_settings=options.NEGATIVE_NUMBERS)
@click.argument("calibration", metavar="CAL.json")
@click.argument("readings", nargs=-1, metavar="READING...")
@click.option("--file", help="Take the readings from a table instead.")
@options.table
@options.axes
@options.condition_columns
@click.option("--mean", is_flag=True, help="The readings are repeats of one input.")
@click.option(
    "--reading-std",
    type=options.NUMBER,
    help="The standard deviation of one reading, if it is known.",
)
@click.option(
    "--tare", type=options.NUMBER, help="A reading whose value is subtracted from each result."
)
@options.at
@_coverage
@click.option("-o", "--output", metavar="FILE.csv", help="Write every result to a table.")
@options.as_json
def apply(
    calibration: str,
    readings: tuple[str, ...],
    file: str | None,
    at: tuple[str, ...],
    output: str | None,
    as_json: bool,
    mean: bool,
    reading_std: float | None,
    tare: float | None,
    coverage: float,
    **columns: Any,
) -> None:
    """Turn readings into values with their uncertainty."""
    import numpy as np

    from fewpoint.files.results import load_fitted
    from fewpoint.files.results.records import Record
    from fewpoint.files.tables.fitting import conditions_in
    from fewpoint.files.tables.values import write_values

    if not isinstance(record := load_fitted(calibration), Record):
        from fewpoint.cli import axes

        return axes.apply(record)
    columns = options.for_one_axis(columns)
    conditions = dict[str, Any](options.parse_conditions(at))
    if len(readings) == 1 and not file and Path(readings[0]).is_file():
        file, readings = readings[0], ()
    if bool(file) == bool(readings):
        raise InputError("Give either readings, or a file of them.")
    if file:
        del columns["x"]
        chosen = options.select(file, usual=_usual(record, conditions), **columns)
        chosen = chosen.in_units(record.units, "the calibration is", record.names)
        values, conditions = chosen.y.values, conditions | conditions_in(chosen)
    else:
        chosen, values = None, np.array([options.parse_number(text) for text in readings])
    found = record.calibration.invert(
        values, conditions, mean=mean, reading_std=reading_std, coverage=coverage, tare=tare
    )
    values = np.atleast_1d(record.calibration.mean_of(values)) if mean else values
    if output:
        write_values(output, values, found, None if mean or not chosen else chosen.lines)
    if as_json:
        left_out = [{"line": n, "reason": why} for n, why in (chosen.left_out if chosen else [])]
        results = _results(values, found)
        return show.as_json(
            {"results": results, "turning_points": found.turning_points, "left_out": left_out}
            | {"conversions": chosen.conversions if chosen else ()}
        )
    if chosen and file:
        show.selection(chosen, file)
    _say_missing(record, conditions)
    for result in _results(values, found, 0 if output else _MOST_ROWS):
        show.say(_sentence(result, record, coverage))
    if output or len(values) > _MOST_ROWS:
        doubtful = int(np.sum(~(found.unique & found.in_range)))
        where = f"All are in {output}." if output else "Add -o FILE.csv to get them all."
        show.say(
            f"Of {counted(len(values), 'reading')}, {doubtful} are out of range or ambiguous.",
            where,
        )


def _usual(record: "Record", given: dict[str, Any]) -> dict[str, str]:
    """The columns that the calibration was fitted to."""
    further = {e.name: e.name for e in record.calibration.effects if e.name not in (*given, TIME)}
    return dict(zip("xy", record.names, strict=True)) | further


def _say_missing(record: "Record", given: dict[str, Any]) -> None:
    for effect in record.calibration.effects:
        if effect.name not in (*given, TIME):
            show.say(
                f"{effect.name} is not given, so its effect counts as uncertainty.",
                f"Add --at {effect.name}=VALUE, or for a file --condition {effect.name}=COLUMN.",
            )


def _rows(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _results(readings: Any, found: "Inversion", most: int | None = None) -> list[dict[str, Any]]:
    names = ("value", "std", "lower", "upper", "in_range", "unique")
    columns = {"reading": readings, **{name: getattr(found, name).reshape(-1) for name in names}}
    solutions = found.solutions.reshape(len(readings), -1)[:most].tolist()
    rows = {name: column[:most].tolist() for name, column in columns.items()}
    return _rows(rows | {"solutions": [[x for x in row if x == x] for row in solutions]})


def _sentence(result: dict[str, Any], record: "Record", coverage: float) -> str:
    (x_unit, y_unit), std = record.units, result["std"]
    reading = quantity(result["reading"], y_unit, 10)
    if not result["solutions"]:
        return f"{reading}: no input in or near the calibrated range gives this reading."
    outside = "" if result["in_range"] else " OUTSIDE the calibrated range, so it is not reliable."
    if result["reading"] in record.calibration.curve.rails and not result["unique"]:
        inputs = " to ".join(quantity(x, x_unit, 5) for x in result["solutions"][:2])
        return f"{reading}: CLIPPED, so any input from {inputs}, or beyond the range."
    if not result["unique"]:
        inputs = " or ".join(quantity(x, x_unit, 5) for x in result["solutions"])
        turns = ", ".join(quantity(x, x_unit, 5) for x in record.calibration.turning_points)
        why = f"the curve turns at {turns}" if turns else "more than one input gives it"
        if record.calibration.diagnostics.wrap:
            why = "the readings seem to wrap, so fit again with --period"
        return f"{reading}: AMBIGUOUS, {inputs}; {why}.{outside}"
    band = f"{to_match(result['lower'], std)} to {to_match(result['upper'], std)}"
    value = to_match(result["value"], std, x_unit)
    return (
        f"{reading}: {value}, standard uncertainty {to_match(std, std)} ({100 * coverage:g}%: "
        f"{band}).{outside}"
    )


@click.command()
@click.argument("calibration", metavar="CAL.json")
@click.argument("file", required=False)
@options.table
@options.axes
@options.known_axes
@options.condition_columns
@click.option(
    "--by", metavar="COLUMN", help="Check each value of this column, such as a day, separately."
)
@click.option(
    "--history",
    multiple=True,
    metavar="DATE=CAL.json",
    help="An earlier calibration. May be repeated.",
)
@click.option(
    "--calibrated", metavar="DATE", help="The date of CAL.json, unless a run recorded it."
)
@options.at
@click.option("--plot", metavar="FILE.png", help="Draw the history's drift.")
@options.as_json
def check(
    calibration: str,
    file: str | None,
    history: tuple[str, ...],
    calibrated: str | None,
    plot: str | None,
    at: tuple[str, ...],
    as_json: bool,
    **columns: Any,
) -> None:
    """Test a calibration against new measurements, or compare it with earlier ones.

    The exit status is 3 if it no longer holds.
    """
    from fewpoint.files.results import load_fitted
    from fewpoint.files.results.records import Record
    from fewpoint.files.tables.fitting import check_table

    if not isinstance(record := load_fitted(calibration), Record):
        from fewpoint.cli import axes

        return axes.check(record)
    if not history and (calibrated or plot or not file):
        raise InputError(
            "--calibrated and --plot go with --history."
            if file
            else "Give a FILE of new measurements, or earlier calibrations with --history."
        )
    if not file and (given := sorted(options.stated() & set(columns))):
        raise InputError(f"--{given[0]} describes a table, but no FILE is given.")
    held = options.parse_conditions(at)
    columns = options.for_one_axis(columns) | {"usual": _usual(record, held)}
    chosen = options.select(file, **columns) if file else None
    chosen = chosen and chosen.in_units(record.units, "the calibration is", record.names)
    earlier = drift.compare(record, history, calibrated, plot) if history else []
    if earlier and not as_json:
        drift.show_steps(earlier, record, plot)
    if not (file and chosen):
        return show.as_json({"earlier": earlier}) if as_json else None
    groups = check_table(record.calibration, chosen, held)
    holds = all(found.holds for _, _, found in groups)
    if as_json:
        listed = [
            {"group": group, "lines": chosen.lines[rows], **vars(found)}
            for group, rows, found in groups
        ]
        show.as_json(
            {
                "holds": holds,
                "groups": listed,
                "earlier": earlier,
                "conversions": chosen.conversions,
            }
        )
    else:
        show.selection(chosen, file)
        _say_missing(record, held | chosen.columns)
        show.say(
            "The calibration still holds."
            if holds
            else "The calibration failed the check. Find the cause, or calibrate again."
        )
        by = chosen.columns["by"].name if "by" in chosen.columns else ""
        for group, rows, found in groups:
            name = "" if group is None else f"{by} {quantity(group, digits=10)}: "
            _show_check(name, found, chosen.lines[rows], record.units[1])
        if beyond := sum(int((~found.in_range).sum()) for _, _, found in groups):
            show.say(f"{beyond} of the points lie outside the calibrated range.")
    if not holds:
        raise SystemExit(NOT_HELD)


def _show_check(name: str, found: "Check", lines: "Indices", unit: str) -> None:
    shifted = ", and the readings have shifted together" * found.shifted
    outside = f"{found.outside.sum()} of {len(lines)} points are outside their limits{shifted}"
    verdict = "holds" if found.holds else "does NOT hold"
    show.say(f"{name}{verdict} ({outside})" if name else f"{outside}.")
    for at in found.outside.nonzero()[0]:
        error, limit = quantity(found.error[at], unit), quantity(found.limit[at], unit)
        show.say(f"  line {lines[at]} has a residual of {error}; its limit is ±{limit}")
