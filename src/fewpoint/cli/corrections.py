"""Commands that correct a stored run."""

from copy import copy
from typing import Any

import click

from fewpoint.cli import options, runs, show
from fewpoint.errors import InputError
from fewpoint.files.typed import parse_numbers, run_arguments
from fewpoint.words import as_typed, counted

_number = click.argument("number", type=int)
_numbers = click.argument(
    "numbers", callback=lambda _, __, text: parse_numbers(text), metavar="NUMBER[-LAST]"
)
_SETTINGS = [param for param in runs.new.params if isinstance(param, click.Option)]


@click.command()
@options.run
def undo(path: str) -> None:
    """Undo the latest measurement. It stays on the record."""
    from fewpoint.files.runs.run import open_run

    show.say(f"Measurement {open_run(path).undo()} is undone.")


@click.command()
@options.run
@_numbers
@click.option("--reason", required=True)
def exclude(path: str, numbers: range, reason: str) -> None:
    """Leave a measurement out of the fit. It stays on the record."""
    from fewpoint.files.runs.run import open_run

    run = open_run(path)
    for number in numbers:
        run.exclude(number, reason)
        show.say(f"Measurement {number} is excluded.")


@click.command()
@options.run
@_number
def keep(path: str, number: int) -> None:
    """Fit a measurement that looks like an outlier, but is correct."""
    from fewpoint.files.runs.run import Run, open_run

    if not isinstance(run := open_run(path), Run):
        raise InputError(
            "keep does not apply to several axes: an outlier cannot be forced into the "
            "fit. Measure it again, and record that with `fewpoint add`."
        )
    run.keep(number)
    show.say(f"Measurement {number} is kept.")


@click.command()
@options.run
@_numbers
@click.option("--x", type=options.NUMBER, help="The right input.")
@click.option("--y", type=options.NUMBER, help="The right reading.")
@options.stds
@options.at
def amend(path: str, numbers: range, at: tuple[str, ...], **values: float | None) -> None:
    """Correct a measurement. Its old values stay on the record."""
    from fewpoint.files.runs.run import Run, open_run

    if not isinstance(run := open_run(path), Run):
        raise InputError(
            f"amend does not apply to several axes. Use `fewpoint exclude "
            f"{as_typed(path)} {numbers[0]} --reason "
            "...`, and record the right values with `fewpoint add`."
        )
    for number in numbers:
        run.amend(number, conditions=options.parse_conditions(at) or None, **values)
        m = run.measurements[number - 1]
        pair = show.reading_at(m.x, m.y, run.units)
        show.say(f"Measurement {number} is amended: {pair}.", _still_out(m.left_out))


@click.command()
@options.run
@_numbers
def restore(path: str, numbers: range) -> None:
    """Bring back a measurement that was excluded or undone."""
    from fewpoint.files.runs.run import Run, open_run

    run = open_run(path)
    for number in numbers:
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
@options.run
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

    named = options.stated() | {option.replace("-", "_") for option in reset}
    given = {name: value for name, value in values.items() if name in named}
    if not (given or thaw):
        raise InputError("Say what to change, as in --goal 0.02. See `fewpoint change --help`.")
    run = Run(path)
    labels = zip(("x_name", "y_name", "x_unit", "y_unit"), (*run.names, *run.units), strict=True)
    done = run.change(thaw=thaw, **run_arguments(dict(labels) | given, run.timing))
    changed = show.change(done.settings, done.thawed)
    said = [changed or "Nothing was changed: the run has these settings already."]
    if {"goal", "units"} & set(done.settings):
        said.append(run.session.goal.said)
    said += in_own_units(given, run.units)[1]
    if "units" in done.settings:
        said.append(
            "The units are renamed, and no number was converted. To convert the measurements, "
            "import this run into a new one."
        )
    if outside := sum(m.outside for m in run.measurements):
        said.append(
            f"Outside the range, and kept but not fitted: {counted(outside, 'measurement')}."
        )
    if done.restarted:
        said.append("The history and the count of iterations start again.")
    show.say(*said, f"Continue with `fewpoint next {as_typed(path)}`.")
