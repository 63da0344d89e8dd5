"""The command that fits measurements already taken."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options, show
from fewpoint.files.typed import fit_arguments
from fewpoint.words import DIRECTION, as_typed

if TYPE_CHECKING:
    from fewpoint.files.results.records import Record
    from fewpoint.files.tables.selection import Selection

_OF_THE_TABLE = ("x", "y", "sheet", "decimal", "condition", "direction", "time", "y_std", "x_std")


@click.command()
@click.argument("file")
@options.table
@options.axes
@options.known_axes
@options.model
@options.nominal
@options.of_model
@click.option(
    "--monotonic/--no-monotonic", default=None, help="The curve only rises, or only falls."
)
@options.periods
@options.prior
@options.std_columns
@options.amounts
@click.option(
    "--keep",
    type=int,
    multiple=True,
    metavar="LINE",
    help="Fit this line, even if it is an outlier.",
)
@click.option("--exclude", type=int, multiple=True, metavar="LINE", help="Leave it out.")
@options.condition_columns
@click.option(
    "--log/--no-log", default=None, help="Fit on a log axis. By default the inputs decide."
)
@click.option("--x-unit", help="The input's unit. A column in another is converted.")
@click.option("--y-unit", help="The reading's unit. A column in another is converted.")
@options.results
@options.as_json
def fit(file: str, output: str | None, plot: str | None, as_json: bool, **given: Any) -> None:
    """Fit a curve to a table of measurements."""
    from fewpoint.files.tables.fitting import as_asked, fit_table

    if options.stated() & set(options.OF_AXES):
        from fewpoint.cli import axes

        return axes.fit()
    given = options.for_one_axis(given)
    columns = {name: given.pop(name) for name in _OF_THE_TABLE}
    chosen = as_asked(options.select(file, **columns), given["x_unit"], given["y_unit"])
    settings, said = fit_arguments(given, chosen)
    record = fit_table(chosen, Path(file).name, **settings)
    written = show.write_results(record, output, plot)
    if as_json:
        return show.as_json(_fit_json(record) | {"conversions": [*chosen.conversions, *said]})
    show.selection(chosen, file)
    show.say(*said)
    show.calibration(record)
    for note in record.notes:
        show.say(note)
    _advise(record, chosen, given["model"], given["nominal"])
    if output:
        show.say(
            written, f"Turn readings into values with `fewpoint apply {as_typed(output)} READING`."
        )
    else:
        show.say(written, "Add -o CAL.json to save this calibration.")


def _advise(record: "Record", chosen: "Selection", model: str | None, nominal: str | None) -> None:
    fit = record.calibration
    if distorted := fit.wild and fit.diagnostics.wild_kept:
        lines = dict.fromkeys(record.numbers[list(fit.wild[:5])].astype(int).tolist())
        show.say(f"If that is a mistake, add {' '.join(f'--exclude {line}' for line in lines)}.")
    elif fit.wild or fit.suspects:
        show.say("To decide about such a line yourself, add --keep LINE or --exclude LINE.")
    for column in chosen.unused:
        if column.name.lower() == DIRECTION:
            show.say(f"To separate hysteresis from noise, add --direction {column.number}.")
        elif column.unit == chosen.y.unit != chosen.x.unit and column.unit:
            show.say(f"{column} is not used. If it is another run, add --y {column.number}.")
    if distorted or not fit.misfit:
        return
    if nominal:
        show.say("The band is widened for the lack of fit. Try a higher degree: --model poly:N.")
    elif model:
        show.say("The band is widened for the lack of fit. Leave out --model for a closer curve.")


def _fit_json(record: "Record") -> dict[str, Any]:
    fit = record.calibration
    plain = ["model", "finding", "rows", "range"]
    plain += ["noise_std", "visit_std", "residual_std", "lack_of_fit_std", "dof", "odd"]
    if fit.is_classical:
        plain += ["parameters", "parameter_std", "parameter_covariance"]
    if fit.is_polynomial:
        plain += ["coefficients", "coefficient_std", "coefficient_covariance"]
    shown = ["name", "change", "largest_change", "change_in_input", "matters"]
    shown += ["zero_coefficient", "span_coefficient"]
    return {name: getattr(fit, name) for name in plain} | {
        "names": record.names,
        "units": record.units,
        "effects": [{name: getattr(effect, name) for name in shown} for effect in fit.effects],
        "wild_lines": record.numbers[list(fit.wild)].astype(int),
        "suspect_lines": record.numbers[list(fit.suspects)].astype(int),
        "left_out": [{"line": row.number, "reason": row.reason} for row in record.left_out],
    }
