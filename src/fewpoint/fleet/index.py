"""A fleet's output folder, and the index of what is done. Nothing per unit is kept in memory."""

import csv
import json
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote
from zlib import crc32

import numpy as np

from fewpoint.calibration.precision import SHARE
from fewpoint.errors import InputError
from fewpoint.files.results import write_saved
from fewpoint.files.writing import write_whole
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.product import COLUMNS
from fewpoint.words import inert

_INDEX = "fleet.sqlite"


class Entry(NamedTuple):
    unit: str
    digest: bytes  # of the measurements and the settings that it was fitted with
    status: str = "failed"  # or ok, or odd against a prior
    rows: int | None = None
    low: float | None = None
    high: float | None = None
    noise_std: float | None = None
    finding: str = ""
    note: str = ""
    points: bytes = b""  # its sound rows, packed, for comparing it with the others
    size: int = 0  # of its file, which a power cut may have left short
    coefficients: str = ""  # under a prior, its cells in that table
    checksum: int | None = None  # of its file, which is not synced to the disk
    left_out: int = 0  # lines that could not be read, and outliers
    parameters: str = ""  # of a formula, by name, as JSON
    columns: str = ""  # the names of those that were taken as input and reading

    def failed(self, reason: str) -> "Entry":
        # A file's name may hold bytes that are not text.
        return Entry(self.unit, self.digest, note=reason.encode(errors="replace").decode())


def packed(data: Dataset) -> bytes:
    columns = np.array([data.x, data.y, *data.conditions.values()])
    return json.dumps(list(data.conditions)).encode() + b"\0" + columns.tobytes()


def unpacked(points: bytes) -> Dataset:
    heading, _, numbers = points.partition(b"\0")
    names = json.loads(heading)
    x, y, *further = np.frombuffer(numbers).reshape(2 + len(names), -1)
    return Dataset(x, y, conditions=dict(zip(names, further, strict=True)))


