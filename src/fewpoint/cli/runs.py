"""Commands on a stored run, one step at a time."""

from dataclasses import asdict
from typing import Any

import click

from fewpoint.cli import options, show
from fewpoint.errors import InputError
from fewpoint.files.typed import run_arguments
from fewpoint.words import as_typed, counted, duration, heading, quantity


@click.command()
@options.run
@click.option("--range", nargs=2, type=options.NUMBER, metavar="LO HI")
@options.magnitude
@click.option("--dip", type=options.NUMBER, help="The field's dip in degrees, for a heading.")
@click.option(
    "--load", multiple=True, metavar="NAME=LO,HI", help="The range of one of several inputs."
)
@click.option(
    "--goal",
    required=True,
    help='A standard uncertainty (0.01), a tolerance at 95% ("+-0.1 C"), or '
    "low, moderate, high, max.",
)
@options.model
@options.nominal
@options.of_model
@options.prior
@click.option("--x-name", default="input", help="The name of the input.")
@click.option("--y-name", default="reading", help="The name of the reading.")
@click.option("--x-unit", default="")
@click.option("--y-unit", default="")
@options.amounts
@click.option(
    "--step", type=options.NUMBER, help="The input can be set only in these steps from LO."
)
@options.settable
@click.option("--log", is_flag=True, help="Use a logarithmic input axis.")
@click.option(
    "--condition",
    multiple=True,
    metavar="NAME[=LO,HI]",
    help="A further input: observed, or set within a range.",
)
@click.option(
    "--settle", multiple=True, metavar="[NAME=]TIME", help='The wait after a move: "20 min".'
)
@click.option("--travel", multiple=True, metavar="[NAME=]TIME", help="The time to cross the range.")
@click.option("--read-time", metavar="TIME", help="The time for one reading. By default 1 s.")
@click.option("--batch", type=int, default=3, show_default=True, help="Points per iteration.")
@click.option("--max-iterations", type=int, default=50, show_default=True)
@click.option("--seed", type=int, default=0, help="The seed for random check points.")
@options.rules
def new(path: str, **given: Any) -> None:
    """Start a stored run."""
    if options.stated() & set(options.OF_AXES):
        from fewpoint.cli import axes

        axes.new()
    elif given["range"] is None:
        raise InputError("Give --range LO HI; or for several axes, --magnitude or --load.")
    else:
        _new_of_one_axis(path, options.for_one_axis(given))
    show.say(
        f"Started {path}. `fewpoint run {as_typed(path)}` asks for each reading, and `fewpoint "
        f"next {as_typed(path)}` lists the next points."
    )


def _new_of_one_axis(path: str, given: dict[str, Any]) -> None:
    from fewpoint.amounts import in_own_units
    from fewpoint.files.runs.run import Run

    run = Run.create(path, **run_arguments(given))
    session = run.session
    show.say(session.goal.said, *in_own_units(given, run.units)[1])
    if run.timing:
        show.say(f"The first sweep should take {duration(session.seconds(session.route()))}.")
    else:
        show.say(
            "No times were given, so the run takes the fewest readings.",
            f"If the input settles slowly, give that time: `fewpoint change {as_typed(path)} "
            "--settle 20min`.",
        )


@click.command("next")
@options.run
@options.as_json
def next_step(path: str, as_json: bool) -> None:
    """Say where to measure next, or why to stop."""
    from fewpoint.files.runs.run import Run, open_run
    from fewpoint.report.text import Outlook

    if not isinstance(run := open_run(path), Run):
        from fewpoint.cli import axes

        return axes.next_step(run, path, as_json)
    step, session = run.next_iteration(), run.session
    if as_json:
        return show.as_json(
            asdict(step) | {"measurements": len(session.ledger.fitted) + len(session.ledger.checks)}
        )
    if not step.recommendations:
        return show.say(step.message, f"See it with `fewpoint show {as_typed(path)}`.")
    show.say(step.message, Outlook()(session))
    for number, point in enumerate(show.points(step.recommendations, run.units[0]), start=1):
        show.say(f"  {number:>2}. {point}")
    at = "".join(f" --at {as_typed(name)}=VALUE" for name in run.ledger.conditions)
    show.say(f"Measure there, and record each with `fewpoint add {as_typed(path)} X Y{at}`.")


