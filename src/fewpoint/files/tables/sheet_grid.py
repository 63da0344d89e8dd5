"""The sheets of a workbook as grids."""

from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from io import BytesIO

import numpy as np

from fewpoint.errors import InputError
from fewpoint.files.tables import xlsx
from fewpoint.files.tables.cells import NO_POWER, Kind, parse
from fewpoint.files.tables.choices import Choice, listed, matches
from fewpoint.files.tables.grid import Grid, no_powers

# How a zip archive (xlsx, ods) and an xls file begin.
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Workbook:
    def __init__(self, content: bytes, source: str) -> None:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError as error:
            raise InputError(
                f"{source} is a workbook, and the package that reads it cannot be loaded "
                f"({error}). Save the table as CSV, or run: pip install --force-reinstall "
                "python-calamine"
            ) from None
        self._content, self._source = content, source
        try:
            self._book = CalamineWorkbook.from_filelike(BytesIO(content))
        except CalamineError as error:
            raise self._unreadable(error) from None
        self.names = self._book.sheet_names

    def choose(self, sheet: Choice | None) -> tuple[str, Grid]:
        """The sheet given, or else the only one with a table on it."""
        if sheet is not None:
            numbers = range(1, len(self.names) + 1)
            if not (found := matches(sheet, [(name,) for name in self.names], numbers)):
                raise InputError(
                    f"{self._source} has no sheet {sheet!r}. It has: {self._listed(self.names)}."
                )
            return self.names[found[0]], self._grid(self.names[found[0]])
        if not (names := self.with_tables()):
            raise InputError(f"{self._source} holds no rows of numbers.")
        if len(names) > 1:
            raise InputError(
                f"{self._source} has numbers on several sheets: {self._listed(names)}. "
                "Choose with --sheet (sheet= in Python), by name or number."
            )
        return names[0], self._grids[names[0]]

    def with_tables(self) -> list[str]:
        """A cover sheet may hold a number or two, and counts only if no other holds more."""
        ranks = {name: grid.likeness_to_table() for name, grid in self._grids.items()}
        return [name for name, rank in ranks.items() if rank == max(*ranks.values(), 1)]

    @cached_property
    def _grids(self) -> dict[str, Grid]:
        return {name: self._grid(name) for name in self.names}

    def _listed(self, names: list[str]) -> str:
        return listed([f"{name} (sheet {self.names.index(name) + 1})" for name in names])

    @cached_property
    def _is_plain(self) -> bool:
        return xlsx.is_plain(self._content)

    def _rows(self, name: str) -> Sequence[Sequence[object]]:
        try:
            if not self._is_plain:
                return xlsx.rows_as_shown(self._content, name)
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
            return sheet.to_python(skip_empty_area=False, preserve_errors=True)
        except Exception as error:  # openpyxl raises many kinds for a damaged file
            raise self._unreadable(error) from None

    def _grid(self, name: str) -> Grid:
        rows = self._rows(name)
        shape = (len(rows), len(rows[0]) if rows else 0)
        kinds, has_unit = np.zeros(shape, np.uint8, "F"), np.zeros(shape, bool, "F")
        values, powers = np.full(shape, np.nan, order="F"), no_powers(shape)
        for at, column in enumerate(zip(*rows, strict=True)):
            stored = np.array([type(cell) in (float, int) for cell in column])
            cells = np.array(column, dtype=object)
            kinds[stored, at], values[stored, at] = Kind.WHOLE, cells[stored]
            for row in np.flatnonzero(~stored & (cells != "")):
                found = parse(_text(column[row]))
                kinds[row, at], values[row, at], has_unit[row, at], powers[row, at] = found
                if isinstance(column[row], xlsx.Percentage):
                    kinds[row, at], powers[row, at] = Kind.WHOLE, NO_POWER

        def texts(row: int) -> list[str]:
            return list(map(_text, rows[row]))

        return Grid(kinds, values, has_unit, powers, texts, lambda row: " ".join(texts(row)))

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(
            f"{self._source} cannot be read as a workbook ({error}). "
            "Save it again as xlsx or CSV, with no password."
        )


def _text(cell: object) -> str:
    if type(cell) is float:
        return f"{cell:.15g}"
    if isinstance(cell, timedelta) and cell >= timedelta():
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(getattr(cell, "value", cell))  # an error, such as #REF!, has a value
