"""Reads and writes files: whole or not at all, and never over measurements."""

import csv
import io
import math
import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from fewpoint.errors import InputError

PathLike = str | os.PathLike[str]


def sqlite_address(path: PurePath, mode: str) -> str:
    """Of an absolute path. `as_uri` makes a share's server the authority, which SQLite refuses."""
    name = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file:///{name.removeprefix('/')}?mode={mode}"


def is_run(path: PathLike) -> bool:
    """Asks SQLite: closing the file in any other way would drop this process's locks on it."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return False
    try:
        with closing(
            sqlite3.connect(sqlite_address(Path(path).resolve(), "ro"), timeout=0, uri=True)
        ) as db:
            db.execute("PRAGMA application_id")
    except sqlite3.Error as error:  # a run that is busy or damaged is a run all the same
        return error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CANTOPEN")
    return True


def read_file(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def starts_with(path: PathLike, size: int) -> bytes:
    """The first bytes of a file; none if there is no file."""
    if not os.path.isfile(path):
        return b""
    if is_run(path):
        return b"SQLite"
    with open(path, "rb") as file:
        return file.read(size)


def protect(path: PathLike, is_replaceable: Callable[[bytes], object], size: int = 64) -> None:
    """Refuse a file that exists, unless its first bytes show it to be an earlier such output."""
    if (start := starts_with(path, size)) and not is_replaceable(start):
        raise InputError(f"{path} holds something else, which would be lost. Choose another name.")


def write_file(path: PathLike, *content: bytes) -> None:
    if is_run(path):
        raise InputError(f"{path} is a stored run, and would be lost. Choose another name.")
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Give the name of a file.")
    write_whole(path, content, sync=True)


def write_whole(path: PathLike, content: Iterable[bytes], sync: bool) -> None:
    """Over whatever is there. Without `sync`, a power cut could leave neither old nor new."""
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(16).hex()}.part")
    try:
        with open(draft, "wb") as file:
            file.writelines(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
        draft = ""
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        if draft:
            with suppress(OSError):
                os.unlink(draft)


def csv_text(rows: Iterable[Iterable[object]], **dialect: Any) -> str:
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def json_ready(value: Any) -> Any:
    """In plain lists and numbers, with None for NaN and infinity, which JSON lacks."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_rows(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