@click.command(context_settings=options.NEGATIVE_NUMBERS)
@options.run
@click.argument("x", type=options.NUMBER)
@click.argument("readings", type=options.NUMBER, nargs=-1, required=True, metavar="Y...")
@options.stds
@options.at
def add(
    path: str, x: float, readings: tuple[float, ...], at: tuple[str, ...], **stds: float | None
) -> None:
    """Record the reading Y at the input X, or several taken without moving it.

    For several axes, give any inputs and then the readings.
    """
    from fewpoint.files.runs.run import Run, open_run

    if not isinstance(run := open_run(path), Run):
        from fewpoint.cli import axes

        return axes.add(run, [x, *readings])
    details = {"x": x, "conditions": options.parse_conditions(at), **stds}
    last = run.add_measurements({"y": y, **details} for y in readings)
    for number, y in enumerate(readings, start=last - len(readings) + 1):
        show.say(f"Recorded measurement {number}: {show.reading_at(x, y, run.units)}.")


@click.command("import")
@options.run
@click.argument("file")
@options.table
@options.axes
@options.inputs
@options.std_columns
@options.condition_columns
def import_table(path: str, file: str, **columns: Any) -> None:
    """Add measurements already taken: a table, or another run's."""
    from fewpoint.files.runs.run import Run, open_run
    from fewpoint.files.tables.fitting import data_in
    from fewpoint.files.writing import is_run

    run = open_run(path)
    if not isinstance(run, Run):
        from fewpoint.cli import axes

        axes.import_table(run)
    elif is_run(file):
        if given := [name for name, value in columns.items() if value]:
            option = given[0].replace("_", "-")
            raise InputError(f"--{option} describes a table, but {file} is a run. Leave it out.")
        passed_over = run.start_from(other := Run(file))
        show.say(*(each.said for each in run.conversions_from(other)))
        for reason in dict.fromkeys(passed_over.values()):
            numbers = ", ".join(str(n) for n, its in passed_over.items() if its == reason)
            show.say(f"Not taken from {file}, as {reason}: measurement {numbers}.")
    else:
        chosen = options.select(file, **options.for_one_axis(columns))
        chosen = chosen.in_units(run.units, "the run is", run.names)
        data = data_in(chosen)
        run.add_measurements(map(data.row, range(len(data))))
        show.selection(chosen, file)
    total = len(run.measurements)
    show.say(
        f"The run now holds {counted(total, 'measurement')}.",
        f"Continue with `fewpoint next {as_typed(path)}`.",
    )


@click.command()
@options.run
@click.option(
    "--points", type=int, help="How many check points. The default, 59, gives 95% confidence."
)
def verify(path: str, points: int | None) -> None:
    """Freeze the curve, and test it at random check points."""
    from fewpoint.files.runs.run import Run

    run = Run(path)
    run.verify(points)
    session = run.session
    show.say(
        f"The curve is frozen. Measure the {session.ledger.check_points} check points "
        f"with `fewpoint run {as_typed(path)}`."
    )
    if run.timing:
        show.say(
            f"In their random order they take {duration(session.seconds(session.route()))}.",
            f"To go back instead, use `fewpoint change {as_typed(path)} --thaw`.",
        )


@click.command("show")
@options.run
@options.results
@options.as_json
def show_run(path: str, output: str | None, plot: str | None, as_json: bool) -> None:
    """Show a run's measurements, history and calibration.

    With -o ROWS.csv, it writes the measurements as a table.
    """
    from fewpoint.files.results.records import record_of
    from fewpoint.files.runs.run import Run, open_run
    from fewpoint.loop.single import remarks

    if not isinstance(run := open_run(path), Run):
        from fewpoint.cli import axes

        return axes.show_run(run, output, plot, as_json)
    session = run.session
    output, tabled = show.write_table(run, output)
    record = record_of(run) if session.has_fit or output or plot else None
    written = show.write_results(record, output, plot) if record else ""
    history = record.history if record else ()
    if as_json:
        taken = [
            asdict(m) | {"time": time}
            for m, time in zip(session.measurements, run.times, strict=True)
        ]
        return show.as_json({"measurements": taken, "history": [asdict(past) for past in history]})
    remarked = zip(session.measurements, remarks.on(session), strict=True)
    rows = (
        [str(number), quantity(m.x, digits=15), quantity(m.y, digits=15), remark]
        for number, (m, remark) in enumerate(remarked, start=1)
    )
    show.table(["", *map(heading, run.names, run.units), ""], rows)
    for time, details in run.changes:
        renamed = {"names": details["names"]} if "names" in details else {}
        show.say(f"At {time}:", show.change(details["settings"] | renamed, details["thawed"]))
    for time, reason in run.failures:
        show.say(f"A reading failed at {time}: {reason}")
    if not record:
        return show.say(
            f"The opening points are not complete. See `fewpoint next {as_typed(path)}`.", tabled
        )
    click.echo()
    show.table(
        ["iteration", "measurements", "precision", "goal"],
        (
            [str(h.number), str(h.measurements), *map(session.goal.show, (h.precision, h.goal))]
            for h in history
        ),
    )
    show.calibration(record)
    show.say(record.verdict, tabled, written)
