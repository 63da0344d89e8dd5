"""The units in one long table, whose rows come in any order. They are sorted on the disk."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.tables.choices import Choice
from fewpoint.files.tables.columns import Column
from fewpoint.files.tables.pieces import Piece, pieces
from fewpoint.files.tables.selection import Selection, left_out_note
from fewpoint.files.tables.table import Table, read_table
from fewpoint.fleet.sources import Columns, Source, Unit, refuse_twins


@contextmanager
def long_table(path: Path, unit: Choice, columns: Columns) -> Iterator[Source]:
    if isinstance(columns.y, list | tuple):
        raise InputError(
            "A long table takes one column of readings. Put its runs below each other."
        )
    with closing(sqlite3.connect("")) as db:
        sort = partial(_Sorted, db, path, unit, columns)
        try:
            rows = sort(pieces(path, columns.sheet, columns.decimal))
        except InputError:  # only the whole file can settle it, or say where it is wrong
            rows = sort([Piece(read_table(path, columns.sheet, columns.decimal))])
        yield rows.source()


class _Sorted:
    def __init__(
        self,
        db: sqlite3.Connection,
        path: Path,
        unit: Choice,
        columns: Columns,
        parts: Iterable[Piece],
    ) -> None:
        self._db, self._path, self._unit, self._roles = db, path, unit, columns.roles
        self._faults: dict[str, list[tuple[int, str]]] = defaultdict(list)
        db.executescript("DROP TABLE IF EXISTS rows; CREATE TABLE rows (unit, packed)")
        for piece in parts:
            self._add(piece)

    def _picked(self, table: Table) -> Selection:
        try:
            self._names = table.find(self._unit)
        except InputError:
            raise InputError(
                f"{self._path} has no single column {self._unit!r} to name each row's unit. Choose "
                "it with --unit (unit= in Python), or give a folder with one file per unit."
            ) from None
        roles = self._roles(table)
        found = table.choose({"unit": self._unit, **roles})
        return table.pick(**{role: found[role].number for role in roles})

    def _add(self, piece: Piece) -> None:
        table, own, shift, _ = piece
        chosen = self._picked(table)
        name_on = partial(table.cell, column=self._names)  # as written: 007 and 7 are two units
        rows = _packed(chosen, shift)
        is_own = (own.start <= chosen.lines) & (chosen.lines < own.stop)
        if own.start == 1:
            self._columns = {role: c.cut(np.arange(0)) for role, c in chosen.columns.items()}
            self._row, self._read = rows.dtype, f"{chosen.x} {chosen.y}"
            self._head, self._tail = rows["values"][is_own], rows["values"][~is_own]
        else:
            repeated = [self._head] if piece.is_last else [self._head, self._tail]
            if not np.array_equal(rows["values"][~is_own], np.vstack(repeated)):
                raise InputError("This piece reads the file's head in another way.")
        places: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(table.cells(chosen.lines[is_own], self._names)):
            places[name].append(place)
        rows = rows[is_own]
        for line in rows["line"][places.pop("", [])].tolist():
            self._faults[""].append((line, "it names no unit"))
        for line, reason in chosen.left_out:
            if line in own:
                self._faults[name := name_on(line)].append((line + shift, reason))
                if name and line in table.lines:
                    places.setdefault(name, [])
        packed = ((name, rows[its].tobytes()) for name, its in places.items())
        self._db.executemany("INSERT INTO rows VALUES (?, ?)", packed)

    def source(self) -> Source:
        # A name on one rejected line is a remark or a total. On several, it is a unit that failed.
        failed = [(name,) for name, faults in self._faults.items() if name and len(faults) > 2]
        self._db.executemany("INSERT INTO rows VALUES (?, x'')", failed)
        names = {name for (name,) in self._db.execute("SELECT DISTINCT unit FROM rows")}
        refuse_twins(sorted(names))
        apart = sorted(
            fault for name in self._faults.keys() - names for fault in self._faults[name]
        )
        found = self._db.execute("SELECT unit, packed FROM rows ORDER BY unit, rowid")
        units = (
            self._unit_from(name, b"".join(packed for _, packed in parts))
            for name, parts in groupby(found, itemgetter(0))
        )
        return Source(len(names), units, [left_out_note(*fault) for fault in apart])

    def _unit_from(self, name: str, packed: bytes) -> Unit:
        faults = self._faults.get(name, [])
        digest = sha256(packed + f"{self._read} {faults}".encode()).digest()
        read = partial(_unpacked, packed, self._row, self._columns, faults)
        return Unit(name, self._path.name, digest, read)


def _unpacked(
    packed: bytes, row: np.dtype[np.void], like: dict[str, Column], faults: list[tuple[int, str]]
) -> Selection:
    rows = np.frombuffer(packed, row)
    columns = {
        role: replace(column, values=rows["values"][:, i], powers=rows["powers"][:, i])
        for i, (role, column) in enumerate(like.items())
    }
    return Selection(columns, rows["line"], faults, unused=[])


def _packed(chosen: Selection, shift: int) -> Array:
    columns = chosen.columns.values()
    fields = [("line", "i8"), ("values", "f8", (len(columns),)), ("powers", "i1", (len(columns),))]
    rows = np.empty(len(chosen.lines), fields)
    rows["line"] = chosen.lines + shift
    rows["values"] = np.transpose([column.values for column in columns])
    rows["powers"] = np.transpose([column.powers for column in columns])
    return rows
