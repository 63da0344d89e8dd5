"""A certificate as it is printed.

A section is a title and blocks. A block is text, a decision, fields, a table or a figure.
"""

from importlib.metadata import version
from typing import Any

import numpy as np

from fewpoint.files.results.records import Record
from fewpoint.report import statements, text
from fewpoint.report.blocks import (
    Block,
    Column,
    coverage_factors,
    detail_blocks,
    rounded,
    split_table,
    table,
)
from fewpoint.report.budget import Results, sensitivity
from fewpoint.report.conformity import decisions
from fewpoint.report.equations import polynomials
from fewpoint.report.measurements import readings
from fewpoint.report.point_tables import as_found_blocks, point_blocks
from fewpoint.report.request import Meaning, Request
from fewpoint.words import DIRECTION, TIME, from_to, heading, quantity

_MOST_LISTED = 60
_BUDGET_COLUMNS = 6


def sections(request: Request, results: Results, facts: dict[str, Any]) -> list[dict[str, Any]]:
    record, before = request.record, request.as_found
    found: dict[str, list[Block]] = {
        "": [*_verdict_blocks(facts), *detail_blocks(request.details)],
        "As found and as left": as_found_blocks(request),
        "Measurements as left" if before else "Measurements": point_blocks(request),
        "Decision rule": [{"text": facts["conformity"]["rule"]}] if request.judged else [],
        "Fitted curve": [
            {"text": f"{statements.meaning(request)} {statements.coverage(request)}"},
            _results_table(request, results),
            {"figure": "curve", "caption": _caption(request)},
            {"text": statements.guarantee(request)},
        ],
        "Equations": _equation_blocks(request, facts["coefficients"]),
        "Uncertainty budget": _budget_blocks(request, results),
        "Earlier calibrations": _drift_blocks(request, facts["earlier"]),
        "Amended measurements": [{"text": line} for line in facts["amended"]],
        "Why the run stopped": [{"text": statements.stop(record)}, *_history_blocks(record)]
        if record.outcome
        else [],
        "Excluded points": _excluded_blocks(request),
        "Excluded points as found": _excluded_blocks(before) if before else [],
        "Method and record": [
            {"text": statements.method(record)},
            {"fields": _method_fields(request) + _record_fields(record, facts), "columns": 1},
        ],
    }
    return [{"title": title, "blocks": blocks} for title, blocks in found.items() if blocks]


def _verdict_blocks(facts: dict[str, Any]) -> list[Block]:
    verdicts = {"": facts["conformity"]}
    if before := facts["as_found"]:
        verdicts = {"As found: ": before["conformity"], "As left: ": facts["conformity"]}
    return [
        {"decision": verdict["decision"] or "undecided", "statement": when + verdict["statement"]}
        for when, verdict in verdicts.items()
        if verdict
    ]


def _inputs(results: Results) -> list[str]:
    pairs = zip(results.input, results.in_range, strict=True)
    return [quantity(x, digits=12) + " *" * (not inside) for x, inside in pairs]


def _outside(request: Request, results: Results) -> str:
    limits = from_to(request.measured, request.record.units[0])
    beyond = ", or at conditions outside those measured" if request.conditions else ""
    note = f"* Outside the measured range of {limits}{beyond}: extrapolated, so U may not hold."
    return "" if results.in_range.all() else note


def _results_table(request: Request, results: Results) -> Block:
    (x_name, y_name), (x_unit, y_unit) = request.record.names, request.record.units
    expanded, of_input, meaning = results.expanded, results.expanded_of_input, request.meaning
    columns, notes = [(heading(x_name, x_unit), _inputs(results))], [_outside(request, results)]
    if meaning is not Meaning.CORRECTION:
        columns.append((heading(f"Expected {y_name}", y_unit), rounded(results.reading, expanded)))
    if request.has_errors:
        columns.append((heading("Correction", y_unit), rounded(results.correction, expanded)))
    columns.append((heading("U", y_unit), rounded(expanded, expanded)))
    if not meaning.is_difference:
        columns.append((heading("U of input", x_unit), rounded(of_input, of_input)))
        notes.append(
            "U of input is the expanded uncertainty of an input that is calculated from one "
            "reading."
        )
        if np.isnan(of_input).any():
            notes.append("A dash marks where the measured curve does not determine the input.")
    columns.append(("k", coverage_factors(results.coverage_factor)))
    if request.judged and not len(request.record.data):
        columns.append(("Decision", [word or "not judged" for word in decisions(request, results)]))
    return table(columns, " ".join(notes).strip())


