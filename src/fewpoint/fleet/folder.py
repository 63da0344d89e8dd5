"""The units in a folder, with one table each."""

import os
import re
from collections import Counter
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NoReturn

from fewpoint.errors import InputError
from fewpoint.files.tables.cells import Kind
from fewpoint.files.tables.choices import listed
from fewpoint.files.tables.table import grid_of, read_content
from fewpoint.fleet.sources import Columns, Source, TableFile, Unit, refuse_twins, shared_names

_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls", ".ods")


def units_in(folder: Path, columns: Columns) -> Source:
    # Not those that are hidden, or a spreadsheet's lock.
    names = [name for name in sorted(os.listdir(folder)) if not name.startswith((".", "~$"))]
    others = [name for name in names if not name.lower().endswith(_SUFFIXES)]
    files = [name for name in names if name.lower().endswith(_SUFFIXES)]
    prose = _notes_among(folder, files)
    if not (files := [name for name in files if name not in prose]):
        raise InputError(f"{folder} holds no table. Their names end in {', '.join(_SUFFIXES)}.")
    refuse_twins(files)
    shared = shared_names([Path(name).stem for name in files])

    def unit(path: Path) -> Unit:
        name = _as_text(path.name if path.stem.casefold() in shared else path.stem)
        try:
            content = read_content(path)
        except InputError as error:
            return Unit(name, path.name, b"", partial(_raise, error))
        read = TableFile(content, str(path), columns)
        return Unit(name, path.name, sha256(content).digest(), read)

    notes = [f"Skipped {name}, which holds no table." for name in prose]
    if others:
        notes.append(f"Skipped, as not named like a table: {listed(others, 5)}.")
    return Source(len(files), (unit(folder / name) for name in files), list(map(_as_text, notes)))


def _raise(error: InputError) -> NoReturn:
    raise error


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def _notes_among(folder: Path, names: list[str]) -> list[str]:
    """The .txt files that hold no table, and are neither named nor headed like another.

    Any other suffix promises a table. A file in doubt counts as a unit, and so fails aloud.
    """
    texts = [name for name in names if name.lower().endswith(".txt")]
    patterns = Counter(map(_pattern, texts))
    lone = [name for name in texts if patterns[_pattern(name)] == 1 and _is_prose(folder / name)]
    tables = [folder / name for name in texts if name not in lone]

    def is_cut_short(name: str) -> bool:
        start = _first_line(folder / name)
        return any(_first_line(table).startswith(start) for table in tables)

    return [name for name in lone if not is_cut_short(name)]


def _pattern(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _is_prose(path: Path) -> bool:
    """No line is mostly numbers, and no three lines hold several numbers in the same places."""
    try:
        if not path.stat().st_size:
            return True
        kinds = grid_of(read_content(path), str(path))[1].kinds
    except (InputError, OSError):
        return False
    is_number = kinds >= Kind.WHOLE
    numbers, words = is_number.sum(axis=1), (kinds == Kind.TEXT).sum(axis=1)
    if (numbers > words).any():
        return False
    return max(Counter(map(bytes, is_number[numbers > 1])).values(), default=0) < 3


def _first_line(path: Path) -> bytes:
    try:
        return read_content(path).lstrip().partition(b"\n")[0].strip()
    except InputError:  # it will fail as a unit
        return b""
