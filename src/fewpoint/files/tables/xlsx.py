"""What calamine does not show of an xlsx file: percentages, and formulas with no stored value.

openpyxl does, and it keeps no empty cells. It is far slower, so it reads only files that need it.
"""

import re
import warnings
from collections import Counter
from contextlib import closing
from io import BytesIO
from itertools import chain
from typing import Any
from zipfile import ZipFile

_FORMATS_IN_USE = re.compile(rb"<(?:\w+:)?cellXfs.*cellXfs>", re.S)
_NO_VALUE = re.compile(rb"</f>\s*(?:<v ?/>|<v></v>)?\s*</c>")
_CORNER = re.compile(rb'(?:<dimension ref="(?:\w+:)?|<c r=")([A-Z]{1,3})(\d+)"')
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # 0"%" shows the sign, but does not scale
_FAR_ROWS, _FAR_COLUMNS = 1000, 100
_Place = tuple[int, int]  # row and column, from 0


class Percentage(str):
    """A stored number as text, so its digits say nothing of how it was rounded."""


def is_plain(content: bytes) -> bool:
    """Whether calamine's values tell all. Workbooks of other kinds count as plain."""
    if not content.startswith(b"PK"):
        return True
    with ZipFile(BytesIO(content)) as archive:
        names = archive.namelist()
        if "xl/styles.xml" in names and _has_percentages(archive.read("xl/styles.xml")):
            return False
        sheets = (archive.read(n) for n in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", n))
        return not any(_NO_VALUE.search(xml) or _is_mostly_empty(xml) for xml in sheets)


def _has_percentages(styles: bytes) -> bool:
    own = re.findall(rb'<[^<]*formatCode="[^"]*%[^<]*', styles)
    percent = {b"9", b"10", *_format_numbers(b"".join(own))}
    return not percent.isdisjoint(_format_numbers(b"".join(_FORMATS_IN_USE.findall(styles))))


def _format_numbers(xml: bytes) -> list[bytes]:
    return re.findall(rb'numFmtId="(\d+)"', xml)


def _is_mostly_empty(xml: bytes) -> bool:
    """Whether it spans more cells than it has bytes. calamine would store every one."""
    corners = _CORNER.findall(xml[:4096] + xml[xml.rfind(b'<c r="') :][:32])
    return any(int(row) * _column_number(letters) > len(xml) for letters, row in corners)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))


def rows_as_shown(content: bytes, sheet: str) -> list[list[object]]:
    """Rows of equal length, with "" for an empty cell, and without stray far cells."""
    with warnings.catch_warnings(action="ignore"):  # of features that openpyxl could not save
        found, has_formulas = _cells(content, sheet, stored_values=False)
        if has_formulas:  # one with no stored value stays as it is written
            found |= _cells(content, sheet, stored_values=True)[0]
    cells = {place: value for place, value in found.items() if value is not None}
    height = _extent(Counter(row for row, _ in cells), _FAR_ROWS)
    width = _extent(Counter(column for row, column in cells if row < height), _FAR_COLUMNS)
    return [[cells.get((row, column), "") for column in range(width)] for row in range(height)]


def _cells(content: bytes, name: str, stored_values: bool) -> tuple[dict[_Place, object], bool]:
    """Those that are filled, and whether any is a formula."""
    from openpyxl import load_workbook

    cell: Any
    cells, has_formulas = {}, False
    with closing(load_workbook(BytesIO(content), read_only=True, data_only=stored_values)) as book:
        if hasattr(sheet := book[name], "iter_rows"):  # a chart has no rows
            sheet.reset_dimensions()
            for cell in chain.from_iterable(sheet.iter_rows()):
                if cell.value is not None or cell.data_type != "n":
                    cells[cell.row - 1, cell.column - 1] = _shown(cell)
                    has_formulas |= cell.data_type == "f"
    return cells, has_formulas


def _shown(cell: Any) -> object:
    if type(cell.value) in (int, float) and "%" in _LITERAL.sub("", cell.number_format):
        return Percentage(f"{100 * cell.value:.15g} %")
    return getattr(cell.value, "text", cell.value)  # an array formula has a text


def _extent(counts: Counter[int], far: int) -> int:
    """How many rows or columns there are, less any after a long gap that hold one cell each."""
    filled = sorted(counts)
    last = len(filled) - 1
    for at in range(last, max(last - 10, 0), -1):
        if counts[filled[at]] > 1:
            break
        if filled[at] - filled[at - 1] > far:
            last = at - 1
    return filled[last] + 1 if filled else 0
