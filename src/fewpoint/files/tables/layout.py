"""Where in a grid the table lies, among titles, notes and results."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fewpoint.errors import InputError
from fewpoint.files.tables.cells import Kind
from fewpoint.files.tables.grid import Grid, Indices, Kinds, Mask, typical_row
from fewpoint.files.tables.headers import (
    Header,
    find_header,
    name_and_unit,
    side_labels,
    unmask_header,
)

_SUMMARY = re.compile(
    r"(?:mean|average|avg|median|(?:sub)?total|sum|st(?:d|andard)?[ ._]*dev\w*|std|sd|"
    r"slope|intercept|mittelwert|summe|moyenne)\b",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"[^\W\d]+[-_]?\d+")  # such as SD-4, which names a unit and no total
_COMMENT = re.compile(r"#|//|%")
_RULE = re.compile(r"[\s,;|:+#]*[-=_][-=_\s,;|:+]*")


@dataclass(frozen=True)
class Layout:
    header: Header
    rows: Indices  # the rows of data, complete or not
    rejected: dict[int, str]  # rows in or near the table that are no data, each with the reason
    side_labels: dict[int, str]  # of a smaller table that stands beside it


def find_layout(grid: Grid, source: str) -> Layout:
    numbering = unmask_header(grid)
    kinds, highest = grid.kinds, grid.kinds.max(axis=1, initial=Kind.BLANK)
    no_numbers = InputError(f"{source} holds no rows of numbers.")
    if not (with_numbers := np.flatnonzero(highest >= Kind.WHOLE)).size:
        raise no_numbers
    sample = kinds[with_numbers[:: with_numbers.size // 2000 + 1]]
    typical = np.frombuffer(typical_row(Counter(map(bytes, sample)).items())[0], np.uint8)
    numeric = np.flatnonzero(typical == Kind.WHOLE)
    core = kinds.T[numeric].T
    filled = highest > Kind.BLANK
    numbers = (core >= Kind.WHOLE).sum(axis=1, dtype=np.int32)
    words = (core == Kind.TEXT).sum(axis=1, dtype=np.int32)
    least = min(2, core.shape[1])
    # A row is complete if the columns of numbers hold what a measurement needs.
    complete = (core[:, 0] >= Kind.WHOLE) & (numbers >= least) & (numbers >= words)
    # Beyond the columns, a header's words may also lie to the side: "# x y".
    text_rows = np.flatnonzero((numbers == 0) & (kinds == Kind.TEXT).any(axis=1))

    tables = _tables(grid, np.flatnonzero(complete), text_rows, filled, numeric)
    header, body, limit = _longest(tables, source)
    # Faulty rows at either end belong to the table too, so that they are reported.
    nearly_complete = core.max(axis=1) >= Kind.MISSING
    first = header.last + 1 if header else body[0]
    while not header and first > 0 and nearly_complete[first - 1]:
        first -= 1
    while not filled[first] or _RULE.fullmatch(grid.line(first)):
        first += 1
    below = slice(body[-1] + 1, limit)
    last = body[-1] + np.argmin(np.append(nearly_complete[below] | (words[below] >= least), False))
    inside = np.zeros(len(kinds), bool)
    inside[first : last + 1] = filled[first : last + 1]

    header = header or Header(first, first)
    rejected = _misshapen(grid, inside, typical, header) | _remarks(grid, inside, typical, body[-1])
    stray = complete.copy()
    stray[last:] |= (core[last:, 0] >= Kind.WHOLE) | (numbers[last:] == core.shape[1])
    stray[header.first : last + 1] = False
    rejected |= _all_for(stray, "it lies outside the table") | numbering
    inside[list(rejected)] = False
    if not inside.any():
        raise no_numbers
    return Layout(header, np.flatnonzero(inside), rejected, side_labels(grid, numeric))


# A header, the complete rows below it, and the row at which the next table begins.
_Part = tuple[Header | None, Indices, int | None]


def _tables(
    grid: Grid, complete: Indices, text_rows: Indices, filled: Mask, core: Indices
) -> list[_Part]:
    """Cut the complete rows wherever a new header stands between two of them."""
    # Each run of text rows, by the place in `complete` of the row that follows it.
    followers, starts = np.unique(np.searchsorted(complete, text_rows), return_index=True)
    above = dict(zip(followers.tolist(), np.split(text_rows, starts)[1:], strict=True))
    above.pop(len(complete), None)
    headers, cuts = [find_header(grid, above.pop(0, text_rows[:0]), complete[0], core)], [0]
    for at, candidates in above.items():
        header = find_header(grid, candidates, complete[at], core)
        if header is None or len(set(header.labels.values())) < min(2, len(header.labels)):
            continue
        previous = headers[-1]
        if previous and (previous.labels, previous.units) == (header.labels, header.units):
            continue
        # With none of these signs, two words such as "bath refilled" are a remark.
        if (
            not filled[complete[at - 1] : header.first].all()
            or at - cuts[-1] < (2 if previous else 4)
            or header.units
            or any(name_and_unit(label)[1] for label in header.labels.values())
        ):
            headers.append(header)
            cuts.append(at)
    bodies = [complete[start:stop] for start, stop in pairwise([*cuts, None])]
    limits = [header.first if header else None for header in [*headers[1:], None]]
    return list(zip(headers, bodies, limits, strict=True))


def _longest(tables: list[_Part], source: str) -> _Part:
    longest = max(reversed(tables), key=lambda table: len(table[1]))
    rivals = [body for _, body, _ in tables if len(body) >= max(3, len(longest[1]) / 2)]
    if len(rivals) > 1:
        places = ", ".join(f"lines {body[0] + 1} to {body[-1] + 1}" for body in rivals[:5])
        raise InputError(
            f"{source} holds {len(rivals)} tables with different headers ({places}). "
            "Put each in a file or sheet of its own, or under one header."
        )
    return longest


def _misshapen(grid: Grid, inside: Mask, typical: Kinds, header: Header) -> dict[int, str]:
    """Rows of text files whose numbers may have slipped into the wrong columns."""
    if grid.separator not in (",", " "):
        return {}
    width = max([np.flatnonzero(typical)[-1], *header.labels]) + 1
    # A number straight after the last column, not one inside a remark.
    long = (grid.kinds[:, width : width + 1] >= Kind.MISSING).any(axis=1)
    reasons = _all_for(inside & long, f"it has more than {width} cells")
    if grid.separator == " ":
        short = grid.kinds[:, np.flatnonzero(typical == Kind.WHOLE)[-1]] == Kind.BLANK
        reasons |= _all_for(inside & short, f"it has fewer than {width} cells")
    return reasons


def _remarks(grid: Grid, inside: Mask, typical: Kinds, last_complete: int) -> dict[int, str]:
    """Rows of words, rows commented out, and means and totals."""
    only_words = grid.kinds.max(axis=1) <= Kind.TEXT
    # Where every row starts with a word, such as a time, look only where totals stand.
    near_end = np.zeros_like(inside)
    near_end[max(last_complete - 9, 0) :] = True
    blank_so_far, reasons = inside.copy(), {}
    for column, kinds in enumerate(grid.kinds.T):
        leading = blank_so_far & (kinds == Kind.TEXT)
        blank_so_far &= kinds == Kind.BLANK
        unusual = typical[column] != Kind.TEXT
        for row in np.flatnonzero(
            leading if unusual else leading & (only_words | near_end)
        ).tolist():
            word = grid.cell(row, column)
            if only_words[row]:
                reasons[row] = f"it holds no numbers: {grid.line(row).strip()[:40]!r}"
            elif unusual and _COMMENT.match(word):
                reasons[row] = "it is commented out"
            elif _SERIAL.fullmatch(word):
                continue
            elif _SUMMARY.match(word) or (row > last_complete and typical[column] == Kind.WHOLE):
                reasons[row] = f"it starts with {word[:40]!r}"
        if not blank_so_far.any():
            break
    return reasons


def _all_for(rows: Mask, reason: str) -> dict[int, str]:
    return dict.fromkeys(np.flatnonzero(rows).tolist(), reason)
