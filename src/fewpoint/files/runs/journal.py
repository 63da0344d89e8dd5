"""An append-only table of events in one SQLite file, and what any run does with it."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple
from zlib import crc32

import msgspec

from fewpoint.errors import InputError
from fewpoint.files.writing import PathLike, sqlite_address

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"FwPt")
_WAIT_SECONDS = 60
_CHECKSUM_OF = "SELECT checksum FROM events WHERE id = ?"
_REMEDIES = {
    sqlite3.SQLITE_FULL: "Free some space and try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is attached and has space, and try again.",
    sqlite3.SQLITE_BUSY: "Close the program that is holding it and try again.",
    sqlite3.SQLITE_READONLY: "Make it and its folder writable, or work on a copy.",
    sqlite3.SQLITE_CANTOPEN: "Check that it is still there, and that you may use its folder.",
}


class Event(NamedTuple):
    time: str
    kind: str
    details: dict[str, Any]


class Journal:
    """Use it inside `transaction()`. What is appended is on disk when that block ends."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._address = sqlite_address(self.path.resolve(), "rw")
        self._last_read = 0, 0  # that event's number and checksum
        # Only SQLite may open the file: closing it any other way drops this process's locks.
        if not self.path.is_file():
            raise InputError(f"There is no run at {path}. Start one with `fewpoint new`.")

    @classmethod
    def create(cls, path: PathLike, kind: str, details: dict[str, Any]) -> "Journal":
        try:
            Path(path).touch(exist_ok=False)
        except FileExistsError:
            raise InputError(
                f"{path} exists already, and is never overwritten. Choose another name."
            ) from None
        except OSError as error:
            raise InputError(f"{path} cannot be created: {error.strerror}.") from None
        journal = cls(path)
        try:
            with journal._connected("BEGIN IMMEDIATE") as db:
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                db.execute(
                    "CREATE TABLE events (id INTEGER PRIMARY KEY, time TEXT NOT NULL, "
                    "kind TEXT NOT NULL, details TEXT NOT NULL, checksum INTEGER NOT NULL)"
                )
                journal.append(kind, details)
        except BaseException:
            journal.path.unlink()
            raise
        return journal

    @contextmanager
    def transaction(self, write: bool = False) -> Iterator[None]:
        with self._connected("BEGIN IMMEDIATE" if write else "BEGIN") as db:
            owner, version = (
                db.execute(f"PRAGMA {p}").fetchone()[0] for p in ("application_id", "user_version")
            )
            if owner != _APPLICATION_ID:
                raise self.refusal("is not a Fewpoint run, or is damaged")
            if version > FORMAT_VERSION:
                raise self.refusal(
                    f"has format version {version}, from a newer Fewpoint; this one reads up to "
                    f"{FORMAT_VERSION}",
                    "Upgrade Fewpoint.",
                )
            yield

    def unread(self) -> Iterator[Event]:
        """The events not given before. One counts as given when the next is asked for."""
        last, its_checksum = self._last_read
        if not last:
            # A checksum cannot speak for rows that a damaged page hides altogether.
            if self._db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise self.refusal("is damaged")
        elif self._db.execute(_CHECKSUM_OF, (last,)).fetchone() != (its_checksum,):
            raise self.refusal("was replaced while it was open", "Open it again.")
        rows = self._db.execute("SELECT * FROM events WHERE id > ? ORDER BY id", (last,))
        for expected, (number, time, kind, details, checksum) in enumerate(rows, last + 1):
            if number != expected or checksum != _checksum(time, kind, details):
                raise self.refusal(f"is damaged at event {expected}")
            yield Event(time, kind, json.loads(details))
            self._last_read = number, checksum

    def refusal(
        self, fault: str, remedy: str = "Check the name, or restore it from a copy."
    ) -> InputError:
        return InputError(f"{self.path} {fault}. It was left untouched. {remedy}")

    def append(self, kind: str, details: dict[str, Any]) -> None:
        row = datetime.now(UTC).isoformat(timespec="milliseconds"), kind, json.dumps(details)
        self._db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", (*row, _checksum(*row)))

    @contextmanager
    def _connected(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(
                sqlite3.connect(
                    self._address, timeout=_WAIT_SECONDS, isolation_level=None, uri=True
                )
            ) as db:
                self._db = db
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
                db.execute(begin)
                yield db
                db.execute("COMMIT")
        except (sqlite3.Error, UnicodeDecodeError) as error:  # the latter quotes a damaged schema
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code not in _REMEDIES:
                raise self.refusal("is not a Fewpoint run, or is damaged") from None
            raise InputError(
                f"{self.path} cannot be used: {error}. Nothing was recorded, and all that it held "
                f"is kept. {_REMEDIES[code]}"
            ) from None


class StoredRun:
    """Only stored events change its state, so a failed write cannot."""

    def __init__(self, path: PathLike) -> None:
        self._journal, self._lock = Journal(path), RLock()
        self.times: list[str] = []  # of each measurement, in ISO 8601
        self.failures: list[tuple[str, str]] = []  # when an instrument failed, and how
        self.settings: dict[str, Any]
        with self._current():
            if not hasattr(self, "settings"):
                raise self._journal.refusal("is damaged: it holds no settings")

    def note_failure(self, reason: str) -> None:
        self._store("failed", {"reason": reason})

    def _store(self, kind: str, details: dict[str, Any]) -> None:
        with self._current(write=True):
            self._journal.append(kind, details)

    @contextmanager
    def _current(self, write: bool = False) -> Iterator[None]:
        """A transaction, in which the run has caught up with the file."""
        with self._lock, self._journal.transaction(write):
            for event in self._journal.unread():
                try:
                    self._apply(event)
                except (msgspec.ValidationError, LookupError, TypeError) as error:
                    raise self._journal.refusal(f"holds a damaged event ({error})") from None
            yield

    def _apply(self, event: Event) -> None:
        """Each kind of run applies its own events, and passes the rest on to here."""
        if event.kind != "failed":
            raise self._journal.refusal(
                f"holds an event, {event.kind!r}, from a newer Fewpoint", "Upgrade Fewpoint."
            )
        self.failures.append((event.time, event.details["reason"]))


def _checksum(time: str, kind: str, details: str) -> int:
    return crc32(f"{time} {kind} {details}".encode())
