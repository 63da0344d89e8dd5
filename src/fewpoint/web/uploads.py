"""Dropped or chosen files, which are kept only if they can be used."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from fewpoint.errors import InputError
from fewpoint.files.results import load, load_fitted, load_prior
from fewpoint.files.tables.table import read_table
from fewpoint.files.writing import is_run, write_file
from fewpoint.report.enclosures import Enclosures
from fewpoint.web.folder import LOGO_ENDINGS, Folder, format_of
from fewpoint.web.tables import sheets_of
from fewpoint.words import printable

_TABLE_ENDINGS = (".txt", ".csv", ".tsv", ".dat", ".log", ".json", ".xlsx", ".xlsm", ".xls", ".ods")
Reader = Callable[[Path], object]
_KINDS: dict[str, tuple[Reader, tuple[str, ...]]] = {
    "prior": (load_prior, (".json",)),
    "calibration": (load_fitted, (".json",)),
    "logo": (lambda path: Enclosures.read(None, (), path), LOGO_ENDINGS),
}


def take(folder: Folder, name: str, content: bytes) -> str:
    """Keep a table, a calibration or a prior, and return its name."""
    kept = _keep(folder, name, content, _read_any, _TABLE_ENDINGS)
    if not format_of(folder.file(kept)):
        with folder.editing(kept) as worksheet:
            worksheet.status, worksheet.archived = worksheet.status or "Not fitted yet", False
    return kept


def take_as(kind: str, folder: Folder, name: str, content: bytes) -> str:
    """Keep a file that was chosen for a field of that kind, and return its name."""
    return _keep(folder, name, content, *_KINDS.get(kind, _KINDS["calibration"]))


def _read_any(path: Path) -> object:
    return load(path) if format_of(path) else sheets_of(path) or read_table(path)


def _keep(folder: Folder, name: str, content: bytes, read: Reader, endings: tuple[str, ...]) -> str:
    given = PureWindowsPath(printable(name))
    stem = given.stem.replace(":", " ").strip(". ").encode()[:150].decode(errors="ignore")
    ending = given.suffix.lower() if given.suffix.lower() in endings else endings[0]
    with folder.scratch() as scratch:
        write_file(draft := scratch / f"{stem or 'file'}{ending}", content)
        if is_run(draft):
            raise InputError(f"{given.name} is a database. If it is a run, copy it to the folder.")
        try:
            read(draft)
        except InputError as error:
            raise InputError(str(error).replace(str(draft), given.name)) from None
        return folder.adopt(draft)
