"""Units as people write them in headers and beside numbers. Nothing is ever converted."""

import re
from functools import lru_cache

_SPELLINGS = {
    "°C": ["c", "degc", "deg c", "celsius", "℃", "ºc", "° c", "°c", "oc"],
    "°F": ["degf", "deg f", "fahrenheit", "℉", "ºf", "°f"],
    "Ω": ["ohm", "ohms", "\N{OHM SIGN}".lower()],
    "kΩ": ["kohm", "kohms"],
    "°": ["deg", "degrees"],
    "%": ["pct", "percent"],
    "V": ["volt", "volts"],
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
_BRACKETED = re.compile(r"(.*?)(?:\s*\[([^\[\]]*)\]|(?:^|[\s_]+)\(((?:[^()]|\([^()]*\))*)\))")
_WIDE_BRACKETS = str.maketrans({"（": " (", "）": ")", "［": "[", "］": "]"})
_TIGHT = re.compile(r"(.+)\(([^()]+)\)")
# After an underscore these are subscripts far more often than units: V_in, R_s, T_h, R_L.
_SUBSCRIPT = re.compile(r"[A-Za-z]_(?:[smglhLHSTFGJWN]|in|min|pH|ADC)|.*_(?:in|T|S|H|G|J|l|.\d)")


@lru_cache(maxsize=256)
def known_unit(text: str) -> str:
    """The usual way to write the unit that `text` spells, or "" if it spells none."""
    if text != "c" and text.lower() in _SYMBOLS:
        return _SYMBOLS[text.lower()]
    text = text.replace("_per_", "/")
    if not _KNOWN.fullmatch(text):
        return ""
    return re.sub(r"[Oo]hms?", "Ω", re.sub(r"\bu(?=\w)", "µ", text))


def name_and_unit(label: str) -> tuple[str, str]:
    """Split a header such as `R_0 [Ω]`, `T (°C)`, `t / s` or `conc_mg_per_L`."""
    if match := _BRACKETED.fullmatch(label.translate(_WIDE_BRACKETS)):
        return match[1], (match[2] or match[3] or "").strip()
    # With no space before the bracket it may be a function: ln(R), u(y).
    if (match := _TIGHT.fullmatch(label)) and known_unit(match[2]):
        return (label, "") if match[1] in ("u", "ln", "log", "log10") else (match[1], match[2])
    if not _SUBSCRIPT.fullmatch(label):
        for gap in re.finditer(r"(?<=\w)(?:\s+in\s+|\s*[/,]\s*|[_\s]+)", label):
            name, rest = label[: gap.start()], label[gap.end() :]
            # "Sensor A" and "dV/V" have no unit; "sensor_A", "U / V" and "Temp C" do.
            lone_letter = len(rest) == 1 and rest.isalpha() and gap[0] in (" ", "/")
            if lone_letter and not re.match(r"(?i)temp\w* [CFK]", label):
                continue
            if unit := known_unit(rest):
                return name, unit
    return label, ""
