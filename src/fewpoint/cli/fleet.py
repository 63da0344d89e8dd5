"""Commands for a production line."""

import sys
from dataclasses import asdict
from itertools import groupby
from typing import Any

import click

from fewpoint.cli import options, show
from fewpoint.errors import InputError
from fewpoint.files.writing import as_rows, is_run
from fewpoint.loop.steps import Recommendation
from fewpoint.words import as_typed, counted, duration, quantity

_MOST_SHOWN = 10


@click.command()
@click.argument("source", metavar="FOLDER|TABLE")
@click.option("-o", "--output", required=True, metavar="FOLDER", help="Where the results go.")
@click.option("--unit", metavar="COLUMN", help="A long table's column of names; 'unit' by default.")
@options.table
@options.model
@options.of_model
@options.periods
@click.option(
    "--condition", multiple=True, metavar="[NAME=]COLUMN", help="A further input. May be repeated."
)
@options.column("--direction", "up or down, or 1 or -1.")
@options.prior
@click.option(
    "--product",
    metavar="PRIOR.json|CAL.json",
    help="Write each unit's coefficients for this product's header; by default the prior's.",
)
@options.precision
@options.resolution
@options.reference
@click.option("--workers", type=int, help="Local processes; one per core by default.")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to run on instead.")
@click.option("--report", metavar="FILE.html", help="Write a page about the lot.")
@click.option("--goal", help="The std or ±tolerance against which the report gives the yield.")
@options.as_json
def fleet(source: str, output: str, prior: str | None, as_json: bool, **given: Any) -> None:
    """Fit many units: a folder of tables, or one long table."""

    from fewpoint.files.results import load, load_prior
    from fewpoint.fleet.run import fit_fleet

    report, goal = given.pop("report"), given.pop("goal")
    if goal and not report:
        raise InputError("--goal is for the lot's report. Add --report FILE.html.")
    pairs = options.parse_pairs(given.pop("condition"))
    given["conditions"] = {name: column or name for name, column in pairs.items()}
    given["product"] = given["product"] and load(given["product"])
    learned = load_prior(prior) if prior else None
    with click.progressbar(
        length=1, label="Fitting", file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:

        def advance(done: int, total: int) -> None:
            bar.length, bar.show_pos = total, True
            bar.update(done - bar.pos)

        found = fit_fleet(source, output, prior=learned, progress=advance, **given)
    if as_json:
        show.as_json(asdict(found))
    else:
        _show_some([f"Read {counted(n, 'unit')}: {read}." for read, n in found.columns.items()])
        _show_some(found.notes)
        _show_some([f"Odd: {unit}. {note}" for unit, note in found.odd.items()])
        _show_some([f"Failed: {unit}. {note}" for unit, note in found.failed.items()])
        done = f"Calibrated {found.units - len(found.failed)} of {counted(found.units, 'unit')}"
        earlier = f", {found.skipped} of them in an earlier run" if found.skipped else ""
        odd = f"; {len(found.odd)} odd" if found.compared else ""
        show.say(f"{done}{earlier}{odd}. See summary.csv, odd.csv and units/ in {output}.")
    if report:
        from fewpoint.report.lot import report_lot

        report_lot(output, report, goal)
        if not as_json:
            show.say(f"Wrote {report}.")
    if found.failed:
        raise SystemExit(2)


@click.command()
@click.argument("calibrations", nargs=-1, required=True, metavar="CAL.json...")
@click.option("-o", "--output", required=True, metavar="PRIOR.json")
def prior(calibrations: tuple[str, ...], output: str) -> None:
    """Learn a prior: what earlier units of a product have in common.

    A folder stands for the calibrations in it, or for those of a `fleet` that are not odd.
    """
    from fewpoint.files.results import save
    from fewpoint.files.tables.choices import listed
    from fewpoint.fleet.learning import learn_prior

    learned, odd = learn_prior(calibrations)
    save(learned, output)
    if odd:
        show.say(f"Left out as odd: {listed(odd, _MOST_SHOWN)}. To include one, name its file too.")
    show.say(f"Learned from {learned.units} units. Give `--prior {output}` to `new` or `fit`.")


def _show_some(lines: list[str]) -> None:
    for line in lines[:_MOST_SHOWN]:
        show.say(line)
    if len(lines) > _MOST_SHOWN:
        show.say(f"And {len(lines) - _MOST_SHOWN} more.")


@click.command()
@click.argument("prior", metavar="RUN|PRIOR.json")
@click.option("--points", type=int, default=3, show_default=True, help="Measurements per unit.")
@click.option("--step", type=options.NUMBER, help="The input can be set only in these steps.")
@options.settable
@options.as_json
def plan(
    prior: str, points: int, step: float | None, settings: str | None, include: str, as_json: bool
) -> None:
    """List the points that a run expects, or from a prior those to measure on every unit."""
    from fewpoint.files.results import load_prior
    from fewpoint.loop.single.fixed_plan import fixed_plan

    if is_run(prior):
        return _show_route(prior, as_json)
    found = fixed_plan(
        learned := load_prior(prior),
        points,
        step=step,
        settings=None if settings is None else options.parse_list(settings),
        include=options.parse_list(include),
    )
    if as_json:
        return show.as_json(asdict(found))
    x_unit, y_unit = learned.measured_in
    levels = as_rows(found.conditions) or [{}] * len(found.inputs)
    asked = (Recommendation(x, None, i + 1, levels[i]) for i, x in enumerate(found.inputs))
    show.say(f"Measure every unit at {'; '.join(show.point(at, x_unit) for at in asked)}.")
    show.say(
        f"Where it is worst, expect a standard uncertainty of {quantity(found.std, y_unit)} and a",
        f"95% band of ±{quantity(found.band, y_unit)}. The noise accounts for",
        f"{quantity(found.noise_std)}, and the curve for {quantity(found.curve_std)}.",
    )
    show.say(
        "That holds for units like the earlier ones. A defect between the points cannot be "
        "detected."
    )


def _show_route(path: str, as_json: bool) -> None:
    from fewpoint.files.runs.run import Run

    run = Run(path)
    session = run.session
    route = session.route()
    if as_json:
        return show.as_json({"route": list(map(asdict, route)), "seconds": session.seconds(route)})
    if not route:
        return show.say(f"Nothing is left to measure. See `fewpoint show {as_typed(path)}`.")
    rows, done = list[list[str]](), 0
    for point, same in groupby(show.point(at, run.units[0]) for at in route):
        readings = len(list(same))
        done += readings
        time = [duration(session.seconds(route[:done]))] if run.timing else []
        rows.append([str(len(rows) + 1), point, str(readings), *time])
    show.table(["", run.names[0], "readings", "done after"][: len(rows[0])], rows)
    show.say(
        f"Then see `fewpoint next {as_typed(path)}`: the readings may show that more points are "
        "needed, or fewer."
    )
