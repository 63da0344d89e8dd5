"""Reads bench.toml, and refuses any key or value that it does not know."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Any

from fewpoint.errors import InputError
from fewpoint.files.writing import PathLike

Table = dict[str, Any]
_Kinds = dict[str, type | UnionType]

_NUMBER = int | float
_KIND_NAMES = {str: "text", int: "a whole number", list: "a list", dict: "a table"}
CONNECTION: _Kinds = {
    "address": str,
    "timeout": _NUMBER,
    "identify": str,
    "errors": str,
    "termination": str,
    "visa": dict,
}
MOVING: _Kinds = dict.fromkeys(["safe", "settle", "steady", "patience"], _NUMBER) | {"limits": list}
PROCEDURE: _Kinds = {"order": str, "repeats": int, "retries": int}
_ANY: _Kinds = CONNECTION | {"unit": str, "setup": list, "finish": list}
_READS: _Kinds = _ANY | {"read": str, "field": int}
_SETS: _Kinds = _ANY | MOVING | {"set": str}
_ROLES = {"source": (_SETS, "set"), "reference": (_READS, "read"), "meter": (_READS, "read")}
_LONGEST_TIMEOUT = 3600


def read_bench(path: PathLike) -> tuple[Table, dict[str, Table]]:
    """The procedure's settings, and each instrument's table by its heading."""
    try:
        found = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"It is not valid TOML in UTF-8: {error}.") from None
    top = PROCEDURE | dict.fromkeys([*_ROLES, "conditions"], dict)
    _check(found, "The top level", top, ["source", "meter"])
    tables = {
        role: _instrument(found[role], role, *_ROLES[role]) for role in _ROLES if role in found
    }
    for name, table in found.get("conditions", {}).items():
        is_set = isinstance(table, dict) and "set" in table
        kinds, command = (_SETS | _READS, "set") if is_set else (_READS, "read")
        tables[f"conditions.{name}"] = _instrument(table, f"conditions.{name}", kinds, command)
    return part(found, PROCEDURE), tables


def part(table: Table, keys: _Kinds) -> Table:
    return {key: table[key] for key in keys if key in table}


def _instrument(table: Any, heading: str, kinds: _Kinds, command: str) -> Table:
    where = f"[{heading}]"
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, with an address and a command.")
    _check(
        table, where, kinds, ["address", "set", "safe"] if command == "set" else ["address", "read"]
    )
    if "{value}" not in table.get("set", "{value}"):
        raise InputError(f'{where}: set must hold {{value}}, as in "VOLT {{value}}".')
    if not all(isinstance(c, str) for c in [*table.get("setup", ()), *table.get("finish", ())]):
        raise InputError(f"{where}: setup and finish must be lists of commands in quotes.")
    if not 0.001 <= table.get("timeout", 1) <= _LONGEST_TIMEOUT:
        raise InputError(f"{where}: timeout must be 0.001 to {_LONGEST_TIMEOUT} seconds.")
    if table.get("field", 1) < 1:
        raise InputError(f"{where}: field counts from 1.")
    return table


def _check(table: Table, where: str, kinds: _Kinds, required: list[str]) -> None:
    for key, value in table.items():
        if key not in kinds:
            choices = get_close_matches(key, kinds, 1) or kinds
            raise InputError(f"{where} has no setting {key!r}. Use {', '.join(choices)}.")
        if isinstance(value, bool) or not isinstance(value, kinds[key]):
            wanted = _KIND_NAMES.get(kinds[key], "a number")  # type: ignore[arg-type]
            raise InputError(f"{where}: {key} must be {wanted}, but is {value!r}.")
    if missing := [key for key in required if key not in table]:
        raise InputError(f"{where} needs {missing[0]}. `fewpoint mock` writes an example.")
