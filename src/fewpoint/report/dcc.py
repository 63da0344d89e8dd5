"""A certificate as a Digital Calibration Certificate, in version 3.2.0 of PTB's schema."""

import re
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fewpoint.errors import InputError
from fewpoint.report.budget import COVERAGE
from fewpoint.report.details import PRINTED
from fewpoint.report.request import Request, calibration_dates
from fewpoint.units import conversion, in_base_units, same_unit
from fewpoint.words import printable

_REQUIRED = ("number", "laboratory", "customer", "item", "manufacturer", "serial", "authorised_by")


def digital_certificate(found: dict[str, Any], request: Request) -> bytes:
    _require_fields(found, request)
    namespaces = {"xmlns:dcc": "https://ptb.de/dcc", "xmlns:si": "https://ptb.de/si"}
    root = Element("dcc:digitalCalibrationCertificate", namespaces, schemaVersion="3.2.0")
    _administration(_add(root, "administrativeData"), found, request)
    results = _add(root, "measurementResults")
    if before := found["as_found"]:
        _results(results, "As found", before, request)
    _results(results, "As left" if before else "Measurements", found, request)
    indent(root)
    opening = f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {found["format"]} -->\n'
    return (opening + tostring(root, encoding="unicode")).encode()


def _require_fields(found: dict[str, Any], request: Request) -> None:
    details = request.details
    lacking = [name for name in _REQUIRED if not printable(getattr(details, name)).strip()]
    if not re.fullmatch("[A-Za-z]{2}", details.country):
        lacking.append("country (two letters, such as DE)")
    if not calibration_dates(request):
        lacking.append("calibrated (as YYYY-MM-DD)")
    if not found["measurements"]:
        lacking.append("the measurements (give a saved fit or a run)")
    for side, unit in zip(("input", "reading"), request.record.units, strict=True):
        if not in_base_units(unit):
            unlike = f", unlike {unit}" if unit else ""
            lacking.append(f"a unit for the {side} that converts to SI{unlike}")
    if lacking:
        raise InputError(f"A Digital Calibration Certificate still needs: {'; '.join(lacking)}.")


def _add(parent: Element, path: str, text: object = None, **attributes: str) -> Element:
    """A chain of new elements, of which the last gets the text."""
    for tag in path.split("/"):
        parent = SubElement(parent, tag if ":" in tag else f"dcc:{tag}")
    parent.attrib |= attributes
    if text is not None:
        parent.text = " ".join(printable(str(text)).split()) or "?"
    return parent


def _named(parent: Element, path: str, name: str, **attributes: str) -> Element:
    _add(element := _add(parent, path, **attributes), "name/content", name)
    return element


def _administration(parent: Element, found: dict[str, Any], request: Request) -> None:
    details, days = request.details, calibration_dates(request)
    _add(_named(parent, "dccSoftware/software", "Fewpoint"), "release", version("fewpoint"))
    place = details.location.lower()
    core = _add(parent, "coreData")
    for tag, value in {
        "countryCodeISO3166_1": details.country.upper(),
        "usedLangCodeISO639_1": "en",
        "mandatoryLangCodeISO639_1": "en",
        "uniqueIdentifier": details.number,
        "beginPerformanceDate": days[0],
        "endPerformanceDate": days[-1],
        "performanceLocation": place if place in ("laboratory", "customer") else "other",
    }.items():
        _add(core, tag, value)
    item = _named(parent, "items/item", details.item)
    _named(item, "manufacturer", details.manufacturer)
    serial = _add(item, "identifications/identification")
    _add(serial, "issuer", "manufacturer")
    _add(serial, "value", details.serial)
    _contact(parent, "calibrationLaboratory/contact", details.laboratory)
    _named(parent, "respPersons/respPerson/person", details.authorised_by)
    _contact(parent, "customer", details.customer)
    statements = _add(parent, "statements")
    said = [(label, getattr(details, n)) for n, label in PRINTED.items() if n not in _REQUIRED]
    said += [("Statement", details.statement), *(("Note", alert) for alert in found["alerts"])]
    for label, text in said:
        _add(_named(statements, "statement", label), "declaration/content", text or "not given")
    for section in found["sections"][1:]:
        if section["title"].startswith(("Measurements", "Decision", "Amended")):
            for text in (block["text"] for block in section["blocks"] if "text" in block):
                _add(_named(statements, "statement", section["title"]), "declaration/content", text)


