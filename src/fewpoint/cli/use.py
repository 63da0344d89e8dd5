"""Commands that turn inputs into readings, and readings into values."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options, show
from fewpoint.errors import InputError
from fewpoint.files.typed import parse_reading
from fewpoint.files.writing import as_rows
from fewpoint.words import counted, heading, quantity, to_match

if TYPE_CHECKING:
    from fewpoint.calibration.inversion import Inversion
    from fewpoint.report.values import Value

_MOST_ROWS = 50
_coverage = click.option("--coverage", type=options.NUMBER, default=0.95, show_default=True)


@click.command(context_settings=options.NEGATIVE_NUMBERS)
@options.calibration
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
    results = as_rows({"x": inputs, **vars(found), "lower": band.lower, "upper": band.upper})
    if as_json:
        return show.as_json({"results": results, "coverage": coverage, "guarantee": band.guarantee})
    show.missing_conditions(record, conditions)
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
@options.calibration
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
    from fewpoint.report.values import described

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
        chosen = options.select_for(record, conditions, file, **columns)
        values, conditions = chosen.y.values, conditions | conditions_in(chosen)
    else:
        chosen, values = None, np.array([parse_reading(text, record.units[1]) for text in readings])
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
    show.missing_conditions(record, conditions)
    for row in described(record.calibration, values, found, 0 if output else _MOST_ROWS):
        show.say(_sentence(row, record.units, coverage))
    if output or len(values) > _MOST_ROWS:
        doubtful = int(np.sum(~(found.unique & found.in_range)))
        where = f"All are in {output}." if output else "Add -o FILE.csv to get them all."
        show.say(
            f"Of {counted(len(values), 'reading')}, {doubtful} are out of range or ambiguous.",
            where,
        )


def _results(readings: Any, found: "Inversion") -> list[dict[str, Any]]:
    names = ("value", "std", "lower", "upper", "in_range", "unique")
    columns = {"reading": readings, **{name: getattr(found, name).reshape(-1) for name in names}}
    solutions = found.solutions.reshape(len(readings), -1).tolist()
    rows = {name: column.tolist() for name, column in columns.items()}
    return as_rows(
        rows | {"solutions": [[x for x in row if not math.isnan(x)] for row in solutions]}
    )


def _sentence(row: "Value", units: tuple[str, str], coverage: float) -> str:
    said = f"{row.value} {units[0]}".rstrip() if row.value else ""
    if row.std:
        said += f", standard uncertainty {row.std} ({100 * coverage:g}%: {row.interval})"
    return (
        f"{row.reading} {units[1]}".rstrip() + f": {'; '.join(filter(None, [said, row.remark]))}."
    )