def _equation_blocks(request: Request, coefficients: dict[str, Any] | None) -> list[Block]:
    names, covariance = [], np.zeros((0, 0))
    if coefficients:
        names, covariance = coefficients["names"], np.array(coefficients["covariance"])
    stds = dict(zip(names, np.sqrt(covariance.diagonal()), strict=True))
    rows, tables = polynomials(request) + text.equation(request.record, stds), []
    if len(names) > _BUDGET_COLUMNS:
        rows.append(("Covariance", "In the JSON form of this certificate."))
    elif len(names) > 1:
        cells = ([f"{value:.5e}" for value in column] for column in covariance)
        tables = [table([("Covariance", names), *zip(names, cells, strict=True)], words=(0,))]
    return [{"text": statements.equations(request)}, {"fields": rows, "columns": 1}, *tables]


def _budget_blocks(request: Request, results: Results) -> list[Block]:
    sources, (x_unit, y_unit) = statements.sources(request), request.record.units
    (x_name, y_name), combined = request.record.names, results.combined_std
    labels = {name: name[0].upper() + name[1:].replace("_", " ") for name in sources}
    stds = [(labels[name], results.budget[name]) for name, (kind, _) in sources.items() if kind]
    lines = [
        ("Correction", rounded(results.correction, combined))
        if request.has_errors
        else (f"Expected {y_name}", rounded(results.reading, combined)),
        ("Sensitivity", [quantity(s, digits=4) for s in sensitivity(request, results.input, {})]),
        *((label, rounded(std, std)) for label, std in stds),
        ("Combined", rounded(combined, combined)),
        ("Degrees of freedom", [quantity(n) if n < 1000 else "> 1000" for n in results.dof]),
        ("k", coverage_factors(results.coverage_factor)),
        ("Expanded, U", rounded(results.expanded, results.expanded)),
    ]
    first = f"Curve at {heading(x_name, x_unit)}", [label for label, _ in lines]
    columns = [(x, [cells[i] for _, cells in lines]) for i, x in enumerate(_inputs(results))]
    tables = split_table(first, columns, _BUDGET_COLUMNS)
    tables[-1]["note"] = _outside(request, results)
    rule = (
        f"Standard uncertainties, in {y_unit or 'the unit of the reading'}, are taken as "
        "independent and added in quadrature. One that is stated for the input is first multiplied "
        "by the sensitivity, the change of reading for one unit of input. "
        f"{statements.coverage_factor(request, results)}"
    )
    if len(request.record.data):
        rule += (
            " The U of a measured point has the same lines, except for the curve, lack of fit, "
            "later drift and the spread due to any condition that the point states, such as its "
            "direction."
        )
    explained: list[Column] = [
        ("Source", list(labels.values())),
        ("Type", [kind or "–" for kind, _ in sources.values()]),
        ("Evaluation", [how for _, how in sources.values()]),
    ]
    return [{"text": rule}, table(explained, words=(0, 1, 2)), *tables]


def _drift_blocks(request: Request, steps: list[dict[str, Any]]) -> list[Block]:
    if not steps:
        return []
    x_unit, y_unit = request.record.units
    change, expanded, rate = (
        np.array([s[n] for s in steps]) for n in ("change", "expanded", "per_year")
    )
    columns = [
        ("From", [step["from"] for step in steps]),
        ("To", [step["to"] for step in steps]),
        (heading("Largest change", y_unit), rounded(change, expanded)),
        (heading("At", x_unit), [quantity(step["input"], digits=6) for step in steps]),
        (heading("U", y_unit), rounded(expanded, expanded)),
        (heading("Per year", y_unit), rounded(rate, np.abs(rate))),
    ]
    note = (
        "Changes of the fitted curve, assuming that the item was not adjusted between "
        "calibrations. U is from the two curves, and from any standard uncertainty that was "
        "stated for their references. The other Type B lines are not part of it."
    )
    if request.as_found:
        note += " The last is to the item as found."
    return [
        table(columns, note, (0, 1)),
        {"figure": "drift", "caption": "Change since the first calibration."},
    ]


