"""Units as people spell them, and conversions between them.

Only pint knows the size of a unit. It loads slowly, so it is asked only when two spellings differ.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import product
from typing import Any, NamedTuple
from unicodedata import normalize

from fewpoint.errors import InputError

_SPELLINGS = {
    "°C": ["c", "degc", "deg c", "celsius", "℃", "ºc", "° c", "°c", "oc"],
    "°F": ["degf", "deg f", "fahrenheit", "℉", "ºf", "°f"],
    "Ω": ["ohm", "ohms", "\N{OHM SIGN}".lower()],
    "kΩ": ["kohm", "kohms"],
    "°": ["deg", "degrees"],
    "%": ["pct", "percent"],
    "V": ["volt", "volts"],
    "mV": ["millivolt", "millivolts"],
    "A": ["amp", "amps"],
    "N": ["newton", "newtons"],
    "K": ["kelvin"],
    "s": ["sec", "seconds"],
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words}
_PREFIXED = "V|A|Ω|\N{OHM SIGN}|[Oo]hms?|W|Hz|Pa|N|Nm|m|g|s|L|l|T|F|H|S|J|K|bar|mol|rad|Torr"
_PLAIN = (
    "°[CF]?|%(?:RH|FS|rh)?|ppm|ppb|psi[ag]?|rpm|dB[mA]?|lx|lux|min|h|in|lbf?|kgf|mmHg|atm|pH|"
    "[Cc]ounts?|LSB|VDC|VAC|ADC|NTU|sccm|slm|G"
)
_ONE = rf"(?:[pnuµμmchkMG]?(?:{_PREFIXED})|{_PLAIN})[23²³]?"
_KNOWN = re.compile(rf"{_ONE}(?:[/·*]{_ONE})*")

# pint evaluates arithmetic, so it gets only names with small powers.
_FACTOR = r"(?:[^\W\d]|[°%])+(?:(?:\^|\*\*)?-?\d)?"
_PRODUCT = re.compile(rf"{_FACTOR}(?:[/·*]{_FACTOR}){{0,5}}|inH2O|[cm]mH2O")
# What these mean beside a flux density or an acceleration. pint's gauss is of the CGS system,
# which does not convert to tesla, and its g is the gram.
_OTHER_MEANINGS = {
    r"G|[Gg]auss": (1e-4, "T"),
    r"m(?:G|[Gg]auss)|milligauss": (1e-7, "T"),
    r"g": (1.0, "standard_gravity"),
    r"mg": (1e-3, "standard_gravity"),
}
_DIFFERENCE = re.compile(
    r"Δ|(?<![a-z])(?:delta|(?:correction|error|deviation|difference)s?(?![a-z]))", re.I
)


class Conversion(NamedTuple):
    """Call it with a number or an array in `source` to get that in `target`."""

    source: str
    target: str
    scale: float = 1.0
    offset: float = 0.0

    def __call__(self, values: Any) -> Any:
        return values * self.scale + self.offset

    def back(self, values: Any) -> Any:
        return (values - self.offset) / self.scale

    def tidy(self, values: Any) -> Any:
        """For measurements: without the noise of arithmetic, which would pass for more digits."""
        if not self.said:
            return values
        import numpy as np

        size = np.maximum(np.abs(values * self.scale), max(abs(self.offset), 1e-200))
        places = 10 ** (13 - np.floor(np.log10(size)))
        return np.round(self(values) * places) / places

    @property
    def said(self) -> str:
        """What to tell the user. It is empty if the numbers stay as they are."""
        changes = (self.scale, self.offset) != (1, 0)
        return f"Converted from {self.source} to {self.target}." if changes else ""


@lru_cache(maxsize=256)
def conversion(source: str, target: str, difference: bool = False) -> Conversion | None:
    """How to turn values in one unit into another, or None if they measure different things.

    Args:
        source: The unit that the values are in. An unknown one is a label that matches only itself.
        target: The unit that is wanted.
        difference: Whether the values are differences, such as tolerances, for which 1 K is 1 °C.

    Example:
        >>> round(conversion("K", "°C")(300.15), 6), conversion("mK", "°C", True)(50)
        (27.0, 0.05)
    """
    if same_unit(source, target):
        return Conversion(source, target)
    for (times, first), (per, second) in product(_meanings(source), _meanings(target)):
        registry = _registry()
        # Root units, unlike dimensions, keep counts, angles and plain ratios apart.
        (size, root), (other_size, other_root) = map(registry.get_root_units, (first, second))
        if root == other_root:
            scale = float(f"{times * size / (per * other_size):.15g}")
            offset = 0.0 if difference else round(registry.convert(0.0, first, second), 10)
            return Conversion(source, target, scale, offset)
    return None


def require_conversion(given: str, wanted: str, whose: str, difference: bool = False) -> Conversion:
    """As `conversion`, for one quantity: KG and mv pass, and a unit not stated matches any."""
    if is_one_unit(given, wanted):
        return Conversion(given, wanted)
    if found := conversion(given, wanted, difference):
        return found
    raise InputError(
        f"These values are in {given}, but {whose} in {wanted}, and the one cannot be converted "
        "to the other. Check the columns and their units."
    )


def names_a_difference(*names: str) -> bool:
    """Whether a quantity of any of these names is a difference, for which 1 K is 1 °C."""
    return bool(_DIFFERENCE.search(" ".join(names)))


def in_base_units(unit: str) -> tuple[Conversion, dict[str, float]] | None:
    """The conversion to SI base units, and the power of each of those. None for a label."""
    if (parsed := _parsed(unit)) is None:
        return None
    scale, base = _registry().get_base_units(parsed)
    zero = _registry().Quantity(0.0, parsed).to(base)
    return Conversion(unit, str(base), float(scale), zero.magnitude), dict(zero.unit_items())


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


def _meanings(unit: str) -> list[tuple[float, Any]]:
    """Each as a multiple of one of pint's units, the usual one first. A label has none."""
    found = [] if (parsed := _parsed(unit)) is None else [(1.0, parsed)]
    return found + [
        (times, _registry().parse_units(name))
        for spelling, (times, name) in _OTHER_MEANINGS.items()
        if re.fullmatch(spelling, unit.strip())
    ]


