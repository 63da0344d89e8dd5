"""The command that tests a calibration against new measurements, or against earlier ones."""

from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options, show
from fewpoint.errors import InputError
from fewpoint.units import conversion, names_a_difference
from fewpoint.words import heading, quantity, to_match

if TYPE_CHECKING:
    from fewpoint.files.results.records import Record
    from fewpoint.files.tables.grid import Indices
    from fewpoint.fit.check import Check


@click.command()
@options.calibration
@click.argument("file", required=False)
@options.table
@options.axes
@options.known_axes
@options.condition_columns
@click.option(
    "--by", metavar="COLUMN", help="Check each value of this column, such as a day, separately."
)
@options.history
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
    columns = options.for_one_axis(columns)
    chosen = options.select_for(record, held, file, **columns) if file else None
    earlier = _drift_steps(record, history, calibrated, plot) if history else []
    if earlier and not as_json:
        _show_steps(earlier, record, plot)
    if not (file and chosen):
        return show.as_json({"earlier": earlier}) if as_json else None
    groups = check_table(record.calibration, chosen, held)
    holds = all(found.holds for _, _, found in groups)
    if as_json:
        listed = [
            {"group": group, "lines": chosen.lines[rows], **vars(found)}
            for group, rows, found in groups
        ]
        result = {"holds": holds, "groups": listed, "earlier": earlier}
        show.as_json(result | {"conversions": chosen.conversions})
    else:
        show.selection(chosen, file)
        show.missing_conditions(record, held | chosen.columns)
        show.say(show.check_verdict(holds))
        by = chosen.columns["by"].name if "by" in chosen.columns else ""
        for group, rows, found in groups:
            name = "" if group is None else f"{by} {quantity(group, digits=10)}: "
            _show_check(name, found, chosen.lines[rows], record.units[1])
        if beyond := sum(int((~found.in_range).sum()) for _, _, found in groups):
            show.say(f"{beyond} of the points lie outside the calibrated range.")
    if not holds:
        raise SystemExit(show.FAILED)


def _show_check(name: str, found: "Check", lines: "Indices", unit: str) -> None:
    shifted = ", and the readings have shifted together" if found.shifted else ""
    outside = f"{found.outside.sum()} of {len(lines)} points are outside their limits{shifted}"
    verdict = "holds" if found.holds else "does NOT hold"
    show.say(f"{name}{verdict} ({outside})" if name else f"{outside}.")
    for at in found.outside.nonzero()[0]:
        error, limit = quantity(found.error[at], unit), quantity(found.limit[at], unit)
        show.say(f"  line {lines[at]} has a residual of {error}; its limit is ±{limit}")


def _drift_steps(
    record: "Record", history: tuple[str, ...], calibrated: str | None, plot: str | None
) -> list[dict[str, Any]]:
    """Each step from one calibration to the next, where it is largest."""
    import numpy as np

    from fewpoint.fit.history import drift
    from fewpoint.report.enclosures import dated

    earlier = dated(history)
    try:
        day = date.fromisoformat(calibrated or "".join(record.measured)[:10])
    except ValueError:
        day = date.min
    if day <= max(earlier):
        raise InputError(
            "A history needs this calibration's date, later than the others. Give --calibrated "
            "YYYY-MM-DD."
        )
    fits, slope = earlier | {day: record.calibration}, None
    if names_a_difference(record.names[1]):
        shown = conversion(*record.units, difference=True)
        if not shown and any(fit.reference_std for fit in fits.values()):
            raise InputError(
                f"The reference's share of {record.names[1]} depends on the nominal curve. Use "
                "`fewpoint certificate` with --history and --nominal."
            )
        slope = partial(np.full_like, fill_value=shown.scale if shown else 1.0)
    found = drift(fits, slope)
    if plot:
        from fewpoint.report.figures import drift_figure
        from fewpoint.report.plots import save_figure

        save_figure(drift_figure(found, record.names, record.units), plot)
    return found.largest_steps


def _show_steps(steps: list[dict[str, Any]], record: "Record", plot: str | None) -> None:
    show.say("The largest change of the reading between calibrations, with its uncertainty at 95%:")
    x_unit, y_unit = record.units
    sizes = (heading(name, y_unit) for name in ("change", "U", "per year"))
    show.table(
        ["from", "to", heading(f"at {record.names[0]}", x_unit), *sizes],
        (
            [
                step["from"],
                step["to"],
                quantity(step["input"], digits=6),
                *(to_match(step[name], step["expanded"]) for name in ("change", "expanded")),
                quantity(step["per_year"], digits=2),
            ]
            for step in steps
        ),
    )
    show.say(f"Wrote {plot}." if plot else "")
