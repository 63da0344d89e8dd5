"""Commands that correct a stored run."""

from copy import copy
from typing import Any

import click
from click.core import ParameterSource

from fewpoint.cli import options, runs, show
from fewpoint.errors import InputError
from fewpoint.files.typed import run_arguments
from fewpoint.words import as_typed, counted, quantity

_run = click.argument("path", metavar="RUN")
_number = click.argument("number", type=int)
_SETTINGS = [param for param in runs.new.params if isinstance(param, click.Option)]


@click.command()
@_run
@_number
@click.option("--x", type=options.NUMBER, help="The right input.")
@click.option("--y", type=options.NUMBER, help="The right reading.")
@click.option("--y-std", type=options.NUMBER, help="The reading's standard uncertainty.")
@click.option("--x-std", type=options.NUMBER, help="The input's standard uncertainty.")
@options.at
def amend(path: str, number: int, at: tuple[str, ...], **values: float | None) -> None:
    """Correct a measurement. Its old values stay on the record."""
    from fewpoint.files.runs.run import Run, open_run

    if not isinstance(run := open_run(path), Run):
        raise InputError(
            f"amend does not apply to several axes. Use `fewpoint exclude "
            f"{as_typed(path)} {number} --reason "
            "...`, and record the right values with `fewpoint add`."
        )
    run.amend(number, conditions=options.parse_conditions(at) or None, **values)
    m = run.measurements[number - 1]
    pair = f"{quantity(m.y, run.units[1], 15)} at {quantity(m.x, run.units[0], 15)}"
    show.say(f"Measurement {number} is amended: {pair}.", _still_out(m.left_out))


@click.command()
@_run
@_number
def restore(path: str, number: int) -> None:
    """Bring back a measurement that was excluded or undone."""
    from fewpoint.files.runs.run import Run, open_run

    run = open_run(path)
    run.restore(number)
    reason = run.measurements[number - 1].left_out if isinstance(run, Run) else ""
    show.say(f"Measurement {number} is restored.", _still_out(reason))


def _still_out(reason: str) -> str:
    return f"It is still left out: {reason}." if reason else ""


def _optional(option: click.Option) -> click.Parameter:
    same = copy(option)
    same.required, same.show_default = False, False
    return same


@click.command(params=list(map(_optional, _SETTINGS)))
@_run
@click.option(
    "--reset",
    multiple=True,
    metavar="OPTION",
    type=click.Choice([option.opts[0][2:] for option in _SETTINGS if not option.required]),
    help="Put an option, such as step or prior, back to its default.",
)
@click.option(
    "--thaw", is_flag=True, help="Unfreeze a verified curve, and fit its check points too."
)
def change(path: str, reset: tuple[str, ...], thaw: bool, **values: Any) -> None:
    """Change a run's settings, with the options of `new`. Its measurements stay."""
    from fewpoint.amounts import in_own_units
    from fewpoint.files.runs.run import Run

    source = click.get_current_context().get_parameter_source
    given = {
        name: value
        for name, value in values.items()
        if source(name) is ParameterSource.COMMANDLINE or name.replace("_", "-") in reset
    }
    if not (given or thaw):
        raise InputError("Say what to change, as in --goal 0.02. See `fewpoint change --help`.")
    run = Run(path)
    labels = zip(("x_name", "y_name", "x_unit", "y_unit"), (*run.names, *run.units), strict=True)
    done = run.change(thaw=thaw, **run_arguments(dict(labels) | given, run.timing))
    outside = sum(m.outside for m in run.measurements)
    show.say(
        show.change(done.settings, done.thawed)
        or "Nothing was changed: the run has these settings already.",
        run.session.goal.said if {"goal", "units"} & set(done.settings) else "",
        *in_own_units(given, run.units)[1],
        "The units are renamed, and no number was converted. To convert the measurements, "
        "import this run into a new one." * ("units" in done.settings),
        f"Outside the range, and kept but not fitted: {counted(outside, 'measurement')}."
        * bool(outside),
        "The history and the count of iterations start again." * done.restarted,
        f"Continue with `fewpoint next {as_typed(path)}`.",
    )