def _parsed(unit: str) -> Any:
    """pint's unit, or None for a label. Decibels are labels, since no factor converts them."""
    text = normalize("NFKC", known_unit(unit) or unit).strip()
    if not _PRODUCT.fullmatch(text):
        return None
    if not text.endswith("H2O"):
        text = re.sub(r"(?<=[^\W\d])(-?\d)", r"**\1", text)
    text = re.sub(r"Nm\b", "N*m", text)  # pint's Nm is a count of yarn
    try:
        parsed = _registry().parse_units(text)
        zero, one, two = (
            _registry().Quantity(v, parsed).to_root_units().m for v in (0.0, 1.0, 2.0)
        )
    except Exception:  # pint's parser raises many kinds
        return None
    return parsed if abs(two - 2 * one + zero) <= 1e-9 * abs(one - zero) else None


@lru_cache(maxsize=256)
def known_unit(text: str) -> str:
    """The usual way to write the unit that `text` spells, or "" if it spells none."""
    if text != "c" and text.lower() in _SYMBOLS:
        return _SYMBOLS[text.lower()]
    text = text.replace("_per_", "/")
    if not _KNOWN.fullmatch(text):
        return ""
    return re.sub(r"[Oo]hms?", "Ω", re.sub(r"\bu(?=\w)", "µ", text))


def same_unit(first: str, second: str) -> bool:
    """Whether two spellings, such as °C and degC or Ω and ohm, name one unit."""
    return _plain(first) == _plain(second)


def require_same_units(expected: Iterable[str], found: Iterable[str], whose: str) -> None:
    """Of the same quantities, so KG and mv may pass. A unit that is not stated matches any."""
    for wanted, given in zip(expected, found, strict=True):
        if not is_one_unit(wanted, given):
            raise InputError(
                f"These values are in {given}, but {whose} in {wanted}. Convert them first."
            )


def is_one_unit(first: str, second: str) -> bool:
    """Letter case is forgiven unless both are right as they stand, like Pa and pA."""
    if not (first and second) or same_unit(first, second):
        return True
    return _caseless(first) == _caseless(second) and not (known_unit(first) and known_unit(second))


def _caseless(unit: str) -> str:
    """All but the M of mega, which must not pass for milli."""
    plain = _plain(unit)
    return plain[:1] + plain[1:].lower() if plain.startswith("M") else plain.lower()


def _plain(unit: str) -> str:
    usual = normalize("NFKC", known_unit(unit) or unit).replace("μ", "u")
    return re.sub("(?i)ohms?", "Ω", re.sub(r"[°º](?=.)|\bdeg(?=\s*[CF]$)|\s", "", usual))
