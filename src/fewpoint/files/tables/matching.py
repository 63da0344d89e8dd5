"""The columns of a new table that go with a calibration."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from fewpoint.files.tables.selection import Selection
from fewpoint.files.tables.table import Table
from fewpoint.words import TIME

if TYPE_CHECKING:
    from fewpoint.files.results.records import Record

_WHOSE = "the calibration is"


def pick_for(
    record: "Record", table: Table, roles: dict[str, Any], held: Collection[str]
) -> Selection:
    """In the calibration's units. A role with no choice gets the column that is named as there.

    `held` are the conditions that are given as one value, and so need no column.
    """
    effects = [effect for effect in record.calibration.effects if effect.name != TIME]
    usual = {role: name for role, name in zip("xy", record.names, strict=True) if role in roles}
    usual |= {effect.name: effect.name for effect in effects if effect.name not in held}
    found = dict(roles)
    for role, name in usual.items():
        alike = [c.number for c in table.columns if c.name.casefold() == name.casefold()]
        if found.get(role) is None and len(alike) == 1:
            found[role] = alike[0]
    chosen = table.pick(**found).in_units(record.units, _WHOSE, record.names)
    for effect in effects:
        if column := chosen.columns.get(effect.name):
            chosen = chosen.converted(effect.name, column.unit, effect.unit, _WHOSE)
    return chosen
