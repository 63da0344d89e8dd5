"""The columns chosen from a table."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.tables.columns import Column
from fewpoint.files.tables.grid import Indices, no_powers
from fewpoint.units import names_a_difference, require_conversion
from fewpoint.words import DIRECTION, direction_of


@dataclass(frozen=True, eq=False)
class Selection:
    """Chosen columns, cut to the rows in which all of them hold a number."""

    columns: dict[str, Column]
    lines: Indices
    left_out: list[tuple[int, str]]
    unused: list[Column]
    conversions: tuple[str, ...] = ()  # a sentence for each column that was converted
    scales: dict[str, Array | float] = field(default_factory=dict)  # of such columns, by role

    @property
    def x(self) -> Column:
        return self.columns["x"]

    @property
    def y(self) -> Column:
        return self.columns["y"]

    @property
    def units(self) -> tuple[str, str]:
        return self.x.unit, self.y.unit

    @property
    def others(self) -> dict[str, Column]:
        return {role: column for role, column in self.columns.items() if role not in ("x", "y")}

    def last_digit(self, role: str) -> Array:
        """The place of each value's last written digit, in the unit that the column has now."""
        return self.columns[role].last_digit * self.scales.get(role, 1.0)

    def in_units(
        self, units: tuple[str, str], whose: str, names: tuple[str, str] = ("", "")
    ) -> "Selection":
        """With x, y and their stds converted. Where a unit is "", the column keeps its own.

        `names` are others by which the two are known, which may show one to be a difference.
        """
        chosen = self
        for side, unit, name in zip("xy", units, names, strict=True):
            for role in (side, f"{side}_std"):
                if side not in self.columns or role not in self.columns:
                    continue
                column, main = self.columns[role], self.columns[side]
                difference = role != side or names_a_difference(main.name, name)
                given, wanted = column.unit or main.unit, unit or main.unit
                reason = whose if unit else f"{main.name} is"
                chosen = chosen.converted(role, given, wanted, reason, difference)
        return chosen

    def converted(
        self, role: str, given: str, wanted: str, whose: str, difference: bool = False
    ) -> "Selection":
        column, to_wanted = self.columns[role], require_conversion(given, wanted, whose, difference)
        if not to_wanted.said:
            return self
        return replace(
            self,
            columns=self.columns
            | {role: replace(column, values=to_wanted.tidy(column.values), unit=wanted)},
            scales=self.scales | {role: self.scales.get(role, 1.0) * to_wanted.scale},
            conversions=(*self.conversions, f"{column.name}: {to_wanted.said}"),
        )


def left_out_note(line: int, reason: str) -> str:
    return f"Line {line} is left out: {reason}."


def stacked(runs: list[Selection]) -> Selection:
    """One run after another. Where every reading's header names a direction, that is kept."""
    if not runs:
        raise InputError("The list of columns for y is empty. Name at least one.")
    readings = [run.y for run in runs]
    unit = next((column.unit for column in readings if column.unit), "")
    runs = [
        run.in_units(("", unit), f"to join {run.y} with the others they must be") for run in runs
    ]
    columns = {
        role: column.followed_by([run.columns[role] for run in runs[1:]])
        for role, column in runs[0].columns.items()
    }
    also = tuple(column.number for column in readings[1:])
    if also:
        columns["y"] = replace(columns["y"], label="", name="reading", unit=unit, also=also)
    ways = [sum(map(direction_of, re.findall(r"[^\W\d_]+|[↑↓]", c.name))) for c in readings]
    if set(ways) == {-1, 1} and DIRECTION not in columns:
        values = np.repeat(ways, [len(run.lines) for run in runs]).astype(float)
        columns[DIRECTION] = replace(
            columns["y"],
            name="from the headers",
            unit="",
            values=values,
            powers=no_powers(len(values)),
        )
    return Selection(
        columns,
        np.concatenate([run.lines for run in runs]),
        sorted({fault for run in runs for fault in run.left_out}),
        [column for column in runs[0].unused if column.number not in also],
        tuple(dict.fromkeys(said for run in runs for said in run.conversions)),
        {
            role: np.repeat([r.scales.get(role, 1.0) for r in runs], [len(r.lines) for r in runs])
            for role in {role for run in runs for role in run.scales}
        },
    )
