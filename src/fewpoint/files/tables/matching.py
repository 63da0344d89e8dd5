"""The columns of a new table that go with a calibration."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fewpoint.files.tables.table import Table
from fewpoint.words import TIME

if TYPE_CHECKING:
    from fewpoint.files.results.records import Record


def with_usual_columns(
    table: Table, roles: dict[str, Any], record: "Record", held: Collection[str]
) -> dict[str, Any]:
    """A role with no choice gets the column that is named as in the calibration, if there is one.

    `held` are the conditions that are given as one value, and so need no column.
    """
    usual = {role: name for role, name in zip("xy", record.names, strict=True) if role in roles}
    usual |= {e.name: e.name for e in record.calibration.effects if e.name not in (*held, TIME)}
    found = dict(roles)
    for role, name in usual.items():
        alike = [c.number for c in table.columns if c.name.casefold() == name.casefold()]
        if found.get(role) is None and len(alike) == 1:
            found[role] = alike[0]
    return found
