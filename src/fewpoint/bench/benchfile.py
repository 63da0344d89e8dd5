"""Reads bench.toml, and refuses any key or value that it does not know."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Any

from fewpoint.bench.replies import compile_pattern
from fewpoint.errors import InputError, blaming
from fewpoint.files.writing import PathLike

Table = dict[str, Any]
_Kinds = dict[str, type | UnionType]

_NUMBER = int | float
_KIND_NAMES = {
    str: "text",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_SERIAL_CHOICES: dict[str, tuple[object, ...]] = {
    "data_bits": (5, 6, 7, 8),
    "parity": ("none", "odd", "even", "mark", "space"),
    "stop_bits": (1, 1.5, 2),
    "flow_control": ("none", "xon/xoff", "rts/cts", "dtr/dsr"),
}
_SERIAL: _Kinds = {
    "baud_rate": int,
    "data_bits": int,
    "parity": str,
    "stop_bits": _NUMBER,
    "flow_control": str,
}
PORT: _Kinds = (
    {"address": str, "termination": str, "visa": dict}
    | dict.fromkeys(["timeout", "pace", "startup"], _NUMBER)
    | _SERIAL
)
DIALOGUE: _Kinds = {"identify": str, "errors": str}
_SETTLING: _Kinds = dict.fromkeys(["settle", "steady", "patience"], _NUMBER) | {"limits": list}
MOVING: _Kinds = _SETTLING | {"safe": _NUMBER}
PROCEDURE: _Kinds = {"order": str, "repeats": int, "retries": int}
_ANY: _Kinds = PORT | DIALOGUE | {"unit": str, "setup": list, "finish": list}
_READS: _Kinds = _ANY | {
    "read": str,
    "stream": bool,
    "reply": str,
    "field": int,
    "read_time": _NUMBER,
}
_SETS: _Kinds = _ANY | MOVING | {"set": str, "by_hand": bool}
_BY_HAND: _Kinds = _SETTLING | {"by_hand": bool, "unit": str}
_ROLES = ("source", "reference", "meter")
_LEAST_SECONDS = {"timeout": 0.001, "pace": 0, "startup": 0, "read_time": 0}
_MOST_SECONDS = 3600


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
    tables = {role: found[role] for role in _ROLES if role in found}
    tables |= {f"conditions.{name}": table for name, table in found.get("conditions", {}).items()}
    for heading, table in tables.items():
        _check_keys(table, heading)
        with blaming(f"[{heading}]:"):
            _check_values(table)
    return part(found, PROCEDURE), tables


def links(tables: dict[str, Table]) -> dict[str, Table]:
    """Tables with one address share its connection, since many instruments allow only one."""
    found: dict[str, Table] = {}
    for heading, table in tables.items():
        for key, value in part(table, PORT | DIALOGUE).items():
            if found.setdefault(table["address"], {}).setdefault(key, value) != value:
                raise InputError(f"[{heading}] gives {table['address']} a second {key}.")
    for table in tables.values():
        if table.get("stream"):
            found[table["address"]].setdefault("identify", "")
    return found


def conditions_in(tables: dict[str, Table]) -> dict[str, str]:
    """Each condition's heading, by its name."""
    return {heading.partition(".")[2]: heading for heading in tables if heading not in _ROLES}


def is_read(table: Table) -> bool:
    return "read" in table or bool(table.get("stream"))


def is_set(table: Table) -> bool:
    return "set" in table or bool(table.get("by_hand"))


def part(table: Table, keys: _Kinds) -> Table:
    return {key: table[key] for key in keys if key in table}


def _check_keys(table: Any, heading: str) -> None:
    where = f"[{heading}]"
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, with an address and a command.")
    kinds: _Kinds = {}
    required: list[str] = []
    is_condition = heading not in _ROLES
    if heading == "source" or (is_condition and is_set(table)):
        by_hand = table.get("by_hand")
        kinds, required = (_BY_HAND, []) if by_hand else (_SETS, ["address", "set", "safe"])
    if not kinds or (is_condition and is_read(table)):
        kinds = kinds | _READS
        required += ["address", "stream" if table.get("stream") else "read"]
    _check(table, where, kinds, required)


def _check_values(table: Table) -> None:
    if "{value}" not in table.get("set", "{value}"):
        raise InputError('set must hold {value}, as in "VOLT {value}".')
    if not all(isinstance(c, str) for c in [*table.get("setup", ()), *table.get("finish", ())]):
        raise InputError("setup and finish must be lists of commands in quotes.")
    for key, least in _LEAST_SECONDS.items():
        if not least <= table.get(key, least) <= _MOST_SECONDS:
            raise InputError(f"{key} must be {least} to {_MOST_SECONDS} seconds.")
    for key, choices in _SERIAL_CHOICES.items():
        if table.get(key, choices[0]) not in choices:
            raise InputError(f"{key} must be one of {', '.join(map(repr, choices))}.")
    if table.get("baud_rate", 1) < 1:
        raise InputError("baud_rate must be above zero.")
    if table.get("field", 1) < 1:
        raise InputError("field counts from 1.")
    if "read" in table and table.get("stream"):
        raise InputError("Give read or stream, not both.")
    if "reply" in table:
        if "field" in table:
            raise InputError("Give reply or field, not both.")
        compile_pattern(table["reply"])


def _check(table: Table, where: str, kinds: _Kinds, required: list[str]) -> None:
    for key, value in table.items():
        if key not in kinds:
            choices = get_close_matches(key, kinds, 1) or kinds
            raise InputError(f"{where} has no setting {key!r}. Use {', '.join(choices)}.")
        if isinstance(value, bool) != (kinds[key] is bool) or not isinstance(value, kinds[key]):
            wanted = _KIND_NAMES.get(kinds[key], "a number")  # type: ignore[arg-type]
            raise InputError(f"{where}: {key} must be {wanted}, but is {value!r}.")
    if missing := [key for key in required if key not in table]:
        raise InputError(f"{where} needs {missing[0]}. `fewpoint mock` writes an example.")
