"""The measurements of a run or a table, each with what became of it."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from io import StringIO
from typing import NamedTuple

import numpy as np

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.checks import Array
from fewpoint.files.results.records import Record
from fewpoint.files.runs.run import Run
from fewpoint.files.tables.axes import AxesSelection
from fewpoint.fit.axes.calibrate import axis_names
from fewpoint.loop.axes.session import AxesSession
from fewpoint.loop.single import remarks
from fewpoint.web.forms import level
from fewpoint.words import TIME, heading, inert, quantity

FITTED, KEPT, CHECK, RECORDED = "fitted", "kept", "check point", "recorded"
SUSPECT, WILD_FITTED, WILD, LEFT_OUT = (
    "a possible outlier",
    "an outlier, but fitted",
    "an outlier, left out",
    "left out",
)
DOUBTFUL = (SUSPECT, WILD_FITTED, WILD)


class Row(NamedTuple):
    number: int
    cells: list[str]
    status: str
    remark: str
    pair: str  # the reading at its input, in words


@dataclass(frozen=True, eq=False)
class Rows:
    noun: str  # for what the numbers count
    headings: list[str]
    numbers: Array
    x: Array  # with several axes, a column for each, as for y
    y: Array
    units: tuple[str, str]
    conditions: dict[str, Array]
    status: Array
    remarks: dict[int, str] = field(default_factory=dict)  # by place

    def __len__(self) -> int:
        return len(self.numbers)

    def at(self, places: Sequence[int] | Array) -> list[Row]:
        found, sides = [], (_columns(self.x), _columns(self.y))
        for i in places:
            x, y = ([_cell(column[i]) for column in side] for side in sides)
            further = [level(name, column[i]) for name, column in self.conditions.items()]
            pair = " at ".join(
                f"{', '.join(cells)} {unit}".strip()
                for cells, unit in ((y, self.units[1]), (x, self.units[0]))
                if cells
            )
            number, remark = int(self.numbers[i]), self.remarks.get(i, "")
            found.append(Row(number, [*x, *y, *further], self.status[i], remark, pair))
        return found

    def numbered(self, number: int | None) -> list[Row]:
        """Several, where a line of a file holds several readings."""
        return self.at(np.flatnonzero(self.numbers == number))

    def having(self, *statuses: str) -> Array:
        return np.flatnonzero(np.isin(self.status, statuses))

    @property
    def places(self) -> Array:
        return np.arange(len(self))

    @property
    def doubtful(self) -> Array:
        return self.having(*DOUBTFUL)

    def as_csv(self) -> bytes:
        """A reading that was excluded has its own column, so that no later fit takes it in."""
        out, x, y = self.status == LEFT_OUT, _columns(self.x), _columns(self.y)
        counted, apart = ([np.where(rows, "", c.astype(object)) for c in y] for rows in (out, ~out))
        columns = [*x, *counted, *self.conditions.values(), self.numbers, *apart]
        left_out = [f"left out {n + 1}" for n in range(len(y))] if y[1:] else ["left out"]
        writer = csv.writer(text := StringIO())
        writer.writerow(map(inert, [*self.headings, self.noun.lower(), *left_out, "status"]))
        writer.writerows(zip(*(c.tolist() for c in (*columns, self.status)), strict=True))
        return text.getvalue().encode("utf-8-sig", "replace")


def _columns(side: Array) -> list[Array]:
    return [side] if side.ndim == 1 else list(side.T)


def _cell(value: float | str) -> str:
    return value if isinstance(value, str) else quantity(value, digits=15)


def rows_as_recorded(run: Run) -> Rows:
    taken, names = run.measurements, run.ledger.conditions
    return Rows(
        "Measurement",
        [*map(heading, run.names, run.units), *names],
        np.arange(1, len(taken) + 1),
        np.array([m.x for m in taken]),
        np.array([m.y for m in taken]),
        run.units,
        {name: np.array([m.conditions.get(name, np.nan) for m in taken]) for name in names},
        np.array([LEFT_OUT if m.left_out else RECORDED for m in taken], object),
    )


def rows_of_run(run: Run) -> Rows:
    session = run.session
    rows = rows_as_recorded(run)  # after the session, so that it holds all of that one's
    taken, status = session.measurements, rows.status
    if session.has_fit:
        status[np.array(list(session.ledger.fitted), int) - 1] = FITTED
    marks = {
        KEPT: [n for n, m in enumerate(taken, start=1) if m.kept],
        CHECK: list(session.ledger.checks),
        SUSPECT: session.suspects,
        WILD: session.wild,
        LEFT_OUT: [*session.checks.strays, *(n for n, m in enumerate(taken, 1) if m.left_out)],
    }
    if session.has_fit and (fit := session.calibration).diagnostics.wild_kept:
        fitted = list(session.ledger.fitted)
        marks[WILD_FITTED] = [fitted[row] for row in fit.wild]
    for mark, numbers in marks.items():
        status[np.array(numbers, int) - 1] = mark
    said = (
        "; ".join(
            part
            for part in remark.split("; ")
            if part not in ("outlier", "possible outlier", KEPT, CHECK)
        )
        for remark in remarks.on(session)
    )
    return replace(rows, remarks=dict(enumerate(said)))


def rows_of_record(record: Record) -> Rows:
    data, found = record.data, record.calibration.diagnostics
    status = np.full(len(data), FITTED, object)
    if len(data):
        status[[] if data.kept is None else data.kept] = KEPT
        status[list(found.suspects)] = SUSPECT
        status[list(found.wild)] = WILD_FITTED if found.wild_kept else WILD
        status[list(found.excluded)] = LEFT_OUT
    # A run's order stands for time, and is no column of its own.
    conditions = {n: v for n, v in data.conditions.items() if record.source or n != TIME}
    return Rows(
        "Line" if record.source else "Measurement",
        [*map(heading, record.names, record.units), *conditions],
        record.numbers.astype(int),
        data.x,
        data.y,
        record.units,
        conditions,
        status,
    )


def selection_of(session: AxesSession) -> AxesSelection:
    """Every measurement of a run with several axes, as if a table held them."""
    taken = session.measurements
    # A reading that was undone may have another length than those that count.
    width = max((len(m.y) for m in session.used or taken), default=0)
    readings = np.array([[*m.y, *[np.nan] * width][:width] for m in taken])
    return AxesSelection(
        None if session.magnitude else np.array([m.x for m in taken]),
        readings,
        {name: np.array([m.conditions[name] for m in taken]) for name in session.conditions},
        np.arange(1, len(taken) + 1),
        () if session.magnitude else session.input_names,
        axis_names(width, "reading"),
        session.units,
        [],
    )


def rows_of_axes(
    noun: str, chosen: AxesSelection, excluded: dict[int, str], fit: AxesCalibration | None
) -> Rows:
    """`excluded` holds a reason by number. `fit` is that of the other rows."""
    out = np.isin(chosen.lines, list(excluded))
    status = np.where(out, LEFT_OUT, RECORDED).astype(object)
    if fit:
        counting = np.flatnonzero(~out)
        # Of a log, only the still periods are fitted, and the fit does not list their rows.
        if chosen.x is not None or fit.evidence.visits + len(fit.disturbed) == len(counting):
            status[counting] = FITTED
        status[counting[list(fit.disturbed)]] = WILD
    has_faces = chosen.x is not None and not chosen.input_names
    inputs = [heading(name, chosen.units[0]) for name in chosen.input_names] + ["face"] * has_faces
    readings = [heading(name, chosen.units[1]) for name in chosen.reading_names]
    return Rows(
        noun,
        [*inputs, *readings, *chosen.conditions],
        chosen.lines,
        np.empty((len(out), 0)) if chosen.x is None else chosen.x,
        chosen.y,
        ("" if has_faces else chosen.units[0], chosen.units[1]),
        chosen.conditions,
        status,
        {place: excluded[chosen.lines[place]] for place in np.flatnonzero(out).tolist()},
    )
