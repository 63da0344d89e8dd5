"""What a folder of tables and one long table have in common: units, each with its measurements."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from fewpoint.errors import InputError
from fewpoint.files.tables.choices import Choice, Choices
from fewpoint.files.tables.selection import Selection
from fewpoint.files.tables.table import Table, table_of


@dataclass(frozen=True)
class Columns:
    x: Choice | None
    y: Choices
    sheet: Choice | None
    decimal: str | None
    conditions: tuple[tuple[str, Choice], ...] = ()  # one with no name takes its column's

    def roles(self, table: Table) -> dict[str, Any]:
        further = {name or table.find(choice).name: choice for name, choice in self.conditions}
        return {"x": self.x, "y": self.y, **further}


@dataclass(frozen=True)
class TableFile:
    content: bytes
    source: str
    columns: Columns

    def __call__(self) -> Selection:
        table = table_of(self.content, self.source, self.columns.sheet, self.columns.decimal)
        return table.pick(**self.columns.roles(table))


class Unit(NamedTuple):
    name: str
    file: str
    digest: bytes  # changes whenever its measurements do
    read: Callable[[], Selection]  # called by a worker, so it holds all that it needs


class Source(NamedTuple):
    size: int
    units: Iterator[Unit]
    notes: list[str]  # on what belongs to no unit


def shared_names(names: list[str]) -> set[str]:
    return {name for name, count in Counter(map(str.casefold, names)).items() if count > 1}


def refuse_twins(names: list[str]) -> None:
    if shared := shared_names(names):
        twins = [name for name in names if name.casefold() == min(shared)]
        raise InputError(
            f"The names {twins[0]!r} and {twins[1]!r} differ only in case, and would share a file "
            "on some systems. Spell them alike if they are one unit, and apart if they are two."
        )
