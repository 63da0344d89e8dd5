"""The one data model of a certificate: its facts in full, and its printed sections."""

from dataclasses import asdict
from hashlib import sha256
from typing import Any

import numpy as np

from fewpoint.files.results.records import Record
from fewpoint.files.writing import as_rows, json_ready
from fewpoint.report import budget, statements
from fewpoint.report.budget import COVERAGE, Results
from fewpoint.report.conformity import conformity, decisions
from fewpoint.report.equations import coefficients
from fewpoint.report.measurements import Points, measured_points, readings
from fewpoint.report.request import Request
from fewpoint.report.sections import sections

FORMAT = "fewpoint-certificate"


def contents(request: Request) -> dict[str, Any]:
    record, fit = request.record, request.record.calibration
    results = budget.results_at(request, request.inputs)
    points, before = measured_points(request), request.as_found
    facts = {
        "format": FORMAT,
        "version": 2,
        "alerts": statements.alerts(request),
        "details": request.details.printed,
        "names": record.names,
        "units": record.units,
        "reading_is": request.meaning,
        "model": fit.model,
        "measured_range": request.measured,
        "conditions": request.conditions,
        "coverage": COVERAGE,
        "coverage_factor": float(results.coverage_factor.max()),
        "dof": json_ready(results.dof.min()),
        "guarantee": budget.guarantee(request),
        "nominal": request.nominal.title if request.nominal else None,
        "error_unit": request.error_unit,
        "measurements": _points(points),
        "results": _rows(request, results),
        "coefficients": coefficients(request),
        "conformity": conformity(request) if request.tolerance else None,
        "as_found": before
        and {
            "measurements": _points(measured_points(before)),
            "conformity": conformity(before) if before.tolerance else None,
            "excluded": [vars(point) for point in readings(before).set_aside],
            "measurements_sha256": _hash(before.record),
        },
        "earlier": request.drift.largest_steps if request.drift else [],
        "amended": list(request.amendments),
        "goal": record.goal or None,
        "outcome": record.outcome,
        "history": json_ready([asdict(step) for step in record.history]),
        "excluded": [vars(point) for point in readings(request).set_aside],
        "measurements_sha256": _hash(record),
    }
    return facts | {"sections": sections(request, results, facts)}


def _rows(request: Request, results: Results) -> list[dict[str, Any]]:
    stds = {
        name: results.budget[name] if kind else np.nan * results.input
        for name, (kind, _) in statements.sources(request).items()
    }
    columns = {name: values for name, values in vars(results).items() if name != "budget"}
    columns |= {"decision": decisions(request, results), "budget": as_rows(stds)}
    return json_ready(as_rows(columns))


def _points(points: Points) -> list[dict[str, Any]]:
    last = {
        "conditions": as_rows(json_ready(points.conditions)) or [{} for _ in points.decision],
        "budget": as_rows(json_ready(points.budget)),
        "decision": [str(decision) or None for decision in points.decision],
    }
    columns = {name: values for name, values in vars(points).items() if name not in last}
    return as_rows(json_ready(columns) | last)


def _hash(record: Record) -> str | None:
    """Of the numbers themselves, column after column, so that a file's layout does not matter."""
    if not len(record.data):
        return None
    digest = sha256()
    for data in (record.data, record.checks):
        further = [data.conditions[name] for name in sorted(data.conditions)]
        for column in (data.x, data.y, data.y_std, data.x_std, *further):
            digest.update(b"" if column is None else np.asarray(column, "<f8").tobytes())
    pairs = [(point.x, point.y) for point in record.left_out if point.x is not None]
    digest.update(np.array(pairs, "<f8").tobytes())
    return digest.hexdigest()