class Index:
    """`units` lasts from run to run; `lot` holds those of this run, and what comparing found."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._units = folder, folder / "units"
        try:
            if folder.exists() and not (folder / _INDEX).exists() and any(folder.iterdir()):
                raise InputError(f"{folder} holds other files. Choose a new or empty folder.")
            self._units.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder} cannot be the output folder: {error.strerror}.") from None
        try:
            self._db = sqlite3.connect(folder / _INDEX, timeout=0)
            self._db.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS units ({", ".join(Entry._fields)}, PRIMARY KEY (unit));
                CREATE TEMP TABLE lot (unit PRIMARY KEY, verdict, remark DEFAULT '');
                COMMIT;
            """)
            known = len(self._db.execute("PRAGMA table_info(units)").fetchall())
            for name in Entry._fields[known:]:
                self._db.execute(f"ALTER TABLE units ADD COLUMN {name}")
        except sqlite3.Error as error:
            raise InputError(
                f"{folder / _INDEX} cannot be used ({error}). If another fleet is running there, "
                "wait for it. Otherwise choose another output folder."
            ) from None
        # A run that is cut short must not leave tables that describe older calibrations.
        for name in ("summary.csv", "odd.csv", "coefficients.csv", "parameters.csv"):
            (folder / name).unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._db.close()

    def path(self, unit: str) -> Path:
        return self._units / _file_name(unit)

    def enrol(self, entry: Entry) -> bool:
        """Count the unit into this run, and say whether it is done already."""
        self._db.execute("INSERT INTO lot (unit) VALUES (?)", (entry.unit,))
        query = """SELECT digest = ?, size, checksum, coefficients FROM units
            WHERE unit = ? AND status != 'failed'"""
        if (known := self._db.execute(query, (entry.digest, entry.unit)).fetchone()) is None:
            return False
        path = self.path(entry.unit)
        if known[0] and _is_intact(path, *known[1:]):
            return True
        self._db.execute("DELETE FROM units WHERE unit = ?", (entry.unit,))
        self._db.commit()
        path.with_suffix(".bin").unlink(missing_ok=True)
        # No longer to be used, but it may hold the only copy of the earlier measurements.
        if path.is_file():
            path.replace(path.with_suffix(".old"))
        return False

    def store(self, results: Iterable[tuple[Entry, bytes]]) -> None:
        """Each file is written before its entry, so that an entry is never without its file."""
        for entry, saved in results:
            try:
                path = os.path.join(self._units, _file_name(entry.unit))
                if saved and os.path.lexists(path):
                    write_saved(saved, path)
                elif saved:  # nothing can be lost, and the next run mends what a power cut spoils
                    write_whole(path, [saved], sync=False)
                if entry.coefficients:
                    with open(path.removesuffix("json") + "bin", "wb", 0) as record:
                        record.write(_record(entry.coefficients))
            except (InputError, OSError) as error:
                entry = entry.failed(str(error))
            self._db.execute(f"REPLACE INTO units VALUES ({', '.join('?' * len(entry))})", entry)
        self._db.commit()

    def fitted(self) -> Iterator[Entry]:
        query = "SELECT * FROM units WHERE status != 'failed' AND unit IN (SELECT unit FROM lot)"
        return map(Entry._make, self._db.execute(f"{query} ORDER BY unit"))

    def remark(self, unit: str, verdict: str, remark: str) -> None:
        query = "UPDATE lot SET verdict = ?, remark = ? WHERE unit = ?"
        self._db.execute(query, (verdict, remark, unit))

    def summary(self, status: str = "%", with_lines_left_out: bool = False) -> sqlite3.Cursor:
        return self._db.execute(
            """SELECT unit, coalesce(verdict, status) AS status, rows, low, high, noise_std,
                finding, trim(remark || ' ' || note) AS note
            FROM lot JOIN units USING (unit)
            WHERE coalesce(verdict, status) LIKE ? AND coalesce(left_out, 0) >= ? ORDER BY unit""",
            (status, with_lines_left_out),
        )

    def columns(self) -> dict[str, int]:
        return dict(Counter(columns for _, columns in self._having("columns")))

    def write_tables(self) -> None:
        for name, rows in (("summary.csv", self.summary()), ("odd.csv", self.summary("odd"))):
            self._write(
                name,
                [*(column[0] for column in rows.description), "calibration"],
                ([*row, f"units/{_file_name(row[0])}" * (row[1] != "failed")] for row in rows),
            )
        if names := dict.fromkeys(
            n for _, own in self._having("parameters") for n in json.loads(own)
        ):
            found = ((unit, json.loads(own)) for unit, own in self._having("parameters"))
            values = ([unit, *map(own.get, names)] for unit, own in found)
            self._write("parameters.csv", ["unit", *names], values)

    def write_coefficients(self, heading: list[str]) -> int:
        """Returns how many units the firmware follows only loosely."""
        loose = 0
        with self._table("coefficients.csv", heading) as table:
            for unit, cells in self._having("coefficients"):
                table.writerow([inert(unit), *cells.split(",")])
                loose += float(_cell(cells, "error_over_scatter")) > SHARE
        return loose

    def _having(self, field: str) -> sqlite3.Cursor:
        query = f"SELECT unit, {field} FROM lot JOIN units USING (unit) WHERE {field} > ''"
        return self._db.execute(f"{query} ORDER BY unit")

    def _write(self, name: str, heading: list[str], rows: Iterable[list[object]]) -> None:
        with self._table(name, heading) as table:
            table.writerows(map(inert, row) for row in rows)

    @contextmanager
    def _table(self, name: str, heading: list[str]) -> Iterator[Any]:
        # With the byte-order mark, spreadsheets read units such as °C correctly.
        with open(self.folder / name, "w", newline="", encoding="utf-8-sig") as file:
            (table := csv.writer(file)).writerow(map(inert, heading))
            yield table


def _cell(coefficients: str, name: str) -> str:
    return coefficients.split(",", len(COLUMNS))[COLUMNS.index(name) - 1]


def _record(coefficients: str) -> bytes:
    return bytes.fromhex(_cell(coefficients, "record"))


def _is_intact(path: Path, size: int, checksum: int | None, coefficients: str | None) -> bool:
    try:
        if coefficients and path.with_suffix(".bin").read_bytes() != _record(coefficients):
            return False
        return path.stat().st_size == size and checksum in (None, crc32(path.read_bytes()))
    except OSError:
        return False


def _file_name(unit: str, suffix: str = "json") -> str:
    """Escaped, so that a name such as ../x or 12/B stays a name."""
    return f"{quote(unit, safe=' ')}.{suffix}"
