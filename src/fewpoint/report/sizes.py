"""Tolerances and uncertainties as a laboratory writes them, which may depend on the value."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewpoint import checks
from fewpoint.amounts import LIMIT_SIGNS, NUMBER_AND_UNIT, parse_amount, side_of
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.models.formulas.nominal import function_of_x
from fewpoint.units import require_conversion, same_unit
from fewpoint.words import parse_number, quantity

INPUT, READING = "input", "reading"
_SHARE = re.compile(r"(%|ppm)\s*(?:of\s+)?(?:the\s+)?(reading|rdg|rd|value|input)\.?", re.I)
_DIVISORS = {"rectangular": 3**0.5, "triangular": 6**0.5, "u-shaped": 2**0.5, "standard": 1.0}
_OPTION = re.compile(r",\s*([a-z-]+|(?:k|dof)\s*=\s*[\d.]+)\s*$", re.I)

# Each class's limit in °C at x °C, and the temperatures for which it is defined. IEC 60751's are
# for thermometers with wire-wound resistors, and then with film resistors.
_PLATINUM = {
    "AA": ("0.1 + 0.0017*abs(x)", (-50, 250), (0, 150)),
    "A": ("0.15 + 0.002*abs(x)", (-100, 450), (-30, 300)),
    "B": ("0.3 + 0.005*abs(x)", (-196, 600), (-50, 500)),
    "C": ("0.6 + 0.01*abs(x)", (-196, 600), (-50, 600)),
}
_THERMOCOUPLES = {  # of IEC 60584-1
    "1": {
        "max(1.5, 0.004*abs(x))": {"KN": (-40, 1000), "E": (-40, 800), "J": (-40, 750)},
        "max(0.5, 0.004*abs(x))": {"T": (-40, 350)},
        "max(1, 1 + 0.003*(x - 1100))": {"RS": (0, 1600)},
    },
    "2": {
        "max(2.5, 0.0075*abs(x))": {"KN": (-40, 1200), "E": (-40, 900), "J": (-40, 750)},
        "max(1, 0.0075*abs(x))": {"T": (-40, 350)},
        "max(1.5, 0.0025*abs(x))": {"RS": (0, 1600), "B": (600, 1700)},
    },
    "3": {
        "max(2.5, 0.015*abs(x))": {"KNE": (-200, 40)},
        "max(1, 0.015*abs(x))": {"T": (-200, 40)},
        "max(4, 0.005*abs(x))": {"B": (600, 1700)},
    },
}


class Term(NamedTuple):
    side: str  # in whose unit it is
    at: Callable[[Array, Array], Array]  # of the inputs and the readings
    shown: str
    constant: float | None = None


@dataclass(frozen=True)
class Size:
    """A sum of terms. It is NaN where it is not defined."""

    terms: tuple[Term, ...]

    def __call__(self, x: Array, reading: Array, slope: Array) -> Array:
        """In the reading's unit."""
        with np.errstate(all="ignore"):
            parts = [t.at(x, reading) * (slope if t.side == INPUT else 1) for t in self.terms]
        return np.sum(parts, axis=0)

    @property
    def of_input(self) -> bool:
        return all(term.side == INPUT for term in self.terms)

    @property
    def constant(self) -> float | None:
        return self.terms[0].constant if len(self.terms) == 1 else None

    def __str__(self) -> str:
        """With its ± sign."""
        text = " + ".join(term.shown for term in self.terms)
        return f"±({text})" if len(self.terms) > 1 else f"±{text}"


class Line(NamedTuple):
    """A Type B line of the budget."""

    name: str
    size: Size
    distribution: str
    divisor: float
    dof: float


