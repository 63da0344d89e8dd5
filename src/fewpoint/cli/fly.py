"""`fewpoint fly`: repeat the published experiment."""

import json
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.errors import InputError

if TYPE_CHECKING:
    from fewpoint.checks import Array


@click.command()
@click.argument("files", nargs=-1)
@click.option("--y", "target", metavar="COLUMN", help="The column to predict.  [default: the last]")
@click.option("--sheet", help="Which sheet of each workbook to read.")
@click.option("--decimal", help="The decimal mark, if the table does not show it.")
@click.option("--splits", type=click.IntRange(1), default=40, show_default=True)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The seed of the splits."
)
@options.as_json
def fly(
    files: tuple[str, ...],
    target: str | None,
    sheet: str | None,
    decimal: str | None,
    splits: int,
    seed: int,
    as_json: bool,
) -> None:
    """Compare difficulty signals for the fly's 90% intervals.

    Each split has 160 training, 100 calibration and 100 test rows. Every column of numbers in
    FILES but the target is an input. With no FILES, four built-in tables are used.
    """
    from fewpoint.conformal.experiment import built_in_tables, run_experiment

    if target is not None and not files:
        raise InputError("--y names a column of a file. Give the file too.")
    tables = {file: _read(file, target, sheet, decimal) for file in files} or built_in_tables(seed)
    found = {}
    for name, (X, y) in tables.items():
        experiment = run_experiment(X, y, splits, seed)
        signals = [result._asdict() for result in experiment.comparison]
        found[name] = {"signals": signals, "repeatable": experiment.repeatable}
        if not as_json:
            repeats = f"{experiment.repeatable:.1%} of the squared error repeats"
            click.echo(f"{name}\n{experiment.comparison}\n{repeats} when the fly is rewired.\n")
    if as_json:
        click.echo(json.dumps(found, indent=2))


def _read(
    file: str, target: str | None, sheet: str | None, decimal: str | None
) -> "tuple[Array, Array]":
    import numpy as np

    from fewpoint.conformal.experiment import SIZES
    from fewpoint.files.tables.table import read_table

    table = read_table(file, sheet, decimal)
    if len(table.columns) < 2:
        raise InputError(f"{file} needs at least two columns of numbers: an input and a target.")
    y = table.columns[-1] if target is None else table.pick(y=target).y
    inputs = {f"input {c.number}": c.number for c in table.columns if c.number != y.number}
    chosen = table.pick(y=y.number, **inputs)
    if len(chosen.lines) < sum(SIZES):
        raise InputError(
            f"{file} has {len(chosen.lines)} complete rows, and the experiment needs "
            f"{sum(SIZES)}. For fewer, use fewpoint.compare_signals in Python."
        )
    if chosen.left_out:
        line, reason = chosen.left_out[0]
        click.echo(
            f"{file}: {len(chosen.left_out)} rows left out; line {line}: {reason}.", err=True
        )
    return np.column_stack([column.values for column in chosen.others.values()]), chosen.y.values
