"""Names and numbers as people read them."""

import math
import os
import re
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import ROUND_UP, Context

from fewpoint.errors import InputError

# The two conditions that mean more than a further input.
DIRECTION = "direction"  # 1 where the input was rising, -1 where it was falling
TIME = "time"
_SECONDS = {"ms": 1e-3} | dict.fromkeys(["", "s", "sec", "second"], 1)
_SECONDS |= dict.fromkeys(["m", "min", "minute"], 60) | dict.fromkeys(["h", "hr", "hour"], 3600)
_RISING = {"up", "rising", "increasing", "inc", "ascending", "asc", "loading", "↑"}
_FALLING = {"down", "falling", "decreasing", "dec", "descending", "desc", "unloading", "↓"}


def parse_number(text: str) -> float:
    """As people type it: with a decimal comma too, unless that could separate thousands."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise InputError(
            f"The comma in {text} could mean two things. Use a point, or leave it out."
        )
    try:
        return float(text.replace("−", "-").replace(",", "."))
    except ValueError:
        raise InputError(
            f"{text!r} is not {'an option' if text.startswith('--') else 'a number'}."
        ) from None


def direction_of(word: str) -> int:
    """1 or -1, or 0 if the word names no direction."""
    return (word.lower() in _RISING) - (word.lower() in _FALLING)


def parse_condition(text: str) -> float:
    """A number, or a word for a direction."""
    return float(direction_of(text)) or parse_number(text)


def parse_time(text: str) -> float:
    """Seconds, from 2026-05-14 15:47:09 or 15:47."""
    on_a_day = f"2000-01-01 {text}" if re.match(r"\d\d:", text) else text
    moment = datetime.fromisoformat(on_a_day)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def parse_duration(text: str) -> float:
    """Seconds, from "20 min", "1 h 30 min", "0.5s" or a bare number of seconds."""
    parts = re.findall(r"([-+]?[\d.,]+)\s*([a-z]*)\s*", plain := text.strip().lower())
    known = [_SECONDS.get(unit if len(unit) < 3 else unit.removesuffix("s")) for _, unit in parts]
    if not parts or None in known or re.sub(r"[-+\d.,a-z\s]", "", plain) or plain[0].isalpha():
        raise InputError(f'{text!r} is not a time. Write one such as "5 s", "20 min" or "1.5 h".')
    return sum(parse_number(n) * (size or 0) for (n, _), size in zip(parts, known, strict=True))


def duration(seconds: float) -> str:
    if (minutes := round(seconds / 60)) < 2:
        return quantity(seconds, "s", 2)
    return f"{minutes} min" if minutes < 120 else f"{minutes // 60} h {minutes % 60} min"


def quantity(value: float, unit: str = "", digits: int = 3) -> str:
    """A few significant digits, with no exponent for everyday sizes."""
    if not math.isfinite(value):
        return "unbounded"
    rounded = float(f"{value:.{digits}g}") + 0
    text = f"{rounded:.15g}" if 1e-4 <= abs(rounded) < 1e9 else f"{rounded:.{digits}g}"
    return f"{text} {unit}".rstrip()


def from_to(ends: Iterable[float], unit: str = "", digits: int = 10) -> str:
    low, high = ends
    return f"{quantity(low, digits=digits)} to {quantity(high, unit, digits)}"


def to_match(value: float, uncertainty: float, unit: str = "") -> str:
    """Round a value to the second significant digit of its uncertainty, as the GUM does."""
    if not (math.isfinite(value) and 1e-15 * abs(value) < uncertainty < math.inf):
        return quantity(value, unit, 10)
    last = math.floor(math.log10(float(f"{uncertainty:.1e}"))) - 1
    rounded = round(value, -last) + 0
    if -9 <= last <= 6:
        text = f"{rounded:.{max(-last, 0)}f}"
    else:
        text = f"{rounded:.{max(math.floor(math.log10(abs(rounded) or 10**last)) - last, 0)}e}"
    return f"{text} {unit}".rstrip()


def rounded_up(bound: float) -> float:
    return float(Context(prec=2, rounding=ROUND_UP).create_decimal(repr(float(bound))))


def written(coefficients: list[str], variable: str) -> str:
    """The coefficients are of plain powers, lowest first."""
    powers = ["", f" {variable}", *(f" {variable}^{n}" for n in range(2, len(coefficients)))]
    terms = (c + power for c, power in zip(coefficients, powers, strict=False))
    return " + ".join(terms).replace("+ -", "- ")


def as_typed(argument: object) -> str:
    """For a command in a hint. cmd.exe knows only double quotes."""
    if re.fullmatch(r"[\w./:+-]+", text := str(argument)):
        return text
    return shlex.quote(text) if os.name != "nt" and re.search(r'["$`!\\]', text) else f'"{text}"'


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell


def heading(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