def _contact(parent: Element, path: str, text: str) -> None:
    name, *address = re.split(r"[,;\n]", text, maxsplit=1)
    _add(_named(parent, path, name), "location/further/content", "".join(address) or "not given")


def _results(parent: Element, title: str, found: dict[str, Any], request: Request) -> None:
    result = _named(parent, "measurementResult", title)
    table = _add(_named(result, "results/result", title), "data/list")
    rows = found["measurements"]
    (x_name, y_name), (x_unit, y_unit) = request.record.names, request.record.units

    def column(name: str) -> list[Any]:
        return [row[name] for row in rows]

    def uncertain(values: Element, name: str, unit: str) -> None:
        scale = _in_si(unit, difference=True)[0]
        expanded = _add(values, "si:expandedUncXMLList")
        _add(expanded, "si:uncertaintyXMLList", _listed(map(scale, column(name))))
        factors = " ".join(f"{k:.3f}" for k in column("coverage_factor"))
        _add(expanded, "si:coverageFactorXMLList", factors)
        _add(expanded, "si:coverageProbabilityXMLList", COVERAGE)

    _quantity(table, x_name, column("reference"), x_unit, refType="basic_referenceValue")
    for name in rows[0]["conditions"]:
        levels = ["unknown" if (v := row["conditions"][name]) is None else v for row in rows]
        _add(_named(table, "quantity", name), "charsXMLList", " ".join(map(str, levels)))
    difference = request.meaning.is_difference
    read = _quantity(
        table, y_name, column("reading"), y_unit, difference, refType="basic_measuredValue"
    )
    if not request.has_errors:
        uncertain(read, "expanded", y_unit)
    else:
        unit = request.error_unit
        errors = _quantity(
            table, "Error", column("error"), unit, True, refType="basic_measurementError"
        )
        uncertain(errors, "expanded_of_error", unit)
        if max(column("count")) > 1:
            _quantity(table, "Worst error among repeats", column("largest_error"), unit, True)
    if request.judged:
        decided = " ".join(word or "notJudged" for word in column("decision"))
        _add(_named(table, "quantity", "Decision"), "charsXMLList", decided)
    if verdict := found["conformity"]:
        statement = _add(result, "measurementMetaData/metaData", refType="basic_conformity")
        _add(statement, "declaration/content", verdict["statement"])
        if verdict["decision"]:
            _add(statement, "conformity", verdict["decision"].replace("undecided", "noPass"))


def _quantity(
    parent: Element,
    name: str,
    values: list[float],
    unit: str,
    difference: bool = False,
    **kind: str,
) -> Element:
    convert, written = _in_si(unit, difference)
    found = _add(_named(parent, "quantity", name, **kind), "si:realListXMLList")
    _add(found, "si:valueXMLList", _listed(map(convert, values)))
    _add(found, "si:unitXMLList", written)
    return found


def _in_si(unit: str, difference: bool) -> tuple[Any, str]:
    """The conversion to base units, and those as D-SI writes them."""
    if same_unit(unit, "°C") and not difference:
        return conversion(unit, unit), r"\degreecelsius"
    based = in_base_units(unit)
    assert based
    convert, powers = based
    written = "".join(
        "\\" + name.replace("meter", "metre") + rf"\tothe{{{power:g}}}" * (power != 1)
        for name, power in powers.items()
        if name != "count"
    )
    return convert._replace(offset=0.0) if difference else convert, written or r"\one"


def _listed(values: Iterable[float]) -> str:
    return " ".join(f"{value:.12g}" for value in values)
