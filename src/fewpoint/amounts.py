"""Amounts as people write them: 0.01, ±0.1 °C, 50 mK or 0.05 % FS."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from fewpoint import checks
from fewpoint.checks import Span
from fewpoint.errors import InputError
from fewpoint.units import conversion, same_unit
from fewpoint.words import parse_number, quantity

LIMIT_SIGNS = r"(?:≤|<=?)?\s*(±|\+/?-)?\s*"
NUMBER_AND_UNIT = r"([-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\d,.].*)?"
_WRITTEN = re.compile(LIMIT_SIGNS + NUMBER_AND_UNIT, re.I)
# What a percentage may be of, in lower case and without spaces or marks.
_SPAN = ("span", "range", "fss", "fsr")
_FULL_SCALE = ("fs", "fullscale", "capacity", "ratedload")
_OUTPUT = ("ro", "fso", "ratedoutput", "fullscaleoutput")
# The settings that are amounts, and whose unit each is in.
_SETTINGS = {"reference_std": "input", "x_resolution": "input", "resolution": "reading"}


class Amount(NamedTuple):
    value: float
    plus_minus: bool = False
    side: str = ""  # "input" or "reading": whose unit the value is in, if the text names one
    origin: str = ""  # how a percentage, or an amount in another unit, became the value


def parse_amount(
    text: str, name: str, units: dict[str, str], span: Span, gain: float | None = None
) -> Amount | None:
    """None if it is no amount at all.

    `units` has that of each side to which it may refer. `span` is the input's, and `gain` is the
    span of the readings over that, where it is known.
    """
    if not (match := _WRITTEN.fullmatch(text.strip())):
        return None
    value, unit = checks.positive(parse_number(match[2]), name), match[3] or ""
    if not unit:
        return Amount(value, bool(match[1]))
    bare = re.sub(r"\s+(?:input|reading)$", "", unit)
    if unit.startswith("%") and not any(same_unit(bare, own) for own in units.values()):
        side, whole = _hundred_percent(unit, name, span, gain)
        if side in units:
            origin = f"{match[2]} {unit}, where 100% is {quantity(whole, units[side], 6)}"
            return Amount(value / 100 * whole, bool(match[1]), side, origin)
    side, scale = side_of(unit, name, units)
    origin = f"converted from {match[2]} {bare}" if scale != 1 else ""
    return Amount(value * scale, bool(match[1]), side, origin)


def side_of(unit: str, name: str, units: dict[str, str]) -> tuple[str, float]:
    """Whose unit it is, and the factor that turns a difference into that.

    A last word may name the side, as in "kg input". Otherwise a side in that very unit comes
    before one that it converts to, and after that the first in `units`.
    """
    last = unit.rpartition(" ")[2]
    named = {last: units[last]} if last in units else units
    if not (unit := unit.removesuffix(last).strip() if last in units else unit):
        return next(iter(named)), 1.0
    for side, own in sorted(named.items(), key=lambda pair: not same_unit(unit, pair[1])):
        if own and (found := conversion(unit, own, difference=True)):
            return side, found.scale
    known = " and ".join(f"the {s} is in {u or 'no stated unit'}" for s, u in named.items())
    remedy = "Give a unit that converts"
    if not all(named.values()):
        remedy = "State the units (--x-unit and --y-unit, or units= in Python)"
    raise InputError(
        f"{name} is in {unit}, but {known}. {remedy}, or give a number followed by "
        f"{' or '.join(map(repr, named))}."
    )


def parts_of(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"[;\n]", text) if part.strip()]


def in_own_units(
    settings: Mapping[str, Any], units: tuple[str, str]
) -> tuple[dict[str, Any], list[str]]:
    """Settings with numbers for any `reference_std`, `resolution` and `x_resolution` given as text.

    The parts of a `reference_std`, between semicolons, add in quadrature. The list holds a sentence
    for each setting whose number is not the one that was typed.
    """
    found, said = dict(settings), []
    for key, side in _SETTINGS.items():
        if not isinstance(text := found.get(key), str):
            continue
        unit, name = units[side == "reading"], key.replace("_", " ")
        parts = [_constant(part, f"The {name}", side, unit) for part in parts_of(text)]
        if len(parts) != 1 and (key != "reference_std" or not parts):
            raise InputError(f"The {name} takes one amount, but is given {len(parts)}.")
        found[key] = math.hypot(*(value * scale for value, scale in parts))
        if len(parts) > 1 or parts[0][1] != 1:
            how = " in quadrature" if len(parts) > 1 else ""
            taken, typed = quantity(found[key], unit, 6), " and ".join(parts_of(text))
            said.append(f"The {name} is {taken}, from {typed}{how}.")
    return found, said


def _constant(text: str, name: str, side: str, unit: str) -> tuple[float, float]:
    """The number as typed, and the factor that turns it into `unit`."""
    match = _WRITTEN.fullmatch(text.replace("−", "-"))
    # ppm of the value would pass for a ratio, and a percentage of it for one of ppm.
    if not match or (match[3] in ("%", "ppm") and not same_unit(match[3], unit)):
        raise InputError(f"{name} is {text!r}. Give a number, alone or with a unit of the {side}.")
    return checks.std(parse_number(match[2]), name), side_of(match[3] or "", name, {side: unit})[1]


def _hundred_percent(unit: str, name: str, span: Span, gain: float | None) -> tuple[str, float]:
    of = re.sub(r"\bof\b|[^a-z]", "", unit.lower())
    if of not in (*_SPAN, *_FULL_SCALE, *_OUTPUT):
        raise InputError(
            f"{name} is a percentage, but of what? Write '% FS' or '% span' for a share of the "
            "input's range, or '% RO' for the rated output."
        )
    width, largest = span[1] - span[0], max(map(abs, span))
    if of not in _SPAN and abs(width - largest) > 0.02 * width:
        raise InputError(
            f"{name} is a percentage of full scale, which could be {quantity(largest)} or the span "
            f"of {quantity(width)}. Write '% span', or give it in the input's unit."
        )
    whole = width if of in _SPAN else min(width, largest)
    if of not in _OUTPUT:
        return "input", whole
    if gain is None:
        raise InputError(
            f"{name} is a percentage of the output, which is not measured yet. Write '% FS' for a "
            "share of the input's range, or give it in the reading's unit."
        )
    return "reading", whole * gain
