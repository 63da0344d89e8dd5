"""An instrument's reply as a number in the unit that is expected."""

import re
from collections.abc import Callable
from functools import cache

from fewpoint import checks
from fewpoint.errors import InputError
from fewpoint.units import conversion, known_unit, same_unit

_VALUE = r"\s*(?P<value>(?>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?))(?!\.)\s*"
_UNIT = r"\s*(?P<unit>[^\d\s,;.][^,;]*?)\s*"
_READING = re.compile(f"{_VALUE}(?:{_UNIT})?")
_NO_ERROR = re.compile(r"(?::[\w:]+\s+)?(?:[-+]?0+\b|\"?no errors?\b)", re.IGNORECASE)


class NoReadingError(InputError):
    """The line does not have the form of a reading."""


def looks_like_reading(reply: str) -> bool:
    return bool(_READING.fullmatch(reply.split(",")[0]))


def reports_no_error(reply: str) -> bool:
    return bool(_NO_ERROR.match(reply))


def parse_reply(
    reply: str,
    unit: str | None,
    field: int | None = None,
    pattern: str = "",
    say: Callable[[str], object] = lambda _: None,
) -> float:
    """`field` picks one of several comma-separated values, from 1. No `unit` accepts any.

    `say` is told of a conversion.
    """
    value, stated = _find(reply.strip(), field, pattern)
    checks.number(value, "the reply")  # converted, an overload code would pass for a reading
    if not stated or unit is None:
        return value
    stated, wanted = _bare(stated), _bare(unit)
    trusted = same_unit(stated, wanted) or not _could_be_capitals(stated)
    if not (to_wanted := conversion(stated, wanted) if trusted else None):
        expected = f"is not in {unit}" if unit else "has a unit. Give the expected one as unit"
        raise InputError(f"the reply {reply[:80]!r} {expected}")
    if to_wanted.said:
        say(to_wanted.said)
    return float(to_wanted.tidy(value))


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A * ends where the text after it is first found, so a bad value never shifts the columns."""
    if pattern.count("{value}") != 1 or pattern.count("{unit}") > 1:
        raise InputError('reply must hold {value} once, as in "T={value} {unit}".')
    if re.search(r"\*[*{]", pattern):
        raise InputError('reply must say what ends each *, as in "*,{value}" or "* {value}".')
    parts = []
    for piece in re.findall(r"\{value\}|\{unit\}|\*[^*{]*|.[^*{]*", pattern.strip()):
        text = r"\s*".join(map(re.escape, piece.removeprefix("*").split()))
        if piece == "*":
            parts.append(".*")
        elif piece.startswith("*"):
            parts.append(rf"(?>.*?{text}\s*)" if text else r"(?>\S+\s+)")
        else:
            parts.append({"{value}": _VALUE, "{unit}": _UNIT}.get(piece, rf"{text}\s*"))
    return re.compile("".join(parts))


def _find(reply: str, field: int | None, pattern: str) -> tuple[float, str | None]:
    if pattern:
        if not (match := compile_pattern(pattern).fullmatch(reply)):
            hint = (
                ". End it in * to ignore the rest" if compile_pattern(pattern).match(reply) else ""
            )
            raise NoReadingError(f"the reply {reply[:80]!r} does not fit {pattern!r}{hint}")
        # A * straight after the value must not hide its unit.
        unit, rest = match.groupdict().get("unit"), reply[match.end("value") :]
        hidden = re.match(r"\s*([^\s,;]+)\s*(?:[,;]|$)", rest)
        if not unit and hidden and re.search(r"\{value\}\s*\*", pattern):
            unit = known_unit(hidden[1])
        return float(match["value"]), unit
    text, after, *_ = [*reply.split(",")[field - 1 :], "", ""] if field else (reply, "")
    if not (match := _READING.fullmatch(text)):
        raise NoReadingError(
            f"the reply {reply[:80]!r} is not one number. If it holds the reading, say where with "
            'a pattern such as reply = "T={value} {unit}"'
        )
    return float(match["value"]), match["unit"] or known_unit(after.strip())


def _bare(unit: str) -> str:
    return re.sub(r"(?<=[VA]) ?[AD]C$", "", unit.replace("μ", "µ"))


def _could_be_capitals(unit: str) -> bool:
    """Instruments that answer in capitals write MV for millivolts, and PA for picoamperes."""
    return bool(re.fullmatch(r"[MP][A-Z]+", unit))
