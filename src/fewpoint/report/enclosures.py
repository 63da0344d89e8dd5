"""What a certificate takes from other files.

These are no fields of `Details`, so that a web form cannot name a file on the server.
"""

import os
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from io import BytesIO

from fewpoint.calibration.calibration import Calibration
from fewpoint.errors import InputError, needs_extra
from fewpoint.files.results import load_fitted, load_record
from fewpoint.files.results.records import Record, SeveralAxes, record_of
from fewpoint.files.runs.run import Run
from fewpoint.files.writing import PathLike
from fewpoint.loop.single.session import Session

Item = Calibration | Session | Run | Record
Source = Item | PathLike
History = Mapping[date | str, Source] | Iterable[str]  # the latter as DATE=FILE

_LOGO_PIXELS = (1200, 300)


@dataclass(frozen=True, eq=False)
class Enclosures:
    as_found: Record | None = None
    history: dict[date, Calibration] = field(default_factory=dict)
    logo: bytes = b""  # as SVG, like the figures

    @classmethod
    def read(cls, as_found: Source | None, history: History, logo: PathLike | None) -> "Enclosures":
        before = None if as_found is None else _record(as_found)
        return cls(before, dated(history), _logo(logo) if logo else b"")

    @property
    def figures(self) -> dict[str, bytes]:
        return {"logo": self.logo} if self.logo else {}


def opened(source: Source | SeveralAxes) -> Item | SeveralAxes:
    return load_fitted(source) if isinstance(source, str | os.PathLike) else source


def _record(source: Source) -> Record:
    return load_record(source) if isinstance(source, str | os.PathLike) else record_of(source)


def dated(history: History) -> dict[date, Calibration]:
    pairs: list[tuple[object, Source]]
    if isinstance(history, Mapping):
        pairs = list(history.items())
    else:
        listed = [history] if isinstance(history, str) else history
        pairs = [str(entry).partition("=")[::2] for entry in listed]
    found = {}
    for text, source in pairs:
        try:
            day = date.fromisoformat(str(text).strip()[:10])
        except ValueError:
            day = None
        if day is None or source == "":
            raise InputError(f"Write an earlier calibration as YYYY-MM-DD=FILE, not as {text}.")
        if day in found:
            raise InputError(f"The history has two calibrations of {day}. Give one for each date.")
        found[day] = _record(source).calibration
    return found


def _logo(path: PathLike) -> bytes:
    with needs_extra("report"):
        from PIL import Image

    try:
        with Image.open(path, formats=("PNG", "JPEG")) as opened_image:
            image = opened_image.convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError):
        raise InputError(f"The logo {path} cannot be read. Give a PNG or JPEG file.") from None
    image.thumbnail(_LOGO_PIXELS)
    image.save(content := BytesIO(), "PNG")
    size = f'width="{image.width}" height="{image.height}"'
    data = b64encode(content.getvalue()).decode()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {image.width} {image.height}" '
        f'{size}><image {size} href="data:image/png;base64,{data}"/></svg>'
    ).encode()
