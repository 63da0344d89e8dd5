"""The printed tables of what was measured."""

import numpy as np

from fewpoint.checks import Array
from fewpoint.files.writing import as_rows
from fewpoint.report import statements
from fewpoint.report.blocks import Block, Column, coverage_factors, rounded, table
from fewpoint.report.measurements import PASS, Points, measured_points
from fewpoint.report.request import Request
from fewpoint.words import DIRECTION, heading, quantity

_SetPoint = tuple[float, dict[str, str]]  # the input, and the conditions as printed
MOST_POINTS = 120
_SAME_POINT = 0.01  # of the range, between a point as found and as left


def _listed(points: Points) -> Array:
    """All, or else those nearest to failing, or else an even share."""
    count = len(points.reference)
    if count <= MOST_POINTS or np.isnan(points.tolerance).all():
        return np.arange(0, count, -(-count // MOST_POINTS))
    margin = points.tolerance - np.abs(points.largest_error) - points.expanded_of_error
    return np.sort(np.lexsort((margin, np.isin(points.decision, [PASS, ""])))[:MOST_POINTS])


def _as_read(values: Array, counts: Array, uncertainties: Array) -> list[str]:
    """With the decimals that they were read to, and one more for a mean."""
    own = [quantity(value, digits=12) for value in values]
    plain = [len(text.partition(".")[2]) for text in own if "e" not in text]
    matched = rounded(values, uncertainties / np.where(counts > 1, 1, 10))
    finest = max(len(text.partition(".")[2]) for text in matched)
    if len(plain) < len(own) or any("e" in text for text in matched):
        return matched
    return [f"{value + 0:.{min(max(plain), finest)}f}" for value in values]


def _as_set(x: float, count: int) -> str:
    """A mean of inputs that differ a little has endless digits."""
    text = quantity(x, digits=8)
    return text if count == 1 or text == quantity(x, digits=12) else quantity(x, digits=6)


def _columns(request: Request, points: Points, rows: Array) -> dict[str, Column]:
    (x_name, y_name), (x_unit, y_unit) = request.record.names, request.record.units
    unit, expanded, counts = request.error_unit, points.expanded_of_error[rows], points.count[rows]
    inputs = list(map(_as_set, points.reference[rows], counts))
    found = {"reference": (heading(x_name, x_unit), inputs)}
    for name, values in points.conditions.items():
        cells = ["–" if np.isnan(value) else quantity(value, digits=6) for value in values[rows]]
        if name == DIRECTION:
            cells = [{"1": "up", "-1": "down"}.get(cell, "–") for cell in cells]
        found[f"condition {name}"] = ("Way" if name == DIRECTION else name), cells
    if repeated := (counts > 1).any():
        found["count"] = "n", [str(count) for count in counts]
    reading = _as_read(points.reading[rows], counts, points.expanded[rows])
    found["reading"] = heading(y_name, y_unit), reading
    titles = {
        "error": "Error",
        "largest_error": "Worst error" if repeated else "",
        "repeatability": "Repeat.",
        "hysteresis": "Hyst.",
        "expanded_of_error": "U",
        "coverage_factor": "k",
        "tolerance": "Limit ±",
    }
    for name, title in titles.items():
        if title and np.isfinite(values := getattr(points, name)[rows]).any():
            found[name] = heading(title, unit), rounded(values, expanded)
    found["coverage_factor"] = "k", coverage_factors(points.coverage_factor[rows])
    if request.judged:
        found["decision"] = "Decision", [str(w) or "not judged" for w in points.decision[rows]]
    return found


def point_blocks(request: Request) -> list[Block]:
    if not len((points := measured_points(request)).reference):
        return []
    columns = _columns(request, points, rows := _listed(points))
    meanings = {
        "count": "Where there are n readings, the table gives their mean.",
        "repeatability": "Repeat. is the repeatability, as the range of those readings.",
        "hysteresis": "Hyst. is the hysteresis: the falling reading minus the rising one.",
    }
    notes = [meaning for name, meaning in meanings.items() if name in columns]
    if len(rows) < len(points.reference):
        which = "nearest to failing" if request.judged else "evenly chosen"
        notes.append(
            f"These are {len(rows)} of {len(points.reference)} points, {which}; the JSON "
            "certificate has all."
        )
    caption = f"The measured errors, each with ±U{', and the tolerance' if request.judged else ''}."
    return [
        {"text": statements.measurements(request)},
        table(list(columns.values()), " ".join(notes)),
        *[{"figure": "errors", "caption": caption}] * request.has_errors,
    ]


def as_found_blocks(request: Request) -> list[Block]:
    """Side by side. A point that only one of the two has gets a row of its own."""
    if not request.as_found:
        return []
    (before, as_found), (after, as_left) = _printed(request.as_found), _printed(request)
    pairs = _paired(before, after, _SAME_POINT * np.ptp(request.measured))
    printed: list[Column] = []
    for side, (when, columns) in enumerate([("Found", as_found), ("Left", as_left)]):
        rows = [pair[side] for pair in pairs]
        worst = "largest_error" if "largest_error" in columns else "error"
        wanted = ("reference", "reading", worst, "expanded_of_error", "decision")
        for name, (title, cells) in columns.items():
            if name in wanted or name.startswith("condition"):
                title = f"{when}: {title}" if name == "reference" else title
                printed.append((title, ["–" if i is None else cells[i] for i in rows]))
    factors = measured_points(request.as_found).coverage_factor
    span = " to ".join(dict.fromkeys(coverage_factors(np.sort(factors)[[0, -1]])))
    note = f"First the item as found, where U has k = {span} for about 95%; then as left."
    if len(before) < len(factors):
        note += " The JSON certificate has further points."
    return [table(printed, note)]


def _printed(request: Request) -> tuple[list[_SetPoint], dict[str, Column]]:
    points = measured_points(request)
    columns = _columns(request, points, rows := _listed(points))
    stated = {name: cells for name, (_, cells) in columns.items() if name.startswith("condition")}
    conditions = as_rows(stated) or [{}] * len(rows)
    return list(zip(points.reference[rows], conditions, strict=True)), columns


def _paired(
    before: list[_SetPoint], after: list[_SetPoint], near: float
) -> list[tuple[int | None, int | None]]:
    """Each point's row before and after, by rising input."""
    pairs: list[tuple[float, int | None, int | None]] = []
    free = dict(enumerate(after))
    for i, (x, conditions) in enumerate(before):
        gaps = {j: abs(other - x) for j, (other, its) in free.items() if its == conditions}
        match = min((j for j in gaps if gaps[j] <= near), key=gaps.__getitem__, default=None)
        if match is not None:
            del free[match]
        pairs.append((x, i, match))
    pairs += [(x, None, j) for j, (x, _) in free.items()]
    return [(i, j) for _, i, j in sorted(pairs, key=lambda pair: pair[0])]
