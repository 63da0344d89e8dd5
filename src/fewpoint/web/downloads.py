"""The files that the page offers, each written by the call that the command line makes."""

import re
from collections.abc import Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import quote

from flask import Response, abort, request, send_file

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.errors import InputError
from fewpoint.files.results import load_prior, save
from fewpoint.files.results.records import Record
from fewpoint.files.runs.run import Run
from fewpoint.files.runs.table import write_measurements
from fewpoint.report import export
from fewpoint.report.certificate import save_certificate
from fewpoint.report.details import PRINTED
from fewpoint.web import fields, forms, values
from fewpoint.web.fields import Field
from fewpoint.web.folder import Folder
from fewpoint.web.rows import Rows
from fewpoint.web.tables import calibration_in
from fewpoint.web.wording import FieldError, for_page, marking, marking_one_of

MEASUREMENTS, VALUES = "measurements.csv", "values.csv"
CERTIFICATES = {f"certificate.{kind}": kind.upper() for kind in ("pdf", "html", "json", "xml")}
FIRMWARE = {f"{form.stem}.{kind}": form.title for kind, form in export.FORMATS.items()}
OF_PRODUCT = {
    "product.h": "Product header (C)",
    "coefficients.bin": "Unit coefficients (binary)",
    "coefficients.csv": "Unit coefficients (CSV)",
}
DATA = {"calibration.json": "Calibration (JSON)", MEASUREMENTS: "Measurements (CSV)"}
NOT_FOR_AXES = ("certificate.xml", "table.csv", "component.wasm")
_DRAWING = Lock()  # matplotlib is not safe across threads
_MOST_SAID = 3000  # characters, so that a header can hold them


class Source(NamedTuple):
    """What a page has to make its files from."""

    result: Run | values.Fitted | None
    fitted: values.Fitted | None
    rows: Rows | None = None
    converted: values.Values | None = None


def note_details(folder: Folder, name: str) -> str:
    """Store the form's settings for downloads. Returns the title of the work."""
    prefixes = fields.DETAIL, fields.EXPORT
    sent = {field: text for field, text in request.form.items() if field.startswith(prefixes)}
    with folder.editing(name) as worksheet:
        worksheet.details = {
            n: text for n, text in (worksheet.details | sent).items() if text.strip()
        }
    return worksheet.title or Path(name).stem


def history_fields(typed: forms.Form) -> list[tuple[Field, Field]]:
    """The lines that are in use, and a blank one after them."""
    used = [m for n, t in typed.items() if t and (m := re.match(rf"{fields.DETAIL}(\d\d?)-", n))]
    last = max((int(match[1]) for match in used), default=0)
    return [fields.earlier_calibration(number) for number in range(1, last + 2)]


def send(folder: Folder, source: Source, *names: str) -> Response:
    """The file that the request asks for. `names` are those of the work and of any sheet."""
    if (file := request.form["file"]) not in (*CERTIFICATES, *FIRMWARE, *OF_PRODUCT, *DATA, VALUES):
        abort(400, "There is no such download.")
    stem = "-".join(re.findall(r"\w+", " ".join(names)))[:60] or "sensor"
    with folder.scratch() as scratch:
        path = scratch / f"{stem}{Path(file).suffix}"
        said, content = _write(folder, source, file, path), path.read_bytes()
    response = send_file(BytesIO(content), as_attachment=True, download_name=f"{stem}-{file}")
    text = "\n".join(map(for_page, said))
    response.headers["Fewpoint-Notes"] = quote(text[:_MOST_SAID], errors="replace")
    return response


def _write(folder: Folder, source: Source, file: str, path: Path) -> Sequence[str]:
    """Returns what the user should know about the file."""
    form, result = request.form, source.result
    if file == VALUES:
        found = source.converted or (source.fitted and values.typed_values(source.fitted, form))
        if not found:
            raise FieldError(fields.READINGS, "Type or paste at least one reading.")
        found.write(path)
    elif file == MEASUREMENTS and isinstance(result, Run):
        write_measurements(result, path)
    elif file == MEASUREMENTS and source.rows is not None:
        path.write_bytes(source.rows.as_csv())
    elif result is None or file == MEASUREMENTS:
        raise InputError("There is nothing to download yet.")
    elif file in CERTIFICATES:
        return _certificate(folder, result, path)
    elif file in OF_PRODUCT:
        name = forms.read(form, fields.PRODUCT)
        with marking(fields.PRODUCT):
            prior = load_prior(folder.file(name))
            if file != "product.h":
                return export.export(result, path, product=prior).statement
            # The header serves every unit, so the names in it are the product's.
            header = path.with_stem(Path(name).stem)
            said = export.export(prior, header).statement
            header.replace(path)
            return said
    elif file in FIRMWARE:
        with marking_one_of([fields.PRECISION], form):
            return export.export(result, path, forms.read(form, fields.PRECISION)).statement
    else:
        save(result, path)
    return ()


def _certificate(folder: Folder, result: Run | values.Fitted, path: Path) -> list[str]:
    form, has_axes = request.form, isinstance(result, AxesCalibration)
    folds = fields.AXES_CERTIFICATE_FOLDS if has_axes else fields.CERTIFICATE_FOLDS
    offered, lines = fields.unfolded((), folds), [] if has_axes else history_fields(form)
    given: dict[str, Any] = {field.option: forms.read(form, field) for field in offered}
    given.pop(fields.TOLERANCE_SIDE.option, None)
    if given.get("tolerance"):
        given["tolerance"] = forms.with_side(given["tolerance"], form, fields.TOLERANCE_SIDE)
    given["logo"] = forms.read(form, fields.LOGO, folder.file)
    if given.get("as_found"):
        given["as_found"] = _record(folder, fields.AS_FOUND)
    given["history"] = {}
    for calibration, day in lines:
        if form.get(calibration.name):
            if (when := forms.read(form, replace(day, required=True))) in given["history"]:
                raise FieldError(day, "Another earlier calibration has the same date.")
            given["history"][when] = _record(folder, calibration)
    with marking_one_of((*offered, *(line[0] for line in lines[:1])), form), _DRAWING:
        found = save_certificate(result, path, **given)
    before, judged = found["as_found"], found["conformity"]
    verdicts = [judged["statement"]] if judged else []
    if before and judged:
        verdicts = [f"As found: {before['conformity']['statement']}", f"As left: {verdicts[0]}"]
    missing = [label for name, label in PRINTED.items() if not found["details"][name]]
    lacking = [f"Shown as not given: {', '.join(missing)}."] * bool(missing)
    return [*verdicts, *found["alerts"], *lacking]


def _record(folder: Folder, field: Field) -> Record:
    with marking(field):
        if isinstance(found := calibration_in(folder, name := request.form[field.name]), Record):
            return found
        raise InputError(f"{name} has several axes. Choose a calibration of one axis.")
