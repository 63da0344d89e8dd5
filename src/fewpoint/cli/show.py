"""Showing that several commands share."""

import json
from collections.abc import Container, Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from fewpoint.files.writing import json_ready
from fewpoint.words import DIRECTION, counted, quantity

if TYPE_CHECKING:
    from fewpoint.files.results.records import Record
    from fewpoint.files.runs.run import Run
    from fewpoint.files.tables.selection import Selection
    from fewpoint.loop.steps import Recommendation

FAILED = 3  # the exit status where a goal is not met, or a check or an instrument fails
_MOST_LINES = 20


def say(*sentences: str) -> None:
    if text := " ".join(filter(None, sentences)):
        click.echo(text)


def as_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(json_ready(result)))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  " + "  ".join(map(str.rjust, line, widths)).rstrip())


def selection(chosen: "Selection", file: str) -> None:
    from fewpoint.files.tables.choices import listed
    from fewpoint.files.tables.selection import left_out_note

    roles = {"x": "input", "y": "reading"}
    roles |= {role: "condition" for role, column in chosen.others.items() if role == column.name}
    columns = ", ".join(
        f"{roles.get(role, role)} {str(column).removeprefix('reading ' * bool(column.also))}"
        for role, column in chosen.columns.items()
    )
    say(f"Read {counted(len(chosen.lines), 'row')} of {file}: {columns}.")
    say(*chosen.conversions)
    for line, reason in chosen.left_out[:_MOST_LINES]:
        say(left_out_note(line, reason))
    if rest := chosen.left_out[_MOST_LINES:]:
        say(f"Also left out: lines {listed([line for line, _ in rest], 10)}.")


def calibration(record: "Record") -> None:
    from fewpoint.report.text import summary

    rows = summary(record)
    width = max(len(name) for name, _ in rows)
    click.echo("\n" + "\n".join(f"  {name:<{width}}  {text}" for name, text in rows) + "\n")


def point(at: "Recommendation", unit: str) -> str:
    further = (
        ("rising" if value > 0 else "falling")
        if name == DIRECTION
        else f"{name} {quantity(value, digits=6)}"
        for name, value in at.conditions.items()
    )
    return ", ".join([quantity(at.input_value, unit, 10), *further])


def points(asked: Iterable["Recommendation"], unit: str) -> list[str]:
    """Repeats are counted, and not listed."""
    runs = ((text, len(list(same))) for text, same in groupby(point(at, unit) for at in asked))
    return [text + f" ({count} readings)" * (count > 1) for text, count in runs]


def change(settings: dict[str, Any], thawed: bool) -> str:
    said = [f"Changed {name} to {_setting(value)}." for name, value in settings.items()]
    if thawed:
        said.append("The curve is no longer frozen, so its check points are now fitted.")
    return " ".join(said)


def reading_at(x: float, y: float, units: tuple[str, str]) -> str:
    return f"{quantity(y, units[1], 15)} at {quantity(x, units[0], 15)}"


def check_verdict(holds: bool) -> str:
    if holds:
        return "The calibration still holds."
    return "The calibration failed the check. Find the cause, or calibrate again."


def missing_conditions(record: "Record", given: Container[str]) -> None:
    from fewpoint.report.values import not_given

    for name, said in not_given((e.name for e in record.calibration.effects), given).items():
        say(said, f"Add --at {name}=VALUE, or for a file --condition {name}=COLUMN.")


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value)) or "none"
    if isinstance(value, float):
        return quantity(value, digits=15)
    if value is None or isinstance(value, str | int):
        return "none" if value in (None, "") else str(value)
    return "a new one"


def write_table(run: "Run", output: str | None) -> tuple[str | None, str]:
    """Write the measurements if `output` is a CSV. Returns it if not, and a sentence."""
    from fewpoint.files.runs.table import write_measurements

    if not (output and output.lower().endswith(".csv")):
        return output, ""
    write_measurements(run, output)
    return None, f"Wrote the measurements to {output}."


def write_results(record: "Record", output: str | None, plot: str | None) -> str:
    """Returns a sentence on what was written."""
    from fewpoint.files.results import save

    if output:
        save(record, output)
    if plot:
        from fewpoint.report import plots

        plots.save_figure(plots.calibration_figure(record), plot)
    written = " and ".join(filter(None, [output, plot]))
    return f"Wrote {written}." if written else ""
