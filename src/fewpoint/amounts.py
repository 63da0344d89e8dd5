"""Amounts as people write them: 0.01, ±0.1 °C or 0.05 % FS."""

import re
from typing import NamedTuple

from fewpoint import checks
from fewpoint.checks import Span
from fewpoint.errors import InputError
from fewpoint.units import same_unit
from fewpoint.words import parse_number, quantity

_WRITTEN = re.compile(
    r"(±|\+/?-)?\s*([-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\d,.].*)?", re.IGNORECASE
)
_PERCENT = re.compile(r"%\s*(?:of\s+)?(?:(span|range)|(f\.?s\.?|full[- ]scale))", re.IGNORECASE)


class Amount(NamedTuple):
    value: float
    plus_minus: bool
    sides: tuple[str, ...]  # "input", "reading" or both: whose unit it names, if it names one


def parse_amount(text: str, name: str, span: Span, **units: str) -> Amount | None:
    """None if it is no amount at all. `units` has that of each side to which it may refer."""
    if not (match := _WRITTEN.fullmatch(text.strip())):
        return None
    value, unit = checks.positive(parse_number(match[2]), name), match[3] or ""
    if unit == "K" and "K" not in units.values():  # a difference in K is one in °C
        unit = "°C"
    sides = tuple(s for s, own in units.items() if unit and (unit == s or same_unit(unit, own)))
    if unit.startswith("%") and not sides and "input" in units:
        return Amount(value / 100 * _hundred_percent(unit, name, span), bool(match[1]), ("input",))
    if unit and not sides:
        known = " and ".join(f"the {s} is in {own or 'no stated unit'}" for s, own in units.items())
        raise InputError(
            f"{name} is in {unit}, but {known}. State the units (--x-unit and --y-unit, or units= "
            f"in Python), or end it with {' or '.join(map(repr, units))}."
        )
    return Amount(value, bool(match[1]), sides)


def _hundred_percent(unit: str, name: str, span: Span) -> float:
    if not (match := _PERCENT.fullmatch(unit)):
        raise InputError(
            f"{name} is a percentage, but of what? Write '% FS' or '% span', for a share of the "
            "input's range. A percentage of the reading is not supported."
        )
    width, largest = span[1] - span[0], max(map(abs, span))
    if match[1]:
        return width
    if abs(width - largest) > 0.02 * width:
        raise InputError(
            f"{name} is a percentage of full scale, which could be {quantity(largest)} or the span "
            f"of {quantity(width)}. Write '% span', or give it in the input's unit."
        )
    return min(width, largest)