def _caption(request: Request) -> str:
    record = request.record
    shown = "The correction" if request.meaning is Meaning.INDICATION else "The curve"
    caption = f"{shown} with its band of ±U, and the residuals in the same band."
    if request.conditions:
        caption += f" Each point is corrected for its own {' and '.join(request.conditions)}."
    if free := [e.name for e in record.calibration.effects if e.name not in request.conditions]:
        caption += f" Neither is corrected for {', '.join(free)}, whose spread is in the band."
    return caption


def _method_fields(request: Request) -> list[tuple[str, str]]:
    record = request.record
    # The results give these, with all that the budget adds.
    repeated = ("Range", "Measurements", "95% band", "", "Largest error", "Reference std")
    rows = [row for row in text.figures(record) if row[0] not in repeated]
    name = "Measured range" if len(record.data) else "Range of the fit"
    rows.insert(1, (name, from_to(request.measured, record.units[0])))
    for name, values in record.data.conditions.items():
        if name == DIRECTION:
            rows.append(("Approach", f"{np.sum(values > 0)} rising, {np.sum(values < 0)} falling"))
        elif name != TIME:
            rows.append((name, from_to((values.min(), values.max()), "", 6)))
    return rows


def _history_blocks(record: Record) -> list[Block]:
    if not (steps := record.history[-_MOST_LISTED:]):
        return []
    columns = {
        "Iteration": [str(step.number) for step in steps],
        "Measurements": [str(step.measurements) for step in steps],
        "Mean": [quantity(step.mean_std) for step in steps],
        "P95": [quantity(step.p95_std) for step in steps],
        "Max": [quantity(step.max_std) for step in steps],
        "Reached": [quantity(step.precision) for step in steps],
        "Goal": [quantity(step.goal) for step in steps],
        "Goal met": ["yes" if step.goal_met else "no" for step in steps],
    }
    note = (
        "Mean, P95 (95th percentile) and Max describe the standard uncertainty of a new reading "
        f"over the range, in {record.units[1] or 'its own unit'}. Reached and Goal are in the "
        f"terms of the goal, {record.goal}. A goal counts as met only once the stopping rule "
        "confirms it."
    )
    if len(steps) < len(record.history):
        note += " Earlier iterations are in the JSON certificate."
    figure = {"figure": "history", "caption": "Convergence toward the goal."}
    return [figure] * (len(steps) > 1) + [table(list(columns.items()), note)]


def _excluded_blocks(request: Request) -> list[Block]:
    record, excluded = request.record, readings(request).set_aside
    if not (points := excluded[:_MOST_LISTED]):
        return []

    def cell(value: float | None) -> str:
        return "–" if value is None else quantity(value, digits=10)

    columns = [
        ("Line" if record.source else "Measurement", [str(point.number) for point in points]),
        (heading(record.names[0], record.units[0]), [cell(point.x) for point in points]),
        (heading(record.names[1], record.units[1]), [cell(point.y) for point in points]),
        ("Reason", [point.reason for point in points]),
    ]
    note = "These points are not used in the table of measurements or in any decision."
    if len(points) < len(excluded):
        note += (
            f" These are the first {len(points)} of {len(excluded)}; the JSON certificate has all."
        )
    return [table(columns, note, words=(3,))]


def _record_fields(record: Record, facts: dict[str, Any]) -> list[tuple[str, str]]:
    digest = facts["measurements_sha256"]
    rows = [
        ("Excluded points", "None" if digest and not facts["excluded"] else ""),
        ("Source file", record.source),
        ("Readings recorded", " to ".join(record.measured)),
        ("SHA-256 of measurements", digest or "The record holds no measurements."),
        ("SHA-256 as found", (facts["as_found"] or {}).get("measurements_sha256", "")),
        ("Software", f"Fewpoint {version('fewpoint')}"),
    ]
    return [(label, value) for label, value in rows if value]
