"""Units as people spell them. Nothing is ever converted."""

import re
from collections.abc import Iterable
from functools import lru_cache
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
        if wanted and given and _caseless(wanted) != _caseless(given):
            raise InputError(
                f"These values are in {given}, but {whose} in {wanted}. Convert them first."
            )


def _caseless(unit: str) -> str:
    """All but the M of mega, which must not pass for milli."""
    plain = _plain(unit)
    return plain[:1] + plain[1:].lower() if plain.startswith("M") else plain.lower()


def _plain(unit: str) -> str:
    usual = normalize("NFKC", known_unit(unit) or unit).replace("μ", "u")
    return re.sub("(?i)ohms?", "Ω", re.sub(r"[°º](?=.)|\bdeg(?=\s*[CF]$)|\s", "", usual))
