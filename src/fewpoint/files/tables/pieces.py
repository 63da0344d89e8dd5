"""A long text file as several tables, so that it need never be in memory whole."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fewpoint.files.tables.choices import Choice
from fewpoint.files.tables.sheet_grid import WORKBOOK_SIGNATURES
from fewpoint.files.tables.table import Table, read_table, table_of
from fewpoint.files.tables.text_grid import with_plain_line_ends
from fewpoint.files.writing import starts_with

_HEAD_BYTES, _PIECE_BYTES = 1 << 15, 1 << 19
_TAIL_LINES = 30


class Piece(NamedTuple):
    table: Table
    own: range = range(1, sys.maxsize)  # its lines, but for those that it repeats from the head
    shift: int = 0  # from those to the file's line numbers
    is_last: bool = True


def pieces(path: Path, sheet: Choice | None, decimal: str | None) -> Iterator[Piece]:
    """Each starts with the file's head, which shows how it is written.

    All but the last also end with some of its rows, so that their own do not pass for totals.
    """
    start = starts_with(path, _PIECE_BYTES)
    # A workbook or UTF-16 cannot be cut at a byte.
    if len(start) < _PIECE_BYTES or start.startswith(WORKBOOK_SIGNATURES) or b"\0" in start:
        yield Piece(read_table(path, sheet, decimal))
        return
    with open(path, "rb") as file:

        def read(size: int) -> bytes:
            content = file.read(size) + file.readline()
            return with_plain_line_ends(content.decode("latin-1")).encode("latin-1")

        head, body, shift = read(_HEAD_BYTES), b"", 0
        first, tail = head.count(b"\n") + 1, b"".join(head.splitlines(True)[-_TAIL_LINES:])
        while True:
            goes_on, count = bool(file.peek(1)), body.count(b"\n")
            own = range(first if body else 1, first + count if goes_on else sys.maxsize)
            table = table_of(head + body + tail * goes_on, str(path), sheet, decimal)
            yield Piece(table, own, shift, not goes_on)
            if not goes_on:
                return
            body, shift = read(_PIECE_BYTES), shift + count
