"""A calibration certificate as HTML, PDF, JSON or a Digital Calibration Certificate."""

import json
import re
from base64 import b64encode
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

from fewpoint.errors import InputError, needs_extra
from fewpoint.files.results.records import Record, SeveralAxes, calibration_of, record_of
from fewpoint.files.writing import PathLike, protect, write_file
from fewpoint.report.axes.certificate import axes_contents, axes_figures
from fewpoint.report.contents import FORMAT, contents
from fewpoint.report.dcc import digital_certificate
from fewpoint.report.details import Details
from fewpoint.report.enclosures import Enclosures, History, Source, opened
from fewpoint.report.request import Request

__all__ = ["Details", "render", "save_certificate"]

Draw = Callable[[], dict[str, bytes]]  # figures are slow, and not every form has them

_KINDS = ("html", "pdf", "json", "xml")
_TEMPLATES = files("fewpoint.report") / "certificate_templates"
_OPENINGS = r'{\s*"format": "|(<!doctype html>|<\?xml[^>]*>)\s*<!-- |%PDF.*'
_EARLIER = re.compile(f"({_OPENINGS}){FORMAT}".encode(), re.S)


def render(record: Record, kind: str, details: Details | None = None) -> bytes:
    """The certificate as the bytes of a file. `kind` is "html", "pdf", "json" or "xml"."""
    if kind not in _KINDS:
        raise InputError(f"A certificate cannot be written as {kind!r}. Use {', '.join(_KINDS)}.")
    request = Request.read(record, details or Details())
    return _of_one_axis(kind, contents(request), request)


def save_certificate(
    source: Source | SeveralAxes,
    path: PathLike,
    *,
    as_found: Source | None = None,
    history: History = (),
    logo: PathLike | None = None,
    **details: Any,
) -> dict[str, Any]:
    """Write a certificate, and return what its JSON form holds.

    Args:
        source: A calibration, session or run, or the file that holds one. One of several axes
            takes the printed fields, `reference_std`, `statement` and `logo`, and has no .xml.
        path: A name that ends in .html, .pdf, .json or .xml.
        as_found: The same item's calibration before it was adjusted.
        history: Its earlier calibrations, by date.
        logo: The laboratory's, as a PNG or JPEG file.
        details: The fields of `Details`, such as `item` and `tolerance`.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> cal = calibrate([0, 5, 10, 15], [0.31, 5.29, 10.3, 15.3], "poly:1", units=("V", "V"))
        >>> with TemporaryDirectory() as folder:
        ...     found = save_certificate(cal, f"{folder}/meter.json", tolerance="100 mV")
        >>> found["conformity"]["decision"]
        'fail'
    """
    if (kind := Path(path).suffix.lower()[1:]) not in _KINDS:
        raise InputError(
            f"A certificate cannot be {path}. End the name in .html, .pdf, .json or .xml."
        )
    protect(path, _EARLIER.match, 10**7)
    stated, item = Details.named(details), opened(source)
    if isinstance(item, SeveralAxes):
        if kind == "xml":
            raise InputError(
                "A certificate for several axes has no XML form. Write .html, .pdf or .json."
            )
        fit = calibration_of(item)
        found = axes_contents(fit, stated, as_found=as_found, history=history)
        enclosed = Enclosures.read(None, (), logo)
        content = _FORMS[kind](found, lambda: axes_figures(fit) | enclosed.figures)
    else:
        request = Request.read(record_of(item), stated, Enclosures.read(as_found, history, logo))
        content = _of_one_axis(kind, found := contents(request), request)
    write_file(path, content)
    return found


def _of_one_axis(kind: str, found: dict[str, Any], request: Request) -> bytes:
    def draw() -> dict[str, bytes]:
        from fewpoint.report.figures import figures

        return figures(request) | request.enclosures.figures

    return digital_certificate(found, request) if kind == "xml" else _FORMS[kind](found, draw)


def _json(found: dict[str, Any], _: Draw) -> bytes:
    return json.dumps(found, indent=1, allow_nan=False).encode()


def _html(found: dict[str, Any], draw: Draw) -> bytes:
    with needs_extra("report"):
        from jinja2 import StrictUndefined, Template

        figures = {name: b64encode(svg).decode() for name, svg in draw().items()}
    source = (_TEMPLATES / "certificate.html").read_text(encoding="utf-8")
    template = Template(source, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    # As escapes, so that the number is only text in the style sheet that prints it on each page.
    number = "".join(f"\\{ord(c):06x}" for c in (found["details"]["number"] or "not given")[:60])
    return template.render(found, figures=figures, css_number=number).encode(errors="replace")


def _pdf(found: dict[str, Any], draw: Draw) -> bytes:
    """The template is fixed and reads the contents as data, so no text can become markup."""
    with needs_extra("report"):
        import typst

        from fewpoint.report.fonts import OWN_FOLDER

    shown = {name: found[name] for name in ("format", "alerts", "details", "sections")}
    data = json.dumps(shown, ensure_ascii=False).encode(errors="replace").decode()
    inputs = {"contents": data} | {name: svg.decode() for name, svg in draw().items()}
    source = (_TEMPLATES / "certificate.typ").read_bytes()
    return typst.compile(source, font_paths=[OWN_FOLDER], sys_inputs=inputs)  # type: ignore[misc]


_FORMS = {"html": _html, "pdf": _pdf, "json": _json}
