"""Read a table of measurements as it was saved, and choose columns from it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from stat import S_ISDIR
from typing import Any

import numpy as np

from fewpoint.errors import InputError
from fewpoint.files.tables.cells import FORMULA, Kind, parse
from fewpoint.files.tables.choices import Choice, Choices, fold, listed, matches
from fewpoint.files.tables.columns import Column, read_columns
from fewpoint.files.tables.grid import Grid, Indices, Mask
from fewpoint.files.tables.layout import find_layout
from fewpoint.files.tables.loads import load_columns, with_loads
from fewpoint.files.tables.selection import Selection, stacked
from fewpoint.files.tables.sheet_grid import WORKBOOK_SIGNATURES, Workbook
from fewpoint.files.tables.text_grid import text_grid
from fewpoint.files.writing import PathLike
from fewpoint.words import DIRECTION, TIME, parse_condition, parse_time

MAX_MEGABYTES = 500
_DURATION = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


def _seconds(cell: str) -> float:
    """Of a date and time, or of a duration such as 0:05:00 or 26:30."""
    if not (match := _DURATION.fullmatch(cell)):
        return parse_time(cell)
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3] or 0)


# For roles whose cells may hold words: how to read them, and what they should be.
_FROM_WORDS = {
    DIRECTION: (parse_condition, "up, down, rising, falling, 1 or -1"),
    TIME: (_seconds, "a number, or a time such as 2026-05-14 15:47"),
}


class Table:
    """`columns` are those that hold numbers, with NaN where a row has no usable one.

    `all_columns` also has those of words, such as directions, times and faces.
    """

    def __init__(self, grid: Grid, source: str, sheet: str | None, decimal: str | None) -> None:
        self.sheet, self._grid, self._source = sheet, grid, source
        self._layout = find_layout(grid, source)
        self.all_columns, self.columns = read_columns(grid, self._layout, decimal)

    @property
    def lines(self) -> Indices:
        """Those of the data, whether usable or not."""
        return self._layout.rows + 1

    def cell(self, line: int, column: Column) -> str:
        return self._grid.cell(line - 1, column.number - 1)

    def cells(self, lines: Indices, column: Column) -> list[str]:
        at, rows = column.number - 1, map(self._grid.cells, (lines - 1).tolist())
        return [row[at].strip() if at < len(row) else "" for row in rows]

    def select(
        self, x: Choice | None = None, y: Choices = None, **others: Choice | None
    ) -> Selection:
        """The input, the reading and any other columns, each by name or by number from 1.

        `y` may be a list of columns, each of which holds one run over the same inputs.
        """
        given = {role: choice for role, choice in others.items() if choice is not None}
        return self.pick(x=x, y=y, **given)

    def pick(self, **choices: Any) -> Selection:
        """Columns for just the roles named, such as `pick(y=None)` for a log of readings."""
        if loads := self._loads(choices):
            others = {role: choice for role, choice in choices.items() if role != "x"}
            return with_loads([self.pick(**others | {"y": column.number}) for column in loads])
        if isinstance(runs := choices.get("y"), list | tuple):
            return self._runs(runs, choices)
        chosen = {role: self._with_words(role, c) for role, c in self.choose(choices).items()}
        lines = self.lines
        reasons = {row + 1: reason for row, reason in self._layout.rejected.items()}
        used = self._own_rows(chosen.values())
        for role, column in chosen.items():
            self._refuse_doubt(column)
            faulty = np.isnan(column.values) & used
            wanted = _FROM_WORDS[role][1] if role in _FROM_WORDS else "a number"
            reasons |= {
                n: column.fault(self.cell(n, column), wanted) for n in lines[faulty].tolist()
            }
            used &= ~faulty
        if not used.any():
            line = next((n for n in lines.tolist() if n in reasons), None)
            raise InputError(
                f"No row of {self._source} has a number in "
                f"{' and in '.join(map(str, chosen.values()))}. "
                f"{f'In line {line}, {reasons[line]}. ' if line else ''}{self._on_offer()}"
            )
        columns = chosen if used.all() else {role: c.cut(used) for role, c in chosen.items()}
        taken = {column.number for column in chosen.values()}
        unused = [column for column in self.all_columns if column.number not in taken]
        return Selection(columns, lines[used], sorted(reasons.items()), unused)

    def _own_rows(self, chosen: Collection[Column]) -> Mask:
        """All rows, unless the columns are those of a small table beside a long one."""
        rows, sides = self._layout.rows, self._layout.side_labels
        if len(chosen) < 2 or any(column.number - 1 not in sides for column in chosen):
            return np.ones(len(rows), bool)
        filled = np.any([self._grid.kinds[rows, c.number - 1] for c in chosen], axis=0)
        first = next(iter(chosen))
        filled[filled] = [self.cell(n, first) != first.label for n in self.lines[filled].tolist()]
        return filled

    def _loads(self, choices: dict[str, Any]) -> list[Column]:
        """The columns of readings, if no input is chosen and their headers give it."""
        if choices.get("x", "") is not None or "y" not in choices:
            return []
        others = [self.find(c) for role, c in choices.items() if role != "y" and c is not None]
        loads = load_columns([column for column in self.columns if column not in others])
        if (y := choices["y"]) is None or not loads:
            return loads
        wanted = list(map(self.find, y)) if isinstance(y, list | tuple) else []
        return wanted if all(column in loads for column in wanted) else []

    def _runs(self, runs: Sequence[Choice], choices: dict[str, Any]) -> Selection:
        readings = {f"run {column.number}": column.number for column in map(self.find, runs)}
        others = {role: choice for role, choice in choices.items() if role != "y"}
        found = self.choose(others | readings)
        numbers = {role: found[role].number for role in others}
        return stacked([self.pick(**choices | numbers | {"y": y}) for y in readings.values()])

    def find(self, choice: Choice) -> Column:
        """Any column, also one of words."""
        names = [
            (c.label, c.name, f"{c.name} ({c.unit})", f"{c.name} [{c.unit}]")
            for c in self.all_columns
        ]
        found = [
            self.all_columns[at]
            for at in matches(choice, names, [c.number for c in self.all_columns])
        ]
        if len(found) > 1:
            raise InputError(
                f"{choice!r} fits several columns of {self._source}: {listed(found)}. "
                "Choose by number."
            )
        if not found:
            raise InputError(
                f"{self._source} has no column {choice!r} that holds numbers. {self._on_offer()}"
            )
        return found[0]

    def _with_words(self, role: str, column: Column) -> Column:
        """A direction may be written as up or down, and a time as a date or a time of day."""
        timed = role == "x" and _DURATION.fullmatch(self.cell(self.lines[0], column))
        if timed and np.isnan(column.values).all():
            return replace(self._with_words(TIME, column), unit="s")
        if role not in _FROM_WORDS:
            return column
        values, lines = column.values.copy(), self.lines
        for at in np.flatnonzero(np.isnan(values)):
            # A direction written once, as in a merged cell, holds for the rows below it.
            if not (cell := self.cell(lines[at], column)) and role == DIRECTION and at:
                values[at] = values[at - 1]
            with suppress(ValueError):
                values[at] = _FROM_WORDS[role][0](cell)
        return replace(column, values=values)

    def choose(self, choices: dict[str, Choice | None]) -> dict[str, Column]:
        """A role with no choice gets the column of its name, or the next of those left over."""
        chosen = {role: self.find(c) for role, c in choices.items() if c is not None}
        if "x" in chosen and chosen["x"] is chosen.get("y"):
            raise InputError(f"The input and the reading are both {chosen['x']}. Choose two.")
        free = [column for column in self.columns if column not in chosen.values()]
        for role in [role for role in choices if role not in chosen]:
            named = [column for column in free if fold(column.name) == role]
            if len(named) == 1:
                chosen[role] = named[0]
                free.remove(named[0])
        missing = [role for role in choices if role not in chosen]
        if missing:
            self._refuse_uncomputed(missing)
        if missing and len(free) < len(missing):
            raise InputError(
                f"{self._source} has too few columns of numbers for {' and '.join(choices)}. "
                f"{self._first_fault(chosen.values())}{self._on_offer()}"
            )
        if missing and len(free) > len(missing):
            alike = len({(column.unit, column.name[:-1]) for column in free[-3:]}) == 1
            axes = " For a sensor with several axes, use --axes." if alike and free[2:] else ""
            raise InputError(
                f"{self._source} has several columns of numbers: {listed(free)}. "
                f"Choose {_how_to_choose(missing)}.{axes}"
            )
        chosen |= dict(zip(missing, free, strict=False))
        return {role: chosen[role] for role in choices}

    def _refuse_uncomputed(self, missing: list[str]) -> None:
        """A column of failed formulas may be the one that is meant, so none takes its place."""
        for column in self.all_columns:
            if column in self.columns:
                continue
            kinds = self._grid.column(column.number - 1, self._layout.rows)[0]
            if 2 * np.count_nonzero(failed := kinds == Kind.MISSING) > len(kinds):
                cell = self.cell(line := self.lines[failed.argmax()], column)
                if cell.startswith("#") or FORMULA.fullmatch(cell):
                    raise InputError(
                        f"In line {line} of {self._source}, {column.fault(cell)}. Correct that "
                        f"column, or choose others {_how_to_choose(missing)}. {self._on_offer()}"
                    )

    def _first_fault(self, taken: Collection[Column]) -> str:
        """Of the last column that has too few numbers, which is likely to be the reading."""
        for column in reversed(self.all_columns):
            if column not in self.columns and column not in taken:
                line = self.lines[np.isnan(column.values).argmax()]
                return f"In line {line}, {column.fault(self.cell(line, column))}. "
        return ""

    def _on_offer(self) -> str:
        return f"The columns of numbers are: {listed(self.columns) or 'none'}."

    def _refuse_doubt(self, column: Column) -> None:
        if column.row_in_doubt is not None:
            line = column.row_in_doubt + 1
            value = parse(cell := self.cell(line, column))[1]
            raise InputError(
                f"In line {line} of {self._source}, {cell!r} in {column} could be {value:g} or "
                f"{value * 1000:g}. Give the decimal mark with --decimal , or --decimal . "
                "(decimal= in Python), or save the file without thousands separators."
            )


def _how_to_choose(roles: list[str]) -> str:
    return (
        f"with {' and '.join(f'--{role}' for role in roles)} "
        f"({', '.join(f'{role}=' for role in roles)} in Python), by name or number"
    )


def read_table(path: PathLike, sheet: Choice | None = None, decimal: str | None = None) -> Table:
    """Read CSV, TSV, whitespace-separated text or a workbook.

    Args:
        path: The file.
        sheet: A name, or a number from 1.
        decimal: "." or ",". It is needed only where nothing shows what a number like 1,234 means.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("cell.csv").write_text("load (kg);output (mV)\\n0;0,01\\n10;2,02\\n20;4,01\\n")
        >>> read_table("cell.csv").select().y.values.tolist()
        [0.01, 2.02, 4.01]
    """
    return table_of(read_content(Path(path)), str(path), sheet, decimal)


def table_of(content: bytes, source: str, sheet: Choice | None, decimal: str | None) -> Table:
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", but is {decimal!r}.')
    name, grid = grid_of(content, source, sheet)
    return Table(grid, source if name is None else f"{source} (sheet {name})", name, decimal)


def grid_of(content: bytes, source: str, sheet: Choice | None = None) -> tuple[str | None, Grid]:
    """The sheet's name, if the file is a workbook, and the cells."""
    if content.startswith(WORKBOOK_SIGNATURES):
        return Workbook(content, source).choose(sheet)
    if sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet {sheet!r}.")
    return None, text_grid(content, source)


def read_content(path: Path) -> bytes:
    try:
        if S_ISDIR((status := path.stat()).st_mode):
            raise InputError(f"{path} is a folder. Give the file that holds the table.")
        if (megabytes := status.st_size / 1e6) > MAX_MEGABYTES:
            raise InputError(
                f"{path} is {megabytes:.0f} MB, and the limit is {MAX_MEGABYTES} MB. "
                "Keep only the rows and columns that you need."
            )
        content = path.read_bytes()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check its name and folder.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if not content or content.isspace():
        raise InputError(f"{path} is empty.")
    return content
