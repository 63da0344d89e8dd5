"""The one folder whose files the page may touch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from itertools import count
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from threading import RLock

from fewpoint.errors import InputError
from fewpoint.files.results import schema
from fewpoint.files.worksheets import Worksheet, read_worksheet, write_worksheet
from fewpoint.files.writing import starts_with

FITTED = "Fitted"  # the status of a table that gives a calibration
LOGO_ENDINGS = (".png", ".jpg", ".jpeg")
_LONGEST_NAME_BYTES = 200
_OWN = ".fewpoint"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._lock = RLock()

    def file(self, name: str) -> Path:
        return _directly_in(self.path, name)

    def files(self) -> list[Path]:
        return [
            path
            for path in sorted(self.path.iterdir())
            if _is_plain(self.path, path.name) and path.is_file() and os.access(path, os.R_OK)
        ]

    def kinds(self) -> dict[str, str]:
        """By name, what each file can serve as: a "prior", a "logo", a "calibration" or ""."""
        return {path.name: self._kind(path) for path in self.files()}

    def _kind(self, path: Path) -> str:
        if (ending := path.suffix.lower()) in LOGO_ENDINGS:
            return "logo"
        if saved := format_of(path):
            return "prior" if saved == schema.PRIOR else "calibration"
        with suppress(InputError):  # damaged notes are reported on that file's own page
            if ending == ".run" or self.worksheet(path.name).status == FITTED:
                return "calibration"
        return ""

    def worksheet(self, name: str) -> Worksheet:
        return read_worksheet(self._worksheet(name))

    def has_worksheet(self, name: str) -> bool:
        return self._worksheet(name).exists()

    @contextmanager
    def editing(self, name: str) -> Iterator[Worksheet]:
        """What the block changes in a file's worksheet is stored."""
        with self._lock:
            before = deepcopy(worksheet := self.worksheet(name))
            yield worksheet
            if worksheet != before:
                write_worksheet(worksheet, self._worksheet(name))

    def forget(self, name: str) -> None:
        """A new file must not inherit the certificate's details from a deleted one of its name."""
        self._worksheet(name).unlink(missing_ok=True)

    def adopt(self, draft: Path) -> str:
        """Move a file in, under a name that replaces no other. The same file is kept once."""
        with self._lock:
            content = draft.read_bytes()
            for n in count(1):
                path = self.path / f"{draft.stem}{f'-{n}' * (n > 1)}{draft.suffix}"
                if not os.path.lexists(path):
                    self.forget(path.name)
                    draft.rename(path)
                    break
                if not path.is_symlink() and starts_with(path, len(content) + 1) == content:
                    break
        return path.name

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        self._own.mkdir(exist_ok=True)
        with TemporaryDirectory(dir=self._own) as path:
            yield Path(path)

    @property
    def _own(self) -> Path:
        if (path := self.path / _OWN).is_symlink():
            raise InputError(f"{_OWN} is a link, which the page does not follow. Remove it.")
        return path

    def _worksheet(self, name: str) -> Path:
        return self._own / f"{self.file(name).name}.json"


def format_of(path: Path) -> str:
    """That of a saved result, or nothing."""
    start = starts_with(path, 64) if path.suffix.lower() == ".json" else b""
    formats = (schema.CALIBRATION, schema.PRIOR, schema.AXES)
    return next((name for name in formats if f'"{name}"'.encode() in start), "")


def _directly_in(folder: Path, name: str) -> Path:
    if not _is_plain(folder, name):
        raise InputError(
            f"{name!r} cannot be used here. Choose a short name, with no slash and no dot at its "
            "start, that is not the name of a link."
        )
    return folder / name


def _is_plain(folder: Path, name: str) -> bool:
    return (
        name.isprintable()
        and 0 < len(name.encode()) <= _LONGEST_NAME_BYTES
        and not name.startswith(".")
        and PureWindowsPath(name).name == name  # no slash of either kind, and no drive
        and not (folder / name).is_symlink()
    )