@dataclass(frozen=True)
class Sizes:
    """Reads sizes for one calibration."""

    units: dict[str, str]  # of each side that a size may be of. A bare number is of the first
    span: Span
    gain: float
    step: float = 0.0  # of the reading, if it was stated

    def size(self, text: str, name: str) -> Size:
        text = re.sub(f"^{LIMIT_SIGNS}", "", text.strip())
        if re.search(r"(?<!\w)x\b", text) and re.search(r"[*/(^|]", text):
            return Size((self._formula(text, name),))
        parts = _summed(text)
        if match := re.fullmatch(r"\((.*)\)\s*(\S*)", text):  # the unit is that of bare numbers
            inner, unit = match.groups()
            parts = [p if re.search(r"[^\d\s.,]", p) else f"{p} {unit}" for p in _summed(inner)]
        return Size(tuple(self._term(part.strip(), name) for part in parts))

    def constant(self, text: str, name: str) -> float:
        if (value := self.size(text, name).constant) is None:
            raise InputError(
                f"{name} must be one amount, but is {text!r}. Give one that depends on the value "
                "as a line of `uncertainty`."
            )
        return value

    def tolerance(self, text: str, kind: str) -> tuple[Size, str]:
        """And the specification, if it is a class of the nominal curve's `kind`."""
        if not (match := re.fullmatch(r"class\s*(\w+)(,?\s+film)?", text, re.I)):
            return self.size(text, "The tolerance"), ""
        grade, known = match[1].upper(), _classes(kind, film=bool(match[2]))
        if grade not in known:
            raise InputError(
                f"This nominal curve has no class {grade}. Its classes are {', '.join(known)}."
                if known
                else "A class needs its nominal curve, such as Pt100 or type K. Give `nominal`, or "
                "write the tolerance out, as in '0.25 % span'."
            )
        formula, (low, high) = known[grade]
        celsius = require_conversion(self.units[INPUT], "°C", "a class is")
        limit = function_of_x(formula)

        def at(x: Array, _: Array) -> Array:
            t = celsius(x)  # a bath set to the end of the class's range may be a little beyond it
            return np.where((low - 1 <= t) & (t <= high + 1), limit(t) / celsius.scale, np.nan)

        written = formula.replace("*abs(x)", " |t|").replace("*(x", " (t")
        term = Term(INPUT, at, f"{_bracketed(written)} °C for t from {low} to {high} °C")
        build = ", film resistor" if match[2] else ", wire-wound resistor"
        standard = (
            f"IEC 60751 class {grade}{build}" if kind == "Pt" else f"IEC 60584-1 class {grade}"
        )
        return Size((term,)), standard

    def line(self, text: str) -> Line:
        """From "Bath: 0.02 °C, rectangular" or "Meter: 0.01 % of reading, k=2, dof=20"."""
        name, colon, rest = (part.strip() for part in text.partition(":"))
        options: dict[str, str] = {}
        while match := _OPTION.search(rest):
            key, _, value = match[1].lower().partition("=")
            options[key.strip()], rest = value.strip(), rest[: match.start()]
        dof = (
            checks.positive(parse_number(options.pop("dof")), "dof") if "dof" in options else np.inf
        )
        shapes = set(options) - {"normal"} if "k" in options else set(options)
        if not (name and colon and len(shapes) == 1 and shapes <= {"k", *_DIVISORS}):
            raise InputError(
                f"The uncertainty {text.strip()!r} needs a name, a size and one distribution, as "
                f"in 'Bath: 0.02 °C, rectangular'. Use {', '.join(_DIVISORS)}, or k=2 for an "
                "expanded uncertainty."
            )
        name, shape = name[0].upper() + name[1:], shapes.pop()
        divisor = _DIVISORS.get(shape) or checks.positive(parse_number(options["k"]), "k")
        shape = "normal" if shape in ("k", "standard") else shape
        return Line(name, self.size(rest, f"The uncertainty {name!r}"), shape, divisor, dof)

    def _term(self, text: str, name: str) -> Term:
        if not (match := re.fullmatch(NUMBER_AND_UNIT, text, re.I)):
            raise InputError(
                f"{name} is {text!r}. Give a number, alone or with a unit; a sum such as "
                "'0.1 % of reading + 0.02'; or a formula in x."
            )
        value, unit = checks.positive(parse_number(match[1]), name), (match[2] or "").strip()
        if share := _SHARE.fullmatch(unit):
            part = value * (0.01 if share[1] == "%" else 1e-6)
            side = INPUT if share[2].lower() == INPUT else READING
            in_unit = f" in {self.units[side]}" if self.units.get(side) else ""
            shown = f"{match[1]} {share[1]} of the {side}{in_unit}"
            return Term(side, lambda x, y: part * np.abs(x if side == INPUT else y), shown)
        if unit == "%" and "%" not in self.units.values():
            raise InputError(
                f"{name} is a percentage, but of what? Write '% of reading', '% of input', "
                "'% FS', '% span' or '% RO'."
            )
        if unit in ("digit", "digits"):
            if not self.step:
                raise InputError(f"{name} counts digits, so give the `resolution` too.")
            side, value, origin = READING, value * self.step, text
        elif unit.startswith("%") and not any(same_unit(unit, u) for u in self.units.values()):
            amount = parse_amount(text, name, self.units, self.span, self.gain)
            assert amount
            side, value, origin = amount.side, amount.value, amount.origin
        else:
            side, scale = side_of(unit, name, self.units)
            value, origin = value * scale, text * (scale != 1)
        shown = quantity(value, self.units[side], 6) + f" ({origin})" * bool(origin)
        return Term(side, lambda x, _: np.full(len(x), value), shown, value)

    def _formula(self, text: str, name: str) -> Term:
        body, unit = text, ""
        if match := re.fullmatch(r"(.*[\w)|])\s+([^\s\d()*+-][^\s()*+]*)", text):
            body, unit = match[1], match[2]
        function = function_of_x(re.sub(r"\|([^|]+)\|", r"abs(\1)", body))
        side, scale = side_of(unit, name, self.units)

        def at(x: Array, _: Array) -> Array:
            if not (usable := np.isfinite(found := function(x)) & (found >= 0)).all():
                raise InputError(f"{name} is negative or has no value at {x[~usable][0]:g}.")
            return found * scale

        unit = self.units[side] if unit in ("", *self.units) else unit
        return Term(
            side, at, f"{_bracketed(body)} {unit}".rstrip() + ", where x is the reference value"
        )


def _bracketed(formula: str) -> str:
    return formula if re.fullmatch(r"\w*\([^()]*\)", formula) else f"({formula})"


def _summed(text: str) -> list[str]:
    return re.split(r"(?<!\d[eE])\+", text)


def _classes(kind: str, film: bool) -> dict[str, tuple[str, Span]]:
    if kind == "Pt":
        return {grade: (row[0], row[2] if film else row[1]) for grade, row in _PLATINUM.items()}
    return {
        grade: (formula, span)
        for grade, limits in _THERMOCOUPLES.items()
        for formula, spans in limits.items()
        for letters, span in spans.items()
        if kind and kind in letters
    }
