"""An instrument's reply as a number in the unit that is expected."""

import re
from decimal import Decimal

from fewpoint.errors import InputError
from fewpoint.units import known_unit, same_unit

_READING = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([^\d\s,;.][^,;]*)?")
# No mega: instruments that answer in capitals write MV for millivolts.
_POWERS = {"p": -12, "n": -9, "u": -6, "µ": -6, "m": -3, "": 0, "k": 3}
_PREFIXED = re.compile(f"([{''.join(_POWERS)}]?)(V|A|Ω|W|Hz|Pa|bar|N|F|H|T|s|g|m)")


def looks_like_reading(reply: str) -> bool:
    return bool(_READING.fullmatch(reply.split(",")[0]))


def parse_reply(reply: str, unit: str, field: int | None = None) -> float:
    """`field` picks one of several comma-separated values, from 1."""
    text = "".join(reply.split(",")[field - 1 : field]) if field else reply
    if not (match := _READING.fullmatch(text.strip())):
        advice = ". Choose one of its values with field" if "," in reply else ""
        raise InputError(f"the reply {reply[:80]!r} is not one number{advice}")
    value, stated = Decimal(match[1]), match[2]
    if not stated:
        return float(value)
    (power, base), (wanted_power, wanted_base) = _split(stated), _split(unit)
    if not same_unit(base, wanted_base):
        expected = f"is not in {unit}" if unit else "has a unit. Give the expected one as unit"
        raise InputError(f"the reply {reply[:80]!r} {expected}")
    return float(value.scaleb(power - wanted_power))


def _split(unit: str) -> tuple[int, str]:
    bare = re.sub(r"(?<=[VA]) ?[AD]C$", "", unit.replace("μ", "µ"))
    bare = known_unit(bare) or bare
    return (_POWERS[match[1]], match[2]) if (match := _PREFIXED.fullmatch(bare)) else (0, bare)
