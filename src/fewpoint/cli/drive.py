"""The commands that take a stored run to its end, and try its instruments first."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options, show
from fewpoint.errors import InputError
from fewpoint.units import names_a_difference, require_conversion
from fewpoint.words import as_typed, counted, heading

if TYPE_CHECKING:
    from fewpoint.files.runs.run import Run
    from fewpoint.loop.single.session import Session
    from fewpoint.loop.steps import Recommendation, Step


@click.command()
@options.run
@click.option(
    "--replay",
    metavar="FILE",
    help="Take each reading from the nearest unused row of a recorded sweep.",
)
@click.option("--bench", metavar="BENCH.toml", help="Measure with instruments, through PyVISA.")
@click.option("--component", metavar="FILE.wasm", help="Let a WebAssembly component measure.")
@options.table
@options.condition_columns
@options.results
def run(path: str, output: str | None, plot: str | None, **how: Any) -> None:
    """Measure until a run ends, by hand or with instruments.

    Without --replay, --bench or --component, it asks you for each reading. The exit status is 3
    if it ends without meeting the goal.
    """
    from fewpoint.bench.runner import StoppedError
    from fewpoint.files.results.records import record_of
    from fewpoint.files.runs.run import Run, open_run
    from fewpoint.loop.steps import Outcome

    if not isinstance(stored := open_run(path), Run):
        from fewpoint.cli import axes

        return axes.guide(stored)
    try:
        step = _measure(stored, **how)
    except (StoppedError, click.Abort, KeyboardInterrupt) as stop:
        kept = counted(sum(not m.excluded for m in stored.measurements), "measurement")
        show.say(f"\n{stop}".rstrip())
        show.say(f"Stopped with {kept} saved. Repeat the command to continue.")
        raise SystemExit(show.FAILED) from None
    record = record_of(stored)
    show.calibration(record)
    output, tabled = show.write_table(stored, output)
    written = show.write_results(record, output, plot)
    show.say(
        step.message,
        tabled,
        written,
        f"Turn readings into values with `fewpoint apply {as_typed(output or path)} READING`.",
    )
    if step.outcome is not Outcome.PRECISION_MET:
        raise SystemExit(show.FAILED)


@click.command("try")
@click.argument("path", metavar="BENCH.toml")
@click.option(
    "--setup",
    is_flag=True,
    help="Also send the setup and finish commands of instruments that only read.",
)
def try_(path: str, setup: bool) -> None:
    """Try a bench file without moving anything.

    Shows each raw reply and what was understood. The exit status is 3 if anything failed.
    """
    from fewpoint.bench.visa import try_bench

    def show_line(kind: str, text: str) -> None:
        raw = kind not in ("understood", "failed")
        show.say(text if kind == "table" else f"  {kind:<10}  {repr(text) if raw else text}")

    if not try_bench(path, show_line, setup):
        raise SystemExit(show.FAILED)
    show.say("Nothing failed. No set command was sent.")


def _measure(
    stored: "Run", replay: str | None, bench: str | None, component: str | None, **columns: Any
) -> "Step":
    if sum(file is not None for file in (replay, bench, component)) > 1:
        raise InputError("Give only one of --replay, --bench and --component.")
    if replay is None and (given := [name for name, value in columns.items() if value]):
        raise InputError(f"--{given[0]} describes a recording, so it goes only with --replay.")
    show_step = progress(lambda: stored.session)
    if replay is not None:
        from fewpoint.bench.replay import Replay
        from fewpoint.bench.runner import measure_to_end
        from fewpoint.files.tables.fitting import data_in

        chosen = options.select(replay, outer_by_default=True, **columns)
        chosen = chosen.in_units(stored.units, "the run is", stored.names)
        measure = Replay(data_in(chosen), stored.ledger.range, stored.measurements)
        show.selection(chosen, replay)
        return measure_to_end(stored, measure, show_step)
    if bench is not None:
        from fewpoint.bench.visa import drive_bench

        return drive_bench(stored, bench, show_step, say=show.say)
    if component is not None:
        from fewpoint.bench.component import run_component

        return run_component(stored, component, show_step)
    return _ask_operator(stored, show_step)


def progress(current: Callable[[], "Session"]) -> Callable[["Step"], None]:
    from fewpoint.report.text import Outlook

    outlook = Outlook()

    def show_step(step: "Step") -> None:
        session = current()
        show.say(step.message, outlook(session))
        show.say("  Next:", "; ".join(show.points(step.recommendations, session.units[0])))

    return show_step


def _ask_operator(stored: "Run", show_step: Callable[["Step"], None]) -> "Step":
    from fewpoint.bench.runner import as_set, next_batch

    show.say(
        "Type each reading. If the input was not the one asked for, type it first: INPUT READING."
    )
    show.say("Type u to undo the last reading, or q to stop for now. Each is saved at once.")
    reading = heading(stored.names[1], stored.units[1])
    while points := (step := next_batch(stored)).recommendations:
        show_step(step)
        done = 0
        while 0 <= done < len(points):
            point = as_set(stored, points, done)
            answer = _ask(f"{reading} at {show.point(point, stored.units[0])}")
            try:
                if answer.lower() in ("u", "undo"):
                    show.say(f"Measurement {stored.undo()} is undone.")
                    done -= 1
                    stored.begin_batch(points[done:] if done >= 0 else ())
                else:
                    _record(stored, answer, point)
                    done += 1
            except InputError as error:
                show.say(str(error))
    return step


def _ask(question: str) -> str:
    if (answer := click.prompt(question).strip()).lower() in ("q", "quit"):
        raise click.Abort
    return answer


def _record(stored: "Run", answer: str, at: "Recommendation") -> None:
    *typed, y = _typed_values(stored, answer, at)
    observed = [name for name in stored.ledger.conditions if name not in at.conditions]
    asked = options.parse_conditions(tuple(f"{name}={_ask(f'  {name}')}" for name in observed))
    x = typed[0] if typed else at.input_value
    stored.add_measurement(x, y, conditions=at.conditions | asked)


def _typed_values(stored: "Run", answer: str, at: "Recommendation") -> list[float]:
    """The reading, or the input and the reading, in the run's units."""
    numbers: list[str] = []
    units: dict[int, str] = {}  # by the place of the number that each follows
    for word in (word.rstrip(",;") for word in answer.split()):
        if numbers and len(numbers) - 1 not in units and re.match(r"[^\d.,+−-]", word):
            units[len(numbers) - 1] = word
        else:
            numbers.append(word)
    head, comma, _ = answer.partition(",")
    if comma and len(numbers) == 1 and _is_near(head, at.input_value, stored.ledger.range):
        raise InputError(
            f"{answer} could be one number or two. Put a space between the input and the reading, "
            "and use a point for decimals."
        )
    values = list(map(options.parse_number, numbers or [""]))
    if len(values) > 2:
        raise InputError("Type the reading, or the input and then the reading.")
    for place, unit in units.items():
        side = place + 2 - len(values)
        whose = f"the {('input', 'reading')[side]} is"
        if not stored.units[side]:
            raise InputError(f"{unit!r} is not a number, and {whose} in no stated unit.")
        difference = names_a_difference(stored.names[side])
        to_own = require_conversion(unit, stored.units[side], whose, difference)
        values[place] = float(to_own.tidy(values[place]))
        show.say(to_own.said)
    return values


def _is_near(text: str, asked: float, span: tuple[float, float]) -> bool:
    return abs(options.parse_number(text or "0") - asked) <= 0.02 * (span[1] - span[0])
